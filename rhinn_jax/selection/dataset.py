"""All the measurements of a fit on one grid, and what the instrument sees of a trajectory."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from ..data import Experiment, LabTest, Moduli, SteadyTest
from ..data.training import FEWEST_ROWS, credible_rows
from ..law import AnyLaw, Assembly
from ..rheometer import Grid, Measurement, measurements
from ..rheometer.grid import Placement
from ..rheometer.grid.solution import COLUMNS
from ..rheometer.measurement import rings_of
from .compression import Rows
from .policy import Policy
from .records import Record
from .series_records import SeriesRecord, smooth_response
from .steady_records import SteadyRecord

_FOLDS = 6
_FEWEST_SIMULATED, _MOST_LINEAR = 8, 256  # rows of a steady test
_NUDGE = 1e-7


def thinned(tests: Sequence[LabTest], policy: Policy) -> list[LabTest]:
    """The tests, with each steady one cut down to evenly spaced rows that can be believed."""
    steady = [x for x in tests if isinstance(x, SteadyTest)]
    simulated = [x for x in steady if not (isinstance(x, Moduli) and np.isnan(x.strain).all())]
    runs = sum(x.swept.size * rings_of(x).radii.size for x in simulated)
    share = min(1, policy.most_rows / max(runs, 1))

    def kept(x: SteadyTest) -> SteadyTest:
        rows = np.flatnonzero(np.any([credible_rows(x, signal) for signal in x.measured], axis=0))
        most = (
            max(_FEWEST_SIMULATED, round(share * x.swept.size)) if x in simulated else _MOST_LINEAR
        )
        picked = np.unique(np.linspace(0, rows.size - 1, most).round().astype(int))
        rows = np.sort(rows[np.argsort(x.swept[rows], kind="stable")][picked])
        return x if rows.size == x.swept.size else x.replace(rows)

    return [kept(x) if isinstance(x, SteadyTest) else x for x in tests]


class Dataset:
    """Tests laid out for laws with the symmetry of `template`.

    Attributes:
        experiments: The tests as they were given. Those of `measurements` may be thinned.
        owner: For each slot, the index of its record.
        fold: For each slot, when it is left out: with its time series, or its stretch of a sweep.
    """

    def __init__(
        self,
        experiments: Sequence[LabTest],
        template: AnyLaw,
        policy: Policy,
        resolution: float = 1,
    ) -> None:
        self.experiments, self.policy = list(experiments), policy
        closed_form = isinstance(template, Assembly)
        self.measurements = measurements(
            thinned(experiments, policy), None, closed_form, resolution < 1
        )
        tests = [x.experiment for x in self.measurements for _ in x.runs]
        self.grid = Grid.of(
            [protocol for x in self.measurements for protocol in x.runs],
            template,
            # A first harmonic needs fewer steps than a waveform.
            resolution=[resolution / (1 if isinstance(x, Experiment) else 2) for x in tests],
            guides=[
                partial(smooth_response, x) if isinstance(x, Experiment) else None for x in tests
            ],
        )
        placements = iter(self.grid.placements)
        self.records: list[Record] = [
            record
            for x in self.measurements
            for record in self._records_of(x, list(islice(placements, len(x.runs))))
        ]
        self.rows = Rows(*map(np.concatenate, zip(*(r.rows for r in self.records), strict=True)))
        sizes = [r.rows.value.size for r in self.records]
        self._edges, self.owner = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)
        self.fold = np.concatenate(
            [
                np.arange(size) * _FOLDS // size
                if isinstance(r, SteadyRecord)
                else np.full(size, self.measurements.index(r.measurement) % _FOLDS)
                for r, size in zip(self.records, sizes, strict=True)
            ]
        )
        self._readings: dict[int, csr_array] = {}

    def _records_of(
        self, measurement: Measurement, placements: list[Placement]
    ) -> Sequence[Record]:
        x, grid = measurement.experiment, self.grid
        if isinstance(x, SteadyTest):
            return [
                SteadyRecord(measurement, signal, placements, self.policy)
                for signal in x.measured
                if credible_rows(x, signal).sum() >= FEWEST_ROWS
            ]
        assert isinstance(x, Experiment)
        nodes, folded = placements[0].nodes, grid.folded[grid.chain_of(placements[0])]
        rate = grid.motion[..., 1].ravel()[nodes]
        turns = nodes[:-1][(rate[1:] * rate[:-1] < 0) & bool(x.period)]
        return [
            SeriesRecord(measurement, signal, placements, self.policy, folded, turns)
            for signal, values in x.measured.items()
            if signal == x.observable or np.count_nonzero(np.nan_to_num(values)) >= FEWEST_ROWS
        ]

    @cached_property
    def series(self) -> dict[int, SeriesRecord]:
        """By its index, the record of each time series' stress, strain or rate."""
        pairs = enumerate(self.records)
        return {i: r for i, r in pairs if isinstance(r, SeriesRecord) and r.signal != "n1"}

    @property
    def can_be_validated(self) -> bool:
        """Whether enough is left to stand for the whole when a fold is left out."""
        has_sweep = any(isinstance(r, SteadyRecord) for r in self.records)
        return has_sweep or len(self.series) >= self.policy.fewest_to_validate

    def by_record(self, slots: np.ndarray) -> list[np.ndarray]:
        return np.split(slots, self._edges[1:-1])

    def read(self, values: np.ndarray) -> np.ndarray:
        """Slot × column, out of an array lane × node × variable × column."""
        lanes, nodes, size, columns = values.shape
        return self.reading(size) @ values.reshape(lanes * nodes * size, columns)

    def reading(self, size: int) -> csr_array:
        """The matrix from a flat trajectory with so many variables to the slots."""
        if size not in self._readings:
            parts = [
                (first + x.slots, size * x.nodes + COLUMNS[r.variable] % size, x.weights)
                for first, r in zip(self._edges, self.records, strict=False)
                for x in [r.reading()]
            ]
            slots, entries, weights = map(np.concatenate, zip(*parts, strict=True))
            shape = self._edges[-1], self.grid.motion[..., 0].size * size
            self._readings[size] = csr_array((weights, (slots, entries)), shape=shape)
        return self._readings[size]

    def observed(self, paths: np.ndarray, law: AnyLaw, directions: np.ndarray) -> np.ndarray:
        """`read` for a trajectory and its sensitivities, in the terms of each record's values."""
        seen = self.read(paths)
        for record, slots in zip(self.records, self.by_record(seen), strict=True):
            if not isinstance(record, SteadyRecord):
                continue
            if isinstance(law, Assembly) and (linear := record.linear_omega > 0).any():
                omega = record.linear_omega[linear, None]
                found = law.nudged(_NUDGE * directions).linear_moduli(omega)
                found = found.real if record.signal == "storage" else found.imag
                slots[linear] = np.c_[found[:, 0], (found[:, 1:] - found[:, :1]) / _NUDGE]
            slots[:, 1:] /= np.hypot(slots[:, 0], record.knee)[:, None]
            slots[:, 0] = np.arcsinh(slots[:, 0] / record.knee)
        return seen

    def guess(self, at_rest: np.ndarray) -> np.ndarray:
        """A free law's trajectory that follows the smoothed data, wherever there are any."""
        flat = at_rest.reshape(-1, at_rest.shape[-1]).copy()
        for record in self.series.values():
            x, time = record.series, record.placement.time
            for radius, ring in zip(record.measurement.rings.radii, record.placements, strict=True):
                if x.control == "strain":
                    flat[ring.nodes, 0] = radius * record.smooth
                    continue
                elapsed, origin = (
                    np.clip(time - x.time[0], 0, x.span),
                    record.measurement.protocols[0].origin,
                )
                motion = x.smooth_strain(elapsed) - origin, x.smooth_strain(elapsed, 1)
                flat[ring.nodes[:, None], [0, -2, -1]] = (
                    radius * np.c_[x.smooth_stress(elapsed), *motion]
                )
        return flat.reshape(at_rest.shape)
