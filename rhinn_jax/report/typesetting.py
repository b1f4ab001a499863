"""Equations and numbers as HTML. Plain markup wraps on a narrow page, and needs no script."""

import dataclasses
import math
import re

from markupsafe import Markup, escape

from ..law import Law, Term
from ..law.notation import TEXT

_SYMBOLS = {
    "stress": "<var>σ</var>",
    "stress_rate": '<var class="dot">σ</var>',
    "strain": "<var>γ</var>",
    "rate": '<var class="dot">γ</var>',
    "accel": '<var class="dots">γ</var>',
}


def number(value: float) -> str:
    """Four significant digits, with a true minus sign and power of ten."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "−∞"
    digits, _, exponent = TEXT.number(value).partition("e")
    text = f"{digits}×10<sup>{int(exponent)}</sup>" if exponent else digits
    return Markup(text.replace("-", "−"))


_HTML = dataclasses.replace(
    TEXT,
    name=lambda name: _SYMBOLS.get(name) or str(escape(name)),
    number=lambda value: str(number(value)),
    times="\u2009",  # a thin space
    power="%s<sup>%s</sup>",
)


def equations(law: Law) -> list[Markup]:
    """One for stress and one for each state. A line may break only before +, − or =."""
    lines = law.written(_HTML, "d(%s)/d<var>t</var>")
    return [Markup(re.sub(" (?=[+−=] )", '<span class="gap"> </span>', line)) for line in lines]


def term(term: Term, law: Law) -> Markup:
    return Markup(_HTML.term(term, law.parameter_values()))


def unit(text: str) -> Markup:
    """A unit such as "Pa s^0.5". That of a pure number is left blank."""
    text = "" if text == "1" else str(escape(text))
    return Markup(re.sub(r"\^([\w.]+)", r"<sup>\1</sup>", text))
