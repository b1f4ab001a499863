"""The network that stands for the stress."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Scalar

from ..errors import InputError

MAX_DEPTH, MAX_WIDTH = 64, 1024
_MAX_INPUTS = 2**15
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "sin": jnp.sin,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "elu": jax.nn.elu,
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
}


class Weights(NamedTuple):
    """Stacked by layer, since the time to compile an optimiser grows with the number of arrays."""

    first: Float[Array, "unit input"]
    hidden: Float[Array, "layer-1 unit unit"]
    biases: Float[Array, "layer unit"]
    readout: Float[Array, " unit"]
    offset: Scalar

    def layers(self) -> Iterator[tuple[Array, Array]]:
        """Each hidden layer's kernel and bias."""
        hidden = jnp.unstack(self.hidden) if len(self.hidden) else ()
        return zip((self.first, *hidden), jnp.unstack(self.biases), strict=True)


class Network(nn.Module):
    """`depth` layers of `width` units with Xavier's weights, from each point to its stress.

    Any Flax module that maps each row to one number, regardless of the others, will do.
    """

    depth: int = 4
    width: int = 50
    activation: str = "tanh"

    def __post_init__(self) -> None:
        if not (1 <= self.depth <= MAX_DEPTH and 1 <= self.width <= MAX_WIDTH):
            raise InputError(
                f"A network of depth {self.depth} and width {self.width} is out of range. Use a"
                f" depth of 1 to {MAX_DEPTH} and a width of 1 to {MAX_WIDTH}."
            )
        if self.activation not in ACTIVATIONS:
            raise InputError(
                f"There is no activation {self.activation!r}. Use one of: {', '.join(ACTIVATIONS)}."
            )
        super().__post_init__()

    def size(self, inputs: int) -> int:
        """The number of weights and biases."""
        return self.width * (inputs + (self.depth - 1) * self.width + self.depth + 1) + 1

    @nn.compact
    def __call__(self, inputs: Float[Array, "row input"]) -> Float[Array, " row"]:
        shape = inputs.shape[1], self.depth, self.width, self.width
        weights = self.param("weights", xavier, *shape)
        units = inputs.T  # with the rows along the last axis, any width fills the vector registers
        for kernel, bias in weights.layers():
            units = ACTIVATIONS[self.activation](kernel @ units + bias[:, None])
        return weights.readout @ units + weights.offset


def require_linen(network: object) -> None:
    if not isinstance(network, nn.Module):
        raise InputError(
            f"The network is a {type(network).__name__}, and not a Flax Linen module. To wrap one"
            " from NNX or Equinox, see docs/paper-method.md."
        )


def xavier(key: PRNGKeyArray, inputs: int, depth: int, width: int, used: ArrayLike) -> Weights:
    """Weights for `width` units a layer, of which all but the first `used` are zero.

    Each draw depends only on the key and on the weight's place, so a network starts the same
    whatever it is padded to.
    """
    shape = depth + 1, width, max(width, inputs)
    layer, row, column = (jax.lax.broadcasted_iota(np.uint32, shape, axis) for axis in range(3))
    places = (layer * MAX_WIDTH + row) * _MAX_INPUTS + column

    def draw(place: Array) -> Scalar:
        return jax.random.uniform(jax.random.fold_in(key, place), (), jnp.float32, -1, 1)

    draws = jax.vmap(draw)(places.ravel()).reshape(shape)
    live, used = np.arange(width) < used, jnp.asarray(used, jnp.float32)
    return Weights(
        first=draws[1, :, :inputs] * live[:, None] * jnp.sqrt(6 / (inputs + used)),
        hidden=draws[2:, :, :width] * (live[:, None] & live) * jnp.sqrt(6 / (used + used)),
        biases=jnp.zeros((depth, width), jnp.float32),
        readout=draws[0, 0, :width] * live * jnp.sqrt(6 / (used + 1)),
        offset=jnp.zeros((), jnp.float32),
    )
