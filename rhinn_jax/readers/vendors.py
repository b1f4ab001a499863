"""What each program writes above its tables.

rSpace and RheoWin write one table and name its steps in a column, so only their settings are here.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..data import Control
from .numbers import measure_in
from .table import Context
from .units import reading_at_zero, to_si
from .vocabulary import geometry_in, key, meaning

_TEST = ("test", "versuch", "essai")
_RESULT = ("result", "ergebnis", "resultat", "name", "nom", key("名前"))
_INTERVAL = re.compile(rf"(interval|abschnitt|intervalle|{key('インターバル')})((and|und|et)\w+)?")
_PROFILE = ("measuringprofile", "messprofil", "profildemesure")
_GEOMETRY = re.compile(
    r"(measuring)?geometry(type|name)?|measuringsystem|messsystem|messgeometrie|systemedemesure"
    r"|sensor"
)
_TRIOS_STEP = re.compile(r".* - (\d{1,9})( \(\d+\))?")
# What the first words of a step's title declare. A peak hold or a ramp may impose either signal.
_TRIOS_KINDS: dict[str, dict[str, Any]] = {
    "flow sweep": {"kind": "curve"},
    "time sweep": {"kind": "time sweep"},
    "creep": {"control": "stress"},
    "stress relaxation": {"control": "strain"},
    "stress growth": {"control": "strain"},
    "sine strain": {"control": "strain"},
}
_CONTROLS: dict[str, Control] = {
    **dict.fromkeys(("strain", "rate", "angle", "speed"), "strain"),
    **dict.fromkeys(("stress", "torque"), "stress"),
}
_SETTINGS = ("rate", "stress", "strain", "omega", "temperature")
_CONSTANTS = ("stress_constant", "strain_constant", "geometry_inertia", "instrument_inertia")
_FREQUENCY = re.compile(
    r"\b(omega|ω|frequency|f)\s*[=:]\s*(\d[\d.,]*(?:e[-+]?\d+)?(?<![.,]))(?![\d.,]*\s*\.\.)"
    r" ?(Hz|rad/s)?",
    re.IGNORECASE,
)
_LONGEST_STATEMENT = 400


class Preamble:
    """Follows the text of one sheet, since a test's name and constants hold for later tables."""

    def __init__(self, sheet: Context) -> None:
        self.context = sheet
        self.awaits_table = False  # a step has been named, and no table has come under it yet
        self._result = ""
        self._passed: list[Context] = []

    def contexts(self, rows: Sequence[Sequence[str]]) -> list[Context]:
        """Those of any steps that these rows name and pass, then that of the table under them."""
        previous, self._passed = "", []
        for row in rows:
            first, *rest = [cell.strip()[:_LONGEST_STATEMENT] for cell in row if cell.strip()]
            if first.endswith(":") and rest:
                self._anton_paar(key(first), rest[0])
            if key(previous) in _PROFILE and (known := meaning(first)):
                self._update(control=_CONTROLS.get(known.quantity))
            self._trios(previous, first, rest)
            self._statements(first, rest)
            previous = first
        return [*self._passed, self.context]

    def _update(self, **changes: object) -> None:
        self.context = replace(self.context, **changes)

    def _begin_step(self, **facts: Any) -> None:
        self._passed += [self.context] * self.awaits_table
        self._update(**{"kind": None, "control": None, "held": {}} | facts)
        self.awaits_table = self.context.exported

    def _anton_paar(self, label: str, value: str) -> None:
        """RheoCompass nests test, result and interval; RheoPlus has a name and an interval."""
        if label in _TEST:
            self._update(parent=value)
        elif label in _RESULT:
            self._result = value
        elif _INTERVAL.fullmatch(label) and (match := re.fullmatch(r"(\d{1,9})([.,]0*)?", value)):
            number = int(match[1])
            name = f"{self._result} interval {number}" if number != 1 else self._result
            place = f"{self.context.parent}/{self._result}", number
            self._begin_step(name=name.strip(), exported=True, place=place)

    def _trios(self, previous: str, first: str, rest: list[str]) -> None:
        """A step's title follows "[step]", or heads its sheet."""
        title = rest[0] if rest and key(first) == "stepname" else first
        if previous.lower() == "[step]" or (not rest and _TRIOS_STEP.fullmatch(first)):
            declared = previous.lower() == "[step]" or first[:20] == self.context.parent[:20]
            numbered = _TRIOS_STEP.fullmatch(title)  # a file is one procedure, on one sample
            kinds = (x for words, x in _TRIOS_KINDS.items() if title.lower().startswith(words))
            self._begin_step(
                name=title,
                exported=declared,
                blank_is_fraction=declared,
                place=("", int(numbered[1])) if numbered and declared else None,
                **next(kinds, {}),
            )

    def _statements(self, first: str, rest: list[str]) -> None:
        """A name and a value: in two cells, or as in "rate = 1 1/s; T = 25 °C"."""
        text = " ".join([first, *rest])[:_LONGEST_STATEMENT]
        if rest:
            self._state(first, " ".join(rest).rpartition("=")[2])
        for part in re.split(r";|, ", text):
            self._state(*re.split("[=:]|$", part, maxsplit=1))
        if match := _FREQUENCY.search(text):  # which may stand anywhere in a title
            name, number, unit = match.groups()
            self._state("omega", f"{number} {unit or 'rad/s' * (key(name) == 'omega')}")

    def _state(self, label: str, value: str) -> None:
        if _GEOMETRY.fullmatch(key(label)):
            self._update(geometry=geometry_in(value) or self.context.geometry)
        number, unit = measure_in(value) or (None, None)
        known = None if number is None else meaning(label.strip(": "), unit or None)
        if number is None or not known or not (factor := to_si(known.quantity, known.unit)):
            return
        quantity = "omega" if known.quantity == "frequency" else known.quantity
        size = (number - reading_at_zero(quantity, known.unit)) * factor
        if quantity in _CONSTANTS and size > 0:  # some files have zeros there
            self._update(constants={**self.context.constants, quantity: size})
        elif quantity in _SETTINGS:
            self._update(held={**self.context.held, quantity: size})
