"""Picking one law from a search: by evidence and, where misfit is not noise, by prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from ..law import Law
from .evidence import RESOLUTION, Errors, observations
from .fitting import Fit, Problem, normal_equations
from .search import Search
from .validation import MIN_EXPERIMENTS, left_out_errors

_SHORTLIST = 12
_UNPROVEN = 0.03  # with nothing to validate on, a closer fit to a real material earns little
_NOTHING = 0.05  # in χ²


@dataclass(frozen=True, eq=False)
class Choice:
    """A fit, with the search that it came from and the problem that scored it."""

    search: Search
    problem: Problem
    fit: Fit

    @property
    def errors(self) -> Errors:
        return self.problem.errors

    @cached_property
    def law(self) -> Law:
        return self.problem.space.law(self.fit.theta).pruned()

    @cached_property
    def _left_out_errors(self) -> np.ndarray:
        return left_out_errors(self.problem, self.fit)

    @property
    def left_out(self) -> float | None:
        """The mean error on experiments left out of the fit, if there are enough to leave out."""
        enough = len(self.problem.records) >= MIN_EXPERIMENTS
        return float(self._left_out_errors.mean()) if enough else None

    @property
    def typical_error(self) -> float:
        """The geometric mean of those errors, which no single failure dominates.

        Leaving out the smallest or largest amplitude tests the law beyond its data, where it
        claims nothing, so those two count half.
        """
        strains = np.array([np.abs(r.track.strain).max() for r in self.problem.records])
        ends = np.isin(np.arange(strains.size), (strains.argmin(), strains.argmax()))
        logs = np.log(np.maximum(self._left_out_errors, RESOLUTION))
        return float(np.exp(np.average(logs, weights=np.where(ends, 0.5, 1.0))))

    def under(self, errors: Errors, steps: int = 3) -> "Choice":
        """The same form scored under another error model, so that searches can be compared."""
        if errors is self.errors:
            return self
        problem = Problem(self.problem.space, self.problem.records, errors)
        fit = problem.fit(self.fit.point, self.fit.trajectory, steps=steps)
        return replace(self, problem=problem, fit=fit or self.fit._replace(score=np.inf))


def merit(choice: Choice) -> float:
    """The score and, unless the residual is pure noise, the log-likelihood of prediction too."""
    problem, fit, misfit = choice.problem, choice.fit, choice.errors.misfit
    if not misfit:
        return fit.score
    count = float(observations(problem.records).sum())
    if choice.left_out is None:
        return problem.score(fit.chi2 + count * (_UNPROVEN / misfit) ** 2, fit.point)
    return fit.score + count * float(np.log(choice.typical_error))


def choose(search: Search) -> Choice | None:
    """The physical law of best merit, polished."""
    if (best := search.best()) is None:
        return None
    shortlist = [best]
    if search.problem.errors.misfit:
        near = [*islice(search.physical(), _SHORTLIST), *search.leaders(2)]
        shortlist = {f.point.form: f for f in near}.values()
    choice = min((Choice(search, search.problem, fit) for fit in shortlist), key=merit)
    fit = _without_vestiges(search.problem, choice.fit)
    polished = search.problem.fit(fit.point, fit.trajectory, tolerance=1e-6)
    if polished is None or not search.is_physical(polished):
        return choice
    return replace(choice, fit=polished._replace(score=min(polished.score, choice.fit.score)))


def _without_vestiges(problem: Problem, fit: Fit) -> Fit:
    """Drop the terms that a family brings along although the data have driven them to nothing."""
    used = np.flatnonzero(fit.theta[: problem.space.count])
    linear = problem.linearise(fit.theta, np.diag(fit.theta)[:, used], fit.trajectory)
    if linear is None:
        return fit
    theta = fit.theta.copy()
    theta[used[np.diag(normal_equations(linear, problem.real)[0]) < _NOTHING]] = 0
    if np.count_nonzero(theta[used]) in (0, used.size):
        return fit
    return problem.fit(problem.space.free_point(theta), fit.trajectory) or fit
