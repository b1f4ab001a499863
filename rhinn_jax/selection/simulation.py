"""Running the midpoint kernel from the host until the trajectory has converged."""

import copy
from collections.abc import Sequence

import jax
import numpy as np

from . import midpoint
from .grid import Track, drive_of
from .midpoint import Linearised, Target
from .space import Space

WIDTH = 12  # directions in one call of the kernel; more take several calls
TOLERANCE = 2e-3  # on the last Newton step, whose square is the error that remains
# Without symmetry a cycle closes on itself. The excess picks one among a spring's many cycles.
_WHOLE_CYCLE = 1 + 1e-9
_FULL_STEPS = 6
_SHARES = (1.0, 0.5, 0.7)  # of each later Newton step, in turn
_RUNAWAY = 1e4  # growth of the stress over the Newton steps, from which they do not recover
_PATIENT_STEPS = 24
_LEANS = (1.0, 0.6, 0.5)


class Simulator:
    """Simulates any law of a space on one batch of tracks."""

    def __init__(self, space: Space, tracks: Sequence[Track], target: Target) -> None:
        parity = space.parity or (_WHOLE_CYCLE,) * (1 + len(space.template.states))
        self._kernel = midpoint.compiled(space.template, parity)
        self._data = jax.device_put((drive_of(tracks), target))
        self._in_pascal = np.array([u != "1" for u in ("Pa", *space.template.state_units)])[:, None]

    def __call__(
        self, theta: np.ndarray, directions: np.ndarray, guess: np.ndarray, attempts: int
    ) -> Linearised | None:
        """The converged simulation with its derivatives, or `None` if Newton's method fails."""
        count = directions.shape[1]
        padded = np.zeros((theta.size, WIDTH * max(1, -(-count // WIDTH))))
        padded[:, :count] = directions
        first, *others = np.split(padded, padded.shape[1] // WIDTH, axis=1)
        sizes = []
        for attempt in range(attempts):
            result = self._step(theta, first, guess)
            size = np.abs(result.trajectory).max(axis=0)
            sizes.append(size[0].max())
            if not np.isfinite(size).all() or sizes[-1] > _RUNAWAY * sizes[0]:
                return None
            size += 1e-2 * np.where(self._in_pascal, size[0], 1.0)
            if (result.correction <= TOLERANCE * size).all():
                break
            # Full steps can hop to and fro across a kink for ever.
            share = 1.0 if attempt <= _FULL_STEPS else _SHARES[attempt % len(_SHARES)]
            guess = guess + share * (result.trajectory - guess)
        else:
            return None
        parts = [result, *(self._step(theta, block, guess) for block in others)]
        sensitivity, jacobian = (
            (np.concatenate(x, axis=-1) if others else x[0])[..., :count]
            for x in ([p.sensitivity for p in parts], [p.jacobian for p in parts])
        )
        return result._replace(sensitivity=sensitivity, jacobian=jacobian)

    def persist(
        self, theta: np.ndarray, directions: np.ndarray, guess: np.ndarray
    ) -> Linearised | None:
        """Simulate from a poor guess.

        The midpoint rule rings on a stiff law, which can trap Newton's method at a yield
        threshold. A damped rule does not, so it leads the way, with less damping each time.
        """
        if result := self(theta, directions, guess, _PATIENT_STEPS):
            return result
        damped, (drive, target) = copy.copy(self), self._data
        for lean in _LEANS:
            damped._data = drive._replace(lean=jax.device_put(lean)), target
            if (closer := damped(theta, directions, guess, 2 * _PATIENT_STEPS)) is None:
                break
            result, guess = closer, closer.trajectory
        return result

    def _step(self, theta: np.ndarray, directions: np.ndarray, guess: np.ndarray) -> Linearised:
        return Linearised(*map(np.asarray, self._kernel(theta, directions, guess, *self._data)))
