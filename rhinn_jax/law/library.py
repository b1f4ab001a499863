"""The candidate terms from which a law is picked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from .law import Law
from .term import Term


@dataclass(frozen=True)
class Parameter:
    """An exponent or threshold inside a term, fitted between `low` and `high`.

    The bounds are in SI units or, with `per`, multiples of the data's largest stress, largest
    rate, or the ratio of the two.
    """

    low: float
    high: float
    per: Literal["stress", "rate", "viscosity"] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.low <= self.high:
            raise InputError(f"A parameter needs 0 < low <= high, not {self.low} and {self.high}.")

    def unit(self, stress: float, rate: float) -> float:
        """What the bounds are multiples of, given the data's largest stress and rate."""
        return {None: 1.0, "stress": stress, "rate": rate, "viscosity": stress / rate}[self.per]


@dataclass(frozen=True, init=False)
class Library:
    """Candidate terms for σ̇, and the ranges of the parameters that they name.

    It is hashable, so it can be a static argument. Libraries add.

    Example:
        >>> mine = RICH_LIBRARY + Library(["tanh(rate/r0)"], r0=Parameter(0.01, 10.0))
        >>> len(mine) - len(RICH_LIBRARY)
        1
    """

    terms: tuple[Term, ...]
    ranges: tuple[tuple[str, Parameter], ...]

    def __init__(self, terms: Iterable[str | Term], **parameters: Parameter) -> None:
        object.__setattr__(self, "terms", tuple(dict.fromkeys(Term(str(t)) for t in terms)))
        object.__setattr__(self, "ranges", tuple(parameters.items()))
        if Term("stress_rate") in self.terms:
            raise InputError("stress_rate is the target, so it cannot be a term by itself.")
        self.law().require_finite_at_rest()

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: "Library") -> "Library":
        for name, bounds in other.ranges:
            if dict(self.ranges).get(name, bounds) != bounds:
                raise InputError(f"Both libraries have a parameter {name!r}. Rename one of them.")
        return Library(self.terms + other.terms, **dict(self.ranges + other.ranges))

    def law(self, parameters: Mapping[str, float] | None = None) -> Law:
        """Every term with a coefficient of zero. Parameters not given sit mid-range."""
        middle = {name: (p.low * p.high) ** 0.5 for name, p in self.ranges}
        return Law(dict.fromkeys(self.terms, 0.0), middle | dict(parameters or {}))


# The paper names eight of its twenty terms; the rest are a reconstruction. Of identical columns
# the earlier is kept, so accel stands before strain: a liquid has no reference strain.
PAPER_LIBRARY = Library(
    [
        *("1", "stress", "rate", "accel", "strain", "abs(rate)"),
        *("stress*rate", "stress*accel", "stress*strain", "stress*abs(rate)", "stress**2"),
        *("rate**2", "rate*abs(rate)", "rate*accel", "accel*abs(rate)", "accel**2"),
        *("stress_rate*strain", "stress_rate*rate", "stress_rate*abs(rate)", "stress_rate*stress"),
    ]
)

ODD_FACTORS = ("stress", "rate", "accel", "stress_rate")
EVEN_FACTORS = ("abs(rate)", "rate**2", "abs(rate)**n", "abs(stress)", "stress**2")
YIELDING = "sign(stress)*max(abs(stress) - yield_stress, 0)"
# The same for the elastic part of the stress, which leaves out that of a solvent.
ELASTIC_YIELDING = "sign(stress - solvent*rate)*max(abs(stress - solvent*rate) - yield_stress, 0)"

# Reversing the flow must reverse the stress, so every term is odd.
RICH_LIBRARY = Library(
    ["stress", "rate", "accel", "strain"]
    + [
        {"stress*stress**2": "stress**3", "rate*rate**2": "rate**3"}.get(term, term)
        for term in (f"{odd}*{even}" for even in EVEN_FACTORS for odd in ODD_FACTORS)
    ]
    + [YIELDING, f"{YIELDING}**m", "stress*abs(stress)**p"],
    n=Parameter(0.1, 2.5),
    m=Parameter(0.5, 6.0),
    p=Parameter(0.2, 8.0),
    yield_stress=Parameter(1e-3, 1.0, per="stress"),
)
