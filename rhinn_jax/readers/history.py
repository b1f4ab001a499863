"""What a sample went through before a record: as a tidy table states it, or an export implies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Experiment
from ..data.starts import first_row_is_at_rest, longest_lead
from ..errors import InputError
from .table import Table

_PAUSE = 0.05  # of the step before; after a longer one, what happened to the sample is unknown
_STILL_LOADED = 0.5  # of that step's largest stress


def _only(quantity: str, values: set[Any]) -> Any:
    if len(values) > 1:
        shown = " and ".join(map(repr, sorted(values)[:3]))
        raise InputError(f"its {quantity} is {shown}. Write one throughout an experiment.")
    return next(iter(values), None)


def _word(table: Table, quantity: str) -> str | None:
    return _only(quantity, {x for column in table.all(quantity) for x in column.values} - {""})


def stated_flow(table: Table) -> Any:
    """Shear, unless a column of the user's own table says otherwise."""
    return ((not table.context.exported and _word(table, "flow")) or "shear").lower()


def stated_history(table: Table, earlier: Mapping[str, Experiment]) -> dict[str, Any]:
    """The arguments of `Experiment` that a tidy table's optional columns give."""
    if not table.tidy:
        return {}

    before = None
    for column in table.used("before")[:1]:
        if line := table.first_fault(column):
            raise InputError(
                f"line {line} has text in {column}. Give a rate in 1/s or a stress in Pa."
            )
        before = _only("before", set(column.values[column.filled].tolist()))
    start, name, period = (
        _word(table, "start"),
        _word(table, "previous"),
        float(table.values("period")[0]),
    )
    start = start and start.lower()
    if name is not None and name not in earlier:
        raise InputError(f"it continues {name!r}, but no experiment above it has that name.")
    return {
        "start": start,
        "before": None if before == 0 and start not in (None, "steady") else before,
        "previous": None if name is None else earlier[name],
        "period": period if period > 0 else None,
    }


def continuing(
    previous: Experiment, above: Table, experiment: Experiment, table: Table
) -> Experiment:
    """The experiment, with the one before for its history if they are one run without a pause."""
    first, second = above.context.place, table.context.place
    if not (first and second == (first[0], first[1] + 1)) or "cycle" in (
        previous.start,
        experiment.start,
    ):
        return experiment
    longest = max(_PAUSE * previous.elapsed[-1], 2 * np.diff(previous.time[-2:])[0])
    # Only a file with a clock for the run and one for the step shows a pause by itself.
    began = table.values("time")[0] - table.values("step_time")[0]
    pause = began - np.fmax.reduce(above.values("time"))
    linked = experiment.replace(previous=previous)
    if pause > longest or linked.lead > max(longest, longest_lead(experiment.time)):
        return experiment
    if not linked.lead and all(x.has("strain") and x.has("stress") for x in (previous, experiment)):
        loaded = abs(previous.stress[-1]) > _STILL_LOADED * np.abs(previous.stress).max()
        unloaded = abs(experiment.stress[0]) < 0.1 * abs(previous.stress[-1])
        moves = experiment.control == "strain" and experiment.shape[0].endswith("rate")
        if loaded and unloaded and moves and first_row_is_at_rest(experiment):
            return experiment  # it has rested, for a time that the file does not give
    return linked
