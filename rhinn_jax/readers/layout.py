"""Finding the tables in a sheet: each has text above it, a header, perhaps units, and numbers."""

from collections.abc import Iterator

from ..data import MIN_POINTS
from ..errors import InputError
from .block import Block, is_remark
from .hints import Hints
from .numbers import count_numbers, decimal_mark, looks_numeric
from .sheets import Row, Sheet
from .table import Context, Table, Unusable
from .units import is_unit
from .vendors import Preamble
from .vocabulary import LABELS, group_words, is_called, meaning

_MOST_COLUMNS = 2000
_SETTINGS = {"rate", "omega", "frequency"}  # one of these is all that a steady prediction needs
_MOST_CELLS_OF_TEXT = 100_000  # with no numbers between; text is slow to examine


def tables_in(sheet: Sheet, preamble: Preamble, hints: Hints) -> list[Table]:
    """Every table of the sheet. A few stray numbers in the text above one are no table."""
    blocks = list(_blocks(sheet, hints))
    any_known = any(block.known and block.rows for block in blocks)
    kept: list[tuple[Block, Context]] = []
    for block in blocks:
        *passed, context = preamble.contexts([cells for _, cells in block.above])
        kept += [(Block([""], [], hints, known=False), step) for step in passed]
        filled = block.rows and (block.known or not any_known or len(block.rows) >= MIN_POINTS)
        if filled or (context.exported and (block.below or preamble.awaits_table)):
            kept.append((block, context))
            preamble.awaits_table = False
        elif block.known and sheet.spaced and block.dropped and not any_known:
            raise InputError(
                f"line {block.dropped[0]} and those below have fewer cells than the header's"
                f" {len(block.header)}, so the columns cannot be told apart. Keep one heading for"
                " each column, or separate the cells with commas or tabs."
            )
    columns = (cells for block, _ in kept for cells in block.numeric_samples())
    mark = decimal_mark(columns, hints.decimal)
    return [block.table(context, mark, sheet.open_end) for block, context in kept]


def _blocks(sheet: Sheet, hints: Hints) -> Iterator[Block]:
    block: Block | None = None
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
            block, text = Block(header, text, hints, known=True), []
            block.after_hash = sheet.spaced and cells[0] == "#"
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
    yield Block([""], text, hints, known=False)  # it may name the geometry, or a step with no table


def _ends_in_units(text: list[Row]) -> bool:
    return len(text) > 1 and any(map(is_unit, text[-1][1]))


def _is_stray(block: Block, cells: list[str]) -> bool:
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


def _unknown_block(cells: list[str], text: list[Row], spaced: bool, hints: Hints) -> Block | None:
    """A table that starts at this row with no known header, if the row is mostly numbers.

    The new block takes over the text, whose end may be its header and units.
    """
    numbers = count_numbers(cells)
    if numbers < 2 or 2 * numbers < sum(map(bool, cells)) or is_remark(cells):
        return None
    has_units = _ends_in_units(text)
    header = _headings(text[-1 - has_units][1], spaced) if text else []
    if not header or count_numbers(cells[len(header) :]) or len(header) > len(cells):
        header, has_units = [""] * len(cells), False
    block = Block(header, text.copy(), hints, known=False)
    block.below = [text[-1][1]] if has_units else []
    text.clear()
    return block
