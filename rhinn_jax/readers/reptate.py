"""RepTate's text files: a line of parameters, then columns that the file's extension defines."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ..data import Control, Flow
from ..errors import InputError
from .hints import USUAL_UNITS
from .numbers import looks_numeric, measure_in
from .table import Context
from .units import is_unit, to_si
from .vocabulary import group_words, meaning


class _Format(NamedTuple):
    headings: tuple[str, ...]
    control: Control | None = None
    flow: Flow = "shear"


_MODULI = _Format(("omega [rad/s]", "G' [Pa]", "G'' [Pa]"))
_START_UP = _Format(("time [s]", "stress [Pa]"), "strain")
_FORMATS = {
    ".tts": _MODULI,
    ".osc": _MODULI,
    ".shear": _START_UP,
    ".uext": _START_UP._replace(flow="uniaxial"),
    ".creep": _Format(("time [s]", "strain [1]"), "stress"),
    ".laos": _Format(("time [s]", "strain [1]", "stress [Pa]")),
}
_PARAMETERS = {"gdot": "rate", "stress": "stress", "T": "temperature", "omega": "omega"}
_PARAMETER = re.compile(r"(\w+)\s*=([^;]*)")


def reptate_table(
    lines: Sequence[str], suffix: str
) -> tuple[Context, Iterator[tuple[int, list[str]]]] | None:
    """What the file states, and its rows under headings with units. `None` for any other file."""
    form = _FORMATS.get(suffix := suffix.lower())
    if form is None or not _PARAMETER.match(lines[0].lstrip("\ufeff# ")):
        return None
    first = next((i for i, line in enumerate(lines) if _is_data(line.split())), None)
    if first is None:
        return None
    width = len(lines[first].split())
    if width < len(form.headings):
        raise InputError(
            f"line {first + 1} has {width} cells, but RepTate's {suffix} files have"
            f" {', '.join(form.headings)}. Add what is missing."
        )
    header = _header(lines[1:first], form, width)
    if suffix == ".tts":  # a master curve may list the temperatures that it was shifted from
        header[len(form.headings) :] = [""] * (width - len(form.headings))
    held = {
        _PARAMETERS[name]: measure[0] * factor
        for name, value in _PARAMETER.findall(lines[0])
        if name in _PARAMETERS and (measure := measure_in(value))
        if (factor := to_si(_PARAMETERS[name], measure[1]) if measure[1] else 1)
    }
    context = Context(held=held, control=form.control, flow=form.flow, from_rest=bool(form.control))
    rows = ((i, line.split()) for i, line in enumerate(lines[first:], first + 1))
    return context, chain([(first, header)], rows)


def _is_data(cells: list[str]) -> bool:
    return len(cells) > 1 and bool(looks_numeric(cells[0]) and looks_numeric(cells[1]))


def _header(lines: Sequence[str], form: _Format, width: int) -> list[str]:
    """The file's own headings where they are understood. There may be more of them than columns."""
    texts = filter(None, (line.strip("# \t\r\n") for line in lines))
    rows = [re.split(r"\s*\t\s*", x) if "\t" in x else group_words(x) for x in texts]
    units = rows.pop() if len(rows) > 1 and any(map(is_unit, rows[-1])) else []
    names = rows[-1] if rows and rows[-1] and meaning(rows[-1][0], "".join(units[:1])) else []
    header = []
    for position in range(width):
        name, unit, usual = ("".join(x[position : position + 1]) for x in (names, units, form[0]))
        known = meaning(name, unit or None)
        if known is None or (usual and known.quantity == "n1"):  # in extension, N1 is the stress
            fits = (default := meaning(usual)) and to_si(default.quantity, unit)
            header.append(f"{usual.split()[0]} [{unit}]" if fits else usual)
        elif known.unit:
            header.append(f"{name} [{unit}]" if unit else name)
        elif known.quantity in USUAL_UNITS and known.quantity != "frequency":
            header.append(f"{name} [{USUAL_UNITS[known.quantity][0]}]")
        else:
            header.append(usual)
    return header
