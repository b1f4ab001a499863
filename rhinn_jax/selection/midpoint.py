"""Simulated stress and its sensitivities, for all experiments at once, on a fixed grid.

The implicit midpoint rule is solved for the whole trajectory by Newton's method. Every step is
then evaluated in one vectorised pass, and all that stays sequential is a linear recurrence. The
same recurrence carries the sensitivity to any coefficient, used or not. A fit changes the law a
little at a time, so one Newton step from the last trajectory is usually enough.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from operator import add
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..law import Law


class Drive(NamedTuple):
    """The imposed motion, averaged over each step so that a spring or a dashpot is exact."""

    step: Float[Any, "step experiment"]
    strain: Float[Any, "step experiment"]
    rate: Float[Any, "step experiment"]
    accel: Float[Any, "step experiment"]
    cyclic: Bool[Any, " experiment"]  # the grid is half of a steady cycle
    lean: Any = 0.5  # where in a step the law is evaluated; 1 would be the backward Euler rule


class Target(NamedTuple):
    """Measured stress: the residual at node k is own·σ[k] + onward·σ[k + 1] − value."""

    own: Float[Any, "node experiment"]
    onward: Float[Any, "node experiment"]
    value: Float[Any, "node experiment"]
    # How far each starting value may lie from rest and, last, the stress offset from zero.
    latitude: Float[Any, "experiment unknown"]


class Linearised(NamedTuple):
    trajectory: Float[Any, "node variable experiment"]  # after the Newton step
    sensitivity: Float[Any, "node variable experiment direction"]
    residual: Float[Any, "row experiment"]
    jacobian: Float[Any, "row experiment direction"]
    offset: Float[Any, " experiment"]
    transfer: Float[Any, "variable experiment variable"]  # of a disturbance, from start to end
    correction: Float[Any, "variable experiment"]  # the largest part of the Newton step


def linearise(
    template: Law,
    parity: tuple[float, ...],
    theta: Float[Array, " entry"],
    directions: Float[Array, "entry direction"],
    trajectory: Float[Array, "node variable experiment"],
    drive: Drive,
    target: Target,
) -> Linearised:
    """One Newton step on `trajectory`, with derivatives along each of `directions` in `theta`.

    `theta` holds the template's coefficients and then its parameters, in order of name. `parity`
    is the sign that each variable takes when the flow is reversed.
    """
    size = len(parity)
    gain, forcing = _recurrence(template, theta, directions, trajectory, drive)
    # The columns: the response to each starting value, the Newton step, then the sensitivities.
    forcing = jnp.pad(forcing, [(0, 0)] * 3 + [(size, 0)])
    first = jnp.broadcast_to(jnp.eye(size, forcing.shape[-1])[:, None], forcing.shape[1:])

    def advance(x: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        x = step[1] + sum(step[0][:, j, :, None] * x[j] for j in range(size))
        return x, x

    response = jnp.concatenate([first[None], jax.lax.scan(advance, first, (gain, forcing))[1]])
    transfer, paths = response[..., :size], response[..., size:].at[..., 0].add(trajectory)

    # What is left unknown in each experiment: its starting values, and an offset on stress.
    def rows(stress: Array, start: Array) -> Array:
        following = jnp.roll(stress, -1, axis=0)
        data = target.own[..., None] * stress + target.onward[..., None] * following
        return jnp.concatenate([data, start / target.latitude.T[..., None]])

    rest = jnp.concatenate([template.at_rest(), jnp.zeros(1)])[:, None] / target.latitude.T
    known = rows(paths[:, 0], jnp.pad(paths[0], [(0, 1), (0, 0), (0, 0)]))
    known = known.at[..., 0].add(-jnp.concatenate([target.value, rest]))
    identity = jnp.broadcast_to(jnp.eye(size + 1)[:, None], (size + 1, known.shape[1], size + 1))
    unknown = rows(jnp.pad(transfer[:, 0], [(0, 0), (0, 0), (0, 1)], constant_values=1), identity)

    # A record takes those that fit best; half a steady cycle must end on its own mirror image.
    both = jnp.concatenate([unknown, known], axis=-1)
    fitted = jnp.einsum("keu,kec->uec", unknown, both)
    mirror = jnp.array(parity)[:, None, None]
    closing = [transfer[-1] - mirror * transfer[0], jnp.zeros_like(transfer[0, ..., :1])]
    closing = jnp.concatenate([*closing, paths[-1] - mirror * paths[0]], axis=-1)
    no_offset = jnp.zeros_like(closing[:1]).at[..., size].set(1)
    system = jnp.where(drive.cyclic[:, None], jnp.concatenate([closing, no_offset]), fitted)
    chosen = -_solve(jnp.swapaxes(system[..., : size + 1], 1, 2), system[..., size + 1 :])

    paths = paths + sum(transfer[..., j, None] * chosen[j] for j in range(size))
    errors = known + sum(unknown[..., j, None] * chosen[j] for j in range(size + 1))
    return Linearised(
        trajectory=paths[..., 0],
        sensitivity=paths[..., 1:],
        residual=errors[..., 0],
        jacobian=errors[..., 1:],
        offset=chosen[size, :, 0],
        transfer=transfer[-1],
        correction=jnp.abs(paths[..., 0] - trajectory).max(axis=0),
    )


def _recurrence(
    template: Law, theta: Array, directions: Array, trajectory: Array, drive: Drive
) -> tuple[Float[Array, "step row column experiment"], Float[Array, "step row experiment side"]]:
    """The linearised rule as δ[k + 1] = gain[k] δ[k] + forcing[k]."""
    variables, count = ("stress", *template.states), len(template.terms)
    parameters = sorted(template.parameters)
    change = jnp.diff(trajectory, axis=0)
    slope = change / drive.step[:, None]
    middle = jnp.moveaxis(trajectory[:-1] + drive.lean * change, 1, 0)
    # Giving every step its own copy of the parameters lets one backward pass find all partials.
    local = {name: jnp.full_like(drive.step, theta[count + i]) for i, name in enumerate(parameters)}
    local |= {"stress_rate": slope[:, 0]} | dict(zip(variables, middle, strict=True))

    def sides(local: dict[str, Array]) -> tuple[list[Array], list[Array]]:
        law = eqx.tree_at(lambda law: law.parameters, template, {p: local[p] for p in parameters})
        motion = {"strain": drive.strain, "rate": drive.rate, "accel": drive.accel}
        columns = [column + 0 * drive.step for column in law.columns(motion | local)]
        return law.with_coefficients(theta).sum_by_equation(columns), columns

    rates, pullback, columns = jax.vjp(sides, local, has_aux=True)
    aheads, others = [], []
    for row, name in enumerate(variables):
        (partial_of,) = pullback([jnp.full_like(x, i == row) for i, x in enumerate(rates)])
        own = [j for j, equation in enumerate(template.equations) if equation == name]
        table = jnp.stack([columns[j] for j in own] + [partial_of[p] for p in parameters])
        pushes = jnp.tensordot(table, directions[[*own, *range(count, theta.size)], :], (0, 0))
        lead = [
            ((row == j) - (j == 0) * partial_of["stress_rate"]) / drive.step
            for j in range(len(variables))
        ]
        ahead = [x - drive.lean * partial_of[v] for x, v in zip(lead, variables, strict=True)]
        behind = [
            x + (1 - drive.lean) * partial_of[v] for x, v in zip(lead, variables, strict=True)
        ]
        aheads.append(jnp.stack(ahead))
        known = jnp.stack([*behind, rates[row] - slope[:, row]], axis=-1)
        others.append(jnp.concatenate([known, pushes], axis=-1))
    solved = jnp.moveaxis(_solve(jnp.stack(aheads), jnp.stack(others)), 0, 1)
    return jnp.swapaxes(solved[..., : len(variables)], 2, 3), solved[..., len(variables) :]


def _solve(
    matrix: Float[Array, "row row *batch"], sides: Float[Array, "row *batch side"]
) -> Float[Array, "row *batch side"]:
    """Solve many tiny systems together by Gauss-Jordan, where LAPACK would take them in turn."""
    size = len(matrix)
    identity = jnp.eye(size).reshape(size, size, *[1] * (matrix.ndim - 2))

    def eliminate(i: Array, table: Array) -> Array:
        pivot = table[i] / table[i, i]
        return (table - table[:, i, None] * pivot).at[i].set(pivot)

    table = jnp.concatenate([matrix, identity + jnp.zeros_like(matrix)], axis=1)
    inverse = jax.lax.fori_loop(0, size, eliminate, table)[:, size:]
    return reduce(add, (inverse[:, j, ..., None] * sides[j] for j in range(size)))


def compiled(template: Law, parity: tuple[float, ...]) -> Callable[..., Linearised]:
    """`linearise` for one set of terms. Later calls with the same terms compile nothing."""
    return _compiled(jax.tree.structure(template), tuple(template.initial.tolist()), parity)


@cache
def _compiled(structure: Any, initial: tuple[float, ...], parity: tuple[float, ...]) -> Any:
    blank = jax.tree.unflatten(structure, [0.0] * structure.num_leaves)
    return jax.jit(partial(linearise, eqx.tree_at(lambda law: law.initial, blank, initial), parity))
