"""What a fit minimises: the weighted residuals of a law, run through the measured protocols."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..law import AnyLaw, Law
from ..rheometer.grid import Solution, solver_for
from .dataset import Dataset
from .evidence import Errors
from .instrument import IDEAL, Artefacts, Instrument, Readings
from .nuisance import unknowns_of
from .points import LawSpace, Point


class Residuals(NamedTuple):
    """A law's weighted residuals, and their derivatives along some directions in its numbers."""

    value: np.ndarray  # row
    jacobian: np.ndarray  # row × direction
    response: np.ndarray  # slot × (value, directions): what the instrument would have shown
    solution: Solution
    offsets: np.ndarray  # of each record, beyond the mean that folding removes
    artefacts: np.ndarray  # unknown of the `Instrument` × (value, directions)

    @property
    def ok(self) -> bool:
        return bool(self.solution.converged.all())


class Objective:
    """The data, weighted by an error model, and a space of laws to fit through an instrument."""

    def __init__(
        self, space: LawSpace, data: Dataset, errors: Errors, artefacts: Artefacts = IDEAL
    ) -> None:
        self.space, self.data, self.errors = space, data, errors
        self.records, self.policy = data.records, data.policy
        self.solver = solver_for(space.template, data.grid)
        self.expected_chi2 = errors.expected_chi2(self.records)
        self._unknowns = list(unknowns_of(data, space.template, self.solver.size))
        self._slots = slots = np.flatnonzero(data.rows.diagonal)
        weights = errors.weights(self.records)[data.owner[slots]]
        self._diagonal, self._upper, self._value = (weights * x[slots] for x in data.rows)
        self._next = np.where(self._upper == 0, slots, slots + 1)
        self._allow(artefacts)

    def _allow(self, artefacts: Artefacts) -> None:
        self.artefacts, self._instrument = artefacts, Instrument(self.data, artefacts)
        self.penalty = self.policy.artefact_penalty * artefacts.size
        if artefacts.size:  # Occam's factor. A gain on all is free, since the law takes it up
            smooth = np.concatenate([getattr(x, "smooth", x.values) for x in self.records])
            effects = self._rows(self._instrument.effects(smooth))
            common = self._rows(self._instrument.proportional(smooth)[:, None])
            effects -= common @ np.linalg.lstsq(common, effects)[0]
            self.penalty += float(np.log1p(np.linalg.svd(effects, compute_uv=False) ** 2).sum())

    def through(self, artefacts: Artefacts) -> "Objective":
        """The same, with those artefacts instead."""
        (other := copy(self))._allow(artefacts)
        return other

    def readings(self, unknowns: np.ndarray) -> Readings:
        return self._instrument.readings(unknowns)

    def rows_without(self, slots: np.ndarray) -> np.ndarray:
        """Which rows of the residuals still count if those slots are left out."""
        gone = np.array([*(x.all() for x in self.data.by_record(slots)), False])
        priors = [np.full(x.offset.size, gone[x.record]) for x in self._unknowns]
        return ~np.concatenate([slots[self._slots], *priors, gone[self._instrument.records]])

    @property
    def blank_chi2(self) -> float:
        """Of a response that is zero throughout."""
        return float(self._value @ self._value)

    def matrices(
        self, response: np.ndarray, without: np.ndarray | None = None
    ) -> tuple[csr_array, np.ndarray, np.ndarray]:
        """W, v and E of an assembly's residuals W (y + E z) − v, for y near that `response`.

        Each offset and artefact z has a prior of unit width. Slots `without` get rows of zeros.
        """
        counts = np.ones(self._slots.size) if without is None else ~without[self._slots]
        places = np.tile(np.arange(counts.size), 2), np.r_[self._slots, self._next]
        entries = np.r_[counts * self._diagonal, counts * self._upper]
        offsets = [np.outer(self.data.owner == x.record, x.offset) for x in self._unknowns]
        effects = np.column_stack([*offsets, self._instrument.effects(response)])
        weights = csr_array((entries, places), shape=(counts.size, response.size))
        return weights, counts * self._value, effects

    @cached_property
    def guess(self) -> np.ndarray | None:
        is_free = isinstance(self.space.template, Law)
        return self.data.guess(self.solver.at_rest()) if is_free else None

    def score(self, chi2: float, point: Point) -> float:
        """−2 ln likelihood plus the penalties, of the law and of the artefacts."""
        chi2 = score_of(chi2, self.expected_chi2, self.errors)
        return chi2 + point.penalty(bool(self.errors.misfit)) + self.penalty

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
                z = -ridge(self._rows(moved, rows, slots.start)) @ self._misses(seen, rows)
                seen[slots] += moved @ z
                lanes = data.grid.chain == x.chain
                paths[lanes] += solution.transfer[lanes] @ (x.start @ z)
                offsets[x.record] = x.offset @ z[:, 0]
                priors.append(z)
            table = np.concatenate([self._misses(seen), *priors])
            return replace(solution, trajectory=paths[..., 0], sensitivity=paths[..., 1:])

        guess = self.guess if guess is None else guess
        solution = self.solver.solve(law, directions, guess, adjust=fit_unknowns, **effort)
        return self.shown(Residuals(table[:, 0], table[:, 1:], seen, solution, offsets, table[:0]))

    def shown(self, ideal: Residuals) -> Residuals:
        """Residuals that were found with no artefacts, once this objective's have been fitted."""
        if not self.artefacts.size:
            return ideal
        seen, effects = ideal.response.copy(), self._instrument.effects(ideal.response[:, 0])
        solve = -ridge(self._rows(effects))
        seen[:, 1:] *= self._instrument.factors(solve @ self._misses(seen[:, :1])[:, 0])[:, None]
        z = solve @ self._misses(seen)
        seen += effects @ z
        priors = np.c_[ideal.value, ideal.jacobian][self._slots.size :]
        table = np.concatenate([self._misses(seen), priors, z])
        return ideal._replace(value=table[:, 0], jacobian=table[:, 1:], response=seen, artefacts=z)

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


def score_of(chi2: float, expected: float, errors: Errors) -> float:
    """−2 ln likelihood. The size of a misfit is fitted to each law anew."""
    return expected * (1 + float(np.log(max(chi2 / expected, 1e-9)))) if errors.misfit else chi2


def ridge(design: np.ndarray) -> np.ndarray:
    """The matrix that takes a target to the z that minimises |design z − target|² + |z|²."""
    finite = np.clip(np.nan_to_num(design), -1e100, 1e100)  # a law that diverges fails later
    left, values, right = np.linalg.svd(finite, full_matrices=False)
    return right.T * (values / (1 + values**2)) @ left.T
