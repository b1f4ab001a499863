"""`rhinn read`: what the files hold."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..files import refuse_to_overwrite
from . import inputs
from .running import say

if TYPE_CHECKING:
    from ..data import Description, Experiment, LabTest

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
    """List the tests in the files, and anything suspect about them."""
    from ..data import Experiment, describe
    from ..readers import write_tidy

    refuse_to_overwrite([out] if out else [], files)
    found = inputs.load(files, columns, units, given).experiments
    numbers = {experiment: number for number, experiment in enumerate(found, 1)}
    tests = inputs.choose(found, only)
    described: dict[LabTest, Description] = {
        x: describe(x) for x in tests if isinstance(x, Experiment)
    }
    rows = [_HEADER] + [
        (str(numbers[x]), x.name if x.name.isprintable() else repr(x.name), *cells)
        for x in tests
        for cells in [
            _of_a_series(numbers, x, described[x]) if isinstance(x, Experiment) else _of_a_sweep(x)
        ]
    ]
    if any(conditions := [_conditions(x) for x in tests]):
        rows = [(*row, cell) for row, cell in zip(rows, ["conditions", *conditions], strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    suspects = [(), *(described[x].suspect if x in described else () for x in tests)]
    for row, suspect in zip(rows, suspects, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
        if suspect:
            print(" " * widths[0], " ! " + "; ".join(suspect))
    if out:
        write_tidy(out, tests)
        say(f"Wrote {out}")


def _span(values: Any, unit: str) -> str:
    return " to ".join(dict.fromkeys(f"{x:.4g}" for x in (values.min(), values.max()))) + unit


def _also(test: "LabTest") -> str:
    also = f", {test.flow}" * (test.flow != "shear") + ", with N1" * ("n1" in test.measured)
    return also + ", temperature ramp" * bool(test.temperature_ramp)


def _conditions(test: "LabTest") -> str:
    import numpy as np

    parts = [test.geometry] if test.geometry else []
    if ramp := test.temperature_ramp:
        parts.append(_span(np.array(ramp), " °C"))
    elif test.held_temperature is not None:
        parts.append(f"{test.held_temperature:.3g} °C")
    return ", ".join(parts)


def _of_a_sweep(test: Any) -> tuple[str, ...]:
    from ..data import Moduli

    size, frequency = _span(test.swept, " /s"), ""
    if isinstance(test, Moduli):
        strains = test.strain[test.strain > 0]
        size = _span(100 * strains, "%") if strains.size else "linear"
        frequency = _span(test.omega, " rad/s")
    kind = test.kind if test.is_swept or not test.temperature_ramp else "steady states"
    return kind + _also(test), "", size, frequency, str(test.swept.size), ""


def _of_a_series(
    numbers: dict["LabTest", int], experiment: "Experiment", description: "Description"
) -> tuple[str, ...]:
    protocol, amplitude, omega, points, *noises, _ = description
    if protocol.endswith("rate"):
        size = f"{amplitude:.4g} /s"
    else:
        size = (
            f"{amplitude:.4g} Pa" if experiment.control == "stress" else f"{100 * amplitude:.4g}%"
        )
    return (
        protocol + ", stress-controlled" * (experiment.control == "stress") + _also(experiment),
        f"after {numbers[experiment.previous]}" if experiment.previous else experiment.start,
        "" if protocol in ("rest", "recovery") else size,
        f"{omega:.4g} rad/s ({omega / (2 * math.pi):.4g} Hz)" if omega else "",
        str(points),
        ", ".join(f"{noise:.2%}" for noise in noises),
    )
