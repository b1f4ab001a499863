"""L-BFGS as a loop of fixed length with no branch, so that a device never waits for its host.

The line search is spread over the steps. Each evaluates the loss once, and then either moves there
or shortens the next trial. Problems under `vmap` therefore do not wait for each other's searches.

The inverse Hessian has the compact form of Byrd, Nocedal and Schnabel (1994). With past moves and
changes of gradient as the rows of S and Y, R the part of S Yᵀ in which the move is not the later
of the two, and D its diagonal, the two-loop recursion is

    a = R⁻¹ S g,    r = γ (g − Yᵀ a),    H g = r + Sᵀ R⁻ᵀ (D a − Y r).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree, Scalar

MEMORY = 50
_SUFFICIENT_DECREASE = 1e-4  # Armijo's share of the fall that the slope promises
_SHORTEST, _LONGEST = 0.1, 0.5  # the trial after a failed one, as a share of it
_GROWTH = 4.0  # of the trial, while the loss falls without curving upwards
_LEAST_COSINE = 1e-6  # between a move and its change of gradient, for the pair to count

Vector = Float[Array, " unknown"]


# Written as sums: at the highest precision, XLA's CPU backend takes ten times as long over `@`.
def _each_times(rows: Float[Array, "memory unknown"], vector: Vector) -> Float[Array, " memory"]:
    return (rows * vector).sum(axis=1)


def _combined(weights: Float[Array, " memory"], rows: Float[Array, "memory unknown"]) -> Vector:
    return (weights[:, None] * rows).sum(axis=0)


class _Hessian(NamedTuple):
    """The last steps, in a ring. One that measured no curvature is all zeros."""

    moves: Float[Array, "memory unknown"]  # S
    changes: Float[Array, "memory unknown"]  # Y
    curvatures: Float[Array, " memory"]  # D
    inverse: Float[Array, "memory memory"]  # R⁻¹
    scale: Scalar  # γ, which is zero until there is a pair

    def solve(self, gradient: Vector) -> Vector:
        """H g."""
        scale = jnp.where(self.scale > 0, self.scale, 1 / jnp.maximum(jnp.linalg.norm(gradient), 1))
        weights = self.inverse @ _each_times(self.moves, gradient)
        rest = scale * (gradient - _combined(weights, self.changes))
        weights = (self.curvatures * weights - _each_times(self.changes, rest)) @ self.inverse
        return rest + _combined(weights, self.moves)

    def updated(self, slot: Array, move: Vector, change: Vector) -> "_Hessian":
        """With that pair in place of the oldest. R is triangular, so R⁻¹ just gains a column."""
        curvature, newest = move @ change, jnp.arange(MEMORY) == slot
        counts = curvature > _LEAST_COSINE * jnp.linalg.norm(move) * jnp.linalg.norm(change)
        moves, changes = (
            jax.lax.dynamic_update_index_in_dim(rows, jnp.where(counts, row, 0), slot, 0)
            for rows, row in ((self.moves, move), (self.changes, change))
        )
        others = jnp.where(newest | newest[:, None], 0, self.inverse)
        column = jnp.where(newest, 1, -others @ _each_times(moves, change))
        column = jnp.where(counts, column / curvature, 0)
        return _Hessian(
            moves,
            changes,
            jnp.where(newest, jnp.where(counts, curvature, 0), self.curvatures),
            jnp.where(newest, column[:, None], others),
            jnp.where(counts, curvature / (change @ change), self.scale),
        )


class _Point(NamedTuple):
    position: Vector
    value: Scalar
    gradient: Vector


def minimise(
    loss: Callable[[PyTree], Scalar], start: PyTree, steps: int
) -> tuple[PyTree, Float[Array, " step"]]:
    """The best of so many points from `start` on, and the least loss after each."""
    flat, unravel = ravel_pytree(start)
    evaluate = jax.value_and_grad(lambda x: loss(unravel(x)))

    def step(carry: tuple[_Point, _Hessian, Scalar], slot: Array) -> tuple[tuple, Scalar]:
        here, hessian, length = carry
        move = -length * hessian.solve(here.gradient)
        trial = _Point(here.position + move, *evaluate(here.position + move))
        promised = jnp.minimum(here.gradient @ move, 0)
        accepted = trial.value <= here.value + _SUFFICIENT_DECREASE * promised
        accepted &= jnp.isfinite(trial.gradient).all()
        change = jnp.where(accepted, trial.gradient - here.gradient, 0)
        hessian = hessian.updated(slot, move, change)

        vertex = promised / (2 * (promised + here.value - trial.value))  # of the fitted parabola
        shorter = length * jnp.fmin(jnp.fmax(vertex, _SHORTEST), _LONGEST)
        flat_so_far = (promised < 0) & (hessian.curvatures[slot] == 0)
        length = jnp.where(accepted, jnp.where(flat_so_far, _GROWTH * length, 1), shorter)
        here = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), trial, here)
        return (here, hessian, length), here.value

    shapes = (MEMORY, flat.size), (MEMORY, flat.size), MEMORY, (MEMORY, MEMORY), ()
    hessian = _Hessian(*(jnp.zeros(shape, flat.dtype) for shape in shapes))
    unknown = _Point(flat, jnp.asarray(jnp.inf, flat.dtype), jnp.zeros_like(flat))
    carry = unknown, hessian, jnp.ones((), flat.dtype)
    (best, *_), losses = jax.lax.scan(step, carry, jnp.arange(steps) % MEMORY)
    return unravel(best.position), losses
