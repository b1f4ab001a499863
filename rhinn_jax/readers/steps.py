"""Cutting a table into steps and waveforms."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..data import MIN_POINTS
from .hints import HELD
from .kinds import summary_rows
from .numbers import measure_in
from .table import Column, Table
from .units import to_si


class Step(NamedTuple):
    table: Table
    cycle_rows: int = 0  # for a waveform, the rows in a whole cycle


def steps_of(table: Table) -> Iterator[Step]:
    """The parts of a table that may each be an experiment."""
    sweep = table.context.parent, table.context.name
    table = replace(table, context=replace(table.context, sweep=sweep))
    for block in map(_with_captions, _side_by_side(_with_waveforms_marked(table))):
        steps = [step for part in _labelled(block) for step in _steps_in(part)]
        # Rows that an instrument numbers by action or segment are one run, but "samples" are not.
        one_run = block.context.exported and not block.all("experiment", "group")
        for number, step in enumerate(steps):
            if len(steps) > 1:
                place = (f"{block.context.name} {block.lines[0]}", number) if one_run else None
                context = replace(step.table.context, place=place)
                step = step._replace(table=replace(step.table, context=context))
            yield step


def _with_captions(table: Table) -> Table:
    """A value such as "2.5 1/s" by a column's heading is that of a held signal."""
    held = {
        quantity: measure[0] * factor
        for measure in (measure_in(column.caption) for column in table.columns)
        for quantity in HELD
        if measure and (factor := to_si(quantity, measure[1]))
    }
    return replace(table, context=replace(table.context, held={**table.context.held, **held}))


def _steps_in(table: Table) -> Iterator[Step]:
    if any(c.waveform and c.filled.any() for c in table.numeric):
        return _waveforms(table)
    parts = _moduli_apart(table.only(waveform=False))
    return (Step(step) for part in parts for step in _between_resets(part))


def _moduli_apart(table: Table) -> list[Table]:
    """A tidy table's kinds are told apart by the columns that are filled, even under one name."""
    if not table.tidy or not table.used("omega"):
        return [table]
    moduli = np.any([c.filled for c in table.all("omega", "storage_modulus", "loss_modulus")], 0)
    timed = np.isfinite(table.values("time"))
    moduli &= ~timed
    others = ~moduli & (timed | np.isfinite(table.values("rate")))
    return [table.take(~others), table.take(others)] if moduli.any() and others.any() else [table]


def _with_waveforms_marked(table: Table) -> Table:
    """Settle which columns hold whole cycles, beside others that have one value a cycle."""
    counts = sorted(column.filled.sum() for column in table.all("stress"))
    twins = len(counts) == 2 and 0 < counts[0] * MIN_POINTS < counts[1]
    if not twins and not table.context.exported:  # "waveform" is then just a word in a heading
        return replace(table, columns=tuple(replace(c, waveform=False) for c in table.columns))
    if not twins and not any(c.waveform and c.filled.any() for c in table.numeric):
        return table

    def runs(column: Column) -> bool:
        return column in table.numeric and bool(_changes(column).mean() > 0.5)

    columns = (replace(c, waveform=c.waveform or runs(c)) for c in table.columns)
    return replace(table, columns=tuple(columns))


def _changes(column: Column) -> np.ndarray:
    """The rows that have a value other than the one above."""
    return column.filled & (np.diff(column.values, prepend=np.nan) != 0)


def _side_by_side(table: Table) -> Iterator[Table]:
    """Experiments that stand next to each other, each with the same columns."""
    shared = tuple(x) if len(x := table.all("temperature")) == 1 else ()
    columns = [column for column in table.columns if column not in shared]
    kinds = [(column.quantity, column.rank, column.waveform) for column in columns]
    size = len(set(kinds))
    if size < 2 or size == len(kinds) or kinds != kinds[:size] * (len(kinds) // size):
        yield table
        return
    for first in range(0, len(kinds), size):
        block = replace(table, columns=tuple(columns[first : first + size]))
        filled = [np.zeros(table.lines.size, bool), *(column.filled for column in block.numeric)]
        block = replace(block, columns=block.columns + shared)
        yield block.take(np.logical_or.reduce(filled), f"block {1 + first // size}")


def _labelled(table: Table) -> Iterator[Table]:
    """The rows of each experiment, or of each step that the instrument names."""
    columns = table.all("experiment")[:1] or [
        column
        for column in table.all("action", "segment", "group")
        # A label such as "sample" may as well count the rows.
        if column.quantity != "group" or 1 < len(set(column.values)) <= table.lines.size // 4
    ]
    if not columns:
        yield table
        return
    parts = [map(_segment, c.values) if c.quantity == "segment" else c.values for c in columns]
    names = list(parts[0] if len(parts) == 1 else map(" ".join, zip(*parts, strict=True)))
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    codes = np.fromiter(map(numbers.__getitem__, names), int)
    order = np.arange(codes.size) if table.all("action") else np.argsort(codes, kind="stable")
    distinct = list(numbers)
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(codes[order]))):
        yield table.take(rows, distinct[codes[rows[0]]])


def _segment(cell: str) -> str:
    """RheoWin numbers a row as "segment|point" or "segment-point"."""
    return "segment " + cell.replace("-", "|").partition("|")[0]


def _between_resets(table: Table) -> Iterator[Table]:
    """Steps that show only in that the time within a step starts again."""
    clocks = [] if table.tidy else table.used("step_time")
    resets = np.flatnonzero(np.diff(clocks[0].values) < 0) + 1 if clocks else np.array([], int)
    if resets.size:  # the summary rows that follow a step go back in time too
        resets = resets[~summary_rows(table)[resets]]
    if not 0 < resets.size <= table.lines.size // MIN_POINTS:
        yield table
        return
    for number, (first, last) in enumerate(pairwise([0, *resets, table.lines.size]), 1):
        yield table.take(slice(first, last), f"step {number}")


def _waveforms(table: Table) -> Iterator[Step]:
    """A cycle starts on each row that has a new set of summary values."""
    summary = [_changes(c) for c in table.only(waveform=False).numeric]
    clocks = table.only(waveform=True).used("time", "step_time")[:1]
    resets = [np.diff(clock.values, prepend=np.nan) < 0 for clock in clocks]
    starts = np.any([np.arange(table.lines.size) == 0, *summary, *resets], axis=0)
    edges = [*np.flatnonzero(starts), table.lines.size]
    sampled = np.any([column.filled for column in table.only(waveform=True).numeric], axis=0)
    sizes = [len(np.trim_zeros(sampled[first:last], "b")) for first, last in pairwise(edges)]
    for number, (first, size) in enumerate(zip(edges, sizes, strict=False), 1):
        yield Step(table.take(slice(first, first + max(size, 1)), f"point {number}"), max(sizes))
