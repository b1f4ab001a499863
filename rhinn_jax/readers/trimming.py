"""Where the tests in an instrument's record begin: after it has settled, and at each rest."""

from itertools import pairwise

import numpy as np

from ..data import MIN_POINTS, Experiment
from ..data.shape import CLOSE
from .table import Note, dropped

_RISING = 0.05  # a step strain that is further than this from its value is still being applied
_RINGING = 5  # times the rise, for which the motor and the sample still ring
_HOLD_ROWS = 8
_AT_REST = 0.02  # of the rate before
_SLOWEST = 1e-4  # of the fastest rate; a steady one below this is the drift of a rest


def after_settling(x: Experiment, note: Note) -> Experiment:
    """A step strain from rest, without the rows in which the motor's inertia swamps the stress.

    A relaxation modulus only falls. So if stress over strain is far lower while the strain rises
    than soon after, the torque then went into moving the motor.
    """
    if not (x.control == "strain" and x.has("stress") and "strain" in x.samples) or x.previous:
        return x
    share = x.strain / (np.median(x.strain[x.time.size // 2 :]) or np.nan)
    rising = np.flatnonzero(~(np.abs(share - 1) <= _RISING))
    if not rising.size or rising[-1] >= x.time.size // 2:
        return x
    rise = x.elapsed[rising[-1] + 1] + x.lead
    kept = x.elapsed + x.lead > _RINGING * rise
    modulus, moved = x.stress / x.strain, rising[share[rising] > 0.1]
    if kept.sum() < max(MIN_POINTS, x.time.size / 2) or x.time[0] > x.lead:
        return x
    if not (modulus[moved] < 0.5 * np.median(modulus[kept][:_HOLD_ROWS])).any():
        return x
    assert x.source is not None
    reason = f"up to {_RINGING * rise:.2g} s, while the instrument was settling on the strain"
    note(dropped(x.source.lines[~kept].tolist(), kept.size, reason))
    return x.replace(kept, start="rest")


def split_at_rests(x: Experiment, note: Note) -> list[Experiment]:
    """Flows with rests between them as one test each, with its rest, that continues the last."""
    if x.control != "strain" or x.time.size < 2 * MIN_POINTS:
        return [x]
    rate = x.samples.get(
        "rate", np.diff(x.strain, prepend=np.nan) / np.diff(x.time, prepend=np.nan)
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.abs(rate), _HOLD_ROWS)
    low, high = windows.min(axis=1), windows.max(axis=1)
    held = (high - low < CLOSE * high) & (low > _SLOWEST * np.nanmax(high))
    # The row after a hold may still be slowing down, and one more may be rounded.
    ends = np.flatnonzero(held[:-1] & ~held[1:])
    ends = ends[ends + _HOLD_ROWS + 2 < high.size]
    ends = ends[high[ends + _HOLD_ROWS + 2] < _AT_REST * low[ends]]
    edges = [0]
    for end in ends[ends < np.flatnonzero(held).max(initial=0)]:
        if min(end + _HOLD_ROWS - edges[-1], x.time.size - end - _HOLD_ROWS) >= MIN_POINTS:
            edges.append(end + _HOLD_ROWS)
    if len(edges) == 1:
        return [x]
    parts: list[Experiment] = []
    for number, rows in enumerate(pairwise([*edges, x.time.size]), 1):
        history = {"previous": parts[-1], "start": None} if parts else {}
        parts.append(x.replace(slice(*rows), name=f"{x.name} part {number}", **history))
    note(
        f"the flow stops and starts again, so it is read as {len(parts)} tests, one after another."
    )
    return parts
