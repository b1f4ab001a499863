"""`rhinn sweep`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..errors import InputError, NoLawFound
from ..files import refuse_to_overwrite
from . import inputs
from .running import output_folder, progress, say

if TYPE_CHECKING:
    from ..sweep import Cluster, Grid, Node, Study

_MOST_VALUES = 10_000  # in one range


def _list(panel: str, text: str) -> Any:
    return typer.Option(metavar="LIST", help=text, rich_help_panel=panel)


def _machine(text: str, **options: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Where it runs", **options)


def sweep(
    out: Annotated[Path, typer.Option(help="Folder for the results. The same command resumes.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="By default, waveforms simulated from Table 1."),
    ] = None,
    preset: Annotated[
        Literal["quick", "paper"] | None,
        typer.Option(help="The schedule. By default, quick on CPUs and paper on accelerators."),
    ] = None,
    depths: Annotated[str, _list("The grid", "Such as 1-10 or 2,4,8.")] = "1-10",
    widths: Annotated[str, _list("The grid", "Such as 10,20,30, or with a step.")] = "10-100:10",
    seeds: Annotated[
        int, typer.Option(min=1, help="Networks of each kind.", rich_help_panel="The grid")
    ] = 1,
    learning_rates: Annotated[str | None, _list("The grid", "Adam's, such as 1e-3,3e-3.")] = None,
    residual_weights: Annotated[str | None, _list("The grid", "Of the law in the loss.")] = None,
    sparsities: Annotated[str | None, _list("The grid", "STRidge's penalty for a term.")] = None,
    workers: Annotated[int | None, _machine("The most jobs at once here.", min=1)] = None,
    memory: Annotated[float | None, _machine("GB for one job.", min=1e-6, max=1e6)] = None,
    cluster: Annotated[
        Literal["slurm", "local"] | None, _machine("Submit a job array through submitit.")
    ] = None,
    tasks: Annotated[int | None, _machine("The length of that array.", min=1)] = None,
    slurm: Annotated[
        list[str] | None,
        _machine("Such as partition=gpu, gpus_per_node=4 or time=60.", metavar="OPTION=VALUE"),
    ] = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
    hold_out: inputs.HoldOut = None,
) -> None:
    """Train networks of many depths and widths, and map their errors."""
    tunings = {
        "learning_rates": learning_rates,
        "residual_weights": residual_weights,
        "sparsities": sparsities,
    }
    grid = _grid(depths, widths, seeds, tunings)
    on = _place(workers, cluster, tasks, slurm)
    refuse_to_overwrite([out / "results.csv", out / "manifest.json"], files or [])

    import jax

    from ..sweep import Summary
    from ..sweep.running import PRESETS, default_preset, run

    with jax.enable_x64():
        study = _study(files, columns, units, given, only, hold_out)
        if preset is None:
            say(f"Using the preset {default_preset(on)}, which suits {on}. --preset changes it.")
        schedule = PRESETS[preset or default_preset(on)]
        limit = round(1e9 * memory) if memory else None
        with output_folder(out), progress() as step:
            rows = run(study, out, grid, schedule, on=on, memory=limit, announce=say, progress=step)
            from ..report.sweep_figures import write_figures

            summary = Summary(rows)
            figures = write_figures(summary, out)
    print(summary)
    say(f"Wrote {out / 'results.csv'}, and beside it {' and '.join(figures)}")
    if not any(row.status == "ok" for row in rows):
        raise NoLawFound("No network gave a law that can be integrated: see the status column.")


def _grid(depths: str, widths: str, seeds: int, tunings: dict[str, str | None]) -> "Grid":
    shapes = _whole_numbers("--depths", depths), _whole_numbers("--widths", widths)
    values = {name: _numbers(name, text) for name, text in tunings.items() if text is not None}
    from ..sweep import Grid

    return Grid(*shapes, range(min(seeds, 2**31)), **values)


def _whole_numbers(option: str, text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,9})(?:[-–](\d{1,9})(?::([1-9]\d{0,8}))?)?", part.strip())
        span = match and range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        if not span or len(span) > _MOST_VALUES:
            raise InputError(
                f"{option} cannot take {part!r}. Give whole numbers or rising ranges of at most"
                f" {_MOST_VALUES:,}, such as 4, 1-10 or 10-100:10, with commas between them."
            )
        numbers += span
    return numbers


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--{name.replace('_', '-')} cannot take {text!r}. Give numbers such as 0.001,0.01."
        ) from None


def _place(
    workers: int | None,
    cluster: Literal["slurm", "local"] | None,
    tasks: int | None,
    slurm: list[str] | None,
) -> "Node | Cluster":
    from ..sweep import Cluster, Node

    if cluster is None and not slurm:
        if tasks:
            raise InputError("--tasks is for a cluster. Add --cluster slurm, or use --workers.")
        return Node(workers)
    if workers:
        raise InputError("--workers is for this machine. Use --tasks and --slurm cpus_per_task=N.")
    options = {k: int(x) if x.isdecimal() else x for k, x in inputs.pairs("--slurm", slurm).items()}
    return Cluster(cluster or "slurm", tasks or Cluster.tasks, options)


def _study(files: list[Path] | None, *reading: list[str] | None) -> "Study":
    from ..sweep import Study, table_1_study

    if not files:
        if any(reading):
            raise InputError("An option for reading files was given, but no file. Name one.")
        say("No files given: simulating two cycles with 1% noise from the paper's Table 1.")
        return table_1_study()
    from ..data import time_series

    experiments, held_out = map(time_series, inputs.load(files, *reading))
    try:
        study = Study(experiments, held_out) if held_out else Study.split(experiments)
    except InputError as fault:
        raise InputError(f"{', '.join(map(str, files))}: {fault}") from None
    names = ", ".join(repr(experiment.name) for experiment in study.held_out)
    say(f"Held out: {names}." if names else "Too few experiments to hold any out for rae_law.")
    return study
