"""The standard tests of a rheometer, in SI units.

Each is a pytree, and its numbers may be traced, so `vmap` and `grad` work over amplitudes, rates
and durations. `points` is the number of samples, and does not affect their accuracy.
"""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Float, PyTree, Scalar
from scipy.interpolate import BPoly, PPoly

from ..data import Control, Experiment, History, describe
from ..errors import InputError
from .arrays import namespace
from .response import Sample

POINTS = 256
_UNDER_WAY = 0.05  # of a step strain; a smaller first sample is taken for the start
_LONGEST_RISE = 10  # sampling intervals; a later first time is the clock of a longer programme


class Protocol(eqx.Module):
    """Strain or stress against time, in stages that each have a smooth signal and their own clock.

    The rate, or under stress control the stress, steps to its new value as each stage begins. The
    first sample is taken just after that step, and a sample between two stages just before it.
    """

    signal: PyTree  # a callable of time whose leaves have a row for each stage
    time: Float[Any, "stage sample"]  # since the stage began
    before: Sample  # just before the first stage; hidden states start as at rest
    period: Float[Any, ""] | None  # set for a steady cycle, which reverses every half period
    control: Control = eqx.field(static=True)
    needs_steps: bool = eqx.field(static=True)  # whether a law that cannot step is refused


_REST = Sample(*np.zeros(4))


def _protocol(
    stages: Sequence[tuple[PyTree, Any]],
    control: Control,
    *,
    before: Sample = _REST,
    period: Any = None,
    needs_steps: bool = False,
) -> Protocol:
    if control not in get_args(Control):
        raise InputError(f"control is {control!r}. Use 'strain' or 'stress'.")
    xp = namespace(stages, before, period)
    signal, time = jax.tree.map(lambda *rows: xp.asarray(rows, dtype=float), *stages)
    before, period = jax.tree.map(lambda x: xp.asarray(x, dtype=float), (before, period))
    return Protocol(signal, time, before, period, control, needs_steps)


def _require(*, positive: dict[str, Any], finite: dict[str, Any] | None = None) -> None:
    for name, x in (positive | (finite or {})).items():
        if isinstance(x, Tracer):
            continue
        if np.ndim(x) or not np.isfinite(x) or (name in positive and np.asarray(x) <= 0):
            kind = "a positive, finite" if name in positive else "a finite"
            raise InputError(f"{name} is {x}. Give {kind} number.")


def _sine(amplitude: Scalar, omega: Scalar, time: Scalar) -> Scalar:
    return amplitude * jnp.sin(omega * time)


def _line(start: Scalar, slope: Scalar, time: Scalar) -> Scalar:
    return start + slope * time


def _holds(
    control: Control,
    levels: Sequence[Any],
    durations: Sequence[Any],
    points: int,
    before: Sample = _REST,
) -> Protocol:
    """Hold one rate after another or, under stress control, one stress after another."""
    if points < 2:
        raise InputError(f"points is {points}. Ask for at least 2.")
    stages, strain = [], 0.0
    for level, duration in zip(levels, durations, strict=True):
        line = (strain, level) if control == "strain" else (level, 0.0)
        stages.append((jax.tree_util.Partial(_line, *line), duration * np.linspace(0, 1, points)))
        strain = strain + level * duration
    return _protocol(stages, control, before=before, needs_steps=True)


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
    stage = jax.tree_util.Partial(_sine, amplitude, omega), time
    if cycles is None:
        return _protocol([stage], control, period=period)
    return _protocol([stage], control, needs_steps=True)


def startup(rate: Any, duration: Any, *, points: int = POINTS) -> Protocol:
    """A step from rest to a constant rate."""
    _require(positive={"duration": duration}, finite={"rate": rate})
    return _holds("strain", [rate], [duration], points)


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
    return _holds("stress", [stress], [duration], points, Sample(0.0, 0.0, initial_rate, stress))


def recovery(stress: Any, duration: Any, hold: Any, *, points: int = POINTS) -> Protocol:
    """Creep under `stress` for `duration`, then recover free of stress for `hold`."""
    _require(positive={"duration": duration, "hold": hold}, finite={"stress": stress})
    return _holds("stress", [stress, 0.0], [duration, hold], points)


def history(
    signal: Callable[[Scalar], Scalar], time: Any, *, control: Control = "strain"
) -> Protocol:
    """Any smooth function of time, imposed from rest at time zero and sampled at `time`.

    To map or differentiate over its parameters, make them leaves: pass an Equinox module or a
    `jax.tree_util.Partial`, not a closure.
    """
    if not isinstance(time, Tracer):
        time = np.asarray(time, dtype=float)
        ordered = time.ndim == 1 and time.size and (np.diff(time, prepend=0) >= 0).all()
        if not (ordered and np.isfinite(time[-1]) and time[-1] > 0):
            raise InputError("time must be one row of finite times that rise from zero or later.")
    if jax.tree_util.all_leaves([signal]):
        signal = jax.tree_util.Partial(signal)
    return _protocol([(signal, time)], control)


def measured(
    experiment: Experiment, *, steady: bool | None = None, size: int | None = None
) -> Protocol:
    """The smoothed signal that an experiment imposed, sampled at its elapsed times.

    From rest, a step strain whose record begins after the step gains the rise that it lacks.

    Args:
        steady: True for the steady cycle about the signal's mean, False to start from rest. By
            default it starts as the experiment did, in mid-flow from the first measured values.
        size: Pad the samples and the signal to this length, at least the experiment's, so that
            protocols stack and share a compilation. The last sample is repeated.
    """
    curve = experiment.smooth_strain if experiment.control == "strain" else experiment.smooth_stress
    both_signals = experiment.has("strain") and experiment.has("stress")
    before, period, rise_time = _REST, None, 0.0
    if steady or (steady is None and experiment.start == "cycle"):
        if experiment.oscillation is None:
            raise InputError(
                f"Experiment {experiment.name!r} holds no whole cycle of an oscillation, so it has"
                " no steady cycle. Predict it from rest."
            )
        curve, period = experiment.oscillation._replace(mean=0.0).curve(), experiment.period
    elif steady is None and experiment.start == "flow" and both_signals:
        strain, stress = experiment.smooth_strain, experiment.smooth_stress
        before = Sample(0.0, strain(0.0), strain(0.0, 1), stress(0.0))
    elif _begins_after_its_step(experiment):
        rise_time = _rise_time(experiment)
        curve = _with_rise(curve, rise_time)
    time = rise_time + np.pad(
        experiment.elapsed, (0, max((size or 0) - experiment.time.size, 0)), "edge"
    )
    signal = History.of(curve, size and max(size, curve.x.size - 1))
    return _protocol([(signal, time)], experiment.control, before=before, period=period)


def _begins_after_its_step(experiment: Experiment) -> bool:
    size = np.abs(experiment.imposed)
    return size[0] > _UNDER_WAY * size.max() and describe(experiment).protocol == "step strain"


def _rise_time(experiment: Experiment) -> float:
    """The time of the first sample, if the clock started with the step, or else one interval."""
    first, interval = experiment.time[0], experiment.elapsed[1]
    return first if 0 < first <= _LONGEST_RISE * interval else interval


def _with_rise(curve: PPoly, rise_time: float) -> PPoly:
    """The curve, delayed and reached smoothly from rest."""
    ends = [[0.0] * 3, [curve(0.0, order) for order in range(3)]]
    rise = PPoly.from_bernstein_basis(BPoly.from_derivatives([0.0, rise_time], ends))
    rise.extend(curve.c, rise_time + curve.x[1:])
    return rise
