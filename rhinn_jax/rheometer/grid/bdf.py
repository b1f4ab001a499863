"""The equations of the grid integrator, and the two compiled programs that solve them.

The variables y are the stress and the hidden states, and then the strain and the rate if stress is
imposed anywhere. The backward differentiation formula (BDF, of order up to 3) is, at each node k,

    y′[k] = (y[k] − a[k]) / h[k]
    a[k] = y[k−1] + m₂[k] (y[k−2] − y[k−1]) + m₃[k] (y[k−3] − y[k−1])

with an *anchor* a and a *reach* h. It damps what it cannot resolve, and holds the law exactly at
the nodes. So a law may be stiff, and under imposed stress it may or may not hold γ̈. Control only
picks the unknown u: the stress or the rate, followed by the states. The law is the residual

    R(u, a, θ) = (σ̇, ẋ) − Σ θ·terms = 0

and the imposed rate or stress s obeys lag·s′ + s = target. The lag is zero but within a jump, where
it is the time left, so that s gets there in a straight line from wherever it was. An inertia I
takes I γ̈ from an imposed stress, which then needs no lag.

`march` solves for one node after another. It needs no guess, but is slow. `linearise` takes one
Newton step on a whole trajectory. That evaluates all nodes in one vectorised pass, and leaves only

    δu[k] = −R_u⁻¹ (R + R_a δa[k] + R_θ δθ)

as a linear recurrence. The same recurrence carries the sensitivity to the lane's first node, and to
any coefficient, used or not. A fit changes the law a little at a time, so one step is often enough.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ...law import Law
from .newton import Aim, root, solved

_CONVERGED = 1e-5  # Newton's last step at a node, whose square is the error that remains


class Step(NamedTuple):
    """What is known at the node to which a step leads."""

    reach: Any
    memory_2: Any
    memory_3: Any
    stressed: Any  # 1 under imposed stress, and 0 under imposed strain
    target: Any
    lag: Any
    inertia: Any
    strain: Any  # these three serve if the strain is imposed everywhere
    rate: Any
    accel: Any


def anchor_of(step: Step, last: Array, second: Array, third: Array) -> Array:
    return last + step.memory_2 * (second - last) + step.memory_3 * (third - last)


def imposed_value(step: Step, stress: Array, rate: Array) -> Array:
    """The imposed stress or rate at the node, given the anchors of both."""
    known = jnp.where(step.stressed, stress, rate)
    return known + (step.target - known) * step.reach / (step.reach + step.lag)


def _variables(step: Step, unknowns: Sequence[Array], anchor: Sequence[Array]) -> list[Array]:
    """y from u and a. It is linear in these and the target."""
    if len(anchor) == len(unknowns):
        return list(unknowns)
    imposed = imposed_value(step, anchor[0], anchor[-1])
    borne = imposed - step.inertia * (unknowns[0] - anchor[-1]) / step.reach
    stress = jnp.where(step.stressed, borne, unknowns[0])
    rate = jnp.where(step.stressed, unknowns[0], imposed)
    return [stress, *unknowns[1:], anchor[-2] + step.reach * rate, rate]


def _unknowns(step: Step, variables: Sequence[Array], count: int) -> list[Array]:
    if len(variables) == count:
        return list(variables)
    return [jnp.where(step.stressed, variables[-1], variables[0]), *variables[1:count]]


def _residual(
    law: Law, step: Step, unknowns: Sequence[Array], anchor: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """R for each equation, and the value of each term."""
    y = _variables(step, unknowns, anchor)
    slopes = [(x - a) / step.reach for x, a in zip(y, anchor, strict=True)]
    motion = (
        (step.strain, step.rate, step.accel) if len(y) == len(unknowns) else (*y[-2:], slopes[-1])
    )
    terms = [
        x + 0 * step.reach for x in law.columns(law.named(y, *motion) | {"stress_rate": slopes[0]})
    ]
    return [
        slope - side for slope, side in zip(slopes, law.sum_by_equation(terms), strict=False)
    ], terms


def linearise(
    template: Law,
    theta: Float[Array, " number"],
    directions: Float[Array, "number direction"],
    steps: Float[Array, "lane field step"],
    trajectory: Float[Array, "lane node variable"],
) -> Float[Array, "lane node variable column"]:
    """δy along each lane, for the template with the numbers `theta`.

    The columns are the response to each variable at the lane's first node, then the Newton step,
    then the sensitivity along each direction. The last two leave the first node as it is.
    """
    step, y = Step(*steps.transpose(1, 2, 0)), trajectory.transpose(2, 1, 0)
    size, count, terms_count = len(y), 1 + len(template.states), len(template.terms)
    anchor = anchor_of(step, *(jnp.roll(y, j, axis=1)[:, :-1] for j in range(3)))
    unknowns = _unknowns(step, list(y[:, 1:]), count)

    def residual(unknowns: Any, anchor: Any, parameters: Any) -> tuple[list[Array], list[Array]]:
        law = template.with_numbers(theta[:terms_count], parameters)
        return _residual(law, step, unknowns, anchor)

    # Giving every node its own copy of the parameters lets one backward pass find all partials.
    parameters = [jnp.full_like(step.reach, x) for x in theta[terms_count:]]
    rows, pullback, terms = jax.vjp(residual, unknowns, list(anchor), parameters, has_aux=True)
    matrix, sides = [], []
    for row, name in enumerate(("stress", *template.states)):
        by_unknown, by_anchor, by_parameter = pullback(
            [jnp.full_like(x, i == row) for i, x in enumerate(rows)]
        )
        own = [j for j, equation in enumerate(template.equations) if equation == name]
        by_number = jnp.array([-terms[j] for j in own] + by_parameter).reshape(
            -1, *step.reach.shape
        )
        along = directions[jnp.array([*own, *range(terms_count, theta.size)], int)]
        matrix.append(jnp.stack(by_unknown))
        sides.append(
            jnp.concatenate(
                [jnp.stack([*by_anchor, rows[row]]), jnp.tensordot(along, by_number, (0, 0))]
            )
        )
    changes = -solved(jnp.stack(matrix), jnp.stack(sides))  # δu, for δa = 1 in the first columns

    identity = jnp.eye(size, changes.shape[1])[..., None, None]
    changes = jnp.stack(_variables(step._replace(target=0.0), list(changes), list(identity)))
    changes = changes.at[:, size].add(
        jnp.stack(_variables(step, unknowns, list(anchor))) - y[:, 1:]
    )
    changes = jnp.moveaxis(changes, 2, 0)  # step × variable × column × lane

    def advance(past: tuple[Array, ...], inputs: tuple[Step, Array]) -> tuple[Any, Array]:
        anchor, change = anchor_of(inputs[0], *past), inputs[1]
        forcing = jnp.where(jnp.arange(change.shape[1])[:, None] < size, 0.0, change)
        now = forcing + sum(change[:, j, None] * anchor[j] for j in range(size))
        return (now, *past[:2]), now

    first = jnp.broadcast_to(identity[..., 0], changes.shape[1:])
    later = jax.lax.scan(advance, (first,) * 3, (step, changes))[1]
    return jnp.concatenate([first[None], later]).transpose(3, 0, 1, 2)


def march(
    template: Law,
    theta: Float[Array, " number"],
    steps: Float[Array, "lane field step"],
    start: Float[Array, "lane variable"],
) -> Float[Array, "lane node variable"]:
    """Every variable, strain and rate included, node by node. From a failure on it is NaN."""
    law = template.with_numbers(theta[: len(template.terms)], theta[len(template.terms) :])
    count = 1 + len(law.states)
    in_pascal = jnp.array([0.0, *(unit == "Pa" for unit in law.state_units)])[:, None]

    def advance(past: tuple[Array, ...], step: Step) -> tuple[Any, Array]:
        anchor = list(anchor_of(step, *past[:3]))
        guess = jnp.stack(_unknowns(step, list(past[0]), count))
        # What counts as nothing, by the largest values so far. An elastic jump leaves a huge rate.
        peak = past[3]
        rate = jnp.minimum(peak[-1], peak[-2] / step.reach)
        rate += jnp.where(step.inertia > 0, 1e-2 * peak[0] * step.reach / step.inertia, 0.0)
        nothing = 1e-6 * peak[:count].at[0].set(jnp.where(step.stressed, rate, peak[0]))
        # More stress must raise the first residual, and more rate lower it.
        side = 1 - 2 * step.stressed

        def residual(unknowns: Array) -> Array:
            return jnp.stack(_residual(law, step, list(unknowns), anchor)[0])

        def aim(unknowns: Array) -> Aim:
            value, linear = jax.linearize(residual, unknowns)
            matrix = jax.vmap(linear, out_axes=1)(jnp.eye(count)[..., None] + 0 * unknowns)
            move = jnp.where((value == 0).all(axis=0), 0.0, -solved(matrix, value[:, None])[:, 0])
            # A state in pascals can be no more than the rounding of larger stresses.
            stress = jnp.abs(_variables(step, list(unknowns), anchor)[0])
            negligible = _CONVERGED * (jnp.abs(unknowns) + nothing + 1e-6 * in_pascal * stress)
            return Aim(move, negligible, side * matrix[0, 0] > 0, -side * value[0])

        now = jnp.stack(_variables(step, list(root(aim, guess)), anchor))
        return (now, *past[:2], jnp.maximum(past[3], jnp.abs(now))), now

    past = (start.T,) * 3 + (jnp.abs(start.T),)
    later = jax.lax.scan(advance, past, Step(*steps.transpose(1, 2, 0)))[1]
    return jnp.concatenate([start.T[None], later]).transpose(2, 0, 1)


def compiled(program: Callable[..., Array], template: Law) -> Callable[..., Array]:
    """`linearise` or `march` for one set of terms. Later calls with those terms compile nothing."""
    return _compiled(program, jax.tree.structure(template))


@cache
def _compiled(program: Callable[..., Array], structure: Any) -> Callable[..., Array]:
    return jax.jit(partial(program, jax.tree.unflatten(structure, [0.0] * structure.num_leaves)))
