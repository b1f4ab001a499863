"""How well a law explains its data, and predicts experiments that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from .host import on_host, threads
from .least_squares import FitResult, least_squares, remaining_change
from .objective import Objective
from .records import Record


def smooth_errors(records: Sequence[Record], responses: Sequence[np.ndarray]) -> np.ndarray:
    """Each record's relative error, noise apart where it can be told, up to 1."""
    return np.fmin(1.0, [r.error(x) for r, x in zip(records, responses, strict=True)])


def left_out_errors(objective: Objective, fit: FitResult, steps: int) -> np.ndarray:
    """`smooth_errors`, with each fold predicted by a refit that leaves it out."""
    data = objective.data
    reached, ahead = np.full((2, data.fold.size), np.nan)

    @on_host
    def predict(fold: int) -> None:
        refit = least_squares(objective, fit.point, fit.guess, without=fold, steps=steps)
        if refit.ok:
            response, slots = np.concatenate(refit.response), data.fold == fold
            reached[slots] = response[slots]
            # A refit that stalled still remembers what it was to forget.
            ahead[slots] = (response + remaining_change(objective, refit, fold))[slots]

    folds = np.unique(data.fold).tolist()
    with threads(len(folds)) as pool:
        list(pool.map(predict, folds))
    return np.maximum(*(smooth_errors(data.records, data.by_record(x)) for x in (reached, ahead)))


def unexplained(records: Sequence[Record], responses: Sequence[np.ndarray]) -> float:
    """The typical residual, relative to that of a response that ignores what was imposed."""
    found = (r.unexplained(x) for r, x in zip(records, responses, strict=True))
    shares = [share for share in found if share is not None]
    return min(float(np.median(shares)), 1.0) if shares else 1.0
