"""One measurement on the grid: its samples, their smooth curve, and what they are worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data import Experiment, noise_level
from ..rheometer import Measurement
from ..rheometer.grid import Placement
from ..rheometer.grid.spacing import swings
from .policy import Policy


def smooth_response(experiment: Experiment, time: np.ndarray) -> np.ndarray:
    """The measured signal without its noise, at times on the experiment's clock."""
    elapsed = np.clip(time - experiment.time[0], 0, experiment.span)
    if experiment.observable == "stress":
        return experiment.smooth_stress(elapsed)
    return experiment.smooth_strain(elapsed, int(experiment.observable == "rate"))


@dataclass(frozen=True, eq=False)
class Record:
    """A measurement as the grid sees it. A steady cycle may be folded onto one half."""

    measurement: Measurement
    placement: Placement
    folded: bool
    policy: Policy

    @property
    def experiment(self) -> Experiment:
        return self.measurement.experiment

    @property
    def cyclic(self) -> bool:
        return self.measurement.protocol.period is not None

    @cached_property
    def origin(self) -> float:
        """What the instrument shows where the grid has zero."""
        return float(self.measurement.protocol.origin) * (self.experiment.observable == "strain")

    @cached_property
    def offset(self) -> float:
        """The mean of a folded cycle's response, which no symmetric law can give."""
        x = self.experiment
        if not (self.folded and x.period):
            return 0.0
        return (
            float(smooth_response(x, x.time[0] + np.array([0, x.period / 2])).mean()) - self.origin
        )

    @cached_property
    def values(self) -> np.ndarray:
        """The samples as they lie on the grid."""
        assert self.measurement.values is not None
        return self.placement.sign * (self.measurement.values - self.origin - self.offset)

    @cached_property
    def smooth(self) -> np.ndarray:
        """Likewise without their noise, at the nodes."""
        return smooth_response(self.experiment, self.placement.time) - self.origin - self.offset

    @cached_property
    def scale(self) -> float:
        """The root mean square of the response."""
        return float(np.sqrt(np.mean(self.values**2))) or abs(self.offset)

    @cached_property
    def noise(self) -> float:
        assert self.measurement.values is not None
        return noise_level(self.experiment.time, self.measurement.values)

    @cached_property
    def order(self) -> np.ndarray:
        """The samples in order along the grid."""
        return np.argsort(self.placement.left + self.placement.share, kind="stable")

    @cached_property
    def swings(self) -> int:
        """How many times the imposed signal changes direction in earnest."""
        x = self.experiment
        return 1 if self.cyclic else swings(x.drive.curve(x.elapsed))

    @cached_property
    def mass(self) -> np.ndarray:
        """The number of samples nearest to each of the placement's nodes."""
        nearest = self.placement.left + (self.placement.share > 0.5)
        nodes = self.placement.nodes
        return np.bincount(np.searchsorted(nodes, nearest), minlength=nodes.size)

    @property
    def observations(self) -> float:
        """What the record's misfit is worth. Further swings partly repeat the first."""
        return self.policy.observations * self.swings**0.5

    @cached_property
    def floor(self) -> float:
        """The misfit that even the true law may leave, as noise on its drive leads it astray."""
        x = self.experiment
        if self.cyclic and x.oscillation:
            size = 2 * x.oscillation.amplitudes.size
        else:
            size = x.drive.curve.x.size
        # Smoothing leaves this share of the noise. A strain's is amplified on the way to a rate.
        gain = np.sqrt(size / x.time.size) * (size / self.swings if x.control == "strain" else 1)
        signal = x.imposed
        if x.control == "strain" and "rate" in x.samples:
            signal, gain = x.samples["rate"], np.sqrt(size / x.time.size)
        spread = max(signal.std(), np.abs(signal - signal.mean() * self.cyclic).max() / 4)
        drive_error = max(gain, 3) * noise_level(x.time, signal) / (spread or 1.0)
        return float(max(self.policy.resolution, drive_error))
