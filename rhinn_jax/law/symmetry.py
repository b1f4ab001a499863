"""Whether a law is unchanged when the flow is reversed, and how its states then transform."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from .assembly import AnyLaw, Assembly
from .term import SIGNALS, Term

ODD, EVEN, NEITHER = -1, 1, 0


class _Parity(NamedTuple):
    sign: int
    whole: int | None = None  # the value, if it is a whole number written out


def _even_if_all_are(*operands: _Parity) -> _Parity:
    return _Parity(EVEN if all(x.sign == EVEN for x in operands) else NEITHER)


def _power(base: _Parity, exponent: _Parity) -> _Parity:
    if base.sign and exponent.whole is not None:
        return _Parity(base.sign ** (exponent.whole % 2))
    return _even_if_all_are(base, exponent)


_RULES: dict[str, Callable[..., _Parity]] = {
    **dict.fromkeys(("+", "-"), lambda a, b: _Parity(a.sign if a.sign == b.sign else NEITHER)),
    **dict.fromkeys(("*", "/"), lambda a, b: _Parity(a.sign * b.sign)),
    **dict.fromkeys(("sign", "tanh", "sinh"), lambda a: _Parity(a.sign)),
    **dict.fromkeys(("max", "min", "exp", "log", "sqrt"), _even_if_all_are),
    "neg": lambda a: a,
    "abs": lambda a: _Parity(abs(a.sign)),
    "**": _power,
}


def _parity(term: Term, signs: Mapping[str, int]) -> int:
    def leaf(x: str | float) -> _Parity:
        if isinstance(x, str):
            return _Parity(signs.get(x, EVEN))
        return _Parity(EVEN, int(x) if x == math.floor(x) else None)

    return term.interpret(leaf, _RULES).sign


def odd_factor(term: Term) -> str | None:
    """The one signal whose reversal reverses the term, as `stress` does in `abs(rate)*stress`."""
    odd = [name for name in SIGNALS if _parity(term, {name: ODD}) == ODD]
    return odd[0] if len(odd) == 1 else None


def state_parities(law: AnyLaw) -> tuple[int, ...] | None:
    """For each hidden state, −1 if it reverses with the flow and +1 if it does not.

    `None` if the form of the terms does not show that the law has this symmetry.
    """
    if isinstance(law, Assembly):
        return (EVEN,) * len(law.states)
    return _state_parities(law.terms, law.equations, law.states)


@lru_cache(maxsize=256)
def _state_parities(
    terms: tuple[Term, ...], equations: tuple[str, ...], states: tuple[str, ...]
) -> tuple[int, ...] | None:
    for parities in itertools.product((EVEN, ODD), repeat=len(states)):
        signs = dict.fromkeys(SIGNALS, ODD) | dict(zip(states, parities, strict=True))
        pairs = zip(terms, equations, strict=True)
        if all(_parity(term, signs) == signs[equation] for term, equation in pairs):
            return parities
    return None
