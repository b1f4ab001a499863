"""Reading files, folders and tables, with an account of all that was left out."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data import Experiment, LabTest
from ..data.inertia import evident_inertia
from ..errors import InputError
from .collection import SHOWN_NAMES, Collection, Contents, nothing_usable
from .hints import Hints
from .layout import tables_in
from .memory import has_named_columns, table_of
from .sheets import sheets_of
from .table import Context, Unusable
from .vendors import Preamble
from .vocabulary import NAMED_BY_USER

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

    Raises:
        InputError: If a column or unit cannot be known. The message names the hint that gives it,
            as in `read("raw.txt", columns={"time": 4, "stress": "tau"}, units={"time": "s"})`.

    Example:
        >>> rates = [0.1, 0.3, 1.0, 3.0, 10.0, 30.0]
        >>> table = {"Shear rate (1/s)": rates, "Viscosity (mPa.s)": [90, 80, 60, 40, 25, 15]}
        >>> (curve,) = read(table)
        >>> curve.kind, curve.stress.round(3).tolist()
        ('flow curve', [0.009, 0.024, 0.06, 0.12, 0.25, 0.45])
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
    tests = _uniquely_named(ordered)
    return Reading(tests, notes + _supply_inertia(tests))


def _supply_inertia(tests: list[LabTest]) -> list[str]:
    """Give the tests under stress control the inertia that some of them show, with a note."""
    unknown = [x for x in tests if x.inertia is None]
    with np.errstate(all="ignore"):
        if not (inertia := evident_inertia(unknown)):
            return []
    for x in unknown:
        if isinstance(x, Experiment) and x.control == "stress":
            x.inertia = inertia
    return [
        f"The tests under stress control show an inertia of {inertia:.3g} Pa s², which is allowed"
        " for. If you know the instrument's own, add --given inertia=VALUE."
    ]


def _part(source: Any, hints: Hints) -> _Part:
    label = str(source) if isinstance(source, Path) else _IN_MEMORY
    stem = source.stem if isinstance(source, Path) else "experiment"
    try:
        with np.errstate(all="ignore"):  # empty cells are NaN
            contents = _contents_of(source, hints)
            collection = Collection(contents, stem, hints)
    except InputError as fault:
        raise type(fault)(f"{label}: {fault}") from None
    columns = (column for table in contents.tables for column in table.columns)
    named = {column.quantity for column in columns if column.rank == NAMED_BY_USER}
    found = [_Found(test, (parent, stem)) for test, parent in collection.tests]
    return _Part(label, found, collection.notes, named)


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
        reasons = [f"\n  {part.label}: {part.notes[0]}" for part in parts[:SHOWN_NAMES]]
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


def _contents_of(source: Any, hints: Hints) -> Contents:
    if not isinstance(source, Path):
        return Contents([table_of(source, hints)], [], [])
    sheets = sheets_of(source)
    picked = _picked([sheet.context.parent for sheet in sheets], hints.sheet)
    contents = tables, unpicked, skipped = Contents([], [], [])
    details = Context()  # TRIOS names the geometry on a sheet of its own
    for sheet in sheets:
        name = sheet.context.parent
        context = replace(details, parent=name, per_cent_format=sheet.context.per_cent_format)
        preamble = Preamble(context if name else sheet.context)
        try:
            found = tables_in(sheet, preamble, hints)
            if not any(table.columns for table in found):
                known = preamble.context
                details = Context(geometry=known.geometry, constants=known.constants)
            if not found:
                raise Unusable(_NO_TABLE)
            (tables if name in picked else unpicked).extend(found)
        except InputError as fault:
            skipped += [(name, fault)] * (name in picked)
    if not tables:
        raise nothing_usable(skipped)
    return contents


def _picked(names: list[str], wanted: str | int | None) -> list[str]:
    """The sheets with that name, pattern or number. A text file is always read."""
    if wanted is None or names == [""]:
        return names
    pattern = str(wanted).casefold()
    picked = [x for x in names if x.casefold() == pattern] or [
        name
        for number, name in enumerate(names, 1)
        if str(number) == pattern or fnmatchcase(name.casefold(), pattern)
    ]
    if not picked:
        raise InputError(f"it has no sheet {wanted!r}. Use one of: {', '.join(map(repr, names))}.")
    return picked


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
