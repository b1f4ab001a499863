"""Finding the tables in a sheet: each has text above it, a header, perhaps units, and numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from ..data import MIN_POINTS
from ..errors import InputError
from .columns import Heading, assemble, labels, recognise
from .hints import Hints
from .numbers import count_numbers, decimal_mark, looks_numeric, parse
from .sheets import Row, Sheet
from .table import Context, Table, Unusable
from .units import is_unit
from .vendors import Preamble
from .vocabulary import LABELS, NAME, Meaning, group_words, is_called, marks_waveform, meaning

_SAMPLED_ROWS = 5000  # for the decimal mark
_MOST_COLUMNS = 2000
_SETTINGS = {"rate", "omega", "frequency"}  # one of these is all that a steady prediction needs
_MOST_CELLS_OF_TEXT = 100_000  # with no numbers between; text is slow to examine


def tables_in(sheet: Sheet, hints: Hints) -> list[Table]:
    """Every table of the sheet. A few stray numbers in the text above one are no table."""
    blocks = list(_blocks(sheet, hints))
    any_known = any(block.known and block.rows for block in blocks)
    preamble = Preamble(Context(parent=sheet.name, per_cent_format=sheet.per_cent_format))
    contexts = {}
    for block in blocks:
        context = preamble.context([cells for _, cells in block.above])
        filled = block.rows and (block.known or not any_known or len(block.rows) >= MIN_POINTS)
        if filled or (block.known and context.exported and block.below):
            contexts[block] = context
    columns = (cells for block in contexts for cells in block.numeric_samples())
    mark = decimal_mark(columns, hints.decimal)
    return [block.table(context, mark) for block, context in contexts.items()]


class _Block:
    """A table while its rows come in. Only the cells of recognised columns are kept."""

    def __init__(self, header: list[str], above: list[Row], hints: Hints, known: bool) -> None:
        self.header, self.above, self.hints, self.known = header, above, hints, known
        self.below: list[list[str]] = []  # units and other remarks on the columns
        self.rows: list[tuple[str, ...]] = []
        self.lines: list[int] = []
        self.dropped: list[int] = []
        self._recognise()

    def _recognise(self, first_cell: str = "") -> None:
        self.headings = recognise(self.header, self.below, self.hints)
        if not self.header[0] and "|" in first_cell:  # RheoWin's "segment|point" has no heading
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
        if not self.labelled and _is_remark(cells):
            return []
        return [i for i in self.numeric if i < len(cells) and looks_numeric(cells[i])]

    def has_units(self, cells: list[str]) -> bool:
        return any(is_unit(cells[i]) for i in self.numeric if i < len(cells))

    def pass_over(self, text: list[Row]) -> None:
        """Account for text that turned out to stand inside the table."""
        for line, cells in text:
            if not self.rows and any(map(marks_waveform, cells)):
                self.below.append(cells)
            else:
                self.dropped.append(line)

    def add(self, line: int, cells: list[str], spaced: bool) -> None:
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

    def table(self, context: Context, mark: str | None) -> Table:
        lines = np.array(self.lines, dtype=int)
        contents = {
            h: labels(self.cells(h), h.meaning.quantity)
            if h.meaning.quantity in LABELS
            else parse(self.cells(h), lines, mark)
            for h in (self.headings if self.rows else ())
        }
        table = assemble(context, self.header, contents, lines, self.hints)
        if not self.dropped:
            return table
        note = (
            f"dropped {len(self.dropped)} of {len(self.dropped) + lines.size} rows without a full"
            f" set of numbers (first: line {self.dropped[0]})."
        )
        return replace(table, notes=(*table.notes, note))


def _blocks(sheet: Sheet, hints: Hints) -> Iterator[_Block]:
    block: _Block | None = None
    text: list[Row] = []  # since the last header or row of numbers
    width = probe = -1  # if the last row was data: its size, and where it had a number
    examined = 0
    for line, cells in sheet.rows:
        alike = len(cells) == width and looks_numeric(cells[probe])
        if block and alike and (":" not in cells[0] or block.numbers_in(cells)):
            block.rows.append(block.pick(cells))  # nearly every row takes this short way
            block.lines.append(line)
            continue
        if not "".join(cells).strip():
            continue
        cells, width = cells[:_MOST_COLUMNS], -1
        if header := _as_header(cells, sheet.spaced, hints, first=block is None):
            if block and block.rows and block.labelled and header == block.header and not text:
                continue  # tables pasted one under another
            yield from [block] if block else []
            block, text = _Block(header, text, hints, known=True), []
            continue
        if block is None or _is_stray(block, cells):
            block = _unknown_block(cells, text, sheet.spaced, hints) or block
        elif _ends_in_units(text) and (other := _unknown_block(cells, text, sheet.spaced, hints)):
            yield block  # a header with no known names has begun another table
            block = other
        if block and not block.rows and block.has_units(cells):
            block.below += [row for _, row in text] + [cells]
            text = []
        elif block and len(found := block.numbers_in(cells)) > bool(text):
            block.pass_over(text)
            block.add(line, cells, sheet.spaced)
            text, examined = [], 0
            if block.rows:
                width, probe = len(block.header), found[-1]
        elif (examined := examined + sum(map(bool, cells))) < _MOST_CELLS_OF_TEXT:
            text.append((line, cells))
        else:
            raise Unusable(f"up to line {line} it holds text, and no table of numbers.")
    if block:
        block.pass_over(text)
        yield block


def _is_remark(cells: list[str]) -> bool:
    first = next(filter(None, map(str.strip, cells)), "")
    return first.endswith(":") or first.startswith("#")


def _ends_in_units(text: list[Row]) -> bool:
    return len(text) > 1 and any(map(is_unit, text[-1][1]))


def _is_stray(block: _Block, cells: list[str]) -> bool:
    """Whether the block is only a few numbers above a wider table."""
    few = len(block.rows) < MIN_POINTS
    return not block.known and few and bool(count_numbers(cells[len(block.header) :]))


def _as_header(cells: list[str], spaced: bool, hints: Hints, first: bool) -> list[str] | None:
    """The headings, if the row names two quantities, or heads a list of rates or frequencies."""
    if count_numbers(cells) > 1:
        return None
    header = _headings(cells, spaced)
    quantities = {known.quantity for known in map(meaning, header) if known}
    named = [n for n in hints.columns.values() if any(is_called(h, str(n)) for h in header)]
    numeric = quantities.difference(LABELS)
    is_list = first and numeric & _SETTINGS and all(map(meaning, filter(None, header)))
    return header if len(numeric) + len(named) > 1 or (is_list and not hints.both_signals) else None


def _headings(cells: list[str], spaced: bool) -> list[str]:
    if spaced or (len(cells) == 1 and cells[0].startswith("#")):
        return group_words(" ".join(cells))[:_MOST_COLUMNS]
    # A % at the start of a line opens a comment, and is no unit.
    return [cells[0].lstrip("% ").strip(), *(cell.strip() for cell in cells[1:])]


def _unknown_block(cells: list[str], text: list[Row], spaced: bool, hints: Hints) -> _Block | None:
    """A table that starts at this row with no known header, if the row is mostly numbers.

    The new block takes over the text, whose end may be its header and units.
    """
    numbers = count_numbers(cells)
    if numbers < 2 or 2 * numbers < sum(map(bool, cells)) or _is_remark(cells):
        return None
    has_units = _ends_in_units(text)
    header = _headings(text[-1 - has_units][1], spaced) if text else []
    if not header or count_numbers(cells[len(header) :]) or len(header) > len(cells):
        header, has_units = [""] * len(cells), False
    block = _Block(header, text.copy(), hints, known=False)
    block.below = [text[-1][1]] if has_units else []
    text.clear()
    return block
