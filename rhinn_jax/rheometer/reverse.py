"""Reverse mode for an adaptive integration: the steps that were kept are retraced, last first.

That is the exact derivative of what was computed, at a cost that hardly depends on how many numbers
are differentiated. diffrax's checkpointed loop gives the same, but spends most of its time on
bookkeeping when a state has only a few variables, and differentiates rejected steps too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree, Scalar

from .solver import PeakController, Vector

_REMEMBERED = 128  # steps. To retrace earlier ones, the integration is repeated

Leaves = dict[int, Array]  # some of a pytree's, by their place
Solve = Callable[[PyTree, Any], tuple[Vector, tuple[Any, ...]]]
Step = Callable[[PyTree, Scalar, Scalar, Vector], Vector]


class _Steps(NamedTuple):
    """The start, end and first state of each of the latest steps, in a ring."""

    count: Int[Array, ""]
    ring: Float[Array, "step column"]


class Recorder(diffrax.AbstractStepSizeController):
    """A controller that also keeps the last of the first `until` steps that it accepts."""

    controller: PeakController
    until: Int[Array, ""]

    @property
    def overlooked(self) -> Callable[..., Scalar] | None:
        return self.controller.overlooked

    def wrap(self, direction: Any) -> "Recorder":
        return self

    def init(self, terms: Any, t0: Any, t1: Any, y0: Vector, *rest: Any) -> tuple[Scalar, Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        end, peak = self.controller.init(terms, t0, t1, y0, *rest)
        ring = jnp.zeros((_REMEMBERED + 1, 2 + y0.size), y0.dtype)
        return end, (peak, _Steps(jnp.zeros((), jnp.int32), ring))

    def adapt_step_size(self, t0: Any, t1: Any, y0: Vector, *rest: Any) -> tuple[Any, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        y1, args, error, order, (peak, (count, ring)) = rest
        keep, *times, peak, result = self.controller.adapt_step_size(
            t0, t1, y0, y1, args, error, order, peak
        )
        keeps = keep & (count < self.until)
        row = jnp.where(keeps, count % _REMEMBERED, _REMEMBERED)  # the last row is for waste
        ring = jax.lax.dynamic_update_index_in_dim(ring, jnp.hstack([t0, t1, y0]), row, 0)
        return keep, *times, (peak, _Steps(count + keeps, ring)), result


def with_leaves(tree: PyTree, leaves: Leaves) -> PyTree:
    own, structure = jax.tree.flatten(tree)
    return structure.unflatten((dict(enumerate(own)) | leaves).values())


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def reversible(
    solve: Solve, step: Step, inputs: PyTree, controller: PeakController, moved: Leaves
) -> tuple[Vector, tuple[Any, ...]]:
    """`solve(inputs, controller)`, differentiable in those leaves of the inputs that are `moved`.

    Args:
        solve: Gives the last state, and diagnostics that begin with the controller's state.
        step: Has the derivatives of a step between two times, from a state.
        inputs: Their last leaf is the first state.
    """
    return solve(with_leaves(inputs, moved), controller)


def _recorded(
    solve: Solve, inputs: PyTree, controller: PeakController, until: Any
) -> tuple[Any, _Steps]:
    end, ((peak, steps), *rest) = solve(inputs, Recorder(controller, jnp.asarray(until, jnp.int32)))
    return (end, (peak, *rest)), steps


def _forwards(
    solve: Solve, step: Step, inputs: PyTree, controller: PeakController, moved: Leaves
) -> tuple[Any, Any]:
    result, steps = _recorded(solve, with_leaves(inputs, moved), controller, 2**30)
    return result, (inputs, controller, moved, steps)


def _backwards(solve: Solve, step: Step, saved: Any, cotangents: Any) -> tuple[None, None, Leaves]:
    inputs, controller, moved, steps = saved
    first_state = len(jax.tree.leaves(inputs)) - 1

    def retrace(carry: tuple[_Steps, Vector, Leaves]) -> tuple[_Steps, Vector, Leaves]:
        (count, ring), weight, total = carry
        oldest = jnp.maximum(count - _REMEMBERED, 0)

        def back(carry: tuple[Array, Vector, Leaves]) -> tuple[Array, Vector, Leaves]:
            later, weight, total = carry
            row = ring[(later - 1) % _REMEMBERED]

            def stepped(state: Vector, leaves: Leaves) -> Vector:
                return step(with_leaves(inputs, leaves), row[0], row[1], state)

            weight, own = jax.vjp(stepped, row[2:], moved)[1](weight)
            return later - 1, weight, jax.tree.map(jnp.add, total, own)

        _, weight, total = jax.lax.while_loop(lambda x: x[0] > oldest, back, (count, weight, total))
        # A loop that runs at most once. A branch would always run under `vmap`, and so would a body
        # that did not depend on the loop's state, which XLA would hoist.
        earlier = jax.lax.while_loop(
            lambda x: (x.count > oldest) & (oldest > 0),
            lambda x: _recorded(solve, inputs, controller, x.count - _REMEMBERED)[1],
            _Steps(count, ring),
        )
        return _Steps(oldest, earlier.ring), weight, total

    start = steps, cotangents[0], jax.tree.map(jnp.zeros_like, moved)
    _, weight, total = jax.lax.while_loop(lambda x: x[0].count > 0, retrace, start)
    return None, None, {i: x + weight if i == first_state else x for i, x in total.items()}


reversible.defvjp(_forwards, _backwards)
