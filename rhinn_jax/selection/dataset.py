"""All the measurements of a fit on one grid, and what the instrument sees of a trajectory."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ..data import Experiment
from ..law import Law
from ..rheometer import Grid, measurements
from .compression import Rows, compress
from .policy import Policy
from .records import Record, smooth_response

_COLUMNS = {"stress": 0, "strain": -2, "rate": -1}  # of a trajectory


class Dataset:
    """Experiments laid out for laws with the symmetry of `template`.

    Attributes:
        owner: For each node, the index of the record that it belongs to, or −1 in a history.
    """

    def __init__(
        self, experiments: Sequence[Experiment], template: Law, policy: Policy, resolution: int = 1
    ) -> None:
        self.policy, self.resolution = policy, resolution
        self.measurements = measurements(experiments)
        self.grid = grid = Grid.of(
            [x.protocol for x in self.measurements],
            template,
            resolution=resolution,
            guides=[partial(smooth_response, x) for x in experiments],
        )
        self.records = [
            Record(
                x,
                placement.of(x.experiment.observable),
                grid.folded[grid.chain_of(placement)],
                policy,
            )
            for x, placement in zip(self.measurements, grid.placements, strict=True)
        ]
        self._nodes = np.arange(grid.motion[..., 0].size)
        self.owner = np.full(self._nodes.size, -1)
        self._column, self._origin = np.zeros_like(self.owner), np.full_like(self.owner, -1)
        for index, record in enumerate(self.records):
            nodes, observable = record.placement.nodes, record.experiment.observable
            self.owner[nodes], self._column[nodes] = index, _COLUMNS[observable]
            if observable == "strain" and not record.cyclic:  # counted from the test's start
                self._origin[nodes] = record.placement.firsts[0]

    @property
    def experiments(self) -> list[Experiment]:
        return [x.experiment for x in self.measurements]

    def observed(self, values: np.ndarray) -> np.ndarray:
        """The measured signal at each node, out of an array lane × node × variable × ..."""
        flat = values.reshape(self._nodes.size, *values.shape[2:])
        if not self.grid.imposes_stress:
            return flat[:, 0]
        seen, counted = flat[self._nodes, self._column], self._origin >= 0
        seen[counted] -= flat[self._origin[counted], -2]
        return seen

    @cached_property
    def rows(self) -> Rows:
        """The samples of all records, compressed onto the nodes."""
        parts = ((r.placement.left, r.placement.share, r.values) for r in self.records)
        return compress(*map(np.concatenate, zip(*parts, strict=True)), self._nodes.size)

    def guess(self, at_rest: np.ndarray) -> np.ndarray:
        """A trajectory that follows the smoothed data, wherever there are any."""
        flat = at_rest.reshape(self._nodes.size, -1).copy()
        for record in self.records:
            x, nodes = record.experiment, record.placement.nodes
            if x.control == "strain":
                flat[nodes, 0] = record.smooth
                continue
            elapsed = np.clip(record.placement.time - x.time[0], 0, x.span)
            flat[nodes, 0], flat[nodes, -1] = x.smooth_stress(elapsed), x.smooth_strain(elapsed, 1)
            flat[nodes, -2] = x.smooth_strain(elapsed) - record.measurement.protocol.origin
        return flat.reshape(at_rest.shape)
