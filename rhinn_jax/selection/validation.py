"""How well a law explains its data, and predicts experiments that it was not fitted to."""

import numpy as np
from numpy.polynomial import Polynomial

from ..data import noise_level
from .evidence import RESOLUTION
from .fitting import Fit, Problem, remaining_change

_MAX_FOLDS = 6
_STIFFEST_TREND = 6  # degree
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


def unexplained(problem: Problem, fit: Fit) -> float:
    """The typical residual, relative to that of a stress that takes no notice of the strain."""
    shares = []
    for record, nodes in zip(problem.records, fit.stress.T, strict=False):
        stress, experiment = record.stress, record.experiment
        if record.track.cyclic or record.rise or (experiment.start == "rest" and record.swings < 3):
            variation = stress
        else:  # a trend too slow to follow the swings of the strain
            degree = min((record.swings + 1) // 4, _STIFFEST_TREND)
            variation = stress - Polynomial.fit(record.phase, stress, degree)(record.phase)
        noise = noise_level(experiment.time, experiment.stress) + RESOLUTION * record.scale
        if (size := np.sqrt(np.mean(variation**2))) > 1.3 * noise:
            shares.append(np.sqrt(np.mean((record.at_samples(nodes) - stress) ** 2)) / size)
    return min(float(np.median(shares)), 1.0) if shares else 1.0
