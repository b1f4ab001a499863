"""An assembly written out, with symbols for its parameters: as plain text, LaTeX or markup."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import notation
from .assembly import Assembly, definitions, quantity
from .notation import Notation
from .parts import MODE_SLOTS

_SLOTS = {
    "relaxation": "R",
    "drag": "A",
    "retraction": "P",
    "stiffening": "S",
    "unbound": "U",
    "viscous": "η",
    "breaking": "B",
    "healing": "H",
}
_CLOSURES = {"relaxation": "L", "viscous": "V"}
_GREEK = dict(
    zip(
        "αβγδεηλμξστχΛ",
        "alpha beta gamma delta varepsilon eta lambda mu xi sigma tau chi Lambda".split(),  # noqa: SIM905
        strict=True,
    )
)


class Style(NamedTuple):
    """A notation for terms, and how to spell the rest. Patterns are filled in with `%`."""

    terms: Notation
    symbol: Callable[[str, str], str]  # from a letter and its subscript
    tensor: str
    convected: str
    rate_of: str
    sum: str
    trace: str


def _latex_letters(text: str) -> str:
    return "".join(rf"\{_GREEK[x]} " if x in _GREEK else x for x in text).strip()


def _latex_symbol(letter: str, subscript: str) -> str:
    letter = _latex_letters(letter) if len(letter) == 1 else notation.LATEX.name(letter)
    return letter + f"_{{{_latex_letters(subscript)}}}" * bool(subscript)


def _text_symbol(letter: str, subscript: str) -> str:
    own, index = subscript.removesuffix("i").removesuffix(","), "ᵢ" * subscript.endswith("i")
    return letter + "ⱼ" if subscript == "j" else letter + f"_{own}" * bool(own) + index


TEXT = Style(notation.TEXT, _text_symbol, "%s", "∇%s", "d%s/dt", "Σ", "tr")
LATEX = Style(
    notation.LATEX,
    _latex_symbol,
    r"\boldsymbol{%s}",
    r"\overset{\nabla}{%s}",
    r"\dot{%s}",
    r"\sum_i",
    r"\mathrm{tr}",
)


def symbol_of(name: str, style: Style, of_a_mode: bool = False) -> str:
    """A parameter's symbol. One of the user's own keeps its name."""
    symbol = quantity(name).symbol
    letter, _, subscript = (symbol, "", "") if symbol == name else symbol.partition("_")
    return style.symbol(letter, ",".join(filter(None, (subscript, "i" * of_a_mode))))


def varying(assembly: Assembly) -> list[str]:
    """The parameters that have a column in the table of modes."""
    return [name for name, x in assembly.parameters.items() if np.size(x) > 1]


def written(assembly: Assembly, style: Style) -> list[str]:
    """The stress, the equation of a mode and of the structure, and then each slot."""
    i, j = "i" * (assembly.modes > 1), "j" * (assembly.structures > 1)
    times, minus, letter = style.terms.times, f" {style.terms.minus} ", style.symbol
    sigma, rate, unit = (style.tensor % letter(x, "") for x in "σDI")
    tau = style.tensor % letter("τ", i)
    squared = style.terms.power % (tau, 2)
    names = {
        name: symbol_of(name, style, name in varying(assembly)) for name in assembly.parameters
    }
    names |= {slot: letter(x, i * (slot in MODE_SLOTS)) for slot, x in _SLOTS.items()} | {
        "rate": f"|{style.terms.name('rate')}|",
        "trace": style.trace + times + tau,
        "square": style.trace + times + squared,
        "size": f"|{tau}|",
        "stretch": letter("Λ", i),
        "alignment": letter("χ", i),
        "broken": letter("ξ", ""),
    }
    terms = replace(style.terms, name=lambda name: names.get(name) or style.terms.name(name))
    slots = {
        slot: " + ".join(terms.term(term, {}) for _, term in parts)
        for slot, parts in definitions(assembly.parts).items()
        if parts and slot in (*_SLOTS, "spread")
    }
    for slot, closure in assembly.closures.items():
        inputs = ", ".join(terms.term(term, {}) for term in closure.inputs)
        slots[slot] = f"({slots[slot]}){times}{letter(_CLOSURES[slot], '')}({inputs})"

    def if_filled(slot: str, *factors: str) -> list[str]:
        return [times.join([names[slot], *factors])] if slot in slots else []

    stress, lines = [], []
    if assembly.modes:
        spring = [f"(1 + {names['stiffening']})"] * ("stiffening" in slots)
        stress.append(times.join([*[style.sum] * bool(i), names["modulus"], *spring, tau]))
        losses = if_filled("relaxation", tau) + if_filled("drag", squared)
        losses += if_filled("retraction", f"({tau} + {unit})")
        gain = times.join(["2", *[f"(1{minus}{names['unbound']})"] * ("unbound" in slots), rate])
        lines.append(f"{style.convected % tau} = {minus.join([gain, *losses])}")
    stress += [f"2{times}{x}" for x in if_filled("viscous", rate)]
    if assembly.structures:
        share = letter("ξ", j)
        gain = if_filled("breaking", f"(1{minus}{share})") or ["0"]
        change = minus.join(gain + if_filled("healing", share))
        if spread := slots.pop("spread", None):
            change = f"({change})/{style.terms.power % (f'(1 + {spread})', 'j')}"
        lines.append(f"{style.rate_of % share} = {change}")
    slot_lines = [f"{names[slot]} = {text}" for slot, text in slots.items()]
    return [f"{sigma} = {' + '.join(stress)}", *lines, *slot_lines]


def as_text(assembly: Assembly) -> str:
    """The equations, the shared parameters, and the table of modes."""
    lines, columns = written(assembly, TEXT), varying(assembly)
    number = notation.TEXT.number

    def unit(name: str) -> str:
        return "" if quantity(name).unit == "1" else quantity(name).unit

    shared = [
        f"{symbol_of(name, TEXT)} = {number(float(np.ravel(x)[0]))} {unit(name)}".strip()
        for name, x in assembly.parameters.items()
        if name not in columns
    ]
    table = [[symbol_of(x, TEXT, True) + f" ({unit(x)})" * bool(unit(x)) for x in columns]]
    rows = np.array([assembly.parameters[name] for name in columns], float).T.tolist()
    table += [list(map(number, row)) for row in rows]
    modes = ["".join(f"{cell:>12}" for cell in row) for row in table if row]
    return "\n".join([*lines, *[", ".join(shared)] * bool(shared), *modes])
