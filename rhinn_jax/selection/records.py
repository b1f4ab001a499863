"""Experiments on the grid, with their samples compressed to one residual a node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky_banded, solve_banded

from ..data import Experiment, describe, noise_level, padded_size
from ..data.cycles import fit_oscillation
from ..errors import InputError
from .grid import CYCLE_STEPS, FIXED, Track, lay_track, led_in

STEPS_A_SWING = 64
MAX_NODES = 2**17
_LEAD_STEPS = 16
_HELD = 0.1  # share of its size by which a stress may vary and still count as held
_FAR = 3.0  # a strain so many times its own range from zero has added up in earlier flow


@dataclass(frozen=True, eq=False)
class Record:
    """An experiment on its track. A steady cycle is folded onto one half, less its mean stress."""

    experiment: Experiment
    track: Track
    phase: np.ndarray  # the time of each sample on the track
    sign: np.ndarray  # −1 for samples of the mirrored half
    mean: float
    smooth: np.ndarray  # the smoothed stress at the nodes
    rise: float = 0.0  # how long before the first sample the track leaves rest

    @classmethod
    def of(cls, experiment: Experiment, steps: int, fold: bool) -> "Record":
        strain, stress = experiment.smooth_strain, experiment.smooth_stress
        time = experiment.elapsed
        if fold and experiment.start == "cycle" and experiment.period:
            half = experiment.period / 2
            track = lay_track(strain, np.array([0, half]), steps, True, stress)
            mean = float(stress(0) + stress(half)) / 2
            halves, phase = np.divmod(time, half)
            return cls(experiment, track, phase, (-1) ** halves, mean, stress(track.times) - mean)
        rise = _unrecorded_rise(experiment)
        track = lay_track(strain, time, steps - _LEAD_STEPS * bool(rise), False, stress)
        smooth = stress(track.times)
        if rise:
            track = led_in(track, rise, _LEAD_STEPS)
            smooth = np.r_[np.linspace(0, smooth[0], _LEAD_STEPS, endpoint=False), smooth]
        elif abs(centre := experiment.strain.mean()) > _FAR * np.ptp(experiment.strain):
            track = track._replace(strain=track.strain - centre)
        return cls(experiment, track, time, np.ones_like(time), 0.0, smooth, rise)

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
        """The largest strain, not counting any that the record starts with."""
        strain = self.track.strain
        return float(
            np.abs(strain).max() if self.track.cyclic else min(np.abs(strain).max(), np.ptp(strain))
        )

    @cached_property
    def drive_error(self) -> float:
        """Roughly, the relative error that noise on the strain leaves in its smoothed rate."""
        x = self.experiment
        if self.track.cyclic:
            size = 2 * fit_oscillation(x.elapsed, x.strain, x.period).amplitudes.size
        else:
            size = x.smooth_strain.x.size
        gain = size / self.swings * np.sqrt(size / x.time.size)
        return float(
            max(gain, 3) * noise_level(x.time, x.strain) / max(x.strain.std(), self.amplitude / 4)
        )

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
        known = [FIXED * size for size in states]
        if self.rise:
            return [FIXED * scale, *known, FIXED * scale]
        if experiment.start != "rest":  # only an oscillation tells an offset from a real stress
            return [10 * scale, *states, scale * (0.1 if experiment.period else FIXED)]
        if rate[0] > 0.1 * rate.max():  # a step in rate may come with a jump in stress
            return [scale, *known, FIXED * scale]
        doubt = abs(self.smooth[0]) + noise_level(experiment.time, experiment.stress) / 3
        return [doubt + FIXED * scale, *known, doubt + FIXED * scale]


def _unrecorded_rise(experiment: Experiment) -> float:
    """For a step in strain or stress that the first sample has missed: how long it took."""
    if experiment.start != "flow" or experiment.period:
        return 0.0
    protocol, stress, strain = describe(experiment).protocol, experiment.stress, experiment.strain
    held = protocol == "other" and np.ptp(stress) < _HELD * np.abs(stress).max()
    # A slight motion on top of a large earlier strain looks like a step too, but does not relax.
    early, late = (np.sign(strain[-1]) * x.mean() for x in np.array_split(stress, 2))
    relaxes = protocol == "step strain" and early > 0 and -_HELD * early < late < early
    if not (protocol == "creep" or held or relaxes):
        return 0.0
    first, interval = experiment.time[0], experiment.elapsed[1]
    if abs(strain[0]) < abs(strain[1] - strain[0]) / 4:  # only the rate has jumped
        return 1e-3 * interval
    return first if 0 < first < 10 * interval else interval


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
    if _unrecorded_rise(experiment):  # all that moves may be noise
        return 1
    rate = experiment.smooth_strain(experiment.elapsed, 1)
    moving = np.sign(rate[np.abs(rate) > 0.2 * np.abs(rate).mean()])
    return 1 + int(np.count_nonzero(np.diff(moving)))
