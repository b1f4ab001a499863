"""The standard tests of a rheometer, in SI units.

Each is a pytree, and its numbers may be traced, so `vmap` and `grad` work over amplitudes, rates
and durations. `points` is the number of samples, and does not affect their accuracy.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jaxtyping import Scalar

from ..data import Control, Flow
from ..errors import InputError
from .histories import function_stages, sampled_stages
from .protocol import REST, Protocol, Sine, Stage, hold, steady_flow
from .response import Sample

POINTS = 256


def _require(*, positive: dict[str, Any], finite: dict[str, Any] | None = None) -> None:
    for name, x in (positive | (finite or {})).items():
        if isinstance(x, Tracer):
            continue
        if np.ndim(x) or not np.isfinite(x) or (name in positive and np.asarray(x) <= 0):
            kind = "a positive, finite" if name in positive else "a finite"
            raise InputError(f"{name} is {x}. Give {kind} number.")


def _floats(protocol: Protocol) -> Protocol:
    """With arrays of floats for leaves, so that protocols stack and can be differentiated."""
    return jax.tree.map(
        lambda x: 1.0 * x if isinstance(x, Tracer) else np.asarray(x, float), protocol
    )


def _holds(
    control: Control,
    levels: Sequence[Any],
    durations: Sequence[Any],
    points: int,
    *,
    before: Sample = REST,
    history: tuple[Stage, ...] = (),
) -> Protocol:
    """Hold one rate after another or, under stress control, one stress after another."""
    if points < 2:
        raise InputError(f"points is {points}. Ask for at least 2.")
    shares = np.linspace(0, 1, points)  # a sample between two stages belongs to the first
    stages = (
        hold(level, duration * shares[index > 0 :], control)
        for index, (level, duration) in enumerate(zip(levels, durations, strict=True))
    )
    return _floats(Protocol(tuple(stages), history, before, needs_steps=True))


def oscillation(
    amplitude: Any,
    omega: Any,
    *,
    control: Control = "strain",
    cycles: int | None = None,
    points: int = POINTS,
) -> Protocol:
    """`amplitude`·sin(`omega`·t): the steady cycle, or that many `cycles` from rest.

    Each cycle has `points` even samples, from its start up to but not including its end.
    """
    _require(positive={"omega": omega, "points": points}, finite={"amplitude": amplitude})
    _require(positive={"cycles": 1 if cycles is None else cycles})
    period = 2 * np.pi / omega
    time = period * (np.arange(points * (cycles or 1)) / points)
    stages = (Stage(Sine(amplitude, omega), time, time[-1], control),)
    if cycles is None:
        return _floats(Protocol(stages, period=period))
    return _floats(Protocol(stages, needs_steps=True))


def startup(
    rate: Any, duration: Any, *, before: Any = None, flow: Flow = "shear", points: int = POINTS
) -> Protocol:
    """A step to a constant rate: from rest, or from steady flow at the rate `before`.

    In "uniaxial" or "planar" `flow` the rate is Hencky's, and the stress is the tensile one.
    """
    _require(positive={"duration": duration}, finite={"rate": rate})
    if before is not None:
        _require(positive={}, finite={"before": before})
    history = () if before is None else (steady_flow(before),)
    return replace(_holds("strain", [rate], [duration], points, history=history), flow=flow)


def step_strain(strain: Any, rise_time: Any, hold: Any, *, points: int = POINTS) -> Protocol:
    """Shear at a constant rate to `strain` in `rise_time`, then keep it there for `hold`."""
    _require(positive={"rise_time": rise_time, "hold": hold}, finite={"strain": strain})
    return _holds("strain", [strain / rise_time, 0.0], [rise_time, hold], points)


def reversal(rate: Any, duration: Any, *, points: int = POINTS) -> Protocol:
    """Shear at `rate` for `duration`, then at −`rate` for as long."""
    _require(positive={"duration": duration}, finite={"rate": rate})
    return _holds("strain", [rate, -rate], [duration, duration], points)


def cessation(rate: Any, duration: Any, hold: Any, *, points: int = POINTS) -> Protocol:
    """Shear at `rate` for `duration`, then stop for `hold`."""
    _require(positive={"duration": duration, "hold": hold}, finite={"rate": rate})
    return _holds("strain", [rate, 0.0], [duration, hold], points)


def creep(
    stress: Any, duration: Any, *, initial_rate: Any = None, points: int = POINTS
) -> Protocol:
    """A step from rest to a constant stress.

    With `initial_rate`, the sample already bears the stress and flows at that rate. A law without
    γ̈ has no memory of its rate, and takes at once the rate that the stress gives it.
    """
    _require(positive={"duration": duration}, finite={"stress": stress})
    if initial_rate is None:
        return _holds("stress", [stress], [duration], points)
    _require(positive={}, finite={"initial_rate": initial_rate})
    before = Sample(0.0, 0.0, initial_rate, stress)
    return replace(_holds("stress", [stress], [duration], points, before=before), loaded=True)


def recovery(stress: Any, duration: Any, hold: Any, *, points: int = POINTS) -> Protocol:
    """Creep under `stress` for `duration`, then recover free of stress for `hold`."""
    _require(positive={"duration": duration, "hold": hold}, finite={"stress": stress})
    return _holds("stress", [stress, 0.0], [duration, hold], points)


def history(
    signal: Callable[[Scalar], Scalar] | Any, time: Any, *, control: Control = "strain"
) -> Protocol:
    """Any strain or stress, imposed from rest at time zero and sampled at `time`.

    Args:
        signal: A function of time, or its values at `time`. It may jump. To map or differentiate
            over a function's parameters, make them leaves: pass an Equinox module or a
            `jax.tree_util.Partial`, not a closure. Jumps can only be located outside such a
            transformation; inside one they give the status `DISCONTINUOUS`.
    """
    if not isinstance(time, Tracer):
        time = np.asarray(time, dtype=float)
        ordered = time.ndim == 1 and time.size and (np.diff(time, prepend=0) >= 0).all()
        if not (ordered and np.isfinite(time[-1]) and time[-1] > 0):
            raise InputError("time must be one row of finite times that rise from zero or later.")
    if not callable(signal):
        return Protocol(sampled_stages(signal, time, control))
    if jax.tree_util.all_leaves([signal]):
        signal = jax.tree_util.Partial(signal)
    return _floats(Protocol(function_stages(signal, time, control)))
