"""The shape of the imposed signal: which standard test, if any, a record is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from .measures import noise_level
from .pieces import jumps

if TYPE_CHECKING:
    from .experiment import Experiment

Shape = Literal[
    "oscillation",
    "steady rate",
    "stepped rate",
    "step strain",
    "creep",
    "recovery",
    "rest",
    "other",
]

CLOSE = 0.03  # share of its size by which a signal may miss an ideal shape
LARGEST_STEP = 10  # a larger strain that is held has added up in earlier flow
_RISE = 0.1  # share of the record in which a held signal may still be on its way
_INTERVALS = 400  # on which the rate is looked at
_MOSTLY = 0.8


def shape_of(experiment: Experiment) -> tuple[Shape, float]:
    """The kind of test, and its amplitude: a strain, a stress, or for a held rate the largest."""
    time, imposed = experiment.elapsed, experiment.imposed
    noise, largest = noise_level(time, imposed), np.abs(imposed).max()
    unloaded = experiment.has("stress") and not experiment.stress.any()
    if unloaded and experiment.control == "stress" and experiment.previous is not None:
        return "recovery", 0.0
    if unloaded or not largest:
        return "rest", 0.0
    if wave := experiment.oscillation:
        return "oscillation", abs(wave.amplitudes[0])
    if experiment.control == "stress":
        held = load_variation(experiment) <= CLOSE + 2 * noise / largest and 8 * noise < largest
        levels = (abs(float(np.median(load))) for load in _loads(experiment))
        return ("creep", max(levels)) if held else ("other", largest)
    if np.ptp(imposed) > 20 * noise:
        ramp = np.polynomial.Polynomial.fit(time, imposed, 1)(time)
        if np.abs(imposed - ramp).max() < CLOSE * np.ptp(ramp) + 4 * noise < np.ptp(ramp):
            return "steady rate", abs(ramp[-1] - ramp[0]) / time[-1]
    late = imposed[time >= _RISE * time[-1]]
    level = abs(float(np.median(late)))
    if np.ptp(late) <= CLOSE * level + 8 * noise < level <= LARGEST_STEP:
        return "step strain", level
    if rate := _stepped_rate(time, imposed):
        return "stepped rate", rate
    return "other", largest


def _loads(experiment: Experiment) -> list[np.ndarray]:
    """The stress between its jumps, but for recoveries, which may have a trace of one."""
    stress = experiment.stress
    parts = np.split(stress, jumps(experiment.elapsed, stress) + 1)
    return [x[x != 0] for x in parts if np.abs(x).max() > CLOSE * np.abs(stress).max()]


def load_variation(experiment: Experiment) -> float:
    """How far the stress is from being held at one load, or at one after another."""
    return max(map(variation, _loads(experiment)))


def variation(signal: np.ndarray) -> float:
    """How far a signal is from held: relative to its median, and apart from a rise at the start."""
    level = np.median(signal)
    return float(np.quantile(np.abs(signal - level), 0.7) / abs(level)) if level else np.inf


def _stepped_rate(time: np.ndarray, strain: np.ndarray) -> float | None:
    """The largest rate, if the rate stays level but for a few jumps."""
    kept = slice(None, None, 1 + time.size // _INTERVALS)
    rate = np.diff(strain[kept]) / np.diff(time[kept])
    change, size = np.abs(np.diff(rate)), np.abs(rate)
    level = change <= CLOSE * size[1:] + 1e-3 * size.max()
    stepped = level.mean() > _MOSTLY and change[~level].sum() > _MOSTLY * change.sum()
    return float(size[1:][level].max()) if stepped else None
