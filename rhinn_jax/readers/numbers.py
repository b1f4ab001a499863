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
_SIGNS = str.maketrans("−–", "--", "%")
_MARKS = {"point": ".", "comma": ","}


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell is empty, or is not a number
    faults: dict[int, str]  # the cells that are neither, by line
    per_cent: bool  # the cells carry a % sign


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
    return Numbers(values, faults, per_cent)


def _number(cell: str) -> float | None:
    try:
        return float(cell.strip().removeprefix("'").replace("D", "e").replace("d", "e"))
    except ValueError:
        return math.nan if _MISSING.fullmatch(cell.strip().lower()) else None
