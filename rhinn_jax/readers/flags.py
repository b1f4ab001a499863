"""Points that the instrument itself does not trust."""

import re

import numpy as np

from .hints import Hints
from .steps import Step
from .table import Note, Table, Unusable
from .vocabulary import marks_invalid

# Anton Paar's codes for a torque, or a loss factor, beyond what can be measured.
_OUT_OF_RANGE = re.compile(r"\bME?[-+](?!\w)|\btaD\b")


def without_invalid(step: Step, note: Note) -> Step:
    """The step without the points whose number or status says that they are invalid."""
    table = step.table
    rows = _with_status(table, {word for word in table.words("status") if marks_invalid(word)})
    for column in (column for column in table.all("point") if column.faults):
        rows |= np.array(
            [marks_invalid(column.faults.get(x, "")) for x in table.lines.tolist()], bool
        )
    if rows.any() and (step.cycle_rows or rows.all()):
        raise Unusable("the instrument marks its points as invalid.")
    return step._replace(table=table.without(rows, "that the instrument marks as invalid", note))


def within_range(table: Table, hints: Hints, note: Note) -> Table:
    """A steady test's points that could be measured. A time series needs the others, for rests."""
    words = {word for word in table.words("status") if _OUT_OF_RANGE.search(word)}
    if not words or hints.flagged == "keep" or not hints.both_signals:
        return table
    rows = _with_status(table, words)
    reason = f"whose status, such as {min(words)!r}, says that they are out of range"
    if rows.all():
        raise Unusable(f"it has only points {reason}. To use them, add --given flagged=keep.")
    return table.without(
        rows, reason, lambda text: note(f"{text} --given flagged=keep keeps them.")
    )


def _with_status(table: Table, words: set[str]) -> np.ndarray:
    rows = np.zeros(table.lines.size, bool)
    for column in table.all("status") if words else ():
        rows |= np.array([word in words for word in column.values], bool)
    return rows
