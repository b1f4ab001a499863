"""Picking one law from a search: by evidence and, where misfit is not noise, by prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from ..law import Law
from .evidence import RESOLUTION, TERM_PENALTY, Errors, observations, penalty
from .fitting import Fit, Problem, normal_equations
from .probes import Cycle, Probes
from .search import WINDOW, Search
from .validation import MIN_EXPERIMENTS, left_out_errors, smooth_errors

_SHORTLIST = 12
_PATCHWORK = 5
_UNPROVEN = 0.03  # relative error
_TEMPERATURE = 20.0  # of the weights on plausible laws, in the units of a score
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

    @property
    def misfit(self) -> float:
        """This law's own, where `errors` has that of the best in its search."""
        return Errors.of(self.problem.records, self.fit.stress).misfit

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
        strains = np.array([record.amplitude for record in self.problem.records])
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


def is_patchwork(fit: Fit) -> bool:
    """So many freely picked terms can fit to noise and still be standing in for something else."""
    return len(fit.point.form.free) >= _PATCHWORK


def merit(choice: Choice) -> float:
    """The score and, unless the residual is pure noise, the log-likelihood of prediction too."""
    if not choice.errors.misfit or choice.left_out is None:
        return choice.fit.score
    count = observations(choice.problem.records).sum()
    return choice.fit.score + float(count * np.log(choice.typical_error))


def _consensus(search: Search) -> Choice:
    """With nothing to validate on: the plausible law that the others contradict least.

    Many laws fit two waveforms and part ways between them. A very close fit earns little here,
    and high powers, which can switch on unseen between the amplitudes, pay double.
    """
    problem, scales = search.problem, search.problem.space.scales
    count = observations(problem.records).sum()

    def doubt(choice: Choice) -> float:
        error = smooth_errors(problem, choice.fit.stress).mean()
        steep = sum(max(term.numbers, default=0) >= 2 for term in choice.law.terms)
        cost = penalty(problem.space, choice.fit.point) + TERM_PENALTY * steep
        return float(count * np.log(error**2 + _UNPROVEN**2) + cost)

    choices = sorted((Choice(search, problem, fit) for fit in search.ranked()), key=doubt)
    choices = list(islice((x for x in choices if search.is_physical(x.fit)), 2 * _SHORTLIST))
    smallest = min(scales.strain / 10, *(record.amplitude for record in problem.records))
    amplitudes = np.geomspace(smallest, scales.strain, 6)[1:-1]
    probes = Probes(problem, [Cycle(amplitude, scales.omega) for amplitude in amplitudes])
    runs = [(x, out.stress) for x in choices if (out := probes.run(x.fit.theta))]
    if not runs:
        return choices[0]
    excess = np.array([doubt(x) - doubt(runs[0][0]) for x, _ in runs])
    apart = np.array([[probes.difference(a - b, b).mean() for _, b in runs] for _, a in runs])
    dissent = apart @ np.exp(-excess / _TEMPERATURE)
    return runs[int(np.argmin(np.where(excess < WINDOW, dissent, np.inf)))][0]


def choose(search: Search) -> Choice | None:
    """The physical law that the evidence favours, polished."""
    if (best := search.best()) is None:
        return None
    choice = Choice(search, search.problem, best)
    if len(search.problem.records) < MIN_EXPERIMENTS:
        if choice.errors.misfit or is_patchwork(best):
            choice = _consensus(search)
    elif choice.errors.misfit:
        near = {
            f.point.form: f for f in (*islice(search.physical(), _SHORTLIST), *search.leaders(2))
        }
        choice = min((replace(choice, fit=fit) for fit in near.values()), key=merit)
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
    vestiges = used[np.diag(normal_equations(linear, problem.real)[0]) < _NOTHING]
    theta[np.setdiff1d(vestiges, problem.space.anchors(theta))] = 0
    if np.count_nonzero(theta[used]) in (0, used.size):
        return fit
    pruned = problem.fit(problem.space.free_point(theta), fit.trajectory)
    return pruned if pruned and pruned.chi2 < fit.chi2 + 1 else fit
