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

from ..law.symmetry import EVEN, ODD
from .integration import Leg, Progress, advance, sample_at
from .response import Sample, Status
from .solver import Vector, times
from .stability import MAX_GROWTH, extrapolation, spectral_radius
from .systems import System

_MAX_SHOTS = 100
_CLOSURE = 100  # how well a cycle must close, in units of the solver's tolerance
_FIRST_TOLERANCE = 1e-5  # the first shot only aims the second
_BOLDER = 6.0  # by which the horizon grows after a good shot
_MOST_GAIN, _MOST_LOSS = 2.0, 0.8  # of a state's size in one stride, so that it keeps its sign
_PARTS = 32

Shot = Callable[[Vector, Scalar], tuple[Vector, Progress]]


class _Search(NamedTuple):
    guess: Vector
    retreat: Vector  # where the last good shot landed
    horizon: Scalar  # in cycles
    size: Vector
    gap: Scalar  # between the last shot's start and end, over what is allowed
    shots: Array
    done: Array
    monodromy: Array
    last: Progress


def steady_start(
    system: System, signal: PyTree, period: Scalar, mirrored: bool, rest: Vector, tolerance: Scalar
) -> tuple[Progress, Sample]:
    """The start of the cycle that the law settles into from `rest`, and the last shot's end."""
    parities = system.parities() if mirrored else None
    responses = len(system.responses)
    half = Leg(signal, jnp.zeros(()), period / 2, jnp.zeros(()))
    if parities is None:
        leg, mirror, growth = half._replace(duration=period), [EVEN] * rest.size, MAX_GROWTH**2
        if responses:  # start centred, since a neutral law would keep any offset
            mean = _mean_response(*jax.lax.stop_gradient((system, leg, rest, tolerance)))
            rest = rest.at[0].add(-mean)
    else:
        leg, mirror, growth = half, [ODD] * responses + list(parities), MAX_GROWTH

    def gap(start: Vector) -> Vector:
        return shoot(start, tolerance)[0] - start

    def shoot(start: Vector, tolerance: Scalar) -> tuple[Vector, Progress]:
        end = advance(system, leg, Progress.at(start), tolerance)
        return end.unknowns * np.array(mirror), end

    def solve(_: Callable[[Vector], Vector], guess: Vector) -> tuple[Vector, Progress]:
        found = _search(shoot, guess, np.equal(mirror, EVEN), tolerance, system.sizes)
        status = jnp.select(
            [
                found.last.status != Status.OK.value,
                ~found.done,
                spectral_radius(found.monodromy) > growth,
            ],
            [found.last.status, Status.UNSETTLED.value, Status.UNSTABLE.value],
            Status.OK.value,
        )
        return found.guess, found.last._replace(status=status.astype(float))  # floats have tangents

    def tangent_solve(linear: Callable[[Vector], Vector], target: Vector) -> Vector:
        monodromy = jax.jacfwd(linear)(target) + jnp.eye(rest.size)
        return -times(extrapolation(monodromy, 1 / tolerance), target)

    start, last = jax.lax.custom_root(gap, rest, solve, tangent_solve, has_aux=True)
    progress = Progress.at(start)._replace(peak=last.peak, status=last.status.astype(jnp.int32))
    return progress, sample_at(system, leg, last.fraction, last.unknowns)


def _mean_response(system: System, cycle: Leg, rest: Vector, tolerance: Scalar) -> Scalar:
    part = cycle._replace(duration=cycle.duration / _PARTS)

    def run(progress: Progress, start: Scalar) -> tuple[Progress, Scalar]:
        after = advance(system, part._replace(start=start), progress, tolerance)
        return after, progress.unknowns[0]

    return jax.lax.scan(run, Progress.at(rest), part.duration * jnp.arange(_PARTS))[1].mean()


def _stride(
    monodromy: Array, change: Vector, horizon: Scalar, end: Progress, even: np.ndarray
) -> Vector:
    """How far to move the start, kept to where the law's own cycles would take it."""
    extra = times(extrapolation(monodromy, horizon), change) - change
    # Where cycles drift apart, extrapolation points back to the unstable one that they leave.
    repelled = jnp.linalg.det(jnp.eye(change.size) - monodromy) < 0
    forward = jnp.where(repelled, jnp.sign(change) * jnp.abs(extra), extra)
    outward = jnp.where(end.unknowns < 0, -1, 1) * forward
    bound = end.peak * jnp.where(outward > 0, _MOST_GAIN, _MOST_LOSS)
    return change + jnp.where(even, jnp.clip(forward, -bound, bound), extra)


def _search(
    shoot: Shot,
    guess: Vector,
    even: np.ndarray,
    tolerance: Scalar,
    floor: Callable[[Vector], Vector],
) -> _Search:
    """Follow the law from cycle to cycle, in ever longer strides, to where it stops changing.

    Symmetry pins an unknown that reverses, so Newton's method serves at once if all do. One that
    does not, such as a structure, may have several cycles, and the path from rest picks one.
    """
    closure = _CLOSURE * tolerance
    farthest = 1 / closure  # cycles; what relaxes more slowly counts as conserved

    def landing(start: Vector, tolerance: Scalar) -> tuple[Vector, tuple[Vector, Progress]]:
        result = shoot(start, tolerance)
        return result[0], result

    def improve(search: _Search) -> _Search:
        rough = search.shots == 0
        accuracy = jnp.where(rough, jnp.maximum(_FIRST_TOLERANCE, tolerance), tolerance)
        monodromy, (landed, end) = jax.jacfwd(landing, has_aux=True)(search.guess, accuracy)
        failed, change = end.status != Status.OK.value, landed - search.guess
        # A state that dies away is judged against what it was.
        size = jnp.where(failed, search.size, jnp.maximum(search.size * even, end.peak))
        allowed = closure * floor(size) + jnp.finfo(size.dtype).tiny
        remaining = times(extrapolation(monodromy, farthest), change)
        gap = jnp.max(jnp.abs(change) / allowed)
        as_close_as_noise = (gap <= 1) & (gap >= search.gap / 2) & (search.horizon >= farthest)
        # One more of Newton's steps squares the error.
        near = allowed if even.any() else jnp.sqrt(tolerance) * size
        closed = ~rough & (jnp.all(jnp.abs(remaining) <= near) | as_close_as_noise)
        stride = _stride(monodromy, change, jnp.where(closed, farthest, search.horizon), end, even)
        return _Search(
            guess=jnp.where(failed, search.retreat, search.guess + stride),
            retreat=jnp.where(failed, search.retreat, landed),
            horizon=jnp.where(failed, 1, jnp.minimum(_BOLDER * search.horizon, farthest)),
            size=size,
            gap=gap,
            shots=search.shots + 1,
            done=jnp.where(failed, jnp.all(search.guess == search.retreat), closed),
            monodromy=monodromy,
            last=end,
        )

    first = _Search(
        guess=guess,
        retreat=guess,
        horizon=jnp.full((), 1 if even.any() else farthest, float),
        size=jnp.zeros_like(guess),
        gap=jnp.full((), jnp.inf, float),
        shots=jnp.zeros((), int),
        done=jnp.zeros((), bool),
        monodromy=jnp.eye(guess.size),
        last=Progress.at(guess),
    )
    return jax.lax.while_loop(lambda s: ~s.done & (s.shots < _MAX_SHOTS), improve, first)
