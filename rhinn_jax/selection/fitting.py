"""Fitting a law's simulated stress to the measured stress, by Levenberg-Marquardt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import padded_size
from .evidence import Errors, penalty
from .midpoint import Linearised, Target
from .records import Record
from .simulation import Simulator
from .space import Point, Space

_COLD_ATTEMPTS, _WARM_ATTEMPTS = 14, 4  # Newton steps
_MAX_STEPS = 40
_STUCK = 1e4  # damping
_LONGEST_STEP = 1.0  # in a logarithm


class Fit(NamedTuple):
    point: Point
    theta: np.ndarray
    trajectory: np.ndarray  # node × variable × experiment
    offset: np.ndarray
    chi2: float
    score: float  # χ² plus the penalty; lower is better
    gram: np.ndarray  # of the weighted Jacobian, in the point's coordinates

    @property
    def stress(self) -> np.ndarray:
        """As the instrument would have recorded it, node × experiment."""
        return self.trajectory[:, 0] + self.offset


class Problem:
    """The data, weighted by an error model, and a space of laws to fit to them."""

    def __init__(self, space: Space, records: Sequence[Record], errors: Errors) -> None:
        self.space, self.records, self.errors = space, records, errors
        size = padded_size(len(records))
        padded = [records[min(i, len(records) - 1)] for i in range(size)]
        self.weights = np.zeros(size)
        self.weights[: len(records)] = errors.weights(records)
        self._expected = errors.expected_chi2(records)
        self.real = np.arange(size) < len(records)
        rows = np.stack([record.least_squares_rows for record in padded], axis=-1)
        own, onward, value = rows * self.weights
        units = space.template.state_units
        latitude = [r.latitude([1.0 if u == "1" else 3 * r.scale for u in units]) for r in padded]
        target = Target(own, onward, value, np.array(latitude))
        self.simulate = Simulator(space, [record.track for record in padded], target)
        smooth = np.stack([record.smooth for record in padded], axis=-1)[:, None]
        states = np.zeros_like(smooth) + space.template.initial[:, None]
        self.guess = np.concatenate([smooth, states], axis=1)

    def score(self, chi2: float, point: Point) -> float:
        """−2 ln likelihood plus the penalty. The size of a misfit is fitted to each law anew."""
        if self.errors.misfit:
            chi2 = self._expected * (1 + float(np.log(max(chi2 / self._expected, 1e-9))))
        return chi2 + penalty(self.space, point)

    def linearise(
        self, theta: np.ndarray, directions: np.ndarray, guess: np.ndarray | None = None
    ) -> Linearised | None:
        return self.simulate(
            theta, directions, self.guess if guess is None else guess, _COLD_ATTEMPTS
        )

    def fit(
        self,
        point: Point,
        guess: np.ndarray | None = None,
        *,
        hopeless: float = np.inf,
        tolerance: float = 0.05,
        steps: int = _MAX_STEPS,
        used: np.ndarray | None = None,
    ) -> Fit | None:
        """Minimise χ² from `point`, or return `None` if the law cannot be simulated there.

        Args:
            guess: A trajectory to start Newton's method from. By default, the smoothed data.
            hopeless: Stop early once χ² shows no prospect of coming under this.
            tolerance: Stop when an undamped step promises less than this.
            used: The experiments that count. The others are still simulated.
        """
        space, used = self.space, self.real if used is None else used
        now = self.linearise(space.theta(point), space.directions(point), guess)
        if now is None:
            return None
        chi2, damping = float(np.sum(now.residual[:, used] ** 2)), 1e-3
        gram, gradient = normal_equations(now, used)
        for taken in range(steps):
            if not np.isfinite(gram).all() or not np.isfinite(chi2):
                return None
            low, high = space.room(point)
            promise = -gradient @ _step(gram, gradient, low, high, 1e-9)
            converged = promise < tolerance * max(1, chi2 / self._expected)
            if converged or damping > _STUCK or (taken > 3 and chi2 - 2 * promise > hopeless):
                break
            step = _step(gram, gradient, low, high, damping)
            step /= max(1, np.abs(step[np.isfinite(low)]).max(initial=0) / _LONGEST_STEP)
            step = np.clip(step, low, high)
            moved = space.moved(point, step)
            predicted = now.trajectory + now.sensitivity @ step
            trial = self.simulate(
                space.theta(moved), space.directions(moved), predicted, _WARM_ATTEMPTS
            )
            gain = chi2 - np.sum(trial.residual[:, used] ** 2) if trial else -np.inf
            if trial and gain > 0:
                expected = -2 * gradient @ step - step @ gram @ step
                damping *= 0.1 if gain > 0.6 * expected else 1 if gain > 0.2 * expected else 3
                point, now, chi2 = moved, trial, chi2 - float(gain)
                gram, gradient = normal_equations(now, used)
                if gain < tolerance / 10:
                    break
            else:
                damping = max(10 * damping, 1e-4)
        if self.errors.misfit:  # this law's own misfit, if larger, widens its intervals
            gram = gram / max(1, chi2 / self._expected)
        score = self.score(chi2, point)
        return Fit(point, space.theta(point), now.trajectory.copy(), now.offset, chi2, score, gram)


def normal_equations(linear: Linearised, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and Jᵀr over the experiments that are used."""
    jacobian = linear.jacobian[:, used].reshape(-1, linear.jacobian.shape[-1])
    return jacobian.T @ jacobian, jacobian.T @ linear.residual[:, used].ravel()


def _step(
    gram: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray, damping: float
) -> np.ndarray:
    """The damped Gauss-Newton step, holding any coordinate that is pushed against its bound."""
    norm = np.sqrt(np.diag(gram))
    held = (norm == 0) | ((low > -1e-9) & (gradient > 0)) | ((high < 1e-9) & (gradient < 0))
    # Logarithms share a unit. Damping them alike keeps one that has lost its effect from leaping.
    logarithm = np.isfinite(low)
    norm = np.where(logarithm, np.maximum(norm, 0.03 * norm[logarithm].max(initial=0)), norm)
    scale = np.where(held, 0.0, 1 / np.where(held, 1.0, norm))
    matrix = gram * np.outer(scale, scale) + max(damping, 1e-12) * np.eye(norm.size)
    return -scale * np.linalg.solve(matrix, scale * gradient)


def remaining_change(problem: Problem, fit: Fit, used: np.ndarray) -> np.ndarray:
    """By how much the stress would still move, to first order, if the fit ran to its end."""
    linear = problem.linearise(fit.theta, problem.space.directions(fit.point), fit.trajectory)
    if linear is None:
        return np.full_like(fit.stress, np.inf)
    step = _step(*normal_equations(linear, used), *problem.space.room(fit.point), 1e-6)
    return linear.sensitivity[:, 0] @ step


def covariance(gram: np.ndarray) -> np.ndarray:
    """The inverse of a Gram matrix. What the data do not constrain gets a huge variance."""
    norm = np.sqrt(np.diag(gram)) + 1e-100
    outer = np.outer(norm, norm)
    return np.linalg.inv(gram / outer + 1e-12 * np.eye(norm.size)) / outer
