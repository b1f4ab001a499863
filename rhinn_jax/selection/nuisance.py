"""What a fit must find besides the law: the start of a record in mid-flow, and an offset.

Both enter a linearised trajectory linearly, so each Newton step solves for them exactly (variable
projection). A record that starts from rest or from a known flow has neither. An assembly has too
many variables for one record to fix, so it starts as `predict` starts it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..law import AnyLaw, Law
from .dataset import Dataset
from .series_records import SeriesRecord

_OFFSET = 0.1  # of the response
_STATE_IN_PASCAL = 3.0  # times the largest stress


class Unknowns(NamedTuple):
    """The unknowns z of one record, each over the width of its prior."""

    record: int
    chain: int
    start: np.ndarray  # variable × unknown: the change in the chain's first node
    offset: np.ndarray  # the change in what the instrument shows


def unknowns_of(data: Dataset, template: AnyLaw, variables: int) -> Iterator[Unknowns]:
    for index, record in data.series.items():
        columns = [*_columns(record, template, np.eye(variables + 1))]
        if columns:
            table = np.transpose(columns)
            yield Unknowns(index, data.grid.chain_of(record.placement), table[:-1], table[-1])


def _columns(record: SeriesRecord, template: AnyLaw, unit: np.ndarray) -> Iterator[np.ndarray]:
    """For each unknown, its prior width along each variable and, last, along the offset."""
    x, offset = record.series, unit[-1]
    if record.cyclic and not record.folded:
        yield 10 * record.scale * offset
    if x.start != "flow":
        return
    # The first measured value is known, as well as the end of a smoothed curve can be.
    doubt = record.noise + record.policy.resolution * record.scale
    if x.control == "strain":
        yield doubt * unit[0]
        if x.period:  # only an oscillation tells an offset from a real stress
            yield _OFFSET * record.scale * (offset - unit[0])
    else:
        yield np.abs(x.smooth_strain(x.elapsed, 1)).max() * unit[-2]
        yield doubt * offset
    for index, state_unit in enumerate(
        template.state_units if isinstance(template, Law) else (), 1
    ):
        yield unit[index] * (
            1.0 if state_unit == "1" else _STATE_IN_PASCAL * np.abs(x.stress).max()
        )
