"""What each program writes above its tables.

rSpace and RheoWin write one table and name its steps in a column, so they need nothing here.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from .table import Context
from .units import to_si
from .vocabulary import key, meaning

_TEST = ("test", "versuch", "essai")
_RESULT = ("result", "ergebnis", "resultat", "name", "nom")
_INTERVAL = re.compile(r"(interval|abschnitt|intervalle)((and|und|et)\w+)?")
_TRIOS_STEP = re.compile(r".* - (\d{1,9})( \(\d+\))?")
_NUMBER = r"(\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?)"
_MEASURE = re.compile(rf"{_NUMBER}\s*(.*)")
_STATEMENT = re.compile(rf"\b(omega|ω|frequency|f)\s*[=:]\s*{_NUMBER} ?(Hz|rad/s)?", re.IGNORECASE)


class Preamble:
    """Follows the text of one sheet, since a test's name and constants hold for later tables."""

    def __init__(self, sheet: Context) -> None:
        self._context = sheet
        self._result = ""

    def context(self, rows: Sequence[Sequence[str]]) -> Context:
        """The context of the table under these rows."""
        previous = ""
        for row in rows:
            first, *rest = [cell.strip() for cell in row if cell.strip()]
            if first.endswith(":") and rest:
                self._anton_paar(key(first), rest[0])
            self._trios(previous, first, rest)
            self._statement(" ".join(row))
            previous = first
        return self._context

    def _update(self, **changes: object) -> None:
        self._context = replace(self._context, **changes)

    def _anton_paar(self, label: str, value: str) -> None:
        """RheoCompass nests test, result and interval; RheoPlus has a name and an interval."""
        if label in _TEST:
            self._update(parent=value)
        elif label in _RESULT:
            self._result = value
        elif _INTERVAL.fullmatch(label) and value.isdecimal() and len(value) < 10:
            suffix = "" if value == "1" else f" interval {value}"
            place = f"{self._context.parent}/{self._result}", int(value)
            self._update(name=(self._result + suffix).strip(), exported=True, place=place)

    def _trios(self, previous: str, first: str, rest: list[str]) -> None:
        """A step's title follows "[step]", or heads its sheet. The geometry comes first."""
        title = rest[0] if rest and key(first) == "stepname" else first
        if previous.lower() == "[step]" or (not rest and _TRIOS_STEP.fullmatch(first)):
            declared = previous.lower() == "[step]" or first[:20] == self._context.parent[:20]
            sweep = title.lower().startswith("flow sweep")
            self._update(name=title, exported=declared, sweep=sweep, blank_is_fraction=declared)
            numbered = _TRIOS_STEP.fullmatch(title)  # a file is one procedure, on one sample
            self._update(place=("", int(numbered[1])) if numbered and declared else None)
        known = meaning(first)
        measure = _MEASURE.fullmatch(" ".join(rest))
        if known and known.quantity.endswith("_constant") and measure:
            factor = to_si(known.quantity, measure[2] or known.unit) or 0
            if constant := factor * _number(measure[1]):  # some files have zeros there
                self._update(constants={**self._context.constants, known.quantity: constant})

    def _statement(self, text: str) -> None:
        """A remark such as "omega=0.3" or "f = 1 Hz" above a plain table."""
        if match := _STATEMENT.search(text):
            name, number, unit = match.groups()
            factor = to_si("omega", unit or ("rad/s" if key(name) == "omega" else None))
            self._update(omega=(factor or 0) * _number(number) or None)


def _number(text: str) -> float:
    return float(text.replace(",", "."))
