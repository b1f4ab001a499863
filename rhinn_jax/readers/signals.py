"""From one step of a table to an experiment in SI units."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data import MIN_POINTS, Control, Experiment, Source
from ..data.cycles import fit_oscillation
from ..data.pieces import integral
from ..errors import InputError
from .control import stress_was_imposed
from .geometry import Constant
from .hints import USUAL_UNITS, Hints
from .history import stated_flow, stated_history
from .steps import Step, time_series
from .table import Column, Table, Unusable
from .timing import (
    best_clock,
    cycle_period,
    cycle_times,
    require_whole_cycles,
    stated_period,
    usable_rows,
)

_CONSTANTS = {"torque": "stress_constant", "angle": "strain_constant", "speed": "strain_constant"}
_CONTROLS: dict[str, Control] = {"strain": "strain", "rate": "strain", "stress": "stress"}
_LARGEST, _SHORTEST = 1e30, 1e-30  # in SI units; beyond them a number is a fault or a marker
_SHOWN_HEADINGS = 12
_NO_FREQUENCY = (
    "it has neither a time nor a frequency. Add --given frequency=HZ or omega=RAD_PER_S."
)

Note = Callable[[str], None]


class _Samples(NamedTuple):
    time: np.ndarray
    signals: dict[str, Any]  # the strain or the rate, the stress, or both
    period: float | None  # if they are whole cycles
    rows: np.ndarray  # of the table


def experiment_of(
    step: Step,
    name: str,
    constant: Constant,
    hints: Hints,
    note: Note,
    earlier: Mapping[str, Experiment],
) -> Experiment:
    """Build the experiment.

    Args:
        constant: Gives those of the geometry.
        note: Hears of every repair.
        earlier: The experiments above it in the file, by name.
    """
    control = hints.control or _stated_control(step.table)
    table = step.table.only(waveform=True) if step.cycle_rows else time_series(step.table)
    columns = _signal_columns(table, control, hints)
    stated = stated_period(step.table.only(waveform=False), hints)
    time, signals, period, rows = _samples(
        Step(table, step.cycle_rows), columns, stated, constant, note
    )
    history = {"start": "cycle", "period": period} if period else stated_history(table, earlier)
    history |= {"name": name, "control": control or "strain", "flow": stated_flow(table)}
    if normal := table.column("n1") if table.tidy else None:
        require_numbers(table, [normal])
        history["n1"] = normal.si[rows]
    experiment = Experiment(time, **signals, **history)
    experiment.source = Source(table.lines[rows])
    if not (control or table.tidy) and len(signals) == 2 and stress_was_imposed(experiment):
        experiment = experiment.replace(control="stress")
    if history.get("start") == "cycle" and experiment.oscillation is None:
        raise Unusable("its waveform is shorter than one cycle. Export it again.")
    return experiment


def _samples(
    step: Step, columns: dict[str, Column], period: float | None, constant: Constant, note: Note
) -> _Samples:
    """The usable rows in SI units. `period` is the one that the file or the user states."""
    table, clock = step.table, best_clock(step.table)
    if clock is None and period is None:
        raise Unusable(_NO_FREQUENCY) if step.cycle_rows else _missing(table, "time")
    clock = clock and _in_seconds_if_confirmed(clock, columns, period)
    require_numbers(table, [*filter(None, [clock]), *columns.values()])
    raw = [
        column.si * (constant(_CONSTANTS[column.quantity]) if column.quantity in _CONSTANTS else 1)
        for column in columns.values()
    ]
    is_cycle = bool(step.cycle_rows) or clock is None
    if is_cycle and not (clock and period):
        require_whole_cycles(raw, step.cycle_rows)
    ticks = clock.values if clock else cycle_times(raw, period or 0)
    time, rows = usable_rows(table, ticks, raw, note)
    time = time * (clock.to_si or 1) if clock else time
    signals = {name: signal[rows] for name, signal in zip(columns, raw, strict=True)}
    _require_plausible(time, list(signals.values()))
    if "strain" in columns and columns["strain"].quantity in ("rate", "speed"):
        signals["rate"] = signals.pop("strain")
    elif "strain" in columns:
        signals["strain"] = _refined(time, signals["strain"], table.values("rate")[rows])
    if is_cycle and clock:
        period = cycle_period(time, raw[0][rows], period)
    return _Samples(time, signals, period if is_cycle else None, rows)


def _signal_columns(table: Table, control: Control | None, hints: Hints) -> dict[str, Column]:
    found = {
        "strain": table.column("strain", "rate", "angle", "speed"),
        "stress": table.column("stress", "torque"),
    }
    if not any(found.values()) and table.all("stress", "torque"):
        raise Unusable("its rows hold no values of stress or strain.")
    for signal, column in found.items():
        if column is None and (hints.both_signals or signal == (control or "strain")):
            raise _missing(table, signal)
    return {signal: column for signal, column in found.items() if column}


def _missing(table: Table, quantity: str) -> Unusable:
    if not any(table.headings):
        return Unusable(
            f"it has no header, so its {len(table.headings)} columns cannot be told apart."
            " Count them from 1 and give their units, as in --column time=1 --column"
            " strain=2 --column stress=3 --unit time=s --unit strain=1 --unit stress=Pa."
        )
    if table.all(quantity):
        return Unusable(f"{table.all(quantity)[0]} is empty. Fill in the {quantity}.")
    headings = [repr(heading[:40]) for heading in table.headings if heading]
    shown = ", ".join(headings[:_SHOWN_HEADINGS]) + ", ..." * (len(headings) > _SHOWN_HEADINGS)
    tidy_name = {"time": "time_s", "strain": "strain or rate", "stress": "stress_pa"}[quantity]
    among = "" if table.context.exported else f" (such as {tidy_name}) among {shown}"
    return Unusable(
        f"it has no {quantity} column{among}. Add one, or name it with --column {quantity}=NAME."
    )


def _in_seconds_if_confirmed(
    clock: Column, signals: dict[str, Column], period: float | None
) -> Column:
    """A time with no unit is in seconds if the signal then has the frequency that is stated."""
    signal = next(iter(signals.values()))
    rows = clock.filled & signal.filled
    time = clock.values[rows]
    if clock.to_si or clock.unit or not period or time.size < MIN_POINTS:
        return clock
    if not (np.diff(time) > 0).all() or not np.abs([time, signal.values[rows]]).max() < _LARGEST:
        return clock
    found = fit_oscillation(time - time[0], signal.values[rows], None).period
    return replace(clock, to_si=1.0) if math.isclose(found, period, rel_tol=0.05) else clock


def require_numbers(table: Table, columns: list[Column]) -> None:
    for column in columns:
        if line := table.first_fault(column):
            raise InputError(
                f"line {line} has {column.faults[line].strip()[:40]!r} in {column}, which is not a"
                " number like the others. Correct it, or leave the cell empty to drop the row."
            )
    causes, remedies = [], []
    for column in (column for column in columns if not column.to_si):
        unit = (column.unit or "").strip("[]() ")
        causes.append(f"{column} has " + (f"the unknown unit {unit!r}" if unit else "no unit"))
        first, *others = USUAL_UNITS[column.role]
        remedies.append(
            f"--unit {column.role}={first}" + f" (or {', '.join(others)})" * bool(others)
        )
    if causes:
        raise InputError(f"{', and '.join(causes)}. Add {' and '.join(remedies)}.")


def _require_plausible(time: np.ndarray, signals: list[np.ndarray]) -> None:
    if (largest := np.abs([time, *signals]).max()) > _LARGEST:
        raise InputError(f"it holds {largest:g}, which is no measurement. Empty that cell.")
    if np.diff(time).min() < _SHORTEST:
        raise InputError("some of its times are too close to tell apart. Check the time column.")


def _refined(time: np.ndarray, strain: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The integral of the rate, in place of a strain that rounding has made a staircase."""
    steps = np.abs(np.diff(strain))
    late = steps[(steps > 0) & (np.abs(strain[1:]) > np.abs(strain).max() / 2)]
    if np.mean(steps == 0) < 0.1 or late.size < 2:
        return strain
    gap = strain - integral(time, rate)
    return strain - gap + np.mean(gap) if np.ptp(gap) <= 1.5 * late.min() else strain


def _stated_control(table: Table) -> Control | None:
    words = {word.lower() for column in table.all("control") for word in set(column.values)} - {""}
    controls: set[Control | None] = {_CONTROLS.get(word) for word in words}
    if None in controls or len(controls) > 1:
        raise InputError(
            f"its control is {' and '.join(map(repr, sorted(words)[:3]))}. Write either strain or"
            " stress throughout an experiment."
        )
    return next(iter(controls), None)
