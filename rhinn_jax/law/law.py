"""A constitutive law: sparse first-order equations for stress and any hidden states."""

import keyword
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..errors import InputError
from .evaluation import SIGNAL_DIMENSIONS, Dimension, dimension, symbolic, value
from .notation import LATEX, PYTHON, TEXT, Notation
from .term import FUNCTIONS, SIGNALS, Term

STATE_UNITS = {"Pa": Dimension(1, 0), "1": Dimension()}


class Entry(NamedTuple):
    """One term of a law, on the host."""

    equation: str  # "stress", or the name of a state
    term: Term
    coefficient: float


class Recipe(NamedTuple):
    """The arguments of `Law`, before any term is parsed."""

    terms: dict[Any, Any]
    parameters: Mapping[str, Any] | None = None
    states: Mapping[str, Mapping[str, Any]] | None = None

    def sides(self) -> dict[str, dict[Any, Any]]:
        """The terms of each equation."""
        states = self.states or {}
        return {"stress": self.terms} | {name: state["terms"] for name, state in states.items()}


class Law(eqx.Module):
    """The time derivative of stress, and of each state, is a sum of coefficient times term.

    The terms are static. Coefficients and parameters are leaves, so they can be fitted, mapped
    over or replaced without compiling anything. The law acts on a vector with stress first.

    Args:
        terms: The equation for stress, as coefficients in SI units by term.
        parameters: Values for the exponents and thresholds that the terms name.
        states: By name, each state's `terms`, and optionally `initial` and `unit` ("Pa" or "1").

    Example:
        >>> print(Law({"rate": 120.0, "stress*abs(rate)**n": -0.8}, {"n": 0.5}))
        σ̇ = 120 γ̇ − 0.8 σ |γ̇|^0.5
    """

    coefficients: Float[Any, " term"]
    parameters: dict[str, Float[Any, ""]]
    initial: Float[Any, " state"]
    terms: tuple[Term, ...] = eqx.field(static=True)
    equations: tuple[str, ...] = eqx.field(static=True)  # the one that each term belongs to
    states: tuple[str, ...] = eqx.field(static=True)
    state_units: tuple[str | None, ...] = eqx.field(static=True)

    def __init__(
        self,
        terms: Mapping[Any, ArrayLike],
        parameters: Mapping[str, ArrayLike] | None = None,
        states: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        parameters, states = parameters or {}, states or {}
        for name in (*states, *parameters):
            reserved = name in (*SIGNALS, *FUNCTIONS) or (name in states and name in parameters)
            if reserved or not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(
                    f"{name!r} cannot name a state or parameter. Use a new identifier."
                )
        sides = Recipe(dict(terms), parameters, states).sides()
        self.equations = tuple(name for name, side in sides.items() for _ in side)
        self.terms = tuple(Term(str(term)) for side in sides.values() for term in side)
        self.coefficients = as_leaf([c for side in sides.values() for c in side.values()])
        self.states = tuple(states)
        self.state_units = tuple(state.get("unit") for state in states.values())
        self.initial = as_leaf([state.get("initial", 0.0) for state in states.values()])
        used = {name: term for term in self.terms for name in term.names}
        self.parameters = {name: as_leaf(x) for name, x in parameters.items() if name in used}
        for name, term in used.items():
            if name not in (*SIGNALS, *states, *parameters):
                known = ", ".join([*SIGNALS, *states, *parameters])
                raise InputError(f"The term {term.text!r} names {name!r}. Use only {known}.")

    def uses(self, name: str) -> bool:
        """Whether any term holds that signal, state or parameter."""
        return any(name in term.names for term in self.terms)

    def at_rest(self) -> Float[Array, " variable"]:
        """The vector of a sample that has never been sheared."""
        return jnp.concatenate([jnp.zeros(1), jnp.asarray(self.initial)])

    def columns(self, values: Mapping[str, Any], xp: ModuleType = jnp) -> list[Any]:
        """Each term, without its coefficient, at the named signals and states."""
        return [value(term, {**values, **self.parameters}, xp) for term in self.terms]

    def right_sides(self, values: Mapping[str, Any], xp: ModuleType = jnp) -> list[Any]:
        """Σ coefficient × term for stress and for each state. `values` includes `stress_rate`."""
        return self.sum_by_equation(self.columns(values, xp))

    def sum_by_equation(self, columns: list[Any]) -> list[Any]:
        """`right_sides`, from the terms' values."""
        sides: dict[str, Any] = dict.fromkeys(("stress", *self.states), 0.0)
        for index, column in enumerate(columns):
            sides[self.equations[index]] += self.coefficients[index] * column
        return list(sides.values())

    def stress_rate_factor(self, values: Mapping[str, Any], xp: ModuleType = jnp) -> Any:
        """What multiplies σ̇ once its terms are collected. The law is singular where it is zero."""
        values = {**values, **self.parameters, "stress_rate": 1.0}
        return 1.0 - sum(
            self.coefficients[index] * value(term, values, xp)
            for index, term in enumerate(self.terms)
            if self.equations[index] == "stress" and "stress_rate" in term.names
        )

    def named(self, variables: Any, strain: Any, rate: Any, accel: Any) -> dict[str, Any]:
        """The values that terms name, all but `stress_rate`."""
        names = enumerate(("stress", *self.states))
        return {"strain": strain, "rate": rate, "accel": accel} | {
            n: variables[i] for i, n in names
        }

    def derivative(
        self, variables: Float[Array, " variable"], strain: Any, rate: Any, accel: Any
    ) -> Float[Array, " variable"]:
        """The law solved for σ̇, followed by the rate of each state."""
        values = self.named(variables, strain, rate, accel)
        explicit = self.right_sides(values | {"stress_rate": 0.0})[0]
        stress_rate = explicit / self.stress_rate_factor(values)
        return jnp.stack(
            [stress_rate, *self.right_sides(values | {"stress_rate": stress_rate})[1:]]
        )

    def with_coefficients(self, coefficients: Any) -> "Law":
        """The same terms with other coefficients, one for each."""
        return self.with_numbers(coefficients, [x for _, x in sorted(self.parameters.items())])

    def with_numbers(self, coefficients: Any, parameters: Any) -> "Law":
        """The same terms with other coefficients, and other parameters in order of name."""
        if isinstance(coefficients, list | tuple):
            coefficients = as_leaf(list(coefficients))
        shapes = np.shape(coefficients)[-1:], (len(parameters),)
        if shapes != ((len(self.terms),), (len(self.parameters),)):
            raise InputError(
                f"The law has {len(self.terms)} terms and {len(self.parameters)} parameters, but"
                f" was given coefficients of shape {np.shape(coefficients)} and {len(parameters)}"
                " parameters. Give one number for each."
            )
        leaves = [coefficients, *parameters, self.initial]
        return jax.tree.unflatten(jax.tree.structure(self), leaves)

    # What follows needs concrete numbers, so it runs outside `jit`.

    def entries(self) -> Iterator[Entry]:
        """Every term with its equation and coefficient."""
        return map(Entry, self.equations, self.terms, np.asarray(self.coefficients).tolist())

    def require_finite_at_rest(self) -> None:
        """Raise unless every term has a value before the sample is sheared."""
        rest = dict.fromkeys(SIGNALS, 0.0) | dict(zip(self.states, self.initial, strict=True))
        with np.errstate(all="ignore"):
            for term, column in zip(self.terms, self.columns(rest, np), strict=True):
                if not np.isfinite(column):
                    text = PYTHON.term(term, self.parameter_values())
                    raise InputError(f"The term {text!r:.60} is not finite at rest. Rewrite it.")

    def parameter_values(self) -> dict[str, float]:
        return {name: float(x) for name, x in self.parameters.items()}

    def numbers(self) -> np.ndarray:
        """The coefficients, and then the parameters in order of name."""
        parameters = [self.parameters[name] for name in sorted(self.parameters)]
        return np.r_[np.asarray(self.coefficients, float), np.array(parameters, float)]

    def recipe(self) -> Recipe:
        """The law without the terms whose coefficient is zero, or the states that none names."""
        kept = [entry for entry in self.entries() if entry.coefficient]
        needed = {"stress"}
        for _ in range(1 + len(self.states)):
            needed |= {name for e in kept if e.equation in needed for name in e.term.names}

        def side(name: str) -> dict[str, float]:
            return {e.term.text: e.coefficient for e in kept if e.equation == name}

        states = {
            name: {"terms": side(name), "initial": float(initial), "unit": unit}
            for name, initial, unit in zip(self.states, self.initial, self.state_units, strict=True)
            if name in needed
        }
        parameters = {name: x for name, x in self.parameter_values().items() if name in needed}
        return Recipe(side("stress"), parameters, states)

    def pruned(self) -> "Law":
        """`recipe` as a law."""
        return Law(*self.recipe())

    def coefficient_dimensions(self) -> list[Dimension | None]:
        """The dimension of each coefficient, or `None` where a state's unit is not known."""
        units = zip(self.states, self.state_units, strict=True)
        known = SIGNAL_DIMENSIONS | {name: STATE_UNITS[unit] for name, unit in units if unit}
        parameters = self.parameter_values()
        return [
            known[equation].times(Dimension(0, -1)).times(dimension(term, known, parameters), -1)
            if {equation, *term.names} <= {*known, *parameters}
            else None
            for equation, term, _ in self.entries()
        ]

    def written(self, notation: Notation, derivative_of: str) -> list[str]:
        """A line for each equation. `derivative_of` is a `%` pattern for the rate of a state."""
        parameters, lines = self.parameter_values(), []
        for name in ("stress", *self.states):
            side = [(t, c) for equation, t, c in self.entries() if equation == name and c]
            left = derivative_of % notation.name(name)
            if name == "stress":  # the terms in σ̇ go to the left, as in the paper
                implicit = [(term, -c) for term, c in side if "stress_rate" in term.names]
                side = [(term, c) for term, c in side if "stress_rate" not in term.names]
                left = notation.sum([(Term("stress_rate"), 1), *implicit], parameters)
                left = left.removeprefix("1" + notation.times)
            lines.append(f"{left} = {notation.sum(side, parameters)}")
        return lines

    def __str__(self) -> str:
        return "\n".join(self.written(TEXT, "d(%s)/dt"))

    def latex(self) -> list[str]:
        """One LaTeX equation for stress and one for each state."""
        return self.written(LATEX, r"\frac{d\,%s}{dt}")

    def to_sympy(self) -> list[Any]:
        """SymPy equations `stress_rate = ...` and `<state>_rate = ...`, in real symbols."""
        import sympy

        parameters = self.parameter_values()
        return [
            sympy.Eq(
                sympy.Symbol(f"{name}_rate", real=True),
                sum(c * symbolic(t, parameters) for e, t, c in self.entries() if e == name),
                evaluate=False,
            )
            for name in ("stress", *self.states)
        ]


def as_leaf(values: Any) -> Any:
    """Plain numbers stay in NumPy's float64, so that the caller's precision decides at use."""
    items = values if isinstance(values, list | tuple) else [values]
    traced = any(isinstance(item, Array) for item in items)
    return jnp.asarray(values, dtype=float) if traced else np.asarray(values, dtype=float)
