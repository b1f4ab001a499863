"""Running one job on one device."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from ..ado.loop import ADO, jit_wide
from ..ado.problem import Points, Problem, Samples
from ..ado.schedule import Schedule
from ..data import relative_absolute_error
from .grid import Member
from .padding import LoopedADO, PaddedNetwork
from .plan import Bucket, Job


class Outcome(NamedTuple):
    """What is kept of a trained member."""

    finite: bool
    rae_network: float
    coefficients: list[float]  # of the whole library, in SI units


class Workload(NamedTuple):
    """What every job of a sweep shares."""

    problem: Problem
    schedule: Schedule
    unseen: Samples  # left out of training
    unseen_sizes: tuple[int, ...]  # how many of them each experiment has

    def train(self, job: Job, device: Any = None) -> list[Outcome]:
        """Take each member of the job through the whole of ADO."""
        spare = (job.bucket.batch or 1) - len(job.members)
        columns = zip(*job.members, *job.members[-1:] * spare, strict=True)
        members = Member(*(np.array(x, f"{np.array(x).dtype.kind}4") for x in columns))  # pyright: ignore
        arrays = jax.device_put((self.problem, self.unseen.points, members), device)
        finite, stress, coefficients = jax.device_get(_train(job.bucket, self.schedule, *arrays))
        return [
            Outcome(bool(finite[i]), self.error(stress[i]), coefficients[i].tolist())
            for i in range(len(job.members))
        ]

    def error(self, stress: np.ndarray) -> float:
        """The mean over experiments of the relative absolute error on the unseen samples."""
        ends = np.cumsum(self.unseen_sizes)
        predicted, measured = (np.split(x, ends)[:-1] for x in (stress, self.unseen.stress))
        return float(np.mean(list(map(relative_absolute_error, predicted, measured))))


@partial(jit_wide, static_argnums=(0, 1))
def _train(
    bucket: Bucket, schedule: Schedule, problem: Problem, unseen: Points, members: Member
) -> tuple[Array, Array, Array]:
    def train(member: Member) -> tuple[Array, Array, Array]:
        network = PaddedNetwork(bucket.depth, bucket.width, member.depth, member.width)
        method = (ADO if bucket.batch else LoopedADO)(network, schedule)
        result = method.train(problem, jax.random.key(member.seed), member.tuning)
        with jax.default_matmul_precision("highest"):
            return result.finite, method.stress(result.variables, unseen), result.law.coefficients

    return jax.vmap(train)(members) if bucket.batch else jax.lax.map(train, members)
