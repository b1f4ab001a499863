"""Whether a law could describe a passive material, within the range that the data cover."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .fitting import Problem
from .probes import FREQUENCY_REACH, STRAIN_REACH, Cycle, Probes

_SMALLEST_FACTOR = 0.02  # on σ̇, which is 1 at rest
_NEUTRAL = 1e-3  # a spring neither grows nor damps a disturbance
_MOTION = ("strain", "rate", "accel", "stress_rate")
_ROUNDING = 1e-6
_LINEAR = 1e-5  # of the smaller of the largest strain and the yield strain


class Check(NamedTuple):
    name: str
    passed: bool


class Checks:
    """The physical checks for one problem. Calling it runs them on a law, cheapest first."""

    def __init__(self, problem: Problem) -> None:
        self._space = problem.space
        s = problem.space.scales
        tiny = _LINEAR * min(s.strain, s.stress / s.modulus)
        linear = (s.slowest / 100, s.slowest / 3, s.fastest * 3, s.fastest * 100)
        cycles, self._linear = [Cycle(tiny, omega) for omega in linear], len(linear)
        for omega in (s.slowest / FREQUENCY_REACH, s.fastest * FREQUENCY_REACH):
            largest = min(s.strain, s.rate / omega)
            cycles += [Cycle(share * largest, omega) for share in (0.003, 0.03, 0.3, 1)]
        self._probes = Probes(problem, cycles)
        line = np.r_[-1, -0.3, 0, np.geomspace(1e-4, 1, 13)]
        fastest = max(s.rate, STRAIN_REACH * FREQUENCY_REACH * s.fastest)
        stress, rate = np.meshgrid(s.stress * line, fastest * line)
        ends = np.array([-1, 0, 1])[:, None, None]
        self._box = {"stress": stress, "rate": rate, "strain": s.strain * ends}
        self._box["accel"] = s.rate * s.fastest * ends[..., None]

    def __call__(self, theta: np.ndarray, trajectory: np.ndarray) -> Iterator[Check]:
        law = self._space.law(theta)
        resting = self._box | dict(zip(law.states, law.initial, strict=True))
        extremes = [trajectory[:, 1:].min(axis=(0, 2)), trajectory[:, 1:].max(axis=(0, 2))]
        boxes = [resting, *(self._box | dict(zip(law.states, x, strict=True)) for x in extremes)]
        with np.errstate(all="ignore"):
            factors = [np.min(law.stress_rate_factor(box, np)) for box in boxes]
            push = law.right_sides(resting | dict.fromkeys(_MOTION, 0.0), np)[0]
        yield Check("The factor on σ̇ stays positive", bool(np.min(factors) > _SMALLEST_FACTOR))
        yield Check("Stress does not grow at rest", bool(np.all(push * resting["stress"] <= 0)))
        outcome = self._probes.run(theta)
        stable = outcome is not None and bool(outcome.multiplier.max() < 1 + _NEUTRAL)
        yield Check("Steady cycles exist and are stable", stable)
        if outcome is not None:
            passive = self._probes.loss(outcome.stress).min() > -_ROUNDING
            yield Check("No cycle yields net work", bool(passive))
            linear = self._probes.moduli(outcome.stress)[: self._linear]
            stiff = np.all(np.real(linear) > -_NEUTRAL * np.abs(linear))
            yield Check("The linear storage modulus is not negative", bool(stiff))
