"""A table whose columns have been recognised, whichever program wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..errors import InputError
from .vocabulary import LABELS

_SAME = 1e-2  # two columns that agree this well differ by rounding


class Unusable(InputError):
    """A part of the input that is of no use. It is skipped if there are others."""


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # counting from 1
    heading: str
    quantity: str
    rank: int
    unit: str | None
    to_si: float | None  # `None` while the unit is unknown
    waveform: bool
    values: np.ndarray  # in the file's unit; text for a label
    faults: Mapping[int, str]  # text in place of a number, by line

    @property
    def role(self) -> str:
        """The quantity, as the options call it."""
        return self.quantity.removeprefix("step_")

    @property
    def filled(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def si(self) -> np.ndarray:
        return self.values * (self.to_si or np.nan)

    def agrees_with(self, other: Self) -> bool:
        a, b = (self.si, other.si) if self.to_si and other.to_si else (self.values, other.values)
        return np.allclose(a, b, rtol=_SAME, atol=0, equal_nan=True)

    def rivalled_by(self, other: Self) -> InputError:
        return InputError(
            f"{self} and {other} could both be the {self.role}. Choose one, as in"
            f" --column {self.role}={self.number}."
        )

    def __str__(self) -> str:
        return f"column {self.number}" + (f" ({self.heading!r})" if self.heading else "")


@dataclass(frozen=True)
class Context:
    """What stands above a table."""

    name: str = ""
    parent: str = ""  # the test or sheet, which tells equal names apart
    exported: bool = False  # written by a rheometer's program, and so a mix of kinds of step
    place: tuple[str, int] | None = None  # the test of which it is a step, and its number there
    sweep: bool = False  # declared to be a series of steady states
    blank_is_fraction: bool = False  # the program writes no unit for a pure number
    per_cent_format: bool = False  # the workbook shows some cells at 100 times their value
    omega: float | None = None
    constants: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    context: Context
    headings: tuple[str, ...]  # of all columns, also those that were not recognised
    columns: tuple[Column, ...]
    lines: np.ndarray
    tidy: bool = False
    notes: tuple[str, ...] = ()

    @property
    def numeric(self) -> list[Column]:
        return [column for column in self.columns if column.quantity not in LABELS]

    def take(self, rows: np.ndarray | slice, suffix: str = "") -> Self:
        """Some rows, under a longer name."""
        return replace(
            self,
            context=replace(self.context, name=f"{self.context.name} {suffix}".strip()),
            columns=tuple(replace(column, values=column.values[rows]) for column in self.columns),
            lines=self.lines[rows],
        )

    def only(self, *, waveform: bool) -> Self:
        """The waveform columns, or the others."""
        return replace(self, columns=tuple(c for c in self.columns if c.waveform == waveform))

    def all(self, *quantities: str) -> list[Column]:
        """The columns of those quantities, the likeliest first."""
        return sorted((c for c in self.columns if c.quantity in quantities), key=lambda c: c.rank)

    def used(self, *quantities: str) -> list[Column]:
        """Likewise, without the columns that are empty in these rows."""
        return [c for c in self.all(*quantities) if c.filled.any() or self.first_fault(c)]

    def values(self, quantity: str) -> np.ndarray:
        """A quantity in SI units, and NaN wherever it is not known."""
        known = (column.si for column in self.used(quantity) if column.to_si)
        return next(known, np.full(self.lines.size, np.nan))

    def first_fault(self, column: Column) -> int | None:
        """The first line on which the column has text for a number."""
        lines = self.lines.tolist() if column.faults else []
        return next((line for line in lines if line in column.faults), None)

    def column(self, *quantities: str) -> Column | None:
        """The column of the first of those quantities that the table has. It must be the only."""
        for first, *others in filter(None, map(self.used, quantities)):
            for other in others:
                if other.rank == first.rank and not first.agrees_with(other):
                    raise first.rivalled_by(other)
            return next((c for c in (first, *others) if c.to_si and c.rank == first.rank), first)
        return None
