"""How well a law explains its data, and predicts experiments that it was not fitted to."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Polynomial

from .least_squares import FitResult, least_squares, remaining_change
from .objective import Objective
from .records import Record

_MAX_FOLDS = 6
_STIFFEST_TREND = 6  # degree


def smooth_errors(records: Sequence[Record], response: np.ndarray) -> np.ndarray:
    """Each experiment's relative absolute error against its smoothed response, up to 1."""
    gaps = [r.mass @ np.abs(response[r.placement.nodes] - r.smooth) for r in records]
    return np.fmin(1.0, np.array(gaps) / [r.mass @ np.abs(r.smooth) + 1e-300 for r in records])


def left_out_errors(objective: Objective, fit: FitResult) -> np.ndarray:
    """`smooth_errors` of each experiment, from a refit that leaves it out."""
    records = objective.records
    folds, errors = np.arange(len(records)) % _MAX_FOLDS, np.ones(len(records))
    for fold in np.unique(folds):
        used = folds != fold
        if (refit := least_squares(objective, fit.point, fit.trajectory, used=used, steps=20)).ok:
            # A refit that stalled still remembers the experiments that it was to forget.
            ahead = refit.response + remaining_change(objective, refit, used)
            worse = np.maximum(*(smooth_errors(records, x) for x in (refit.response, ahead)))
            errors = np.where(used, errors, worse)
    return errors


def unexplained(records: Sequence[Record], response: np.ndarray) -> float:
    """The typical residual, relative to that of a response that ignores what was imposed."""
    shares = []
    for record in records:
        values, x = record.values, record.experiment
        if record.cyclic or (x.start != "flow" and record.swings < 3):
            variation = values
        else:  # a trend too slow to follow the swings of the imposed signal
            degree = min((record.swings + 1) // 4, _STIFFEST_TREND)
            variation = values - Polynomial.fit(x.elapsed, values, degree)(x.elapsed)
        noise = record.noise + record.policy.resolution * record.scale
        if (size := np.sqrt(np.mean(variation**2))) > 1.3 * noise:
            residual = record.placement.at_samples(response) - values
            shares.append(np.sqrt(np.mean(residual**2)) / size)
    return min(float(np.median(shares)), 1.0) if shares else 1.0
