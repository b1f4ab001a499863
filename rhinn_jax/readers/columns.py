"""From a header and the cells under it to recognised columns with units."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..files import FORMULA_MARKS
from .hints import Hints
from .numbers import Numbers
from .table import Column, Context, Table
from .units import is_unit, to_si
from .vocabulary import NAMED_BY_USER, Meaning, is_called, marks_waveform, meaning, unit_in

# Naming the column of one quantity sets aside those that would be preferred to it.
_PREFERRED = {
    "time": ("step_time",),
    "torque": ("stress",),
    "rate": ("strain",),
    "angle": ("strain", "rate"),
    "speed": ("strain", "rate", "angle"),
}
_SIGNS_OF_AN_EXPORT = ("point", "action", "segment", "step_time")
_TIDY_UNITS = {"strain": "1", "rate": "1/s", "omega": "rad/s"}
SI_UNITS = {"time": "s", "stress": "Pa", "n1": "Pa"} | _TIDY_UNITS


class Heading(NamedTuple):
    position: int
    text: str
    meaning: Meaning
    waveform: bool


def recognise(header: Sequence[str], below: Sequence[Sequence[str]], hints: Hints) -> list[Heading]:
    """The columns that may be needed. `below` has the rows between the header and the numbers."""
    unit_row = next((row for row in below if any(map(is_unit, row))), None)
    found = []
    for position, text in enumerate(header):
        unit = None if unit_row is None else "".join(unit_row[position : position + 1]).strip()
        under = [row[position] for row in below if position < len(row)]
        known = _named(position, text, unit, hints) or meaning(text, unit)
        if known and known.quantity != "other":
            found.append(Heading(position, text, known, any(map(marks_waveform, [text, *under]))))
    named = {h.meaning.quantity for h in found if h.meaning.rank == NAMED_BY_USER}
    displaced = named.union(*(_PREFERRED.get(quantity, ()) for quantity in named))
    return [
        h for h in found if h.meaning.rank == NAMED_BY_USER or h.meaning.quantity not in displaced
    ]


def _named(position: int, text: str, unit_below: str | None, hints: Hints) -> Meaning | None:
    for quantity, name in hints.columns.items():
        if str(name) == str(position + 1) or (text and is_called(text, str(name))):
            return Meaning(quantity, unit_in(text, quantity) or unit_below, NAMED_BY_USER)
    return None


def labels(cells: Sequence[str], quantity: str) -> Numbers:
    """A column of text. An empty cell continues the one above, unless it is one test's history."""
    names = {cell: _unescaped(unicodedata.normalize("NFC", cell.strip())) for cell in set(cells)}
    text = np.array([names[cell] for cell in cells], dtype=object)
    if quantity in ("start", "previous", "flow"):
        return Numbers(text, {}, False)
    return Numbers(text[np.maximum.accumulate(np.arange(text.size) * (text != ""))], {}, False)


def _unescaped(name: str) -> str:
    return name[1:] if name.startswith(tuple(f"'{mark}" for mark in FORMULA_MARKS)) else name


def assemble(
    context: Context,
    header: Sequence[str],
    contents: dict[Heading, Numbers],
    lines: np.ndarray,
    hints: Hints,
) -> Table:
    """A table, each of whose units comes from the file, else the user, else the tidy format."""
    tidy = _is_tidy(header, list(contents))
    if not tidy and any(heading.meaning.quantity in _SIGNS_OF_AN_EXPORT for heading in contents):
        context = replace(context, exported=True)
    columns, notes = [], []
    for heading, (values, faults, per_cent) in contents.items():
        position, text, (quantity, _, rank), waveform = heading
        stated = "%" if per_cent else _stated_unit(heading, context)
        given = to_si(quantity, unit := hints.units.get(quantity.removeprefix("step_")))
        implied = _implied_unit(heading, tidy, context)
        factor = to_si(quantity, stated) or given or to_si(quantity, implied)
        column = Column(
            position + 1, text, quantity, rank, stated, factor, waveform, values, faults
        )
        if given and factor != given:
            notes.append(f"{column} states its unit, {stated}, so {unit} was not applied to it.")
        columns.append(column)
    return Table(context, tuple(header), tuple(columns), lines, tidy, tuple(notes))


def _stated_unit(heading: Heading, context: Context) -> str | None:
    unit = heading.meaning.unit
    if context.per_cent_format and not context.exported and to_si("strain", unit) == 0.01:
        return "%, or a fraction in cells formatted as %"
    return unit


def _implied_unit(heading: Heading, tidy: bool, context: Context) -> str | None:
    unit = heading.meaning.unit
    if unit and unit.strip("[]() "):
        return None
    if tidy:
        return _TIDY_UNITS.get(heading.text.lower())
    return "1" if unit is not None and context.blank_is_fraction else None


def _is_tidy(header: Sequence[str], headings: list[Heading]) -> bool:
    """Whether the columns have the tidy format's names, which put them in SI units."""
    names = {re.sub(r"[\s.-]+", "_", text.strip("# ").lower()) for text in header}
    quantities = {heading.meaning.quantity for heading in headings}
    if "time_s" in names:
        return "stress_pa" in names or "stress" not in quantities
    responses = {"stress_pa", "storage_pa", "loss_pa"}
    measures = quantities & {"stress", "storage_modulus", "loss_modulus", "viscosity", "torque"}
    timed = quantities & {"time", "step_time"}
    return bool(not timed and names & {"rate", "omega"} and (names & responses or not measures))
