"""A strain and a rate that were both recorded: which is the finer, and whether they agree."""

import numpy as np

from ..data import noise_level
from ..data.pieces import integral
from ..data.shape import LARGEST_STEP
from .table import Note

_STALE = 0.1  # share of the rows on which a coarse strain stands still
_FLOWING = 0.01  # of the largest rate
_AGREE = 0.2  # relative difference


def finer_motion(
    time: np.ndarray, strain: np.ndarray, rate: np.ndarray, note: Note
) -> dict[str, np.ndarray]:
    """The strain or the rate, by its name. `rate` has NaN where it is not known."""
    if time.size < 3 or not np.isfinite(rate).all():
        return {"strain": strain}
    moved = integral(time, rate)
    steps, expected, gap = np.diff(strain), np.diff(moved), strain - moved
    late = np.abs(steps[(steps != 0) & (np.abs(strain[1:]) > np.abs(strain).max() / 2)])
    if np.mean(steps == 0) >= _STALE and late.size > 1 and np.ptp(gap) <= 1.5 * late.min():
        note("its strain is rounded to a staircase, so the integral of its rate is used.")
        return {"strain": moved + np.mean(gap)}
    flowing = np.abs(rate[1:]) > _FLOWING * np.abs(rate).max()
    stale = flowing & (steps == 0)
    if stale.mean() >= _STALE and noise_level(time, rate) < 0.1 * np.median(
        np.abs(rate[1:][stale])
    ):
        # A small strain may hold a step that the rate was too slow to show.
        size = np.abs(strain).max()
        if size > LARGEST_STEP or np.abs(expected[stale]).sum() > _AGREE * size:
            note(f"its strain stands still on {stale.sum()} rows in flow, so its rate is used.")
            return {"rate": rate}
    ratios = steps[flowing] / expected[flowing]
    ratio = np.median(ratios) if ratios.size > time.size / 2 else 1
    if abs(ratio - 1) > _AGREE and np.mean(np.abs(ratios / ratio - 1) < _AGREE) > 0.8:
        note(
            f"its strain grows {ratio:.3g} times as fast as its rate says, and the strain is used."
            " Check their units, or choose the rate with --column rate=NAME."
        )
    return {"strain": strain}
