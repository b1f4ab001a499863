"""The time of each row: chosen among columns, freed of rounding, or rebuilt from a frequency."""

import math

import numpy as np

from .hints import Hints
from .table import Column, NoTimeSeries, Table

_ROUNDED = 0.01  # how far a frequency of three digits may be from the truth


def best_clock(table: Table) -> Column | None:
    """Of the time columns, one that runs forwards and repeats least."""

    def flaws(column: Column) -> tuple[bool, int, bool, int, bool]:
        steps = np.diff(column.values)
        unusable = steps.size - int(np.sum(steps > 0))
        backwards = bool((steps < 0).any())
        # The time within a step is smaller, and so keeps more decimals.
        return not column.to_si, column.rank, backwards, unusable, column.quantity == "time"

    return min(table.used("time", "step_time"), key=flaws, default=None)


def spread_rounded(time: np.ndarray) -> np.ndarray | None:
    """Increasing times that round to these, or `None` if rounding does not explain the repeats."""
    distinct, first, counts = np.unique(time, return_index=True, return_counts=True)
    if distinct.size < 3:
        return None
    gaps = np.diff(distinct)
    room = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    digit = 10 ** np.round(np.log10(room))
    if not np.allclose(room[counts > 1], digit[counts > 1], rtol=1e-3, atol=0):
        return None
    index = np.arange(time.size)
    even = np.polynomial.Polynomial.fit(index, time, 1)(index)
    if np.abs(even - time).max() <= 0.75 * digit[counts > 1].max():
        return even
    place = (index - np.repeat(first, counts) + 0.5) / np.repeat(counts, counts)
    return time + np.repeat(room, counts) * (place - 0.5)


def stated_period(table: Table, hints: Hints) -> float | None:
    """The period in seconds, from the summary values, the text above the table or the user."""

    def first(quantity: str) -> float:
        return table.values(quantity)[0]

    # The frequency that was set has fewer digits than the one computed from it and rounded.
    columns = [c for c in table.used("omega", "frequency") if c.si[0] > 0]
    columns.sort(key=lambda column: len(f"{column.values[0]:e}".partition("e")[0].rstrip("0")))
    modulus = np.fmax(
        first("complex_modulus"), np.hypot(first("storage_modulus"), first("loss_modulus"))
    )
    omegas = (
        *(column.si[0] for column in columns),
        float(f"{modulus / first('complex_viscosity'):.4g}"),  # |G*| = ω|η*|
        table.context.omega or 0,
        2 * math.pi * (hints.frequency or 0),
    )
    return next((2 * math.pi / omega for omega in omegas if 0 < omega < math.inf), None)


def cycle_period(time: np.ndarray, stated: float | None) -> float:
    """The period of a waveform with its own time, which has more digits than the frequency."""
    span = float(time[-1] - time[0])
    spans = (span, span * time.size / (time.size - 1))  # with the closing sample, and without
    if stated is None:
        return spans[1 - time.size % 2]
    return span if math.isclose(span, stated, rel_tol=min(_ROUNDED, 0.5 / time.size)) else stated


def cycle_times(signals: list[np.ndarray], period: float, cycle_rows: int) -> np.ndarray:
    """Even times for rows that cover whole cycles. `cycle_rows` is 0 in a plain table."""
    size = signals[0].size
    known = [x[~np.isnan(x)] for x in signals]
    closes = all(
        x.size > 2 and abs(x[-1] - x[0]) <= 2 * np.abs(np.diff(x)).max() and np.ptp(x) > 0
        for x in known
    )
    usual = cycle_rows and (size - size % 2).bit_count() == 1  # 256, 257, 512, 513, ...
    if size < cycle_rows or not (closes or usual):
        raise NoTimeSeries(
            "it has no time column, and its rows are not a whole cycle. Export the time as well."
        )
    cycles = 1 if cycle_rows else 1 + np.abs(np.fft.rfft(known[0])[1:]).argmax()
    last_is_first = size % 2 if usual else all(_ends_where_it_starts(x) for x in known)
    return np.arange(size) * cycles * period / (size - last_is_first)


def _ends_where_it_starts(signal: np.ndarray) -> bool:
    """Whether the last sample is nearer to the first than to one step before it."""
    before = 3 * signal[0] - 3 * signal[1] + signal[2]
    return bool(abs(signal[-1] - signal[0]) <= abs(signal[-1] - before))
