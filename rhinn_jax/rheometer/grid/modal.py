"""The grid's compiled program for an assembly, whose cost grows only linearly with its modes.

It takes the steps of `bdf`, node by node. The structure is linear in itself, so it follows from the
rate in closed form. That leaves, for each mode, four equations

    F = τ − a − h·τ′(τ, γ̇) = 0

Under imposed strain no mode feels another, so each runs in a lane of its own. Under imposed stress
they share a lane and one more unknown, the rate. Eliminating each mode's block leaves one equation
for that:

    δγ̇ = −(σ + I γ̈ − σ_imposed − Σ σ_τ F_τ⁻¹ F) / (I/h + Σ (σ_γ̇ − σ_τ F_τ⁻¹ F_γ̇))

A state holds w = τ_xx − τ_xy² in place of τ_xx, as elastic shear leaves that as it is. Otherwise
the error in a cycle's work would pile up in τ_xx for as many cycles as a slow mode remembers.
The step of w is that of τ_xx with the anchor a_w + τ_xy (2 a_xy − τ_xy). It is solved in that form,
since Newton's method in w would overshoot a limit on the trace.

Newton's method is not differentiated. One further step from its root has the right derivative.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ...law import Assembly
from ...law.assembly import COMPONENTS, MOTION, RATES, motion, variables
from ...law.parts import MODE_SLOTS, SLOTS, STRUCTURE_SLOTS
from .bdf import Step, anchor_of, imposed_value
from .newton import Aim, factorised, root

TENSOR = len(COMPONENTS)
SIGNALS = 3  # stress, strain and rate, which end a state if the modes share a lane
_OF_STRESS = (*MODE_SLOTS, "viscous")
_OF_THE_RATE = (*MOTION, "rate", "broken")
_CONVERGED = 2e-3  # Newton's last step; that one and the further one square it twice
_ROUNDING = 1e-11  # a stretch is near 1 at rest, so smaller components have few digits
_NOT_POSITIVE = -1.05  # a normal component below this belongs to no conformation


class Lanes(NamedTuple):
    """A batch of lanes. A state is a mode's components, the broken shares, and any signals."""

    numbers: Float[Any, "parameter mode lane"]  # in order of name
    start: Float[Any, "state mode lane"]
    number_changes: Float[Any, "parameter direction mode lane"]
    start_changes: Float[Any, "state direction mode lane"]
    steps: Float[Any, "step field lane"]
    flow: Float[Any, "4 lane"]
    viscous: Float[Any, "mode lane"]  # each mode's share of the viscous stress
    switches: Float[Any, "part lane"] | None


Known = dict[str, Any]
Slots = Callable[[Sequence[str], Known], list[Any]]


def components(state: Sequence[Any]) -> list[Any]:
    """τ, from the first rows of a state."""
    return [state[0] + state[1] ** 2, *state[1:]]


def as_state(tensor: Sequence[Any]) -> list[Any]:
    """The inverse of `components`."""
    return [tensor[0] - tensor[1] ** 2, *tensor[1:]]


def _kept(values: Any, one: Array) -> Any:
    """The values, as arrays in memory.

    XLA's CPU backend would compute them anew inside each of their uses, and it ignores
    `optimization_barrier` when it does. It never repeats a division by what it cannot see is 1.
    """
    return jax.tree.map(lambda x: x / one, values)


def _tangent(law: Assembly, at: Known, names: Sequence[str], one: Array) -> Slots:
    """The slots as affine functions of those `names`, exact to first order at `at`.

    The parts are dear to differentiate, and this does it once for any number of directions.
    """
    law, at = jax.lax.stop_gradient((law, {k: x for k, x in at.items() if k not in SLOTS}))
    zeros = jnp.zeros_like(at["xy"])

    @cache
    def plane(slot: str) -> tuple[Array, Known]:
        point = {name: at[name] + zeros for name in names if name in law.inputs(slot)}
        value, pullback = jax.vjp(lambda x: law.evaluate([slot], at | x)[0] + zeros, point)
        return _kept((value, pullback(zeros + 1)[0]), one)

    def slots(wanted: Sequence[str], known: Known) -> list[Any]:
        return [
            _kept(
                value + sum(slope * (known[name] - at[name]) for name, slope in slopes.items()), one
            )
            for value, slopes in map(plane, wanted)
        ]

    slots(SLOTS, at)  # now, so that no later transformation traces the parts
    return slots


class Node(NamedTuple):
    """The equations at one node. Their unknowns are a mode's components, and then the rate."""

    law: Assembly
    step: Step
    anchor: Sequence[Array]
    flow: Sequence[Array]
    viscous: Array
    one: Array

    def known(self, unknowns: Sequence[Array], slots: Slots) -> tuple[Known, list[Array]]:
        """All that the equations name, and the broken shares."""
        law, reach, (*tensor, rate) = self.law, self.step.reach, unknowns
        speed = jnp.abs(rate) * law.evaluate(["rate"], motion(1.0, self.flow))[0]
        known = law.parameters | motion(rate, self.flow) | {"rate": speed}
        kinetics = law.kinetics(*slots(STRUCTURE_SLOTS, known))
        shares = [
            (old + reach * breaking) * (1 / (1 + reach * (breaking + healing)))
            for old, (breaking, healing) in zip(self.anchor[TENSOR:], kinetics, strict=False)
        ]
        known |= variables(tensor, shares)
        return known | dict(zip(_OF_STRESS, slots(_OF_STRESS, known), strict=True)), shares

    def slots_near(self, unknowns: Sequence[Array], names: Sequence[str]) -> Slots:
        return _tangent(self.law, self.known(unknowns, self.law.evaluate)[0], names, self.one)

    def stresses(self, known: Known) -> tuple[Array, Array]:
        """Each mode's share of the stress, and of N1."""
        shear, normal, viscous_shear, viscous_normal = self.law.stresses(known)
        shear, normal = shear + self.viscous * viscous_shear, normal + self.viscous * viscous_normal
        return jnp.where(self.flow[0], shear, normal), normal

    def residuals(self, unknowns: Sequence[Array], slots: Slots) -> list[Array]:
        """F, and then each mode's share of the stress."""
        known, _ = self.known(unknowns, slots)
        xy, (first, *others) = unknowns[1], self.anchor
        anchor = first + xy * (2 * others[0] - xy), *others
        rows = zip(unknowns, anchor, self.law.evaluate(RATES, known), strict=False)
        return [*(x - a - self.step.reach * f for x, a, f in rows), self.stresses(known)[0]]

    def imposed(self) -> Array:
        return imposed_value(self.step, self.anchor[-SIGNALS][0], self.anchor[-1][0])

    def inertial_stress(self, rate: Array) -> Array:
        return self.step.inertia / self.step.reach * (rate - self.anchor[-1][0])

    def newton(self, unknowns: Sequence[Array], slots: Slots, coupled: bool) -> "_Newton":
        """One step. Only its residuals are differentiated, which is exact at the root."""
        frozen, point = jax.lax.stop_gradient((self, unknowns))

        def column(index: int) -> list[Array]:
            def along(x: Array) -> list[Array]:
                return frozen.residuals([*point[:index], x, *point[index + 1 :]], slots)

            return jax.jvp(along, [point[index]], [jnp.ones_like(point[index])])[1]

        columns = _kept([column(index) for index in range(TENSOR + coupled)], self.one)
        solve = factorised([[x[row] for x in columns[:TENSOR]] for row in range(TENSOR)])
        *residuals, stress = self.residuals(unknowns, slots)
        held = _kept([-x for x in solve(_kept(residuals, self.one))], self.one)
        if not coupled:
            return _Newton(held, [0.0] * TENSOR, 0.0, columns[0][0][0] > 0, -residuals[0][0])

        def total(change: list[Array], direct: Array) -> Array:
            return sum((x[-1] * y for x, y in zip(columns, change, strict=False)), direct).sum(0)

        stressed, by_rate = self.step.stressed > 0, [-x for x in solve(columns[-1][:TENSOR])]
        stiffness = total(by_rate, columns[-1][-1]) + self.step.inertia / self.step.reach
        stiffness = jnp.where(stressed, stiffness, 1.0)
        borne = total(held, stress) + self.inertial_stress(unknowns[-1])
        lack = self.imposed() - jnp.where(stressed, borne, unknowns[-1])
        return _Newton(held, by_rate, lack * (1 / stiffness), stiffness > 0, lack)


class _Newton(NamedTuple):
    held: list[Array]  # the change in the components if the rate is held
    by_rate: list[Any]  # and their further change with the rate
    rate: Any
    regular: Array
    push: Array

    def tensor(self) -> list[Array]:
        return [x + y * self.rate for x, y in zip(self.held, self.by_rate, strict=True)]


def _root(node: Node, last: Sequence[Array], coupled: bool) -> list[Array]:
    """The unknowns, from the state at the last node. They are stacked with any rate first."""
    stressed, shape = node.step.stressed > 0, (TENSOR, *last[0].shape)

    def unstacked(rows: Array) -> list[Array]:
        return [*rows[coupled:].reshape(shape), rows[0] if coupled else node.step.rate]

    def aim(rows: Array) -> Aim:
        *tensor, rate = unknowns = unstacked(rows)
        slots = node.slots_near(unknowns, (*COMPONENTS, *_OF_THE_RATE * coupled))
        step = node.newton(unknowns, slots, coupled)
        floor = 0.01 * jnp.minimum(sum(map(jnp.abs, tensor)), 1) + _ROUNDING
        sizes = [jnp.abs(x) + floor for x in tensor]
        if coupled:
            # A yield stress is crossed from rest, from where Newton's method cannot overshoot.
            step = step._replace(
                rate=jnp.where(stressed & (rate * (rate + step.rate) < 0), -rate, step.rate)
            )
            strain = jnp.abs(tensor[1]) + 1e-3 * jnp.abs(tensor[0])  # recovery leaves only xx
            creeping = 1e-9 * strain.max(axis=0) / node.step.reach
            # Under a yield stress the first step from rest is tiny, however far off the root is.
            borne = jnp.abs(node.law.parameters.get("modulus", 0.0) * strain).sum(axis=0)
            borne += jnp.abs(node.inertial_stress(rate))
            near = jnp.abs(step.push) <= _CONVERGED * (jnp.abs(node.imposed()) + borne) + 1e-100
            sizes.insert(0, jnp.where(near | ~stressed, jnp.abs(rate) + creeping, 0.0))
        move = jnp.vstack([*[step.rate] * coupled, *step.tensor()])
        return Aim(move, _CONVERGED * jnp.vstack(sizes) + 1e-100, step.regular, step.push)

    rate = [jnp.where(stressed, last[-1][0], node.imposed())] if coupled else []
    return unstacked(root(aim, jnp.vstack([*rate, *last[:TENSOR]])))


def advance(node: Node, last: Sequence[Array], coupled: bool) -> tuple[list[Array], list[Array]]:
    """The state at the node, and the outputs."""
    unknowns = _root(*jax.lax.stop_gradient((node, components(last))), coupled)
    slots = node.slots_near(
        unknowns, (*COMPONENTS, *_OF_THE_RATE * coupled, "broken", *node.law.parameters)
    )
    step = node.newton(unknowns, slots, coupled)
    spoilt = jnp.where(jnp.minimum(unknowns[0], unknowns[2]) > _NOT_POSITIVE, 0.0, jnp.nan)
    tensor = [x + spoilt + y for x, y in zip(unknowns, step.tensor(), strict=False)]
    rate = unknowns[-1] + step.rate
    known, shares = node.known([*tensor, rate], slots)
    stress, normal = (x.sum(axis=0) for x in node.stresses(known))
    signals = [stress, node.anchor[-2][0] + node.step.reach * rate, rate] if coupled else []
    broken = (known["broken"] + 0 * tensor[0])[0]
    state = [*jnp.broadcast_arrays(*as_state(tensor), *shares, *signals)]
    return state, [stress, normal, broken, *signals[1:]]


@partial(jax.jit, static_argnames="coupled")
def march(
    template: Assembly, lanes: Lanes, one: Any, coupled: bool
) -> tuple[Float[Array, "lane column state mode"], Float[Array, "step output column lane"]]:
    """The state at each lane's end, and at each node the stress, N1 and the mean broken share.

    The strain and the rate follow if the lanes are `coupled`, as they must be to impose a stress.
    The first column is the value, and the others are its changes along the directions. Only the
    parts and closures of `template` count, and `one` is 1, as `_kept` needs it.
    """

    def run(numbers: list[Array], start: list[Array]) -> tuple[list[Array], list[Array]]:
        parameters = dict(zip(sorted(template.parameters), numbers, strict=True))
        law = Assembly.switched(template.parts, parameters, lanes.switches, template.closures)

        def stepped(past: tuple[list[Array], ...], fields: Array) -> tuple[Any, list[Array]]:
            step = Step(*fields)
            anchor = [anchor_of(step, *x) for x in zip(*past, strict=True)]
            node = Node(law, step, anchor, list(lanes.flow), lanes.viscous, one)
            now, outputs = advance(node, past[0], coupled)
            return (now, *past[:2]), outputs

        (end, *_), outputs = jax.lax.scan(stepped, (start,) * 3, lanes.steps)
        return end, outputs

    def along(*changes: Array) -> Any:
        return jax.jvp(run, (list(lanes.numbers), list(lanes.start)), tuple(map(list, changes)))

    values, slopes = jax.vmap(along, in_axes=1, out_axes=(None, -2))(
        lanes.number_changes, lanes.start_changes
    )
    end, outputs = (
        [jnp.concatenate([x[..., None, :], dx], axis=-2) for x, dx in zip(*pair, strict=True)]
        for pair in zip(values, slopes, strict=True)
    )
    return jnp.stack(end).transpose(3, 2, 0, 1), jnp.stack(outputs, axis=1)
