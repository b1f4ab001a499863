"""A signal against time, as a fit sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Polynomial

from ..data import Experiment, noise_level
from ..rheometer.grid import Placement
from ..rheometer.grid.spacing import swings
from .compression import Rows, compress
from .records import BINS, Reading, Record

_BINS_A_SWING = 6
_STIFFEST_TREND = 6  # degree


def smooth_response(experiment: Experiment, time: np.ndarray, order: int = 0) -> np.ndarray:
    """The measured signal without its noise, or a derivative, on the experiment's clock."""
    elapsed = np.clip(time - experiment.time[0], 0, experiment.span)
    if experiment.observable == "stress":
        return experiment.smooth_stress(elapsed, order)
    return experiment.smooth_strain(elapsed, order + (experiment.observable == "rate"))


@dataclass(frozen=True, eq=False)
class SeriesRecord(Record):
    """A signal against time. A steady cycle may be folded onto one half."""

    folded: bool
    reversals: np.ndarray  # the nodes after which an imposed oscillation turns

    @property
    def series(self) -> Experiment:
        assert isinstance(self.experiment, Experiment)
        return self.experiment

    @cached_property
    def placement(self) -> Placement:
        return self.placements[0].of(self.signal)

    @property
    def cyclic(self) -> bool:
        return self.measurement.protocols[0].period is not None

    @cached_property
    def _used(self) -> np.ndarray:
        """The samples. A yield stress jumps within the step in which the flow turns, unresolved."""
        known = np.isfinite(self.series.measured[self.signal])
        resolved = known & ~np.isin(self.placement.left, self.reversals)
        return np.flatnonzero(resolved if resolved.sum() > 0.8 * known.sum() else known)

    @cached_property
    def _left(self) -> np.ndarray:
        return np.searchsorted(self.placement.nodes, self.placement.left[self._used])

    @cached_property
    def _share(self) -> np.ndarray:
        return self.placement.share[self._used]

    @cached_property
    def origin(self) -> float:
        """What the instrument shows where the grid has zero."""
        return float(self.measurement.protocols[0].origin) * (self.signal == "strain")

    @cached_property
    def offset(self) -> float:
        """The mean of a folded cycle's response, which no symmetric law can give."""
        x = self.series
        if not (self.folded and x.period) or self.signal == "n1":
            return 0.0
        halves = smooth_response(x, x.time[0] + np.array([0, x.period / 2]))
        return float(halves.mean()) - self.origin

    @cached_property
    def values(self) -> np.ndarray:
        measured = self.series.measured[self.signal]
        if self.signal != "n1":
            measured = self.placement.sign * (measured - self._added(self.series.time))
        return measured[self._used]

    def _added(self, time: np.ndarray) -> np.ndarray | float:
        """What the instrument is known to add to the sample's response."""
        return self.origin + self.offset + self.measurement.inertial_stress(time)

    @cached_property
    def smooth(self) -> np.ndarray:
        """The values without their noise, at the slots."""
        if self.signal == "n1":
            return np.interp(np.arange(self.placement.nodes.size), *self._in_order(self.values))
        return smooth_response(self.series, self.placement.time) - self._added(self.placement.time)

    def _in_order(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self._left + self._share, kind="stable")
        return (self._left + self._share)[order], values[order]

    @cached_property
    def scale(self) -> float:
        return float(np.sqrt(np.mean(self.values**2))) or abs(self.offset)

    @cached_property
    def noise(self) -> float:
        x = self.series
        return noise_level(x.time[self._used], x.measured[self.signal][self._used])

    @cached_property
    def swings(self) -> int:
        """How many times the imposed signal changes direction in earnest."""
        return 1 if self.cyclic else swings(self.series.drive.curve(self.series.elapsed))

    @property
    def observations(self) -> float:
        """Further swings partly repeat the first."""
        return self.policy.observations * self.swings**0.5

    @cached_property
    def floor(self) -> float:
        """Noise on the drive leads any law astray."""
        x = self.series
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

    @cached_property
    def rows(self) -> Rows:
        return compress(self._left, self._share, self.values, self.placement.nodes.size)

    def _reading(self, placements: Sequence[Placement]) -> Reading:
        nodes = placements[0].nodes
        slots, ones = np.arange(nodes.size), np.ones(nodes.size)
        if self.signal != "strain" or self.cyclic:
            return Reading(slots, nodes, ones)
        first = np.full(nodes.size, placements[0].firsts[0])  # from where the strain is counted
        return Reading(np.r_[slots, slots], np.r_[nodes, first], np.r_[ones, -ones])

    def residuals(self, response: np.ndarray) -> np.ndarray:
        """At each sample, in order of time."""
        left, share = self._left, self._share
        return (1 - share) * response[left] + share * response[left + 1] - self.values

    def binned(self, response: np.ndarray) -> list[np.ndarray]:
        _, residuals = self._in_order(self.residuals(response) / self.scale)
        count = min(max(BINS, _BINS_A_SWING * self.swings), max(residuals.size // 4, 1))
        return np.array_split(residuals, count)

    def error(self, response: np.ndarray) -> float:
        mass = np.bincount(self._left + (self._share > 0.5), minlength=response.size)
        return float(mass @ np.abs(response - self.smooth) / (mass @ np.abs(self.smooth) + 1e-300))

    def unexplained(self, response: np.ndarray) -> float | None:
        variation, x = self.values, self.series
        if not (self.cyclic or (x.start != "flow" and self.swings < 3)):
            # That is a trend too slow to follow the swings of the imposed signal.
            time, degree = x.elapsed[self._used], min((self.swings + 1) // 4, _STIFFEST_TREND)
            variation = variation - Polynomial.fit(time, variation, degree)(time)
        size = np.sqrt(np.mean(variation**2))
        if size <= 1.3 * (self.noise + self.policy.resolution * self.scale):
            return None
        return float(np.sqrt(np.mean(self.residuals(response) ** 2)) / size)
