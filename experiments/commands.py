"""What the studies share: their options, their start, and their tables."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rhinn_jax.cli.running import output_folder, progress, run, say
from rhinn_jax.cli.usage import application

if TYPE_CHECKING:
    from rhinn_jax.sweep import Grid, Row, Study

Out = Annotated[Path, typer.Option(help="Folder for the results. The same command resumes.")]
Preset = Annotated[Literal["paper", "quick"], typer.Option(help="The ADO schedule.")]
Seeds = Annotated[int, typer.Option(min=1, max=1000, help="Networks of each kind.")]


def main(command: Callable[..., None], accelerators: bool = True) -> None:
    run(lambda: application(command)(sys.argv[1:]), accelerators)


def swept(study: Callable[[], "Study"], out: Path, grid: "Grid", preset: Preset) -> "list[Row]":
    """The grid's rows, as `rhinn sweep` would give them."""
    import jax

    from rhinn_jax.sweep import running

    with jax.enable_x64(), output_folder(out), progress() as step:
        schedule = running.PRESETS[preset]
        rows = running.run(study(), out, grid, schedule, announce=say, progress=step)
    members = set(grid.members())
    return [row for row in rows if row.member in members]


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )
    return "\n".join(lines) + "\n"
