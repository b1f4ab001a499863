"""Whether a steady cycle is stable: by how much a disturbance can grow over it."""

from typing import Any

from jaxtyping import Float

from ..data.arrays import namespace

MAX_GROWTH = 1.05  # in half a cycle; a fitted neutral law is seldom exactly so
_SQUARINGS = 16


def spectral_radius(matrix: Float[Any, "*batch n n"]) -> Float[Any, "*batch"]:
    """The largest size of an eigenvalue, by repeated squaring: not every backend has them."""
    xp, log_radius = namespace(matrix), 0.0
    for squarings in range(_SQUARINGS):
        norm = xp.abs(matrix).max(axis=(-2, -1), keepdims=True) + xp.finfo(matrix.dtype).tiny
        matrix = matrix / norm
        matrix = xp.sum(matrix[..., None] * matrix[..., None, :, :], axis=-2)
        log_radius = log_radius + xp.log(norm[..., 0, 0]) / 2**squarings
    return xp.exp(log_radius)
