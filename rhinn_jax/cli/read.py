"""`rhinn read`: what the files hold."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..files import refuse_to_overwrite
from . import inputs
from .running import say

if TYPE_CHECKING:
    from ..data import Description, Experiment

_HEADER = (
    "#",
    "experiment",
    "protocol",
    "start",
    "amplitude",
    "frequency",
    "points",
    "noise in γ, σ",
)


def read(
    files: inputs.Files,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write the experiments as a tidy table.")
    ] = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """List the experiments in the files, and anything suspect about them."""
    from ..data import describe
    from ..readers import write_tidy

    refuse_to_overwrite([out] if out else [], files)
    found = inputs.load(files, columns, units, given).experiments
    numbers = {experiment: number for number, experiment in enumerate(found, 1)}
    described = {experiment: describe(experiment) for experiment in inputs.choose(found, only)}
    rows = [_HEADER, *(_row(numbers, e, description) for e, description in described.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, suspect in zip(rows, [(), *(d.suspect for d in described.values())], strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
        if suspect:
            print(" " * widths[0], " ! " + "; ".join(suspect))
    if out:
        write_tidy(out, list(described))
        say(f"Wrote {out}")


def _row(
    numbers: dict["Experiment", int], experiment: "Experiment", description: "Description"
) -> tuple[str, ...]:
    protocol, amplitude, omega, points, *noises, _ = description
    if protocol.endswith("rate"):
        size = f"{amplitude:.4g} /s"
    else:
        size = (
            f"{amplitude:.4g} Pa" if experiment.control == "stress" else f"{100 * amplitude:.4g}%"
        )
    name = experiment.name
    return (
        str(numbers[experiment]),
        name if name.isprintable() else repr(name),
        protocol + ", stress-controlled" * (experiment.control == "stress"),
        f"after {numbers[experiment.previous]}" if experiment.previous else experiment.start,
        "" if protocol in ("rest", "recovery") else size,
        f"{omega:.4g} rad/s ({omega / (2 * math.pi):.4g} Hz)" if omega else "",
        str(points),
        ", ".join(f"{noise:.2%}" for noise in noises),
    )
