"""A row for each network, and the table of them."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..ado.network import Network
from ..data import Experiment
from ..files import PathLike, write_csv
from ..law import Law
from ..law.notation import PYTHON
from ..rheometer import Status, measurements, solve
from .grid import Member
from .hardware import on_host
from .study import Study, rebuilt
from .training import Outcome, Workload

_TOLERANCE = 3e-6  # the solver's, far below any error that tells two laws apart


class Row(NamedTuple):
    """One network's result. An error that could not be measured is NaN.

    Attributes:
        status: "ok"; "diverged" in training; "no_terms"; or why the law could not be integrated,
            such as "law_singular".
        rae_network: The network's error on samples that it was not trained on.
        rae_law: The error of its law, integrated under the strain of the `rae_law_on` experiments.
        parameters: The number of weights and biases.
        law: As ADO left it.
    """

    member: Member
    status: str
    rae_network: float
    rae_law: float
    rae_law_on: str  # "held-out" or "training"
    parameters: int
    law: Law


class Judge:
    """Turns outcomes into rows. Laws keep the library's whole structure, so it compiles once."""

    def __init__(self, study: Study, workload: Workload) -> None:
        self._experiments = [rebuilt(e, slice(None), "strain") for e in study.judges]
        self._protocols = [x.protocols[0] for x in measurements(self._experiments)]
        self._role = "held-out" if study.held_out else "training"
        self._candidates = jax.tree.map(lambda x: np.asarray(x, float), workload.problem.candidates)
        self._inputs = workload.unseen.points.inputs.shape[1]

    def row(self, member: Member, outcome: Outcome) -> Row:
        size = Network(member.depth, member.width).size(self._inputs)
        if not (outcome.finite and math.isfinite(outcome.rae_network)):
            return Row(member, "diverged", math.nan, math.nan, self._role, size, Law({}))
        law = self._candidates.with_coefficients(np.array(outcome.coefficients))
        status, error = (
            self._integrate(law) if any(outcome.coefficients) else ("no_terms", math.nan)
        )
        return Row(member, status, outcome.rae_network, error, self._role, size, law.pruned())

    def _integrate(self, law: Law) -> tuple[str, float]:
        with on_host():
            responses = solve(law, self._protocols, tolerance=_TOLERANCE)
        for response in responses:
            if not response.ok:
                return f"law_{Status(int(response.status)).name.lower()}", math.nan
        errors = map(Experiment.error_of, self._experiments, responses)
        return "ok", float(np.mean([error for error in errors if error is not None] or math.nan))


def write_results(path: PathLike, rows: Sequence[Row]) -> None:
    """Write the table, with each law as its terms and as their coefficients in SI units."""

    def cells(row: Row) -> dict[str, object]:
        parameters = row.law.parameter_values()
        law = {PYTHON.term(term, parameters): c for _, term, c in row.law.entries()}
        errors = {"rae_network": row.rae_network, "rae_law": row.rae_law}
        return {
            **row.member._asdict(),
            "status": row.status,
            **{name: "" if math.isnan(x) else f"{x:.6g}" for name, x in errors.items()},
            "rae_law_on": row.rae_law_on,
            "parameters": row.parameters,
            "term_count": len(law),
            "terms": "; ".join(law),
            "law": json.dumps({term: float(f"{c:.7g}") for term, c in law.items()}),
        }

    table = [cells(row) for row in rows]
    write_csv(path, list(table[0]), [list(row.values()) for row in table])
