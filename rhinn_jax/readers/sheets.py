"""A text file or a workbook as rows of cells."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from ..errors import InputError
from .numbers import count_numbers
from .reptate import reptate_table
from .table import Context, Unusable

MAX_TEXT_BYTES = 250_000_000
MAX_WORKBOOK_BYTES = 60_000_000
MAX_UNZIPPED_BYTES = 400_000_000
MAX_LINES = 3_000_000
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how xlsx and xls files begin
_STYLES = "xl/styles.xml"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_SAMPLED_LINES = 300
_QUOTED = re.compile(r'"[^"]*"')
_JSON = re.compile(r'[\s\ufeff\[]*\{\s*"')
# In xls: a cell's style (XF) with one of the two built-in per cent formats, or a FORMAT with %.
_XLS_PER_CENT = re.compile(
    rb"\xe0\0\x14\0..[\x09\x0a]\0[\0-\x03\x08-\x0b]|\x1e\x04.\0...\0[\0\x01][ -~\0]{0,40}0\0?%",
    re.DOTALL,
)
_LONGEST_LINE = 10_000  # characters that are looked at to find the separator
_MOST_LINES_IN_A_CELL = 5
_EXPORT = "Export the data from the rheometer's program as text, CSV or xlsx."

Row = tuple[int, list[str]]  # its number, as an editor shows it, and its cells


class Sheet(NamedTuple):
    context: Context  # its `parent` is the sheet's name, which is empty for a text file
    rows: Iterable[Row]
    spaced: bool = False  # only spaces separate the cells, so an empty cell leaves no trace
    open_end: tuple[int, int] | None = None  # line and position of a cell that no line end closes


def sheets_of(path: Path) -> list[Sheet]:
    """The sheets of a workbook, or the one sheet that a text file is."""
    with path.open("rb") as file:
        is_workbook = file.peek(len(_ZIP)).startswith((_ZIP, _OLE))
        limit = MAX_WORKBOOK_BYTES if is_workbook else MAX_TEXT_BYTES
        _require_within(path.stat().st_size, limit, "bytes")
        content = file.read(limit + 1)  # a pipe has no size to look at
    _require_within(len(content), limit, "bytes")
    return _workbook(content) if is_workbook else [_text(content, path.suffix)]


def _require_within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(
            f"it has {size:,} {what}, and the limit is {limit:,}. Export fewer columns or cycles,"
            " or split the file."
        )


def _text(content: bytes, suffix: str) -> Sheet:
    # Numbers are no language. Judged by the look of a longer sample, UTF-8 can lose to cp1252.
    match = from_bytes(content, steps=1, chunk_size=1, threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None or "\0" in (text := str(match)):
        raise Unusable(f"it is not a workbook, nor UTF-8, UTF-16 or Windows text. {_EXPORT}")
    if not text or text.isspace():
        raise Unusable(f"it is empty. {_EXPORT}")
    if _JSON.match(text):
        raise Unusable(f"it is JSON, which TRIOS can write, but which is not read. {_EXPORT}")
    _require_within(max(text.count("\n"), text.count("\r")), MAX_LINES, "lines")
    lines = text.splitlines(keepends=True)
    separator = _separator(lines[:: 1 + len(lines) // _SAMPLED_LINES])
    spaced = separator == " "
    last = lines[-1].split(None if spaced else separator)
    open_end = None if text[-1].isspace() else (len(lines), len(last) - 1)
    if reptate := reptate_table(lines, suffix):
        return Sheet(*reptate, open_end=open_end)
    rows = _split((line.expandtabs(1).strip() for line in lines) if spaced else lines, separator)
    return Sheet(Context(), rows, spaced, open_end)


def _without_words(quoted: re.Match[str]) -> str:
    """A quoted name may hold numbers and separators, which say nothing of the table."""
    return "name" if re.search(r"[^\W\deE]", quoted[0]) else quoted[0]


def _separator(sample: list[str]) -> str:
    """The character that cuts the lines into numbers."""
    counts, sample = {}, [_QUOTED.sub(_without_words, line[:_LONGEST_LINE]) for line in sample]
    for mark in "\t;,| ":
        rows = (line.split(None if mark == " " else mark) for line in sample)
        numbers = (count_numbers(cell.strip('"\r\n') for cell in row) for row in rows)
        counts[mark] = [count for count in numbers if count > 1]
    most_lines = max(map(len, counts.values()))
    if not most_lines:
        return max("\t;,", key="".join(sample).count)
    # Commas and spaces also stand inside cells, so a tab or semicolon that works comes first.
    others = (mark for mark in "\t;" if 2 * len(counts[mark]) >= most_lines)
    return next(others, None) or max(",| ", key=lambda mark: sum(counts[mark]))


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            if reader.line_num - line > _MOST_LINES_IN_A_CELL:
                raise csv.Error("a quotation mark is not closed")
            line = reader.line_num
            yield line, cells
    except csv.Error as fault:
        raise InputError(
            f"line {line + 1} cannot be split into cells ({fault}). Mend it."
        ) from None


def _workbook(content: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(_ZIP):
            archive = zipfile.ZipFile(io.BytesIO(content))
            size = sum(part.file_size for part in archive.infolist())
            _require_within(size, MAX_UNZIPPED_BYTES, "bytes when unpacked")
            per_cent_format = _formats_per_cent(archive)
        else:
            per_cent_format = bool(_XLS_PER_CENT.search(content))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names}
        return [
            Sheet(
                Context(parent=name, per_cent_format=per_cent_format),
                _as_text(grid.to_python(skip_empty_area=False)),
            )
            for name, grid in grids.items()
        ]
    except InputError:
        raise
    except (CalamineError, *_ZIP_FAULTS) as fault:
        raise Unusable(f"it cannot be opened as a workbook ({fault}). {_EXPORT}") from None


def _formats_per_cent(archive: zipfile.ZipFile) -> bool:
    """Whether any cell has a per cent format. calamine gives values, and not how they are shown."""
    styles = archive.read(_STYLES) if _STYLES in archive.namelist() else b""
    used = styles.partition(b"<cellXfs")[2].partition(b"</cellXfs")[0]
    return bool(
        re.search(rb'numFmtId="(9|10)"', used) or re.search(rb'formatCode="[^"]*0%', styles)
    )


def _as_text(grid: Iterable[Iterable[object]]) -> Iterator[Row]:
    for line, cells in enumerate(grid, 1):
        yield line, [c if isinstance(c, str) else str(c).removesuffix(".0") for c in cells]
