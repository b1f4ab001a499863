"""Integration from one sample to the next, which everything else is built from.

Stopping at each sample needs no interpolation, which is unreliable for stiff laws, and cannot
step over a feature of a measured signal. The inner functions are jitted so that each is traced
once, however often it is called.
"""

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
from .reverse import Recorder, reversible, with_leaves
from .solver import PeakController, Rodas5P, Vector, invert, step_to_first_order, times
from .systems import Imposed, System

MAX_STEPS = 20_000  # between two samples
_STEP_STRICTNESS = 1e-4  # a fast step and the step back leave a small difference of large stresses
_TIGHTEST = 25  # a tolerance, in rounding errors
_OVERLOOKED = 1e-5, 1e-2  # the shares of a function, and of its slope, that a step may miss
_FEW = 64  # perturbed numbers, up to which a Jacobian is cheaper than a reverse pass
_VANISHED = 0.01  # a pivot that has shrunk to this share is what stalled the solver


class Leg(NamedTuple):
    """A stretch of a signal. A step in it is a leg too short for anything else to happen."""

    signal: PyTree
    start: Scalar
    duration: Scalar
    step: Scalar  # made at an even pace over the leg, so that it ends on the signal
    shift: Scalar | float = 0.0  # added to the signal
    size: Scalar | float = 0.0  # of a user's function, over its whole stage


Inputs = tuple[System, Leg, Vector]  # of an integration over a leg, which starts from that vector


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


def _arguments(inputs: Inputs) -> tuple[tuple[System, Leg, Scalar], Scalar]:
    """Those of `_field`, and the pivot at the start."""
    system, leg, unknowns = inputs
    pivot = jax.lax.stop_gradient(system.pivot(unknowns, imposed(system, leg, 0.0)))
    return (system, leg, system.regular_side(pivot)), pivot


@jax.jit
def _solve(inputs: Inputs, controller: PeakController | Recorder) -> tuple[Vector, Any]:
    (system, leg, unknowns), (args, pivot) = inputs, _arguments(inputs)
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
        adjoint=diffrax.ForwardMode(),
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


@jax.custom_jvp
def _differentiable_solve(inputs: Inputs, controller: PeakController) -> tuple[Vector, Any]:
    return _solve(inputs, controller)


@partial(_differentiable_solve.defjvp, symbolic_zeros=True)
def _(primals: Any, tangents: Any) -> Any:
    """Both modes, from the Jacobian over those inputs that are perturbed.

    While they are few that is cheaper than a reverse pass, and JAX can transpose a product with a
    matrix. The many weights of a closure get the reverse pass, and have no forward mode.
    """
    (inputs, controller), nudges = primals, jax.tree.leaves(tangents[0])
    nudges = {i: x for i, x in enumerate(nudges) if not isinstance(x, SymbolicZero)}
    moved = {i: x for i, x in enumerate(jax.tree.leaves(inputs)) if i in nudges}
    point, unravel = ravel_pytree(moved)

    def of_point(point: Array) -> tuple[Vector, Any]:
        result = _solve(with_leaves(inputs, unravel(point)), controller)
        return result[0], result

    if point.size > _FEW and getattr(inputs[0].law, "closures", None):
        solve = partial(reversible, _solve, _retraced, *jax.lax.stop_gradient(primals))
        result, (change, _) = jax.jvp(solve, [moved], [nudges])
    else:
        jacobian, result = jax.jacfwd(of_point, has_aux=True)(point)
        change = times(jacobian, ravel_pytree(nudges)[0])
    still = jax.tree.map(lambda x: SymbolicZero(jax.typeof(x).to_tangent_aval()), result[1])
    return result, (change, still)


def _retraced(inputs: Inputs, start: Scalar, end: Scalar, unknowns: Vector) -> Vector:
    """A step that `_solve` has taken, to be differentiated."""
    return step_to_first_order(_field, start, end, unknowns, _arguments(inputs)[0])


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
