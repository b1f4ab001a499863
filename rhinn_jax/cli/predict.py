"""`rhinn predict`: drive a law with what some tests imposed."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from . import inputs
from .models import ModelName, WithBand, open_model
from .running import say
from .tables import Figure, band_columns, extremes, heading, require_figure_format, tidy_columns

if TYPE_CHECKING:
    from ..data import LabTest

_NAMES = {"n1": "N1", "storage": "G′", "loss": "G″"}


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
    figure: Figure = None,
    band: WithBand = True,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """Predict what each test measures, row by row, from what it imposed."""
    from ..readers.tidy import write_table
    from ..rheometer import predict_all

    opened = open_model(model)
    refuse_to_overwrite(filter(None, (out, figure)), [*opened.files, *files])
    require_figure_format(figure)
    tests, _ = inputs.load(files, columns, units, given, only, both_signals=False)
    try:
        predictions = predict_all(opened.law, tests, steady)
    except InputError as fault:
        raise InputError(f"{model} on {', '.join(map(str, files))}: {fault}") from None
    pairs = list(zip(tests, predictions, strict=True))
    banded = opened if band else opened.without_band()
    bounds = banded.bounds(lambda x: x.around(tests, predictions, steady), len(tests))
    blocks = [_columns(*pair) | band_columns(x) for pair, x in zip(pairs, bounds, strict=True)]
    write_table(out, blocks, order=_as_read(tests))

    for test, prediction in pairs:
        print(f"{test.name!r}: {_outcome(test, prediction)}")
    opened.warn(extremes(predictions) | {"omega": [x for test in tests for x in _omegas(test)]})
    say(f"Wrote {out}")
    if figure:
        from ..report import save_figure, tests_figure

        save_figure(tests_figure(tests, predictions, bounds), figure)
        say(f"Wrote {figure}")
    if not all(prediction.ok for prediction in predictions):
        raise typer.Exit(1)


def _as_read(tests: Sequence["LabTest"]) -> Any:
    """The order that puts the rows of all the tests as they stood in their files."""
    import numpy as np

    sources = [test.source for test in tests if test.source]
    rows = np.concatenate([np.c_[np.full(x.lines.size, x.place), x.lines] for x in sources])
    order = np.lexsort(rows.T[::-1])
    # Tests on several sheets, or side by side, share lines. They stay one after another.
    return order if np.diff(rows[order], axis=0).any(axis=1).all() else None


def _omegas(test: "LabTest") -> list[float]:
    period = getattr(test, "period", None)
    return [2 * math.pi / period] if period else list(getattr(test, "omega", ()))


def _columns(test: "LabTest", prediction: Any) -> dict[str, Any]:
    """The file's own imposed signals, the prediction, and the measurement if there is one."""
    from ..data import Experiment
    from ..readers.tidy import signals_of, stated

    if isinstance(test, Experiment):
        columns = tidy_columns(test.name, test.control, prediction, test.flow)
    else:
        columns = {"experiment": test.name, **stated(test, ())}
        columns |= {heading(signal): x for signal, x in signals_of(prediction).items()}
    for signal, values in signals_of(test).items():
        columns["measured_" * (signal in test.measured) + heading(signal)] = values
    return columns


def _outcome(test: "LabTest", prediction: Any) -> str:
    from ..data import Experiment

    if failure := prediction.failure():
        return failure
    if isinstance(test, Experiment):
        done = f"predicted the {test.observable} at {test.time.size} times"
    else:
        done = f"predicted the {prediction.kind} at {prediction.swept.size} points"
    errors = test.errors_of(prediction).items()
    parts = [f"{error:.2%} from the measured {_NAMES.get(name, name)}" for name, error in errors]
    unknown = ["but the law has no N1"] * ("n1" in test.measured and prediction.n1 is None)
    return ", ".join([done, *parts, *unknown])
