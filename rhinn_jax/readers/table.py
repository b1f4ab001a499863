"""A table whose columns have been recognised, whichever program wrote it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ..data import Control, Flow, Geometry
from ..errors import InputError
from .hints import USUAL_UNITS
from .vocabulary import LABELS

_SAME = 1e-2  # two columns that agree this well differ by rounding
_SHOWN_HEADINGS = 12
_NUMBERED_SERIES = (
    "--column time=1 --column strain=2 --column stress=3 --unit time=s --unit strain=1"
    " --unit stress=Pa"
)
_NUMBERED_CURVE = "--column rate=1 --column stress=2 --unit rate=1/s --unit stress=Pa"
_TIDY_NAMES = {"time": "time_s", "strain": "strain or rate", "stress": "stress_pa", "rate": "rate"}

Note = Callable[[str], None]  # hears of what was dropped, repaired or assumed


class Unusable(InputError):
    """A part of the input that is of no use. It is skipped if there are others."""


def dropped(lines: Sequence[int], total: int, reason: str) -> str:
    return f"dropped {len(lines)} of {total} rows {reason} (first: line {lines[0]})."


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
    zero: float = 0  # what the file's unit shows at zero
    caption: str = ""  # a value that stands over or under its heading, such as "2.5 1/s"

    @property
    def role(self) -> str:
        """The quantity, as the options call it."""
        return self.quantity.removeprefix("step_")

    @property
    def filled(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def si(self) -> np.ndarray:
        return (self.values - self.zero) * (self.to_si or np.nan)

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
    sweep: tuple[str, str] = ("", "")  # the test and the table of which it is a part
    kind: Literal["curve", "time sweep"] | None = None  # as the program declares it
    control: Control | None = None
    flow: Flow | None = None
    from_rest: bool = False  # by the definition of the format
    geometry: Geometry | None = None
    blank_is_fraction: bool = False  # the program writes no unit for a pure number
    per_cent_format: bool = False  # the workbook shows some cells at 100 times their value
    held: Mapping[str, float] = field(default_factory=dict)  # settings in SI units, by quantity
    constants: Mapping[str, float] = field(default_factory=dict)  # of the instrument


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

    def followed_by(self, others: Sequence[Self]) -> Self:
        """With the rows of tables that have the same columns."""
        tables = [self, *others]
        columns = (
            replace(
                parts[0],
                values=np.concatenate([part.values for part in parts]),
                faults={line: text for part in parts for line, text in part.faults.items()},
            )
            for parts in zip(*(table.columns for table in tables), strict=True)
        )
        lines = np.concatenate([table.lines for table in tables])
        return replace(self, columns=tuple(columns), lines=lines)

    def follows(self, other: Self) -> bool:
        """Whether it is the next step of the same test."""
        before = other.context.place
        return before is not None and self.context.place == (before[0], before[1] + 1)

    def without(self, rows: np.ndarray, reason: str, note: Note) -> Self:
        """The other rows, with a note of those that go."""
        if not rows.any():
            return self
        note(dropped(self.lines[rows].tolist(), rows.size, reason))
        return self.take(~rows)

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

    def words(self, quantity: str) -> set[str]:
        """All that a column of text holds."""
        return {word for column in self.all(quantity) for word in set(column.values)} - {""}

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

    def in_si(self, *quantities: str) -> np.ndarray | None:
        """The values of that column, which must be numbers in a known unit."""
        if (column := self.column(*quantities)) is None:
            return None
        self.require_numbers(column)
        return column.si

    def require_numbers(self, *columns: Column) -> None:
        for column in columns:
            if line := self.first_fault(column):
                raise InputError(
                    f"line {line} has {column.faults[line].strip()[:40]!r} in {column}, which is"
                    " not a number like the others. Correct it, or leave the cell empty to drop"
                    " the row."
                )
        causes, remedies = [], []
        for column in (column for column in columns if not column.to_si):
            unit = (column.unit or "").strip("[]() ")
            causes.append(f"{column} has " + (f"the unknown unit {unit!r}" if unit else "no unit"))
            first, *others = USUAL_UNITS[column.role]
            remedies.append(
                f"--unit {column.role}={first}" + f" (or {', '.join(others)})" * bool(others)
            )
        if causes:
            raise InputError(f"{', and '.join(causes)}. Add {' and '.join(remedies)}.")

    def lacks(self, quantity: str) -> str:
        """Why there is no such column, and what to do."""
        if not any(self.headings):
            width = len(self.headings)
            options = _NUMBERED_SERIES if width > 2 else _NUMBERED_CURVE
            remedy = f"Add one, or count them from 1 and give their units, as in {options}."
            if width > 2 * self.lines.size:
                remedy = "If each quantity is on a row, transpose the table."
            return f"it has no header, so its {width} columns cannot be told apart. {remedy}"
        if self.all(quantity):
            return f"{self.all(quantity)[0]} is empty. Fill in the {quantity}."
        headings = [repr(heading[:40]) for heading in self.headings if heading]
        shown = ", ".join(headings[:_SHOWN_HEADINGS]) + ", ..." * (len(headings) > _SHOWN_HEADINGS)
        among = "" if self.context.exported else f" (such as {_TIDY_NAMES[quantity]}) among {shown}"
        remedy = f"Add one, or name it with --column {quantity}=NAME."
        return f"it has no {quantity} column{among}. {remedy}"
