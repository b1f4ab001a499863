"""Every law that one compiled kernel can express: a template with all the candidate terms."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ..law import Law, Library, Parameter, Term
from ..law.evaluation import Dimension, value
from ..law.law import Recipe
from ..law.symmetry import odd_factor
from ..law.templates import union
from ..law.term import SIGNALS
from .limits import Limits
from .policy import Policy
from .scales import Scales
from .trials import Trials

_ANY = Parameter(1e-100, 1e100)  # the range of a parameter that has none; its middle is 1
# The sign that a term must have to store or dissipate energy, by its odd factor.
_USUAL_SIGNS = {"stress": -1, "stress_rate": -1, "strain": 1, "rate": 1, "accel": 1}


class Space:
    """A `LawSpace`: a template that holds all candidate terms.

    Theta is its coefficients, and then its parameters.

    Args:
        library: The terms that a search may add to the equation for stress.
        scales: What the data cover.
        policy: How long a law may be, and how it is checked.
        offered: More such terms, for any equation, each with its usual sign or zero.
        reserved: Laws that must be expressible, though a search does not add their terms.
        limits: The user's, on a family's parameters, a law's parameters, or terms by `name_of`.
    """

    def __init__(
        self,
        library: Library,
        scales: Scales,
        policy: Policy,
        offered: Sequence[Recipe] = (),
        reserved: Sequence[Recipe] = (),
        limits: Limits | None = None,
    ) -> None:
        self.limits = limits or {}
        self.scales, self.reserved, self._ranges = scales, reserved, dict(library.ranges)
        signs = {t.text: _USUAL_SIGNS.get(odd_factor(t) or "", 0) for t in library.terms}
        offered = [Recipe(signs), *offered]
        self.template = union([*offered, *reserved], self._ranges)
        self.count = len(self.template.terms)
        self.policy, self.trials = policy, Trials(self.template, scales, policy)
        self.largest = policy.free_size + policy.size_a_state * len(self.template.states)
        self.parameters = sorted(self.template.parameters)
        keys = zip(self.template.equations, self.template.terms, strict=True)
        self._index = {key: i for i, key in enumerate(keys)}
        usual = {i: sign for recipe in offered for i, sign in self.entries(recipe).items()}
        self.offered = sorted(usual)
        self.usual_signs = np.array([usual.get(i, 0) for i in range(self.count)])
        # The rates in a state's own equation keep their sign, so they are fitted as logarithms.
        signed = (self.usual_signs != 0) & (np.array(self.template.equations) != "stress")
        self.logarithmic = np.r_[signed, np.ones(len(self.parameters), bool)]
        ranges = [self._ranges.get(name, _ANY) for name in self.parameters]
        bounds = [np.array([r.low, r.high]) * r.unit(scales.stress, scales.rate) for r in ranges]
        self.bounds = np.reshape(bounds, (-1, 2))
        self.needs = np.array(
            [[name in term.names for name in self.parameters] for term in self.template.terms], bool
        )

    def index(self, equation: str, term: str) -> int:
        return self._index[equation, Term(term)]

    def name_of(self, index: int) -> str:
        """A parameter's name, or a term's text. In a state's equation that follows "state: "."""
        if index >= self.count:
            return self.parameters[index - self.count]
        equation, term = self.template.equations[index], self.template.terms[index].text
        return term if equation == "stress" else f"{equation}: {term}"

    def limited(self, name: str, value: float) -> float:
        low, high = self.limits.get(name, (value, value))
        return min(max(value, low), high)

    def room(self, name: str, value: float, usual: np.ndarray, logarithmic: bool) -> np.ndarray:
        """How far a coordinate may move down and up: as is `usual`, unless it has limits."""
        if name not in self.limits:
            return usual
        ends = np.array(self.limits[name])
        return np.sort(np.log(np.maximum(ends / value, 0)) if logarithmic else ends - value)

    @cached_property
    def linear_terms(self) -> set[int]:
        """Those of a linear spectrum: a bare signal or stress, in the equation of a stress."""
        law = self.template
        stresses = {
            "stress",
            *(x for x, unit in zip(law.states, law.state_units, strict=True) if unit == "Pa"),
        }
        pairs = enumerate(zip(law.equations, law.terms, strict=True))
        return {i for i, (side, t) in pairs if side in stresses and t.tree in {*SIGNALS, *stresses}}

    def entries(self, recipe: Recipe) -> dict[int, float]:
        """A law's coefficients and parameters by their place in theta."""
        sides, parameters = recipe.sides().items(), (recipe.parameters or {}).items()
        found = {self.index(name, term): c for name, side in sides for term, c in side.items()}
        return found | {self.count + self.parameters.index(name): x for name, x in parameters}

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
        return self.template.with_numbers(theta[: self.count], theta[self.count :])

    def with_parameters(self, terms: Iterable[int]) -> tuple[int, ...]:
        """These terms, followed by the parameters that they name."""
        terms = sorted(int(i) for i in terms if i < self.count)
        return (*terms, *(self.count + np.flatnonzero(self.needs[terms].any(axis=0))).tolist())

    def drivers(self, theta: np.ndarray) -> list[int]:
        """For each state that has terms in use, the one that drives it from rest."""
        law, used = self.template, np.flatnonzero(theta[: self.count]).tolist()

        def precedence(i: int) -> tuple[bool, int, str]:
            decays = self._dependence[law.equations[i]][i] > 0
            return decays, i if i in self.offered else self.count, law.terms[i].text

        by_state = ([i for i in used if law.equations[i] == state] for state in law.states)
        return [min(terms, key=precedence) for terms in by_state if terms]

    def scale_setters(self, theta: np.ndarray) -> list[int]:
        """The drivers of the states that could be rescaled at will. Fits hold them as they are."""
        used, equations = np.flatnonzero(theta[: self.count]), self.template.equations
        return [
            i
            for i in self.drivers(theta)
            if np.isfinite(self._dependence[equations[i]][used]).all()
        ]

    @cached_property
    def _dependence(self) -> dict[str, np.ndarray]:
        """By state, for each term: 0 if it lacks the state, 1 if it is a power of it, or NaN."""
        law = self.template
        names = [*SIGNALS, *law.states, *self.parameters]
        point = dict(
            zip(names, np.random.default_rng(0).uniform(0.3, 1.5, (len(names), 16)), strict=True)
        )
        dependence = {}
        for state, initial in zip(law.states, law.initial, strict=True):
            found = np.zeros(self.count)
            for i, term in enumerate(law.terms):
                if state in term.names:
                    a, b, c = (
                        value(term, point | {state: x * point[state]}, np) for x in (1, 2, 4)
                    )
                    found[i] = 1.0 if np.allclose(a * c, b**2) and not initial else np.nan
            dependence[state] = found
        return dependence

    def offered_at(self, theta: np.ndarray) -> list[int]:
        """The offered terms that involve no state but those that `theta` drives."""
        alive = {"stress", *(self.template.equations[i] for i in self.drivers(theta))}
        return [i for i in self.offered if self._involved[i] <= alive]

    def coupled_states(self, entries: Iterable[int]) -> int:
        """How many states these entries of theta have, or −1 if one has no effect on the stress."""
        used, equations = [i for i in entries if i < self.count], self.template.equations
        coupled = {"stress"}
        for _ in self.template.states:
            coupled = coupled.union(*(self._involved[i] for i in used if equations[i] in coupled))
        # With nothing but its drive, a state in pascals is strain or work under another name.
        units = zip(self.template.states, self.template.state_units, strict=True)
        bare = any(unit == "Pa" and [equations[i] for i in used].count(s) == 1 for s, unit in units)
        return len(coupled) - 1 if not bare and all(equations[i] in coupled for i in used) else -1

    @cached_property
    def _involved(self) -> list[set[str]]:
        law = self.template
        pairs = zip(law.equations, law.terms, strict=True)
        return [{equation, *(set(term.names) & set(law.states))} for equation, term in pairs]

    def _typical(self, unit: Dimension) -> float:
        return self.scales.stress**unit.pascal * self.scales.rate**-unit.second

    @cached_property
    def leverage(self) -> np.ndarray:
        """How fast the logarithm of each coefficient's natural size grows with each parameter.

        Moving coefficients along with an exponent keeps the fit the same in any units.
        """

        def sizes(theta: np.ndarray) -> np.ndarray:
            units = self.law(theta).coefficient_dimensions()
            return np.log([self._typical(unit or Dimension()) for unit in units])

        if self.limits:  # a coefficient that is limited must not move with an exponent
            return np.zeros((self.count, len(self.parameters)))
        ones = np.ones(self.count + len(self.parameters))
        grown = [sizes(ones + step) - sizes(ones) for step in np.eye(ones.size)[self.count :]]
        return np.reshape(grown, (-1, self.count)).T
