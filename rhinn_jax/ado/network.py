"""The network that stands for the stress."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Scalar

from ..errors import InputError

MAX_DEPTH, MAX_WIDTH = 64, 1024
_MAX_INPUTS = 2**15


class Network(nn.Module):
    """`depth` tanh layers of `width` units with Xavier's weights, from one point to its stress.

    Any Flax module that maps a vector to one number can take its place.
    """

    depth: int = 4
    width: int = 50

    def __post_init__(self) -> None:
        if not (1 <= self.depth <= MAX_DEPTH and 1 <= self.width <= MAX_WIDTH):
            raise InputError(
                f"A network of depth {self.depth} and width {self.width} is out of range. Use a"
                f" depth of 1 to {MAX_DEPTH} and a width of 1 to {MAX_WIDTH}."
            )
        super().__post_init__()

    def size(self, inputs: int) -> int:
        """The number of weights and biases."""
        return self.width * (inputs + (self.depth - 1) * self.width + self.depth + 1) + 1

    @nn.compact
    def __call__(self, inputs: Float[Array, " input"]) -> Scalar:
        weights = self.param("layers", self.initial_weights, inputs.size)
        units = inputs
        # With the kernel on the left, `vmap` lays points along the last axis, which is faster.
        for kernel, bias in zip(weights["kernels"], weights["biases"], strict=True):
            units = jnp.tanh(kernel @ units + bias)
        return weights["readout"] @ units + weights["offset"]

    @nn.nowrap
    def initial_weights(self, key: PRNGKeyArray, inputs: int) -> dict:
        return xavier(key, inputs, self.depth, self.width, self.width)


def xavier(key: PRNGKeyArray, inputs: int, depth: int, width: int, used: ArrayLike) -> dict:
    """Weights for `width` units a layer, of which all but the first `used` are zero.

    Each draw depends only on the key and on the weight's place, so a network starts the same
    whatever it is padded to.
    """
    shapes = [(1, width), (width, inputs), *[(width, width)] * (depth - 1)]
    places = np.concatenate(
        [
            np.ravel_multi_index((n, *np.indices(shape)), (n + 1, MAX_WIDTH, _MAX_INPUTS)).ravel()
            for n, shape in enumerate(shapes)
        ]
    ).astype(np.uint32)
    draws = jax.vmap(
        lambda place: jax.random.uniform(jax.random.fold_in(key, place), (), jnp.float32, -1, 1)
    )(places)
    parts = jnp.split(draws, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
    readout, first, *hidden = map(jnp.reshape, parts, shapes)
    live, used = np.arange(width) < used, jnp.asarray(used, jnp.float32)
    kernels = [first * live[:, None] * jnp.sqrt(6 / (inputs + used))]
    kernels += [kernel * (live[:, None] & live) * jnp.sqrt(3 / used) for kernel in hidden]
    return {
        "kernels": kernels,
        "biases": [jnp.zeros(width, jnp.float32)] * depth,
        "readout": readout[0] * live * jnp.sqrt(6 / (used + 1)),
        "offset": jnp.zeros((), jnp.float32),
    }
