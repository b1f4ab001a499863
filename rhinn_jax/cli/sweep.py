"""`rhinn sweep`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..errors import InputError, NoLawFound
from ..files import refuse_to_overwrite
from . import inputs
from .running import output_folder, progress, say
from .sweep_closures import sweep_closures

if TYPE_CHECKING:
    from ..law import Library
    from ..sweep import Cluster, Grid, Node, Study

_MOST_VALUES = 10_000  # in one range


def _list(text: str) -> Any:
    return typer.Option(metavar="LIST", help=text, rich_help_panel="The grid")


def _count(text: str) -> Any:
    return typer.Option(min=1, metavar="N", help=text, rich_help_panel="The grid")


def _machine(text: str, **options: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Where it runs", **options)


def sweep(
    out: Annotated[Path, typer.Option(help="Folder for the results. It resumes, and it grows.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="By default, waveforms simulated from Table 1."),
    ] = None,
    preset: Annotated[
        Literal["quick", "paper"] | None,
        typer.Option(help="The schedule. By default, quick on CPUs and paper on accelerators."),
    ] = None,
    weights: Annotated[bool, typer.Option("--weights", help="Keep each network's.")] = False,
    closure: Annotated[
        bool, typer.Option("--closure", help="Sweep the closure, and not the paper's network.")
    ] = False,
    depths: Annotated[str | None, _list("Such as 2,4,8. By default 1-10.")] = None,
    widths: Annotated[str | None, _list("Such as 10,20,30. By default 10-100:10.")] = None,
    seeds: Annotated[int, _count("Networks of each kind.")] = 1,
    activations: Annotated[str | None, _list("Such as tanh,sin,gelu.")] = None,
    optimisers: Annotated[str | None, _list("Such as adam,adamw,rmsprop.")] = None,
    learning_rates: Annotated[str | None, _list("Such as 1e-3,3e-3.")] = None,
    lr_schedules: Annotated[str | None, _list("Such as constant,cosine,exponential.")] = None,
    residual_weights: Annotated[str | None, _list("Of the law in the loss.")] = None,
    sparsities: Annotated[str | None, _list("STRidge's penalty for a term.")] = None,
    libraries: Annotated[str | None, _list("paper, rich, or files with a term a line.")] = None,
    methods: Annotated[str | None, _list("Such as ours,published,ours-pruning.")] = None,
    noises: Annotated[str | None, _list("Added to the training data: 0.01 is 1%.")] = None,
    noise_seeds: Annotated[int, _count("Draws of each added noise.")] = 1,
    points: Annotated[str | None, _list("To train on, of each experiment. 0 is all.")] = None,
    workers: Annotated[int | None, _machine("The most jobs at once here.", min=1)] = None,
    memory: Annotated[float | None, _machine("GB for one job.", min=1e-6, max=1e6)] = None,
    cluster: Annotated[
        Literal["slurm", "local"] | None, _machine("Submit a job array through submitit.")
    ] = None,
    tasks: Annotated[int | None, _machine("The length of that array.", min=1)] = None,
    slurm: Annotated[
        list[str] | None,
        _machine("Such as partition=gpu, gres=gpu:4 or time=2:00:00.", metavar="OPTION=VALUE"),
    ] = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
    hold_out: inputs.HoldOut = None,
) -> None:
    """Train networks of many shapes and settings, and map their errors."""
    if closure:
        depths, widths = depths or "1-3", widths or "2,4,8,16"
    grid = _grid(
        depths=(depths, _whole_numbers),
        widths=(widths, _whole_numbers),
        seeds=(seeds, _first),
        activations=(activations, _names),
        optimisers=(optimisers, _names),
        learning_rates=(learning_rates, _numbers),
        lr_schedules=(lr_schedules, _names),
        residual_weights=(residual_weights, _numbers),
        sparsities=(sparsities, _numbers),
        libraries=(libraries, _libraries),
        methods=(methods, _names),
        noises=(noises, _numbers),
        noise_seeds=(noise_seeds, _first),
        points=(points, _whole_numbers),
    )
    if closure:
        other_axes = grid != type(grid)(grid.depths, grid.widths, grid.seeds, noise_seeds=range(1))
        others = other_axes, preset, weights, workers, memory, cluster, tasks, slurm
        return sweep_closures(files, out, grid, others, columns, units, given, only, hold_out)
    on = _place(workers, cluster, tasks, slurm)
    refuse_to_overwrite([out / "results.csv", out / "manifest.json"], files or [])

    import jax

    from ..sweep import Summary
    from ..sweep.running import PRESETS, default_preset, run

    if cluster or slurm:  # the tasks still inherit the environment's platforms
        jax.config.update("jax_platforms", "cpu")
    with jax.enable_x64():
        study = _study(files, columns, units, given, only, hold_out)
        if preset is None:
            say(f"Using the preset {default_preset(on)}, which suits {on}. --preset changes it.")
        schedule = PRESETS[preset or default_preset(on)]
        limit = round(1e9 * memory) if memory else None
        with output_folder(out), progress() as step:
            options = {"on": on, "memory": limit, "weights": weights}
            rows = run(study, out, grid, schedule, **options, announce=say, progress=step)
            from ..report.sweep_figures import write_figures

            summary = Summary(rows)
            figures = write_figures(summary, out)
    print(summary)
    say(f"Wrote {out / 'results.csv'}, and beside it {' and '.join(figures)}")
    if not any(row.status == "ok" for row in rows):
        raise NoLawFound("No network gave a law that can be integrated: see the status column.")


def _grid(**axes: tuple[Any, Callable[[str, Any], Any]]) -> "Grid":
    """From what was given for each axis, and how to read it."""
    values = {
        name: read(f"--{name.replace('_', '-')}", given)
        for name, (given, read) in axes.items()
        if given is not None
    }
    from ..sweep import Grid

    return Grid(**values)


def _first(_: str, count: int) -> range:
    return range(min(count, 2**31))


def _names(_: str, text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _libraries(option: str, text: str) -> "dict[str, Library]":
    from ..law import Library
    from ..sweep.grid import LIBRARIES

    def read(name: str) -> Library:
        try:
            lines = Path(name).read_text(encoding="utf-8-sig").splitlines()
            if terms := [line.strip() for line in lines if line.strip()]:
                return Library(terms)
            fault = "It is empty."
        except (OSError, ValueError) as error:
            fault = error
        raise InputError(
            f"{option} cannot take {name!r}. Give paper, rich, or a file with one term on each"
            f" line.\n{fault}"
        )

    names = set(_names(option, text))
    if len({Path(name).stem for name in names}) < len(names):
        raise InputError(f"{option} has two libraries of one name. Rename one of the files.")
    return {Path(name).stem: LIBRARIES.get(name) or read(name) for name in names}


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


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"{option} cannot take {text!r}. Give numbers such as 0.001,0.01."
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
    options: dict[str, str] = {}
    for name, value in (x for pair in slurm or () for x in inputs.pairs("--slurm", [pair]).items()):
        adds_up = name in options and name in ("setup", "teardown", "srun_args")
        options[name] = f"{options[name]}\n{value}" if adds_up else value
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
