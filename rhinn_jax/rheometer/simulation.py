"""Running a protocol on a law."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree, Scalar

from ..errors import InputError
from ..law import Law
from .integration import Leg, Progress, advance, default_tolerance, imposed, sample_at
from .protocols import Protocol
from .response import Response, Sample, Status
from .steady import steady_start
from .systems import System, can_step, system_for


@jax.jit
def simulate(law: Law, protocol: Protocol, *, tolerance: Any = None) -> Response:
    """The response of a law to a protocol, at the caller's precision.

    It composes with `jit`, `vmap`, `grad` and `jacfwd`, over the law and over the protocol. A
    failure to integrate raises nothing: see `Response.status` and `Response.failure`.

    Args:
        tolerance: The solver's relative error in a step: 1e-8 in float64 and 3e-6 in float32.

    Example:
        >>> from rhinn_jax import families, protocols
        >>> response = simulate(families.MAXWELL(100.0, 1.0), protocols.startup(2.0, 20.0))
        >>> round(float(response.stress[-1]), 2)
        200.0
    """
    law, protocol = jax.tree.map(lambda x: jnp.asarray(x, float), (law, protocol))
    tolerance = jnp.asarray(default_tolerance() if tolerance is None else tolerance, float)
    system = system_for(law, protocol.control)
    steps = protocol.period is None and (protocol.control == "stress" or can_step(law))
    if protocol.needs_steps and not steps:
        raise InputError(
            "The law is not linear in accel, so a step in rate has no meaning for it. Use a"
            " history that changes rate smoothly."
        )
    progress, end = Progress.at(system.start(protocol.before)), protocol.before
    if protocol.period is not None:
        signal = jax.tree.map(lambda rows: rows[0], protocol.signal)
        progress, end = steady_start(system, signal, protocol.period, progress.unknowns, tolerance)
    level = protocol.before.rate if protocol.control == "strain" else protocol.before.stress

    def run(carry: tuple[Progress, Sample, Scalar, Scalar], stage: Any) -> tuple[Any, Any]:
        (progress, end, level, clock), (signal, time) = carry, stage
        legs = _legs(system, signal, time, level if steps else None)
        progress, end, samples = _run_stage(system, legs, clock, progress, end, tolerance)
        return (progress, end, _level(system, signal, time[-1]), clock + time[-1]), samples

    start = progress, end, level, jnp.zeros(())
    (progress, end, _, _), stages = jax.lax.scan(run, start, (protocol.signal, protocol.time))
    # A later stage's first sample has the time of the one before it.
    samples, hidden = jax.tree.map(lambda x: jnp.concatenate([x[0], *x[1:, 1:]]), stages)
    states = dict(zip(law.states, hidden.T, strict=True))
    return Response(**samples._asdict(), states=states, status=progress.status, end=end)


def _at(signal: PyTree, time: Scalar) -> Leg:
    return Leg(signal, time, jnp.zeros(()), jnp.zeros(()))


def _level(system: System, signal: PyTree, time: Scalar) -> Scalar:
    """The quantity that steps between stages."""
    return imposed(system, _at(signal, time), 0.0)[system.stepped]


def _legs(system: System, signal: PyTree, time: Array, level: Scalar | None) -> Leg:
    """A step from `level` onto the signal, then a leg up to each sample."""
    edges = jnp.append(0.0, time)
    # One rounding error of the sampling interval: a step's limit is reached to working precision.
    instant = jnp.finfo(time.dtype).eps * jax.lax.stop_gradient(time[-1]) / time.size
    step = 0.0 if level is None else _level(system, signal, jnp.zeros(())) - level
    return Leg(
        signal,
        start=jnp.append(0.0, edges[:-1]),
        duration=jnp.append(0.0 if level is None else instant, jnp.diff(edges)),
        step=jnp.append(step, jnp.zeros_like(time)),
    )


def _run_stage(
    system: System, legs: Leg, clock: Scalar, progress: Progress, end: Sample, tolerance: Scalar
) -> tuple[Progress, Sample, tuple[Sample, Array]]:
    """The progress after the legs, the last point reached, and the samples with their states."""

    def run(progress: Progress, row: Leg) -> tuple[Progress, Progress]:
        progress = advance(system, row._replace(signal=legs.signal), progress, tolerance)
        return progress, progress

    def sample(time: Scalar, unknowns: Array) -> Sample:
        return sample_at(system, _at(legs.signal, time), 0.0, unknowns)._replace(time=clock + time)

    rows = legs._replace(signal=None)
    after, path = jax.lax.scan(run, progress, rows)
    reached = path.status == Status.OK.value
    unknowns = jnp.where(reached[1:, None], path.unknowns[1:], jnp.nan)
    samples = jax.vmap(sample)((legs.start + legs.duration)[1:], unknowns)

    last = jax.tree.map(lambda column: column[jnp.minimum(reached.sum(), reached.size - 1)], rows)
    stop = sample_at(system, last._replace(signal=legs.signal), after.fraction, after.unknowns)
    stop = stop._replace(time=clock + stop.time)
    end = jax.tree.map(partial(jnp.where, progress.status == Status.OK.value), stop, end)
    return after, end, (samples, jax.vmap(system.hidden)(unknowns))
