"""The dictionary in which a learned function is written: carriers times shapes of the invariants.

A term is a *carrier*, which has the slot's unit, times any number of *factors*. A factor is a shape
of one invariant, with a fitted scale and perhaps a fitted power. No carrier or shape is ever
negative, so no sum of terms is.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..law import Assembly, Part, Term
from ..law.parts import FLOWING, LETTERS, LOADING, ROLES, SHAPED, UNLOADING

_OWN = re.compile(rf"\b({'|'.join(ROLES)})_[{LETTERS}]\b")
FREE = 0  # stands for a fitted power


class Shape(NamedTuple):
    """A function of x ≥ 0, the invariant v over its scale. u is x, raised to the power p."""

    text: str
    does: str
    is_one_at_rest: bool = False
    powers: tuple[int, ...] = (1, 2, FREE)


SHAPES = (
    Shape("{v}{raised}", "grows as a power of"),
    Shape("tanh({u})", "saturates with"),
    Shape("({u}/(1 + {u}))", "saturates slowly with"),
    Shape("(1 - exp(-{u}))", "saturates with"),
    Shape("({u}/sqrt(1 + ({u})**2))", "saturates with", powers=(1,)),
    Shape("log(1 + {u})", "grows as the logarithm of"),
    Shape("(sqrt(1 + {x}**2) - 1)", "grows as the square, and then in proportion to", powers=(1,)),
    Shape("max({x} - 1, 0){raised}", "sets in beyond a threshold in"),
    Shape("(exp({u}) - 1)", "grows exponentially with", powers=(1, 2)),
    Shape("sinh({u})", "grows exponentially with", powers=(1,)),
    Shape("{u}*exp(-{u})", "has a peak in"),
    Shape("({u}/(1 + ({u})**2))", "has a broad peak in"),
    Shape("1/(1 + {u})", "falls with", True),
    Shape("exp(-{u})", "dies away with", True),
    Shape("(1 - tanh({u}))", "dies away with", True, (1, 2)),
    Shape("1/(1 + log(1 + {u}))", "falls slowly with", True, (1, 2)),
    Shape("1/(1 + {x})**{p}", "falls as a power of", True, (2, FREE)),
    Shape("1/sqrt(1 + {x}**2){raised}", "is level, and then falls with", True, (1, FREE)),
    Shape("(1 + {u})", "grows with", True),
    Shape("(1 + {x})**{p}", "grows as a power of", True, (FREE,)),
    Shape("sqrt(1 + {x}**2){raised}", "is level, and then grows with", True, (1, FREE)),
    Shape("exp({u})", "grows exponentially with", True, (1, 2)),
)


class Variable(NamedTuple):
    """What a shape may be a function of."""

    text: str
    words: str


VARIABLES = {
    "weissenberg": Variable("(relaxation_time*rate)", "the Weissenberg number"),
    "rate": Variable("rate", "the rate"),
    "size": Variable("size", "the mode's stress"),
    "trace": Variable("trace", "the mode's stretch"),
    "alignment": Variable("max(alignment, 0)", "the stress along the flow"),
    "broken": Variable("broken", "the broken share of the structure"),
}


def variables_for(law: Assembly, slot: str) -> list[str]:
    """Those that the law has, and that the slot can tell apart."""
    timed = "relaxation_time" in law.parameters and slot != "viscous"
    has = {
        "weissenberg": timed,
        "rate": law.modes > 1 or not timed,
        "size": law.modes,
        "trace": law.modes and slot != "viscous",
        "alignment": law.modes and slot == "viscous",
        "broken": law.structures,
    }
    return [name for name in VARIABLES if has[name]]


class Carrier(NamedTuple):
    slot: str
    role: str  # of its coefficient
    text: str  # that follows the coefficient
    words: str


def carriers_for(law: Assembly) -> list[Carrier]:
    at_rest = (
        ("weight", "/relaxation_time") if "relaxation_time" in law.parameters else ("pace", "")
    )
    of_modes = [
        Carrier("relaxation", *at_rest, "A relaxation"),
        Carrier("relaxation", "weight", "*rate", "A relaxation by flow"),
        Carrier("relaxation", "weight", f"*{LOADING}", "A relaxation while flow loads the mode"),
        Carrier(
            "relaxation", "weight", f"*{UNLOADING}", "A relaxation while flow unloads the mode"
        ),
    ]
    viscous = [
        Carrier("viscous", "viscosity", "", "A viscosity"),
        Carrier("viscous", "stress", f"/{FLOWING}", "A friction"),
    ]
    return of_modes * bool(law.modes) + viscous


class Factor(NamedTuple):
    """A shape of one variable, whose power is that whole number or `FREE`."""

    shape: Shape
    variable: str
    power: int

    @property
    def has_scale(self) -> bool:
        return "{v}" not in self.shape.text

    @property
    def size(self) -> int:
        """How many numbers it fits."""
        return self.has_scale + (self.power == FREE)

    def text(self, letter: str) -> str:
        """As it follows what it multiplies, from its * or / on."""
        v = VARIABLES[self.variable].text
        power = self.power or f"{self.variable}_power_{letter}"
        x, raised = f"({v}/{self.variable}_scale_{letter})", f"**{power}" * (power != 1)
        text = self.shape.text.format(v=v, x=x, p=power, raised=raised, u=x + raised)
        return text[1:] if text.startswith("1/") else f"*{text}"

    def term(self, letter: str) -> Term:
        return Term(f"1{self.text(letter)}")

    def values(self, letter: str, scale: float, power: float) -> dict[str, float]:
        """Its parameters, by name."""
        both = {f"{self.variable}_scale_{letter}": scale, f"{self.variable}_power_{letter}": power}
        return {name: x for name, x in both.items() if name in self.term(letter).names}

    @property
    def words(self) -> str:
        return f"{self.shape.does} {VARIABLES[self.variable].words}"


@cache
def factors_of(variable: str) -> tuple[Factor, ...]:
    """A bare power of the rate would leave its coefficient with no fixed unit, and is left out."""
    every = (Factor(shape, variable, power) for shape in SHAPES for power in shape.powers)
    return tuple(x for x in every if x.has_scale or variable != "rate")


def new_part(carrier: Carrier, factor: Factor, letter: str) -> Part:
    text = f"{carrier.role}_{letter}{factor.text(letter)}{carrier.text}"
    does = f"{carrier.words} that {factor.words}."
    return Part(f"closure ({letter})", ((carrier.slot, Term(text)),), does)


def shaped(part: Part, factor: Factor, letter: str) -> Part:
    """A part of one term, times a factor. One that has a letter must keep it."""
    ((slot, term),) = part.terms
    name = part.name if part.letter else f"{part.name}{SHAPED} ({letter})"
    terms = ((slot, Term(f"({term}){factor.text(letter)}")),)
    return replace(part, name=name, terms=terms, does=f"{part.does} It also {factor.words}.")


def factors_in(part: Part) -> list[Factor]:
    """Those of a distilled part: at most one for each variable."""
    if not part.letter:
        return []
    letter, text = part.letter, part.terms[0][1].text
    each = ([x for x in factors_of(v) if x.text(letter) in text] for v in VARIABLES)
    longest = (max(x, key=lambda factor: len(factor.text(letter))) for x in each if x)
    return [x for x in longest if x.size]  # a bare variable cannot be told from its carrier


def reshaped(part: Part, old: Factor, new: Factor | None) -> Part:
    """A distilled part with another factor in place of one, or with none."""
    ((slot, term),), letter = part.terms, part.letter or ""
    text = term.text.replace(old.text(letter), new.text(letter) if new else "")
    does = part.does.replace(old.words, (new or old).words)
    return replace(part, terms=((slot, Term(text)),), does=does)


def coefficient_of(part: Part) -> str | None:
    """The parameter to which a part from `new_part` is proportional."""
    return part.parameters[0] if part.letter and part.origin == part.name else None


def renamed(text: str, letter: str) -> str:
    """A term or a parameter of a distilled part, under another letter."""
    return _OWN.sub(rf"\1_{letter}", text)


def lettered(part: Part, letter: str) -> Part:
    terms = tuple((slot, Term(renamed(term.text, letter))) for slot, term in part.terms)
    return replace(part, name=f"{part.name[:-2]}{letter})", terms=terms)


def free_letters(parts: Iterable[Part]) -> Iterator[str]:
    taken = {part.letter for part in parts}
    return (letter for letter in LETTERS if letter not in taken)
