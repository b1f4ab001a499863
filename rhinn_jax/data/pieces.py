"""A sampled signal as smooth pieces, between the times at which it jumps or turns a corner.

A spline through a jump rings, and a law driven by it feels a flow that never happened.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .cycles import Oscillation
from .measures import noise_level
from .smoothing import DEGREE, RESOLUTION, information, smooth

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

_HELD_ROWS = 3  # on either side of a jump
_SMALLEST_JUMP = 0.02  # of the signal's size; rounding to two digits makes no jump
_JITTER = 0.05  # a slope that changes by less is still the same stage of a programme
_LEVEL = 0.05  # of the jump: how far those rows may be from holding one value
_JUST_AFTER = 1e-6  # of a sampling interval
_MOST_CORNERS = 200
_ROWS_A_LINE = 4
_FEWEST_FOR_A_SPLINE = 8
_MISSED = 2e-3  # of the signal's range: a spline that is further from a sample has failed there


class Pieces(NamedTuple):
    """A curve against time, which is smooth except at its `breaks`."""

    curve: PPoly
    breaks: np.ndarray

    def between(self, start: float, end: float) -> PPoly:
        """The part from one break, or either end, to the next, against the time since `start`."""
        from scipy.interpolate import PPoly

        first, last = np.searchsorted(self.curve.x, [start, end]).clip(0, self.curve.x.size - 1)
        return PPoly(self.curve.c[:, first:last], self.curve.x[first : last + 1] - start)


def jumps(time: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The last row of each value that is held over several rows and then gives way to another."""
    size, reach = np.abs(np.diff(signal)), _HELD_ROWS - 1
    # Where holds are short, most of the differences that measure noise span a jump.
    noise = min(noise_level(time, signal), 2 * np.median(size)) if size.size else 0.0
    rows = np.flatnonzero(size > max(8 * noise, _SMALLEST_JUMP * np.abs(signal).max()))
    rows = rows[(rows >= reach) & (rows + 1 + reach < time.size)]
    for side in (rows[:, None] - np.arange(_HELD_ROWS), rows[:, None] + 1 + np.arange(_HELD_ROWS)):
        change = np.ptp(signal[side], axis=1) - 5 * noise
        # A smooth signal with rows missing is level beside the gap, but too steep to be held.
        across = change * np.diff(time)[rows] / np.ptp(time[side], axis=1)
        size[rows[(change > _LEVEL * size[rows]) | (across > size[rows] / 4)]] = 0
    return rows[size[rows] > 0]


def integral(time: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """From the first sample, by the trapezium rule, but with each jump just after its row."""
    means, rows = (rate[1:] + rate[:-1]) / 2, jumps(time, rate)
    means[rows] = rate[rows + 1]
    return np.r_[0, np.cumsum(np.diff(time) * means)]


def imposed_pieces(time: np.ndarray, signal: np.ndarray, wave: Oscillation | None = None) -> Pieces:
    """A signal that an instrument imposed: as holds, ramps or the `wave` if it is made of those."""
    rows = jumps(time, signal)
    breaks = time[rows] + _JUST_AFTER * np.diff(time)[rows]
    wave = None if rows.size else wave
    parts = [_programme(t, values, wave) for t, values in _split(time, signal, breaks)]
    curve = _joined([part.curve for part in parts], [time[0], *breaks, time[-1]])
    return Pieces(curve, np.sort(np.concatenate([breaks, *(part.breaks for part in parts)])))


def response_curve(time: np.ndarray, signal: np.ndarray, breaks: np.ndarray) -> PPoly:
    """A smooth curve through a response, which may jump wherever the imposed signal breaks."""
    rows = np.searchsorted(time, breaks, side="right")
    breaks = breaks[(np.diff(rows, prepend=0) > 1) & (rows < time.size - 1)]
    breaks = breaks + _JUST_AFTER * np.diff(time).min()  # a sample on a corner comes before it
    curves = [_curve(*part) for part in _split(time, signal, breaks)]
    return _joined(curves, [time[0], *breaks, time[-1]])


def _split(time: np.ndarray, signal: np.ndarray, breaks: np.ndarray) -> list[Sequence[np.ndarray]]:
    rows = np.searchsorted(time, breaks, side="right")
    return list(zip(np.split(time, rows), np.split(signal, rows), strict=True))


def _programme(time: np.ndarray, signal: np.ndarray, wave: Oscillation | None) -> Pieces:
    """The best by BIC of a constant, straight lines between corners, the wave, and a spline."""
    from scipy.interpolate import PPoly, make_lsq_spline

    noise = noise_level(time, signal)
    constant = PPoly(np.full((1, 1), signal.mean()), time[[0, -1]])
    if np.ptp(signal) <= RESOLUTION * abs(signal.mean()):
        return Pieces(constant, time[:0])
    options = [(Pieces(constant, time[:0]), 1)]
    if (corners := _corners(time, signal, 5 * noise + RESOLUTION * np.ptp(signal))) is not None:
        knots = time[[0, *corners, -1]]
        lines = PPoly.from_spline(make_lsq_spline(time, signal, knots, k=1))
        lines = PPoly(lines.c[:, 1:-1], lines.x[1:-1])
        slopes = lines.c[0]
        turns = np.abs(np.diff(slopes)) > _JITTER * np.maximum(abs(slopes[1:]), abs(slopes[:-1]))
        options.append((Pieces(lines, knots[2:-2][turns]), 2 * len(corners) - 2))
    if wave and (harmonics := wave.over(time[-1])):
        options.append((Pieces(harmonics, time[:0]), 3 + 2 * wave.orders.size))
    spline = _curve(time, signal)
    options.append((Pieces(spline, time[:0]), min(spline.x.size + DEGREE - 1, time.size)))
    return min(options, key=lambda x: information(x[0].curve(time) - signal, x[1], signal))[0]


def _corners(time: np.ndarray, signal: np.ndarray, tolerance: float) -> list[int] | None:
    """The rows, with both ends, between which the signal is straight (Douglas and Peucker)."""
    corners, spans = [0, time.size - 1], [(0, time.size - 1)]
    while spans:
        first, last = spans.pop()
        rows = slice(first, last + 1)
        gap = np.abs(
            signal[rows] - np.interp(time[rows], time[[first, last]], signal[[first, last]])
        )
        if gap.max() > tolerance:
            if len(corners) > min(_MOST_CORNERS, time.size // _ROWS_A_LINE):
                return None
            corners.append(middle := first + int(gap.argmax()))
            spans += [(first, middle), (middle, last)]
    return sorted(corners)


def _curve(time: np.ndarray, signal: np.ndarray) -> PPoly:
    """The smoothing spline or, if it misses a sharp turn, a curve that cannot overshoot."""
    from scipy.interpolate import PchipInterpolator

    if time.size < _FEWEST_FOR_A_SPLINE:
        return PchipInterpolator(time, signal)
    spline = smooth(time, signal)
    fitted = spline(time)
    allowed = 8 * noise_level(time, signal) + _MISSED * np.ptp(signal)
    between = spline((time[1:] + time[:-1]) / 2) - (fitted[1:] + fitted[:-1]) / 2
    steps = np.convolve(np.abs(np.diff(signal)), np.ones(3), "same")
    missed = np.abs(fitted - signal) > allowed
    if not (missed.any() or (np.abs(between) > allowed + steps / 2).any()):
        return spline
    # The pieces of the spline that fit, and their neighbours, still serve to remove the noise.
    piece = np.searchsorted(spline.x[1:-1], time)
    near = np.isin(piece, piece[missed][:, None] + np.arange(-DEGREE, DEGREE + 1))
    return PchipInterpolator(time, np.where(near, signal, fitted))


def _joined(curves: Sequence[PPoly], edges: Sequence[float]) -> PPoly:
    """One curve of them all. Each is continued straight back to its edge, and on to the next."""
    from scipy.interpolate import PPoly

    columns, starts = [], []
    for curve, (start, _) in zip(curves, pairwise(edges), strict=True):
        coefficients, first = np.pad(curve.c, [(DEGREE + 1 - len(curve.c), 0), (0, 0)]), curve.x[0]
        if start < first:
            lead = np.zeros((DEGREE + 1, 1))
            lead[-2:, 0] = curve(first, 1), curve(first) - curve(first, 1) * (first - start)
            columns.append(lead)
            starts.append([start])
        columns.append(coefficients)
        starts.append(curve.x[:-1])
    return PPoly(np.hstack(columns), np.concatenate([*starts, edges[-1:]]))
