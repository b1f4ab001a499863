"""The arguments of every command that reads measurements, and the reading itself."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ..errors import InputError

if TYPE_CHECKING:
    from ..data import Experiment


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
        "A fact that the file leaves out: frequency (Hz), omega (rad/s), stress_constant"
        " (Pa/(N m)), strain_constant (1/rad), control (strain, stress) or decimal (point, comma).",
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
    experiments: "list[Experiment]"
    held_out: "list[Experiment]"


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
    from ..readers import read

    found = read(*files, both_signals=both_signals)
    held = [e for e in found if any(fnmatchcase(e.name, p) for p in hold_out or ())]
    kept = [e for e in found if any(fnmatchcase(e.name, p) for p in only or "*") and e not in held]
    if not kept:
        raise InputError("No experiment is left. Change --only or --hold-out.")
    return Inputs(kept, held)
