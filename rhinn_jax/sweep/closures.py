"""A sweep over the architecture of a closure: one program, mapped over seeds, depths and widths."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from ..ado.network import Network
from ..closure import Host, Problem, Schedule, train
from ..closure.training import DEFAULT_SCHEDULE
from ..data import LabTest
from ..files import PathLike, write_csv
from ..law import Assembly
from ..rheometer.grid.solution import batches
from ..selection.dataset import Dataset
from ..selection.host import on_host
from ..selection.steady_records import SteadyRecord
from .grid import Grid

TABLE = "closures.csv"
_BATCH = 4  # networks that are trained at once
_HELD_OUT_FOLDS = 1, 4


class ClosureRow(NamedTuple):
    """One network's result. An error that could not be measured is NaN.

    Attributes:
        parameters: The weights and biases of the fluidity and the viscosity together.
        rae_training, rae_held_out: The simulated law's mean relative error, with the noise of time
            series smoothed away.
    """

    depth: int
    width: int
    seed: int
    parameters: int
    rae_training: float
    rae_held_out: float


@on_host
def run_closures(
    tests: Sequence[LabTest],
    out: PathLike,
    grid: Grid,
    schedule: Schedule = DEFAULT_SCHEDULE,
    *,
    held_out: Sequence[LabTest] = (),
    law: Assembly | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[ClosureRow]:
    """Train a closure of each depth, width and seed of the grid, and write `closures.csv`.

    Args:
        held_out: Tests on which to judge them. By default, a third of the time series and of the
            rows of each steady test.
        law: The assembly in which they are trained. By default, as in `Host.of`.

    Returns:
        A row for each network.
    """
    host = Host.of([*tests, *held_out], law)
    data = host.objective.data
    without = _held_out(data, len(tests))
    problem, largest = Problem.of(*host, without), (max(grid.depths), max(grid.widths))
    members = sorted(set(product(grid.depths, grid.widths, grid.seeds)))

    @eqx.filter_jit
    def responses(problem: Problem, batch: Array) -> tuple[Array, Array]:
        def one(member: Array) -> tuple[Array, Array]:
            closures = host.closures(
                jax.random.key(member[2]), *largest, used=(member[0], member[1])
            )
            trained, _ = train(problem, closures, schedule)
            return trained.response, trained.chi2

        return jax.vmap(one)(batch)

    inputs, rows = [len(x.inputs) for x in host.closures(jax.random.key(0)).values()], []
    for batch in batches(np.array(members), min(_BATCH, len(members))):
        progress(f"{len(rows)} of {len(members)} networks done")
        found = jax.device_get(responses(problem, jax.device_put(batch)))
        for member, response, chi2 in zip(members[len(rows) :], *found, strict=False):
            size = sum(Network(*member[:2]).size(count) - 1 for count in inputs)  # with no offset
            training, unseen = (
                _error(data, response, x) if chi2 < np.inf else math.nan
                for x in (~without, without)
            )
            rows.append(ClosureRow(member[0], member[1], member[2], size, training, unseen))
    cells = [["" if math.isnan(x) else f"{x:.6g}" for x in row] for row in rows]
    write_csv(Path(out, TABLE), list(ClosureRow._fields), cells)
    return rows


def _held_out(data: Dataset, training: int) -> np.ndarray:
    """For each slot. The tests after the first `training` were named."""
    if training < len(data.measurements):
        named = [data.measurements.index(x.measurement) >= training for x in data.records]
        return np.array(named)[data.owner]
    return np.isin(data.fold, _HELD_OUT_FOLDS) & data.can_be_validated


def _error(data: Dataset, response: np.ndarray, counts: np.ndarray) -> float:
    """Over the records that have such slots. A time series counts as a whole."""
    triples = zip(data.records, data.by_record(response), data.by_record(counts), strict=True)
    errors = [
        np.fmin(np.abs(x - r.values)[own], 1).mean() if isinstance(r, SteadyRecord) else r.error(x)
        for r, x, own in triples
        if own.any()
    ]
    return float(np.mean(errors)) if errors else math.nan


def by_architecture(rows: Sequence[ClosureRow]) -> list[ClosureRow]:
    """One row for each depth and width, with the median errors over its seeds."""
    groups: dict[tuple[int, int], list[ClosureRow]] = {}
    for row in rows:
        groups.setdefault(row[:2], []).append(row)
    medians = (
        np.median(np.nan_to_num([x[4:] for x in same], nan=np.inf), axis=0)
        for same in groups.values()
    )
    return [
        ClosureRow(*same[0][:4], *x.tolist())
        for same, x in zip(groups.values(), medians, strict=True)
    ]
