"""A safe start for a classical equation under imposed stress.

There the strain of a law that thins or yields too soon runs away by orders of magnitude, and a fit
spends all its steps on the way back. From a simpler law that fits, it meets the cliff from below.
"""

import numpy as np

from .coordinates import TermPoint
from .proposals import Derivatives

_PULL = 0.003  # towards the start, for each e-fold, so that no parameter loses all its effect
_EVALUATIONS = 15


def imitating(model: TermPoint, start: TermPoint, signals: Derivatives) -> TermPoint:
    """The parameters near `start` that make its equation most like the model's on the signals."""
    from scipy.optimize import least_squares

    (low, high, _), wanted = start.room, model.law.right_sides(signals.values, np)[0]

    def moved(step: np.ndarray) -> TermPoint:
        return start.moved(np.clip(step, low, high))

    def residuals(step: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            miss = signals.weights * (moved(step).law.right_sides(signals.values, np)[0] - wanted)
        return np.r_[np.arcsinh(np.nan_to_num(miss)), _PULL * step]

    return moved(least_squares(residuals, np.zeros(low.size), max_nfev=_EVALUATIONS, ftol=1e-3).x)
