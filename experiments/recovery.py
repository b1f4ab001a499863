"""How well the networks of a sweep on simulated data found the paper's Table 1."""

from collections.abc import Sequence

import numpy as np

from rhinn_jax import CARBOPOL
from rhinn_jax.sweep import Row
from rhinn_jax.sweep.summary import errors, percent

HEADER = ("Median rae_network", "Median rae_law", "The five large terms, and at most C3 besides")
_LARGE_TERMS = {str(term) for term in CARBOPOL.terms} - {"accel"}


def recovery(rows: Sequence[Row]) -> list[str]:
    """The cells under `HEADER`."""
    medians = [percent(np.median(errors(rows, x))) for x in ("rae_network", "rae_law")]
    right = sum(set(row.terms) - {"accel"} == _LARGE_TERMS for row in rows)
    return [*medians, f"{right} of {len(rows)}"]
