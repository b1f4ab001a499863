"""Every law that one compiled kernel can express, and the coordinates in which each is fitted."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import equinox as eqx
import numpy as np

from ..law import Law, Library, Parameter, Term
from ..law.evaluation import Dimension
from ..law.families import Family
from ..law.law import Recipe
from ..law.symmetry import ODD, odd_factor, state_parities
from .scales import Scales
from .typical import LOG_RANGE, family_values, log_bounds

MAX_SIZE, SIZE_A_STATE = 9, 3  # how many numbers a search may fit
_ANY = Parameter(1e-100, 1e100)  # the range of a parameter that has none; its middle is 1
_NUDGE = 1e-7
# The sign that a term must have to store or dissipate energy, by its odd factor.
_USUAL_SIGNS = {"stress": -1, "stress_rate": -1, "strain": 1, "rate": 1, "accel": 1}


class Form(NamedTuple):
    """What is fitted: a family's parameters, if any, and further entries of theta one by one."""

    family: Family | None
    free: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.free) + (len(self.family.parameters) if self.family else 0)


class Point(NamedTuple):
    """A form with values: theta is the family's share plus `rest`."""

    form: Form
    logs: np.ndarray  # of the family's parameters, each over its typical value
    rest: np.ndarray


class Space:
    """A template law that holds all candidate terms. Theta is its coefficients, then parameters.

    Args:
        library: The terms that a search may add to the equation for stress.
        scales: What the data cover.
        offered: More such terms, for any equation, each with its usual sign or zero.
        reserved: Laws that must be expressible, though a search does not add their terms.
    """

    def __init__(
        self,
        library: Library,
        scales: Scales,
        offered: Sequence[Recipe] = (),
        reserved: Sequence[Recipe] = (),
    ) -> None:
        self.scales, self.reserved, self._ranges = scales, reserved, dict(library.ranges)
        signs = {t.text: _USUAL_SIGNS.get(odd_factor(t) or "", 0) for t in library.terms}
        offered = [Recipe(signs), *offered]
        self.template = _union([*offered, *reserved], dict(library.ranges))
        self.count = len(self.template.terms)
        self.largest = MAX_SIZE + SIZE_A_STATE * len(self.template.states)
        self.parameters = sorted(self.template.parameters)
        keys = zip(self.template.equations, self.template.terms, strict=True)
        self._index = {key: i for i, key in enumerate(keys)}
        usual = {i: sign for recipe in offered for i, sign in self.entries(recipe).items()}
        self.offered = sorted(usual)
        self.usual_signs = np.array([usual.get(i, 0) for i in range(self.count)])
        # The rates in a state's own equation keep their sign, so they are fitted as logarithms.
        signed = (self.usual_signs != 0) & (np.array(self.template.equations) != "stress")
        self.logarithmic = np.r_[signed, np.ones(len(self.parameters), bool)]
        parities = state_parities(self.template)
        self.parity = None if parities is None else (ODD, *parities)  # under reversal of the flow
        ranges = [self._ranges.get(name, _ANY) for name in self.parameters]
        bounds = [np.array([r.low, r.high]) * r.unit(scales.stress, scales.rate) for r in ranges]
        self.bounds = np.reshape(bounds, (-1, 2))
        self.needs = np.array(
            [[name in term.names for name in self.parameters] for term in self.template.terms], bool
        )

    def index(self, equation: str, term: str) -> int:
        return self._index[equation, Term(term)]

    def entries(self, recipe: Recipe) -> dict[int, float]:
        """A law's coefficients and parameters by their place in theta."""
        sides, parameters = recipe.sides().items(), (recipe.parameters or {}).items()
        found = {self.index(name, term): c for name, side in sides for term, c in side.items()}
        return found | {self.count + self.parameters.index(name): x for name, x in parameters}

    def point_of(self, *recipes: Recipe) -> Point:
        """The laws' terms together, all free."""
        theta = self.blank()
        for recipe in recipes:
            entries = self.entries(recipe)
            theta[[*entries]] = [*entries.values()]
        return self.free_point(theta)

    def parameter_unit(self, name: str) -> str:
        units = {"stress": "Pa", "rate": "1/s", "viscosity": "Pa s", None: ""}
        return units[self._ranges[name].per] if name in self._ranges else ""

    def blank(self, place: float = 0.5) -> np.ndarray:
        """Theta with no terms, and each parameter a share `place` of the way through its range."""
        low, high = np.log(self.bounds.T)
        places = [place if name in self._ranges else 0.5 for name in self.parameters]
        return np.r_[np.zeros(self.count), np.exp(low + places * (high - low))]

    def law(self, theta: np.ndarray) -> Law:
        """The template with these values."""
        parameters = dict(zip(self.parameters, theta[self.count :], strict=True))
        values = (theta[: self.count], parameters)
        return eqx.tree_at(lambda law: (law.coefficients, law.parameters), self.template, values)

    def with_parameters(self, terms: Iterable[int]) -> tuple[int, ...]:
        """These terms, followed by the parameters that they name."""
        terms = sorted(int(i) for i in terms if i < self.count)
        return (*terms, *(self.count + np.flatnonzero(self.needs[terms].any(axis=0))).tolist())

    def free_point(self, theta: np.ndarray) -> Point:
        """A point at which every term in use is fitted by itself."""
        # A state in pascals could be scaled at will, so its driving coefficient stays as it is.
        units = dict(zip(self.template.states, self.template.state_units, strict=True))
        fixed = [i for i in self.anchors(theta) if units[self.template.equations[i]] == "Pa"]
        free = tuple(i for i in self.with_parameters(np.flatnonzero(theta)) if i not in fixed)
        return Point(Form(None, free), np.zeros(0), theta)

    def anchors(self, theta: np.ndarray) -> list[int]:
        """The first term in use in each state's equation: the one that drives it."""
        used = np.flatnonzero(theta[: self.count]).tolist()
        firsts = {self.template.equations[i]: i for i in reversed(used)}
        return [i for equation, i in firsts.items() if equation != "stress"]

    def offered_at(self, theta: np.ndarray) -> list[int]:
        """The offered terms that involve no state but those that `theta` drives."""
        alive = {"stress", *(self.template.equations[i] for i in self.anchors(theta))}
        return [i for i in self.offered if self._involved[i] <= alive]

    def felt_states(self, point: Point) -> int:
        """How many states the point has, or −1 if one of them has no effect on the stress."""
        used = {*np.flatnonzero(self.theta(point)).tolist(), *point.form.free}
        used, equations = [i for i in used if i < self.count], self.template.equations
        felt = {"stress"}
        for _ in self.template.states:
            felt = felt.union(*(self._involved[i] for i in used if equations[i] in felt))
        # With nothing but its drive, a state in pascals is strain or work under another name.
        units = zip(self.template.states, self.template.state_units, strict=True)
        bare = any(unit == "Pa" and [equations[i] for i in used].count(s) == 1 for s, unit in units)
        return len(felt) - 1 if not bare and all(equations[i] in felt for i in used) else -1

    @cached_property
    def _involved(self) -> list[set[str]]:
        law = self.template
        pairs = zip(law.equations, law.terms, strict=True)
        return [{equation, *(set(term.names) & set(law.states))} for equation, term in pairs]

    def _typical(self, unit: Dimension) -> float:
        return self.scales.stress**unit.pascal * self.scales.rate**-unit.second

    @cached_property
    def _leverage(self) -> np.ndarray:
        """How fast the logarithm of each coefficient's natural size grows with each parameter.

        Moving coefficients along with an exponent keeps the fit the same in any units.
        """

        def sizes(theta: np.ndarray) -> np.ndarray:
            units = self.law(theta).coefficient_dimensions()
            return np.log([self._typical(unit or Dimension()) for unit in units])

        ones = np.ones(self.count + len(self.parameters))
        grown = [sizes(ones + step) - sizes(ones) for step in np.eye(ones.size)[self.count :]]
        return np.reshape(grown, (-1, self.count)).T

    def theta(self, point: Point) -> np.ndarray:
        theta = point.rest.copy()
        if family := point.form.family:
            recipe = family.recipe(**family_values(family, point.logs, self.scales))
            for index, x in self.entries(recipe).items():
                theta[index] = x + (theta[index] if index < self.count else 0)
        return theta

    def directions(self, point: Point) -> np.ndarray:
        """The derivative of theta along each coordinate: logarithms for all but coefficients."""
        theta, free = self.theta(point), list(point.form.free)
        nudges = _NUDGE * np.eye(point.logs.size)
        columns = [
            (self.theta(point._replace(logs=point.logs + x)) - theta) / _NUDGE for x in nudges
        ]
        loose = np.diag(np.where(self.logarithmic, point.rest, 1.0))
        values = point.rest[self.count :]
        loose[: self.count, self.count :] = point.rest[: self.count, None] * self._leverage * values
        return np.column_stack([*columns, loose[:, free]])

    def room(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """How far each coordinate may move down and up."""
        names = point.form.family.parameters if point.form.family else ()
        limits = [log_bounds(name) - x for name, x in zip(names, point.logs, strict=True)]
        for i in point.form.free:
            if i >= self.count:
                limits.append(np.log(self.bounds[i - self.count] / point.rest[i]))
            else:
                limits.append(np.array([-1, 1]) * (LOG_RANGE if self.logarithmic[i] else np.inf))
        low, high = np.array(limits).T
        return low, high

    def moved(self, point: Point, step: np.ndarray) -> Point:
        change = np.zeros_like(point.rest)
        change[list(point.form.free)] = step[point.logs.size :]
        rest = np.where(
            self.logarithmic, point.rest * np.exp(change * self.logarithmic), point.rest + change
        )
        rest[: self.count] *= np.exp(self._leverage @ (rest - point.rest)[self.count :])
        return Point(point.form, point.logs + step[: point.logs.size], rest)


def _union(recipes: Sequence[Recipe], ranges: Mapping[str, Parameter]) -> Law:
    terms: dict[str, dict[Term, float]] = {}
    states, parameters = {}, dict.fromkeys(ranges, 1.0)
    for recipe in recipes:
        parameters |= dict.fromkeys(recipe.parameters or (), 1.0)
        states |= recipe.states or {}
        for equation, side in recipe.sides().items():
            terms.setdefault(equation, {}).update({Term(str(term)): 0.0 for term in side})
    states = {name: {**state, "terms": terms[name]} for name, state in states.items()}
    return Law(terms["stress"], parameters, states)
