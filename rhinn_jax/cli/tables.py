"""Simulated responses as tidy tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..files import write_csv

if TYPE_CHECKING:
    from ..rheometer import Response

Columns = Mapping[str, Any]  # by heading, an array or one value for every row
HEADINGS = {"strain": "strain", "stress": "stress_pa", "rate": "rate_per_s"}


def tidy_columns(name: str, control: str, response: "Response") -> dict[str, Any]:
    """A response under the headings that `rhinn read` and `rhinn discover` take."""
    return {
        "experiment": name,
        "time_s": response.time,
        **{heading: getattr(response, signal) for signal, heading in HEADINGS.items()},
        "control": control,
        **{f"state_{state}": values for state, values in response.states.items()},
    }


def write_table(path: Path, blocks: Sequence[Columns]) -> None:
    """Write blocks of rows one after another. An unknown value is an empty cell."""
    import numpy as np

    header = list(dict.fromkeys(heading for block in blocks for heading in block))

    def rows() -> Iterator[list[object]]:
        for block in blocks:
            columns = np.broadcast_arrays(*(np.asarray(block.get(h, ""), object) for h in header))
            for row in zip(*(column.ravel() for column in columns), strict=True):
                yield ["" if isinstance(x, float) and math.isnan(x) else x for x in row]

    write_csv(path, header, rows())


def extremes(responses: "Sequence[Response]") -> dict[str, list[float]]:
    """The largest strain, rate and stress in each response."""
    import numpy as np

    return {
        signal: [float(np.fmax.reduce(np.abs(getattr(r, signal)), axis=None)) for r in responses]
        for signal in ("strain", "rate", "stress")
    }
