"""What kind of test an experiment is, how noisy, and what about it is suspect."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .cycles import MAX_DRIFT, Oscillation, fit_oscillation, repeats
from .experiment import Control, Experiment
from .measures import noise_level
from .shape import CLOSE, Shape

_NOISY = 0.1
_FEW_PER_CYCLE = 16
_GAP = 20  # times the steps on either side
_SPIKE = 5  # times the range of nearly all other samples


class Description(NamedTuple):
    """A summary of one experiment.

    Attributes:
        protocol: The shape of the controlled signal.
        amplitude: Of the controlled signal, as a fraction or in Pa. For a steady or stepped rate
            it is the largest rate in 1/s.
        omega: In rad/s, for an oscillation.
        strain_noise, stress_noise: White noise over the signal's root mean square, which for an
            oscillation is taken about the mean. `None` if the signal was not recorded.
        suspect: Phrases that name what may spoil a fit.
    """

    protocol: Shape
    amplitude: float
    omega: float | None
    points: int
    strain_noise: float | None
    stress_noise: float | None
    suspect: tuple[str, ...]


def describe(experiment: Experiment) -> Description:
    """Describe a time series from its samples alone.

    Example:
        >>> time = np.linspace(0, 4 * np.pi, 400)
        >>> found = describe(Experiment(time, 0.2 * np.sin(2 * time), 30 * np.cos(2 * time)))
        >>> round(found.amplitude, 3), round(found.omega, 3)
        (0.2, 2.0)
    """
    if not isinstance(experiment, Experiment):
        raise InputError(f"{experiment!r:.80} is no time series, so it has no protocol or noise.")
    protocol, amplitude = experiment.shape
    period = experiment.period if protocol == "oscillation" else None
    noise = {
        name: _relative_noise(experiment.time, signal, about_mean=bool(period))
        for name, signal in _signals(experiment).items()
    }
    noisy = {name: level for name, level in noise.items() if level > _NOISY}
    suspect = [f"noise is {level:.0%} of the {name}" for name, level in noisy.items()]
    suspect += _faults(experiment)
    if period and not noisy:
        suspect += _faults_of_cycles(experiment, period)
    if len(noise) == 2 and not noisy and protocol not in ("step strain", "recovery", "rest"):
        suspect += _faults_of_the_pair(experiment, protocol)
    return Description(
        protocol,
        float(amplitude),
        float(2 * math.pi / period) if period else None,
        experiment.time.size,
        noise.get("strain"),
        noise.get("stress"),
        tuple(suspect),
    )


def _signals(experiment: Experiment) -> dict[Control, np.ndarray]:
    names: tuple[Control, ...] = ("strain", "stress")
    return {name: getattr(experiment, name) for name in names if experiment.has(name)}


def _relative_noise(time: np.ndarray, signal: np.ndarray, about_mean: bool) -> float:
    size = signal.std() if about_mean else math.hypot(signal.std(), signal.mean())
    return float(noise_level(time, signal) / size) if size else 0.0


def _faults(experiment: Experiment) -> Iterator[str]:
    steps = np.diff(experiment.time)
    for gap in 1 + np.flatnonzero(steps[1:-1] > _GAP * np.maximum(steps[:-2], steps[2:]))[:1]:
        yield f"nothing is recorded from {experiment.time[gap]:g} to {experiment.time[gap + 1]:g} s"
    for name, signal in _signals(experiment).items():
        if not signal.any():
            yield from [f"the {name} is all zero"] * (experiment.shape[0] != "recovery")
        elif name == "strain" and np.ptp(signal) == 0 and experiment.shape[0] != "step strain":
            yield "the strain is constant"
        elif (spike := _spike(signal)) is not None:
            yield f"the {name} has a spike at {experiment.time[spike]:g} s"


def _faults_of_the_pair(experiment: Experiment, protocol: Shape) -> Iterator[str]:
    time, strain, stress = experiment.elapsed, experiment.strain, experiment.stress
    work = np.diff(strain) * (stress[1:] + stress[:-1])
    if work.sum() < -0.5 * np.abs(work).sum():
        yield "the stress opposes the flow: check its sign, and the order of the columns"
    if protocol == "other" and experiment.control == "strain" and np.ptp(stress):
        wave = fit_oscillation(time, stress, None)
        if wave.period < time[-1] and repeats(time, stress, wave):
            yield (
                f"the stress oscillates at {2 * math.pi / wave.period:.4g} rad/s but the strain"
                " drifts: if the stress was imposed, add --given control=stress"
            )


def _spike(signal: np.ndarray) -> int | None:
    """A lone sample that is far from both its neighbours, on the same side of each."""
    rise = np.diff(signal, append=signal[-2])  # a file that was cut short ends in a wrong number
    height = np.minimum(np.abs(rise[:-1]), np.abs(rise[1:])) * (rise[:-1] * rise[1:] < 0)
    top = int(height.argmax()) + 1
    return top if height[top - 1] > _SPIKE * np.ptp(np.delete(signal, top)) > 0 else None


def _faults_of_cycles(experiment: Experiment, period: float) -> Iterator[str]:
    time = experiment.elapsed
    if (points := time.size * period / time[-1]) < _FEW_PER_CYCLE:
        yield f"only {points:.0f} points a cycle"
    name = "stress" if experiment.control == "strain" else "strain"
    if not experiment.has(name) or np.ptp(response := getattr(experiment, name)) == 0:
        return
    wave = fit_oscillation(time, response, period)
    amplitude = abs(wave.amplitudes[0])
    if abs(drift := wave.drift * period / amplitude) > MAX_DRIFT:
        yield f"the {name} drifts by {drift:+.0%} of its amplitude a cycle"
    if name == "stress" and abs(offset := wave.mean / amplitude) > CLOSE:
        yield f"the stress is offset by {offset:+.0%} of its amplitude"
    if (mismatch := _half_cycle_mismatch(time, response, wave)) > CLOSE:
        yield f"its half-cycles differ by {mismatch:.0%}"


def _half_cycle_mismatch(time: np.ndarray, response: np.ndarray, wave: Oscillation) -> float:
    """How far the last half-cycle is from mirroring the one before, beyond offset and noise."""
    last = time >= max(time[-1] - wave.period / 2, wave.period / 2)
    if last.sum() < _FEW_PER_CYCLE / 2:
        return 0.0
    total = response[last] + np.interp(time[last] - wave.period / 2, time, response)
    excess = total.var() - 3 * noise_level(time, response) ** 2
    return math.sqrt(max(excess, 0)) / abs(wave.amplitudes[0])
