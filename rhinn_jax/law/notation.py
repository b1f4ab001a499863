"""Terms and equations written out: in Python syntax, as source code, as plain text and in LaTeX."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from .evaluation import LARGEST_WHOLE_POWER
from .term import FUNCTIONS, Term

_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly a piece of text binds
_Piece = tuple[str, int]


@dataclass(frozen=True)
class Notation:
    """How to spell each part of a term. Patterns are filled in with `%`."""

    name: Callable[[str], str]
    number: Callable[[float], str]
    times: str
    minus: str
    power: str
    brackets: str
    functions: Mapping[str, str]

    def term(self, term: Term, parameters: Mapping[str, float]) -> str:
        """The term, with the values of `parameters` in place of their names."""
        return self._write(term, parameters)[0]

    def sum(self, terms: Iterable[tuple[Term, float]], parameters: Mapping[str, float]) -> str:
        """A sum of coefficient times term."""
        text = ""
        for term, coefficient in terms:
            sign = self.minus if coefficient < 0 else "+"
            factors = [self.number(abs(coefficient))]
            if term.tree != 1:
                factors.append(self._within(self._write(term, parameters), _PRODUCT))
            text += (f" {sign} " if text else sign.strip("+")) + self.times.join(factors)
        return text or "0"

    def _within(self, piece: _Piece, binding: int) -> str:
        return piece[0] if piece[1] >= binding else self.brackets % piece[0]

    def _write(self, term: Term, parameters: Mapping[str, float]) -> _Piece:
        def leaf(x: str | float) -> _Piece:
            if isinstance(x, str) and x not in parameters:
                return self.name(x), _ATOM
            number = parameters[x] if isinstance(x, str) else x
            text = self.number(number)
            return text, _SUM if number < 0 else _PRODUCT if "^" in text else _ATOM

        def infix(symbol: str, binding: int, right: int) -> Callable[..., _Piece]:
            return lambda a, b: (
                self._within(a, binding) + symbol + self._within(b, right),
                binding,
            )

        def call(name: str) -> Callable[..., _Piece]:
            pattern = self.functions.get(name) or self.name(name) + self.brackets
            return lambda *pieces: (pattern % ", ".join(text for text, _ in pieces), _ATOM)

        def power(base: _Piece, exponent: _Piece) -> _Piece:
            return self.power % (self._within(base, _ATOM), self._within(exponent, _ATOM)), _POWER

        operations = {
            "+": infix(" + ", _SUM, _SUM),
            "-": infix(f" {self.minus} ", _SUM, _PRODUCT),
            "*": infix(self.times, _PRODUCT, _PRODUCT),
            "/": infix("/", _PRODUCT, _POWER),
            "**": power,
            "neg": lambda a: (self.minus + self._within(a, _PRODUCT), _SUM),
        }
        return term.interpret(leaf, operations | {name: call(name) for name in FUNCTIONS})


def _rounded(number: float) -> str:
    """Four significant digits, however small the number, so that no term rounds to nothing."""
    return f"{float(f'{number:.4g}'):g}"


def _latex_number(number: float) -> str:
    digits, _, exponent = _rounded(number).partition("e")
    return rf"{digits}\times 10^{{{int(exponent)}}}" if exponent else digits


def _python_number(number: float) -> str:
    """A small whole number stays one, since such a power is cheap and takes any base."""
    is_small = isinstance(number, int) and number <= LARGEST_WHOLE_POWER
    return repr(number if is_small else float(number))


_SYMBOLS = {"stress": "σ", "stress_rate": "σ̇", "strain": "γ", "rate": "γ̇", "accel": "γ̈"}
_LATEX_SYMBOLS = {
    "stress": r"\sigma",
    "stress_rate": r"\dot{\sigma}",
    "strain": r"\gamma",
    "rate": r"\dot{\gamma}",
    "accel": r"\ddot{\gamma}",
}

PYTHON = Notation(str, repr, "*", "-", "%s**%s", "(%s)", {})
# `power`, `root` and `SIGN` are defined by the templates that use these two.
NUMPY = Notation(
    name=str,
    number=_python_number,
    times="*",
    minus="-",
    power="power(%s, %s)",
    brackets="(%s)",
    functions={name: f"xp.{name}(%s)" for name in FUNCTIONS}
    | {"max": "xp.maximum(%s)", "min": "xp.minimum(%s)", "sqrt": "root(%s)"},
)
C = Notation(
    name=str,
    number=lambda number: repr(float(number)),
    times="*",
    minus="-",
    power="pow(%s, %s)",
    brackets="(%s)",
    functions={name: f"{name}(%s)" for name in FUNCTIONS}
    | {"abs": "fabs(%s)", "max": "fmax(%s)", "min": "fmin(%s)", "sign": "SIGN(%s)"},
)
TEXT = Notation(
    name=lambda name: _SYMBOLS.get(name, name),
    number=_rounded,
    times=" ",
    minus="−",
    power="%s^%s",
    brackets="(%s)",
    functions={"abs": "|%s|", "sign": "sgn(%s)"},
)
LATEX = Notation(
    name=lambda name: _LATEX_SYMBOLS.get(name) or r"\mathrm{%s}" % name.replace("_", r"\_"),  # noqa: UP031
    number=_latex_number,
    times=r"\,",
    minus="-",
    power="%s^{%s}",
    brackets="(%s)",
    functions={"abs": "|%s|", "sign": r"\mathrm{sgn}(%s)", "sqrt": r"\sqrt{%s}"},
)
