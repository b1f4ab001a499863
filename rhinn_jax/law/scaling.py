"""How each of a law's numbers changes when all its times, or all its stresses, are multiplied.

That is the number's dimension, which follows from the terms: what is added or compared has one
dimension, and the argument of an exponential has none. The conditions are linear, and are solved
together.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .assembly import MOTION, AnyLaw, Assembly, definitions
from .evaluation import SIGNAL_DIMENSIONS, Dimension
from .law import STATE_UNITS
from .parts import Part
from .term import Term

_GUARD = 1e-6  # a number this small only keeps a term finite, and has any dimension
_RELUCTANCE = 1e-3  # a parameter takes a dimension only if no coefficient can
_PROBES = 0.7, 1.7, 2.3  # values for the exponents
_RATE, _STRESS, _PURE = Dimension(0, -1), Dimension(1, 0), Dimension()
_OF_AN_ASSEMBLY = {
    **dict.fromkeys((*MOTION, "xx_rate", "xy_rate", "breaking", "healing"), _RATE),
    **dict.fromkeys(("xx", "xy", "yy", "zz", "broken", "spread"), _PURE),
    **dict.fromkeys(("mode_shear", "viscous_shear"), _STRESS),
}


class Scaling(NamedTuple):
    """Powers of the pascal and of the second, for each row of a law's `numbers`.

    A consistency is in Pa sⁿ, so they are `constant + slopes @ numbers`.
    """

    constant: np.ndarray  # (pascal, second) × row
    slopes: np.ndarray  # (pascal, second) × row × row


class _Balance(NamedTuple):
    """The term, times any coefficient, has the dimension of `name` times `per`."""

    name: str
    term: Term
    coefficient: str | None = None
    per: Dimension = _PURE


class _Factor(NamedTuple):
    powers: np.ndarray  # of the pascal, the second, and each unknown dimension
    value: float = math.nan  # if it holds only numbers and parameters
    is_guard: bool = False


def scaling_of(law: AnyLaw) -> Scaling:
    """The dimensions of its numbers. The parts that are switched off get none.

    Raises:
        InputError: If a number that is written into a term has a dimension.
    """
    parameters = tuple(sorted(law.parameters))
    if isinstance(law, Assembly):
        parts = law.parts if law.switches is None else tuple(law.active_parts)
        return _of_parts(parts, parameters)
    coefficients = tuple(f"coefficient {i}" for i in range(len(law.terms)))
    balances = [
        _Balance(*x, _RATE) for x in zip(law.equations, law.terms, coefficients, strict=True)
    ]
    units = zip(law.states, law.state_units, strict=True)
    known = SIGNAL_DIMENSIONS | {name: STATE_UNITS[unit] for name, unit in units if unit}
    return _solved(coefficients, parameters, (*balances,), (*known.items(),))


@lru_cache(maxsize=256)
def _of_parts(parts: tuple[Part, ...], parameters: tuple[str, ...]) -> Scaling:
    sums = definitions(parts).items()
    balances = [_Balance(name, term) for name, terms in sums for _, term in terms]
    return _solved((), parameters, (*balances,), (*_OF_AN_ASSEMBLY.items(),))


def powers_of(law: AnyLaw) -> np.ndarray:
    """The power of the pascal, and that of the second, in the unit of each of its `numbers`."""
    (constant, slopes), numbers = scaling_of(law), law.numbers()
    return constant.reshape(2, -1, *(1,) * (numbers.ndim - 1)) + np.tensordot(slopes, numbers, 1)


@lru_cache(maxsize=256)
def _solved(
    coefficients: tuple[str, ...],
    parameters: tuple[str, ...],
    balances: tuple[_Balance, ...],
    known: tuple[tuple[str, Dimension], ...],
) -> Scaling:
    rows, (low, high, other) = (*coefficients, *parameters), _PROBES

    def at(level: float, **others: float) -> np.ndarray:
        return _dimensions(rows, dict.fromkeys(parameters, level) | others, balances, dict(known))

    base, slopes = at(low), np.zeros((2, len(rows), len(rows)))
    named = {name for x in balances if "**" in x.term.text for name in x.term.names}
    for name in named & set(parameters):
        slopes[..., rows.index(name)] = (at(low, **{name: high}) - base) / (high - low)
    constant = base - low * slopes.sum(axis=-1)
    if not np.allclose(constant + other * slopes.sum(axis=-1), at(other), atol=1e-4):
        raise InputError("The law has a power of a power, so it cannot be shifted. Merge the two.")
    return Scaling(constant.round(4) + 0.0, slopes.round(4) + 0.0)


def _dimensions(
    rows: Sequence[str],
    values: Mapping[str, float],
    balances: Sequence[_Balance],
    known: Mapping[str, Dimension],
) -> np.ndarray:
    """(pascal, second) × row, at those values of the parameters."""
    names = (name for x in balances for name in (x.name, *x.term.names) if name not in known)
    unknowns = [*dict.fromkeys((*rows, *names))]
    unit, zeros = np.eye(2 + len(unknowns)), []
    powers = dict(zip(unknowns, unit[2:], strict=True))
    powers |= {name: np.array(x) @ unit[:2] for name, x in known.items()}
    operations = _operations(zeros.append)

    def leaf(x: str | float) -> _Factor:
        if isinstance(x, str):
            return _Factor(powers[x], values.get(x, math.nan))
        return _Factor(0 * unit[0], float(x), abs(x) <= _GUARD)

    for name, term, coefficient, per in balances:
        if not (found := term.interpret(leaf, operations)).is_guard:
            whole = found.powers + (powers[coefficient] if coefficient else 0)
            zeros.append(whole - powers[name] - np.array(per) @ unit[:2])
    given, design = np.split(np.reshape(zeros, (-1, len(unit))), [2], axis=1)
    ease = np.array([_RELUCTANCE if name in values else 1.0 for name in unknowns])
    solution = ease[:, None] * np.linalg.lstsq(design * ease, -given, rcond=1e-9)[0]
    if not np.allclose(design @ solution, -given, atol=1e-6):
        raise InputError(
            "A number in the law's terms is a time or a stress, so the law cannot be shifted. Make"
            " that number a parameter."
        )
    return solution[: len(rows)].T


def _operations(must_vanish: Callable[[np.ndarray], None]) -> dict[str, Callable[..., _Factor]]:
    def alike(a: _Factor, b: _Factor, value: float = math.nan) -> _Factor:
        if not (a.is_guard or b.is_guard):
            must_vanish(a.powers - b.powers)
        return _Factor((b if a.is_guard else a).powers, value)

    def pure(a: _Factor) -> _Factor:
        must_vanish(a.powers)
        return _Factor(0 * a.powers)

    def raised(a: _Factor, b: _Factor) -> _Factor:
        pure(b)
        return _Factor(a.powers * b.value) if math.isfinite(b.value) else pure(a)

    return {
        **dict.fromkeys(("max", "min"), alike),
        **dict.fromkeys(("exp", "log", "tanh", "sinh"), pure),
        "+": lambda a, b: alike(a, b, a.value + b.value),
        "-": lambda a, b: alike(a, b, a.value - b.value),
        "*": lambda a, b: _Factor(a.powers + b.powers, a.value * b.value, 0 in (a.value, b.value)),
        "/": lambda a, b: _Factor(a.powers - b.powers, a.value / (b.value or math.nan)),
        "**": raised,
        "sqrt": lambda a: _Factor(a.powers / 2),
        "sign": lambda a: _Factor(0 * a.powers),
        "abs": lambda a: a._replace(value=abs(a.value)),
        "neg": lambda a: a._replace(value=-a.value),
    }
