"""How well a law explains its data, and predicts experiments that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from ..data import by_frequency
from ..rheometer.band import kind_of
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
        slots = data.fold == fold
        refit = least_squares(objective, fit.point, fit.guess, without=slots, steps=steps)
        if refit.ok:
            response, point = np.concatenate(refit.response), refit.point
            reached[slots] = response[slots]
            # A refit that stalled still remembers what it was to forget.
            now = objective.residuals(point.template, point.directions, refit.guess)
            ahead[slots] = (response + remaining_change(objective, now, point.room, slots))[slots]

    folds = np.unique(data.fold).tolist()
    with threads(len(folds)) as pool:
        list(pool.map(predict, folds))
    return np.maximum(*(smooth_errors(data.records, data.by_record(x)) for x in (reached, ahead)))


def transfer_error(objective: Objective, fit: FitResult) -> float | None:
    """The median error on a whole frequency or kind of test that is left out, to first order.

    Another amplitude at the same frequency proves little. It is `None` if all tests are alike.
    """
    data, point = objective.data, fit.point
    omega = {x: omega for omega, sweep in by_frequency(data.experiments).items() for x in sweep}
    tests = (record.experiment for record in data.records)
    keys = [(kind_of(x), getattr(x, "kind", None), omega.get(x)) for x in tests]  # pyright: ignore
    groups = [np.array([key == each for each in keys]) for key in dict.fromkeys(keys)]
    if len(groups) < 2:
        return None
    now = objective.residuals(point.template, point.directions, fit.guess)

    def error(group: np.ndarray) -> float:
        change = remaining_change(objective, now, point.room, group[data.owner])
        return smooth_errors(data.records, data.by_record(now.response[:, 0] + change))[
            group
        ].mean()

    return float(np.median(list(map(error, groups))))


def unexplained(records: Sequence[Record], responses: Sequence[np.ndarray]) -> float:
    """The typical residual, relative to that of a response that ignores what was imposed."""
    found = (r.unexplained(x) for r, x in zip(records, responses, strict=True))
    shares = [share for share in found if share is not None]
    return min(float(np.median(shares)), 1.0) if shares else 1.0
