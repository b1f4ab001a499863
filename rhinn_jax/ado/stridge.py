"""Sequential threshold ridge regression (Chen, Liu and Sun, 2021), all thresholds at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Bool, Float, Scalar

from ..data.arrays import namespace
from ..errors import InputError
from .departures import OURS, Departures
from .schedule import DEFAULT_TUNING

RIDGE = 1e-5
_NO_RIDGE = 1e-12  # at float32's rounding, so that dependent columns still give finite numbers
REFITS = 10
HELD_OUT = 5  # one row in so many scores the trials
INDEPENDENT_ROWS = 256  # beyond so many, the penalty falls as the evidence grows
_THRESHOLD_RANGE = (1e-3, 3.0)
_FIRST_STRIDE, _SHRINKING = 0.01, 1.618  # of the search for a threshold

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


def stridge(
    columns: Float[ArrayLike, "row term"],
    target: Float[ArrayLike, " row"],
    allowed: Bool[ArrayLike, " term"] = True,
    *,
    sparsity: ArrayLike = DEFAULT_TUNING.sparsity,
    penalty: ArrayLike | None = None,
    thresholds: int = 100,
    departures: Departures = OURS,
) -> Regression:
    """The sparse fit with the least held-out residual plus a penalty for each term.

    The penalty is `sparsity` times the dense fit's residual. Where that residual has more than 256
    independent rows, as judged by the likeness of neighbouring ones, the penalty falls in
    proportion. So by default it never asks for more than about eight standard errors of a term.

    Args:
        columns, target: Each of unit norm.
        allowed: Which columns may be used.
        penalty: A penalty of your own, in place of that rule.
        thresholds: The number of trials.
        departures: Its `threshold_grid` and `pruning` apply.

    Returns:
        The coefficients. Under `jit` or `vmap` they are NaN if the input is not finite.

    Raises:
        InputError: For such an input otherwise.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> columns = rng.standard_normal((200, 4))
        >>> target = columns @ [2.0, 0.0, -1.0, 0.0] + 0.01 * rng.standard_normal(200)
        >>> found = stridge(*(x / np.linalg.norm(x, axis=0) for x in (columns, target)))
        >>> np.flatnonzero(found.coefficients).tolist()
        [0, 2]
    """
    if namespace(columns, target, allowed) is np:
        columns, target = np.asarray(columns), np.asarray(target)
        faults = np.flatnonzero(np.asarray(allowed) & ~np.isfinite(columns).all(axis=0)).tolist()
        if faults or not np.isfinite(target).all():
            where = f"The columns {faults} hold" if faults else "The target holds"
            raise InputError(f"{where} NaN or infinity. Drop the rows that do.")
    return _stridge(columns, target, allowed, sparsity, penalty, thresholds, departures)


def dense_residual(columns: Array, target: Array, allowed: Support) -> Scalar:
    """The held-out residual of the fit with every allowed term."""
    with jax.default_matmul_precision("highest"):
        fitting, scoring = _triangles(_table(columns, target, allowed))
        return _error(scoring, _solve(fitting, allowed, _NO_RIDGE))


@partial(jax.jit, static_argnames=("thresholds", "departures"))
def _stridge(
    columns: Array,
    target: Array,
    allowed: Support,
    sparsity: Scalar,
    penalty: Scalar | None,
    thresholds: int,
    departures: Departures,
) -> Regression:
    table = _table(columns, target, allowed)
    allowed = jnp.broadcast_to(allowed, table.shape[1] - 1)
    with jax.default_matmul_precision("highest"):
        fitting, scoring = _triangles(table)
        trial = partial(_trial, fitting, allowed)
        path = jax.vmap(trial)(np.insert(threshold_grid(thresholds), 0, 0))
        dense = path[0]
        if penalty is None:
            rows = _independent_rows(table[:, :-1] @ dense - table[:, -1])
            penalty = sparsity * _error(scoring, dense) / jnp.fmax(rows / INDEPENDENT_ROWS, 1)

        def score(coefficients: Coefficients) -> Scalar:
            size = jnp.count_nonzero(coefficients).astype(table.dtype)
            return jnp.where(size > 0, _error(scoring, coefficients) + penalty * size, jnp.inf)

        def best(trials: Float[Array, "trial term"]) -> Coefficients:
            return trials[jnp.argmin(jax.vmap(score)(trials))]

        def drop_one(carry: tuple[Coefficients, Array]) -> tuple[Coefficients, Array]:
            support = carry[0] != 0
            # The last row drops nothing, so the law competes with each one that is a term smaller.
            supports = support & ~np.eye(support.size + 1, support.size, dtype=bool)
            winner = best(jax.vmap(lambda s: _solve(fitting, s, _NO_RIDGE))(supports))
            return winner, jnp.count_nonzero(winner) < support.sum()

        on_grid = departures.threshold_grid
        chosen = best(path) if on_grid else _search(trial, score, dense, thresholds)
        if departures.pruning:  # no threshold removes a useless term larger than a useful one
            chosen, _ = jax.lax.while_loop(lambda c: c[1], drop_one, (chosen, jnp.array(True)))
    finite = jnp.isfinite(fitting).all() & jnp.isfinite(scoring).all()
    return Regression(*(jnp.where(finite, x, jnp.nan) for x in (chosen, path[1:])))


def _table(columns: Array, target: Array, allowed: Support) -> Float[Array, "row column"]:
    return jnp.column_stack([jnp.where(allowed, columns, 0), target])


def _triangles(table: Float[Array, "row column"]) -> Float[Array, "2 column column"]:
    """Of the rows that fit and those that score. Least squares on either is the same on these."""
    held_out = (np.arange(len(table)) % HELD_OUT == HELD_OUT // 2)[:, None]
    return jnp.linalg.qr(jnp.stack([table * ~held_out, table * held_out]), "r")


def _error(scoring: Triangle, coefficients: Coefficients) -> Scalar:
    return HELD_OUT * jnp.sum((scoring[:, :-1] @ coefficients - scoring[:, -1]) ** 2)


def _independent_rows(residual: Float[Array, " row"]) -> Scalar:
    """n (1 − ρ) / (1 + ρ), with ρ the correlation of neighbours. A network's errors are smooth."""
    likeness = jnp.maximum(residual[1:] @ residual[:-1] / (residual @ residual), 0)
    return jnp.count_nonzero(residual).astype(residual.dtype) * (1 - likeness) / (1 + likeness)


def _search(
    trial: Callable[[Scalar], Coefficients],
    score: Callable[[Coefficients], Scalar],
    dense: Coefficients,
    count: int,
) -> Coefficients:
    """Raise the threshold while the score allows it, and else go back and take smaller strides."""

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        best, threshold, stride = carry
        coefficients = trial(threshold)
        better = score(coefficients) <= score(best)
        threshold = jnp.where(better, threshold, jnp.maximum(threshold - 2 * stride, 0))
        stride = jnp.where(better, stride, stride / _SHRINKING)
        return (jnp.where(better, coefficients, best), threshold + stride, stride), None

    stride = jnp.asarray(_FIRST_STRIDE, dense.dtype)
    return jax.lax.scan(step, (dense, stride, stride), length=count)[0][0]
