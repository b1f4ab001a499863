"""A signal of a flow curve or a sweep of moduli, as a fit sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data import Moduli, SteadyTest, noise_level
from ..data.training import credible_rows
from ..rheometer.grid import Placement
from .compression import Rows
from .records import BINS, Reading, Record

_FAINT = 3e-3  # of |G*|: a smaller modulus is an error in the phase, and counts as such


@dataclass(frozen=True, eq=False)
class SteadyRecord(Record):
    """A signal of a steady test. It spans decades, so its logarithm is what is fitted.

    To be exact that is asinh(value/knee), which also has a meaning at zero and below.
    """

    @property
    def test(self) -> SteadyTest:
        assert isinstance(self.experiment, SteadyTest)
        return self.experiment

    @cached_property
    def used(self) -> np.ndarray:
        """The test's row for each slot, in order of what is swept."""
        rows = np.flatnonzero(credible_rows(self.test, self.signal))
        return rows[np.argsort(self.test.swept[rows], kind="stable")]

    @cached_property
    def linear_omega(self) -> np.ndarray:
        """The frequency of each slot that is a modulus in the linear limit, and otherwise zero."""
        x = self.test
        return (x.omega * np.isnan(x.strain) if isinstance(x, Moduli) else 0 * x.swept)[self.used]

    @cached_property
    def knee(self) -> np.ndarray:
        x = self.test
        return (
            _FAINT
            * np.abs(x.magnitude if isinstance(x, Moduli) else x.measured[self.signal])[self.used]
        )

    @cached_property
    def values(self) -> np.ndarray:
        return np.arcsinh(self.test.measured[self.signal][self.used] / self.knee)

    @cached_property
    def scale(self) -> float:
        return 1.0

    @cached_property
    def noise(self) -> float:
        logs = np.log(np.abs(self.test.measured[self.signal][self.used]))
        return noise_level(np.arange(logs.size, dtype=float), logs)

    @cached_property
    def floor(self) -> float:
        return self.policy.resolution

    @property
    def observations(self) -> float:
        return min(self.policy.observations, 2 * self.used.size)

    @cached_property
    def rows(self) -> Rows:
        return Rows(np.ones(self.used.size), np.zeros(self.used.size), self.values)

    def _reading(self, placements: Sequence[Placement]) -> Reading:
        slot_of = {row: slot for slot, row in enumerate(self.used.tolist())}
        simulated = np.asarray(self.measurement.rows).tolist()
        parts = [Reading(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for row, x, weights in zip(
            simulated, placements, self.measurement.weights(self.signal), strict=True
        ):
            if row in slot_of:
                both = np.tile(weights * x.sign, 2) * np.r_[1 - x.share, x.share]
                nodes = np.r_[x.left, x.left + 1][both != 0]
                parts.append(Reading(np.full(nodes.size, slot_of[row]), nodes, both[both != 0]))
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def binned(self, response: np.ndarray) -> list[np.ndarray]:
        return np.array_split(response - self.values, max(min(BINS, self.used.size // 2), 1))

    def error(self, response: np.ndarray) -> float:
        return float(np.fmin(np.abs(response - self.values), 1).mean())

    def unexplained(self, response: np.ndarray) -> float | None:
        return self.error(response)
