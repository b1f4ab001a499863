"""Running a free law's programs from the host, until every chain has converged."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from ...law import Law
from ...law.symmetry import ODD, state_parities
from ..response import Response
from ..stability import growth_of
from . import bdf
from .layout import Grid
from .linking import link
from .solution import Solution, batches, responses

_LANES, _MARCHING_LANES, _DIRECTIONS = 12, 32, 12  # in one call of a program; more take several
_TOLERANCE = 2e-3  # on the last Newton step, whose square is the error that remains
_ATTEMPTS, _SHOTS = 8, 12  # Newton steps on the whole trajectory, and then on the start alone
_PASS_WORK, _MARCH_WORK = 1.2e-3, 2.0  # seconds for a call and a variable; a march, in such calls
_RUNAWAY = 1e4  # growth over the Newton steps, from which they do not recover


class GridSolver:
    """Solves on one grid every law that has the template's terms."""

    def __init__(self, template: Law, grid: Grid) -> None:
        self.grid, self.template = grid, template
        self._linearise = bdf.compiled(bdf.linearise, template)
        self._march = bdf.compiled(bdf.march, template)
        self._count = count = 1 + len(template.states)
        self.size = count + 2 * grid.imposes_stress  # the number of variables
        parities = state_parities(template) or [1] * (count - 1)
        self._parity = np.array([ODD, *parities, ODD, ODD])[: self.size]
        self._others = list(zip(template.states, parities, strict=True))
        self._in_pascal = np.array([unit != "1" for unit in ("Pa", *template.state_units)])
        initial = np.asarray(template.initial, float)
        self._starts = np.array(
            [[x.before.stress, *initial, x.before.strain, x.before.rate] for x in grid.chains]
        )
        self._first = np.array([chain.first for chain in grid.chains])
        self._cyclic = np.array([chain.cyclic for chain in grid.chains])
        self._batches = batches(grid.steps, _LANES)

    def at_rest(self) -> np.ndarray:
        """A trajectory with the imposed motion and no response, as a first guess."""
        guess = np.zeros((*self.grid.motion.shape[:2], self._count + 2))
        guess[...] = self._starts[self.grid.chain, None]
        guess[..., -2:] = np.nan_to_num(self.grid.motion)
        return guess[..., : self.size].copy()

    def solve(
        self,
        law: Law,
        directions: np.ndarray | None = None,
        guess: np.ndarray | None = None,
        *,
        attempts: int = _ATTEMPTS,
        shots: int = _SHOTS,
        adjust: Callable[[Solution], Solution] = lambda solution: solution,
    ) -> Solution:
        """The trajectory, and its derivatives along each column of `directions` in its numbers.

        Args:
            guess: A trajectory to start from.
            attempts: How many Newton steps to take on the whole trajectory.
            shots: How many times to march, if those do not converge.
            adjust: Applied after every step, for a caller that chooses where chains start.
        """
        theta = law.numbers()
        directions = np.zeros((theta.size, 0)) if directions is None else directions
        guess = self.at_rest() if guess is None else guess
        with jax.enable_x64(), jax.default_device("cpu"), np.errstate(all="ignore"):
            now, solution, first_size, passes = guess, None, None, 0.0
            for _ in range(attempts):
                solution = self._step(theta, directions[:, :_DIRECTIONS], now, adjust)
                passes += 1
                size = np.abs(solution.trajectory[..., 0]).max()
                first_size = size if first_size is None else first_size
                if solution.converged.all() or not size <= _RUNAWAY * first_size:
                    break
                now = solution.trajectory
            starts = np.where(
                self._cyclic[:, None], guess[self._first, 0], self._starts[:, : self.size]
            )
            for shot in range(shots):
                if solution is not None and solution.converged.all():
                    break
                kept = solution.converged if solution else np.zeros(len(starts), bool)
                marched = self._marched(theta, starts, ~kept)[..., : self.size]
                now = np.where(kept[self.grid.chain, None, None], now, marched)
                solution = self._step(theta, directions[:, :_DIRECTIONS], now, adjust)
                passes += 1 + _MARCH_WORK * len(self.grid.generations) / len(self._batches)
                aimed = solution.trajectory[self._first, 0]
                if not np.isfinite(aimed[~solution.converged]).all(axis=1).any():
                    break
                # Full steps can hop to and fro across a kink for ever.
                starts = starts + (1.0 if shot < 3 or shot % 2 else 0.5) * (aimed - starts)
            assert solution is not None
            if directions.shape[1] > _DIRECTIONS and solution.converged.any():
                solution = self._step(theta, directions, now, adjust)
                passes += directions.shape[1] / _DIRECTIONS
        return replace(solution, work=passes * len(self._batches) * _PASS_WORK * self.size)

    def _step(
        self,
        theta: np.ndarray,
        directions: np.ndarray,
        guess: np.ndarray,
        adjust: Callable[[Solution], Solution],
    ) -> Solution:
        """One Newton step."""
        count, size = directions.shape[1], self.size
        padded = np.zeros((theta.size, _DIRECTIONS * max(1, -(-count // _DIRECTIONS))))
        padded[:, :count] = directions
        guesses, blocks = batches(guess, _LANES), []
        for block in np.split(padded, padded.shape[1] // _DIRECTIONS, axis=1):
            parts = [
                self._linearise(theta, block, *x) for x in zip(self._batches, guesses, strict=True)
            ]
            blocks.append(np.concatenate(parts)[: len(guess), ..., bool(blocks) * (size + 1) :])
        columns = (np.concatenate(blocks, axis=-1) if blocks[1:] else blocks[0])[
            ..., : size + 1 + count
        ]
        changes, monodromy = link(self.grid, columns, guess, self._starts[:, :size], self._parity)
        transfer, step, sensitivity = (
            changes[..., :size],
            changes[..., size],
            changes[..., size + 1 :],
        )
        solution = adjust(Solution(guess + step, sensitivity, transfer, monodromy, self._cyclic))
        return replace(solution, converged=self._is_small(solution.trajectory, guess))

    def _is_small(self, trajectory: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """For each chain, whether the step from `guess` is within the tolerance."""
        chain, count = self.grid.chain, self._count
        sizes, steps = np.abs(trajectory), np.abs(trajectory - guess)
        largest = np.zeros((len(self._first), self.size))
        np.maximum.at(largest, chain, sizes.max(axis=1))
        allowed = largest[:, :count] + 1e-2 * np.where(self._in_pascal, largest[:, :1], 1.0)
        small = (steps[..., :count].max(axis=1) <= _TOLERANCE * allowed[chain]).all(axis=1)
        if self.size > count:  # a rate can be huge within a jump, so it is judged node by node
            widths, rate = self.grid.widths, sizes[:, 1:, -1]
            mean = ((widths * rate).sum(axis=1) + 1e-6 * sizes[..., -2].max(axis=1)) / widths.sum(
                axis=1
            )
            small &= (steps[:, 1:, -1] <= _TOLERANCE * (rate + mean[:, None])).all(axis=1)
        return np.bincount(chain, ~(small & np.isfinite(largest[chain]).all(axis=1))) == 0

    def _marched(self, theta: np.ndarray, starts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """All variables, strain and rate included, along the wanted chains from these starts."""
        grid = self.grid
        trajectory = np.zeros((*grid.motion.shape[:2], self._count + 2))
        trajectory[self._first, 0, -2:] = grid.motion[self._first, 0]
        trajectory[self._first, 0, : starts.shape[1]] = starts
        for depth, generation in enumerate(grid.generations):
            if (lanes := generation[wanted[grid.chain[generation]]]).size:
                start = trajectory[grid.parent[lanes], -1] if depth else trajectory[lanes, 0]
                inputs = (batches(x, _MARCHING_LANES) for x in (grid.steps[lanes], start))
                parts = [self._march(theta, *x) for x in zip(*inputs, strict=True)]
                trajectory[lanes] = np.concatenate(parts)[: lanes.size]
        return trajectory

    def run(self, law: Law) -> list[Response]:
        """The response to each protocol, by the surest way and with no derivatives."""
        if self._cyclic.any():
            return self.responses(law, self.solve(law))
        with jax.enable_x64(), jax.default_device("cpu"):
            trajectory = self._marched(law.numbers(), self._starts, ~self._cyclic)
        failures = np.bincount(self.grid.chain, ~np.isfinite(trajectory).all(axis=(1, 2)))
        return responses(self.grid, trajectory, failures == 0, 0.0, self._others)

    def growth(self, solution: Solution) -> np.ndarray:
        """For each cycle, the factor by which a disturbance can grow in half a period."""
        return growth_of(solution.monodromy, self.grid.folded) * self._cyclic

    def responses(self, law: Law, solution: Solution) -> list[Response]:
        """A solution at each protocol's samples."""
        growth = self.growth(solution)
        return responses(self.grid, solution.trajectory, solution.converged, growth, self._others)
