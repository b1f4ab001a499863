"""What `discover` and `fit` write and print."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from .running import say

if TYPE_CHECKING:
    from ..discovery import Discovery

Out = Annotated[Path, typer.Option(help="Folder for model.json, report.html and the figures.")]
Figures = Annotated[
    list[str] | None,
    typer.Option(metavar="png|pdf", help="Save each figure in this format, as well as in SVG."),
]


def formats(figures: Figures) -> list[str]:
    kinds = [kind.strip().lower() for each in figures or () for kind in each.split(",")]
    if wrong := set(kinds) - {"svg", "png", "pdf"}:
        raise InputError(f"--figures does not take {min(wrong)!r}. Use png or pdf.")
    return kinds


def protect(out: Path, inputs: Sequence[Path]) -> None:
    refuse_to_overwrite([out / "model.json", out / "report.html"], inputs)


def write(found: "Discovery", out: Path, kinds: Sequence[str]) -> None:
    from ..report import write_report

    write_report(found, out, kinds)
    found.save(out / "model.json")  # last, so that any fault leaves the earlier model


def show(found: "Discovery", out: Path) -> None:
    for note in found.notes:
        say(note)
    print(found)
    say(f"Wrote {out / 'model.json'} and {out / 'report.html'}")
