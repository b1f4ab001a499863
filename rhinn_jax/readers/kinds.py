"""What kind of test a step is. This is decided before any column is asked for."""

import numpy as np

from ..data import MIN_POINTS, FlowCurve, Moduli, SteadyTest
from ..data.shape import variation
from .hints import Hints
from .table import Table

_MODULI = ("storage_modulus", "loss_modulus", "complex_modulus", "complex_viscosity")
_FLOW_CURVE_POINTS = 200
_FLOW_CURVE_SECONDS = 0.5  # a steady state takes at least this long to measure
_FLOW_CURVE_STEP = 0.005  # relative change of the rate from one point to the next
_MOSTLY = 0.8
_SWING = 0.2  # of the largest value; less on the other side of zero is noise
_STRAIGHT = 0.01  # of a ramp's range


def steady_kind(table: Table, hints: Hints) -> type[SteadyTest] | None:
    """The kind of test, if the step has a steady state on each row."""
    if not table.lines.size:
        return None
    timed, summary = table.used("time", "step_time"), summary_rows(table)
    if table.tidy and timed:
        return None
    swings = _swings(table)
    if not (timed or swings) and table.used("omega", "frequency"):
        return Moduli
    if summary.any():
        return None if table.take(~summary).used("stress", "torque", "strain", "angle") else Moduli
    if not (table.used("rate", "speed") or (table.used("viscosity") and table.used("stress"))):
        return FlowCurve if table.context.kind == "curve" else None
    if not timed:  # only a frequency could give the rows a time
        return None if swings and (hints.frequency or not table.tidy) else FlowCurve
    kind = hints.kind or table.context.kind
    return FlowCurve if kind == "curve" or (not kind and _is_flow_curve(table)) else None


def _swings(table: Table) -> bool:
    """Whether a signal goes well to both sides of zero, as the samples of a cycle do."""
    signals = (c.values[c.filled] for c in table.used("strain", "rate", "angle", "speed"))
    return any(x.size and min(x.max(), -x.min()) > _SWING * np.abs(x).max() for x in signals)


def summary_rows(table: Table) -> np.ndarray:
    """The rows that describe a whole cycle. Their stress and strain are amplitudes."""

    def filled(*quantities: str) -> np.ndarray:
        rows = [np.abs(column.values) > 0 for column in table.all(*quantities)]
        return np.any([np.zeros(table.lines.size, bool), *rows], axis=0)

    def changes_sign(rows: np.ndarray, *quantities: str) -> bool:
        signals = (column.values[rows] for column in table.all(*quantities))
        return any((x < 0).any() and (x > 0).any() for x in signals)

    rows = filled(*_MODULI)
    if table.tidy or (not table.context.exported and changes_sign(rows, "strain", "rate")):
        return np.zeros_like(rows)
    if table.context.exported and not table.used("strain", "angle"):
        rows |= filled("strain_amplitude", "stress_amplitude")
    oscillating = filled("frequency", "omega")
    if table.context.exported and not changes_sign(oscillating, "stress", "torque"):
        return rows | oscillating
    return rows


def _is_flow_curve(table: Table) -> bool:
    """Whether the rate is swept in few and slow steps, and the stress is not held."""

    def first(*quantities: str) -> np.ndarray:
        """In any unit, since only its shape counts."""
        columns = (column for quantity in quantities for column in table.used(quantity))
        return next((column.values for column in columns), np.full(table.lines.size, np.nan))

    rate, stress, viscosity = first("rate", "speed"), first("stress", "torque"), first("viscosity")
    rate = stress / viscosity if np.isnan(rate).all() else rate
    stress = rate * viscosity if np.isnan(stress).all() else stress
    clock = table.used("step_time", "time")[0]
    time = clock.values * (clock.to_si or 1)
    known = np.isfinite(time + rate + stress)
    time, rate, stress = time[known], rate[known], stress[known]
    if not 2 < rate.size <= _FLOW_CURVE_POINTS or variation(stress) < _FLOW_CURVE_STEP:
        return False
    if table.used("strain") and rate.size >= MIN_POINTS and _is_ramp(time, stress):
        return _is_ramp(time, rate)  # or else the solid's strain under that ramp is the result
    steps, waits = np.diff(rate), np.abs(np.diff(time))
    # Rounded times repeat, and the times of a table of one point an interval start again.
    waits = np.where(waits > 0, waits, time.max() / time.size)
    signs = (
        waits >= _FLOW_CURVE_SECONDS,
        np.abs(steps) > _FLOW_CURVE_STEP * np.abs(rate[1:]),
        steps[1:] * steps[:-1] > 0,
        rate * rate[np.argmax(np.abs(rate))] > 0,
    )
    together = np.mean(steps * np.diff(stress) > 0) > 0.5
    programmed = _is_ramp(np.arange(rate.size), np.log(np.abs(rate)))
    return all(sign.mean() >= _MOSTLY for sign in signs) and bool(together or programmed)


def _is_ramp(time: np.ndarray, signal: np.ndarray) -> bool:
    line = signal[0] + (signal[-1] - signal[0]) * (time - time[0]) / (time[-1] - time[0])
    return bool(np.abs(signal - line).max() < _STRAIGHT * np.ptp(signal))
