"""What the rows of a sweep say about its designs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from .grid import Member
from .plan import grouped
from .results import Row, best_row

Error = Literal["rae_network", "rae_law", "rae_choice", "rae_score"]
ERRORS: tuple[Error, ...] = ("rae_network", "rae_choice")  # those by which designs are compared
_AS_GOOD = 1.1  # times the lowest error
_CONFIDENCE = 0.975  # on one side
_ERROR_RANGE = (1e-12, 10.0)  # in the test of a difference, where a failure is the largest


class Cell(NamedTuple):
    """One error of one design, over its seeds. A failure counts as an infinite error."""

    depth: int
    width: int
    parameters: int
    median: float
    least: float
    most: float
    design: Member
    errors: tuple[float, ...]


def beats(some: Sequence[float], others: Sequence[float]) -> bool:
    """Whether some errors are lower than others beyond their spread: a t test on logarithms."""
    samples = [np.log(np.clip(x, *_ERROR_RANGE)) for x in (some, others)]
    if min(map(len, samples)) < 2:
        return False
    freedom = sum(x.size - 1 for x in samples)
    variance = sum(x.size * x.var() for x in samples) / freedom * sum(1 / x.size for x in samples)
    margin = stdtrit(freedom, _CONFIDENCE) * np.sqrt(variance)
    return bool(samples[1].mean() - samples[0].mean() > margin)


class Summary:
    """Errors by design. A design is a member's values on all axes but its two seeds."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._designs = {x[0].member.design: x for x in grouped(rows, lambda x: x.member.design)}
        axes = (name for name in Member._fields if name not in ("depth", "width"))
        # A user's module has no activation, which is not one more value of that axis.
        self._varied = [x for x in axes if len({getattr(d, x) for d in self._designs} - {""}) > 1]

    def cells(self, error: Error) -> list[Cell]:
        return [self.cell(design, error) for design in self._designs]

    def cell(self, design: Member, error: Error) -> Cell:
        rows = self._designs[design]
        x = tuple(errors(rows, error))
        spread = float(np.median(x)), min(x), max(x)
        return Cell(design.depth, design.width, rows[0].parameters, *spread, design, x)

    def lowest(self, error: Error) -> Cell | None:
        """The design of least median error, unless all failed. That may be luck."""
        lowest = min(self.cells(error), key=lambda cell: cell.median)
        return lowest if np.isfinite(lowest.median) else None

    def rivals(self, error: Error) -> list[Cell]:
        """The other designs that the lowest does not beat beyond their spread over seeds."""
        lowest = self.lowest(error)
        others = (cell for cell in self.cells(error) if cell != lowest)
        return [cell for cell in others if not (lowest and beats(lowest.errors, cell.errors))]

    def best(self, error: Error) -> Cell | None:
        """The lowest, but only if it has no rival."""
        return None if self.rivals(error) else self.lowest(error)

    def smallest(self, error: Error) -> Cell | None:
        """The fewest parameters within a tenth of the lowest error, or within that one's seeds."""
        if (lowest := self.lowest(error)) is None:
            return None
        limit = max(_AS_GOOD * lowest.median, lowest.most if np.isfinite(lowest.most) else 0)
        as_good = (cell for cell in self.cells(error) if cell.median <= limit)
        return min(as_good, key=lambda cell: (cell.parameters, cell.median))

    def term_shares(self) -> dict[str, float]:
        """The share of the networks that chose each term, the commonest first."""
        counts = Counter(term for row in self.rows for term in row.terms)
        return {term: count / len(self.rows) for term, count in counts.most_common()}

    def subject(self, error: Error) -> str:
        """What one of the `ERRORS` was measured on."""
        if error == "rae_network":
            return "held-out samples"
        return f"{'half of the ' * self._scored}{self.rows[0].rae_law_on} experiments"

    def values(self, member: Member) -> list[str]:
        """The member's values on the axes that were swept, besides shape and seeds."""
        return [
            f"{name} {getattr(member, name)}"
            for name in self._varied
            if getattr(member, name) != ""
        ]

    @property
    def _scored(self) -> bool:
        """Whether some experiments had no part in the choice."""
        return any(np.isfinite(x.rae_choice) and x.rae_choice != x.rae_law for x in self.rows)

    def __str__(self) -> str:
        statuses = Counter(row.status for row in self.rows).most_common()
        lines = ["Networks: " + ", ".join(f"{count} {status}" for status, count in statuses)]
        for error in ERRORS:
            lines += [
                f"{error}, on {self.subject(error)}",
                *(f"  {x}" for x in self._contest(error)),
            ]
        shares = [f"  {share:4.0%}  {term}" for term, share in self.term_shares().items()]
        return "\n".join([*lines, *self._model(), *self._by_axis(), "Terms chosen", *shares])

    def _contest(self, error: Error) -> Iterator[str]:
        lowest, smallest, rivals = self.lowest(error), self.smallest(error), self.rivals(error)
        if not (lowest and smallest):
            yield "No winner: no design succeeded with most of its seeds."
            return
        if not rivals:
            yield f"best:             {self._shown(lowest, error)}"
        elif len(lowest.errors) < 2:
            yield "No winner: one seed cannot tell a better design from luck. Add --seeds 3."
        else:
            yield (
                f"No winner: {len(rivals) + 1} of {len(self._designs)} designs do not differ beyond"
                f" their spread over seeds. The lowest median is {percent(lowest.median)}."
            )
        yield f"smallest as good: {self._shown(smallest, error)}"

    def _model(self) -> Iterator[str]:
        if row := best_row(self.rows):
            name = f"{self._name(row.member)}, seed {row.member.seed}"
            error = percent(row.rae_choice) + self._score(row.rae_score)
            yield f"The law in model.json, from {name}: {error}"
            if not self._scored:
                yield "  Chosen and scored on the same data. Hold out two or more experiments."

    def _shown(self, cell: Cell, error: Error) -> str:
        text = f"{self._name(cell.design)} ({cell.parameters:,} parameters): {percent(cell.median)}"
        score = self._score(self.cell(cell.design, "rae_score").median)
        return text + score * (error == "rae_choice")

    def _score(self, error: float) -> str:
        return f", and on the other half {percent(error)}" * self._scored

    def _name(self, member: Member) -> str:
        shape = [f"depth {member.depth}", f"width {member.width}"] if member.depth else []
        return ", ".join(shape + self.values(member)) or member.network

    def _by_axis(self) -> Iterator[str]:
        for name in self._varied:
            yield f"Median rae_network and rae_law, by {name}"
            for rows in grouped(self.rows, lambda row, name=name: getattr(row.member, name)):
                network, law = (np.median(errors(rows, x)) for x in ("rae_network", "rae_law"))
                if (value := getattr(rows[0].member, name)) != "":
                    yield f"  {percent(network):>7} {percent(law):>7}  {value}"


def errors(rows: Sequence[Row], error: Error) -> list[float]:
    """With a failure as infinite."""
    return [x if np.isfinite(x := getattr(row, error)) else np.inf for row in rows]


def percent(error: float | np.floating) -> str:
    return f"{100 * error:.3g}%" if np.isfinite(error) else "failed"
