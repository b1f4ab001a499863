"""Picking one law from a search: by evidence and, where misfit is not noise, by prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from ..law import AnyLaw
from .checks import Caution
from .consensus import consensus
from .coordinates import TermPoint
from .evidence import Errors, observations
from .least_squares import FitResult, least_squares
from .objective import Objective
from .policy import Policy
from .search import Search
from .validation import left_out_errors, smooth_errors, transfer_error

_LUCKIEST = 0.9  # of its error in the fit: about the least that a test has when it is left out


@dataclass(frozen=True, eq=False)
class Choice:
    """A fit, with the search that it came from and the objective that scored it."""

    search: Search
    objective: Objective
    fit: FitResult
    unpolished: "Choice | None" = None  # whose left-out errors stand for this one's

    @classmethod
    def of(cls, search: Search, fit: FitResult) -> "Choice":
        return cls(search, search.objective, fit)

    @property
    def errors(self) -> Errors:
        return self.objective.errors

    @property
    def policy(self) -> Policy:
        return self.objective.policy

    @property
    def misfit(self) -> float:
        """This law's own, where `errors` has that of the best in its search."""
        return self.search.misfit(self.fit)

    @property
    def is_patchwork(self) -> bool:
        """So many freely picked terms can fit to noise, and still stand in for something else."""
        return self.fit.point.form.picked >= self.policy.patchwork

    @property
    def template(self) -> AnyLaw:
        return self.fit.point.template

    @property
    def law(self) -> AnyLaw:
        return self.fit.point.law

    @property
    def size(self) -> int:
        return self.fit.point.form.size

    @cached_property
    def transfer_error(self) -> float | None:
        return transfer_error(self.objective, self.fit)

    @cached_property
    def left_out_errors(self) -> np.ndarray:
        """For each record."""
        if self.unpolished and self.unpolished.objective is self.objective:
            return self.unpolished.left_out_errors
        return left_out_errors(self.objective, self.fit, self.search.validation_steps)

    @property
    def can_be_validated(self) -> bool:
        return self.objective.data.can_be_validated

    @property
    def left_out(self) -> float | None:
        """The mean error on experiments left out of the fit, if there are enough to leave out."""
        return float(self.left_out_errors.mean()) if self.can_be_validated else None

    @property
    def typical_error(self) -> float:
        """`typical` of the errors on experiments left out."""
        return self.typical(self.left_out_errors)

    def typical(self, errors: np.ndarray) -> float:
        """The geometric mean of the records' errors, which no single failure dominates.

        Leaving out the smallest or largest amplitude tests the law beyond its data, where it
        claims nothing, so those two count half.
        """
        series = self.objective.data.series
        ordered = sorted(series, key=lambda index: np.ptp(series[index].series.strain))
        ends = np.isin(np.arange(errors.size), ordered[:1] + ordered[-1:])
        logs = np.log(np.maximum(errors, self.policy.resolution))
        return float(np.exp(np.average(logs, weights=np.where(ends, 0.5, 1.0))))

    @property
    def is_unproven(self) -> bool:
        """Whether it is an approximation whose closeness left-out tests do not bear out."""
        if not self.can_be_validated:
            return bool(self.errors.misfit) or self.is_patchwork
        bar = max(self.policy.unproven, self.policy.overfit * self.misfit)
        return bool(self.errors.misfit) and self.typical_error > bar

    def under(self, errors: Errors, steps: int = 3, tolerance: float = 0.05) -> "Choice":
        """The same form scored under another error model, so that searches can be compared."""
        if errors is self.errors:
            return self
        old = self.objective
        objective = Objective(old.space, old.data, errors, old.artefacts)
        fit = least_squares(
            objective, self.fit.point, self.fit.guess, steps=steps, tolerance=tolerance
        )
        fit = fit if fit.ok else self.fit._replace(score=np.inf)
        return replace(self, objective=objective, fit=fit)


def merit(choice: Choice) -> float:
    """The score and, unless the residual is pure noise, the log-likelihood of prediction too."""
    if not choice.errors.misfit or not choice.can_be_validated:
        return choice.fit.score
    return _merit_with(choice, choice.typical_error)


def _merit_with(choice: Choice, error: float) -> float:
    return choice.fit.score + float(observations(choice.objective.records).sum() * np.log(error))


def _of_most_merit(choices: Sequence[Choice]) -> Choice:
    """Leaving tests out is dear, and is spared if a law would lose even with its fitted errors."""
    best = choices[0]
    for other in choices[1:]:
        fitted = smooth_errors(other.objective.records, other.fit.response)
        if _merit_with(other, other.typical(_LUCKIEST * fitted)) < merit(best):
            best = min(best, other, key=merit)
    return best


def beats(challenger: Choice, holder: Choice, share: float) -> bool:
    """Whether it has the better evidence, and leaves at most that share of the left-out error."""
    errors = min((challenger.errors, holder.errors), key=lambda x: x.misfit)
    challenger, holder = challenger.under(errors), holder.under(errors)
    if merit(challenger) >= merit(holder):
        return False
    return not holder.can_be_validated or challenger.typical_error < share * holder.typical_error


def choose(search: Search) -> Choice | None:
    """The physical law that the evidence favours, polished, or `None` if no law is physical."""
    if (best := search.best()) is None:
        return None
    choice = Choice.of(search, best)
    if choice.can_be_validated and choice.errors.misfit:
        choice = _of_most_merit([replace(choice, fit=x) for x in search.shortlist() or [best]])
    choice = _as_the_data_demand(choice)
    if choice.is_unproven:
        choice = replace(choice, fit=consensus(search, search.inspection(choice.fit).cautions))
    allowed = set(search.inspection(choice.fit).cautions)
    tolerance, steps = (1e-3, 15) if choice.errors.misfit else (1e-6, 40)
    for fit in (_without_negligible_terms(search.objective, choice.fit), choice.fit):
        polished = least_squares(
            search.objective, fit.point, fit.guess, tolerance=tolerance, steps=steps
        )
        if (
            polished.ok
            and (found := search.inspection(polished)).passed
            and allowed >= {*found.cautions}
        ):
            polished = polished._replace(score=min(polished.score, choice.fit.score))
            same = choice.errors.misfit and fit is choice.fit
            return replace(choice, fit=polished, unpolished=choice if same else None)
    return choice


def _as_the_data_demand(choice: Choice) -> Choice:
    """Give up a caution that the data can do without, or accept a flow curve that they demand."""
    search, policy = choice.search, choice.policy
    if search.inspection(choice.fit).cautions:
        near = takewhile(lambda fit: fit.score < choice.fit.score + policy.demand, search.ranked())
        clean = (f for f in near if search.is_physical(f) and not search.inspection(f).cautions)
        return replace(choice, fit=next(clean, choice.fit))
    bar = policy.demand_ratio * choice.misfit
    for fit in takewhile(lambda fit: search.misfit(fit) < bar, search.ranked()):
        found = search.inspection(fit)
        if found.passed and found.cautions == (Caution.FALLING_FLOW_CURVE,):
            return replace(choice, fit=fit)
    return choice


def _without_negligible_terms(objective: Objective, fit: FitResult) -> FitResult:
    """Drop the terms that a family brings along although the data have driven them to nothing."""
    if not isinstance(fit.point, TermPoint):
        return fit
    space, theta = fit.point.space, fit.point.theta.copy()
    used = np.flatnonzero(theta[: space.count])
    linear = objective.residuals(fit.point.template, np.diag(theta)[:, used], fit.guess)
    negligible = used[np.sum(linear.jacobian**2, axis=0) < objective.policy.negligible]
    theta[np.setdiff1d(negligible, space.drivers(theta))] = 0
    if not linear.ok or np.count_nonzero(theta[used]) in (0, used.size):
        return fit
    pruned = least_squares(objective, TermPoint.free(space, theta), fit.guess)
    return pruned if pruned.chi2 < fit.chi2 + 1 else fit
