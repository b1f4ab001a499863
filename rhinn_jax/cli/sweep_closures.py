"""`rhinn sweep --closure`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..files import refuse_to_overwrite
from . import inputs
from .running import output_folder, progress, say

if TYPE_CHECKING:
    from ..sweep import Grid


def sweep_closures(
    files: list[Path] | None,
    out: Path,
    grid: "Grid",
    others: Sequence[object],
    *reading: list[str] | None,
) -> None:
    """`others` are the options that only the paper's method takes. None of them may be given."""
    if not files:
        raise InputError("--closure trains on your tests. Name a file.")
    if any(others):
        raise InputError(
            "--closure sweeps over --depths, --widths and --seeds, on this machine's CPU. Leave out"
            " the other options for the grid, for the schedule and for where it runs."
        )
    from ..report import save_figure
    from ..report.closure_figures import architecture_figure
    from ..sweep.closures import TABLE, by_architecture, run_closures
    from ..sweep.summary import percent

    refuse_to_overwrite([out / TABLE], files)
    tests, held_out = inputs.load(files, *reading)
    with output_folder(out), progress() as step:
        rows = by_architecture(run_closures(tests, out, grid, held_out=held_out, progress=step))
        save_figure(architecture_figure(rows), out / "closures.svg")
    print("depth width parameters  training  held out")
    for x in rows:
        errors = "".join(f"{percent(error):>10}" for error in x[4:])
        print(f"{x.depth:5} {x.width:5} {x.parameters:10}{errors}")
    say(f"Wrote {out / TABLE}, and beside it closures.svg")
