"""The arguments of every command that reads measurements, and the reading itself."""

import math
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..errors import InputError
from .running import say

if TYPE_CHECKING:
    from ..data import LabTest

_NUMBERS = {
    "frequency": "Hz",
    "omega": "rad/s",
    "stress_constant": "Pa/(N m)",
    "strain_constant": "1/rad",
    "rate": "1/s",
    "stress": "Pa",
    "strain": "strain units (1 is 100%)",
    "inertia": "Pa s²",
}
_WORDS = ("control", "decimal", "flow", "geometry", "kind", "flagged", "sheet")


def _option(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading files")


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Exports, tables, workbooks or folders.")
]
Columns = Annotated[
    list[str] | None,
    _option("--column", "QUANTITY=NAME", "Name a column, or count from 1: stress=Tau, time=4."),
]
Units = Annotated[
    list[str] | None,
    _option("--unit", "QUANTITY=UNIT", "A unit that the file leaves out: strain=%, time=min."),
]
Given = Annotated[
    list[str] | None,
    _option(
        "--given",
        "FACT=VALUE",
        "A fact that the file leaves out: a held rate (1/s), stress (Pa) or strain (a fraction),"
        " frequency (Hz), omega (rad/s), stress_constant (Pa/(N m)), strain_constant (1/rad),"
        " control (strain, stress), flow (shear, uniaxial, planar), kind (series, curve),"
        " geometry (plate, cone, cylinder, vane), inertia (Pa s²), decimal (point, comma),"
        " flagged (drop, keep) or sheet (a name, pattern or number).",
    ),
]
Only = Annotated[
    list[str] | None,
    _option("--only", "WHICH", "Use these experiments: names, 'LAOS*', or numbers such as 2,5-8."),
]
HoldOut = Annotated[
    list[str] | None,
    _option("--hold-out", "WHICH", "Keep these experiments out of training, to test on."),
]


class Inputs(NamedTuple):
    experiments: "list[LabTest]"
    held_out: "list[LabTest]"


def load(
    files: Sequence[Path],
    columns: Columns = None,
    units: Units = None,
    given: Given = None,
    only: Only = None,
    hold_out: HoldOut = None,
    *,
    both_signals: bool = True,
) -> Inputs:
    """Read the files, and say what was dropped or skipped."""
    from ..readers import Hints, survey

    hints = Hints(
        columns=pairs("--column", columns),
        units=pairs("--unit", units),
        both_signals=both_signals,
        **_facts(pairs("--given", given)),
    )
    found, notes = survey(files, hints)
    for note in notes:
        say(note)
    if guesses := _guesses(found):
        say(f"Guessed from the signals' shapes: {guesses}. --given control=SIGNAL overrules that.")
    held_out = choose(found, hold_out) if hold_out else []
    kept = [experiment for experiment in choose(found, only) if experiment not in held_out]
    if not kept:
        raise InputError("Every experiment is held out. Leave some of them out of --hold-out.")
    return Inputs(kept, held_out)


def _guesses(tests: "list[LabTest]") -> str:
    """Which signal was taken for the imposed one in which tests, by their numbers."""
    spans: dict[str, list[list[int]]] = {}
    for number, test in enumerate(tests, 1):
        if test.source and test.source.guessed:
            runs = spans.setdefault(getattr(test, "control", ""), [])
            if runs and runs[-1][-1] == number - 1:
                runs[-1][1:] = [number]
            else:
                runs.append([number])
    return " and ".join(
        f"the {control} was imposed in {','.join('-'.join(map(str, run)) for run in runs)}"
        for control, runs in spans.items()
    )


def pairs(option: str, values: list[str] | None, verbatim: bool = False) -> dict[str, str]:
    """The NAME=VALUE settings of a repeated option. A `verbatim` name may be a whole term."""
    settings = {}
    for value in values or ():
        name, _, setting = (part.strip() for part in value.partition("="))
        if not setting:
            raise InputError(f"{option} {value!r} lacks a value. Write {option} NAME=VALUE.")
        is_word = not verbatim or re.fullmatch(r"[a-z][\w-]+", name)
        settings[name.lower().replace("-", "_") if is_word else name] = setting
    return settings


def _facts(given: dict[str, str]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for fact, value in given.items():
        if fact in _WORDS:
            facts[fact] = value.lower()
        elif fact in _NUMBERS:
            try:
                facts[fact] = float(value)
            except ValueError:
                raise InputError(
                    f"--given {fact}={value} is not a number. Give it in {_NUMBERS[fact]}, with a"
                    " decimal point and without the unit."
                ) from None
        else:
            known = ", ".join([*_NUMBERS, *_WORDS])
            raise InputError(f"--given does not take {fact!r}. Use one of: {known}.")
    if "omega" in facts:
        facts["frequency"] = facts.pop("omega") / (2 * math.pi)
    return facts


def choose(experiments: "list[LabTest]", patterns: list[str] | None) -> "list[LabTest]":
    """The experiments that the patterns pick, in their order in the files. No pattern picks all."""
    if not patterns:
        return experiments
    names = [experiment.name for experiment in experiments]
    parts = (part for p in patterns for part in ([p] if p in names else p.split(",")))
    picked = {name for part in parts for name in _matches(names, part.strip())}
    return [experiment for experiment in experiments if experiment.name in picked]


def _matches(names: list[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    if span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", pattern):
        first, last = int(span[1]), int(span[2] or span[1])
        found = names[first - 1 : last] if first >= 1 and last <= len(names) else []
    else:
        found = [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())]
    if not found:
        raise InputError(
            f"{pattern!r} picks none of the {len(names)} experiments. Use the names or numbers"
            " that `rhinn read` lists."
        )
    return found
