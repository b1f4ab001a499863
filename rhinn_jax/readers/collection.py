"""From the tables of one file to its tests, with an account of every step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..data import MIN_POINTS, Experiment, LabTest, Source, require_trainable, why_untrainable
from ..data.levels import isotherms_of
from ..errors import InputError
from .control import guess_controls
from .flags import without_invalid
from .geometry import Geometry
from .hints import Hints
from .history import adjoins, continuing, time_after
from .joining import joined
from .kinds import steady_kind
from .record import Record
from .signals import record_of
from .steady import gathered, isotherms, steady_test_of
from .steps import steps_of
from .table import Note, Table, Unusable
from .trimming import after_settling, split_at_rests

MAX_STEPS = 10_000
SHOWN_NAMES = 6

Skipped = tuple[str, InputError]  # the name of a step or a sheet, and why


class Contents(NamedTuple):
    """What one file holds."""

    tables: list[Table]
    unpicked: list[Table]  # on other sheets than those asked for; they may show the constants
    skipped: list[Skipped]  # the sheets that give no table


class Collection:
    """The tests in some tables.

    Attributes:
        tests: Each with the test or sheet that it is part of, if there are several.
        notes: What was dropped, repaired, assumed or skipped.
    """

    def __init__(self, contents: Contents, stem: str, hints: Hints) -> None:
        """`stem` is the name of a test that has no other."""
        tables, unpicked, skipped = contents
        self.tests: list[tuple[LabTest, str]] = []
        self._stem, self._hints = stem, hints
        self._notes = [note for table in tables for note in table.notes]
        self._skipped: list[Skipped] = []
        self._several = len({table.context.parent for table in tables + unpicked}) > 1
        records = self._read_steps(tables, Geometry(tables + unpicked, hints))
        guess_controls(records)
        self._build_experiments(joined(records, self._note_for))
        if not self.tests:
            raise nothing_usable(
                self._skipped + [x for x in skipped if not isinstance(x[1], Unusable)]
            )
        found = [test for test, _ in self.tests]
        is_own = hints.both_signals and not any(table.context.exported for table in tables)
        if is_own and all(why_untrainable(x) and not x.temperature_ramp for x in found):
            require_trainable(found)
        self.notes = list(dict.fromkeys(self._notes)) + _by_reason([*self._skipped, *skipped])

    def _note_for(self, name: str) -> Note:
        return lambda text: self._notes.append(f"in {name!r}, {text}")

    @contextmanager
    def _reading(self, name: str, table: Table) -> Iterator[Note]:
        """Skip the step if it has a fault, unless it is part of a table meant to be read whole."""
        count = len(self._notes)
        try:
            yield self._note_for(name)
        except InputError as fault:
            whole_sheet = isinstance(fault, Unusable) and not table.all("experiment")
            if not (table.context.exported or whole_sheet or self._several):
                raise InputError(f"in {name!r}, " * (name != self._stem) + str(fault)) from None
            del self._notes[count:]
            self._skipped.append((name, fault))

    def _name(self, table: Table) -> str:
        return table.context.name or self._parent(table) or self._stem

    def _parent(self, table: Table) -> str:
        return table.context.parent * self._several

    def _add(self, test: LabTest, table: Table, note: Note) -> None:
        self.tests.append((test, self._parent(table)))
        if test.temperature_ramp and self._hints.both_signals and isotherms_of(test) == [test]:
            note(
                f"{why_untrainable(test)}, so no law is fitted to it. If it was shifted to one"
                " temperature, delete that column."
            )

    def _read_steps(self, tables: Sequence[Table], geometry: Geometry) -> list[Record]:
        """Add the steady tests, and return the time series."""
        hints = self._hints
        steps = list(islice((step for table in tables for step in steps_of(table)), MAX_STEPS + 1))
        if len(steps) > MAX_STEPS:
            raise InputError(f"it has more than {MAX_STEPS:,} steps, the limit. Split the file.")
        records = []
        for step, others in gathered(steps, hints):
            name, constants = self._name(step.table), partial(geometry.factors, step.table)
            with self._reading(name, step.table) as note:
                if others:
                    note(f"the points go on through {self._name(others[-1].table)!r}.")
                step = without_invalid(step, note)
                if not step.cycle_rows and (kind := steady_kind(step.table, hints)):
                    for suffix, part in isotherms(step.table):
                        test = steady_test_of(part, kind, name + suffix, constants, hints, note)
                        self._add(test, part, note)
                else:
                    records.append(record_of(step, name, constants, hints, note))
        return records

    def _build_experiments(self, records: Sequence[Record]) -> None:
        earlier: dict[str, Experiment] = {}
        above: tuple[Record, Experiment] | None = None
        for record in records:
            table = record.tables[0]
            with self._reading(record.name, table) as note:
                if above and adjoins(above[0], record):
                    record.time = time_after(above[0], record)
                    experiment = continuing(above[1], _experiment_of(record, earlier))
                else:
                    experiment = _experiment_of(record, earlier)
                if not table.tidy and self._hints.both_signals:
                    experiment = after_settling(experiment, note)
                parts = split_at_rests(experiment, note) if table.context.exported else [experiment]
                for part in parts:
                    self._add(part, table, note)
                earlier[record.name], above = parts[-1], (record, parts[-1])


def _experiment_of(record: Record, earlier: dict[str, Experiment]) -> Experiment:
    if (size := record.time.size) < MIN_POINTS:
        raise InputError(f"it has too few points ({size}). Record at least {MIN_POINTS}.")
    arguments = record.columns | record.facts | {"name": record.name, "control": record.control}
    if (name := record.facts.get("previous")) is not None:
        if name not in earlier:
            raise InputError(f"it continues {name!r}, but no experiment above it has that name.")
        arguments["previous"] = earlier[name]
    experiment = Experiment(record.time, **arguments)  # pyright: ignore[reportArgumentType]
    experiment.source = Source(record.lines, guessed=record.guessed)
    if record.facts.get("start") == "cycle" and experiment.oscillation is None:
        raise Unusable("its waveform is shorter than one cycle. Export it again.")
    return experiment


def nothing_usable(skipped: Sequence[Skipped]) -> InputError:
    """The error for a file of which every step or sheet was skipped."""
    faults = [fault for _, fault in skipped]
    kind = Unusable if all(isinstance(f, Unusable) for f in faults) else InputError
    if len(set(map(str, faults))) == 1:
        return kind(str(faults[0]))
    reasons = _by_reason(skipped)[:SHOWN_NAMES]
    return kind("\n  ".join(["none of its steps is a usable test.", *reasons]))


def _by_reason(skipped: Sequence[Skipped]) -> list[str]:
    names = defaultdict(list)
    for name, fault in skipped:
        names[str(fault)].append(repr(name))
    return [
        f"skipped {', '.join(group)}: {reason}"
        if len(group) <= 2 * SHOWN_NAMES
        else f"skipped {len(group)} steps, from {group[0]} to {group[-1]}: {reason}"
        for reason, group in names.items()
    ]
