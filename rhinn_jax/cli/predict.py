"""`rhinn predict`: drive a law with a measured history."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from . import inputs
from .models import ModelName, open_model
from .running import say
from .tables import HEADINGS, extremes, tidy_columns, write_table

if TYPE_CHECKING:
    from ..data import Experiment
    from ..rheometer import Response


def predict(
    model: ModelName,
    files: inputs.Files,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the prediction.")],
    steady: Annotated[
        bool | None,
        typer.Option(
            "--steady/--from-rest",
            help="Predict steady cycles, or starts from rest. By default each starts as it did.",
        ),
    ] = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """Drive a law with a file's strain or, if the file is stress-controlled, with its stress."""
    from ..rheometer import predict_all

    opened = open_model(model)
    refuse_to_overwrite([out], [*opened.files, *files])
    experiments, _ = inputs.load(files, columns, units, given, only, both_signals=False)
    try:
        responses = predict_all(opened.law, experiments, steady)
    except InputError as fault:
        raise InputError(f"{model} on {', '.join(map(str, files))}: {fault}") from None
    pairs = list(zip(experiments, responses, strict=True))
    write_table(out, [_columns(*pair) for pair in pairs])

    for experiment, response in pairs:
        print(f"{experiment.name!r}: {_outcome(experiment, response)}")
    omegas = [2 * math.pi / experiment.period for experiment in experiments if experiment.period]
    opened.warn(extremes(responses) | {"omega": omegas})
    say(f"Wrote {out}")
    if not all(response.ok for response in responses):
        raise typer.Exit(1)


def _columns(experiment: "Experiment", response: "Response") -> dict[str, Any]:
    """The file's own imposed signal, the prediction, and the measurement if there is one."""
    columns = tidy_columns(experiment.name, experiment.control, response)
    for signal, values in experiment.samples.items():
        columns["measured_" * (signal == experiment.observable) + HEADINGS[signal]] = values
    return columns


def _outcome(experiment: "Experiment", response: "Response") -> str:
    if failure := response.failure():
        return failure
    done = f"predicted the {experiment.observable} at {experiment.time.size} times"
    if (error := experiment.error_of(response)) is None:
        return done
    return f"{done}, {error:.2%} from the measured {experiment.observable}"
