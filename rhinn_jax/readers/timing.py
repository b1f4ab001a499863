"""The time of each row: chosen among columns, freed of rounding, or rebuilt from a frequency."""

import math
from itertools import combinations

import numpy as np

from ..data import MIN_POINTS
from ..data.cycles import count_cycles
from ..errors import InputError
from .hints import Hints
from .table import Column, Note, Table, Unusable, dropped

_FEW_REPEATS = 0.002  # share of the rows
_ROUNDED = 0.01  # how far a frequency of three digits may be from the truth


def best_clock(table: Table) -> Column | None:
    """Of the time columns, one that runs forwards and repeats least."""

    def flaws(column: Column) -> tuple[bool, int, bool, int, bool]:
        steps = np.diff(column.values)
        unusable = steps.size - int(np.sum(steps > 0))
        backwards = bool((steps < 0).any())
        # The time within a step is smaller, and so keeps more decimals.
        return not column.to_si, column.rank, backwards, unusable, column.quantity == "time"

    clocks = table.used("time", "step_time")
    for first, other in combinations(clocks, 2):
        if first.heading == other.heading and not first.agrees_with(other):
            raise first.rivalled_by(other)
    return min(clocks, key=flaws, default=None)


def usable_rows(
    table: Table, time: np.ndarray, signals: list[np.ndarray], note: Note
) -> tuple[np.ndarray, np.ndarray]:
    """Increasing times, and the rows that they belong to."""

    def without(rows: np.ndarray, faulty: np.ndarray, reason: str) -> np.ndarray:
        if faulty.any():
            note(dropped(table.lines[rows[faulty]].tolist(), time.size, reason))
        return rows[~faulty]

    samples = np.array([time, *signals])
    rows = without(np.arange(time.size), np.isnan(samples.sum(axis=0)), "with a missing value")
    steps = np.diff(time[rows])
    if (back := np.flatnonzero(steps < 0)).size:
        before, after = rows[back[0] : back[0] + 2]
        raise InputError(
            f"time runs backwards at line {table.lines[after]} ({time[before]:g}, then"
            f" {time[after]:g}). Sort the rows by time, or give each record its own name in a"
            " column 'experiment' (or the one that --column experiment=NAME names)."
        )
    repeats = np.r_[False, steps == 0][: rows.size]
    copies = not np.diff(samples[:, rows])[:, steps == 0].any()
    if copies or repeats.sum() <= max(1, _FEW_REPEATS * rows.size):
        rows = without(rows, repeats, "that repeat a time")
        increasing = time[rows]
    elif (increasing := _spread_rounded(time[rows])) is not None:
        note(f"{repeats.sum()} times repeat through rounding, and were spread out evenly.")
    else:
        raise InputError(
            f"time repeats at line {table.lines[rows[repeats][0]]} and on {repeats.sum() - 1} more."
            " Export it with more digits, or give each record its own name in a column"
            " 'experiment'."
        )
    if not rows.size:
        raise InputError("none of its rows has a time and all its signals. Fill in the cells.")
    return increasing, rows


def _spread_rounded(time: np.ndarray) -> np.ndarray | None:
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
    full = np.r_[
        counts[:-1], counts[-2:].max()
    ]  # the record may end part-way through its last time
    place = (index - np.repeat(first, counts) + 0.5) / np.repeat(full, counts)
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
        table.context.held.get("omega", 0),
        2 * math.pi * (hints.frequency or 0),
    )
    return next((2 * math.pi / omega for omega in omegas if 0 < omega < math.inf), None)


def cycle_period(time: np.ndarray, signal: np.ndarray, stated: float | None) -> float:
    """The period of a waveform with its own time, which has more digits than the frequency."""
    span = float(time[-1] - time[0]) / count_cycles(signal)
    spans = (span * time.size / (time.size - 1), span)  # without the closing sample, and with it
    if stated is None or _is_usual_size(time.size):
        found = spans[time.size % 2]
    else:
        found = min(spans, key=lambda span: abs(span - stated))
    return found if stated is None or math.isclose(found, stated, rel_tol=_ROUNDED) else stated


def _is_usual_size(size: int) -> bool:
    """Instruments sample a cycle 2ⁿ times, and may repeat the first sample at the end."""
    return (size - size % 2).bit_count() == 1


def require_whole_cycles(signals: list[np.ndarray], cycle_rows: int) -> None:
    """Raise unless the rows cover whole cycles. `cycle_rows` is 0 in a plain table."""
    size = signals[0].size
    known = [x[~np.isnan(x)] for x in signals]
    if min(x.size for x in known) < MIN_POINTS:
        raise Unusable(f"it has too few points for a cycle. Record at least {MIN_POINTS}.")
    closes = all(abs(x[-1] - x[0]) <= 2 * np.abs(np.diff(x)).max() for x in known)
    swings = any((x < 0).any() and (x > 0).any() for x in known)
    if size < cycle_rows or not ((closes and swings) or (cycle_rows and _is_usual_size(size))):
        raise Unusable(
            "its rows are not a whole cycle, so its time or frequency cannot be rebuilt. Export"
            " both."
        )


def cycle_times(signals: list[np.ndarray], period: float) -> np.ndarray:
    """Even times for rows that cover whole cycles."""
    size = signals[0].size
    known = [x[~np.isnan(x)] for x in signals]
    closed = size % 2 if _is_usual_size(size) else all(map(_ends_where_it_starts, known))
    return np.arange(size) * count_cycles(known[0]) * period / (size - closed)


def _ends_where_it_starts(signal: np.ndarray) -> bool:
    """Whether the last sample is nearer to the first than to one step before it."""
    before = 3 * signal[0] - 3 * signal[1] + signal[2]
    return bool(abs(signal[-1] - signal[0]) <= abs(signal[-1] - before))
