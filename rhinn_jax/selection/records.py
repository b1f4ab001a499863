"""One measured signal as a fit sees it: its values, what they are worth, and how they are read.

A record has *slots*, at which a law's response is compared with it. For a time series they are the
grid's nodes, and for a steady test its rows.
"""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import LabTest, Signal
from ..rheometer import Measurement
from ..rheometer.grid import Placement
from .compression import Rows
from .policy import Policy

BINS = 16  # into which a record's residuals are cut, to tell misfit from noise


class Reading(NamedTuple):
    """Each slot as a weighted sum of one variable over some nodes, entry by entry."""

    slots: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Record(abc.ABC):
    """Residuals are those of `values`, and are made relative by `scale`."""

    measurement: Measurement
    signal: Signal
    placements: Sequence[Placement]  # of the measurement's runs
    policy: Policy

    @property
    def experiment(self) -> LabTest:
        return self.measurement.experiment

    @property
    def variable(self) -> Signal:
        """The signal of a simulation from which it is read."""
        return "stress" if self.signal in ("storage", "loss") else self.signal

    @cached_property
    @abc.abstractmethod
    def values(self) -> np.ndarray: ...

    @cached_property
    @abc.abstractmethod
    def scale(self) -> float: ...

    @cached_property
    @abc.abstractmethod
    def noise(self) -> float: ...

    @cached_property
    @abc.abstractmethod
    def floor(self) -> float:
        """The relative misfit that even the true law may leave."""

    @property
    @abc.abstractmethod
    def observations(self) -> float:
        """What its misfit is worth, however many rows it has."""

    @cached_property
    @abc.abstractmethod
    def rows(self) -> Rows:
        """Its residuals, one a slot."""

    def reading(self) -> Reading:
        rings = self.measurement.by_ring(self.placements)
        weights = self.measurement.rings.weights_of(self.variable)
        parts = (
            (x.slots, x.nodes, weight * x.weights)
            for weight, x in zip(weights, map(self._reading, rings), strict=True)
        )
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    @abc.abstractmethod
    def _reading(self, placements: Sequence[Placement]) -> Reading:
        """Of one ring of the sample."""

    @abc.abstractmethod
    def binned(self, response: np.ndarray) -> list[np.ndarray]:
        """The relative residuals, in bins over each of which a misfit hardly changes."""

    @abc.abstractmethod
    def error(self, response: np.ndarray) -> float:
        """The relative absolute error, noise apart where it can be told."""

    @abc.abstractmethod
    def unexplained(self, response: np.ndarray) -> float | None:
        """The residual over that of a response that ignores the drive, unless that is noise."""
