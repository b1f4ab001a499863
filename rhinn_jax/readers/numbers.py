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
_SIGNS = str.maketrans("−–", "--", "%")
_MARKS = {"point": ".", "comma": ","}


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell is empty, or is not a number
    faults: dict[int, str]  # the cells that are neither, by line
    per_cent: bool  # the cells carry a % sign


def count_numbers(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if looks_numeric(cell))


def parse_columns(
    columns: Sequence[Sequence[str]], lines: np.ndarray, decimal: str | None
) -> list[Numbers]:
    """Read the columns of one table, which settle each other's decimal mark."""
    texts = [_JOINT.join(cells) for cells in columns]
    if decimal or not any("," in text for text in texts):
        marks = [{_MARKS[decimal or "point"]}] * len(texts)
    else:
        marks = [{mark for mark in ".," if _must_be_decimal(mark, text)} for text in texts]
    shared = set().union(*marks)
    return [
        _parse(cells, text, lines, _decimal_mark(own or shared, cells, lines))
        for cells, text, own in zip(columns, texts, marks, strict=True)
    ]


def _must_be_decimal(mark: str, text: str) -> bool:
    """Whether the mark stands somewhere where it cannot separate thousands."""
    after, before = r"(?=\d)(?!\d{3}(?![\deE]))", r"(?:(?<!\d.)|(?<=\d{4}.)|(?<=0.)(?<!\d0.))(?=\d)"
    return bool(re.search(f"[{mark}](?:{after}|{before})", text))


def _decimal_mark(marks: set[str], cells: Sequence[str], lines: np.ndarray) -> str:
    if len(marks) == 1:
        return next(iter(marks))
    for line, cell in zip(lines, cells, strict=True):
        if "," in cell and looks_numeric(cell):
            raise InputError(
                f"line {line} has {cell.strip()!r}, and the table does not show whether that comma"
                " is a decimal mark. Use one mark throughout, or add --given decimal=comma or"
                " --given decimal=point."
            )
    return "."


def _parse(cells: Sequence[str], text: str, lines: np.ndarray, mark: str) -> Numbers:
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
        bare = (i for i in np.flatnonzero(np.abs(values) > 0) if "%" not in cells[i])
        faults |= {int(lines[i]): cells[i] for i in bare}
    return Numbers(values, faults, per_cent)


def _number(cell: str) -> float | None:
    try:
        return float(cell.strip().removeprefix("'").replace("D", "e").replace("d", "e"))
    except ValueError:
        return math.nan if _MISSING.fullmatch(cell.strip().lower()) else None
