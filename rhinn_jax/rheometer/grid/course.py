"""A grid as arrays of fixed shape, for a program that runs all of it with no help from the host."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ...law.assembly import FLOWS
from ...law.symmetry import EVEN, ODD
from .layout import Grid

_PARITIES = np.array([ODD, EVEN, ODD, ODD])  # of the outputs: stress, N1, strain and rate


class Course(eqx.Module):
    """Lanes are run in *heats* of equal width, each lane in a later heat than its parent.

    Attributes:
        place: For each lane, where it stands in the flattened `heats`.
        source, sign, before: The outputs at a lane's first node are those at the end of its
            `source`, times `sign`, plus `before`.
        coupled: Whether a stress is imposed anywhere, so that the modes feel each other.
    """

    steps: Float[Array, "lane field step"]
    flow: Float[Array, "lane 4"]
    parent: Int[Array, " lane"]
    chain: Int[Array, " lane"]
    heats: Int[Array, "heat width"]
    place: Int[Array, " lane"]
    last: Int[Array, " chain"]
    cyclic: Bool[Array, " chain"]
    folded: Bool[Array, " chain"]
    source: Int[Array, " lane"]
    sign: Float[Array, "lane output"]
    before: Float[Array, "lane output"]
    coupled: bool = eqx.field(static=True)
    has_cycles: bool = eqx.field(static=True)

    @classmethod
    def of(cls, grid: Grid) -> "Course":
        last, cyclic = (
            np.array(x) for x in zip(*((x.last, x.cyclic) for x in grid.chains), strict=True)
        )
        heats, first, chain = _heats(grid), grid.parent < 0, grid.chain
        outputs = 4 if grid.imposes_stress else 2
        mirror = np.where(grid.folded[:, None], _PARITIES, 1.0) * cyclic[:, None]
        known = np.array([(x.before.stress, 0.0, *x.before[1:3]) for x in grid.chains])
        arrays = {
            "steps": grid.steps,
            "flow": np.array([FLOWS[x.flow] for x in grid.chains], float)[chain],
            "parent": grid.parent,
            "chain": chain,
            "heats": heats,
            "place": np.unique(heats, return_index=True)[1],
            "last": last,
            "cyclic": cyclic,
            "folded": grid.folded,
            "source": np.where(first, last[chain], grid.parent),
            "sign": np.where(first[:, None], mirror[chain], 1.0)[:, :outputs],
            "before": (known[chain] * (first & ~cyclic[chain])[:, None])[:, :outputs],
        }
        fields = {name: jnp.asarray(x) for name, x in arrays.items()}
        return cls(**fields, coupled=grid.imposes_stress, has_cycles=bool(cyclic.any()))

    def trajectory(
        self, outputs: Float[Array, "step output lane"]
    ) -> Float[Array, "lane node output"]:
        """With each lane's first node, laid out as a `Solution` has it."""
        later = outputs.transpose(2, 0, 1)
        first = later[self.source, -1] * self.sign + self.before
        return jnp.concatenate([first[:, None], later], axis=1)


def _heats(grid: Grid) -> np.ndarray:
    """Those with the longest way to go run first. A heat with room to spare repeats a lane."""
    ahead = np.ones(grid.parent.size, int)
    for lane, parent in reversed(list(enumerate(grid.parent.tolist()))):
        if parent >= 0:
            ahead[parent] = max(ahead[parent], ahead[lane] + 1)
    width, heats = math.ceil(ahead.size / ahead.max()), []
    done = np.arange(ahead.size + 1) == ahead.size  # the last stands for no parent
    while not done.all():
        ready = np.flatnonzero(~done[:-1] & done[grid.parent])
        heats.append(np.resize(ready[np.argsort(-ahead[ready], kind="stable")], width))
        done[heats[-1]] = True
    return np.array(heats)
