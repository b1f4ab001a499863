"""Any number of samples as one residual a node, so that a fit costs the same however many."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky_banded, solve_banded


class Rows(NamedTuple):
    """The residual at node k is diagonal[k]·y[k] + upper[k]·y[k + 1] − value[k]."""

    diagonal: np.ndarray
    upper: np.ndarray
    value: np.ndarray


def compress(left: np.ndarray, share: np.ndarray, values: np.ndarray, nodes: int) -> Rows:
    """Residuals whose sum of squares is, up to a constant, that over all the samples.

    Interpolating from nodes to samples has a tridiagonal Gram matrix. Its Cholesky factor replaces
    the samples exactly.

    Args:
        left, share: The node before each sample, and how far the sample lies towards the next.
    """

    def gather(at_left: np.ndarray, at_right: np.ndarray) -> np.ndarray:
        return np.bincount(left, at_left, nodes) + np.bincount(left + 1, at_right, nodes)

    diagonal = gather((1 - share) ** 2, share**2)
    ridge = np.where(diagonal > 0, 1e-12 * diagonal, 1.0)
    factor = cholesky_banded(
        [diagonal + ridge, np.bincount(left, share * (1 - share), nodes)], lower=True
    )
    value = solve_banded((1, 0), factor, gather((1 - share) * values, share * values))
    return Rows(factor[0] * (diagonal > 0), factor[1], value)
