"""Newton's method at one node, for many lanes at once. Lanes lie along the last axis."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, sub
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

_MOST_ITERATIONS = 80
_WIDENING = 4.0


class Aim(NamedTuple):
    """What one iteration finds."""

    move: Float[Array, "unknown lane"]  # Newton's step
    negligible: Float[Array, "unknown lane"]  # a step that would be the last
    regular: Bool[Array, " lane"]  # whether the first equation slopes as at a stable root
    push: Float[Array, " lane"]  # its sign is the way in which the first unknown must go


def root(aim: Callable[[Array], Aim], guess: Float[Array, "unknown lane"]) -> Array:
    """The root, or NaN. It is guarded against the kinks of |γ̇| and of yield thresholds."""

    def improve(search: tuple[Array, ...]) -> tuple[Array, ...]:
        unknowns, last, done, iteration = search
        move, negligible, regular, push = aim(unknowns)
        small = jnp.abs(move) <= negligible
        found = small.all(axis=0) & (regular | (push == 0))
        # Past a fold the tangent points away from the root, and across a kink it hops for ever.
        wider = jnp.sign(push) * _WIDENING * jnp.fmax(jnp.abs(unknowns[0]), jnp.abs(move[0]))
        move = move.at[0].set(jnp.where(regular, move[0], wider))
        hops = (move * last < 0) & (jnp.abs(move) > jnp.abs(last) / 2) & ~small & (iteration > 2)
        move = jnp.where(done, 0.0, jnp.where(hops, -last / 2, move))
        unknowns = unknowns + move
        return unknowns, move, done | found | ~jnp.isfinite(unknowns).all(axis=0), iteration + 1

    unknowns, _, done, _ = jax.lax.while_loop(
        lambda search: ~search[2].all() & (search[3] < _MOST_ITERATIONS),
        improve,
        (guess, jnp.zeros_like(guess), jnp.zeros(guess.shape[1], bool), jnp.zeros((), int)),
    )
    return jnp.where(done, unknowns, jnp.nan)


def solved(
    matrix: Float[Array, "row row *batch"], sides: Float[Array, "row side *batch"]
) -> Float[Array, "row side *batch"]:
    """Solve many tiny systems together by Gauss-Jordan, where LAPACK would take them in turn."""
    size = len(matrix)
    if size == 1:
        return sides / matrix
    identity = jnp.eye(size).reshape(size, size, *[1] * (matrix.ndim - 2))

    def eliminate(i: Array, table: Array) -> Array:
        pivot = table[i] / table[i, i]
        return (table - table[:, i, None] * pivot).at[i].set(pivot)

    table = jnp.concatenate([matrix, identity + jnp.zeros_like(matrix)], axis=1)
    inverse = jax.lax.fori_loop(0, size, eliminate, table)[:, size:]
    return reduce(add, (inverse[:, j, None] * sides[j] for j in range(size)))


def factorised(rows: list[list[Array]]) -> Callable[[Sequence[Array]], list[Array]]:
    """A solver for many tiny systems, with an array for each entry, by LU with no pivoting.

    It is written out entry by entry, so it runs faster than `solved` and takes longer to compile.
    """
    size, rows = len(rows), [list(row) for row in rows]
    for i in range(size):
        rows[i][i] = 1 / rows[i][i]
        for row in rows[i + 1 :]:
            row[i] = row[i] * rows[i][i]
            row[i + 1 :] = [row[j] - row[i] * rows[i][j] for j in range(i + 1, size)]

    def solve(side: Sequence[Array]) -> list[Array]:
        x = list(side)
        for i in range(size):
            x[i] = reduce(sub, (rows[i][j] * x[j] for j in range(i)), x[i])
        for i in reversed(range(size)):
            x[i] = rows[i][i] * reduce(sub, (rows[i][j] * x[j] for j in range(i + 1, size)), x[i])
        return x

    return solve
