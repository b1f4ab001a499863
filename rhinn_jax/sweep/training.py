"""Running one job on one device."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from ..ado.departures import Departures
from ..ado.loop import ADO, Result, jit_wide
from ..ado.network import Network
from ..ado.problem import Points, Problem, Samples
from ..ado.schedule import Schedule, Tuning
from ..data import relative_absolute_error
from .costs import Costs
from .grid import Member, Networks, Treatment
from .optimisers import optimiser
from .padding import MEMBERS, PaddedADO, unpadded
from .plan import Job


class Prepared(NamedTuple):
    """A study's training experiments as arrays, under one treatment."""

    problem: Problem
    unseen: Samples  # left out of training
    unseen_sizes: tuple[int, ...]  # how many of them each experiment has

    def error(self, stress: np.ndarray) -> float:
        """The mean over experiments of the relative absolute error on the unseen samples."""
        ends = np.cumsum(self.unseen_sizes)
        predicted, measured = (np.split(x, ends)[:-1] for x in (stress, self.unseen.stress))
        return float(np.mean(list(map(relative_absolute_error, predicted, measured))))


class Outcome(NamedTuple):
    """The numbers from which a trained member's row is made."""

    finite: bool
    rae_network: float
    coefficients: list[float]  # of the whole library, in SI units
    parameters: int | None = None  # how many were trained; format 1 of the folder does not say


class Trained(NamedTuple):
    outcome: Outcome
    arrays: dict[str, PyTree]  # `losses`, and on request `variables` and `samples`


class Workload(NamedTuple):
    """What the jobs of a sweep share."""

    schedule: Schedule
    prepared: Mapping[Treatment, Prepared]
    networks: Networks
    weights: bool = False  # whether to keep them

    def costs(self, member: Member) -> Costs:
        return Costs.of(self.prepared[member.treatment].problem, self.schedule)

    def seconds(self, job: Job) -> float:
        return job.seconds(self.costs(job.members[0]))


class _Lane(NamedTuple):
    """The arrays of one member."""

    problem: Problem
    unseen: Points
    depth: Any
    width: Any
    seed: Any
    tuning: Tuning


class Trainer:
    """Trains jobs on a device, and keeps the programs that it has compiled for them."""

    def __init__(self, workload: Workload, device: Any = None) -> None:
        self._workload, self._device = workload, device
        self._programs: dict[Hashable, jax.stages.Compiled] = {}

    def trace(self, job: Job) -> jax.stages.Traced:
        """The job's program, for any platform."""

        def train(lane: _Lane) -> tuple[Result, Array]:
            method = self._method(job, lane)
            result = method.train(lane.problem, jax.random.key(lane.seed), lane.tuning)
            with jax.default_matmul_precision("highest"):
                return result, method.stress(result.variables, lane.unseen)

        program = jax.vmap(train, axis_name=MEMBERS) if job.bucket.batch else train
        return jit_wide(program).trace(self._lanes(job))

    def compile(self, job: Job) -> jax.stages.Compiled:
        if job.program not in self._programs:
            self._programs[job.program] = self.trace(job).lower().compile()
        return self._programs[job.program]

    def __call__(self, job: Job) -> list[Trained]:
        """Take each member of the job through the whole of ADO."""
        outputs = jax.device_get(self.compile(job)(self._lanes(job)))
        lanes = {member: i if job.bucket.batch else ... for i, member in enumerate(_in_lanes(job))}
        return [
            self._kept(member, *jax.tree.map(lambda x, i=lanes[member]: x[i], outputs))
            for member in job.members
        ]

    def _method(self, job: Job, lane: _Lane) -> ADO:
        member, schedule = job.members[0], self._workload.schedule
        steps = schedule.rounds * schedule.adam_steps
        descent = optimiser(member.optimiser, member.lr_schedule, lane.tuning.learning_rate, steps)
        settings = schedule, descent, Departures.named(member.method)
        if not member.paddable:
            return ADO(member.module(self._workload.networks), *settings)
        network = Network(job.bucket.depth, job.bucket.width, member.activation)
        depths = tuple(job.depths) if job.bucket.batch else None
        return PaddedADO(network, *settings, depth=lane.depth, width=lane.width, depths=depths)

    def _lanes(self, job: Job) -> _Lane:
        def lane(member: Member) -> _Lane:
            problem, unseen, _ = self._workload.prepared[member.treatment]
            depth, width, seed = map(np.int32, (member.depth, member.width, member.seed))
            tuning = jax.tree.map(np.float32, member.tuning)
            return _Lane(problem, unseen.points, depth, width, seed, tuning)

        lanes = list(map(lane, _in_lanes(job)))
        arrays = jax.tree.map(lambda *x: np.stack(x), *lanes) if job.bucket.batch else lanes[0]
        return jax.device_put(arrays, self._device)

    def _kept(self, member: Member, result: Result, stress: np.ndarray) -> Trained:
        prepared, variables = self._workload.prepared[member.treatment], result.variables
        if member.paddable:
            variables = unpadded(variables, member.depth, member.width)
        size = sum(x.size for x in jax.tree.leaves(variables["params"]))
        coefficients = result.law.coefficients.tolist()
        weights = {"variables": variables, "samples": prepared.problem.samples}
        return Trained(
            Outcome(bool(result.finite), prepared.error(stress), coefficients, size),
            {"losses": result.losses} | (weights if self._workload.weights else {}),
        )


def _in_lanes(job: Job) -> list[Member]:
    """The deepest first, as `PaddedADO` needs them."""
    return sorted(job.members, key=lambda member: -member.depth)
