"""What solving a law on a grid gives, and how that is read off as responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Signal
from ...law.symmetry import ODD
from ..protocol import has_settled
from ..response import Response, Sample, Status
from ..stability import MAX_GROWTH
from .layout import Grid

NORMAL_STRESS = "N1 of the law"  # no state can have this name
COLUMNS = {"stress": 0, "n1": 1, "strain": -2, "rate": -1}  # of a trajectory


@dataclass(frozen=True)
class Solution:
    """The variables are the stress, then others, and last the strain and rate if they are needed.

    The others are a free law's states, or an assembly's N1 and broken share.
    """

    trajectory: np.ndarray  # lane × node × variable
    sensitivity: np.ndarray  # lane × node × variable × direction
    transfer: np.ndarray  # lane × node × variable × variable: the response to the chain's start
    monodromy: np.ndarray  # chain × ...: that of a cycle's end, as one or more square matrices
    converged: np.ndarray  # for each chain
    work: float = 0.0  # in about the seconds that it takes, from a count of the calls
    # If the solver starts from something other than a trajectory: that, and its sensitivity.
    starts: tuple[np.ndarray, np.ndarray] | None = None

    def guess(self, step: np.ndarray | None = None) -> np.ndarray:
        """What to start the solver from for this law, or for one a `step` along the directions."""
        value, slopes = self.starts or (self.trajectory, self.sensitivity)
        return value.copy() if step is None else value + slopes @ step


def responses(
    grid: Grid,
    trajectory: np.ndarray,
    converged: np.ndarray,
    growth: np.ndarray | float,
    others: Sequence[tuple[str | None, int]],
) -> list[Response]:
    """The trajectory at each protocol's samples. A chain that failed is NaN throughout.

    Args:
        others: The name and the parity of each variable after the stress. One is a state unless
            its name is `NORMAL_STRESS`, or `None` to leave it out.
    """
    if trajectory.shape[-1] == 1 + len(others):
        trajectory = np.concatenate([trajectory, grid.motion], axis=-1)
    status = np.select(
        [~converged, np.greater(growth, MAX_GROWTH)], [Status.DIVERGED, Status.UNSTABLE]
    )
    nodes = np.where(status[grid.chain, None, None], np.nan, trajectory)
    nodes = nodes.reshape(-1, trajectory.shape[-1])
    for stage, placement in grid.steady_flows:
        signals, chain = placement.at_samples(nodes)[:, [-2, -1, 0]].T, grid.chain_of(placement)
        if status[chain] == Status.OK and not has_settled(stage, Sample(0, *signals)):
            status[chain] = Status.UNSETTLED
    parities, found = np.array([ODD, *(parity for _, parity in others), ODD, ODD]), []
    for protocol, placement in zip(grid.protocols, grid.placements, strict=True):
        values, outcome = placement.at_samples(nodes), status[grid.chain_of(placement)]
        if grid.imposes_stress:
            values[:, -1] = placement.of("rate").at_samples(nodes[:, -1])
        if protocol.period is None:
            values[:, -2] -= nodes[placement.firsts[0], -2]
        else:
            values = np.where(placement.sign[:, None] < 0, parities * values, values)
        stress, *hidden, strain, rate = (values * np.nan if outcome else values).T
        signals = Sample(protocol.time, strain + protocol.origin, rate, stress)
        states = {name: x for (name, _), x in zip(others, hidden, strict=True) if name}
        n1 = states.pop(NORMAL_STRESS, None)
        found.append(Response(*signals, states, outcome, Sample(*(x[-1] for x in signals)), n1))
    return found


def sensitivity_at_samples(
    grid: Grid, solution: Solution, index: int, signal: Signal
) -> np.ndarray:
    """Sample × direction, for one signal of the protocol with that index."""
    placement, slopes = grid.placements[index].of(signal), solution.sensitivity
    nodes = slopes.reshape(-1, *slopes.shape[2:])[:, COLUMNS[signal]]
    values = placement.at_samples(nodes)
    if signal == "strain" and grid.protocols[index].period is None:
        values -= nodes[placement.firsts[0]]
    return values if signal == "n1" else placement.sign[:, None] * values


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows in batches of that size. The last row is repeated to fill the last batch."""
    if spare := -len(rows) % size:
        rows = np.concatenate([rows, np.repeat(rows[-1:], spare, axis=0)])
    return [rows[first : first + size] for first in range(0, len(rows), size)]
