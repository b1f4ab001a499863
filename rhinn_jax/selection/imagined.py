"""Tests that were not run, and by how much the plausible laws differ in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ..rheometer import Band, Protocol, protocols
from ..rheometer.protocol import hold, steady_flow

_POINTS = 64  # in a cycle
_SHARES = np.geomspace(1 / 300, 1, 24)  # of a hold, at which it is sampled
_COARSE = 0.5
_FASTER, _FLATTEST = 1.2, 0.2  # a ratio of rates, and the least slope that is believed of it


class Imagined(NamedTuple):
    """A steady oscillation or flow, or a rate or stress that is held and then taken off.

    The settings are in SI units. Those that its kind does not have are `None`. The `rate` of a
    creep is about its mean.
    """

    kind: Literal["oscillation", "steady", "transient", "creep"]
    amplitude: float | None = None
    omega: float | None = None
    rate: float | None = None
    stress: float | None = None
    duration: float | None = None  # of the hold
    rest: float | None = None  # of what follows it

    def protocol(self) -> Protocol:
        if self.kind == "oscillation":
            return protocols.oscillation(self.amplitude, self.omega, points=_POINTS)
        if self.kind == "steady":
            return Protocol((steady_flow(self.rate),))
        control = "stress" if self.kind == "creep" else "strain"
        holds = (self.stress or self.rate, self.duration), (0.0, self.rest)
        return Protocol(
            tuple(hold(x, np.multiply(time or 0, _SHARES), control) for x, time in holds)
        )

    @property
    def setting(self) -> float:
        """Its frequency, rate or stress."""
        return self.omega or self.stress or self.rate or 0.0

    def __str__(self) -> str:
        if self.kind == "oscillation":
            size = f"strain amplitude {self.amplitude:.2g}"
            return f"an oscillation at {size} and {self.omega:.3g} rad/s"
        if self.kind == "steady":
            return f"steady flow at {rounded(self.rate)} /s"
        if self.kind == "creep":
            on, off = f"creep under {rounded(self.stress, 3)} Pa", "recovery"
        else:
            on, off = f"start-up at {rounded(self.rate)} /s", "relaxation"
        return f"{on} for {rounded(self.duration)} s, with {rounded(self.rest)} s of {off}"


def rounded(setting: float | None, digits: int = 2) -> str:
    """As one would type it: 500, and not 5e+02."""
    return f"{float(f'{setting:.{digits}g}'):g}"


def differences(band: Band, tests: Sequence[Imagined]) -> np.ndarray:
    """By how much each test could differ: first within the intervals, then under each rival.

    A difference is relative and absolute, up to 1, which also stands for a rival's failure. It is
    NaN where the law itself has no response, as a solid has no steady flow.
    """
    runs = [[x.protocol()] if x.kind != "creep" else _isochrone(x) for x in tests]
    spreads = iter(band.spreads([run for each in runs for run in each], _COARSE))
    found = np.zeros((1 + len(band.rivals), len(tests)))
    for column, test, each in zip(found.T, tests, runs, strict=True):
        rows = np.s_[:] if test.kind in ("oscillation", "transient") else np.s_[-1:]
        first, *faster = (next(spreads)["stress"] for _ in each)
        value, deviation, rivals = (x[rows] for x in first)
        changes = np.abs(np.c_[2 * deviation, rivals]).sum(axis=0) / np.abs(value).sum()
        for x in faster:
            changes /= np.fmax(np.log(x.value[-1] / value[-1]) / np.log(_FASTER), _FLATTEST)
        column[:] = np.fmin(changes, 1) if np.isfinite(value).all() else np.nan
    return found


def creeps(band: Band, strains: Sequence[float], duration: float) -> list[Imagined]:
    """Tests in which the law creeps by about those strains."""
    tests = [
        Imagined("creep", rate=x / duration, duration=duration, rest=duration) for x in strains
    ]
    alone = replace(band, axes=band.axes[..., :0], rivals=())
    found = alone.spreads([_isochrone(x)[0] for x in tests], _COARSE)
    stresses = (float(x["stress"].value[-1]) for x in found)
    return [x._replace(stress=y) for x, y in zip(tests, stresses, strict=True) if y > 0]


def _isochrone(creep: Imagined) -> list[Protocol]:
    """Start-ups at a creep's mean rate and a little faster, which end at about its load.

    The stress at one time against the rate is nearly the load against the creep in that time. So
    a share e more stress is e/m less creep, for a logarithmic slope m. Imposing the load itself
    would take a second compiled program, which costs as much as a short search.
    """
    time = np.multiply(creep.duration or 0, _SHARES)
    return [Protocol((hold(factor * (creep.rate or 0), time),)) for factor in (1, _FASTER)]
