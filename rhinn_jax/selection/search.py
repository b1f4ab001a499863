"""What every search keeps: the laws fitted so far, their checks, and the error model."""

import abc
from collections.abc import Callable, Iterator
from itertools import groupby, islice

import numpy as np

from .artefacts import Forecasts
from .checks import Inspection, inspect
from .evidence import Errors
from .least_squares import FitResult
from .objective import Objective
from .points import Form, Point

_SIZES_BELOW, _SIZES_ABOVE = 3, 2


class Search(abc.ABC):
    """The laws fitted so far to some data, with the error model that their best supports.

    Args:
        share: Of the policy's effort, after which it tries no new law.

    Attributes:
        on_fit: Called after each fit, to show progress.
    """

    validation_steps: int  # of a refit that leaves a fold out

    def __init__(self, objective: Objective, share: float = 1.0) -> None:
        self.objective, self.policy = objective, objective.policy
        self.effort, self.spent = share * self.policy.effort, 0.0
        self.fits: dict[Form, FitResult] = {}
        self.on_fit: Callable[[], None] = lambda: None
        self._explored: set[Form] = set()
        self._inspections: dict[Point, tuple[Inspection, bool]] = {}
        self._screened: set[tuple[Form, bool]] = set()

    @abc.abstractmethod
    def explore(self) -> None:
        """Look for better laws."""

    @abc.abstractmethod
    def shortlist(self) -> list[FitResult]:
        """The physical laws that are worth validating."""

    @abc.abstractmethod
    def _refit(self) -> None:
        """Replace the fits by those that matter, under the objective's new error model."""

    @abc.abstractmethod
    def _excuses_cautions(self, fit: FitResult) -> bool: ...

    @property
    def is_exhausted(self) -> bool:
        return self.spent > self.effort

    def _inspected(self, fit: FitResult) -> tuple[Inspection, bool]:
        if fit.point not in self._inspections:
            found = inspect(
                self.objective.space, fit.point.template, fit.trajectory, thorough=False
            )
            excused = not found.cautions or self._excuses_cautions(fit)
            self._inspections[fit.point] = found, found.passed and excused
        return self._inspections[fit.point]

    def inspection(self, fit: FitResult) -> Inspection:
        return self._inspected(fit)[0]

    def is_physical(self, fit: FitResult) -> bool:
        """Whether it passes the checks, and needs no caution that is not excused."""
        return self._inspected(fit)[1]

    def passes(self, fit: FitResult) -> bool:
        """Whether it is fit to be listed beside the chosen law."""
        return self.is_physical(fit)

    def reject(self, fit: FitResult) -> None:
        self.fits.pop(fit.point.form, None)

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
        return [fit for _, fits in by_size for fit in islice(filter(self.passes, fits), keep)]

    def families(self) -> list[FitResult]:
        """The best fit of each unaltered classical model, best first."""
        named = {fit.point.form.classical: fit for fit in reversed(self.ranked())}
        return sorted((fit for name, fit in named.items() if name), key=lambda fit: fit.score)

    def keep(self, fit: FitResult, share: float = 1.0) -> None:
        """`share` of its work is its own, and the rest was done together with other fits."""
        self.spent += share * fit.work
        self.on_fit()
        known = self.fits.get(fit.point.form)
        if fit.ok and (known is None or fit.score < known.score):
            self.fits[fit.point.form] = fit

    def representatives(self, size: int) -> list[FitResult]:
        """The best law of each size near that one, and the best classical model."""
        sizes = range(size - _SIZES_BELOW, size + _SIZES_ABOVE + 1)
        by_size = [[x for x in self.ranked() if _size(x) == each] for each in sizes]
        found = (next(filter(self.passes, fits), None) for fits in (*by_size, self.families()[:1]))
        return [*{fit.point.form: fit for fit in found if fit}.values()]

    def _settle_errors(self) -> None:
        """Settle on the error model and the artefacts that the best laws support."""
        for _ in range(3):
            self._settle_weights()
            best, old = next(filter(self.passes, self.ranked()), None), self.objective
            if not (
                best and (old.artefacts.size or 0 < old.errors.misfit < self.policy.artefact_misfit)
            ):
                return
            if (screening := (best.point.form, bool(old.errors.misfit))) in self._screened:
                return
            self._screened.add(screening)
            artefacts = Forecasts(old, self.representatives(_size(best))).called_for()
            if artefacts == old.artefacts:
                return
            self.objective = old.through(artefacts)
            self._refit()
        self._settle_weights()

    def _settle_weights(self) -> None:
        """Reweigh until the error model is the one that the best law's residuals support."""
        records = self.objective.records
        for _ in range(3):
            if (best := next(filter(self.passes, self.ranked()), None)) is None:
                return
            old, new = self.objective.errors, Errors.of(records, best.response)
            # Scores do not depend on the size of a misfit, only on how it weighs the experiments.
            change = np.log(new.weights(records) / old.weights(records))
            close = np.ptp(change) < 0.2 and abs(change.mean()) < (0.7 if new.misfit else 0.1)
            if close and bool(new.misfit) == bool(old.misfit):
                return
            objective = self.objective
            self.objective = Objective(objective.space, objective.data, new, objective.artefacts)
            self._refit()


def _size(fit: FitResult) -> int:
    return fit.point.form.size
