"""Consecutive steps that are one record: loads and recoveries, and steps too short to be alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..data import MIN_POINTS
from ..data.starts import counted_from
from .control import holds_stress
from .history import adjoins, clock_shift
from .record import Record
from .table import Note, dropped

_LETTING_GO = 5  # rows
_TRACE = 0.25  # of the load


def joined(records: Sequence[Record], note_for: Callable[[str], Note]) -> list[Record]:
    """The records, with those joined that belong together. `note_for` takes a record's name."""
    runs: list[list[Record]] = []
    for record in records:
        if runs and _belongs(runs[-1], record):
            runs[-1].append(record)
        else:
            runs.append([record])
    return [run[0] if len(run) == 1 else _as_one(run, note_for(run[0].name)) for run in runs]


def _belongs(run: list[Record], record: Record) -> bool:
    last = run[-1]
    if last.control != record.control or not adjoins(last, record):
        return False
    if not (last.has_both_signals and record.has_both_signals):
        return False
    size = sum(x.time.size for x in run[:MIN_POINTS])
    creeps = record.control == "stress" and holds_stress(last) and holds_stress(record)
    if creeps and any(x.stress.any() for x in run):
        return True
    short = min(size, record.time.size) < MIN_POINTS
    return short and not any(x.oscillates for x in (last, record) if x.time.size >= MIN_POINTS)


def _as_one(run: list[Record], note: Note) -> Record:
    shifts = np.cumsum([0, *(clock_shift(*pair) for pair in pairwise(run))])
    time = np.concatenate([x.time + shift for x, shift in zip(run, shifts, strict=True)])
    lines = np.concatenate([x.lines for x in run])
    columns = {
        name: np.concatenate([x.columns.get(name, np.full(x.time.size, np.nan)) for x in run])
        for name in {name for x in run for name in x.columns}
    }
    if any("strain" in x.columns for x in run):
        columns.pop("rate", None)
        columns["strain"] = _one_strain(run)
    if run[0].control == "stress":
        columns["stress"] = np.concatenate(
            [run[0].stress, *(_unloaded(*x, note) for x in pairwise(run))]
        )
    names = f"{run[1].name!r}" + f" to {run[-1].name!r}" * (len(run) > 2)
    note(f"the record goes on through {names}, with no pause.")
    later = np.r_[True, time[1:] > np.maximum.accumulate(time)[:-1]]
    if not later.all():
        note(dropped(lines[~later].tolist(), time.size, "that repeat a time"))
    return replace(
        run[0],
        tables=tuple(table for x in run for table in x.tables),
        time=time[later],
        columns={name: values[later] for name, values in columns.items()},
        lines=lines[later],
        rate=None,
        guessed=all(x.guessed for x in run),
    )


def _unloaded(before: Record, record: Record, note: Note) -> np.ndarray:
    """The record's stress, without the trace that a recovery shows while the motor lets go."""
    first, rest = np.split(record.stress, [_LETTING_GO])
    slight = np.abs(first).max() < _TRACE * abs(before.stress[-1])
    if not (slight and first.any() and rest.size) or rest.any():
        return record.stress
    note(
        f"the stress of the recovery is taken as zero from its first row (line {record.lines[0]})."
    )
    return np.zeros(record.time.size)


def _one_strain(run: list[Record]) -> np.ndarray:
    """Some programs count the strain from zero in each step, and others go on counting."""
    parts = [run[0].strain]
    for before, record in pairwise(run):
        unloaded = bool(abs(np.median(record.stress)) < _TRACE * abs(before.stress[-1]))
        shown = counted_from(
            before.strain[-1], record.strain, unloaded and record.control == "stress"
        )
        parts.append(record.strain + (parts[-1][-1] - shown))
    return np.concatenate(parts)
