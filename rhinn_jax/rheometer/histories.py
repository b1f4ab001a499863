"""Any history of strain or stress, given as a function or as samples, cut into smooth stages."""

from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jaxtyping import PyTree
from scipy.interpolate import PPoly

from ..data import Control, History, kinematics
from ..data.arrays import namespace
from ..data.pieces import Pieces, imposed_pieces
from ..errors import InputError
from .protocol import Function, Line, Stage

# A step in strain takes this share of the time to the next sample. It cannot take none, since the
# stress that it leaves depends on its rate.
_RISE = 1e-4
_NO_JUMP = 1e-5  # of the signal's size
_CELLS, _HALVINGS = 4096, 64  # in which a function's jumps are sought, and then closed in on
_MOST_JUMPS = 1000
_NO_SAMPLES = np.zeros(0)


def line(start: float, slope: float, duration: float, control: Control) -> Stage:
    """A straight stage with no samples, whose signal has the form of a measured one."""
    return Stage(polynomial(start, slope), _NO_SAMPLES, duration, control)


def polynomial(start: float, slope: float) -> History:
    return History.of(PPoly(np.array([[slope], [start]], float), [0.0, 1.0]))


def strain_step(size: float, time_to_next: float) -> Stage:
    rise = _RISE * time_to_next
    return line(0.0, size / rise, rise, "strain")


def stages_of(drive: Pieces, time: np.ndarray, control: Control) -> list[Stage]:
    """A stage for each piece. A sample on a break belongs to the stage before it."""
    edges = [time[0], *drive.breaks, time[-1]]
    samples = np.split(time, np.searchsorted(time, drive.breaks, side="right"))
    size, stages = np.abs(drive.curve(time)).max(), []
    for (start, end), times in zip(pairwise(edges), samples, strict=True):
        signal = History.of(drive.between(start, end))
        if stages and control == "strain":
            jump = signal(0.0) - stages[-1].signal(stages[-1].duration)
            if abs(jump) > _NO_JUMP * size:
                stages.append(strain_step(jump, times[0] - start))
        stages.append(Stage(signal, times - start, end - start, control))
    return stages


def sampled_stages(values: Any, time: Any, control: Control) -> tuple[Stage, ...]:
    """The stages of a signal that is known at its samples, and has its first value from zero."""
    if namespace(values, time) is not np:
        raise InputError("Samples of a history cannot be traced. Give a function of time instead.")
    try:
        values = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        values = _NO_SAMPLES
    if values.shape != time.shape or not (np.isfinite(values).all() and np.diff(time).all()):
        raise InputError(
            "The signal must be a function of time, or one finite value for each of distinct times."
        )
    if time.size < 2:
        raise InputError("One sample makes no history. Give at least two, or a function of time.")
    stages = stages_of(imposed_pieces(time, values), time, control)
    lead_in = leading_in(stages[0], 0.0, time[0], time[1] - time[0], holds=True)
    return (*lead_in, *stages)


def leading_in(first: Stage, base: float, lead: float, interval: float, holds: bool) -> list[Stage]:
    """What takes the signal from `base`, at time zero, to the first stage, `lead` seconds later.

    A signal that is held had its first value from time zero, and one that moves is followed back.

    Args:
        interval: The time from the first sample to the second.
        holds: Whether a held strain was a step. Otherwise it is an offset, with no flow behind it.
    """
    control, value = first.control, float(first.signal(0.0))
    change = value - base
    slope = float(first.signal(1e-3 * interval) - value) / (1e-3 * interval)

    def lasting(start: float, slope: float, duration: float) -> list[Stage]:
        return [line(start, slope, duration, control)] if duration > 0 else []

    onwards = change * slope > 0
    if onwards and abs(slope) * lead > abs(change) / 3:
        moving = change / slope if change / slope < 0.999 * lead else lead
        if control == "stress" or holds or abs(change) <= 1.001 * abs(slope) * lead:
            return [*lasting(base, 0, lead - moving), *lasting(base, change / moving, moving)]
    if control == "stress":
        return lasting(value, 0, lead)
    if holds and change:
        step = strain_step(change, lead or interval)
        return [step, *lasting(value, 0, lead - step.duration)]
    return lasting(0, slope if onwards else 0, lead)


def function_stages(function: PyTree, time: Any, control: Control) -> tuple[Stage, ...]:
    """The stages between the jumps and corners of a function, which is zero before time zero."""
    whole = Function(function, 0.0, time[-1])
    with jax.ensure_compile_time_eval():
        traced = namespace(whole, time) is not np or isinstance(whole(0.0), Tracer)
        breaks = None if traced else _breaks(whole, time)
    if breaks is None:
        rise = _RISE * time[-1] / time.size
        step = Stage(Line(0.0, whole(0.0) / rise), _NO_SAMPLES, rise, control)
        return *[step] * (control == "strain"), Stage(whole, time, time[-1], control)
    befores, afters, jumps = breaks
    samples = np.split(time, np.searchsorted(time, afters[1:]))
    stages: list[Stage] = []
    for start, end, jump, times in zip(
        afters, [*befores[1:], time[-1]], jumps, samples, strict=True
    ):
        if jump and control == "strain":
            stages.append(strain_step(jump, np.diff(np.union1d(time, 0.0)).min()))
        since = np.clip(times - start, 0, end - start)
        stages.append(Stage(Function(function, start, end), since, end - start, control))
    return tuple(stages)


def _breaks(function: Function, time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times just before and just after zero and each jump or corner, and the jumps' sizes.

    Where a cubic cannot join the values and slopes at a cell's ends, the cell is halved for as
    long as that stays so. What is then left between two neighbouring floats is a break.
    """
    evaluate = jax.jit(jax.vmap(lambda t: kinematics(function.function_of_time, t)))
    kind = jax.numpy.result_type(float)
    edges = np.union1d(time.astype(kind), np.linspace(0, time[-1], _CELLS, dtype=kind))
    value, slope, _ = np.asarray(evaluate(edges), float)
    size = np.abs(value).max()

    def roughness(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        a, b = (
            np.asarray(evaluate(np.resize(x, edges.size)), float)[:, : x.size] for x in (low, high)
        )
        width = (high - low).astype(float)
        change, mean = b - a, (a + b) / 2
        jump = change[0] - width * mean[1] + width**2 * change[2] / 12
        corner = change[1] - width * mean[2]
        return np.nan_to_num(np.abs(jump) / size + np.abs(corner) / (np.abs(slope).max() + 1e-300))

    with np.errstate(all="ignore"):
        rough = np.flatnonzero(roughness(edges[:-1], edges[1:]) > 10 * _NO_JUMP)
        low, high = edges[rough], edges[rough + 1]
        for _ in range(_HALVINGS if rough.size else 0):
            middle = (low + high) / 2
            left = roughness(low, middle) > roughness(middle, high)
            low, high = np.where(left, low, middle), np.where(left, middle, high)
        kept = (roughness(low, high) > 100 * _NO_JUMP) & (high < edges[-1])
    low, high = np.r_[0, low[kept]], np.r_[0, high[kept]]
    # Both neighbours of a time at which the function takes a value of its own find one break.
    starts = np.flatnonzero(np.r_[True, low[1:] - high[:-1] > 1e-9 * time[-1]])
    low, high = low[starts], high[np.r_[starts[1:], high.size] - 1]
    if low.size > _MOST_JUMPS:
        raise InputError(f"The history jumps over {_MOST_JUMPS} times. Give a smoother one.")
    before, after = (
        np.asarray(evaluate(np.resize(x, edges.size))[0], float)[: x.size] for x in (low, high)
    )
    jumps = after - np.r_[0, before[1:]]
    return low, high, jumps * (np.abs(jumps) > _NO_JUMP * size)
