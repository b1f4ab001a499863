"""Integration from one sample to the next, which everything else is built from.

Stopping at each sample needs no interpolation, which is unreliable for stiff laws, and cannot
step over a feature of a measured signal. The inner functions are jitted so that each is traced
once, however often it is called.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PyTree, Scalar

from ..data import kinematics
from .protocol import Function
from .response import Sample, Status
from .solver import PeakController, Rodas5P, Vector, invert, times
from .systems import Imposed, System

MAX_STEPS = 20_000  # between two samples
_STEP_STRICTNESS = 1e-4  # a fast step and the step back leave a small difference of large stresses
_TIGHTEST = 25  # a tolerance, in rounding errors
_OVERLOOKED = 1e-5, 1e-2  # the shares of a function, and of its slope, that a step may miss
_FEW = 64  # perturbed numbers, up to which a Jacobian is cheaper than a reverse pass
_BACKWARDS = diffrax.RecursiveCheckpointAdjoint(checkpoints=64)
_VANISHED = 0.01  # a pivot that has shrunk to this share is what stalled the solver


class Leg(NamedTuple):
    """A stretch of a signal. A step in it is a leg too short for anything else to happen."""

    signal: PyTree
    start: Scalar
    duration: Scalar
    step: Scalar  # made at an even pace over the leg, so that it ends on the signal
    shift: Scalar | float = 0.0  # added to the signal
    size: Scalar | float = 0.0  # of a user's function, over its whole stage


class Progress(NamedTuple):
    """How far an integration has come."""

    unknowns: Vector
    peak: Vector  # the largest size that each unknown has had, which sets its tolerance
    status: Array
    fraction: Scalar  # of the last leg that was completed

    @classmethod
    def at(cls, unknowns: Vector) -> "Progress":
        return cls(unknowns, jnp.zeros_like(unknowns), jnp.zeros((), jnp.int32), jnp.ones(()))


@jax.jit
def imposed(system: System, leg: Leg, fraction: Scalar | float) -> Imposed:
    """The controlled signal at that fraction of the leg."""
    values = list(kinematics(leg.signal, leg.start + fraction * leg.duration))
    values[0] += leg.shift
    values[system.stepped] -= (1 - fraction) * leg.step
    values[system.stepped + 1] += leg.step / jnp.where(leg.duration > 0, leg.duration, 1)
    return Imposed(*values)


def sample_at(system: System, leg: Leg, fraction: Scalar | float, unknowns: Vector) -> Sample:
    """Every signal at that fraction of the leg."""
    time = leg.start + fraction * leg.duration
    return system.sample(time, unknowns, imposed(system, leg, fraction))


@jax.jit
def _field(fraction: Scalar, unknowns: Vector, args: tuple[System, Leg, Scalar]) -> Vector:
    system, leg, side = args
    signal = imposed(system, leg, fraction)
    # A step that crosses a singularity is rejected, so the solver closes in on it and stalls.
    regular = side * system.pivot(unknowns, signal) > 0
    change = leg.duration * system.derivative(unknowns, signal)
    return jnp.where(leg.duration > 0, jnp.where(regular, change, jnp.nan), 0)


def _overlooked(start: Scalar, end: Scalar, args: tuple[System, Leg, Scalar]) -> Scalar:
    """How far a signal's change over a step is from what its derivatives at both ends imply.

    A law that feels only the rate would otherwise step over a narrow feature without noticing.
    """
    system, leg, _ = args
    a, b = (imposed(system, leg._replace(step=0.0), fraction) for fraction in (start, end))
    time = (end - start) * leg.duration
    mean_slope = (a.slope + b.slope) / 2 - time * (b.curvature - a.curvature) / 12
    tiny = jnp.finfo(time.dtype).tiny
    value = jnp.abs(b.value - a.value - time * mean_slope) / (_OVERLOOKED[0] * leg.size + tiny)
    if not (system.stepped and system.feels_accel):
        return value
    slopes = jnp.abs(a.slope) + jnp.abs(b.slope) + leg.size / (leg.start + leg.duration + tiny)
    slope = jnp.abs(b.slope - a.slope - time * (a.curvature + b.curvature) / 2)
    return jnp.maximum(value, slope / (_OVERLOOKED[1] * slopes + tiny))


def _sizes(peak: Vector, args: tuple[System, Leg, Scalar]) -> Vector:
    return args[0].sizes(peak)


def typical_response(system: System, unknowns: Vector, size: Scalar, duration: Scalar) -> Vector:
    """Roughly how far the unknowns move under such a signal, by one backward Euler step.

    A function's tails can be too faint to have correct digits. Against this, they need none.
    """
    signal = Imposed(size, size / duration, size / duration**2)

    def gap(change: Vector) -> Vector:
        return change - duration * system.derivative(unknowns + change, signal)

    def improve(_: int, change: Vector) -> Vector:
        return change - times(invert(jax.jacfwd(gap)(change)), gap(change))

    change = jax.lax.fori_loop(0, 4, improve, jnp.zeros_like(unknowns))
    return jnp.nan_to_num(jnp.abs(change), posinf=0)


@partial(jax.jit, static_argnames="backwards")
def _solve(
    inputs: tuple[System, Leg, Vector], controller: PeakController, backwards: bool = False
) -> tuple[Vector, Any]:
    system, leg, unknowns = inputs
    pivot = jax.lax.stop_gradient(system.pivot(unknowns, imposed(system, leg, 0.0)))
    args = system, leg, system.regular_side(pivot)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(_field),
        Rodas5P(),
        t0=0.0,
        t1=1.0,
        dt0=1.0,
        y0=unknowns,
        args=args,
        saveat=diffrax.SaveAt(t1=True, controller_state=True),
        stepsize_controller=controller,
        adjoint=_BACKWARDS if backwards else diffrax.ForwardMode(),
        max_steps=MAX_STEPS,
        throw=False,
    )
    assert solution.ts is not None and solution.ys is not None
    fraction, unknowns = solution.ts[0], solution.ys[0]
    last_pivot = system.pivot(unknowns, imposed(system, leg, fraction))
    regular = last_pivot * system.regular_side(pivot) > _VANISHED * jnp.abs(pivot)
    just_ahead = fraction + 100 * jnp.finfo(fraction.dtype).eps * (1 + leg.start / leg.duration)
    overlooked = controller.overlooked
    causes = {
        Status.OK: solution.result == diffrax.RESULTS.successful,
        Status.DISCONTINUOUS: overlooked(fraction, just_ahead, args) > 1 if overlooked else False,
        Status.SINGULAR: ~regular,
        Status.TOO_MANY_STEPS: solution.result == diffrax.RESULTS.max_steps_reached,
    }
    status = jnp.select([*causes.values()], [x.value for x in causes], Status.DIVERGED.value)
    return unknowns, (solution.controller_state, status.astype(jnp.int32), fraction)


def _either_mode(function: Callable[..., tuple[Vector, Any]]) -> Callable[..., tuple[Vector, Any]]:
    """Give reverse mode to `function(inputs, constant) -> (vector, diagnostics)`.

    Forward mode builds the Jacobian over those inputs that are perturbed. They are few, so this is
    cheaper than a checkpointed reverse pass, and JAX can transpose a product with a matrix.
    """
    wrapped = jax.custom_jvp(function)

    @partial(wrapped.defjvp, symbolic_zeros=True)
    def _(primals: Any, tangents: Any) -> Any:
        (leaves, tree), nudges = jax.tree.flatten(primals[0]), jax.tree.leaves(tangents[0])
        moved = [i for i, nudge in enumerate(nudges) if not isinstance(nudge, SymbolicZero)]
        point, unravel = ravel_pytree({i: leaves[i] for i in moved})
        nudge, _ = ravel_pytree({i: nudges[i] for i in moved})
        backwards = point.size > _FEW and bool(getattr(primals[0][0].law, "closures", None))

        def of_moved(point: Array) -> tuple[Vector, Any]:
            inputs = tree.unflatten((dict(enumerate(leaves)) | unravel(point)).values())
            result = function(inputs, primals[1], backwards)
            return result[0], result

        if backwards:
            _, change, result = jax.jvp(of_moved, [point], [nudge], has_aux=True)
        else:
            jacobian, result = jax.jacfwd(of_moved, has_aux=True)(point)
            change = times(jacobian, nudge)
        still = jax.tree.map(lambda x: SymbolicZero(jax.typeof(x).to_tangent_aval()), result[1])
        return result, (change, still)

    return wrapped


_differentiable_solve = _either_mode(_solve)


@jax.jit
def advance(system: System, leg: Leg, progress: Progress, tolerance: Scalar) -> Progress:
    """Integrate over a leg, unless an earlier one has failed."""
    if not progress.unknowns.size:  # a viscosity alone remembers nothing
        return progress
    running = progress.status == Status.OK.value
    leg = leg._replace(duration=jnp.where(running, leg.duration, 0))
    in_a_step = jnp.maximum(_STEP_STRICTNESS * tolerance, _TIGHTEST * jnp.finfo(tolerance).eps)
    watch = _overlooked if isinstance(leg.signal, Function) else None
    controller = PeakController(
        jnp.where(leg.step == 0, tolerance, in_a_step), progress.peak, _sizes, watch
    )
    inputs = system, leg, progress.unknowns
    unknowns, rest = _differentiable_solve(inputs, jax.lax.stop_gradient(controller))
    return jax.tree.map(partial(jnp.where, running), Progress(unknowns, *rest), progress)


def default_tolerance() -> float:
    """The solver's relative tolerance at the caller's precision."""
    return 1e-8 if jnp.result_type(float) == np.float64 else 3e-6
