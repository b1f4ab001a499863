"""Reading files, folders and tables, with an account of all that was left out."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data import Experiment, LabTest, require_trainable, why_untrainable
from ..errors import InputError
from .geometry import Geometry
from .hints import Hints
from .history import continuing
from .layout import tables_in
from .memory import has_named_columns, table_of
from .sheets import sheets_of
from .signals import experiment_of
from .steady import steady_test_of
from .steps import steady_kind, steps_of
from .table import Table, Unusable
from .vocabulary import NAMED_BY_USER

MAX_STEPS = 10_000
_SHOWN_NAMES = 6
_IN_MEMORY = "The table"
_NO_TABLE = "it holds no table of numbers. It needs a time series, a flow curve or moduli."


class ReadingWarning(UserWarning):
    """Rows were dropped or repaired, or steps were skipped."""


class Reading(NamedTuple):
    experiments: list[LabTest]
    notes: list[str]  # what was dropped, repaired or skipped, and why


class _Found(NamedTuple):
    experiment: LabTest
    parents: tuple[str, str]  # its test or sheet, and its file


class _Part(NamedTuple):
    """What one file or table gave."""

    label: str
    found: list[_Found]
    notes: list[str]
    named: set[str]  # the quantities for which it has the column that the user named


def read(*sources: Any, **hints: Any) -> list[Any]:
    """The tests in files, folders, pandas tables, mappings of columns or arrays.

    Time series come first, as `Experiment`s, and then each `FlowCurve` and sweep of `Moduli`.
    An array has the columns time, strain and stress; a tuple holds those three arrays. The keyword
    arguments are those of `Hints`. What is dropped or skipped comes as a `ReadingWarning`.

        read("sweep.csv")
        read("raw.txt", columns={"time": 4, "stress": "tau"}, units={"time": "s"})
    """
    experiments, notes = survey(sources, Hints(**hints))
    if notes:
        warnings.warn("\n".join(notes), ReadingWarning, stacklevel=2)
    return experiments


def survey(sources: Iterable[Any], hints: Hints) -> Reading:
    """Like `read`, but the notes are returned."""
    parts = [
        part
        for source in _flattened(sources)
        for part in (_folder(source, hints) if _is_folder(source) else [_part(source, hints)])
    ]
    if not parts:
        raise InputError("There is nothing to read. Give at least one file.")
    if unmatched := set(hints.columns).difference(*(part.named for part in parts)):
        quantity = min(unmatched)
        name = hints.columns[quantity]
        raise InputError(
            f"{parts[0].label}: it has no column {name!r}. Check --column {quantity}={name}."
        )
    notes = [f"{part.label}: {note}" for part in parts for note in part.notes]
    for place, part in enumerate(parts):
        for test, _ in part.found:
            file = "" if part.label == _IN_MEMORY else part.label
            test.source = test.source and test.source._replace(file=file, place=place)
    found = (each for part in parts for each in part.found)
    ordered = sorted(found, key=lambda each: not isinstance(each.experiment, Experiment))
    return Reading(_uniquely_named(ordered), notes)


def _part(source: Any, hints: Hints) -> _Part:
    label = str(source) if isinstance(source, Path) else _IN_MEMORY
    try:
        with np.errstate(all="ignore"):  # empty cells are NaN
            tables, bare_sheets = _tables_of(source, hints)
            found, notes = _experiments_in(tables, source, bare_sheets, hints)
    except InputError as fault:
        raise type(fault)(f"{label}: {fault}") from None
    named = {c.quantity for table in tables for c in table.columns if c.rank == NAMED_BY_USER}
    return _Part(label, found, notes, named)


def _is_folder(source: object) -> bool:
    return isinstance(source, Path) and source.is_dir()


def _folder(folder: Path, hints: Hints) -> list[_Part]:
    """A part for each file. One that holds no test is skipped, but a faulty one is not."""
    parts = []
    for path in _files_in(folder):
        try:
            parts.append(_part(path, hints))
        except Unusable as fault:
            reason = str(fault).removeprefix(f"{path}: ")
            parts.append(_Part(str(path), [], [f"skipped, as {reason}"], set()))
    if not any(part.found for part in parts):
        reasons = [f"\n  {part.label}: {part.notes[0]}" for part in parts[:_SHOWN_NAMES]]
        raise InputError(
            f"{folder}: no file directly in this folder holds an experiment. Name the files to"
            f" read.{''.join(reasons)}"
        )
    return parts


def _flattened(sources: Iterable[Any]) -> Iterator[Any]:
    for source in sources:
        if isinstance(source, list) and all(map(_is_whole_source, source)):
            yield from _flattened(source)
        else:
            yield Path(source) if isinstance(source, str | os.PathLike) else source


def _is_whole_source(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or has_named_columns(item)


def _files_in(folder: Path) -> list[Path]:
    """Without hidden files and Excel's locks, and with run2 before run10."""
    files = (p for p in folder.iterdir() if p.is_file() and not p.name.startswith((".", "~$")))
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))


def _tables_of(source: Any, hints: Hints) -> tuple[list[Table], list[str]]:
    """The tables, and the names of the sheets that have none."""
    if not isinstance(source, Path):
        return [table_of(source, hints)], []
    tables, bare = [], []
    for sheet in sheets_of(source):
        try:
            found = tables_in(sheet, hints)
        except InputError as fault:
            raise type(fault)(f"in {sheet.name!r}, " * bool(sheet.name) + str(fault)) from None
        tables += found
        bare += [] if found else [sheet.name]
    if not tables:
        raise Unusable(_NO_TABLE)
    return tables, bare


def _experiments_in(
    tables: list[Table], source: Any, bare_sheets: list[str], hints: Hints
) -> tuple[list[_Found], list[str]]:
    stem = source.stem if isinstance(source, Path) else "experiment"
    geometry = Geometry(tables, hints)
    several_parents = len({table.context.parent for table in tables}) > 1
    found, notes = [], []
    skipped: list[tuple[str, InputError]] = []
    earlier: dict[str, Experiment] = {}
    above: tuple[Experiment, Table] | None = None  # the last time series
    for table in tables:
        parent = table.context.parent
        for step in steps_of(table):
            if len(found) + len(skipped) == MAX_STEPS:
                raise InputError(
                    f"it has more than {MAX_STEPS:,} steps, the limit. Split the file."
                )
            name = step.table.context.name or (parent if several_parents else "") or stem
            said: list[str] = []
            constant = partial(geometry.constant, table=table)
            try:
                if kind := steady_kind(step, hints):
                    experiment = steady_test_of(
                        step.table, kind, name, constant, hints, said.append
                    )
                else:
                    experiment = experiment_of(step, name, constant, hints, said.append, earlier)
            except InputError as fault:
                # An export mixes all kinds of step, but a user's table is meant to be read whole.
                whole_sheet = isinstance(fault, Unusable) and not table.all("experiment")
                if not (table.context.exported or whole_sheet):
                    raise InputError(f"in {name!r}, " * (name != stem) + str(fault)) from None
                skipped.append((name, fault))
                continue
            if isinstance(experiment, Experiment):
                experiment = continuing(*above, experiment, step.table) if above else experiment
                earlier[name], above = experiment, (experiment, step.table)
            found.append(_Found(experiment, (parent * several_parents, stem)))
            notes += [*table.notes, *(f"in {name!r}, {note}" for note in said)]
    if not found:
        raise _nothing_usable(skipped)
    if hints.both_signals and not any(table.context.exported for table in tables):
        _require_some_response([each.experiment for each in found])
    skipped += [(name, Unusable("it holds no table of numbers.")) for name in bare_sheets]
    return found, list(dict.fromkeys(notes)) + _by_reason(skipped)


def _require_some_response(experiments: list[LabTest]) -> None:
    if all(map(why_untrainable, experiments)):
        require_trainable(experiments)


def _nothing_usable(skipped: list[tuple[str, InputError]]) -> InputError:
    faults = [fault for _, fault in skipped]
    kind = Unusable if all(isinstance(f, Unusable) for f in faults) else InputError
    if len(set(map(str, faults))) == 1:
        return kind(str(faults[0]))
    reasons = _by_reason(skipped)[:_SHOWN_NAMES]
    return kind("\n  ".join(["none of its steps is a usable test.", *reasons]))


def _by_reason(skipped: list[tuple[str, InputError]]) -> list[str]:
    names = defaultdict(list)
    for name, fault in skipped:
        names[str(fault)].append(repr(name))
    return [
        f"skipped {', '.join(group)}: {reason}"
        if len(group) <= 2 * _SHOWN_NAMES
        else f"skipped {len(group)} steps, from {group[0]} to {group[-1]}: {reason}"
        for reason, group in names.items()
    ]


def _uniquely_named(found: list[_Found]) -> list[LabTest]:
    """Tell equal names apart by their test or sheet, else by their file, else by a number."""
    for level in range(2):
        parents = defaultdict(set)
        for experiment, above in found:
            parents[experiment.name].add(above[level])
        for experiment, above in found:
            if len(parents[experiment.name]) > 1 and above[level] not in ("", experiment.name):
                experiment.name = f"{above[level]}/{experiment.name}"
    taken, copies = set(), Counter[str]()
    for experiment, _ in found:
        name = experiment.name
        while experiment.name in taken:
            copies[name] += 1
            experiment.name = f"{name} ({copies[name] + 1})"
        taken.add(experiment.name)
    return [experiment for experiment, _ in found]
