"""What a fit minimises: the weighted residuals of a law, run through the measured protocols."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..rheometer.grid import GridSolver, Solution
from .coordinates import Point
from .dataset import Dataset
from .evidence import Errors, penalty
from .nuisance import unknowns_of
from .space import Space


class Residuals(NamedTuple):
    """A law's weighted residuals, and their derivatives along some directions in its numbers."""

    value: np.ndarray  # row
    jacobian: np.ndarray  # row × direction
    solution: Solution
    offsets: np.ndarray  # of each record, beyond the mean that folding removes

    @property
    def ok(self) -> bool:
        return bool(self.solution.converged.all())


class Objective:
    """The data, weighted by an error model, and a space of laws to fit to them.

    Attributes:
        owner: The index of the record to which each row of the residuals belongs.
    """

    def __init__(self, space: Space, data: Dataset, errors: Errors) -> None:
        self.space, self.data, self.errors = space, data, errors
        self.records, self.policy = data.records, data.policy
        self.solver = GridSolver(space.template, data.grid)
        self.expected_chi2 = errors.expected_chi2(self.records)
        self._unknowns = list(unknowns_of(data, space.template, self.solver.size))
        self._nodes = nodes = np.flatnonzero(data.rows.diagonal)
        weights = errors.weights(self.records)[data.owner[nodes]]
        self._diagonal, self._upper, self._value = (weights * x[nodes] for x in data.rows)
        self._next = np.where(self._upper == 0, nodes, nodes + 1)
        priors = [np.full(x.offset.size, x.record) for x in self._unknowns]
        self.owner = np.concatenate([data.owner[nodes], *priors])

    @cached_property
    def guess(self) -> np.ndarray:
        return self.data.guess(self.solver.at_rest())

    def score(self, chi2: float, point: Point) -> float:
        """−2 ln likelihood plus the penalty. The size of a misfit is fitted to each law anew."""
        if self.errors.misfit:
            chi2 = self.expected_chi2 * (1 + float(np.log(max(chi2 / self.expected_chi2, 1e-9))))
        return chi2 + penalty(self.space, point)

    def _rows(self, values: np.ndarray) -> np.ndarray:
        """The weighted response, out of an array lane × node × variable × column."""
        seen = self.data.observed(values)
        return self._diagonal[:, None] * seen[self._nodes] + self._upper[:, None] * seen[self._next]

    def residuals(
        self,
        theta: np.ndarray,
        directions: np.ndarray,
        guess: np.ndarray | None = None,
        **effort: int,
    ) -> Residuals:
        """Run the law with the numbers `theta`. `effort` is as in `GridSolver.solve`."""
        offsets, table = np.zeros(len(self.records)), np.zeros((0, 0))
        owner = self.owner[: self._nodes.size]

        def fit_unknowns(solution: Solution) -> Solution:
            nonlocal table
            paths = np.concatenate([solution.trajectory[..., None], solution.sensitivity], axis=-1)
            table, priors = self._rows(paths), []
            table[:, 0] -= self._value
            if not self._unknowns:
                return solution
            transfer = self._rows(solution.transfer)
            chains = self.data.grid.chain
            for x in self._unknowns:
                rows = chains[self._nodes // paths.shape[1]] == x.chain
                level = (self._diagonal + self._upper)[rows] * (owner[rows] == x.record)
                design = np.nan_to_num(transfer[rows] @ x.start + np.outer(level, x.offset))
                z = -_ridge(design, table[rows])
                table[rows] += design @ z
                paths[chains == x.chain] += solution.transfer[chains == x.chain] @ (x.start @ z)
                offsets[x.record] = x.offset @ z[:, 0]
                priors.append(z)
            table = np.concatenate([table, *priors])
            return solution._replace(trajectory=paths[..., 0], sensitivity=paths[..., 1:])

        guess = self.guess if guess is None else guess
        solution = self.solver.solve(theta, directions, guess, adjust=fit_unknowns, **effort)
        return Residuals(table[:, 0], table[:, 1:], solution, offsets)

    def response(self, residuals: Residuals) -> np.ndarray:
        """What the instrument would have shown, at each node."""
        return (
            self.data.observed(residuals.solution.trajectory) + residuals.offsets[self.data.owner]
        )


def _ridge(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The z that minimises |design z − target|² + |z|², for each column of `targets`."""
    left, values, right = np.linalg.svd(np.clip(design, -1e100, 1e100), full_matrices=False)
    return right.T * (values / (1 + values**2)) @ (left.T @ targets)
