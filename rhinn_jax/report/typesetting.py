"""Equations and numbers as HTML. Plain markup wraps on a narrow page, and needs no script."""

import dataclasses
import math
import re

from markupsafe import Markup, escape

from ..law import AnyLaw, Assembly, Law, Term
from ..law.assembly_notation import Style, symbol_of, written
from ..law.notation import TEXT
from ..law.parts import QUANTITIES

_SYMBOLS = {
    "stress": "<var>σ</var>",
    "stress_rate": '<var class="dot">σ</var>',
    "strain": "<var>γ</var>",
    "rate": '<var class="dot">γ</var>',
    "accel": '<var class="dots">γ</var>',
}
# The states that a search can find: a letter, its subscript, and what the state stands for.
_STATES = {
    "broken": ("ξ", "", "the broken share of a structure, which is 0 at rest"),
    "back": ("σ", "b", "a back stress, in Pa"),
    "mode": ("σ", "1", "a further stress, in Pa"),
    "mode_2": ("σ", "2", "a further stress, in Pa"),
    "mode_3": ("σ", "3", "a further stress, in Pa"),
    "normal_xx": ("σ", "xx", "a normal stress, in Pa"),
    "normal_yy": ("σ", "yy", "a normal stress, in Pa"),
}
_INVARIANTS = {
    "size": "|<b>τ</b>| is the size of its deviator, √(½ tr (dev <b>τ</b>)²)",
    "alignment": "χ is a mode's strain along the flow, <b>τ</b>:<b>D</b>/√(2 <b>D</b>:<b>D</b>),"
    " and η is the mean over the modes",
    "stretch": "Λ is the stretch, √(1 + tr <b>τ</b>/3)",
    "rate": '|<var class="dot">γ</var>| is √(2 <b>D</b>:<b>D</b>), in 1/s',
    "broken": "<var>ξ</var> is the broken share of the structure, on average, and is 0 at rest",
}


def _letter(letter: str, subscript: str) -> str:
    return f"<var>{escape(letter)}</var>" + f"<sub>{escape(subscript)}</sub>" * bool(subscript)


def _name(name: str) -> str:
    return _SYMBOLS.get(name) or (
        _letter(*_STATES[name][:2]) if name in _STATES else str(escape(name))
    )


def number(value: float) -> str:
    """Four significant digits, with a true minus sign and power of ten."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "−∞"
    digits, _, exponent = TEXT.number(value).partition("e")
    text = f"{digits}×10<sup>{int(exponent)}</sup>" if exponent else digits
    return Markup(text.replace("-", "−"))


_HTML = dataclasses.replace(
    TEXT,
    name=_name,
    number=lambda value: str(number(value)),
    times="\u2009",  # a thin space
    power="%s<sup>%s</sup>",
)


_STYLE = Style(
    _HTML, _letter, "<b>%s</b>", '<span class="convected">%s</span>', "d%s/d<var>t</var>", "Σ", "tr"
)


def equations(law: AnyLaw) -> list[Markup]:
    """Each equation of the law. A line may break only before +, − or =."""
    lines = (
        written(law, _STYLE) if isinstance(law, Assembly) else law.written(_HTML, _STYLE.rate_of)
    )
    # A state that has a symbol takes a dot, as the stress does.
    lines = [
        re.sub(r"^d<var>(.)</var>(.*?)/d<var>t</var>", r'<var class="dot">\1</var>\2', x)
        for x in lines
    ]
    return [Markup(re.sub(" (?=[+−=] )", '<span class="gap"> </span>', line)) for line in lines]


def glossary(law: AnyLaw) -> list[Markup]:
    """A clause on each symbol that stands for a state or an invariant."""
    if isinstance(law, Law):
        return [Markup(f"{_name(x)} is {_STATES[x][2]}") for x in law.states if x in _STATES]
    named = {name for part in law.parts for name in part.names()}
    return [Markup(text) for name, text in _INVARIANTS.items() if name in named]


def symbol(name: str, of_a_mode: bool = False) -> Markup:
    """That of an assembly's parameter, or nothing."""
    return Markup(symbol_of(name, _STYLE, of_a_mode) if name in QUANTITIES else "")


def term(term: Term, law: Law) -> Markup:
    return Markup(_HTML.term(term, law.parameter_values()))


def unit(text: str) -> Markup:
    """A unit such as "Pa s^0.5". That of a pure number is left blank."""
    text = "" if text == "1" else str(escape(text))
    return Markup(re.sub(r"\^([\w.]+)", r"<sup>\1</sup>", text))
