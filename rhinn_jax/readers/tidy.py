"""Tests as the tidy table that reads back to the same ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..files import PathLike, write_csv

Columns = Mapping[str, Any]  # by heading, an array or one value for every row

HEADINGS = {
    "time": "time_s",
    "omega": "omega",
    "strain": "strain",
    "rate": "rate",
    "stress": "stress_pa",
    "n1": "n1_pa",
    "storage": "storage_pa",
    "loss": "loss_pa",
}
_CONDITIONS = {"temperature": "temperature_c", "geometry": "geometry", "inertia": "inertia_pa_s2"}
_OPTIONAL = ("control", "start", "period_s", "before", "previous", "flow", *_CONDITIONS.values())


def write_tidy(path: PathLike, tests: Sequence[LabTest]) -> None:
    """An optional column is written only where reading would not restore what it says."""
    blocks = [
        {"experiment": x.name}
        | {HEADINGS[name]: values for name, values in signals_of(x).items()}
        | stated(x, tests)
        for x in tests
    ]
    order = ["experiment", *HEADINGS.values(), *_OPTIONAL]
    write_table(path, blocks, [heading for heading in order if any(heading in x for x in blocks)])


def write_table(
    path: PathLike,
    blocks: Sequence[Columns],
    header: Sequence[str] = (),
    order: np.ndarray | None = None,
) -> None:
    """Write blocks of rows one after another, or in that `order`. NaN is an empty cell."""
    header = header or list(dict.fromkeys(heading for block in blocks for heading in block))

    def rows() -> Iterator[tuple[object, ...]]:
        for block in blocks:
            columns = np.broadcast_arrays(*(_cells(block.get(h, "")) for h in header))
            yield from zip(*(column.ravel().tolist() for column in columns), strict=True)

    write_csv(path, header, rows() if order is None else map([*rows()].__getitem__, order))


def _cells(values: Any) -> np.ndarray:
    cells = np.asarray(values, object)
    return np.where(cells != cells, "", cells)


def signals_of(x: LabTest) -> dict[str, np.ndarray]:
    """What the test imposed and measured, row by row."""
    if isinstance(x, Experiment):
        return {"time": x.time, **x.samples, **x.measured}
    if isinstance(x, Moduli):
        return {"omega": x.omega, "strain": x.strain, **x.measured}
    assert isinstance(x, FlowCurve)
    return {"rate": x.rate, **x.measured}


def stated(x: LabTest, written: Sequence[LabTest]) -> dict[str, object]:
    """What its rows alone do not give."""
    facts: dict[str, object] = {} if x.flow == "shear" else {"flow": x.flow}
    conditions = ((_CONDITIONS.get(name), value) for name, value in x.conditions().items())
    facts |= {heading: value for heading, value in conditions if heading and value is not None}
    if not isinstance(x, Experiment):
        return facts
    if any(isinstance(y, Experiment) and y.control == "stress" for y in written):
        facts["control"] = x.control
    bare = x.replace(start=None, before=None, previous=None, period=None)
    if not math.isclose(bare.period or 0, x.period or 0, rel_tol=1e-6) and x.period:
        facts["period_s"] = float(x.period)
    if x.previous is not None:
        return facts | ({"previous": x.previous.name} if x.previous in written else {})
    if "period_s" in facts or (bare.start, bare.lead) != (x.start, x.lead):
        facts["start"] = x.start
    return facts | ({} if x.before is None else {"before": x.before})
