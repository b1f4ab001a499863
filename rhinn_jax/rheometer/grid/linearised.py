"""An assembly on a whole grid as one pure function, linearised in the values of its slots.

The steps are those of `modal`. Each node also gives the derivatives of its state y and its outputs,
with respect to its anchor a and to what each slot s is worth there:

    δy[k] = A[k] δa[k] + B[k] δs[k]

So the response to any other function in a slot costs one linear recurrence, and its transpose gives
the gradient with respect to all of a network's weights at once. Lanes are joined, and cycles are
closed, as in `linking`.

Modes that do not feel each other are each a *group*. Coupled modes are one group.
"""

from collections.abc import Mapping
from types import ModuleType

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Scalar

from ...law import Assembly, Part
from ...law.assembly import motion, rest, variables
from ...law.parts import INVARIANTS, SLOTS
from ...law.symmetry import EVEN, ODD
from ..stability import extrapolation
from .bdf import Step, anchor_of
from .course import Course
from .modal import SIGNALS, TENSOR, Node, advance, components
from .shooting import HORIZON
from .spacing import STEPS

_SHOTS = 5
_CLOSED = 0.02  # the last correction to the start of a cycle, whose square is the error left
_MOST_LOSS = 0.7  # of a stretch, in one correction

Starts = Float[Array, "chain state group"]
Outputs = Float[Array, "step output lane"]
Slots = Float[Array, "slot mode node"]  # in the order of `probed`; the last node is at rest
Visited = Mapping[str, ArrayLike]  # each invariant: mode × node, or 1 × node


def probed(law: Assembly) -> tuple[str, ...]:
    """The modulus and the slots, as far as the law could have them with no further variable."""
    always = ("viscous", *("modulus", "relaxation") * bool(law.modes))
    filled = {slot for part in law.parts for slot, _ in part.terms}
    return tuple(x for x in ("modulus", *SLOTS) if x in always or x in filled)


def slots_at(law: Assembly, names: tuple[str, ...], visited: Visited, xp: ModuleType) -> Slots:
    """What a law's slots are worth where another has been. Its parameters are one for each mode."""
    law = law.with_parameters({name: x[:, None] for name, x in law.parameters.items()})
    own = {name: x for name, x in visited.items() if name != "breaking"}
    values = (law.evaluate([x], own if x == "breaking" else visited, xp)[0] for x in names)
    return xp.stack([x + xp.zeros_like(visited["size"]) for x in values])


class Linearised(eqx.Module):
    """A law's outputs, where it went, and how the outputs follow a change in its slots."""

    course: Course
    outputs: Outputs
    starts: Starts
    visited: dict[str, Array]
    slots: Slots
    factors: dict[str, Array]  # the value of each closure there
    by_anchor: Float[Array, "step row state group lane"]  # the rows: the state, then the outputs
    by_slot: Float[Array, "step row slot_of_a_mode group lane"]
    by_start: Float[Array, "state step output group lane"]
    transfer: Float[Array, "lane state state group"]  # from a lane's start to its end
    closing: Float[Array, "chain state state group"]  # from a cycle's gap to the shift of its start
    mirror: Float[Array, "chain state 1"]

    def response(self, changes: Slots) -> tuple[Outputs, Starts]:
        """The change in the outputs, and in the start of each cycle. It is linear."""
        _, _, count, groups, lanes = self.by_slot.shape
        changes = changes[..., :-1].reshape(count, groups, STEPS, lanes)
        forcing = sum(
            self.by_slot[:, :, j] * x.swapaxes(0, 1)[:, None] for j, x in enumerate(changes)
        )
        start = jnp.zeros_like(self.by_anchor[0, 0])
        ends, outputs = _along(self.course, self.by_anchor, start, forcing)
        joined, shift = self.joined(ends.transpose(2, 0, 1), jnp.zeros_like(self.starts))
        return outputs.sum(axis=2) + joined, shift

    def joined(
        self, ends: Float[Array, "lane state group"], gaps: Starts
    ) -> tuple[Outputs, Starts]:
        """The same, from changes at the ends of lanes, and from the gaps that cycles have."""
        course, shift = self.course, jnp.zeros_like(gaps)
        if course.has_cycles:
            landed = _linked(course, self.transfer, ends, shift)[1][course.last]
            shift = _times(self.closing, self.mirror * landed + gaps)
        firsts = _linked(course, self.transfer, ends, shift)[0].transpose(1, 2, 0)
        return (self.by_start * firsts[:, None, None]).sum(axis=(0, 3)), shift


def starts_of(law: Assembly, course: Course, guess: np.ndarray) -> Starts:
    """From the `guess` of a `ModalSolver`, for this law or for a template that holds it."""
    tensor, shares = guess[:, :TENSOR], guess[:, TENSOR : TENSOR + law.structures]
    if not course.coupled:
        return jnp.concatenate([tensor, shares], axis=1)
    rows = tensor.reshape(len(guess), -1), shares[..., 0], guess[:, -SIGNALS:, 0]
    return jnp.concatenate(rows, axis=1)[..., None]


def shifted(law: Assembly, course: Course, starts: Starts, shift: Starts) -> Starts:
    """Moved, but not so far that a stretch is lost."""
    size = max(law.modes, 1) if course.coupled else 1
    stretches = (_parities(law, size, course.coupled) == EVEN)[:, None]
    return starts + jnp.where(stretches, jnp.maximum(shift, -_MOST_LOSS * (1 + starts)), shift)


def linearise(law: Assembly, course: Course, starts: Starts, one: Scalar) -> Linearised:
    """Run a law, with each parameter given for each mode, until its cycles close.

    Args:
        starts: Of each chain. Those of cycles are first guesses.
        one: 1, which the compiler must not know. See `modal`.

    Returns:
        Outputs that are NaN if the law cannot be integrated.
    """

    def shoot(search: tuple[Linearised, Array, Array]) -> tuple[Linearised, Array, Array]:
        found, closed = _shot(law, course, search[0].starts, one)
        return found, closed, search[2] + 1

    if not course.has_cycles:
        return _shot(law, course, starts, one)[0]
    shapes = jax.eval_shape(_shot, law, course, starts, one)[0]
    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
    first = eqx.tree_at(lambda x: x.starts, blank, starts), jnp.array(False), jnp.array(0)
    found, closed, _ = jax.lax.while_loop(lambda x: ~x[1] & (x[2] < _SHOTS), shoot, first)
    outputs = jnp.where(closed, found.outputs, jnp.nan)
    return eqx.tree_at(lambda x: (x.outputs, x.course), found, (outputs, course))


@jax.jit
def _shot(law: Assembly, course: Course, starts: Starts, one: Scalar) -> tuple[Linearised, Array]:
    """With cycles closed to first order, and whether that is enough or there is no hope."""
    (chains, count, groups), names = starts.shape, probed(law)
    size = max(law.modes, 1) // groups
    values, slopes = _march(law, course, starts, one)
    states, outputs = values[:, :count], values[:, count:].sum(axis=2)
    visited = _visited(law, course, states, size)
    slots = slots_at(law, names, visited, jnp)
    known = {name: x[:, None] for name, x in law.parameters.items()} | visited
    factors = {slot: closure(known) for slot, closure in law.closures.items()}
    # A closure multiplies its whole slot, and so the probe in it too.
    gains = jnp.stack([factors.get(x, 1.0) + jnp.zeros_like(slots[0]) for x in names])[..., :-1]
    gains = gains.reshape(-1, groups, STEPS, course.parent.size).transpose(2, 0, 1, 3)
    by_anchor, by_slot = slopes[:, :, :count], slopes[:, :, count:] / gains[:, None]

    unit = jnp.eye(count)[..., None, None] + jnp.zeros_like(states[0])
    transfer, by_start = jax.vmap(lambda x: _along(course, by_anchor, x, 0 * values))(unit)
    transfer, still = transfer.transpose(3, 1, 0, 2), jnp.zeros_like(states[0].transpose(2, 0, 1))
    mirror = jnp.where(course.folded[:, None], _parities(law, size, course.coupled), 1.0)[..., None]

    def landing(start: Array) -> Array:
        return (
            mirror * _linked(course, transfer, still, start[:, None] + 0 * starts)[1][course.last]
        )

    closing = jnp.zeros((chains, count, count, groups))
    if course.has_cycles:
        monodromy = jax.vmap(landing)(jnp.eye(count)).transpose(1, 3, 2, 0)
        closing = extrapolation(monodromy, HORIZON).transpose(0, 2, 3, 1)
        closing = jnp.where(course.cyclic[:, None, None, None], closing, 0.0)
    slopes = by_anchor, by_slot, by_start, transfer, closing, mirror
    found = Linearised(course, outputs, starts, visited, slots, factors, *slopes)
    gaps = mirror * states[-1].transpose(2, 0, 1)[course.last] - starts
    correction, shift = found.joined(still, gaps)

    def largest(x: Outputs) -> Array:
        return jnp.zeros((chains, x.shape[1])).at[course.chain].max(jnp.abs(x).max(axis=0).T)

    # The stress and any strain. N1 is all rounding in a small cycle.
    far = largest(correction[:, ::2]) > _CLOSED * largest(outputs[:, ::2])
    closed = outputs + correction, shifted(law, course, starts, shift)
    return eqx.tree_at(lambda x: (x.outputs, x.starts), found, closed), ~far.any()


def _parities(law: Assembly, size: int, coupled: bool) -> np.ndarray:
    """Of a state: each component of each mode, the broken shares, and any signals."""
    tensor = np.repeat([EVEN, ODD, EVEN, EVEN], size)
    return np.r_[tensor, [EVEN] * law.structures, [ODD] * SIGNALS * coupled]


def _march(
    law: Assembly, course: Course, starts: Starts, one: Scalar
) -> tuple[Float[Array, "step row group lane"], Float[Array, "step row input group lane"]]:
    """Each node's state and outputs, and their slopes along its anchor and then its slots."""
    (_, count, groups), width, names = starts.shape, course.heats.shape[1], probed(law)
    modes = max(law.modes, 1)
    size, probes = modes // groups, {x: f"added_{x}" for x in names if x != "modulus"}
    parts = (*law.parts, Part.of("probe", "", None, (), **probes))
    cells = {k: jnp.repeat(x.reshape(size, groups), width, 1) for k, x in law.parameters.items()}
    directions = jnp.eye(count + len(names) * size)[..., None] + jnp.zeros(groups * width)

    def rows(state: Array) -> list[Array]:
        tensor, common = jnp.split(state, [TENSOR * size])
        return [*tensor.reshape(TENSOR, size, -1), *jnp.repeat(common[:, None], size, axis=1)]

    def heat(ends: Array, lanes: Array) -> tuple[Array, tuple[Array, Array]]:
        flow = list(jnp.tile(course.flow[lanes].T, groups))

        def node(
            past: tuple[Array, ...], fields: Array
        ) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
            step = Step(*fields)

            def advanced(inputs: Array) -> Array:
                anchor, added = jnp.split(inputs, [count])
                values = dict(cells)
                for name, x in zip(names, added.reshape(len(names), size, -1), strict=True):
                    values[probes.get(name, name)] = cells.get(name, 0.0) + x
                probing = Assembly.switched(parts, values, None, law.closures)
                at = Node(probing, step, rows(anchor), flow, jnp.array(1 / modes), one)
                state, (stress, normal, _, *signals) = advance(at, rows(past[0]), course.coupled)
                common = [x.mean(axis=0) for x in state[TENSOR:]]
                return jnp.vstack([*state[:TENSOR], *common, stress, normal, *signals])

            inputs = jnp.zeros_like(directions[0]).at[:count].set(anchor_of(step, *past))
            along = jax.vmap(lambda x: jax.jvp(advanced, [inputs], [x]), out_axes=(None, 1))
            value, slopes = along(directions)
            return (value[:count], *past[:2]), (value, slopes)

        first = _firsts(course, lanes, ends, starts).transpose(1, 2, 0).reshape(count, -1)
        steps = jnp.tile(course.steps[lanes].T, groups)
        (end, *_), found = jax.lax.scan(node, (first,) * 3, steps)
        return ends.at[lanes].set(end.reshape(count, groups, width).transpose(2, 0, 1)), found

    def by_lane(x: Array) -> Array:
        x = jnp.moveaxis(x.reshape(*x.shape[:-1], groups, width), 0, -2)
        return x.reshape(*x.shape[:-2], -1)[..., course.place]

    ends = jnp.zeros((course.parent.size, count, groups))
    values, slopes = jax.lax.scan(heat, ends, course.heats)[1]
    return by_lane(values), by_lane(slopes)


def _visited(law: Assembly, course: Course, states: Array, size: int) -> dict[str, Array]:
    """The invariants at each node, and at rest."""
    _, _, groups, lanes = states.shape
    tensor = states[:, : TENSOR * size].reshape(STEPS, TENSOR, size * groups, lanes)
    shares = states[:, TENSOR * size :][:, : law.structures, :1].transpose(1, 2, 0, 3)
    rate = states[:, -1, 0] if course.coupled else Step(*course.steps.transpose(1, 2, 0)).rate
    known = variables(components(list(tensor.transpose(1, 2, 0, 3))), list(shares))
    known |= motion(rate[None], list(course.flow.T))
    flat = {
        name: jnp.pad((x + 0 * rate[None]).reshape(-1, rate.size), [(0, 0), (0, 1)])
        for name, x in known.items()
        if name in rest()
    }
    law = law.with_parameters({name: x[:, None] for name, x in law.parameters.items()})
    found = zip(INVARIANTS, law.evaluate(INVARIANTS, flat), strict=True)
    return {name: x + jnp.zeros((1, rate.size + 1)) for name, x in found}


def _along(
    course: Course, by_anchor: Array, start: Array, forcing: ArrayLike
) -> tuple[Array, Array]:
    """The recurrence in all lanes at once: the change at their ends, and in their outputs."""

    def step(
        past: tuple[Array, ...], inputs: tuple[Step, Array, Array]
    ) -> tuple[tuple[Array, ...], Array]:
        anchor = anchor_of(inputs[0], *past)
        now = inputs[2] + sum(inputs[1][:, j] * x for j, x in enumerate(anchor))
        return (now[: len(start)], *past[:2]), now[len(start) :]

    steps = Step(*course.steps.transpose(1, 2, 0))
    (end, *_), outputs = jax.lax.scan(step, (start,) * 3, (steps, by_anchor, jnp.asarray(forcing)))
    return end, outputs


def _firsts(course: Course, lanes: Array, ends: Array, starts: Starts) -> Array:
    parent = course.parent[lanes]
    return jnp.where(parent[:, None, None] < 0, starts[course.chain[lanes]], ends[parent])


def _linked(course: Course, transfer: Array, own: Array, starts: Starts) -> tuple[Array, Array]:
    """The change at the start and end of each lane, given its `own` from an unchanged start."""

    def heat(ends: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        lanes, spare, matrices, added = inputs
        firsts = _firsts(course, lanes, ends, starts)
        return ends.at[lanes].add(spare * (_times(matrices, firsts) + added)), firsts

    # A lane that fills up a heat must count only once.
    heats = course.heats
    counts = (course.place[heats] == jnp.arange(heats.size).reshape(heats.shape))[..., None, None]
    inputs = heats, counts, transfer[heats], own[heats]
    ends, firsts = jax.lax.scan(heat, jnp.zeros_like(own), inputs)
    return firsts.reshape(-1, *own.shape[1:])[course.place], ends


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices * vectors[:, None]).sum(axis=2)
