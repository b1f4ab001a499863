"""What a cycle's monodromy matrix tells: whether the cycle is stable, and where it closes."""

from typing import Any

import numpy as np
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
        matrix = _product(matrix, matrix)
        log_radius = log_radius + xp.log(norm[..., 0, 0]) / 2**squarings
    return xp.exp(log_radius)


def growth_of(monodromy: np.ndarray, folded: np.ndarray) -> np.ndarray:
    """The factor by which a disturbance can grow in half a period, given that for a half or not."""
    with np.errstate(all="ignore"):
        radius = spectral_radius(np.nan_to_num(monodromy))
    return np.where(folded, radius, np.sqrt(radius))


def extrapolation(monodromy: Float[Any, "*batch n n"], horizon: Any) -> Float[Any, "*batch n n"]:
    """What turns one cycle's change into that of about `horizon` cycles.

    A horizon of one just runs the next cycle, and an endless one is Newton's method. What the law
    conserves changes only by the solver's error, and is not extrapolated.
    """
    damped, series = (1 - 1 / horizon) * monodromy, _series(monodromy, horizon)
    further = _product(_product(damped, series), relaxing(monodromy, horizon))
    return namespace(further).eye(monodromy.shape[-1]) + further


def relaxing(monodromy: Float[Any, "*batch n n"], horizon: Any) -> Float[Any, "*batch n n"]:
    """The projection on what relaxes within about `horizon` cycles."""
    identity = namespace(monodromy).eye(monodromy.shape[-1])
    return _product(identity - monodromy, _series(monodromy, horizon))


def _series(monodromy: Any, horizon: Any) -> Any:
    xp = namespace(monodromy, horizon)
    matrix = xp.eye(monodromy.shape[-1]) - (1 - 1 / horizon) * monodromy
    return 1 / matrix if matrix.shape[-1] == 1 else xp.linalg.inv(matrix)


def _product(left: Any, right: Any) -> Any:
    """`left @ right` at full precision, which an accelerator's matrix product lacks."""
    if namespace(left, right) is np:
        return left @ right
    return (left[..., None] * right[..., None, :, :]).sum(axis=-2)
