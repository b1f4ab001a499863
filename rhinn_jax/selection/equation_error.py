"""A safe start for a classical equation under imposed stress.

There the strain of a law that thins or yields too soon runs away by orders of magnitude, and a fit
by simulation spends all its steps on the way back. The equation's own residual has no such cliff.
In flow σ̇ is a small difference of large terms, which a regression on σ̇ would shrink to nothing. So
the residual is taken over the modulus, as an error in the rate.
"""

from collections.abc import Sequence

import numpy as np

from .coordinates import TermPoint
from .proposals import Derivatives

_PULL = 0.003  # towards the start, for each e-fold, so that no parameter loses all its effect
_EVALUATIONS = 30


def by_equation_error(start: TermPoint, tests: Sequence[Derivatives]) -> TermPoint:
    """The parameters near `start` with which its equation best holds on each test's signals."""
    from scipy.optimize import least_squares

    if "rate" not in (terms := [*map(str, start.law.terms)]):
        return start
    values = {name: np.concatenate([x.values[name] for x in tests]) for name in tests[0].values}
    weights = np.concatenate(
        [x.weights / (np.linalg.norm(x.weights * x.values["rate"]) or 1) for x in tests]
    )
    low, high, _ = start.room

    def moved(step: np.ndarray) -> TermPoint:
        return start.moved(np.clip(step, low, high))

    def residuals(step: np.ndarray) -> np.ndarray:
        law = moved(step).law
        miss = law.right_sides(values, np)[0] - values["stress_rate"]
        miss *= weights / law.coefficients[terms.index("rate")]
        return np.r_[np.arcsinh(np.nan_to_num(miss)), _PULL * step]

    return moved(least_squares(residuals, np.zeros(low.size), max_nfev=_EVALUATIONS, ftol=1e-3).x)
