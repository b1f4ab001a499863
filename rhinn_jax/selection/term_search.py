"""The search over free terms: fit what is proposed, look around the leaders, and repeat."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ..data import LabTest
from ..law.families import Family
from .coordinates import TermForm, TermPoint
from .dataset import Dataset
from .equation_error import by_equation_error
from .evidence import Errors
from .least_squares import FitResult, least_squares
from .objective import Objective
from .proposals import Proposal, family_starts, neighbours, smoothed_derivatives
from .search import Search
from .space import Space

_MAX_ROUNDS = 7
_FITS_A_ROUND = 10
_SHORTLIST = 12
_HOPELESS = 30.0  # times the least χ²: no finer grid makes up for that much
_RUNAWAY = 30.0  # times the χ² of a law that does not respond at all


class TermSearch(Search):
    """A search in which every law has at least `fewest_states` hidden states."""

    validation_steps = 20

    def __init__(self, objective: Objective, fewest_states: int = 0, share: float = 1.0) -> None:
        super().__init__(objective, share)
        assert isinstance(objective.space, Space)
        self.space, self._fewest_states = objective.space, fewest_states
        self._tried: set[TermForm] = set()

    @classmethod
    def over(cls, space: Space, tests: Sequence[LabTest], share: float = 1.0) -> "TermSearch":
        data = Dataset(tests, space.template, space.policy)
        return cls(Objective(space, data, Errors.first_guess(data.records)), share=share)

    def _excuses_cautions(self, fit: FitResult) -> bool:
        """In free terms they are an artefact of extrapolation, unless the fit is close."""
        return self.misfit(fit) < self.policy.close_fit

    def shortlist(self) -> list[FitResult]:
        fits = (*islice(self.physical(), _SHORTLIST), *self.leaders(2))
        near = [*{fit.point.form: fit for fit in fits}.values()]
        # Each is refitted several times, which may take a third of the effort.
        cost = self.validation_steps * np.mean([x.work / (1 + x.stats.trials) for x in near]) * 2
        return near[: max(3, int(self.effort / 3 / cost))]

    def reject(self, fit: FitResult) -> None:
        """Forget every fit that has all the terms of this one."""
        terms = np.flatnonzero(fit.point.theta[: self.space.count])
        self.fits = {form: x for form, x in self.fits.items() if not x.point.theta[terms].all()}

    def attempt(self, point: TermPoint, guess: np.ndarray | None = None, steps: int = 30) -> None:
        """Fit from `point`, giving up early unless it could lead the laws of its size."""
        self._tried.add(point.form)
        if self.is_exhausted and self.fits and not point.form.classical:
            return
        bar = 1.3 * self._chi2_to_beat(point.form.size) + self.policy.window
        if point.form.classical:  # each is reported, however poor
            bar = self.fits[point.form].chi2 if point.form in self.fits else np.inf
        worst = _RUNAWAY * self.objective.blank_chi2 if self.fits else np.inf
        self.keep(
            least_squares(self.objective, point, guess, hopeless=bar, worst=worst, steps=steps)
        )

    def _chi2_to_beat(self, size: int) -> float:
        """The least χ² of the physical laws that are no longer than `size`."""
        fits = (fit for form, fit in self.fits.items() if form.size <= size)
        ordered = sorted(fits, key=lambda fit: fit.chi2)
        return next((fit.chi2 for fit in ordered if self.is_physical(fit)), np.inf)

    def add_families(self, families: Sequence[Family], spread: int = 1) -> None:
        """Fit each family from several starts, simplest first, so that it can inherit values."""
        series = [x.series for x in self.objective.data.series.values()]
        stressed = any(x.control == "stress" for x in series) and not self.space.template.states
        signals = [smoothed_derivatives([x]) for x in series if stressed]
        for family in families:
            size = len(family.parameters)
            relatives = self.families()[:1] if size > 2 else []
            starts = [*family_starts(self.space, family, relatives, spread * (size > 2))]
            if signals:  # in place of a relative's values, at which the strain may run away
                typical = next(family_starts(self.space, family, (), 0))
                starts[: len(relatives)] = [by_equation_error(typical, signals)]
            for start in starts if self.policy.allows(size, 0) else ():
                if self.spent < self.effort / 2 or start.form not in self._tried:
                    self.attempt(start)

    def _try_simpler_families(self) -> None:
        """Restart those that the best family contains from its values, in case they had stalled."""
        families = self.families()
        for fit in families[1:]:
            family, best = fit.point.form.family, families[0].point.form.family
            if {*family.parameters} < {*best.parameters}:
                self.attempt(next(family_starts(self.space, family, families[:1], 0)), steps=8)

    def add(self, points: Iterable[TermPoint]) -> None:
        for point in points:
            if point.form not in self.fits and self.admits(point):
                self.attempt(point, steps=12)

    def _contenders(self) -> list[FitResult]:
        return [*self.ranked()[:16], *self.leaders(2), *self.families()]

    def on_finer_grid(self, factor: int) -> "TermSearch":
        """The same search, carried on with `factor` times the steps."""
        old = self.objective
        data = Dataset(old.data.experiments, self.space.template, self.policy, factor)
        finer = TermSearch(Objective(self.space, data, old.errors, old.artefacts), share=0.3)
        fits = {fit.point.form: fit for fit in self._contenders()}.values()
        bar = _HOPELESS * self._chi2_to_beat(self.space.largest)
        finer.add(fit.point for fit in fits if fit.chi2 < bar)
        finer.explore()
        for fit in self.families():  # each is reported, however poor
            if fit.chi2 >= bar:
                finer.keep(least_squares(finer.objective, fit.point, steps=0))
        return finer

    def _refit(self) -> None:
        kept = {fit.point.form: fit for fit in self._contenders()}
        self.fits, self._tried = {}, set()
        # What the leaders want added depends on the weights, so they are explored again.
        self._explored &= set(kept) - set(islice(kept, 3))
        for fit in kept.values():
            if self.is_exhausted:
                self.keep(least_squares(self.objective, fit.point, fit.guess, steps=0))
            else:
                self.attempt(fit.point, fit.guess)

    def explore(self) -> None:
        """Fit the neighbours of the leading laws until none of them is new."""
        for _ in range(_MAX_ROUNDS):
            self._settle_errors()
            centres = [*islice(self.physical(), 2), *self.ranked()[:1]]
            if self.objective.errors.misfit:  # no law is right, and the good ones lie far apart
                centres += sorted(self.leaders(), key=lambda fit: fit.score)[:4]
            centres += self.families()[:1]
            fresh = {f.point.form: f for f in centres if f.point.form not in self._explored}
            if not fresh or self.is_exhausted:
                break
            self._explored |= set(fresh)
            self.pursue(p for fit in fresh.values() for p in neighbours(self.objective, fit))
        self._try_simpler_families()
        self._settle_errors()

    def admits(self, point: TermPoint) -> bool:
        """Whether the point is short enough, and has the states that this search is about."""
        size = point.form.size
        nonlinear = point.nonlinear_size if size > self.policy.max_nonlinear_size else 0
        short = size <= self.space.largest and self.policy.allows(size, nonlinear)
        return short and point.coupled_states >= self._fewest_states

    def pursue(self, proposals: Iterable[Proposal]) -> None:
        """Fit the most promising proposals: near and far ones, overall and of each size."""
        new: dict[TermForm, Proposal] = {}
        for proposal in sorted(proposals, key=lambda proposal: proposal.expected):
            form = proposal.point.form
            if form not in self._tried and form not in new and self.admits(proposal.point):
                new[form] = proposal
        bar, limit = np.inf, self.space.largest
        if best := self.best():
            bar, limit = best.score + self.policy.window, best.point.form.size + 2
        chosen: list[TermForm] = []
        for near in (True, False):
            forms = [form for form, proposal in new.items() if proposal.near == near]
            chosen += [form for form in forms if new[form].expected < bar][:_FITS_A_ROUND]
            chosen += {form.size: form for form in reversed(forms) if form.size <= limit}.values()
        for form in dict.fromkeys(chosen):
            self.attempt(new[form].point, new[form].guess)
