"""Sequential threshold ridge regression (Chen, Liu and Sun, 2021), all thresholds at once."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Bool, Float, Scalar

RIDGE = 1e-5
_NO_RIDGE = 1e-12  # at float32's rounding, so that dependent columns still give finite numbers
REFITS = 10
HELD_OUT = 5  # one row in so many scores the trials
_THRESHOLD_RANGE = (1e-3, 3.0)

Support = Bool[Array, " term"]
Coefficients = Float[Array, " term"]
Triangle = Float[Array, "column column"]


class Regression(NamedTuple):
    """The chosen coefficients, and those at each threshold."""

    coefficients: Float[Any, " term"]
    path: Float[Any, "threshold term"]


def threshold_grid(count: int) -> np.ndarray:
    """The trial thresholds, for columns and a target of unit norm."""
    return np.geomspace(*_THRESHOLD_RANGE, count, dtype=np.float32)


def _solve(system: Triangle, support: Support, ridge: ArrayLike) -> Coefficients:
    """Ridge regression on the support. QR keeps the digits that normal equations would lose."""
    size = support.size
    damping = jnp.where(support, jnp.sqrt(ridge), 1)[:, None] * np.eye(size, size + 1, dtype=bool)
    stacked = jnp.concatenate([system * jnp.append(support, True), damping.astype(system.dtype)])
    triangle = jnp.linalg.qr(stacked, mode="r")
    return support * solve_triangular(triangle[:size, :size], triangle[:size, size])


def _trial(system: Triangle, allowed: Support, threshold: ArrayLike) -> Coefficients:
    """Drop the small coefficients and refit until none is left, then refit without ridge."""

    def refit(carry: tuple[Coefficients, Support, Array]) -> tuple[Coefficients, Support, Array]:
        _, support, remaining = carry
        coefficients = _solve(system, support, jnp.where(remaining > 0, RIDGE, _NO_RIDGE))
        large = support & (jnp.abs(coefficients) >= threshold)
        settled = jnp.all(large == support) & (remaining > 0)
        return coefficients, large, jnp.where(settled, 0, remaining - 1)

    start = jnp.zeros(allowed.size, system.dtype), allowed, jnp.asarray(REFITS)
    return jax.lax.while_loop(lambda carry: carry[2] >= 0, refit, start)[0]


@partial(jax.jit, static_argnames="thresholds")
def stridge(
    columns: Float[ArrayLike, "row term"],
    target: Float[ArrayLike, " row"],
    allowed: Bool[ArrayLike, " term"] = True,
    *,
    sparsity: ArrayLike = 1.0,
    thresholds: int = 100,
) -> Regression:
    """The sparse fit with the least held-out residual plus a penalty for each term.

    Args:
        columns, target: Each of unit norm.
        allowed: Which columns may be used.
        sparsity: The penalty for a term, in residuals of the dense fit.
        thresholds: The number of trials.
    """
    table = jnp.column_stack([columns, target])
    allowed = jnp.broadcast_to(allowed, table.shape[1] - 1)
    held_out = (np.arange(len(table)) % HELD_OUT == HELD_OUT // 2)[:, None]
    with jax.default_matmul_precision("highest"):
        # Every least-squares problem on these rows is the same on their triangular factor.
        fitting, scoring = jnp.linalg.qr(jnp.stack([table * ~held_out, table * held_out]), "r")

        def error(coefficients: Coefficients) -> Scalar:
            return HELD_OUT * jnp.sum((scoring[:, :-1] @ coefficients - scoring[:, -1]) ** 2)

        grid = np.insert(threshold_grid(thresholds), 0, 0)  # the dense fit comes first
        path = jax.vmap(partial(_trial, fitting, allowed))(grid)
        penalty = sparsity * error(path[0])

        def best(trials: Float[Array, "trial term"]) -> Coefficients:
            sizes = jnp.count_nonzero(trials, axis=1).astype(table.dtype)
            scores = jax.vmap(error)(trials) + penalty * sizes
            return trials[jnp.argmin(jnp.where(sizes > 0, scores, jnp.inf))]

        def drop_one(carry: tuple[Coefficients, Array]) -> tuple[Coefficients, Array]:
            support = carry[0] != 0
            # The last row drops nothing, so the law competes with each one that is a term smaller.
            supports = support & ~np.eye(support.size + 1, support.size, dtype=bool)
            winner = best(jax.vmap(lambda s: _solve(fitting, s, _NO_RIDGE))(supports))
            return winner, jnp.count_nonzero(winner) < support.sum()

        # No threshold removes a useless term that is larger than a useful one.
        chosen, _ = jax.lax.while_loop(lambda c: c[1], drop_one, (best(path), jnp.array(True)))
    return Regression(chosen, path[1:])
