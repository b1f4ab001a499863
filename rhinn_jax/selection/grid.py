"""Experiments and imagined tests laid out on the grid of the midpoint rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky_banded, solve_banded

from ..data import Experiment, noise_level, padded_size
from ..data.cycles import fit_oscillation
from ..errors import InputError
from .midpoint import Drive

Curve = Callable[..., np.ndarray]  # curve(times, order) is a derivative of that order

CYCLE_STEPS = 128  # over half a cycle
STEPS_A_SWING = 64
MAX_NODES = 2**17
FIXED = 1e-7  # the latitude, relative to its scale, of a starting value that is known
_FINE = 8  # samples of the node density for each step


class Track(NamedTuple):
    """One strain history at its nodes."""

    times: np.ndarray
    strain: np.ndarray
    rate: np.ndarray
    cyclic: bool


def lay_track(
    strain: Curve, samples: np.ndarray, steps: int, cyclic: bool, stress: Curve | None = None
) -> Track:
    """Place nodes by the samples' density, and more where the flow reverses or stress bends."""
    place = np.linspace(0, 1, _FINE * steps + 1)
    fine = np.interp(place, np.linspace(0, 1, samples.size), samples)
    rate = strain(fine, 1)
    shares = [
        np.ones(fine.size - 1) / (fine.size - 1) + np.diff(fine) / fine[-1],
        np.abs(np.diff(np.arcsinh(rate / (0.02 * np.abs(rate).max())))),
    ]
    if stress is not None:
        shares.append(np.sqrt(np.abs(stress(fine[1:], 2))) * np.diff(fine))
    density = sum(share / share.sum() for share in shares if share.sum() > 1e-3)
    reached = np.r_[0, np.cumsum(density)]
    times = np.interp(np.linspace(0, reached[-1], steps + 1), reached, fine)
    values = strain(times, 0)
    return Track(times, values - cyclic * (values[0] + values[-1]) / 2, strain(times, 1), cyclic)


def drive_of(tracks: Sequence[Track]) -> Drive:
    times, strain, rate, cyclic = (np.stack(x, axis=-1) for x in zip(*tracks, strict=True))
    step = np.diff(times, axis=0)
    gained = np.diff(rate, axis=0)
    mean = (strain[1:] + strain[:-1]) / 2 - step * gained / 12
    return Drive(step, mean, np.diff(strain, axis=0) / step, gained / step, cyclic)


@dataclass(frozen=True, eq=False)
class Record:
    """An experiment on its track. A steady cycle is folded onto one half, less its mean stress."""

    experiment: Experiment
    track: Track
    phase: np.ndarray  # the time of each sample on the track
    sign: np.ndarray  # −1 for samples of the mirrored half
    mean: float
    smooth: np.ndarray  # the smoothed stress at the nodes

    @classmethod
    def of(cls, experiment: Experiment, steps: int, fold: bool) -> "Record":
        strain, stress, time = (
            experiment.smooth_strain,
            experiment.smooth_stress,
            experiment.elapsed,
        )
        if not (fold and experiment.start == "cycle" and experiment.period):
            track = lay_track(strain, time, steps, False, stress)
            return cls(experiment, track, time, np.ones_like(time), 0.0, stress(track.times))
        half = experiment.period / 2
        track = lay_track(strain, np.array([0, half]), steps, True, stress)
        mean = float(stress(0) + stress(half)) / 2
        halves, phase = np.divmod(time, half)
        return cls(experiment, track, phase, (-1) ** halves, mean, stress(track.times) - mean)

    @cached_property
    def stress(self) -> np.ndarray:
        """The samples as they lie on the track."""
        return self.sign * (self.experiment.stress - self.mean)

    @cached_property
    def scale(self) -> float:
        """Root-mean-square stress."""
        return float(np.sqrt(np.mean(self.stress**2))) or float(abs(self.mean))

    @property
    def amplitude(self) -> float:
        """The largest strain."""
        return float(np.abs(self.track.strain).max())

    @cached_property
    def drive_error(self) -> float:
        """Roughly, the relative error that noise on the strain leaves in its smoothed rate."""
        x = self.experiment
        if self.track.cyclic:
            size = 2 * fit_oscillation(x.elapsed, x.strain, x.period).amplitudes.size
        else:
            size = x.smooth_strain.x.size
        gain = size / self.swings * np.sqrt(size / x.time.size)
        return float(max(gain, 3) * noise_level(x.time, x.strain) / x.strain.std())

    @cached_property
    def order(self) -> np.ndarray:
        """The samples in order along the track."""
        return np.argsort(self.phase)

    @cached_property
    def swings(self) -> int:
        return 1 if self.track.cyclic else swings(self.experiment)

    @cached_property
    def mass(self) -> np.ndarray:
        """The number of samples nearest to each node."""
        size = self.track.times.size
        return np.bincount(np.rint(self.at_samples(np.arange(size))).astype(int), minlength=size)

    def at_samples(self, nodes: np.ndarray) -> np.ndarray:
        return np.interp(self.phase, self.track.times, nodes)

    @cached_property
    def least_squares_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One residual a node whose sum of squares is, up to a constant, that over all samples.

        Interpolating nodes to samples has a tridiagonal Gram matrix. Its Cholesky factor replaces
        the samples exactly, so a fit costs the same however many there are.
        """
        size = self.track.times.size
        place = self.at_samples(np.arange(size))
        left = np.minimum(place.astype(int), size - 2)
        after = place - left

        def gather(at_left: np.ndarray, at_right: np.ndarray) -> np.ndarray:
            return np.bincount(left, at_left, size) + np.bincount(left + 1, at_right, size)

        diagonal = gather((1 - after) ** 2, after**2)
        bands = [diagonal + 1e-10 * diagonal.max(), np.bincount(left, after * (1 - after), size)]
        factor = cholesky_banded(bands, lower=True)
        moments = gather((1 - after) * self.stress, after * self.stress)
        return factor[0], factor[1], solve_banded((1, 0), factor, moments)

    def latitude(self, states: Sequence[float]) -> list[float]:
        """Prior widths of the starting stress, the starting states and the stress offset."""
        rate, scale, experiment = np.abs(self.track.rate), self.scale, self.experiment
        if self.track.cyclic:
            return [np.inf] * (len(states) + 2)
        if experiment.start != "rest":  # only an oscillation tells an offset from a real stress
            return [10 * scale, *states, scale * (0.1 if experiment.period else FIXED)]
        known = [FIXED * size for size in states]
        if rate[0] > 0.1 * rate.max():  # a step in rate may come with a jump in stress
            return [scale, *known, FIXED * scale]
        doubt = abs(self.smooth[0]) + noise_level(experiment.time, experiment.stress) / 3
        return [doubt + FIXED * scale, *known, doubt + FIXED * scale]


def records_of(experiments: Sequence[Experiment], fold: bool) -> list[Record]:
    """The experiments on tracks with as many steps as the most demanding of them needs."""
    needs = [
        CYCLE_STEPS if fold and x.start == "cycle" else STEPS_A_SWING * max(4, swings(x))
        for x in experiments
    ]
    steps = padded_size(max(needs))
    if steps * len(experiments) > MAX_NODES:
        raise InputError(
            f"{len(experiments)} experiments, of which the longest reverses its flow"
            f" {max(needs) // STEPS_A_SWING} times, need more than {MAX_NODES:,} steps in all."
            " Use fewer or shorter records."
        )
    return [Record.of(experiment, steps, fold) for experiment in experiments]


def swings(experiment: Experiment) -> int:
    """How many times the strain changes direction in earnest."""
    rate = experiment.smooth_strain(experiment.elapsed, 1)
    moving = np.sign(rate[np.abs(rate) > 0.2 * np.abs(rate).mean()])
    return 1 + int(np.count_nonzero(np.diff(moving)))


class Scales(NamedTuple):
    """What the data cover, in SI units. They also give every fit its starting point."""

    stress: float  # the largest, as are the next two
    strain: float
    rate: float
    modulus: float  # the largest ratio of stress to strain
    slowest: float  # angular frequency
    fastest: float

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Scales":
        stress, strain, rate = np.array(
            [[np.abs(x).max() for x in (r.smooth, r.track.strain, r.track.rate)] for r in records]
        ).T
        stress = np.maximum(stress, [r.scale for r in records])
        omegas = np.concatenate([_frequencies(record) for record in records])
        modulus = (stress / strain).max()
        return cls(
            *map(float, (*map(max, (stress, strain, rate)), modulus, *np.sort(omegas)[[0, -1]]))
        )

    @property
    def omega(self) -> float:
        return (self.slowest * self.fastest) ** 0.5


def _frequencies(record: Record) -> list[float]:
    """The angular frequencies at which the strain and the rate of a record mostly vary."""
    if period := record.experiment.period:
        return [2 * np.pi / period]
    step, strain, rate, accel, *_ = drive_of([record.track])
    strain = strain - np.average(strain, weights=step)
    powers = np.sqrt([np.average(x**2, weights=step) for x in (strain, rate, accel)])
    return [powers[1] / powers[0], max(powers[1] / powers[0], powers[2] / powers[1])]
