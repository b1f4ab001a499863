"""The network that stands for a fluidity or a viscosity."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from ..ado.network import Network, Weights, xavier
from ..errors import InputError

_REACH = 3.0  # an input runs from minus this to plus this over its range


class PositiveNetwork(nn.Module):
    """exp(N(x) − N(0)) for a network N of tanh units, which is positive, and 1 at rest.

    It starts as 1 throughout, so a law starts as it was without it.

    Attributes:
        ranges: For each input, the least size that matters, and the largest that is expected.
            Between them the network sees its logarithm.
    """

    ranges: Sequence[tuple[float, float]]
    depth: int = 2
    width: int = 10

    def __post_init__(self) -> None:
        Network(self.depth, self.width)  # checks the range
        self.ranges = tuple((float(low), float(high)) for low, high in self.ranges)
        if not (self.ranges and all(0 < low < high < math.inf for low, high in self.ranges)):
            raise InputError("Give each input a range (low, high), with 0 < low < high.")
        super().__post_init__()

    def start(
        self, key: PRNGKeyArray, depth: ArrayLike | None = None, width: ArrayLike | None = None
    ) -> PyTree:
        """First variables, as from `init`, or those of a smaller network inside its arrays.

        The key, `depth` and `width` may be traced, so one `vmap` covers seeds and architectures.
        The spare units are zero and the spare layers are skipped, so neither ever has a gradient.
        """
        used = jnp.asarray(self.depth if depth is None else depth, jnp.float32)
        weights = self._weights(key, self.width if width is None else width)
        return {"params": {"weights": weights}, "shape": {"depth": used}}

    def _weights(self, key: PRNGKeyArray, width: ArrayLike) -> Weights:
        weights = xavier(key, len(self.ranges), self.depth, self.width, width)
        # Drawn like the weights, the first biases spread the units' bends over the range.
        biases = weights.biases.at[0].set(_REACH * weights.readout)
        return weights._replace(biases=biases, readout=jnp.zeros_like(weights.readout))

    @nn.compact
    def __call__(self, inputs: Float[Array, "row input"]) -> Float[Array, " row"]:
        if inputs.shape[1] != len(self.ranges):
            raise InputError(
                f"The network has {len(self.ranges)} ranges for {inputs.shape[1]} inputs. Give one"
                " for each."
            )
        weights = self.param("weights", self._weights, self.width)
        depth = self.variable("shape", "depth", lambda: jnp.float32(self.depth)).value
        low, high = np.array(self.ranges, inputs.dtype).T[..., None]
        units = jnp.arcsinh(jnp.pad(inputs.T, [(0, 0), (0, 1)]) / low)
        units = _REACH * (2 * units / np.arcsinh(high / low) - 1)
        for layer, (kernel, bias) in enumerate(weights.layers()):
            deeper = jnp.tanh(kernel @ units + bias[:, None])
            units = jnp.where(layer + 0.5 < depth, deeper, units) if layer else deeper
        logs = weights.readout @ units
        return jnp.exp(logs[:-1] - logs[-1])
