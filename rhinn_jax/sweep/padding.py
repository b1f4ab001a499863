"""Two ways in which one compiled program trains networks of many shapes.

Width needs no mask: a unit whose weights in and out are zero gives zero and gets no gradient.
Depth is masked on an accelerator, where members run side by side under `vmap`. On a CPU they run
in turn, and a loop of traced length skips the arithmetic of the absent layers.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..ado.loop import ADO
from ..ado.network import Weights, xavier
from ..ado.problem import Points

# A layer's units at every point, followed by their derivatives in time if those are wanted.
Jet = tuple[Float[Array, "unit row"], ...]


class PaddedNetwork(nn.Module):
    """`Network(used_depth, used_width)` inside arrays for `depth` and `width`."""

    depth: int
    width: int
    used_depth: Any  # both may be traced
    used_width: Any

    @nn.compact
    def __call__(self, inputs: Float[Array, "row input"]) -> Float[Array, " row"]:
        shape = inputs.shape[1], self.depth, self.width, self.used_width
        weights = self.param("weights", xavier, *shape)
        units = inputs.T
        for index, (kernel, bias) in enumerate(weights.layers()):
            output = jnp.tanh(kernel @ units + bias[:, None])
            units = jnp.where(index < self.used_depth, output, units) if index else output
        return weights.readout @ units + weights.offset


class LoopedADO(ADO):
    """ADO for a `PaddedNetwork`, at the cost of only the layers that it uses."""

    def stress(self, variables: PyTree, points: Points) -> Array:
        return self._outputs(variables, points.inputs)[0]

    def stress_and_rate(self, variables: PyTree, points: Points) -> tuple[Array, Array]:
        stress, stress_rate = self._outputs(variables, points.inputs, points.input_rates)
        return stress, stress_rate

    def _outputs(self, variables: PyTree, *inputs: Array) -> list[Array]:
        weights: Weights = variables["params"]["weights"]
        sums = tuple(weights.first @ x.T for x in inputs)
        units = _layers(sums, weights.hidden, weights.biases, self.network.used_depth)
        # A row of zeros keeps this a matrix product. As a vector's, XLA would fuse its transpose
        # with the law's gradient, and work that out again for each unit.
        readout = jnp.pad(weights.readout[None], ((0, 1), (0, 0)))
        stress, *rates = ((readout @ x).sum(axis=0) for x in units)
        return [stress + weights.offset, *rates]


def _tanh(sums: Jet, bias: Array) -> Jet:
    units = jnp.tanh(sums[0] + bias[:, None])
    return units, *((1 - units**2) * rate for rate in sums[1:])


def _tanh_transposed(outputs: Jet, cotangents: Jet) -> Jet:
    """The cotangents of `_tanh`'s sums, which follow from its outputs alone."""
    units, *rates = outputs
    of_units, *of_rates = cotangents
    through_rates = sum(2 * units * rate * c for rate, c in zip(rates, of_rates, strict=True))
    return (1 - units**2) * of_units - through_rates, *((1 - units**2) * c for c in of_rates)


def _at(tapes: Jet, layer: Array) -> Jet:
    return tuple(jax.lax.dynamic_index_in_dim(x, layer, keepdims=False) for x in tapes)


def _forward(sums: Jet, kernels: Array, biases: Array, depth: Array) -> tuple[Jet, tuple]:
    def record(tapes: Jet, layer: Any, units: Jet) -> Jet:
        return jax.tree.map(
            lambda t, x: jax.lax.dynamic_update_index_in_dim(t, x, layer, 0), tapes, units
        )

    def advance(layer: Array, tapes: Jet) -> Jet:
        sums = tuple(kernels[layer - 1] @ x for x in _at(tapes, layer - 1))
        return record(tapes, layer, _tanh(sums, biases[layer]))

    tapes = tuple(jnp.zeros((len(biases), *x.shape), x.dtype) for x in sums)
    tapes = record(tapes, 0, _tanh(sums, biases[0]))
    tapes = jax.lax.fori_loop(1, depth, advance, tapes) if len(kernels) else tapes
    return _at(tapes, depth - 1), (tapes, kernels, biases, depth)


def _backward(saved: tuple, cotangents: Jet) -> tuple:
    tapes, kernels, biases, depth = saved
    transposed = kernels.mT

    def retreat(done: Array, carry: tuple[Jet, Array, Array]) -> tuple[Jet, Array, Array]:
        of_sums, of_kernels, of_biases = carry
        layer = depth - done
        below = _at(tapes, layer - 1)
        of_kernel = sum(c @ x.T for c, x in zip(of_sums, below, strict=True))
        return (
            _tanh_transposed(below, tuple(transposed[layer - 1] @ c for c in of_sums)),
            jax.lax.dynamic_update_index_in_dim(of_kernels, of_kernel, layer - 1, 0),
            jax.lax.dynamic_update_index_in_dim(of_biases, of_sums[0].sum(axis=1), layer, 0),
        )

    top = _tanh_transposed(_at(tapes, depth - 1), cotangents)
    carry = top, jnp.zeros_like(kernels), jnp.zeros_like(biases)
    carry = jax.lax.fori_loop(1, depth, retreat, carry) if len(kernels) else carry
    of_sums, of_kernels, of_biases = carry
    return of_sums, of_kernels, of_biases.at[0].set(of_sums[0].sum(axis=1)), None


@jax.custom_vjp
def _layers(sums: Jet, kernels: Array, biases: Array, depth: Array) -> Jet:
    """The first `depth` layers. JAX cannot reverse a loop of traced length by itself."""
    return _forward(sums, kernels, biases, depth)[0]


_layers.defvjp(_forward, _backward)
