"""Running a law that depends on a condition: each test, or each row, at its own value."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data import LabTest, Signal, SteadyTest
from ..data.levels import TEMPERATURE, isothermal_rows, value_of, why_not_isothermal
from ..errors import InputError
from ..law import Condition


class Piece(NamedTuple):
    """The rows of a test that were at one value of the condition."""

    value: float
    rows: np.ndarray | slice
    test: LabTest


def why_unpredictable(test: LabTest, condition: Condition) -> str | None:
    """What keeps the test from being run at one value after another, if anything does."""
    if condition.name != TEMPERATURE or isinstance(test, SteadyTest):
        return None
    change = why_not_isothermal(test)
    return change and f"{change}, and a time series is simulated at one temperature"


def pieces_of(test: LabTest, condition: Condition) -> list[Piece]:
    """Rows that state no value are at the reference."""
    if fault := why_unpredictable(test, condition):
        raise InputError(f"Experiment {test.name!r}: {fault}. Leave it out.")
    parts = [(np.s_[:], test)]
    if condition.name == TEMPERATURE and isinstance(test, SteadyTest) and test.temperature_ramp:
        parts = [(rows, test.replace(rows)) for rows in isothermal_rows(test)]
    values = (value_of(x, condition.name) for _, x in parts)
    return [
        Piece(condition.reference if value is None else value, *part)
        for value, part in zip(values, parts, strict=True)
    ]


def at_each_value[T](
    pieces: Sequence[Sequence[Piece]], run: Callable[[float, list[tuple[int, Piece]]], Sequence[T]]
) -> list[list[T]]:
    """What `run` gives for each piece. It takes those of one value, with their tests' places."""
    alike: dict[float, list[tuple[int, Piece]]] = {}
    for index, own in enumerate(pieces):
        for piece in own:
            alike.setdefault(piece.value, []).append((index, piece))
    found = {value: iter(run(value, group)) for value, group in alike.items()}
    return [[next(found[x.value]) for x in own] for own in pieces]


def joined(
    pieces: Sequence[Piece], columns: Sequence[Mapping[Signal, np.ndarray]]
) -> dict[Signal, np.ndarray]:
    """Each piece's columns, whose last axis is its rows, in the order of the whole test."""
    order = np.argsort(np.concatenate([np.asarray(x.rows) for x in pieces]))
    return {k: np.concatenate([x[k] for x in columns], axis=-1)[..., order] for k in columns[0]}
