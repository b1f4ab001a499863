"""What a fit minimises: the weighted residuals of a law, run through the measured protocols."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..law import AnyLaw, Law
from ..rheometer.grid import Solution, solver_for
from .dataset import Dataset
from .evidence import Errors
from .nuisance import unknowns_of
from .points import LawSpace, Point


class Residuals(NamedTuple):
    """A law's weighted residuals, and their derivatives along some directions in its numbers."""

    value: np.ndarray  # row
    jacobian: np.ndarray  # row × direction
    response: np.ndarray  # slot × (value, directions): what the instrument would have shown
    solution: Solution
    offsets: np.ndarray  # of each record, beyond the mean that folding removes

    @property
    def ok(self) -> bool:
        return bool(self.solution.converged.all())


class Objective:
    """The data, weighted by an error model, and a space of laws to fit to them.

    Attributes:
        fold: For each row of the residuals, the fold of validation that leaves it out.
    """

    def __init__(self, space: LawSpace, data: Dataset, errors: Errors) -> None:
        self.space, self.data, self.errors = space, data, errors
        self.records, self.policy = data.records, data.policy
        self.solver = solver_for(space.template, data.grid)
        self.expected_chi2 = errors.expected_chi2(self.records)
        self._unknowns = list(unknowns_of(data, space.template, self.solver.size))
        self._slots = slots = np.flatnonzero(data.rows.diagonal)
        weights = errors.weights(self.records)[data.owner[slots]]
        self._diagonal, self._upper, self._value = (weights * x[slots] for x in data.rows)
        self._next = np.where(self._upper == 0, slots, slots + 1)
        folds = data.by_record(data.fold)
        priors = [np.full(x.offset.size, folds[x.record][0]) for x in self._unknowns]
        self.fold = np.concatenate([data.fold[slots], *priors])

    @cached_property
    def guess(self) -> np.ndarray | None:
        is_free = isinstance(self.space.template, Law)
        return self.data.guess(self.solver.at_rest()) if is_free else None

    def score(self, chi2: float, point: Point) -> float:
        """−2 ln likelihood plus the penalty. The size of a misfit is fitted to each law anew."""
        if self.errors.misfit:
            chi2 = self.expected_chi2 * (1 + float(np.log(max(chi2 / self.expected_chi2, 1e-9))))
        return chi2 + point.penalty(bool(self.errors.misfit))

    def _rows(
        self, seen: np.ndarray, rows: np.ndarray | slice = np.s_[:], first: int = 0
    ) -> np.ndarray:
        """Those rows of the weighted response, out of an array slot × column from slot `first`."""
        here, following = (seen[x[rows] - first] for x in (self._slots, self._next))
        return self._diagonal[rows, None] * here + self._upper[rows, None] * following

    def _misses(self, seen: np.ndarray, rows: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        table = self._rows(seen, rows)
        table[:, 0] -= self._value[rows]
        return table

    def residuals(
        self, law: AnyLaw, directions: np.ndarray, guess: np.ndarray | None = None, **effort: int
    ) -> Residuals:
        """Run a law with the space's template. `effort` is as in `GridSolver.solve`."""
        data, offsets = self.data, np.zeros(len(self.records))
        table = seen = np.zeros((0, 0))

        def fit_unknowns(solution: Solution) -> Solution:
            nonlocal table, seen
            paths = np.concatenate([solution.trajectory[..., None], solution.sensitivity], axis=-1)
            seen, priors = data.observed(paths, law, directions), []
            transfer = data.read(solution.transfer) if self._unknowns else seen
            for x, (slots, rows) in zip(self._unknowns, self._reach, strict=True):
                moved = transfer[slots] @ x.start * (self._chain[slots] == x.chain)[:, None]
                moved = np.nan_to_num(moved) + np.outer(data.owner[slots] == x.record, x.offset)
                z = -_ridge(self._rows(moved, rows, slots.start), self._misses(seen, rows))
                seen[slots] += moved @ z
                lanes = data.grid.chain == x.chain
                paths[lanes] += solution.transfer[lanes] @ (x.start @ z)
                offsets[x.record] = x.offset @ z[:, 0]
                priors.append(z)
            table = np.concatenate([self._misses(seen), *priors])
            return replace(solution, trajectory=paths[..., 0], sensitivity=paths[..., 1:])

        guess = self.guess if guess is None else guess
        solution = self.solver.solve(law, directions, guess, adjust=fit_unknowns, **effort)
        return Residuals(table[:, 0], table[:, 1:], seen, solution, offsets)

    @cached_property
    def _reach(self) -> list[tuple[slice, np.ndarray]]:
        """For each record with unknowns, a span with all of its chain's slots, and their rows."""
        masks = (self._chain == x.chain for x in self._unknowns)
        return [
            (slice(x.argmax(), x.size - x[::-1].argmax()), np.flatnonzero(x[self._slots]))
            for x in masks
        ]

    @cached_property
    def _chain(self) -> np.ndarray:
        """For each slot, the chain of its time series, or −1."""
        chains = np.full(len(self.records), -1)
        for index, record in self.data.series.items():
            chains[index] = self.data.grid.chain_of(record.placement)
        return chains[self.data.owner]


def _ridge(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The z that minimises |design z − target|² + |z|², for each column of `targets`."""
    finite = np.clip(np.nan_to_num(design), -1e100, 1e100)  # a law that diverges fails later
    left, values, right = np.linalg.svd(finite, full_matrices=False)
    return right.T * (values / (1 + values**2)) @ (left.T @ targets)
