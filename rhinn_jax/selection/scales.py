"""The range that the data cover."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..data.shape import LARGEST_STEP
from ..rheometer.grid.spacing import swings

_SMALL_STRAIN = 1e-3  # stands for the linear limit
_POINTS = 512  # at which an experiment is looked at


class Scales(NamedTuple):
    """What the data cover, in SI units. They also give every fit its starting point."""

    stress: float  # the largest, as are the next two
    strain: float
    rate: float
    modulus: float  # the largest ratio of stress to strain
    slowest: float  # angular frequency
    fastest: float

    @classmethod
    def of(cls, tests: Sequence[LabTest]) -> "Scales":
        stress, strain, rate, modulus, *omegas = np.array([_extent(x) for x in tests]).T
        timed = [not isinstance(x, FlowCurve) for x in tests]  # a flow curve shows no time scale
        slowest, fastest = (x[timed] if any(timed) else x for x in omegas)
        modulus = modulus.max() or stress.max() / strain.max()
        largest = (stress.max(), strain.max(), rate.max(), modulus)
        return cls(*map(float, (*largest, slowest.min(), fastest.max())))

    @staticmethod
    def strain_of(test: LabTest) -> float:
        return float(_extent(test)[1])

    @property
    def omega(self) -> float:
        return (self.slowest * self.fastest) ** 0.5


def spread_times(x: Experiment, count: int = _POINTS) -> np.ndarray:
    """Elapsed times that are even over a steady cycle, and otherwise as dense as the samples."""
    if x.start == "cycle":
        return np.linspace(0, x.span, count + 1)
    return np.interp(np.linspace(0, x.time.size - 1, count + 1), np.arange(x.time.size), x.elapsed)


def slowest_rate(tests: Sequence[LabTest]) -> float:
    """The slowest steady flow, or the smallest peak rate of any other test."""
    flows = [x.swept[x.swept > 0].min() for x in tests if isinstance(x, FlowCurve)]
    return float(min([*flows, *filter(None, (_extent(x)[2] for x in tests))]))


def _extent(x: LabTest) -> tuple[float, ...]:
    """The fields of `Scales` for one test."""
    if isinstance(x, FlowCurve):
        stress, rates = np.nanmax(np.abs(next(iter(x.measured.values())))), x.swept[x.swept > 0]
        return stress, LARGEST_STEP, rates.max(), stress / LARGEST_STEP, rates.min(), rates.max()
    if isinstance(x, Moduli):
        strain, size = np.nan_to_num(x.strain, nan=_SMALL_STRAIN), x.magnitude
        largest = (size * strain).max(), strain.max(), (strain * x.omega).max(), size.max()
        return *largest, x.omega.min(), x.omega.max()
    assert isinstance(x, Experiment)
    time = spread_times(x, max(_POINTS, min(x.time.size, 16 * _POINTS)))
    strain, stress = x.smooth_strain(time), x.smooth_stress(time)
    if x.start == "cycle":
        amplitude, stress = np.ptp(strain) / 2, np.ptp(stress) / 2 or stress
    elif x.start == "rest" and x.shape[0] in ("step strain", "creep", "steady rate"):
        amplitude = min(np.abs(strain).max(), max(np.ptp(strain), LARGEST_STEP))
    else:  # not counting any strain that the record starts with
        amplitude = min(np.abs(strain).max(), np.ptp(strain))
    slowest, fastest = _frequencies(x, time)
    rate = max(np.abs(x.smooth_strain(time, 1)).max(), amplitude * slowest / np.pi)
    if x.control == "strain" and x.before:  # the flow before it has set the stress too
        rate, amplitude = max(rate, abs(x.before)), max(amplitude, 1.0)
    stress = np.abs(stress).max()
    return stress, amplitude, rate, stress / (amplitude or np.inf), slowest, fastest


def _frequencies(x: Experiment, time: np.ndarray) -> tuple[float, float]:
    """The lowest and highest angular frequency that a record probes and its samples resolve."""
    if x.period:
        return 2 * np.pi / x.period, 2 * np.pi / x.period
    sampling, curve = 1 / np.median(np.diff(x.time)), x.drive.curve
    if x.drive.breaks.size or swings(curve(time)) < 3:  # it shows times from a few samples up
        slowest = np.pi / x.elapsed[-1]
        early = 0.1 / np.quantile(np.diff(x.time), 0.25)
        return slowest, np.clip(early, slowest, 30 * slowest if early < 0.2 * sampling else np.inf)
    middles, step = (time[1:] + time[:-1]) / 2, np.diff(time)
    values, slopes, bends = (curve(middles, order) for order in range(3))
    values = values - np.average(values, weights=step)
    powers = np.sqrt([np.average(x**2, weights=step) for x in (values, slopes, bends)])
    slowest = powers[1] / powers[0]
    return slowest, max(slowest, min(powers[2] / powers[1], sampling / 2))
