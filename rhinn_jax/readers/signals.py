"""From one step of a table to the samples of a time series in SI units."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data import MIN_POINTS, Control
from ..data.cycles import fit_oscillation
from ..data.lab_test import ramp_in
from ..data.shape import LARGEST_STEP
from ..errors import InputError
from .conditions import apparatus_of, flow_of, normal_stress_of, temperature_of
from .control import stated_control
from .geometry import Constants
from .hints import Hints
from .history import stated_history
from .kinds import summary_rows
from .motion import finer_motion
from .record import Record
from .steps import Step
from .supplied import with_both_signals
from .table import Column, Note, Table, Unusable
from .timing import (
    best_clock,
    cycle_period,
    cycle_times,
    require_whole_cycles,
    stated_period,
    usable_rows,
)

_LARGEST, _SHORTEST = 1e30, 1e-30  # in SI units; beyond them a number is a fault or a marker
_NO_FREQUENCY = (
    "it has neither a time nor a frequency. Add --given frequency=HZ or omega=RAD_PER_S."
)
_IF_HELD = {
    "strain": " If the rate or the strain was held, add --given rate=VALUE or strain=VALUE.",
    "stress": " If it was held, add --given stress=VALUE.",
}


class _Samples(NamedTuple):
    time: np.ndarray
    signals: dict[str, np.ndarray]  # the strain or the rate, the stress, or both
    period: float | None  # if they are whole cycles
    rows: np.ndarray  # of the table
    clock: Column | None


def record_of(step: Step, name: str, constants: Constants, hints: Hints, note: Note) -> Record:
    """The step's usable rows, with all that the file states about them."""
    if not step.table.lines.size:
        raise Unusable("it has no valid points.")
    if step.cycle_rows:
        table = step.table.only(waveform=True)
    else:
        table = with_both_signals(step.table.take(~summary_rows(step.table)), hints, note)
    control = stated_control(replace(step.table, context=table.context), hints)
    columns = _signal_columns(table, control, hints)
    stated = stated_period(step.table.only(waveform=False), hints)
    time, signals, period, rows, clock = _samples(
        step._replace(table=table), columns, stated, constants, note
    )
    rate = table.values("rate")[rows]
    facts: dict[str, Any] = {"flow": flow_of(step.table, hints)}
    facts |= apparatus_of(step.table, hints, note)
    facts |= {"start": "cycle", "period": period} if period else stated_history(table)
    if table.context.from_rest and 0 <= time[0] < time[-1] / 2 and not facts.get("start"):
        facts["start"] = "rest"
    if "strain" in signals and not table.tidy:
        signals |= finer_motion(time, strain := signals.pop("strain"), rate, note)
        if "rate" in signals and abs(strain[0]) > LARGEST_STEP:
            facts.setdefault("start", "flow")  # which the strain showed, and the rate cannot
    others = {"n1": normal_stress_of(table, note), "temperature": temperature_of(table)}
    signals |= {label: x[rows] for label, x in others.items() if x is not None}
    if step.cycle_rows and (temperature := temperature_of(step.table)) is not None:
        signals["temperature"] = np.full(time.size, np.nanmedian(temperature))
    restarts = clock is not None and clock.quantity == "step_time"
    recorded = rate if np.isfinite(rate).all() else None
    return Record(
        name, (table,), time, signals, facts, table.lines[rows], control, restarts, recorded
    )


def _samples(
    step: Step, columns: dict[str, Column], period: float | None, constants: Constants, note: Note
) -> _Samples:
    """The usable rows in SI units. `period` is the one that the file or the user states."""
    table, clock = step.table, best_clock(step.table)
    if clock is None and period is None:
        raise Unusable(_NO_FREQUENCY if step.cycle_rows else table.lacks("time"))
    clock = clock and _in_seconds_if_confirmed(clock, columns, period)
    table.require_numbers(*filter(None, [clock]), *columns.values())
    factors = constants(*(column.quantity for column in columns.values()))
    raw = [column.si * factor for column, factor in zip(columns.values(), factors, strict=True)]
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
    if is_cycle and clock and time.size >= MIN_POINTS:
        period = cycle_period(time, raw[0][rows], period)
    return _Samples(time, signals, period if is_cycle else None, rows, clock)


def _signal_columns(table: Table, control: Control | None, hints: Hints) -> dict[str, Column]:
    found = {
        "strain": table.column("strain", "rate", "angle", "speed"),
        "stress": table.column("stress", "torque"),
    }
    if not any(found.values()) and table.all("stress", "torque"):
        raise Unusable("its rows hold no values of stress or strain.")
    has_response = any(found.values()) or table.used("viscosity")
    for signal, column in found.items():
        if column is None and (hints.both_signals or signal == (control or "strain")):
            if ramp_in(temperature_of(table)):
                raise Unusable("it is a temperature ramp, to which no law is fitted. Leave it out.")
            could_be_held = has_response and table.used("time", "step_time")
            raise Unusable(table.lacks(signal) + _IF_HELD[signal] * bool(could_be_held))
    return {signal: column for signal, column in found.items() if column}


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


def _require_plausible(time: np.ndarray, signals: list[np.ndarray]) -> None:
    if (largest := np.abs([time, *signals]).max()) > _LARGEST:
        raise InputError(f"it holds {largest:g}, which is no measurement. Empty that cell.")
    if (np.diff(time) < _SHORTEST).any():
        raise InputError("some of its times are too close to tell apart. Check the time column.")
