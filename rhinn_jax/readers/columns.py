"""From a header and the cells under it to recognised columns with units."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..files import FORMULA_MARKS
from .hints import Hints
from .numbers import Numbers, measure_in, parse, parse_time
from .table import Column, Context, Table
from .units import is_unit, reading_at_zero, to_si
from .vocabulary import LABELS, NAMED_BY_USER, Meaning, is_called, marks_waveform, meaning, unit_in

# Naming the column of one quantity sets aside those that would be preferred to it.
_PREFERRED = {
    "time": ("step_time",),
    "torque": ("stress",),
    "viscosity": ("stress", "torque"),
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
    caption: str = ""


def is_caption(row: Sequence[str]) -> bool:
    """Whether the row only has values with units, which say how the columns were measured."""
    measures = [measure_in(cell) for cell in row if cell.strip()]
    return all(measure and is_unit(measure[1]) for measure in measures)


def recognise(header: Sequence[str], below: Sequence[Sequence[str]], hints: Hints) -> list[Heading]:
    """The columns that may be needed. `below` has the rows between the header and the numbers."""
    unit_row = next((row for row in below if any(map(is_unit, row))), None)
    captions = next(filter(is_caption, below), ())
    found = []
    for position, text in enumerate(header):
        unit = None if unit_row is None else "".join(unit_row[position : position + 1]).strip()
        under = [row[position] for row in below if position < len(row)]
        known = _named(position, text, unit, hints) or meaning(text, unit)
        if known and known.quantity != "other":
            waveform = any(map(marks_waveform, [text, *under]))
            caption = "".join(captions[position : position + 1])
            found.append(Heading(position, text, known, waveform, caption))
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


def contents_of(
    cells: Sequence[str], quantity: str, lines: np.ndarray, mark: str | None
) -> Numbers:
    """The cells of a column as that quantity is written, given the decimal mark of the sheet."""
    if quantity in LABELS:
        return _labels(cells, quantity)
    return (parse_time if quantity in ("time", "step_time") else parse)(cells, lines, mark)


def _labels(cells: Sequence[str], quantity: str) -> Numbers:
    """An empty cell continues the one above, unless it describes only its own test or row."""
    names = {cell: _unescaped(unicodedata.normalize("NFC", cell.strip())) for cell in set(cells)}
    text = np.array([names[cell] for cell in cells], dtype=object)
    if quantity in ("start", "previous", "flow", "geometry", "status"):
        return Numbers(text, {})
    return Numbers(text[np.maximum.accumulate(np.arange(text.size) * (text != ""))], {})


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
    for heading, (values, faults, shown) in contents.items():
        position, text, (quantity, _, rank), waveform, caption = heading
        stated = shown or _stated_unit(heading, context)
        given = to_si(quantity, unit := hints.units.get(quantity.removeprefix("step_")))
        implied = _implied_unit(heading, tidy, context)
        factor = to_si(quantity, stated) or given or to_si(quantity, implied)
        zero = reading_at_zero(quantity, stated if to_si(quantity, stated) else unit)
        column = Column(
            position + 1,
            text,
            quantity,
            rank,
            stated,
            factor,
            waveform,
            values,
            faults,
            zero,
            caption,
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
    if heading.meaning.quantity == "loss_factor":
        return "1"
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
