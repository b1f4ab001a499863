"""What a table says beside its signals: flow, temperature, geometry, inertia and normal stress."""

from typing import Any

import numpy as np

from ..data import Conditions
from ..errors import InputError
from .hints import Hints
from .table import Note, Table
from .vocabulary import NAMED_BY_USER, geometry_in

_COLDEST, _HOTTEST = -273.15, 2000  # °C; an instrument with no sensor writes a number beyond them
_CLEAR = 5  # times its offset, for a normal stress to be more than that


def only(quantity: str, values: set[Any]) -> Any:
    """The one value that a test has throughout, or `None`."""
    if len(values) > 1:
        shown = " and ".join(map(repr, sorted(values)[:3]))
        raise InputError(f"its {quantity} is {shown}. Write one throughout an experiment.")
    return next(iter(values), None)


def flow_of(table: Table, hints: Hints) -> Any:
    """Shear, unless a column of the user's own table, the format or the user says otherwise."""
    stated = not table.context.exported and only("flow", table.words("flow"))
    return (stated or table.context.flow or hints.flow or "shear").lower()


def temperature_of(table: Table) -> np.ndarray | None:
    """In °C, row by row. A column with no unit is taken to be in °C."""
    for column in table.used("temperature"):
        values = column.si if column.to_si else column.values
        if (real := (values > _COLDEST) & (values < _HOTTEST)).any():
            return np.where(real, values, np.nan)
    stated = table.context.held.get("temperature", np.nan)
    return np.full(table.lines.size, stated) if np.isfinite(stated) else None


def apparatus_of(table: Table, hints: Hints, note: Note) -> Conditions:
    """The geometry and the inertia."""
    word = only("geometry", table.words("geometry"))
    geometry = hints.geometry or (geometry_in(word) if word else table.context.geometry)
    if word and not geometry:
        note(f"the geometry {word!r} is not known. Write plate, cone, cylinder or vane.")
    known = table.context.constants
    moment = known.get("instrument_inertia", np.nan) + known.get("geometry_inertia", np.nan)
    inertia = moment * known.get("stress_constant", np.nan) / known.get("strain_constant", np.nan)
    stated = (hints.inertia, *table.values("inertia")[:1], inertia)
    inertia = next((x for x in stated if x is not None and x >= 0), None)
    return Conditions(geometry=geometry, inertia=None if inertia is None else float(inertia))


def normal_stress_of(table: Table, note: Note) -> np.ndarray | None:
    """N1 in Pa. An instrument's "normal stress" is N1 only under a cone."""
    column = table.column("n1", *["normal_stress"] * (table.context.geometry == "cone"))
    if column is None:
        return None
    is_users = not table.context.exported and column.quantity == "n1"
    if table.tidy or column.rank == NAMED_BY_USER or (is_users and column.to_si):
        table.require_numbers(column)
        return column.si
    if column.to_si and _grows_from_zero(column.si, table):
        return column.si
    if np.nan_to_num(column.values).any():
        cause = "may be only an offset or noise" if column.to_si else "has no known unit"
        remedy = f"--column n1={column.number}" + " --unit n1=Pa" * (not column.to_si)
        note(f"{column} was left out, as it {cause}. To use it, add {remedy}.")
    return None


def _grows_from_zero(normal: np.ndarray, table: Table) -> bool:
    """Instruments write a normal stress whether or not it was zeroed, or could be measured."""
    stress = next((np.abs(c.values) for c in table.used("stress", "torque", "rate")), normal)
    known = np.isfinite(normal + stress)
    if not known.any():
        return False
    normal, stress = normal[known], stress[known]
    offset = max(abs(normal.min()), abs(normal[stress.argmin()]))
    return bool(normal.max() > _CLEAR * offset and stress.max() > 2 * stress.min())
