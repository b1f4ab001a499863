"""How one compiled program trains networks of many shapes, at the cost of the layers they use.

A narrow network has zero weights in and out of its spare units, which get no gradient. On a CPU
networks run in turn, through a loop of traced length. On an accelerator they run side by side,
sorted by depth, so that each layer is one product over the leading networks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..ado.features import Rows
from ..ado.loop import ADO
from ..ado.network import ACTIVATIONS, Weights, xavier
from ..ado.problem import Points, Problem

MEMBERS = "members"  # the name of the axis of `vmap`
_NOT_ZERO_AT_ZERO = ("sigmoid", "softplus")

# A layer's units at the law's points, their derivatives in time, and its units at any other points.
Jet = tuple[Float[Array, "*member unit row"], ...]
Activation = Callable[[Array], Array]


@dataclass(frozen=True, kw_only=True)
class PaddedADO(ADO):
    """ADO for a `Network` of `depth` and `width`, inside the arrays of the larger `network`.

    Args:
        depth, width: Both may be traced.
        depths: Under `vmap` over `MEMBERS`, those of all the members, in falling order.
    """

    depth: Any
    width: Any
    depths: tuple[int, ...] | None = None

    def variables(self, points: Points, key: PRNGKeyArray) -> PyTree:
        shape = points.inputs.shape[1], self.network.depth, self.network.width
        return _Fresh().init(key, *shape, self.width)

    def outputs(
        self, problem: Problem, variables: PyTree, key: PRNGKeyArray | None = None
    ) -> tuple[Rows, Sequence[Rows]]:
        samples = [] if problem.collocation is None else [problem.samples.points.inputs]
        stress, stress_rate, *predicted = self._jet(variables, problem.law_points, *samples)
        return predicted[0] if samples else stress, (stress, stress_rate)

    def stress(self, variables: PyTree, points: Points) -> Rows:
        return self._jet(variables, points)[0]

    def _jet(self, variables: PyTree, points: Points, *others: Array) -> list[Rows]:
        weights: Weights = variables["params"]["weights"]
        if self.network.activation in _NOT_ZERO_AT_ZERO:
            live = np.arange(self.network.width) < self.width
            weights = weights._replace(hidden=weights.hidden * live, readout=weights.readout * live)
        activation = ACTIVATIONS[self.network.activation]
        inputs = tuple(x.T for x in (points.inputs, points.input_rates, *others))
        if self.depths:
            outputs = _own(_side_by_side(activation, self.depths, *_everyones((weights, inputs))))
        else:
            outputs = _in_turn(activation, self.depth, weights, inputs)
        return [x if index == 1 else x + weights.offset for index, x in enumerate(outputs)]


class _Fresh(nn.Module):
    """Only so that Flax derives the same key as it does for a `Network`."""

    @nn.compact
    def __call__(self, *shape: Any) -> Weights:
        return self.param("weights", xavier, *shape)


def unpadded(variables: PyTree, depth: int, width: int) -> PyTree:
    """The variables of `Network(depth, width)`, out of those that `PaddedADO` trained."""
    first, hidden, biases, readout, offset = variables["params"]["weights"]
    used = first[:width], hidden[: depth - 1, :width, :width], biases[:depth, :width]
    return {"params": {"weights": Weights(*used, readout[:width], offset)}}


def _activate(activation: Activation, sums: Jet, bias: Array) -> Jet:
    values, rates, *others = sums
    moving = jax.jvp(activation, (values + bias[..., None],), (rates,))
    return *moving, *(activation(x + bias[..., None]) for x in others)


def _side_by_side(
    activation: Activation, depths: Sequence[int], weights: Weights, inputs: Jet
) -> Jet:
    """Every member's outputs. All rows make one operand, so a layer is one matrix product."""
    ends = np.cumsum([x.shape[-1] for x in inputs])[:-1]
    units, finished = jnp.concatenate(inputs, axis=-1), []
    for layer in range(depths[0]):
        kernels = weights.hidden[: len(units), layer - 1] if layer else weights.first
        sums = tuple(jnp.split(kernels @ units, ends, axis=-1))
        jet = _activate(activation, sums, weights.biases[: len(units), layer])
        deeper = sum(depth > layer + 1 for depth in depths)
        units, done = jnp.split(jnp.concatenate(jet, axis=-1), [deeper])
        finished.insert(0, done)
    outputs = jnp.einsum("mu,mur->mr", weights.readout, jnp.concatenate(finished))
    return tuple(jnp.split(outputs, ends, axis=-1))


def _gather(tree: PyTree) -> PyTree:
    return jax.lax.all_gather(tree, MEMBERS)


def _pick(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: x[jax.lax.axis_index(MEMBERS)], tree)


# Out of `vmap` and back into it. Each undoes the other, and so it is the other's transpose. JAX's
# own rules would keep the backward pass inside `vmap`, and repeat all of it for each member.
_everyones, _own = jax.custom_vjp(_gather), jax.custom_vjp(_pick)
_everyones.defvjp(lambda x: (_gather(x), None), lambda _, cotangent: (_pick(cotangent),))
_own.defvjp(lambda x: (_pick(x), None), lambda _, cotangent: (_gather(cotangent),))


def _in_turn(activation: Activation, depth: Array, weights: Weights, inputs: Jet) -> Jet:
    """One member's outputs. On a CPU, joining the rows would cost more than it saves."""
    sums = tuple(weights.first @ x for x in inputs)
    units: Any = _layers(activation, sums, weights.hidden, weights.biases, depth)
    # A row of zeros keeps this a matrix product. As a vector's, XLA would fuse its transpose
    # with the law's gradient, and work that out again for each unit.
    readout = jnp.pad(weights.readout[None], ((0, 1), (0, 0)))
    return tuple((readout @ x).sum(axis=0) for x in units)


def _at(tapes: Any, layer: Array) -> Any:
    return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, layer, keepdims=False), tapes)


def _put(tapes: Any, layer: Any, values: Any) -> Any:
    return jax.tree.map(
        lambda tape, x: jax.lax.dynamic_update_index_in_dim(tape, x, layer, 0), tapes, values
    )


def _forward(
    activation: Activation, sums: Jet, kernels: Array, biases: Array, depth: Array
) -> tuple[Jet, tuple]:
    def units(tapes: Jet, layer: Array) -> Jet:
        return _activate(activation, *_at((tapes, biases), layer))

    def advance(layer: Array, tapes: Jet) -> Jet:
        return _put(tapes, layer + 1, tuple(_at(kernels, layer) @ x for x in units(tapes, layer)))

    tapes = _put(tuple(jnp.zeros((len(biases), *x.shape), x.dtype) for x in sums), 0, sums)
    tapes = jax.lax.fori_loop(0, depth - 1, advance, tapes) if len(kernels) else tapes
    return units(tapes, depth - 1), (tapes, kernels, biases, depth)


def _backward(activation: Activation, saved: tuple, cotangents: Jet) -> tuple:
    tapes, kernels, biases, depth = saved
    transposed = kernels.mT

    def activated(layer: Array) -> tuple[Jet, Callable]:
        return jax.vjp(partial(_activate, activation), *_at((tapes, biases), layer))

    def retreat(done: Array, carry: tuple[Jet, Array, Array]) -> tuple[Jet, Array, Array]:
        of_sums, of_kernels, of_biases = carry
        layer = depth - 1 - done
        units, pull = activated(layer)
        of_kernel = sum(c @ x.T for c, x in zip(of_sums, units, strict=True))
        of_sums, of_bias = pull(tuple(_at(transposed, layer) @ c for c in of_sums))
        return of_sums, *_put((of_kernels, of_biases), layer, (of_kernel, of_bias))

    of_sums, of_bias = activated(depth - 1)[1](cotangents)
    carry = of_sums, jnp.zeros_like(kernels), _put(jnp.zeros_like(biases), depth - 1, of_bias)
    return *(jax.lax.fori_loop(1, depth, retreat, carry) if len(kernels) else carry), None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _layers(activation: Activation, sums: Jet, kernels: Array, biases: Array, depth: Array) -> Jet:
    """The first `depth` layers. JAX cannot reverse a loop of traced length by itself."""
    return _forward(activation, sums, kernels, biases, depth)[0]


_layers.defvjp(_forward, _backward)
