"""The coordinates in which a law of free terms is fitted.

They are the logarithms of a classical model's parameters, if it is one, and then single entries of
theta. Exponents, thresholds and the rates in a state's equation keep their sign, and are fitted as
logarithms too.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..law import Law
from ..law.families import Family
from ..law.law import Recipe
from .points import Point, Room
from .space import Space
from .typical import LOG_RANGE, family_values, log_bounds

_NUDGE = 1e-7


class TermForm(NamedTuple):
    """What is fitted: a family's parameters, if any, and further entries of theta one by one."""

    family: Family | None
    free: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.free) + (len(self.family.parameters) if self.family else 0)

    @property
    def classical(self) -> str | None:
        return self.family.name if self.family and not self.free else None

    @property
    def picked(self) -> int:
        return len(self.free)


@dataclass(frozen=True, eq=False)
class TermPoint(Point):
    """Theta is the family's share plus `rest`."""

    space: Space
    form: TermForm
    logs: np.ndarray  # of the family's parameters, each over its typical value
    rest: np.ndarray

    @classmethod
    def free(cls, space: Space, theta: np.ndarray) -> "TermPoint":
        """Every term in use is fitted by itself, but for those that fix a scale."""
        held = space.scale_setters(theta)
        free = tuple(i for i in space.with_parameters(np.flatnonzero(theta)) if i not in held)
        return cls(space, TermForm(None, free), np.zeros(0), theta)

    @classmethod
    def of(cls, space: Space, *recipes: Recipe) -> "TermPoint":
        """The laws' terms together, all free."""
        theta = space.blank()
        for recipe in recipes:
            entries = space.entries(recipe)
            theta[[*entries]] = [*entries.values()]
        for index in np.flatnonzero(theta).tolist():
            theta[index] = space.limited(space.name_of(index), theta[index])
        return cls.free(space, theta)

    def family_values(self, nudge: np.ndarray | float = 0.0) -> dict[str, float]:
        """The family's parameters in SI units."""
        family, space = self.form.family, self.space
        values = family_values(family, self.logs + nudge, space.scales) if family else {}
        return {name: space.limited(name, x) for name, x in values.items()}

    def _theta(self, nudge: np.ndarray | float) -> np.ndarray:
        theta = self.rest.copy()
        if family := self.form.family:
            for index, x in self.space.entries(family.recipe(**self.family_values(nudge))).items():
                theta[index] = x + (theta[index] if index < self.space.count else 0)
        return theta

    @cached_property
    def theta(self) -> np.ndarray:
        return self._theta(0.0)

    @cached_property
    def template(self) -> Law:
        return self.space.law(self.theta)

    @cached_property
    def law(self) -> Law:
        return self.template.pruned()

    @property
    def directions(self) -> np.ndarray:
        space, rest, count = self.space, self.rest, self.space.count
        columns = [(self._theta(x) - self.theta) / _NUDGE for x in _NUDGE * np.eye(self.logs.size)]
        single = np.diag(np.where(space.logarithmic, rest, 1.0))
        single[:count, count:] = rest[:count, None] * space.leverage * rest[count:]
        low, high, _ = self.room if space.limits else (0, 1, None)
        return np.column_stack([*columns, single[:, list(self.form.free)]]) * (low != high)

    @cached_property
    def room(self) -> Room:
        space, rows = self.space, []
        for (name, x), log in zip(self.family_values().items(), self.logs, strict=True):
            rows.append([*space.room(name, x, log_bounds(name) - log, True), True])
        for i in self.form.free:
            logarithmic = bool(space.logarithmic[i])
            usual = np.array([-1, 1]) * (LOG_RANGE if logarithmic else np.inf)
            if i >= space.count:
                usual = np.log(space.bounds[i - space.count] / self.rest[i])
            rows.append(
                [*space.room(space.name_of(i), self.rest[i], usual, logarithmic), logarithmic]
            )
        low, high, logarithms = np.array(rows).T
        return Room(low, high, logarithms > 0)

    def moved(self, step: np.ndarray) -> "TermPoint":
        space, old = self.space, self.rest
        change, logarithmic = np.zeros_like(old), space.logarithmic
        change[list(self.form.free)] = step[self.logs.size :]
        rest = np.where(logarithmic, old * np.exp(change * logarithmic), old + change)
        rest[: space.count] *= np.exp(space.leverage @ (rest - old)[space.count :])
        return replace(self, logs=self.logs + step[: self.logs.size], rest=rest)

    @property
    def abrupt(self) -> int:
        return sum(max(term.numbers, default=0) >= 2 for term in self.law.terms)

    def penalty(self, misfit: bool) -> float:
        space, (family, free) = self.space, self.form
        terms = [i for i in free if i < space.count]
        unusual = np.count_nonzero(self.rest[terms] * space.usual_signs[terms] < 0)
        policy, parameters = space.policy, self.form.size - len(terms)
        total = policy.term_penalty * len(terms) + policy.sign_penalty * unusual
        return total + policy.family_penalty * bool(family) + policy.parameter_penalty * parameters

    @property
    def nonlinear_size(self) -> int:
        fitted = {*np.flatnonzero(self.theta).tolist(), *self.form.free}
        linear = fitted.difference(self.space.scale_setters(self.theta)) & self.space.linear_terms
        return max(self.form.size - len(linear), 0)

    @property
    def coupled_states(self) -> int:
        """How many states it has, or −1 if one of them has no effect on the stress."""
        return self.space.coupled_states({*np.flatnonzero(self.theta).tolist(), *self.form.free})
