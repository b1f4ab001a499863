"""A term of a law: text, checked against a small grammar and never executed."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any

from ..errors import InputError

Node = str | int | float | tuple[Any, ...]  # a name, a number, or (operation, *operands)

SIGNALS = ("stress", "stress_rate", "strain", "rate", "accel")
FUNCTIONS = ("abs", "sign", "max", "min", "exp", "log", "sqrt", "tanh", "sinh")
MAX_LENGTH, MAX_DEPTH = 1000, 40
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


@dataclass(frozen=True)
class Term:
    """A product such as `stress*abs(rate)**n`, in Python syntax.

    Names other than the signals are the states and parameters of the law that holds the term.
    Two terms are equal if they differ only in spacing or redundant brackets.
    """

    text: str = field(compare=False)
    tree: Node = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tree", _parse(self.text))
        if not self.is_linear_in("stress_rate"):
            raise _bad(self.text, "may hold stress_rate only once, as a plain factor")

    def __str__(self) -> str:
        return self.text

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The signals, states and parameters in the term, in order of appearance."""
        return tuple(dict.fromkeys(x for x in _leaves(self.tree) if isinstance(x, str)))

    @property
    def numbers(self) -> tuple[int | float, ...]:
        return tuple(x for x in _leaves(self.tree) if not isinstance(x, str))

    def is_linear_in(self, name: str) -> bool:
        """Whether `name` is absent, or a plain factor of the whole term."""
        return name not in _leaves(self.tree) or _is_factor(name, self.tree)

    def interpret[T](
        self, leaf: Callable[[Any], T], operations: Mapping[str, Callable[..., T]]
    ) -> T:
        """Fold the term from its leaves up. Its value, unit and typeset form all come from here.

        `leaf` takes a name or a number. `operations` has the five binary operators, "neg" and
        the functions, with `max` and `min` taking two operands.
        """

        def fold(node: Node) -> T:
            if isinstance(node, tuple):
                return operations[node[0]](*map(fold, node[1:]))
            return leaf(node)

        return fold(self.tree)


def _bad(text: str, fault: str) -> InputError:
    shown = text if len(text) <= 60 else f"{text[:57]}..."
    return InputError(f"The term {shown!r} {fault}.")


@lru_cache(maxsize=4096)
def _parse(text: str) -> Node:
    def convert(node: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _bad(text, f"is nested more than {MAX_DEPTH} deep. Split it into simpler terms")
        match node:
            case ast.Name(name) if name not in FUNCTIONS:
                return name
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                if abs(value) < 1e300 and math.isfinite(value):
                    return value
            case ast.UnaryOp(ast.UAdd(), operand):
                return convert(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                return ("neg", convert(operand, depth + 1))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                operands = (convert(side, depth + 1) for side in (left, right))
                return (_OPERATORS[type(operator)], *operands)
            case ast.Call(ast.Name("max" | "min" as name), [_, _, *_] as arguments, []):
                operands = [convert(x, depth + len(arguments) - 1) for x in arguments]
                return reduce(lambda a, b: (name, a, b), operands)
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                if name not in ("max", "min"):
                    return (name, convert(argument, depth + 1))
        raise _bad(text, f"may hold only names, numbers, + - * / ** and {', '.join(FUNCTIONS)}")

    if len(text) > MAX_LENGTH:
        raise _bad(text, f"is longer than {MAX_LENGTH} characters. Split it into simpler terms")
    try:
        expression = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _bad(text, "cannot be parsed. Write it like stress*abs(rate)**0.5") from None
    return convert(expression, 0)


def _leaves(node: Node) -> Iterator[str | int | float]:
    if isinstance(node, tuple):
        for operand in node[1:]:
            yield from _leaves(operand)
    else:
        yield node


def _is_factor(name: str, node: Node) -> bool:
    match node:
        case ("neg", operand):
            return _is_factor(name, operand)
        case ("*" | "/", left, right) if name not in _leaves(right):
            return _is_factor(name, left)
        case ("*", left, right) if name not in _leaves(left):
            return _is_factor(name, right)
    return node == name
