"""From one step of a table to an experiment in SI units."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from ..data import MIN_POINTS, Control, Experiment, Start
from ..data.cycles import fit_oscillation
from ..errors import InputError
from .control import imposed_signal
from .hints import USUAL_UNITS, Hints
from .steps import Step, time_series
from .table import Column, NoTimeSeries, Table
from .timing import best_clock, cycle_period, cycle_times, spread_rounded, stated_period

_CONSTANTS = {"torque": "stress_constant", "angle": "strain_constant", "speed": "strain_constant"}
_CONTROLS = {"strain": "strain", "rate": "strain", "stress": "stress"}
_FEW_REPEATS = 0.002  # share of the rows
_LARGEST, _SHORTEST = 1e30, 1e-30  # in SI units; beyond them a number is a fault or a marker
_SHOWN_HEADINGS = 12

Note = Callable[[str], None]


def experiment_of(
    step: Step, name: str, constant: Callable[[str], float], hints: Hints, note: Note
) -> Experiment:
    """Build the experiment. `constant` gives the geometry's, and `note` hears of every repair."""
    table = step.table.only(waveform=True) if step.cycle_rows else time_series(step.table)
    control = hints.control or _stated_control(step.table)
    stated = stated_period(step.table.only(waveform=False), hints)
    clock, signals = best_clock(table), _signal_columns(table, control, hints)
    if clock is None and stated is None:
        raise _missing(table, "time", step.cycle_rows > 0)
    clock = clock and _in_seconds_if_confirmed(clock, signals, stated)
    _require_numbers(table, [*filter(None, [clock]), *signals.values()])

    values = {
        signal: c.si * (constant(_CONSTANTS[c.quantity]) if c.quantity in _CONSTANTS else 1)
        for signal, c in signals.items()
    }
    if clock:
        time, rows = _usable_rows(table, clock.values, list(values.values()), note)
        time = time * (clock.to_si or 1)
    else:
        whole = cycle_times(list(values.values()), stated or 0, step.cycle_rows)
        time, rows = _usable_rows(table, whole, list(values.values()), note)
    values = {signal: x[rows] for signal, x in values.items()}
    _require_plausible(time, list(values.values()))

    is_cycle = bool(step.cycle_rows) or clock is None
    if "strain" in signals and signals["strain"].quantity in ("rate", "speed"):
        strain = _integral(time, values["strain"])
        values["strain"] = strain - strain.mean() * is_cycle
    elif "strain" in signals:
        values["strain"] = _refined(time, values["strain"], table.values("rate")[rows])
    start, period = _stated_start(table)
    if is_cycle:
        start, period = "cycle", cycle_period(time, stated) if clock else stated
        if (time[-1] - time[0]) * time.size / (time.size - 1) < 0.995 * (period or 0):
            raise NoTimeSeries("its waveform is shorter than one cycle. Export it again.")
    strain, stress = values.get("strain"), values.get("stress")
    if control is None and not table.tidy and strain is not None and stress is not None:
        control = imposed_signal(time - time[0], strain, stress, period)
    return Experiment(
        time, strain, stress, name=name, control=control or "strain", start=start, period=period
    )


def _signal_columns(table: Table, control: Control | None, hints: Hints) -> dict[str, Column]:
    found = {
        "strain": table.column("strain", "rate", "angle", "speed"),
        "stress": table.column("stress", "torque"),
    }
    if not any(found.values()) and table.all("stress", "torque"):
        raise NoTimeSeries("its rows hold no values of stress or strain.")
    for signal, column in found.items():
        if column is None and (hints.both_signals or signal == (control or "strain")):
            raise _missing(table, signal)
    return {signal: column for signal, column in found.items() if column}


def _missing(table: Table, quantity: str, waveform: bool = False) -> NoTimeSeries:
    if waveform:
        return NoTimeSeries(
            "it has neither a time nor a frequency. Add --given frequency=HZ or --given"
            " omega=RAD_PER_S."
        )
    if not any(table.headings):
        return NoTimeSeries(
            f"it has no header, so the {quantity} could be any of its {len(table.headings)}"
            " columns. Count them from 1 and give their units, as in --column time=1 --column"
            " strain=2 --column stress=3 --unit time=s --unit strain=1 --unit stress=Pa."
        )
    if table.all(quantity):
        return NoTimeSeries(f"{table.all(quantity)[0]} is empty. Fill in the {quantity}.")
    headings = [repr(heading[:40]) for heading in table.headings if heading]
    shown = ", ".join(headings[:_SHOWN_HEADINGS]) + ", ..." * (len(headings) > _SHOWN_HEADINGS)
    tidy_name = {"time": "time_s", "strain": "strain or rate", "stress": "stress_pa"}[quantity]
    among = "" if table.context.exported else f" (such as {tidy_name}) among {shown}"
    return NoTimeSeries(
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


def _require_numbers(table: Table, columns: list[Column]) -> None:
    for column in columns:
        if line := table.first_fault(column):
            raise InputError(
                f"line {line} has {column.faults[line].strip()[:40]!r} in {column}, which is not a"
                " number like the others. Correct it, or leave the cell empty to drop the row."
            )
    causes, remedies = [], []
    for column in (column for column in columns if not column.to_si):
        quantity = column.quantity.removeprefix("step_")
        unit = (column.unit or "").strip("[]() ")
        causes.append(f"{column} has " + (f"the unknown unit {unit!r}" if unit else "no unit"))
        first, *others = USUAL_UNITS[quantity]
        remedies.append(f"--unit {quantity}={first}" + f" (or {', '.join(others)})" * bool(others))
    if causes:
        raise InputError(f"{', and '.join(causes)}. Add {' and '.join(remedies)}.")


def _usable_rows(
    table: Table, time: np.ndarray, signals: list[np.ndarray], note: Note
) -> tuple[np.ndarray, np.ndarray]:
    """Increasing times, and the rows that they belong to."""

    def without(rows: np.ndarray, dropped: np.ndarray, reason: str) -> np.ndarray:
        if dropped.any():
            line = table.lines[rows[dropped][0]]
            note(f"dropped {dropped.sum()} of {time.size} rows {reason} (first: line {line}).")
        return rows[~dropped]

    samples = np.array([time, *signals])
    rows = without(np.arange(time.size), np.isnan(samples).any(axis=0), "with a missing value")
    steps = np.diff(time[rows])
    if (back := np.flatnonzero(steps < 0)).size:
        before, after = rows[back[0] : back[0] + 2]
        raise InputError(
            f"time runs backwards at line {table.lines[after]} ({time[before]:g}, then"
            f" {time[after]:g}). Sort the rows by time, or give each record its own name in a"
            " column 'experiment'."
        )
    repeats = np.r_[False, steps == 0][: rows.size]
    copies = not np.diff(samples[:, rows])[:, steps == 0].any()
    if copies or repeats.sum() <= max(1, _FEW_REPEATS * rows.size):
        rows = without(rows, repeats, "that repeat a time")
        increasing = time[rows]
    elif (increasing := spread_rounded(time[rows])) is not None:
        note(f"{repeats.sum()} times repeat through rounding, and were spread out evenly.")
    else:
        raise InputError(
            f"time repeats at line {table.lines[rows[repeats][0]]} and on {repeats.sum() - 1} more."
            " Export it with more digits, or give each record its own name in a column"
            " 'experiment'."
        )
    if rows.size < MIN_POINTS:
        raise InputError(f"it has too few points ({rows.size}). Record at least {MIN_POINTS}.")
    return increasing, rows


def _require_plausible(time: np.ndarray, signals: list[np.ndarray]) -> None:
    if (largest := np.abs([time, *signals]).max()) > _LARGEST:
        raise InputError(f"it holds {largest:g}, which is no measurement. Empty that cell.")
    if np.diff(time).min() < _SHORTEST:
        raise InputError("some of its times are too close to tell apart. Check the time column.")


def _integral(time: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(np.diff(time) * (rate[1:] + rate[:-1]) / 2)]


def _refined(time: np.ndarray, strain: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The integral of the rate, in place of a strain that rounding has made a staircase."""
    steps = np.abs(np.diff(strain))
    late = steps[(steps > 0) & (np.abs(strain[1:]) > np.abs(strain).max() / 2)]
    if np.mean(steps == 0) < 0.1 or late.size < 2:
        return strain
    gap = strain - _integral(time, rate)
    return strain - gap + np.mean(gap) if np.ptp(gap) <= 1.5 * late.min() else strain


def _stated_control(table: Table) -> Any:
    words = {word.lower() for column in table.all("control") for word in set(column.values)} - {""}
    controls = {_CONTROLS.get(word) for word in words}
    if None in controls or len(controls) > 1:
        raise InputError(
            f"its control is {' and '.join(map(repr, sorted(words)[:3]))}. Write either strain or"
            " stress throughout an experiment."
        )
    return next(iter(controls), None)


def _stated_start(table: Table) -> tuple[Any, float | None]:
    """The two columns that a tidy table has for waveforms too noisy to speak for themselves."""
    if not table.tidy:
        return None, None
    words = (column.values[0].lower() for column in table.all("start"))
    period = float(table.values("period")[0])
    return next((w for w in words if w in get_args(Start)), None), period if period > 0 else None
