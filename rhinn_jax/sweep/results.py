"""A row for each network, and the table of them."""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from ..ado.network import Network
from ..ado.problem import Problem
from ..ado.second_order import as_integrable, integrable
from ..data import Experiment
from ..errors import InputError
from ..files import PathLike, write_csv
from ..law import Law, save_law
from ..law.notation import PYTHON
from ..rheometer import Response, Status, measurements, solve
from ..selection.host import cpu
from .folder import REMEDY
from .grid import Member
from .study import Study, rebuilt
from .training import Outcome

_TOLERANCE = 3e-6  # the solver's, far below any error that tells two laws apart
_ERRORS = ("rae_network", "rae_law", "rae_choice", "rae_score")


class Row(NamedTuple):
    """One network's result. An error that could not be measured is NaN.

    Attributes:
        status: "ok"; "diverged" in training; "no_terms"; or why the law could not be integrated,
            such as "law_singular".
        rae_network: The network's error on samples that it was not trained on.
        rae_law: The error of its law, integrated under the strain of the `rae_law_on` experiments.
        rae_choice, rae_score: The same on alternate held-out experiments. The best is chosen by the
            first, so only the second is a fair score of it. With fewer than two held out, they
            are `rae_law` and NaN.
        parameters: The number of weights and biases.
        terms: The law's coefficients, by term.
        law: As ADO left it. If it has σ̈, then σ̇ is its state `slope`.
    """

    member: Member
    status: str
    rae_network: float
    rae_law: float
    rae_choice: float
    rae_score: float
    rae_law_on: str  # "held-out" or "training"
    parameters: int
    terms: Mapping[str, float]
    law: Law


class Judge:
    """Turns outcomes into rows. Laws keep the library's whole structure, so it compiles once."""

    def __init__(self, study: Study) -> None:
        self._experiments = [rebuilt(e, slice(None), "strain") for e in study.judges]
        self._protocols = [x.protocols[0] for x in measurements(self._experiments)]
        self._role = "held-out" if study.held_out else "training"
        halves = np.s_[::2], np.s_[1::2]
        self._parts = np.s_[:], *(halves if len(study.held_out) > 1 else (np.s_[:], np.s_[:0]))

    def row(self, member: Member, outcome: Outcome, problem: Problem) -> Row:
        inputs = problem.samples.points.inputs.shape[1]
        size = outcome.parameters or Network(member.depth, member.width).size(inputs)
        nan = math.nan
        row = Row(member, "diverged", nan, nan, nan, nan, self._role, size, {}, Law({}))
        if not (outcome.finite and math.isfinite(outcome.rae_network)):
            return row
        row = row._replace(status="no_terms", rae_network=outcome.rae_network)
        if not any(outcome.coefficients):
            return row
        candidates = jax.tree.map(lambda x: np.asarray(x, float), problem.candidates)
        found = candidates.with_coefficients(np.array(outcome.coefficients))
        law, values = as_integrable(found), found.parameter_values()
        terms = {PYTHON.term(term, values): x for _, term, x in found.entries() if x}
        with cpu():
            responses = solve(law, self._protocols, tolerance=_TOLERANCE)
        failures = [f"law_{Status(int(x.status)).name.lower()}" for x in responses if not x.ok]
        errors = (_mean_error(self._experiments[part], responses[part]) for part in self._parts)
        row = row._replace(**dict(zip(_ERRORS[1:], errors, strict=True)))
        return row._replace(status=[*failures, "ok"][0], terms=terms, law=law.pruned())


def _mean_error(experiments: Sequence[Experiment], responses: Sequence[Response]) -> float:
    if not all(response.ok for response in responses):
        return math.nan
    errors = map(Experiment.error_of, experiments, responses)
    return float(np.mean([error for error in errors if error is not None] or math.nan))


def write_results(path: PathLike, rows: Sequence[Row]) -> None:
    """Write the table, with each law as its terms and as their coefficients in SI units."""

    def cells(row: Row) -> dict[str, object]:
        errors = {name: getattr(row, name) for name in _ERRORS}
        return {
            **row.member._asdict(),
            "status": row.status,
            **{name: "" if math.isnan(x) else f"{x:.6g}" for name, x in errors.items()},
            "rae_law_on": row.rae_law_on,
            "parameters": row.parameters,
            "term_count": len(row.terms),
            "terms": "; ".join(row.terms),
            "law": json.dumps({term: float(f"{c:.7g}") for term, c in row.terms.items()}),
        }

    table = [cells(row) for row in rows]
    write_csv(path, list(table[0]), [list(row.values()) for row in table])


def read_results(path: Path) -> list[Row]:
    """The inverse of `write_results`, also for a table from before the later axes and errors."""

    def row(cells: dict[str, str]) -> Row:
        axes = Member.__annotations__.items()
        member = Member(**{name: kind(cells[name]) for name, kind in axes if name in cells})
        cells = {"rae_choice": cells["rae_law"], "rae_score": ""} | cells
        terms = json.loads(cells["law"])
        return Row(
            member,
            cells["status"],
            **{name: float(cells[name] or "nan") for name in _ERRORS},
            rae_law_on=cells["rae_law_on"],
            parameters=int(cells["parameters"]),
            terms=terms,
            law=integrable(terms),
        )

    try:
        with path.open(encoding="utf-8", newline="") as file:
            return list(map(row, csv.DictReader(file)))
    except (FileNotFoundError, KeyError, TypeError, ValueError, AttributeError, csv.Error):
        raise InputError(
            f"{path} is missing or is not a sweep's table. Run the sweep again to write it."
        ) from None


def best_row(rows: Sequence[Row]) -> Row | None:
    """That of the law with the least `rae_choice`, if any law has one."""
    judged = (row for row in rows if math.isfinite(row.rae_choice))
    return min(judged, key=lambda row: row.rae_choice, default=None)


def write_model(path: PathLike, row: Row) -> None:
    """A model file of the row's law, which says where it came from."""
    errors = {name: getattr(row, name) for name in ("status", *_ERRORS, "rae_law_on")}
    save_law(row.law, path, determined=False, sweep=row.member._asdict() | errors)


def require_own_model(path: Path) -> None:
    """Raise if there is a file that `write_model` did not write."""
    if path.exists() and b'"sweep": {' not in path.read_bytes():
        raise InputError(f"{path} is not a sweep's, and would be overwritten. Move it. {REMEDY}")
