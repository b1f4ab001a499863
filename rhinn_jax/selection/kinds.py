"""The kinds of hidden state, each with the terms that it offers and the ways it can start."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..law.law import Recipe
from ..law.library import YIELDING
from ..law.state_families import BACK_EXCESS, BACK_YIELDING, SOFTENED_YIELDING
from .scales import Scales

MAX_STATES = 3
Seed = dict[str, float]  # the terms of a state's equation, with starting values


class StateKind(NamedTuple):
    """In `equation` and `couplings`, `$` stands for the state, and a coefficient is the usual sign.

    The terms that can drive a state come first in `equation`.
    """

    name: str
    unit: str
    equation: Mapping[str, float]
    couplings: Sequence[str]
    seeds: Callable[[Scales], Iterator[Seed]]

    def recipe(self, seed: Seed | None = None) -> Recipe:
        """All of the kind's terms or, given a `seed`, the state alone."""
        terms = {} if seed else {term.replace("$", self.name): 0.0 for term in self.couplings}
        equation = {term.replace("$", self.name): c for term, c in (seed or self.equation).items()}
        return Recipe(terms, None, {self.name: {"terms": equation, "unit": self.unit}})


def _mode_seeds(scales: Scales) -> Iterator[Seed]:
    for rate in (scales.slowest / 5, scales.omega, scales.fastest * 5):
        yield {"rate": scales.modulus, "$": -rate}
    for strain in np.geomspace(scales.stress / scales.modulus / 10, scales.strain / 2, 3):
        yield {"rate": scales.modulus, "$*abs(rate)": -1 / strain}


def _structure_seeds(scales: Scales) -> Iterator[Seed]:
    for recovery in (scales.slowest / 5, scales.fastest * 2):
        for share in (0.3, 0.03):  # of the largest rate, at which half is broken
            rate = share * scales.rate
            yield {"(1 - $)*abs(rate)": recovery / rate, "$": -recovery}
            yield {"(1 - $)*rate**2": recovery / rate**2, "$": -recovery}
        yield {"(1 - $)*abs(stress)": 3 * recovery / scales.stress, "$": -recovery}
        yield {
            "(1 - $)*abs(stress*rate)": 20 * recovery / scales.stress / scales.rate,
            "$": -recovery,
        }


def _no_seeds(_: Scales) -> Iterator[Seed]:
    """For a state that only makes sense as its classical model has it."""
    yield from ()


MODE = StateKind(
    "mode",
    "Pa",
    {"rate": 1, "$": -1, "$*abs(rate)": -1, "$*abs(rate)**n": -1, "$**3": -1, "rate*abs($)": 0},
    ["$", "$*abs(rate)", "$*abs(rate)**n", "$*rate**2", "$**3", "$*abs(stress)"]
    + [f"{odd}*{even}" for odd in ("rate", "accel", "stress") for even in ("abs($)", "$**2")],
    _mode_seeds,
)
STRUCTURE = StateKind(
    "broken",
    "1",
    {f"(1 - $)*{x}": 1 for x in ("abs(rate)", "rate**2", "abs(stress)", "abs(stress*rate)")}
    | {"$": -1, "$*abs(rate)": -1, "$**2": -1},
    [f"{odd}*$" for odd in ("stress", "rate", "accel", "stress_rate", "strain", YIELDING)]
    + [f"{odd}*abs(rate)*$" for odd in ("stress", "rate", "accel", "stress_rate")]
    + [f"{odd}*$**2" for odd in ("stress", "rate", "accel")]
    + [SOFTENED_YIELDING],
    _structure_seeds,
)
BACK_STRESS = StateKind(
    "back",
    "Pa",
    {BACK_YIELDING: 1, f"$*{BACK_EXCESS}": -1, "$": -1, "$*abs(rate)": -1},
    [BACK_YIELDING, f"{BACK_YIELDING}**m", "$", "$*abs(rate)"],
    _no_seeds,
)


def require_state_count(states: int | None) -> None:
    if states not in (None, *range(MAX_STATES + 1)):
        raise InputError(f"A law may have 0 to {MAX_STATES} hidden states, not {states!r}.")


def extensions(kinds: tuple[StateKind, ...], most: int) -> list[tuple[StateKind, ...]]:
    """The sets of states to try next, given those that a law has."""
    modes = sum(kind.name.startswith(MODE.name) for kind in kinds)
    options = [(MODE._replace(name=f"mode_{modes + 1}") if modes else MODE,), (STRUCTURE,)]
    if not kinds:
        options += [(BACK_STRESS,)]
    return [(*kinds, *new) for new in options if new[0] not in kinds and len(kinds + new) <= most]
