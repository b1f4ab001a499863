"""A smooth signal as a pytree, and its derivatives."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Scalar
from scipy.interpolate import PPoly

from .measures import padded_size


class History(eqx.Module):
    """A piecewise polynomial in the time since an experiment's first sample."""

    starts: Float[ArrayLike, " piece"]
    coefficients: Float[ArrayLike, "piece power"]  # highest power first
    period: Float[ArrayLike, ""]  # zero if the signal does not repeat

    @classmethod
    def of(cls, curve: PPoly, pieces: int | None = None) -> Self:
        """Convert a SciPy curve, padded to `pieces` by repeating its last piece."""
        size = curve.x.size - 1
        index = np.minimum(np.arange(pieces or padded_size(size)), size - 1)
        period = curve.x[-1] if curve.extrapolate == "periodic" else 0.0
        return cls(curve.x[index], curve.c.T[index], np.asarray(period))

    def __call__(self, time: Scalar) -> Scalar:
        starts, period = jnp.asarray(self.starts), jnp.asarray(self.period)
        time = time - period * jnp.floor(time / jnp.where(period > 0, period, 1))
        piece = jnp.maximum(jnp.searchsorted(starts, time, side="right") - 1, 0)
        return jnp.polyval(jnp.asarray(self.coefficients)[piece], time - starts[piece])


def kinematics(strain: Callable[[Scalar], Scalar], time: Scalar) -> tuple[Array, Array, Array]:
    """Strain, rate and accel at one time."""
    rate = jax.grad(strain)
    return strain(time), rate(time), jax.grad(rate)(time)
