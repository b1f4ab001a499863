"""The range that the data cover."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .grid import drive_of
from .records import Record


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
        stress = np.array([max(np.abs(r.smooth).max(), r.scale) for r in records])
        strain = np.array([r.amplitude for r in records])
        rate = max(np.abs(r.track.rate).max() for r in records)
        omegas = np.concatenate([_frequencies(record) for record in records])
        largest = (stress.max(), strain.max(), rate, (stress / strain).max())
        return cls(*map(float, (*largest, omegas.min(), omegas.max())))

    @property
    def omega(self) -> float:
        return (self.slowest * self.fastest) ** 0.5


def _frequencies(record: Record) -> list[float]:
    """The lowest and highest angular frequency that a record probes and its samples resolve."""
    experiment = record.experiment
    if experiment.period:
        return [2 * np.pi / experiment.period]
    sampling = 1 / np.median(np.diff(experiment.time))
    if record.swings < 3:  # a transient, which shows times from a few samples up
        slowest = np.pi / experiment.elapsed[-1]
        return [slowest, np.clip(0.1 * sampling, slowest, 30 * slowest)]
    step, strain, rate, accel, *_ = drive_of([record.track])
    strain = strain - np.average(strain, weights=step)
    powers = np.sqrt([np.average(x**2, weights=step) for x in (strain, rate, accel)])
    slowest = powers[1] / powers[0]
    return [slowest, max(slowest, min(powers[2] / powers[1], sampling / 2))]
