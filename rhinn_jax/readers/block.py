"""A table while its rows come in."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from ..errors import InputError
from .columns import Heading, assemble, contents_of, is_caption, recognise
from .hints import Hints
from .numbers import Numbers, count_numbers, is_cut_short, looks_numeric
from .sheets import Row
from .table import Context, Table, dropped
from .units import is_unit
from .vocabulary import LABELS, NAME, Meaning, marks_invalid, marks_waveform

_SAMPLED_ROWS = 5000  # for the decimal mark
_SEGMENT_AND_POINT = re.compile(r"\s*\d+[|-]\d+\s*").fullmatch  # RheoWin gives it no heading


def is_remark(cells: list[str]) -> bool:
    first = next(filter(None, map(str.strip, cells)), "")
    return first.endswith(":") or first.startswith("#")


def _is_invalid_point(cell: str) -> bool:
    return cell.lstrip()[:1].isdigit() and marks_invalid(cell)


class Block:
    """Only the cells of recognised columns are kept."""

    def __init__(self, header: list[str], above: list[Row], hints: Hints, known: bool) -> None:
        self.header, self.above, self.hints, self.known = header, above, hints, known
        self.below: list[list[str]] = []  # units and other remarks on the columns
        self.rows: list[tuple[str, ...]] = []
        self.lines: list[int] = []
        self.dropped: list[int] = []
        self.after_hash = False  # the header follows a "#", which may be a heading too
        self._recognise()

    def _recognise(self, first_cell: str = "") -> None:
        captions = [cells for _, cells in self.above[-1:] if is_caption(cells)]
        self.headings = recognise(self.header, self.below + captions, self.hints)
        if not self.header[0] and _SEGMENT_AND_POINT(first_cell):
            self.headings.insert(0, Heading(0, "", Meaning("segment", None, NAME), False))
        numeric = [h.position for h in self.headings if h.meaning.quantity not in LABELS]
        self.numeric = numeric if len(numeric) > 1 else list(range(len(self.header)))
        self.labelled = any(h.position == 0 and h.meaning.quantity in LABELS for h in self.headings)
        # Two more, since `itemgetter` returns a tuple only for several items.
        self.pick: Callable[[Sequence[str]], tuple[str, ...]] = itemgetter(
            *(heading.position for heading in self.headings), 0, 0
        )

    def numbers_in(self, cells: list[str]) -> list[int]:
        """Where the row has numbers. A remark or a "Name: value" line has none."""
        if not self.labelled and (is_remark(cells) or self._is_setting(cells)):
            return []
        return [
            i
            for i in self.numeric
            if i < len(cells) and (looks_numeric(cells[i]) or _is_invalid_point(cells[i]))
        ]

    def _is_setting(self, cells: list[str]) -> bool:
        """Whether it is a name and one number, too short to be a row of the table."""
        named = cells[0][:1].isalpha() and looks_numeric(cells[-1])
        return bool(named and count_numbers(cells) == 1 and len(cells) < len(self.header))

    def has_units(self, cells: list[str]) -> bool:
        return any(is_unit(cells[i]) for i in self.numeric if i < len(cells))

    def pass_over(self, text: list[Row]) -> None:
        """Account for text that turned out to stand inside the table."""
        for line, cells in text:
            if not self.rows and (any(map(marks_waveform, cells)) or is_caption(cells)):
                self.below.append(cells)
            elif self.rows or not self._is_setting(cells):
                self.dropped.append(line)

    def add(self, line: int, cells: list[str], spaced: bool) -> None:
        if self.after_hash and not self.rows and len(cells) == len(self.header) + 1:
            self.header = ["#", *self.header]
            self.below = [row if len(row) == len(cells) else ["", *row] for row in self.below]
        elif self.after_hash and not self.rows:
            self.below = [row[1:] if row[0] == "#" else row for row in self.below]
        width = len(self.header)
        if count_numbers(cells[width:]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {width}. Give every"
                " column a heading, and do not use commas both between and inside cells."
            )
        if spaced and len(cells) < width:  # nothing shows which cell is the missing one
            self.dropped.append(line)
            return
        if not self.rows:
            self._recognise(cells[0])
        self.rows.append(self.pick(cells + [""] * (width - len(cells))))
        self.lines.append(line)

    def cells(self, heading: Heading, stride: int = 1) -> list[str]:
        return list(map(itemgetter(self.headings.index(heading)), self.rows[::stride]))

    def numeric_samples(self) -> Iterator[list[str]]:
        stride = 1 + len(self.rows) // _SAMPLED_ROWS
        return (self.cells(h, stride) for h in self.headings if h.meaning.quantity not in LABELS)

    def table(self, context: Context, mark: str | None, open_end: tuple[int, int] | None) -> Table:
        """`open_end` is the line and position of a cell that the end of the file may have cut."""
        lines = np.array(self.lines, dtype=int)
        contents = {
            h: contents_of(self.cells(h), h.meaning.quantity, lines, mark)
            for h in (self.headings if self.rows else ())
        }
        notes = [
            note
            for h, numbers in contents.items()
            if (self.lines[-1], h.position) == open_end and h.meaning.quantity not in LABELS
            for note in self._mend_the_end(self.cells(h), numbers)
        ]
        if self.dropped:
            total = len(self.dropped) + lines.size
            notes.append(dropped(self.dropped, total, "without a full set of numbers"))
        table = assemble(context, self.header, contents, lines, self.hints)
        return replace(table, notes=(*table.notes, *notes))

    def _mend_the_end(self, cells: list[str], numbers: Numbers) -> Iterator[str]:
        """Leave out a last number that was cut short, and say so."""
        cut, line = is_cut_short(cells, numbers.values), self.lines[-1]
        ending = f"the file ends inside line {line} with {cells[-1].strip()!r}, which"
        if cut:
            numbers.values[-1] = np.nan
            numbers.faults.pop(line, None)
            yield f"{ending} looks cut short and was left out. If it is whole, end the line."
        elif cut is None:
            yield f"{ending} has fewer digits than those above. Check that it is whole."
