"""Solving an assembly on a grid, from the host."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from ...law import Assembly
from ...law.symmetry import EVEN
from ..response import Response
from ..stability import growth_of
from .bdf import Step
from .layout import Grid
from .modal import SIGNALS, TENSOR, as_state
from .sharing import LANES
from .shooting import VARIABLES, Shooting
from .solution import NORMAL_STRESS, Solution, responses
from .spacing import STEPS

_ATTEMPTS, _SHOTS = 8, 8
_NUDGE = 1e-7
_WORK = {False: 0.016, True: 0.026}  # seconds for a call, by whether the modes are coupled
_BLOCKS = 1.3  # of directions, in a usual fit


class ModalSolver:
    """Solves any assembly on one grid. It has the methods of `GridSolver`."""

    size = VARIABLES

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        stressed = Step(*grid.steps.swapaxes(0, 1)).stressed.any(axis=1)
        self._coupled = np.bincount(grid.chain, stressed, len(grid.chains)) > 0
        self._cyclic = np.array([chain.cyclic for chain in grid.chains], bool)

    def solve(
        self,
        law: Assembly,
        directions: np.ndarray | None = None,
        guess: np.ndarray | None = None,
        *,
        adjust: Callable[[Solution], Solution] = lambda solution: solution,
        attempts: int = _ATTEMPTS,
        shots: int = _SHOTS,
    ) -> Solution:
        """The trajectory, and its derivatives along `directions`: parameter × mode × direction.

        Args:
            guess: The state at which each cycle starts, from an earlier `Solution`.
            attempts, shots: A cycle may be run twice for each, until it closes.
        """
        grid, numbers = self.grid, law.numbers()
        directions = np.zeros((*numbers.shape, 0)) if directions is None else directions
        shape = len(grid.chains), TENSOR + law.structures + SIGNALS, numbers.shape[1]
        starts = np.zeros((*shape, 1 + directions.shape[-1]))
        if guess is not None and guess.shape == shape:
            starts[self._cyclic, ..., 0] = np.nan_to_num(guess[self._cyclic])
        paths = np.zeros((grid.chain.size, STEPS + 1, VARIABLES, starts.shape[-1]))
        paths[..., -2:, 0] = grid.motion
        radius = np.zeros(len(grid.chains))
        converged, work = np.ones(len(grid.chains), bool), 0.2 * _WORK[False]
        with jax.enable_x64(), jax.default_device("cpu"), np.errstate(all="ignore"):
            self._load(law, directions, starts)
            for coupled in np.unique(self._coupled).tolist():
                chains = np.flatnonzero(self._coupled == coupled)
                shooting = Shooting(grid, chains, law, directions, starts, coupled)
                converged[chains], radius[chains] = shooting.run(paths, 2 * (attempts + shots))
                work += _WORK[coupled] * shooting.calls
        converged &= (
            np.bincount(grid.chain, ~np.isfinite(paths[..., 0, 0]).all(axis=1), radius.size) == 0
        )
        transfer = np.broadcast_to(0.0, (*paths.shape[:3], VARIABLES))
        restart = starts[..., 0], starts[..., 1:]
        solution = Solution(
            paths[..., 0],
            paths[..., 1:],
            transfer,
            radius[:, None, None],
            converged,
            work,
            restart,
        )
        return replace(adjust(solution), converged=converged)

    def _load(self, law: Assembly, directions: np.ndarray, starts: np.ndarray) -> None:
        """Fill in the start of each chain that is no cycle."""
        for start, chain in zip(starts, self.grid.chains, strict=True):
            _, strain, rate, stress = chain.before
            if not chain.cyclic:
                start[-SIGNALS:, :, 0] = np.array([stress, strain, rate])[:, None]
            if stress and not chain.cyclic:
                tensor = as_state(law.nudged(_NUDGE * directions).loaded(stress, rate))
                tensor = np.array(np.broadcast_arrays(*tensor, start[0].T)[:-1]).transpose(0, 2, 1)
                start[:TENSOR, :, 0] = tensor[..., 0]
                start[:TENSOR, :, 1:] = (tensor[..., 1:] - tensor[..., :1]) / _NUDGE

    def sharers(self, modes: int) -> int:
        """About how many laws with so many modes fit into one call, if each has its own thread."""
        loads = [
            np.sum(self._coupled[self.grid.chain[lanes]] == coupled) * size / LANES[coupled]
            for lanes in self.grid.generations
            for coupled, size in ((True, _BLOCKS), (False, _BLOCKS * max(modes, 1)))
        ]
        return round(np.sum(np.ceil(loads)) / np.sum(loads)) if any(loads) else 1

    def growth(self, solution: Solution) -> np.ndarray:
        return growth_of(solution.monodromy, self.grid.folded) * self._cyclic

    def run(self, law: Assembly) -> list[Response]:
        return self.responses(law, self.solve(law))

    def responses(self, law: Assembly, solution: Solution) -> list[Response]:
        others = [(NORMAL_STRESS, EVEN), (next(iter(law.states), None), EVEN)]
        growth = self.growth(solution)
        return responses(self.grid, solution.trajectory, solution.converged, growth, others)
