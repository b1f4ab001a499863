"""A signal that has no column: it was held at a known value, or follows from a ratio of the two."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data import Control
from .hints import HELD, Hints
from .table import Column, Note, Table, Unusable
from .vocabulary import NAME

_SIDES: dict[Control, tuple[str, ...]] = {
    "strain": ("strain", "rate", "angle", "speed"),
    "stress": ("stress", "torque"),
}
_RATIOS = {  # each with what stands above the line, and below it
    "relaxation_modulus": ("stress", "strain"),
    "compliance": ("strain", "stress"),
    "viscosity": ("stress", "rate"),
}
_UNITS = {"rate": " /s", "stress": " Pa", "strain": ""}
_LINEAR_STRAIN = 1e-3  # nearly every material is linear up to this
_RECOVERED = 0.1  # of the largest strain
_RINGING = 0.02  # share of the record in which the strain may overshoot


def with_both_signals(table: Table, hints: Hints, note: Note) -> Table:
    """The table of a time series, with what can be supplied of its strain and its stress."""
    if not any(_lacks(table, side) for side in _SIDES):
        return table
    stated = {} if "omega" in table.context.held else table.context.held  # or it is an amplitude
    table = _from_ratio(_with_held(table, hints.held, "as given", note))
    if hints.both_signals or all(_lacks(table, side) for side in _SIDES) or table.context.control:
        table = _from_ratio(_with_held(table, stated, "as the file states", note))
    if all(_lacks(table, side) for side in _SIDES):
        table = _from_ratio(_as_linear(table, note))
    return table


def _lacks(table: Table, quantity: str) -> bool:
    return not table.used(*_SIDES[_side(quantity)])


def _side(quantity: str) -> Control:
    return "stress" if quantity == "stress" else "strain"


def _with(table: Table, quantity: str, values: np.ndarray) -> Table:
    column = Column(0, quantity, quantity, NAME, None, 1.0, False, values, {})
    return replace(table, columns=(*table.columns, column))


def _with_held(table: Table, held: Mapping[str, float], source: str, note: Note) -> Table:
    quantity = next((name for name in HELD if name in held and _lacks(table, name)), None)
    if quantity is None or table.context.control not in (None, _side(quantity)):
        return table
    for column in table.used("strain", "compliance")[:1] if quantity == "stress" else ():
        time = np.fmax(table.values("time"), table.values("step_time"))
        size = np.abs(column.values[column.filled & (time > _RINGING * np.fmax.reduce(time))])
        if size.size and size[-1] < (1 - _RECOVERED) * size.max():
            raise Unusable(
                f"{column} falls, so the stress was not held throughout. Add a column of stress."
            )
    if not table.context.from_rest:  # such a format always has its signal in the header
        note(f"the {quantity} is held at {held[quantity]:.6g}{_UNITS[quantity]}, {source}.")
    table = replace(table, context=replace(table.context, control=_side(quantity)))
    return _with(table, quantity, np.full(table.lines.size, held[quantity]))


def _from_ratio(table: Table) -> Table:
    for ratio, (above, below) in _RATIOS.items():
        for missing, other, power in ((above, below, 1), (below, above, -1)):
            if _lacks(table, missing) and table.used(ratio) and table.used(other):
                factor, signal = table.in_si(ratio), table.in_si(other)
                assert factor is not None and signal is not None
                values = signal * factor**power
                return _with(table, missing, np.where(np.isfinite(values), values, np.nan))
    return table


def _as_linear(table: Table, note: Note) -> Table:
    """G(t) or J(t) alone is the response to a step that is small enough for it to be linear."""
    if table.used("relaxation_modulus"):
        held = {"strain": _LINEAR_STRAIN}
    elif (compliance := table.in_si("compliance")) is not None and np.nanmax(compliance) > 0:
        held = {"stress": float(10 ** np.floor(np.log10(_LINEAR_STRAIN / np.nanmax(compliance))))}
    else:
        return table
    (quantity,) = held
    source = f"which stands for the linear limit. For the true one, add --given {quantity}=VALUE"
    table = _with_held(table, held, source, note)
    return replace(table, context=replace(table.context, from_rest=True))
