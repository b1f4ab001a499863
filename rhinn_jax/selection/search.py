"""The search over terms: fit what is proposed, look around the leaders, and repeat."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from ..law.families import Family
from .checks import Checks
from .evidence import Errors, penalty
from .fitting import Fit, Problem
from .proposals import MAX_TERMS, Proposal, family_starts, neighbours
from .space import Form, Point

WINDOW = 30.0  # in score: a law this close to the best is fitted to the end
_MAX_ROUNDS = 8
_FITS_A_ROUND = 36
_TERMS_A_STATE = 3


class Search:
    """The laws fitted so far to one problem, with the error model that their best supports."""

    def __init__(self, problem: Problem, fewest_states: int = 0) -> None:
        self.problem, self._fewest_states = problem, fewest_states
        self.checks = Checks(problem)
        self.fits: dict[Form, Fit] = {}
        self.largest = MAX_TERMS + _TERMS_A_STATE * len(problem.space.template.states)
        self._tried: set[Form] = set()
        self._explored: set[Form] = set()
        self._physical: dict[bytes, bool] = {}

    def is_physical(self, fit: Fit) -> bool:
        key = fit.theta.tobytes()
        if key not in self._physical:
            self._physical[key] = all(c.passed for c in self.checks(fit.theta, fit.trajectory))
        return self._physical[key]

    def ranked(self) -> list[Fit]:
        """Every fit, best first."""
        return sorted(self.fits.values(), key=lambda fit: fit.score)

    def physical(self) -> Iterator[Fit]:
        return filter(self.is_physical, self.ranked())

    def best(self) -> Fit | None:
        return next(self.physical(), None)

    def leaders(self, keep: int = 1) -> list[Fit]:
        """The best physical laws of each size."""
        by_size = groupby(sorted(self.ranked(), key=_size), _size)
        return [fit for _, fits in by_size for fit in islice(filter(self.is_physical, fits), keep)]

    def families(self) -> list[Fit]:
        """The fits of unaltered families, best first."""
        return [fit for fit in self.ranked() if fit.point.form.family and not fit.point.form.free]

    def attempt(self, point: Point, guess: np.ndarray | None = None, steps: int = 30) -> None:
        """Fit from `point`, giving up early unless it could lead the laws of its size."""
        self._tried.add(point.form)
        rivals = [
            f.score
            for f in self.fits.values()
            if _size(f) <= point.form.size and self._physical.get(f.theta.tobytes(), True)
        ]
        bar = min(rivals, default=np.inf) * 1.1 + WINDOW - penalty(self.problem.space, point)
        if point.form.family and not point.form.free:  # each is reported, however poor
            bar = self.fits[point.form].chi2 if point.form in self.fits else np.inf
        self._keep(self.problem.fit(point, guess, hopeless=bar, steps=steps))

    def _keep(self, fit: Fit | None) -> None:
        if fit and (fit.point.form not in self.fits or fit.score < self.fits[fit.point.form].score):
            self.fits[fit.point.form] = fit

    def add_families(self, families: Sequence[Family], spread: int = 1) -> None:
        """Fit each family from several starts, simplest first, so that it can inherit values."""
        for family in families:
            size = len(family.parameters)
            relatives = self.families()[:1] if size > 2 else []
            for start in family_starts(self.problem.space, family, relatives, spread * (size > 2)):
                self.attempt(start)

    def add(self, points: Iterable[Point]) -> None:
        for point in points:
            if point.form not in self.fits:
                self.attempt(point, steps=12)

    def reweigh(self, errors: Errors) -> None:
        """Adopt another error model, and refit the laws that matter under it."""
        kept = [*self.ranked()[:16], *self.leaders(), *self.families()]
        self.problem = Problem(self.problem.space, self.problem.records, errors)
        self.fits, self._tried, self._explored = {}, set(), set()
        for fit in {fit.point.form: fit for fit in kept}.values():
            self.attempt(fit.point, fit.trajectory)

    def _settle_errors(self) -> bool:
        """Reweigh if the best law's residuals call for it, and say whether they did."""
        if (best := self.best()) is None:
            return False
        records = self.problem.records
        errors = Errors.of(records, best.stress)
        change = np.log(errors.weights(records) / self.problem.errors.weights(records))
        if np.abs(change).max() < 0.1 and bool(errors.misfit) == bool(self.problem.errors.misfit):
            return False
        self.reweigh(errors)
        return True

    def explore(self, rounds: int = _MAX_ROUNDS, reweigh: bool = True) -> None:
        """Fit the neighbours of the leading laws until none of them is new."""
        for _ in range(rounds):
            for _ in range(3):
                if not (reweigh and self._settle_errors()):
                    break
            centres = [*islice(self.physical(), 2), *self.ranked()[:1], *self.families()[:1]]
            fresh = {f.point.form: f for f in centres if f.point.form not in self._explored}
            if not fresh:
                return
            self._explored |= set(fresh)
            found = [
                (p, f) for f in fresh.values() for p in neighbours(self.problem, f, self.largest)
            ]
            self.pursue(found)

    def pursue(self, found: Iterable[tuple[Proposal, Fit]], most: int = _FITS_A_ROUND) -> None:
        """Fit the most promising proposals overall, and the most promising of each size."""
        new: dict[Form, tuple[Proposal, Fit]] = {}
        for proposal, centre in sorted(found, key=lambda pair: pair[0].expected):
            states = self.problem.space.felt_states(self.problem.space.theta(proposal.point))
            if (
                proposal.point.form not in self._tried
                and states is not None
                and states >= self._fewest_states
            ):
                new.setdefault(proposal.point.form, (proposal, centre))
        best = self.best()
        bar, limit = (best.score + WINDOW, _size(best) + 2) if best else (np.inf, self.largest)
        chosen = [form for form, (p, _) in new.items() if p.expected < bar][: most * 2 // 3]
        for size in range(1, limit + 1):
            chosen += islice((form for form in new if form.size == size), 1)
        for form in islice(dict.fromkeys(chosen), most):
            proposal, centre = new[form]
            self.attempt(proposal.point, centre.trajectory)


def _size(fit: Fit) -> int:
    return fit.point.form.size
