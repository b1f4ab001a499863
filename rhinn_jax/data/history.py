"""A smooth signal as a pytree, and its derivatives."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Scalar
from scipy.interpolate import PPoly

from .arrays import namespace
from .measures import padded_size
from .smoothing import DEGREE

_POWERS = DEGREE + 2  # enough for the integral of a spline


class History(eqx.Module):
    """A piecewise polynomial in the time since an experiment's first sample."""

    starts: Float[ArrayLike, " piece"]
    coefficients: Float[ArrayLike, "piece power"]  # highest power first
    period: Float[ArrayLike, ""]  # zero if the signal does not repeat

    @classmethod
    def of(cls, curve: PPoly) -> "History":
        """Convert a SciPy curve, padded so that new data seldom have a new shape."""
        coefficients = np.pad(curve.c, [(_POWERS - len(curve.c), 0), (0, 0)]).T
        period = curve.x[-1] if curve.extrapolate == "periodic" else 0.0
        whole = cls(curve.x[:-1], coefficients, np.asarray(period))
        return whole.padded(padded_size(len(coefficients)))

    def __call__(self, time: Any) -> Any:
        """The signal at a time or an array of times."""
        xp = namespace(self, time)
        starts, period = xp.asarray(self.starts), xp.asarray(self.period)
        time = time - period * xp.floor(time / xp.where(period > 0, period, 1))
        piece = xp.maximum(xp.searchsorted(starts, time, side="right") - 1, 0)
        coefficients, since = xp.asarray(self.coefficients)[piece], time - starts[piece]
        return reduce(lambda total, c: total * since + c, xp.moveaxis(coefficients, -1, 0))

    def times(self, factor: float) -> "History":
        return History(self.starts, factor * np.asarray(self.coefficients), self.period)

    def padded(self, pieces: int) -> "History":
        """The same signal in that many pieces, by repeating the last."""
        starts, coefficients = np.asarray(self.starts), np.asarray(self.coefficients)
        index = np.minimum(np.arange(pieces), len(starts) - 1)
        return History(starts[index], coefficients[index], self.period)


def kinematics(strain: Callable[[Scalar], Scalar], time: Scalar) -> tuple[Array, Array, Array]:
    """Strain, rate and accel at one time."""
    rate = jax.grad(strain)
    return strain(time), rate(time), jax.grad(rate)(time)
