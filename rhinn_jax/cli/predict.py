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
from .tables import extremes, tidy_columns, write_table

if TYPE_CHECKING:
    from ..data import Experiment
    from ..rheometer import Response

_HEADINGS = {"strain": "strain", "stress": "stress_pa"}


def predict(
    model: ModelName,
    files: inputs.Files,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the prediction.")],
    steady: Annotated[
        bool, typer.Option("--steady", help="Predict the steady cycle, not a start from rest.")
    ] = False,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """Drive a law with a file's strain or, if the file is stress-controlled, with its stress."""
    import jax

    from ..rheometer import predict_all

    opened = open_model(model)
    refuse_to_overwrite([out], [*opened.files, *files])
    experiments, _ = inputs.load(files, columns, units, given, only, both_signals=False)
    try:
        with jax.enable_x64():
            responses = predict_all(opened.law, experiments, steady)
    except InputError as fault:
        raise InputError(f"{model} on {', '.join(map(str, files))}: {fault}") from None
    pairs = list(zip(experiments, responses, strict=True))
    write_table(out, [_columns(*pair) for pair in pairs])

    for experiment, response in pairs:
        print(f"{experiment.name!r}: {_outcome(experiment, response)}")
    if not steady and any(_is_steady_cycle(experiment) for experiment in experiments):
        say("Note: steady cycles were predicted from rest. Add --steady to compare like with like.")
    omegas = [2 * math.pi / experiment.period for experiment in experiments if experiment.period]
    opened.warn(extremes(responses) | {"omega": omegas})
    say(f"Wrote {out}")
    if not all(response.ok for response in responses):
        raise typer.Exit(1)


def _is_steady_cycle(experiment: "Experiment") -> bool:
    return experiment.has("strain") and experiment.has("stress") and experiment.start == "cycle"


def _predicted_signal(experiment: "Experiment") -> Any:
    return "stress" if experiment.control == "strain" else "strain"


def _columns(experiment: "Experiment", response: "Response") -> dict[str, Any]:
    """The file's own imposed signal, the prediction, and the measurement if there is one."""
    signal = _predicted_signal(experiment)
    columns = tidy_columns(experiment.name, experiment.control, response)
    columns[_HEADINGS[experiment.control]] = experiment.imposed
    if experiment.has(signal):
        columns[f"measured_{_HEADINGS[signal]}"] = getattr(experiment, signal)
    return columns


def _outcome(experiment: "Experiment", response: "Response") -> str:
    from ..data import relative_absolute_error

    signal = _predicted_signal(experiment)
    if failure := response.failure():
        return failure
    done = f"predicted the {signal} at {experiment.time.size} times"
    if not (experiment.has(signal) and getattr(experiment, signal).any()):
        return done
    error = relative_absolute_error(getattr(response, signal), getattr(experiment, signal))
    return f"{done}, {error:.2%} from the measured {signal}"
