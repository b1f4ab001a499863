"""Tables that are already in memory: pandas tables, mappings of columns, and arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from .columns import SI_UNITS, assemble, contents_of, recognise
from .hints import Hints
from .numbers import Numbers, decimal_mark
from .table import Context, Table
from .vocabulary import LABELS

_RAGGED = "its columns differ in length. Give one value a sample in each."
_ARRAY_COLUMNS = ("time", "strain", "stress")


def table_of(source: Any, hints: Hints) -> Table:
    """Columns called plainly `time`, `strain`, `rate` or `stress` are in SI units."""
    named = _named_columns(source, hints)
    if len({column.shape for _, column in named}) != 1 or named[0][1].ndim != 1:
        raise InputError(_RAGGED)
    if not named[0][1].size:
        raise InputError("it is empty. Give at least one record of stress and strain.")
    header = [name for name, _ in named]
    lines = 1 + np.arange(named[0][1].size)
    contents = {}
    for heading in recognise(header, [], hints):
        column = named[heading.position][1]
        quantity = heading.meaning.quantity
        if quantity not in LABELS and column.dtype.kind in "fiu":
            contents[heading] = Numbers(np.where(np.isinf(column), np.nan, column), {})
        else:
            cells = _as_text(column)
            mark = decimal_mark([cells], hints.decimal)
            contents[heading] = contents_of(cells, quantity, lines, mark)
    units = {name: unit for name, unit in SI_UNITS.items() if name in header} | dict(hints.units)
    return assemble(Context(), header, contents, lines, replace(hints, units=units))


def has_named_columns(source: object) -> bool:
    return isinstance(source, Mapping) or hasattr(source, "columns")


def _named_columns(source: Any, hints: Hints) -> list[tuple[str, np.ndarray]]:
    if hasattr(source, "reset_index") and any(source.index.names):
        source = source.reset_index(allow_duplicates=True)
    if has_named_columns(source):
        return [(_heading(name), np.asarray(column)) for name, column in source.items()]
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError(_RAGGED) from None
    columns = [] if array.ndim != 2 else list(min(array, array.T, key=len))
    if hints.columns and columns:
        return [("", column) for column in columns]
    if len(columns) not in (2, 3):
        raise InputError(
            "it is not a path, a table, or arrays of time, strain and stress. Give a tuple of the"
            " three, an array with these three columns, or name the columns with `columns=`."
        )
    return list(zip(_ARRAY_COLUMNS, columns, strict=False))


def _heading(name: object) -> str:
    """pandas gives a heading and the unit under it as a tuple."""
    return f"{name[0]} [{name[-1]}]" if isinstance(name, tuple) else str(name)


def _as_text(column: np.ndarray) -> list[str]:
    missing = ("nan", "None", "<NA>")
    return ["" if text in missing else text.replace("\0", "?") for text in map(str, column)]
