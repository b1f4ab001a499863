"""How well a form predicts experiments that it was not fitted to."""

import numpy as np

from .fitting import Fit, Problem, remaining_change

_MAX_FOLDS = 6
MIN_EXPERIMENTS = 3  # with fewer, what is left cannot stand for the whole


def smooth_errors(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    """Each experiment's relative absolute error against its smoothed stress, up to 1."""
    return np.array(
        [
            min(1.0, r.mass @ np.abs(stress - r.smooth) / (r.mass @ np.abs(r.smooth) + 1e-300))
            for r, stress in zip(problem.records, nodes.T, strict=False)
        ]
    )


def left_out_errors(problem: Problem, fit: Fit) -> np.ndarray:
    """`smooth_errors` of each experiment, from a refit that leaves it out."""
    count = len(problem.records)
    folds = np.arange(problem.real.size) % min(count, _MAX_FOLDS)
    errors = np.ones(count)
    for fold in range(min(count, _MAX_FOLDS)):
        used = problem.real & (folds != fold)
        if refit := problem.fit(fit.point, fit.trajectory, used=used, steps=20):
            # A refit that stalled still remembers the experiments that it was to forget.
            ahead = refit.stress + remaining_change(problem, refit, used)
            worse = np.maximum(*(smooth_errors(problem, x) for x in (refit.stress, ahead)))
            errors = np.where(used[:count], errors, worse)
    return errors
