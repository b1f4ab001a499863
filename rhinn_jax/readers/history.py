"""What a sample went through before a record: as a tidy table states it, or an export implies."""

from typing import Any

import numpy as np

from ..data import Experiment
from ..data.starts import first_row_is_at_rest, longest_lead
from ..errors import InputError
from .conditions import only
from .record import Record
from .table import Table

_PAUSE = 0.05  # of the step before; after a longer one, what happened to the sample is unknown
_STILL_LOADED = 0.5  # of that step's largest stress
_ONE_CLOCK = 0.9  # of the last time before; rounding can put a step's first time just below that


def stated_history(table: Table) -> dict[str, Any]:
    """The arguments of `Experiment` that a tidy table's columns give, with `previous` by name."""
    if not table.tidy:
        return {}

    before = None
    for column in table.used("before")[:1]:
        if line := table.first_fault(column):
            raise InputError(
                f"line {line} has text in {column}. Give a rate in 1/s or a stress in Pa."
            )
        before = only("before", set(column.values[column.filled].tolist()))
    start, period = only("start", table.words("start")), float(table.values("period")[0])
    start = start and start.lower()
    return {
        "start": start,
        "before": None if before == 0 and start not in (None, "steady") else before,
        "previous": only("previous", table.words("previous")),
        "period": period if period > 0 else None,
    }


def clock_shift(before: Record, record: Record) -> float:
    """What to add to the record's times to put them on the clock of the one before."""
    last = float(before.time[-1])
    return 0.0 if not record.restarts and record.time[0] >= _ONE_CLOCK * last else last


def time_after(before: Record, record: Record) -> np.ndarray:
    """The record's times, so that they show how long after the one before it began.

    An experiment is on the clock of its `previous` if it starts no earlier than that ends.
    """
    last, first, shift = before.time[-1], record.time[0], clock_shift(before, record)
    if shift:
        return record.time + shift * (first >= last)
    return record.time if first >= last else record.time - first + last


def adjoins(before: Record, record: Record) -> bool:
    """Whether the two are consecutive steps of one test, with no pause between them."""
    above, table = before.tables[-1], record.tables[0]
    if not table.follows(above) or "cycle" in (
        before.facts.get("start"),
        record.facts.get("start"),
    ):
        return False
    if min(before.time.size, record.time.size) < 2:
        return True
    longest = max(_PAUSE * np.ptp(before.time), 2 * (before.time[-1] - before.time[-2]))
    # Only a file with a clock for the run and one for the step shows a pause by itself.
    began = table.values("time")[0] - table.values("step_time")[0]
    pause = began - np.fmax.reduce(above.values("time"))
    lead = record.time[0] + clock_shift(before, record) - before.time[-1]
    return not (pause > longest or lead > max(longest, longest_lead(record.time)))


def continuing(previous: Experiment, experiment: Experiment) -> Experiment:
    """The experiment of a step that adjoins the one before, with that for its history."""
    if "cycle" in (previous.start, experiment.start) or previous.flow != experiment.flow:
        return experiment
    linked = experiment.replace(previous=previous, start=None)
    if not linked.lead and all(x.has("strain") and x.has("stress") for x in (previous, experiment)):
        loaded = abs(previous.stress[-1]) > _STILL_LOADED * np.abs(previous.stress).max()
        unloaded = abs(experiment.stress[0]) < 0.1 * abs(previous.stress[-1])
        moves = experiment.control == "strain" and experiment.shape[0].endswith("rate")
        if loaded and unloaded and moves and first_row_is_at_rest(experiment):
            return experiment  # it has rested, for a time that the file does not give
    return linked
