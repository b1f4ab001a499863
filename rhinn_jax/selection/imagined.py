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


class Imagined(NamedTuple):
    """A steady oscillation or flow, or a rate or stress that is held and then taken off.

    The settings are in SI units. Those that its kind does not have are `None`.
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
            flow = steady_flow(self.rate)
            return Protocol((flow,))
        control = "stress" if self.kind == "creep" else "strain"
        holds = (self.stress or self.rate, self.duration), (0.0, self.rest)
        return Protocol(
            tuple(hold(x, np.multiply(time or 0, _SHARES), control) for x, time in holds)
        )

    @property
    def setting(self) -> float:
        """Its frequency, rate or stress."""
        return self.omega or self.rate or self.stress or 0.0

    def __str__(self) -> str:
        if self.kind == "oscillation":
            size = f"strain amplitude {self.amplitude:.2g}"
            return f"an oscillation at {size} and {self.omega:.3g} rad/s"
        if self.kind == "steady":
            return f"steady flow at {self.rate:.2g} /s"
        if self.kind == "creep":
            on, off = f"creep under {self.stress:.3g} Pa", "recovery"
        else:
            on, off = f"start-up at {self.rate:.2g} /s", "relaxation"
        return f"{on} for {self.duration:.2g} s, with {self.rest:.2g} s of {off}"


def differences(band: Band, tests: Sequence[Imagined]) -> np.ndarray:
    """By how much each test could differ: first within the intervals, then under each rival.

    A difference is relative and absolute, up to 1, which also stands for a rival's failure. It is
    NaN where the law itself has no response, as a solid has no steady flow.
    """
    found = np.zeros((1 + len(band.rivals), len(tests)))
    # Sensitivities under imposed stress would need a program of their own.
    for loaded, each in ((False, band), (True, replace(band, axes=band.axes[..., :0]))):
        places = [i for i, test in enumerate(tests) if (test.kind == "creep") == loaded]
        if loaded and not band.rivals:
            continue
        spreads = each.spreads([tests[i].protocol() for i in places], _COARSE)
        for place, spread in zip(places, spreads, strict=True):
            rows = np.s_[-1:] if tests[place].kind == "steady" else np.s_[:]
            value, deviation, rivals = (x[rows] for x in spread["strain" if loaded else "stress"])
            changes = np.abs(np.c_[2 * deviation, rivals]).sum(axis=0) / np.abs(value).sum()
            found[:, place] = np.fmin(changes, 1) if np.isfinite(value).all() else np.nan
    return found


def steady_stresses(band: Band, rates: Sequence[float], strain: float) -> np.ndarray:
    """The stress that the law bears after that strain at each rate."""
    tests = [Protocol((hold(rate, strain / rate * _SHARES),)) for rate in rates]
    alone = replace(band, axes=band.axes[..., :0], rivals=())
    return np.array([x["stress"].value[-1] for x in alone.spreads(tests, _COARSE)])
