"""What an instrument may add to a record without saying so.

With y for the law's response, a record shows

    (1 + g) y − τ dy/dt + I γ̈

for a gain g of its loading, a lag τ of the stress behind the strain, and an inertia I. Each is
small and enters linearly, so an `Objective` solves for them exactly, under a normal prior. None
enters the law. Moduli are taken to be corrected for lag and inertia already, as instruments do.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Experiment, LabTest, by_frequency
from .dataset import Dataset
from .scales import Scales
from .series_records import SeriesRecord, smooth_response


class Artefacts(NamedTuple):
    """Which of them are fitted."""

    loadings: tuple[int, ...] = ()  # for each test, which has the gain of its loading
    lag: bool = False
    inertia: bool = False

    @property
    def size(self) -> int:
        """How many kinds."""
        return sum(map(bool, self))

    def extensions(self, tests: Sequence[LabTest]) -> Iterator["Artefacts"]:
        """These with each further one that the tests could show."""
        if not self.loadings:
            yield from (self._replace(loadings=x) for x in _possible_loadings(tests))
        series = [x for x in tests if isinstance(x, Experiment)]
        if series and not self.lag:
            yield self._replace(lag=True)
        if any(x.control == "strain" and x.period for x in series) and not self.inertia:
            yield self._replace(inertia=True)


IDEAL = Artefacts()


class Readings(NamedTuple):
    """The fitted values of the artefacts, in SI units."""

    gains: np.ndarray  # g, for each loading
    lag: float | None
    inertia: float | None


def _possible_loadings(tests: Sequence[LabTest]) -> list[tuple[int, ...]]:
    """A fresh sample for each test that follows no other, for each frequency, or for each file."""

    def first(x: LabTest) -> LabTest:
        while previous := getattr(x, "previous", None):
            x = previous
        return x

    def numbered(keys: Sequence[Hashable]) -> tuple[int, ...]:
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return tuple(numbers[key] for key in keys)

    omega = {x: omega for omega, sweep in by_frequency(tests).items() for x in sweep}
    starts = list(map(first, tests))
    keys = starts, [omega.get(x, x) for x in starts], [x.file for x in tests]  # pyright: ignore
    return [x for x in dict.fromkeys(map(numbered, keys)) if any(x)]


class Instrument:
    """The artefacts of some data as unknowns z, each over the width of its prior.

    Attributes:
        records: For each unknown, the first record that it concerns, or −1 if it concerns all.
    """

    def __init__(self, data: Dataset, artefacts: Artefacts) -> None:
        self.artefacts, policy = artefacts, data.policy
        tests = [data.measurements.index(record.measurement) for record in data.records]
        loading = np.array([artefacts.loadings[i] if artefacts.loadings else -1 for i in tests])
        loadings = np.arange(loading.max() + 1)
        self._gains = policy.gain * (loading[data.owner, None] == loadings)
        self._logarithmic = np.array([not isinstance(x, SeriesRecord) for x in data.records])
        self._logarithmic = self._logarithmic[data.owner]
        self._widths, self._columns = {}, []
        for name, effect in (("lag", _of_a_lag), ("inertia", _of_an_inertia)):
            if getattr(artefacts, name):
                scales = Scales.of([x.series for x in data.series.values()])
                omega = scales.fastest
                unit = 1 / omega if name == "lag" else scales.modulus / omega**2
                self._widths[name], column = getattr(policy, name) * unit, np.zeros(data.owner.size)
                for index, record in data.series.items():
                    data.by_record(column)[index][:] = self._widths[name] * effect(record)
                self._columns.append(column)
        firsts = [np.argmax(loading == x) for x in loadings]
        self.records = np.array([*firsts, *[-1] * len(self._columns)], int)

    def proportional(self, response: np.ndarray) -> np.ndarray:
        """The change in each slot under a gain of one on all."""
        return np.where(self._logarithmic, 1.0, response)

    def effects(self, response: np.ndarray) -> np.ndarray:
        """Slot × unknown: the change in what is shown of that response."""
        return np.column_stack([self._gains * self.proportional(response)[:, None], *self._columns])

    def factors(self, z: np.ndarray) -> np.ndarray:
        """By which a change in the law's response is multiplied, at each slot."""
        return 1 + ~self._logarithmic * (self._gains @ z[: self._gains.shape[1]])

    def readings(self, z: np.ndarray) -> Readings:
        gains, rest = np.split(z, [self._gains.shape[1]])
        values = {
            name: float(x * self._widths[name]) for name, x in zip(self._widths, rest, strict=True)
        }
        return Readings(
            gains * self._gains.max(initial=0), values.get("lag"), values.get("inertia")
        )


def _of_a_lag(record: SeriesRecord) -> np.ndarray:
    slope = smooth_response(record.series, record.placement.time, order=1)
    return -slope if record.series.control == "strain" else slope


def _of_an_inertia(record: SeriesRecord) -> np.ndarray | float:
    x = record.series
    return x.smooth_strain(record.placement.time - x.time[0], 2) if x.control == "strain" else 0.0
