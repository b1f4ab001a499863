"""`rhinn predict`: drive a law with what some tests imposed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from . import at_conditions, inputs
from .models import ModelName, WithBand, open_model
from .running import say
from .tables import Figure, band_columns, heading, require_figure_format, tidy_columns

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
    every, left_out = tests, at_conditions.left_out(opened, tests)
    if not (tests := [x for x in every if x not in left_out]):
        raise InputError(f"Experiment {every[0].name!r}: {left_out[every[0]]}. Hold it.")
    try:
        predictions = predict_all(opened.shifted or opened.law, tests, steady)
    except InputError as fault:
        raise InputError(f"{model} on {', '.join(map(str, files))}: {fault}") from None
    pairs = list(zip(tests, predictions, strict=True))
    banded = opened if band else opened.without_band()
    bounds = banded.bounds(lambda x: x.around(tests, predictions, steady), len(tests))
    blocks = {x: _columns(x, y) | band_columns(z) for (x, y), z in zip(pairs, bounds, strict=True)}
    blocks |= {x: {"experiment": x.name} | _given(x) for x in left_out}
    if opened.shifted:
        blocks = {x: block | at_conditions.column(x) for x, block in blocks.items()}
    write_table(out, [blocks[x] for x in every], order=_as_read(every))

    for test, prediction in pairs:
        print(f"{test.name!r}: {_outcome(test, prediction)}")
    for test, reason in left_out.items():
        say(f"Left out {test.name!r}, whose rows are empty: {reason}.")
    at_conditions.warn(opened, tests)
    opened.warn(at_conditions.reached(opened, tests, predictions))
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


def _columns(test: "LabTest", prediction: Any) -> dict[str, Any]:
    """The file's own imposed signals, the prediction, and the measurement if there is one."""
    from ..data import Experiment
    from ..readers.tidy import signals_of, stated

    if isinstance(test, Experiment):
        columns = tidy_columns(test.name, test.control, prediction, test.flow)
    else:
        columns = {"experiment": test.name, **stated(test, ())}
        columns |= {heading(signal): x for signal, x in signals_of(prediction).items()}
    return columns | _given(test)


def _given(test: "LabTest") -> dict[str, Any]:
    from ..readers.tidy import signals_of

    signals = signals_of(test).items()
    return {"measured_" * (name in test.measured) + heading(name): x for name, x in signals}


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
