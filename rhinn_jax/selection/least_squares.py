"""Minimising an objective by Levenberg-Marquardt, within bounds.

It is written out because each trial starts the integrator from the last trajectory, moved along
its sensitivities, and because a search abandons most fits early. Library solvers offer neither.
"""

from typing import Any, NamedTuple

import numpy as np

from .instrument import Readings
from .objective import Objective, Residuals
from .points import Point, Room
from .result import FitStats, FitStatus

_FIRST_EFFORT, _TRIAL_EFFORT = {"attempts": 10, "shots": 4}, {"attempts": 4, "shots": 0}
_STUCK = 1e4  # damping
_LONGEST_STEP = 1.0  # in a logarithm
_AT_A_BOUND = 1e-6


class FitResult(NamedTuple):
    """Where a fit ended and why. χ² and the score are infinite if the law does not integrate."""

    point: Any  # a `Point`
    status: FitStatus
    stats: FitStats
    chi2: float
    score: float  # χ² plus the penalty; lower is better
    promise: float  # the score that one more cautious step promises
    gram: np.ndarray  # of the weighted Jacobian, in the point's coordinates
    at_bounds: np.ndarray  # for each coordinate
    trajectory: np.ndarray  # lane × node × variable
    guess: np.ndarray  # what to start the integrator from, for a law like this one
    response: list[np.ndarray]  # at each record's slots, as the instrument would have shown it
    offsets: np.ndarray  # of each record
    readings: Readings
    work: float  # in about the seconds that it takes

    @property
    def ok(self) -> bool:
        return self.status != FitStatus.NOT_INTEGRABLE


def least_squares(
    objective: Objective,
    point: Point,
    guess: np.ndarray | None = None,
    *,
    hopeless: float = np.inf,
    worst: float = np.inf,
    tolerance: float = 0.05,
    steps: int = 40,
    without: np.ndarray | None = None,
) -> FitResult:
    """Minimise χ² from `point`.

    Args:
        guess: What to start the integrator from. By default, the smoothed data or rest.
        hopeless: Stop early once χ² shows no prospect of coming under this.
        worst: Stop if the first few steps leave χ² above this, whatever its prospects.
        tolerance: Stop when an undamped step promises less than this.
        steps: The most trial steps.
        without: The slots that do not count. They are still simulated.
    """
    expected, work = objective.expected_chi2, []
    rows = np.s_[:] if without is None else objective.rows_without(without)

    def run(
        point: Point, guess: np.ndarray | None, effort: dict[str, int]
    ) -> tuple[Residuals, float]:
        found = objective.residuals(point.template, point.directions, guess, **effort)
        work.append(found.solution.work)
        usable = found.ok and np.isfinite(np.sum(found.jacobian**2))
        return found, float(np.sum(found.value[rows] ** 2)) if usable else np.inf

    now, chi2 = run(point, guess, _FIRST_EFFORT)
    gram, gradient = _normal_equations(now, rows)
    status = None if np.isfinite(chi2) else FitStatus.NOT_INTEGRABLE
    damping, trials, accepted = 1e-3, 0, 0
    while status is None:
        promise = -gradient @ _step(gram, gradient, point.room, 1e-9)
        ends = {
            FitStatus.CONVERGED: promise < tolerance * max(1, chi2 / expected),
            FitStatus.STALLED: damping > _STUCK,
            FitStatus.OUT_OF_STEPS: trials >= steps,
            FitStatus.ABANDONED: trials > 3 and (chi2 > worst or chi2 - 2 * promise > hopeless),
        }
        if status := next((end for end, reached in ends.items() if reached), None):
            break
        step = _short_step(gram, gradient, point.room, damping)
        trial_point = point.moved(step)
        trial, trial_chi2 = run(trial_point, now.solution.guess(step), _TRIAL_EFFORT)
        trials += 1
        if (gain := chi2 - trial_chi2) > 0:
            foreseen = -2 * gradient @ step - step @ gram @ step
            damping *= 0.1 if gain > 0.6 * foreseen else 1 if gain > 0.2 * foreseen else 3
            point, now, chi2, accepted = trial_point, trial, trial_chi2, accepted + 1
            gram, gradient = _normal_equations(now, rows)
            status = FitStatus.CONVERGED if gain < tolerance / 10 else None
        else:
            damping = max(10 * damping, 1e-4)
    promised = chi2
    if np.isfinite(chi2):
        step = _short_step(gram, gradient, point.room, damping)
        promised += min(float(2 * gradient @ step + step @ gram @ step), 0)
    if objective.errors.misfit:  # this law's own misfit, if larger, widens its intervals
        gram = gram / max(1, chi2 / expected)
    return FitResult(
        point=point,
        status=status,
        stats=FitStats(trials, accepted, chi2, expected),
        chi2=chi2,
        score=objective.score(chi2, point),
        promise=objective.score(promised, point),
        gram=gram,
        at_bounds=np.abs(point.room[:2]).min(axis=0) < _AT_A_BOUND,
        trajectory=now.solution.trajectory.copy(),
        guess=now.solution.guess(),
        response=objective.data.by_record(now.response[:, 0].copy()),
        offsets=now.offsets,
        readings=objective.readings(now.artefacts[:, 0]),
        work=sum(work),
    )


def _normal_equations(
    residuals: Residuals, rows: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and Jᵀr over those rows."""
    jacobian = residuals.jacobian[rows]
    return jacobian.T @ jacobian, jacobian.T @ residuals.value[rows]


def _short_step(gram: np.ndarray, gradient: np.ndarray, room: Room, damping: float) -> np.ndarray:
    """`_step`, damped further until no logarithm moves far, and cut off at the bounds."""
    step = _step(gram, gradient, room, damping)
    while np.abs(step[room.logarithmic]).max(initial=0) > 2 * _LONGEST_STEP and damping < _STUCK:
        step = _step(gram, gradient, room, damping := max(3 * damping, 1e-6))
    step /= max(1, np.abs(step[room.logarithmic]).max(initial=0) / _LONGEST_STEP)
    return np.clip(step, room.low, room.high)


def _step(gram: np.ndarray, gradient: np.ndarray, room: Room, damping: float) -> np.ndarray:
    """The damped Gauss-Newton step, holding any coordinate that is pushed against its bound."""
    norm, (low, high, logarithm) = np.sqrt(np.diag(gram)), room
    held = (norm == 0) | ((low > -1e-9) & (gradient > 0)) | ((high < 1e-9) & (gradient < 0))
    # Logarithms share a unit. Damping them alike keeps one that has lost its effect from leaping.
    norm = np.where(logarithm, np.maximum(norm, 0.03 * norm[logarithm].max(initial=0)), norm)
    scale = np.where(held, 0.0, 1 / np.where(held, 1.0, norm))
    matrix = gram * np.outer(scale, scale) + max(damping, 1e-12) * np.eye(norm.size)
    return -scale * np.linalg.solve(matrix, scale * gradient)


def remaining_change(
    objective: Objective, now: Residuals, room: Room, without: np.ndarray
) -> np.ndarray:
    """By how much each slot would move, to first order, in a fit without some of the slots."""
    if not now.ok:
        return np.full(without.size, np.inf)
    normal = _normal_equations(now, objective.rows_without(without))
    return now.response[:, 1:] @ _short_step(*normal, room, 1e-6)


def foreseen(now: Residuals, room: Room) -> tuple[float, np.ndarray, np.ndarray]:
    """χ², the response and the instrument's unknowns after one more step, to first order."""
    step = _short_step(*_normal_equations(now, np.s_[:]), room, 1e-6)
    along = np.r_[1, step]
    chi2 = float(np.sum((now.value + now.jacobian @ step) ** 2))
    return chi2, now.response @ along, now.artefacts @ along


def covariance(gram: np.ndarray) -> np.ndarray:
    """The inverse of a Gram matrix. What the data do not constrain gets a huge variance."""
    norm = np.sqrt(np.diag(gram)) + 1e-100
    outer = np.outer(norm, norm)
    return np.linalg.inv(gram / outer + 1e-12 * np.eye(norm.size)) / outer
