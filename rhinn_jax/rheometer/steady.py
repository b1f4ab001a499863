"""The steady cycle of an oscillation, by shooting.

If the law is unchanged by reversing the flow, the second half of the cycle mirrors the first. That
halves the work, and fixes the cycle of a law that never forgets its start, such as Hooke's.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree, Scalar

from .integration import Leg, Progress, advance
from .response import Status
from .solver import Vector, invert, times
from .symmetry import EVEN, ODD, state_parities
from .systems import System

MAX_GROWTH = 1.05  # of a disturbance in half a cycle; a fitted neutral law is seldom exactly so
_MAX_SHOTS = 60
_CLOSURE = 100  # how well a cycle must close, in units of the solver's tolerance
_BOLDER = 6.0  # by which the horizon grows after a good shot
_SQUARINGS = 12

Shot = Callable[[Vector], tuple[Vector, Progress]]


class _Search(NamedTuple):
    guess: Vector
    retreat: Vector  # where the last good shot landed
    horizon: Scalar
    gap: Scalar
    shots: Array
    done: Array
    monodromy: Array
    last: Progress


def steady_start(
    system: System, signal: PyTree, period: Scalar, rest: Vector, tolerance: float
) -> Progress:
    """The unknowns at time zero of the cycle that the law settles into from `rest`."""
    parities = state_parities(system.law)
    responses = len(system.responses)
    half = Leg(signal, jnp.zeros(()), period / 2, jnp.zeros(()))
    if parities is None:
        leg, mirror, growth = half._replace(duration=period), [EVEN] * rest.size, MAX_GROWTH**2
        # Start centred, since a neutral law would keep any offset.
        halfway = advance(*jax.lax.stop_gradient((system, half, Progress.at(rest))), tolerance)
        rest = rest.at[0].set(-halfway.unknowns[0] / 2)
    else:
        leg, mirror, growth = half, [ODD] * responses + list(parities), MAX_GROWTH
    farthest = 1 / tolerance

    def gap(start: Vector) -> Vector:
        return shoot(start)[0] - start

    def shoot(start: Vector) -> tuple[Vector, Progress]:
        end = advance(system, leg, Progress.at(start), tolerance)
        return end.unknowns * np.array(mirror), end

    def solve(_: Callable[[Vector], Vector], guess: Vector) -> tuple[Vector, tuple[Array, Array]]:
        found = _search(shoot, guess, 1.0 if EVEN in mirror else farthest, farthest, tolerance)
        status = jnp.select(
            [found.last.status != Status.OK.value, ~found.done, _radius(found.monodromy) > growth],
            [found.last.status, Status.UNSETTLED.value, Status.UNSTABLE.value],
            Status.OK.value,
        )
        return found.guess, (found.last.peak, status.astype(float))

    def tangent_solve(linear: Callable[[Vector], Vector], target: Vector) -> Vector:
        monodromy = jax.jacfwd(linear)(target) + jnp.eye(rest.size)
        return -times(_extrapolation(monodromy, farthest), target)

    start, (peak, status) = jax.lax.custom_root(gap, rest, solve, tangent_solve, has_aux=True)
    return Progress.at(start)._replace(peak=peak, status=status.astype(jnp.int32))


def _extrapolation(monodromy: Array, horizon: Scalar | float) -> Array:
    """What turns one cycle's change into that of about `horizon` cycles.

    A horizon of one just runs the next cycle, and an endless one is Newton's method. A finite one
    leaves alone whatever the law conserves, where Newton's matrix is singular.
    """
    return invert(jnp.eye(len(monodromy)) - (1 - 1 / horizon) * monodromy)


def _search(
    shoot: Shot, guess: Vector, horizon: float, farthest: float, tolerance: float
) -> _Search:
    """Follow the law from cycle to cycle, in ever longer strides, to where it stops changing."""

    def landing(start: Vector) -> tuple[Vector, tuple[Vector, Progress]]:
        result = shoot(start)
        return result[0], result

    def improve(search: _Search) -> _Search:
        monodromy, (landed, end) = jax.jacfwd(landing, has_aux=True)(search.guess)
        change, allowed = landed - search.guess, _CLOSURE * tolerance * end.peak
        remaining = times(_extrapolation(monodromy, farthest), change)
        gap = jnp.max(jnp.abs(change) / (allowed + jnp.finfo(change.dtype).tiny))
        as_close_as_noise = (gap <= 1) & (gap >= search.gap / 2) & (search.horizon >= farthest)
        closed = jnp.all(jnp.abs(remaining) <= allowed) | as_close_as_noise
        failed = end.status != Status.OK.value
        stride = times(_extrapolation(monodromy, search.horizon), change)
        # Striding against the law's own drift would lead to a cycle that is not stable.
        with_drift = jnp.sum(stride * change / jnp.where(end.peak > 0, end.peak, 1) ** 2) >= 0
        stride = jnp.where(with_drift | (horizon > 1), stride, change)
        hopeless = failed & jnp.all(search.guess == search.retreat)
        return _Search(
            guess=jnp.where(failed, search.retreat, search.guess + stride),
            retreat=jnp.where(failed, search.retreat, landed),
            horizon=jnp.where(failed, 1, jnp.minimum(_BOLDER * search.horizon, farthest)),
            gap=gap,
            shots=search.shots + 1,
            done=jnp.where(failed, hopeless, closed),
            monodromy=monodromy,
            last=end,
        )

    first = _Search(
        guess=guess,
        retreat=guess,
        horizon=jnp.full((), horizon, float),
        gap=jnp.full((), jnp.inf, float),
        shots=jnp.zeros((), int),
        done=jnp.zeros((), bool),
        monodromy=jnp.eye(guess.size),
        last=Progress.at(guess),
    )
    return jax.lax.while_loop(lambda s: ~s.done & (s.shots < _MAX_SHOTS), improve, first)


def _radius(matrix: Array) -> Scalar:
    """The spectral radius, by repeated squaring: not every backend has eigenvalues."""

    def square(power: Array, weight: Scalar) -> tuple[Array, Scalar]:
        norm = jnp.max(jnp.abs(power)) + jnp.finfo(power.dtype).tiny
        power = power / norm
        return jnp.matmul(power, power, precision="highest"), weight * jnp.log(norm)

    _, logs = jax.lax.scan(square, matrix, 0.5 ** jnp.arange(_SQUARINGS))
    return jnp.exp(logs.sum())
