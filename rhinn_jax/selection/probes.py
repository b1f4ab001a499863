"""Tests that were not run, simulated with the kernel that the fit has already compiled."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .fitting import Problem
from .grid import CYCLE_STEPS, FIXED, Track, lay_track
from .midpoint import Linearised, Target
from .simulation import Simulator

# A law is trusted, or not, up to this strain and this far either side of the measured frequencies.
STRAIN_REACH, FREQUENCY_REACH = 3.0, 3.0

_OWN_SHAPE = (CYCLE_STEPS, 12)
_LARGEST_SHARED = 6144  # nodes; past this, compiling a small kernel is the cheaper way


class Cycle(NamedTuple):
    """A steady oscillation."""

    amplitude: float
    omega: float

    def track(self, steps: int, symmetric: bool) -> Track:
        def strain(time: np.ndarray, order: int) -> np.ndarray:
            return (
                self.amplitude * self.omega**order * np.sin(self.omega * time + order * np.pi / 2)
            )

        return lay_track(
            strain, np.array([0, (1 if symmetric else 2) * np.pi / self.omega]), steps, cyclic=True
        )


class Startup(NamedTuple):
    """Shear from rest up to `strain`, by a motor that reaches its rate within a strain of 0.02."""

    rate: float
    strain: float = 3.0

    def track(self, steps: int, symmetric: bool) -> Track:
        rise = 0.02 / self.rate

        def strain(time: np.ndarray, order: int) -> np.ndarray:
            reached = -np.expm1(-time / rise)
            return self.rate * (reached if order else time - rise * reached)

        times = self.strain / self.rate * np.linspace(0, 1, steps) ** 3
        return lay_track(strain, times, steps, cyclic=False)


class Outcome(NamedTuple):
    stress: np.ndarray  # node × probe
    sensitivity: np.ndarray  # node × probe × direction
    multiplier: np.ndarray  # by which the worst disturbance grows from start to end


class Probes:
    """A set of imagined tests on which any law of a problem's space can be run."""

    def __init__(self, problem: Problem, tests: Sequence[Cycle | Startup]) -> None:
        nodes, variables, size = problem.guess.shape
        steps, size = (nodes - 1, size) if nodes * size <= _LARGEST_SHARED else _OWN_SHAPE
        symmetric = problem.space.parity is not None  # then half a cycle tells the whole
        self.tests, self.tracks = tests, [test.track(steps, symmetric) for test in tests]
        padded = self.tracks + self.tracks[-1:] * (-len(tests) % size)
        unmeasured = np.zeros((steps + 1, size))
        target = Target(unmeasured, unmeasured, unmeasured, np.full((size, variables + 1), FIXED))
        self._batches = [
            Simulator(problem.space, padded[i : i + size], target)
            for i in range(0, len(padded), size)
        ]
        self._rest = unmeasured[:, None] + np.r_[0, problem.space.template.initial][:, None]

    def run(self, theta: np.ndarray, directions: np.ndarray | None = None) -> Outcome | None:
        """The response to every test, or `None` if the law cannot be integrated through one."""
        directions = np.zeros((theta.size, 0)) if directions is None else directions
        results: list[Linearised] = []
        for simulate in self._batches:
            if (result := simulate.persist(theta, directions, self._rest)) is None:
                return None
            results.append(result)
        count = len(self.tests)
        transfer = np.concatenate([np.swapaxes(r.transfer, 0, 1) for r in results])[:count]
        return Outcome(
            np.concatenate([r.trajectory[:, 0] for r in results], axis=1)[:, :count],
            np.concatenate([r.sensitivity[:, 0] for r in results], axis=1)[:, :count],
            np.abs(np.linalg.eigvals(np.nan_to_num(transfer))).max(axis=1),
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The share of each test's duration that falls to each node."""
        times = np.stack([track.times for track in self.tracks], axis=1)
        step = np.diff(times, axis=0) / times[-1] / 2
        return np.pad(step, [(0, 1), (0, 0)]) + np.pad(step, [(1, 0), (0, 0)])

    def difference(self, change: np.ndarray, stress: np.ndarray) -> np.ndarray:
        """The relative absolute size of a change in stress, for each test, up to 1."""
        size, scale = (np.sum(self.weights * np.abs(x), axis=0) for x in (change, stress))
        return np.minimum(size / (scale + 1e-300), 1.0)

    def moduli(self, stress: np.ndarray) -> np.ndarray:
        """G′ + iG″ of each test. All must be cycles."""
        amplitude, omega = np.array(self.tests).T
        phase = omega * np.stack([track.times for track in self.tracks], axis=1)
        waves = np.sin(phase) + 1j * np.cos(phase)
        return 2 * np.sum(self.weights * stress * waves, axis=0) / amplitude

    def loss(self, stress: np.ndarray) -> np.ndarray:
        """The work done on the sample in each test, as a share of the work exchanged."""
        moved = np.diff(np.stack([track.strain for track in self.tracks], axis=1), axis=0)
        work = (stress[1:] + stress[:-1]) * moved
        return work.sum(axis=0) / (np.abs(work).sum(axis=0) + 1e-300)
