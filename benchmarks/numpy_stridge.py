"""STRidge in plain NumPy loops: the PyTorch baseline's, and the reference for the jitted one."""

import numpy as np

from rhinn_jax.ado.stridge import HELD_OUT, INDEPENDENT_ROWS, REFITS, RIDGE, threshold_grid


def stridge(
    columns: np.ndarray, target: np.ndarray, allowed: np.ndarray, sparsity: float, thresholds: int
) -> np.ndarray:
    """The best trial, less any terms that do not earn their penalty."""
    held = np.arange(target.size) % HELD_OUT == HELD_OUT // 2
    gram, moments = columns[~held].T @ columns[~held], columns[~held].T @ target[~held]

    def solve(support: np.ndarray, ridge: float = 1e-12) -> np.ndarray:
        coefficients = np.zeros(support.size)
        matrix = gram[np.ix_(support, support)] + ridge * np.eye(support.sum())
        coefficients[support] = np.linalg.solve(matrix, moments[support])
        return coefficients

    def trial(threshold: float) -> np.ndarray:
        support = allowed
        for _ in range(REFITS):
            support, before = support & (np.abs(solve(support, RIDGE)) >= threshold), support
            if (support == before).all():
                break
        return solve(support)

    def error(coefficients: np.ndarray) -> float:
        return np.sum((columns[held] @ coefficients - target[held]) ** 2)

    def score(coefficients: np.ndarray) -> float:
        size = np.count_nonzero(coefficients)
        return error(coefficients) + penalty * size if size else np.inf

    residual = columns @ solve(allowed) - target
    likeness = max(residual[1:] @ residual[:-1] / (residual @ residual), 0)
    rows = np.count_nonzero(residual) * (1 - likeness) / (1 + likeness)
    penalty = sparsity * error(solve(allowed)) / max(rows / INDEPENDENT_ROWS, 1)
    best = min(map(trial, [0, *threshold_grid(thresholds)]), key=score)
    while True:
        smaller = [solve((best != 0) & (np.arange(best.size) != i)) for i in np.flatnonzero(best)]
        if not smaller or min(map(score, smaller)) >= score(best):
            return best
        best = min(smaller, key=score)
