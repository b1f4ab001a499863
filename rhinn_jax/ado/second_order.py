"""σ̈ as a candidate term, although a `Law` is of first order in stress."""

import re
from collections.abc import Mapping

from ..law import Law

STRESS_ACCEL = "stress_accel"


def with_stress_accel(candidates: Law) -> Law:
    """The candidates and then σ̈. It is declared as a state, only so that a term may name it."""
    terms = dict.fromkeys([*candidates.terms, STRESS_ACCEL], 0.0)
    return Law(terms, candidates.parameters, {STRESS_ACCEL: {"terms": {}}})


def integrable(terms: Mapping[str, float], parameters: Mapping[str, float] | None = None) -> Law:
    """The law σ̇ = Σ coefficient × term, where one term may be σ̈.

    If it is, σ̇ becomes the state `slope`, and the equation is solved for that state's rate.
    """
    others = {term: x for term, x in terms.items() if term != STRESS_ACCEL}
    if not (factor := terms.get(STRESS_ACCEL)):
        return Law(others, parameters)
    slope = {re.sub(r"\bstress_rate\b", "slope", term): -x / factor for term, x in others.items()}
    return Law({"slope": 1.0}, parameters, {"slope": {"terms": {"slope": 1 / factor} | slope}})


def as_integrable(found: Law) -> Law:
    """`integrable` for the candidates with their coefficients, as ADO leaves them."""
    return integrable({term.text: x for _, term, x in found.entries()}, found.parameter_values())
