"""What the rows of a sweep say about architectures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..ado.schedule import Tuning
from .results import Row

Error = Literal["rae_network", "rae_law"]
ERRORS: tuple[Error, ...] = ("rae_network", "rae_law")
_AS_GOOD = 1.1  # times the best error


class Cell(NamedTuple):
    """One error of one architecture, over its seeds. A failure counts as an infinite error."""

    depth: int
    width: int
    parameters: int
    median: float
    least: float
    most: float

    def __str__(self) -> str:
        return (
            f"depth {self.depth}, width {self.width} ({self.parameters:,} parameters):"
            f" {100 * self.median:.3g}%"
        )


class Summary:
    """Errors by architecture. If several tunings were swept, those of the best one.

    That is the tuning with the least median `rae_law`.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        by_tuning: dict[Tuning, list[Row]] = defaultdict(list)
        for row in rows:
            by_tuning[row.member.tuning].append(row)
        self.tuning, self.rows = min(
            by_tuning.items(),
            key=lambda item: [np.median(_errors(item[1], error)) for error in reversed(ERRORS)],
        )
        self._tunings = len(by_tuning)
        self._statuses = Counter(row.status for row in rows)

    def cells(self, error: Error) -> list[Cell]:
        by_shape: dict[tuple[int, int, int], list[Row]] = defaultdict(list)
        for row in self.rows:
            by_shape[row.member.depth, row.member.width, row.parameters].append(row)
        errors = {shape: _errors(rows, error) for shape, rows in by_shape.items()}
        return [Cell(*shape, float(np.median(x)), min(x), max(x)) for shape, x in errors.items()]

    def best(self, error: Error) -> Cell | None:
        """The architecture of least median error, unless all failed."""
        best = min(self.cells(error), key=lambda cell: cell.median)
        return best if np.isfinite(best.median) else None

    def smallest(self, error: Error) -> Cell | None:
        """The fewest parameters within a tenth of the best error, or within that one's seeds."""
        if (best := self.best(error)) is None:
            return None
        limit = max(_AS_GOOD * best.median, best.most if np.isfinite(best.most) else 0)
        as_good = (cell for cell in self.cells(error) if cell.median <= limit)
        return min(as_good, key=lambda cell: cell.parameters)

    def term_shares(self) -> dict[str, float]:
        """The share of the networks that chose each term, the commonest first."""
        counts = Counter(str(term) for row in self.rows for term in row.law.terms)
        return {term: count / len(self.rows) for term, count in counts.most_common()}

    def __str__(self) -> str:
        lines = ["Networks: " + ", ".join(f"{n} {x}" for x, n in self._statuses.most_common())]
        if self._tunings > 1:
            values = ", ".join(f"{name} {x:g}" for name, x in self.tuning._asdict().items())
            lines.append(f"Best of {self._tunings} tunings, used below: {values}")
        judged_on = "held-out samples", f"{self.rows[0].rae_law_on} experiments"
        for error, data in zip(ERRORS, judged_on, strict=True):
            lines += [
                f"{error}, on {data}",
                f"  best:             {self.best(error) or 'none'}",
                f"  smallest as good: {self.smallest(error) or 'none'}",
            ]
        shares = [f"  {share:4.0%}  {term}" for term, share in self.term_shares().items()]
        return "\n".join([*lines, "Terms chosen", *shares])


def _errors(rows: Sequence[Row], error: Error) -> list[float]:
    return [x if np.isfinite(x := getattr(row, error)) else np.inf for row in rows]
