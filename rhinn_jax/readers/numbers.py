"""Cells of text as numbers, with either decimal mark."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError

looks_numeric = re.compile(
    r"\s*'?[-+−–]?[.,]?\d(?:[\d.,'’]|\s(?=\d{3}))*(?:[eEdD][-+−–]?\d+)?\s?%?\s*\Z"
).match

_JOINT = "\0"  # a column is edited as one string, which is many times faster than cell by cell
_MISSING = re.compile(r"[-–—*?.#]*|n\.?/?a\.?|#[a-z/0]+[!?]?|null|none|missing|invalide?|ungültig")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’\xa0\u202f\u2009](?=\d{3}(?!\d))")
# Seen from just after a mark: other than three digits follow, or none, four or a lone 0 precede.
_NOT_THOUSANDS = r"(?!\d{3}(?![\deE]))|(?<!\d.)|(?<=\d{4}.)|(?<=0.)(?<!\d0.)"
_CLOCK = re.compile(r"\s*(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)\s*").fullmatch
_MEASURE = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\d.,/])\s*(.*)").fullmatch
_FIRST_CELLS, _LAST_CELLS = 20, 8  # that show how a column is written
_SIGNS = str.maketrans("−–", "--", "%")
_MARKS = {"point": ".", "comma": ","}


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell is empty, or is not a number
    faults: dict[int, str]  # the cells that are neither, by line
    unit: str | None = None  # that the cells themselves show


def count_numbers(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if looks_numeric(cell))


def decimal_mark(columns: Iterable[Sequence[str]], given: str | None) -> str | None:
    """The one decimal mark that the columns of a sheet show, or `None` if that is in doubt."""
    if given:
        return _MARKS[given]
    marks = set().union(*(_marks_in(_JOINT.join(cells)) for cells in columns))
    return marks.pop() if len(marks) == 1 else None


def _marks_in(text: str) -> set[str]:
    """The marks that stand somewhere where they cannot separate thousands."""
    return {mark for mark in ".," if re.search(f"[{mark}](?=\\d)(?:{_NOT_THOUSANDS})", text)}


def _own_mark(cells: Sequence[str], text: str, lines: np.ndarray) -> str:
    """The decimal mark of a column whose sheet shows none, or both."""
    if len(marks := _marks_in(text)) == 1:
        return marks.pop()
    for line, cell in zip(lines, cells, strict=True):
        if "," in cell and looks_numeric(cell):
            raise InputError(
                f"line {line} has {cell.strip()!r}, and the table does not show whether that comma"
                " is a decimal mark. Use one mark throughout, or add --given decimal=comma or"
                " --given decimal=point."
            )
    return "."


def parse(cells: Sequence[str], lines: np.ndarray, mark: str | None) -> Numbers:
    """One column as numbers, given the decimal mark of its sheet."""
    text = _JOINT.join(cells)
    mark = mark or _own_mark(cells, text, lines)
    per_cent = "%" in text
    if per_cent or not text.isascii():
        text = text.translate(_SIGNS)
    if " " in text or "'" in text or not text.isascii():
        text = _SPACED_THOUSANDS.sub("", text)
    thousands = "," if mark == "." else "."
    if thousands in text:  # any that is not between thousands spoils its cell
        grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?![\deE])"
        text = re.sub(grouped, lambda match: match[0].replace(thousands, ""), text)
        text = text.replace(thousands, "?")
    plain = text.replace(",", ".").split(_JOINT)
    faults = {}
    try:
        values = np.array([cell or "nan" for cell in plain], dtype=float)
    except ValueError:
        numbers = list(map(_number, plain))
        faults = {int(lines[i]): cells[i] for i, number in enumerate(numbers) if number is None}
        values = np.array(numbers, dtype=float)
    values[np.isinf(values)] = np.nan
    if per_cent:  # a bare number among percentages could be either
        bare = (i for i in np.flatnonzero(np.abs(values) > 0).tolist() if "%" not in cells[i])
        faults |= {int(lines[i]): cells[i] for i in bare}
    return Numbers(values, faults, "%" if per_cent else None)


def parse_time(cells: Sequence[str], lines: np.ndarray, mark: str | None) -> Numbers:
    """Like `parse`, but hh:mm:ss is read as seconds."""
    if not any(map(_CLOCK, cells[:_FIRST_CELLS])):
        return parse(cells, lines, mark)
    values, faults = np.full(len(cells), np.nan), {}
    for row, cell in enumerate(cells):
        if match := _CLOCK(cell):
            hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups())
            values[row] = 3600 * hours + 60 * minutes + seconds
        elif not _MISSING.fullmatch(cell.strip().lower()):
            faults[int(lines[row])] = cell
    return Numbers(values, faults, "s")


def measure_in(text: str) -> tuple[float, str] | None:
    """The number and unit of a text such as "2.5 1/s", unless its comma could be either mark."""
    match = _MEASURE(text.strip())
    if not match or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", match[1]):
        return None
    return float(match[1].replace(",", ".")), match[2]


def is_cut_short(cells: Sequence[str], values: np.ndarray) -> bool | None:
    """Whether the end of a file has cut its last number. `None` if it may have, but not by much."""
    *above, last = (cell.strip().lstrip("+-").lower() for cell in cells[-_LAST_CELLS:])
    if len(above) < 3 or not last or len(last) >= min(map(len, above)):
        return False
    if all("e" in cell for cell in above) and "e" not in last:
        return True
    *steps, step = np.abs(np.diff(values[-_LAST_CELLS:]))
    return None if step <= 3 * max(steps) else True


def _number(cell: str) -> float | None:
    try:
        return float(cell.strip().removeprefix("'").replace("D", "e").replace("d", "e"))
    except ValueError:
        return math.nan if _MISSING.fullmatch(cell.strip().lower()) else None
