"""The imagined tests on which the physical checks run a law, scaled to the data's range."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..law import AnyLaw
from ..rheometer import Grid, Protocol, protocols
from ..rheometer.grid import solver_for
from ..rheometer.protocol import STEADY_STRAIN, Line, Stage, hold
from .policy import Policy
from .scales import Scales

_LINEAR = 1e-5  # of the smaller of the largest strain and the yield strain
_BEYOND = 10.0  # users go so much faster than the range, so cessation is tried there too
_FOR_EVER = 1e8  # times the slowest time of the data
_CREEP = 1e3  # likewise
_SAMPLES = 26  # in a stage


def _times(first: float, last: float, count: int = _SAMPLES) -> np.ndarray:
    return np.geomspace(min(first, last / 100), last, count)


class Trials:
    """The tests for every law of one template, each laid on a grid when it is first needed.

    Attributes:
        reach: The highest rate at which a law is to be trusted.
        rates: Of the steady flows, which come first in `flows`.
        stop: In each of `flows`, the last sample before the rest.
        required: Which of `flows` stay within the range, so that a law must be able to run them.
        usual_stress: For each of `flows`, the most that the data suggest, or infinity.
        one_way: Which of `flows` do not reverse.
        linear: How many of `cycles`, the first ones, are in the linear limit.
    """

    stop, linear = _SAMPLES - 1, 4

    def __init__(self, template: AnyLaw, scales: Scales, policy: Policy) -> None:
        self._template, self._scales, self._policy = template, scales, policy
        self._yield_strain = min(scales.strain, scales.stress / scales.modulus)
        self.reach = max(scales.rate, policy.strain_reach * policy.frequency_reach * scales.fastest)
        slowest = 0.1 * scales.slowest * min(self._yield_strain, 0.1)
        self.rates = np.r_[
            np.geomspace(slowest, self.reach, 14), np.array([0.3, 1]) * _BEYOND * self.reach
        ]
        rates = self.reach * np.array([1e-3, 0.03, 1, _BEYOND])
        strains = [
            0.1 * self._yield_strain,
            min(self._yield_strain, scales.strain / 3),
            scales.strain,
        ]
        # The rate, the strain, and the strain that is then taken back.
        self._flows = [(rate, STEADY_STRAIN, 0.0) for rate in self.rates]
        self._flows += [(rate, strain, 0.0) for rate, strain in product(rates, strains)]
        self._flows += [(rate, strains[2], back) for rate, back in product(rates[1:3], strains[:2])]
        rate, strain, back = np.array(self._flows).T
        self.required, self.one_way = (rate <= self.reach) & (strain <= scales.strain), back == 0
        covered = (rate <= scales.rate) & (strain <= scales.strain)
        self.usual_stress = np.where(covered, scales.stress + scales.modulus * strain, np.inf)
        self._creep: dict[bool, tuple[Grid, int]] = {}

    @cached_property
    def box(self) -> dict[str, np.ndarray]:
        """Signals that broadcast to a mesh over the range."""
        s, line = self._scales, np.r_[-1, -0.3, 0, np.geomspace(1e-4, 1, 13)]
        stress, rate = np.meshgrid(s.stress * line, self.reach * line)
        ends = np.array([-1, 0, 1])[:, None, None]
        accel = s.rate * s.fastest * ends[..., None]
        return {"stress": stress, "rate": rate, "strain": s.strain * ends, "accel": accel}

    @cached_property
    def flows(self) -> Any:
        """Steady flows, start-ups, step strains and reversals, each followed by a rest."""
        rest = np.r_[
            0, _times(1e-3 * self._yield_strain / self.reach, _FOR_EVER / self._scales.slowest)
        ]
        tests = []
        for rate, strain, back in self._flows:
            parts = [(rate, strain), (-rate, back)][: 1 + (back > 0)]
            first = 0.03 * self._yield_strain
            shear = [hold(r, _times(first, x, _SAMPLES // len(parts)) / rate) for r, x in parts]
            tests.append(Protocol((*shear, hold(0.0, rest))))
        return solver_for(self._template, Grid.of(tests, self._template, rough=True))

    def creep(self, sudden: bool, count: int) -> tuple[Grid, int]:
        """So many tests of creep under 1 Pa with recovery, and the first sample of unloading."""
        if sudden not in self._creep:
            time = _times(1e-3 / self._scales.fastest, _CREEP / self._scales.slowest)
            ramp = np.linspace(0, 1, _SAMPLES + 1)[1:] * 30 / self._scales.slowest

            def stages(level: float) -> list[Stage]:
                rise = Stage(Line(1 - level, (2 * level - 1) / ramp[-1]), ramp, ramp[-1], "stress")
                return [rise] * (not sudden) + [hold(level, time, "stress")]

            tests = [Protocol((*stages(1.0), *stages(0.0))) for _ in range(count)]
            grid = Grid.of(tests, self._template, rough=True)
            self._creep[sudden] = grid, tests[0].time.size // 2
        return self._creep[sudden]

    @cached_property
    def cycles(self) -> Any:
        s, reach = self._scales, self._policy.frequency_reach
        linear = (s.slowest / 100, s.slowest / reach, s.fastest * reach, s.fastest * 100)
        tests = [(_LINEAR * self._yield_strain, omega) for omega in linear]
        for omega in (s.slowest / reach, s.fastest * reach):
            largest = min(s.strain, s.rate / omega)
            tests += [(share * largest, omega) for share in (0.003, 0.03, 0.3, 1)]
        cycles = [protocols.oscillation(*test, points=64) for test in tests]
        return solver_for(self._template, Grid.of(cycles, self._template, resolution=0.5))
