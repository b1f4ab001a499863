"""A finished sweep, back in Python."""

from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PyTree

from ..ado.loop import Losses
from ..ado.problem import Points, Samples
from ..errors import InputError
from ..files import PathLike
from .folder import Folder, filled
from .grid import MLP, Member, Networks
from .plan import Job
from .results import Row, read_results


class Weighted(NamedTuple):
    """A trained network, and the samples that it was trained on."""

    module: nn.Module
    variables: PyTree
    samples: Samples

    def stress(self) -> Any:
        """In Pa, at the samples."""
        points = self.samples.points
        scaled: Any = self.module.apply(self.variables, points.inputs, rngs=jax.random.key(0))
        return scaled.ravel() * points.stress_scale


def load(out: PathLike) -> list[Row]:
    """The rows of the sweep in that folder, to the digits of its results.csv."""
    return read_results(Path(out) / "results.csv")


def load_losses(out: PathLike, member: Member) -> Losses:
    """The member's loss curves."""
    return Losses(**_kept(out, member, "losses", "was trained by a version that kept none"))


def load_network(out: PathLike, member: Member, networks: Networks | None = None) -> Weighted:
    """The member's network. A module of your own is not stored, so give the grid's `networks`."""
    if member.network not in (MLP, *(networks or ())):
        raise InputError(f"Only the weights of {member.network!r} are stored. Pass its `networks`.")
    weights, arrays = (
        _kept(out, member, name, "was trained without --weights")
        for name in ("variables", "samples")
    )
    stress = arrays.pop("stress")
    points = Points(**{name.removeprefix("points/"): x for name, x in arrays.items()})
    module = member.module(networks or {})
    shapes = jax.eval_shape(module.init, jax.random.key(0), points.inputs)
    try:
        variables = filled(shapes, weights)
    except KeyError:
        variables = None
    if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, shapes):
        raise InputError(f"The stored weights do not fit {member.network!r}. Pass the same module.")
    return Weighted(module, variables, Samples(points, stress))


def _kept(out: PathLike, member: Member, name: str, why_not: str) -> dict[str, np.ndarray]:
    folder = Folder(Path(out))
    manifest = folder.manifest()
    jobs: list[Job] = manifest.jobs if manifest else []
    job = next((job for job in jobs if member in job.members), None)
    if job is None or folder.load(job) is None:
        raise InputError(f"{out} holds no trained {member}. Take a member from its rows.")
    if not (arrays := folder.arrays(job, job.members.index(member), name)):
        raise InputError(
            f"{out} has no {name} of that member, which {why_not}. Sweep it into another folder."
        )
    return arrays
