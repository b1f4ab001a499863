"""The search over terms: fit what is proposed, look around the leaders, and repeat."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from ..law import Law
from ..law.families import Family
from .checks import Inspection, inspect
from .coordinates import Form, Point, coupled_states
from .dataset import Dataset
from .evidence import Errors
from .least_squares import FitResult, least_squares
from .objective import Objective
from .proposals import Proposal, family_starts, neighbours

_MAX_ROUNDS = 7
_FITS_A_ROUND = 10


class Search:
    """The laws fitted so far to some data, with the error model that their best supports."""

    def __init__(self, objective: Objective, fewest_states: int = 0) -> None:
        self.objective, self.policy, self._fewest_states = (
            objective,
            objective.policy,
            fewest_states,
        )
        self.fits: dict[Form, FitResult] = {}
        self._tried: set[Form] = set()
        self._explored: set[Form] = set()
        self._inspections: dict[bytes, tuple[Inspection, bool]] = {}

    def _inspected(self, fit: FitResult) -> tuple[Inspection, bool]:
        if (key := fit.theta.tobytes()) not in self._inspections:
            found = inspect(self.objective.space, fit.theta, fit.trajectory, thorough=False)
            excused = not found.cautions or self.misfit(fit) < self.policy.close_fit
            self._inspections[key] = found, found.passed and excused
        return self._inspections[key]

    def inspection(self, fit: FitResult) -> Inspection:
        return self._inspected(fit)[0]

    def is_physical(self, fit: FitResult) -> bool:
        """Whether it passes the checks, and needs no caution unless it fits closely."""
        return self._inspected(fit)[1]

    def reject(self, law: Law) -> None:
        """Forget every fit that has all the terms of this law."""
        space = self.objective.space
        terms = [i for i in space.entries(law.recipe()) if i < space.count]
        self.fits = {form: fit for form, fit in self.fits.items() if not fit.theta[terms].all()}

    def misfit(self, fit: FitResult) -> float:
        return Errors.of(self.objective.records, fit.response).misfit

    def ranked(self) -> list[FitResult]:
        """Every fit, best first."""
        return sorted(self.fits.values(), key=lambda fit: fit.score)

    def physical(self) -> Iterator[FitResult]:
        return filter(self.is_physical, self.ranked())

    def best(self) -> FitResult | None:
        return next(self.physical(), None)

    def leaders(self, keep: int = 1) -> list[FitResult]:
        """The best physical laws of each size."""
        by_size = groupby(sorted(self.ranked(), key=_size), _size)
        return [fit for _, fits in by_size for fit in islice(filter(self.is_physical, fits), keep)]

    def families(self) -> list[FitResult]:
        """The fits of unaltered families, best first."""
        return [fit for fit in self.ranked() if fit.point.form.family and not fit.point.form.free]

    def attempt(self, point: Point, guess: np.ndarray | None = None, steps: int = 30) -> None:
        """Fit from `point`, giving up early unless it could lead the laws of its size."""
        self._tried.add(point.form)
        bar = 1.3 * self._chi2_to_beat(point.form.size) + self.policy.window
        if point.form.family and not point.form.free:  # each is reported, however poor
            bar = self.fits[point.form].chi2 if point.form in self.fits else np.inf
        self._keep(least_squares(self.objective, point, guess, hopeless=bar, steps=steps))

    def _chi2_to_beat(self, size: int) -> float:
        """The least χ² of the physical laws that are no longer than `size`."""
        fits = sorted((f for f in self.fits.values() if _size(f) <= size), key=lambda f: f.chi2)
        return next((fit.chi2 for fit in fits if self.is_physical(fit)), np.inf)

    def _keep(self, fit: FitResult) -> None:
        if fit.ok and (
            fit.point.form not in self.fits or fit.score < self.fits[fit.point.form].score
        ):
            self.fits[fit.point.form] = fit

    def add_families(self, families: Sequence[Family], spread: int = 1) -> None:
        """Fit each family from several starts, simplest first, so that it can inherit values."""
        for family in families:
            size = len(family.parameters)
            relatives = self.families()[:1] if size > 2 else []
            for start in family_starts(
                self.objective.space, family, relatives, spread * (size > 2)
            ):
                self.attempt(start)

    def add(self, points: Iterable[Point]) -> None:
        for point in points:
            if point.form not in self.fits and self.admits(point):
                self.attempt(point, steps=12)

    def _contenders(self) -> list[FitResult]:
        return [*self.ranked()[:16], *self.leaders(2), *self.families()]

    def on_finer_grid(self, factor: int) -> "Search":
        """The same search, carried on with `factor` times the steps."""
        old = self.objective
        data = Dataset(old.data.experiments, old.space.template, self.policy, factor)
        finer = Search(Objective(old.space, data, old.errors))
        finer.add(fit.point for fit in self._contenders())
        finer.explore()
        return finer

    def reweigh(self, errors: Errors) -> None:
        """Adopt another error model, and refit the laws that matter under it."""
        kept = self._contenders()
        self.objective = Objective(self.objective.space, self.objective.data, errors)
        self.fits, self._tried = {}, set()
        # What the leaders want added depends on the weights, so they are explored again.
        forms = [fit.point.form for fit in kept]
        self._explored &= set(forms) - set(forms[:3])
        for fit in {fit.point.form: fit for fit in kept}.values():
            self.attempt(fit.point, fit.trajectory)

    def _settle_errors(self) -> None:
        """Reweigh until the error model is the one that the best law's residuals support."""
        records = self.objective.records
        for _ in range(3):
            if (best := self.best()) is None:
                return
            old, new = self.objective.errors, Errors.of(records, best.response)
            # Scores do not depend on the size of a misfit, only on how it weighs the experiments.
            change = np.log(new.weights(records) / old.weights(records))
            close = np.ptp(change) < 0.2 and abs(change.mean()) < (0.7 if new.misfit else 0.1)
            if close and bool(new.misfit) == bool(old.misfit):
                return
            self.reweigh(new)

    def explore(self) -> None:
        """Fit the neighbours of the leading laws until none of them is new."""
        for _ in range(_MAX_ROUNDS):
            self._settle_errors()
            centres = [*islice(self.physical(), 2), *self.ranked()[:1]]
            if self.objective.errors.misfit:  # no law is right, and the good ones lie far apart
                centres += sorted(self.leaders(), key=lambda fit: fit.score)[:4]
            centres += self.families()[:1]
            fresh = {f.point.form: f for f in centres if f.point.form not in self._explored}
            if not fresh:
                return
            self._explored |= set(fresh)
            self.pursue(p for fit in fresh.values() for p in neighbours(self.objective, fit))
        self._settle_errors()

    def admits(self, point: Point) -> bool:
        """Whether the point is short enough, and has the states that this search is about."""
        space = self.objective.space
        return (
            0 < point.form.size <= space.largest
            and coupled_states(space, point) >= self._fewest_states
        )

    def pursue(self, proposals: Iterable[Proposal]) -> None:
        """Fit the most promising proposals: near and far ones, overall and of each size."""
        space, best = self.objective.space, self.best()
        new: dict[Form, Proposal] = {}
        for proposal in sorted(proposals, key=lambda proposal: proposal.expected):
            form = proposal.point.form
            if form not in self._tried and form not in new and self.admits(proposal.point):
                new[form] = proposal
        bar, limit = (
            (best.score + self.policy.window, _size(best) + 2) if best else (np.inf, space.largest)
        )
        chosen: list[Form] = []
        for near in (True, False):
            forms = [form for form, proposal in new.items() if proposal.near == near]
            chosen += [form for form in forms if new[form].expected < bar][:_FITS_A_ROUND]
            chosen += {form.size: form for form in reversed(forms) if form.size <= limit}.values()
        for form in dict.fromkeys(chosen):
            self.attempt(new[form].point, new[form].guess)


def _size(fit: FitResult) -> int:
    return fit.point.form.size
