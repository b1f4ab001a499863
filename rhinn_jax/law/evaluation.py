"""A term as a number, as a SymPy expression and as a physical dimension."""

import operator
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp

from .term import Term

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
}
LARGEST_WHOLE_POWER = 16
_STEEPEST = 250.0


@cache
def _numeric(xp: ModuleType, signed: bool) -> dict[str, Callable[..., Any]]:
    def power(base: Any, exponent: Any) -> Any:
        if isinstance(exponent, int):
            return xp.asarray(base * 1.0) ** exponent
        # Masking the base too keeps every derivative finite where the base is zero.
        zero = base == 0
        at_zero = xp.where(exponent < 0, xp.inf, 1.0 * (exponent == 0))
        base = xp.where(zero, 1.0, base)
        return xp.where(
            zero, at_zero, base**exponent if signed else xp.exp(exponent * xp.log(base))
        )

    def root(x: Any) -> Any:
        return xp.where(x == 0, 0.0, xp.sqrt(xp.where(x == 0, 1.0, x)))

    same_name = {name: getattr(xp, name) for name in ("abs", "sign", "log", "tanh")}
    # A library term that overflowed would spoil every law, since zero times infinity is NaN.
    same_name["exp"] = lambda x: xp.exp(xp.minimum(x, _STEEPEST))
    same_name["sinh"] = lambda x: xp.sinh(xp.clip(x, -_STEEPEST, _STEEPEST))
    others = {"**": power, "sqrt": root, "/": xp.divide}
    return _ARITHMETIC | same_name | others | {"max": xp.maximum, "min": xp.minimum}


def value(term: Term, values: Mapping[str, Any], xp: ModuleType = jnp, signed: bool = True) -> Any:
    """The term at `values`, which broadcast.

    Args:
        xp: `jax.numpy` or, on the host, `numpy`.
        signed: Whether the base of a parameter's power may be negative. If not, it is far cheaper.
    """

    def leaf(x: str | float) -> Any:
        if isinstance(x, str):
            return values[x]
        return x if x <= LARGEST_WHOLE_POWER else float(x)

    return term.interpret(leaf, _numeric(xp, signed))


def symbolic(term: Term, parameters: Mapping[str, float]) -> Any:
    """The term in SymPy, with real symbols for everything but `parameters`."""
    import sympy

    def leaf(x: str | float) -> Any:
        if isinstance(x, str):
            return sympy.Float(parameters[x]) if x in parameters else sympy.Symbol(x, real=True)
        small = isinstance(x, int) and x <= LARGEST_WHOLE_POWER  # a large one overflows in C
        return sympy.Integer(x) if small else sympy.Float(x)

    def power(base: Any, exponent: Any) -> Any:
        # Exact arithmetic on a tower such as 9**9**9 would never end.
        return (sympy.Float(base) if base.is_Rational else base) ** exponent

    same_name = {name: getattr(sympy, name) for name in ("sign", "exp", "log", "sqrt", "tanh")}
    others = {"**": power, "abs": sympy.Abs, "max": sympy.Max, "min": sympy.Min, "sinh": sympy.sinh}
    expression = term.interpret(leaf, _ARITHMETIC | same_name | others)
    # SymPy turns exp(1) into a symbol of its own, which other languages do not know.
    return expression.replace(lambda x: x.is_NumberSymbol, lambda x: x.evalf(17))


class Dimension(NamedTuple):
    """Powers of the pascal and of the second."""

    pascal: float = 0.0
    second: float = 0.0

    def times(self, other: "Dimension", power: float = 1.0) -> "Dimension":
        return Dimension(self.pascal + power * other.pascal, self.second + power * other.second)

    def __str__(self) -> str:
        powers = [(unit, round(p, 3)) for unit, p in zip(("Pa", "s"), self, strict=True)]
        above = " ".join(unit if p == 1 else f"{unit}^{p:g}" for unit, p in powers if p > 0)
        below = [unit if p == -1 else f"{unit}^{-p:g}" for unit, p in powers if p < 0]
        if len(below) > 1:
            return f"1/({' '.join(below)})"
        return "/".join([above or "1", *below])


SIGNAL_DIMENSIONS = {
    "stress": Dimension(1, 0),
    "stress_rate": Dimension(1, -1),
    "strain": Dimension(0, 0),
    "rate": Dimension(0, -1),
    "accel": Dimension(0, -2),
}


class _Quantity(NamedTuple):
    dimension: Dimension
    constant: float | None = None  # the value, where it holds no signal
    exact: bool = True  # false if it holds a constant, whose own dimension is not known


def dimension(
    term: Term, dimensions: Mapping[str, Dimension], parameters: Mapping[str, float]
) -> Dimension:
    """The term's dimension. A threshold takes that of the signal that it is compared with."""

    def leaf(x: str | float) -> _Quantity:
        if isinstance(x, str) and x in dimensions:
            return _Quantity(dimensions[x])
        return _Quantity(Dimension(), parameters[x] if isinstance(x, str) else x, exact=False)

    def alike(a: _Quantity, b: _Quantity) -> _Quantity:
        return max(a, b, key=lambda x: (x.exact, x.constant is None))._replace(constant=None)

    def product(a: _Quantity, b: _Quantity, power: int) -> _Quantity:
        known = a.constant is not None and b.constant
        constant = a.constant * b.constant**power if known else None  # pyright: ignore
        return _Quantity(a.dimension.times(b.dimension, power), constant, a.exact and b.exact)

    def raised(a: _Quantity, exponent: float | None) -> _Quantity:
        return _Quantity(Dimension().times(a.dimension, exponent or 0), exact=a.exact)

    operations: dict[str, Callable[..., _Quantity]] = {
        **dict.fromkeys(("+", "-", "max", "min"), alike),
        **dict.fromkeys(("sign", "exp", "log", "tanh", "sinh"), lambda _: _Quantity(Dimension())),
        "*": lambda a, b: product(a, b, 1),
        "/": lambda a, b: product(a, b, -1),
        "**": lambda a, b: raised(a, b.constant),
        "sqrt": lambda a: raised(a, 0.5),
        "abs": lambda a: a,
        "neg": lambda a: a._replace(constant=a.constant and -a.constant),
    }
    return term.interpret(leaf, operations).dimension
