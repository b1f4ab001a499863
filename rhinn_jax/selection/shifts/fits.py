"""A fit to all isotherms, and its errors on each: as fitted, and when that one is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..evidence import Errors
from ..least_squares import FitResult, covariance, least_squares
from ..objective import Residuals
from ..validation import smooth_errors
from .coordinates import ShiftedPoint
from .forms import ShiftForm
from .objective import JointObjective

_REWEIGHINGS, _SAME_WEIGHTS = 4, 0.3
_TOLERANCE = 0.3  # in χ²
_TETHER = 0.1  # e-folds, by which the law at the reference may move when an isotherm is left out


@dataclass(frozen=True, eq=False)
class JointFit:
    objective: JointObjective
    fit: FitResult

    @classmethod
    def of(
        cls,
        objective: JointObjective,
        point: ShiftedPoint,
        guess: np.ndarray | None = None,
        steps: int = 0,
        tolerance: float = _TOLERANCE,
    ) -> "JointFit":
        """Both stand in for what `least_squares` names, with all that it uses of them."""
        fit = least_squares(objective, point, guess, steps=steps, tolerance=tolerance)  # pyright: ignore
        return cls(objective, fit)

    @property
    def point(self) -> ShiftedPoint:
        return self.fit.point

    @property
    def form(self) -> ShiftForm:
        return self.point.form

    @cached_property
    def own_errors(self) -> Errors:
        return Errors.of(self.objective.records, self.fit.response)

    def under(self, errors: Errors, steps: int = 0, tolerance: float = _TOLERANCE) -> "JointFit":
        if errors is self.objective.errors and not steps:
            return self
        objective = self.objective.under(errors)
        return JointFit.of(objective, self.point, self.fit.guess, steps, tolerance)

    def settled(self, steps: int, tolerance: float = _TOLERANCE) -> "JointFit":
        """Refitted until its weights are those that its own residuals support."""
        found, records = self, self.objective.records
        for _ in range(_REWEIGHINGS if self.fit.ok else 0):
            old, new = found.objective.errors, found.own_errors
            change = np.log(new.weights(records) / old.weights(records))
            close = max(np.ptp(change), abs(change.mean())) < _SAME_WEIGHTS
            if close and bool(old.misfit) == bool(new.misfit):
                break
            if not (refit := found.under(new, steps, tolerance)).fit.ok:
                break
            found = refit
        return found

    @cached_property
    def errors(self) -> np.ndarray:
        """The relative error at each level."""
        each = smooth_errors(self.objective.records, self.fit.response)
        return np.array([x.mean() for x in self.objective.data.by_level(each)])

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def is_exact(self) -> bool:
        """Whether it leaves only noise, and too little for a misfit to pass for it."""
        return not self.own_errors.misfit and self.error < self.objective.policy.superposition

    @property
    def can_be_validated(self) -> bool:
        return len(self.objective.parts) > max(self.form.fewest_levels, 2)

    @cached_property
    def left_out_errors(self) -> np.ndarray:
        """At each level, to first order, when the dependence is fitted to the others.

        An isotherm at either end also shows times that no other does. The law at the reference is
        therefore tethered, so that what is tested is the dependence.
        """
        point, room = self.point, self.point.room
        whole = self.objective.residuals(point.template, point.directions, self.fit.guess)  # pyright: ignore
        parts: Sequence[Residuals] = whole.solution.parts  # pyright: ignore
        tethered = room.logarithmic & (np.arange(point.size) < point.base.form.size)
        free = ~self.fit.at_bounds
        gram = whole.jacobian.T @ whole.jacobian + np.diag(tethered / _TETHER**2)
        gradient, errors = whole.jacobian.T @ whole.value, []
        for x, data in zip(parts, self.objective.data.datasets, strict=True):
            others = (gram - x.jacobian.T @ x.jacobian)[np.ix_(free, free)]
            step = -covariance(others) @ (gradient - x.jacobian.T @ x.value)[free]
            response = x.response[:, 0] + x.response[:, 1:][:, free] @ step
            errors.append(smooth_errors(data.records, data.by_record(response)).mean())
        return np.array(errors)

    @property
    def left_out(self) -> float:
        """The geometric mean of those. The two at the ends are extrapolated, and count half."""
        weights = np.r_[0.5, np.ones(self.left_out_errors.size - 2), 0.5]
        logs = np.log(np.maximum(self.left_out_errors, self.objective.policy.resolution))
        return float(np.exp(np.average(logs, weights=weights)))

    @property
    def at_the_reference(self) -> FitResult:
        """As a fit of the law alone, whose intervals allow for the doubt in the dependence."""
        size, gram = self.point.base.form.size, self.fit.gram
        across = gram[:size, size:]
        marginal = gram[:size, :size] - across @ covariance(gram[size:, size:]) @ across.T
        bounds = self.fit.at_bounds[:size]
        return self.fit._replace(point=self.point.base, gram=marginal, at_bounds=bounds)
