"""Three small flows, each scaled to the law that is to run in it."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from ..errors import InputError
from ..law import Assembly
from ..law.assembly import FLOWS, motion, variables
from ..law.provenance import Details, largest_rate
from ..rheometer import protocols, simulate

DENSITY = 1000.0  # kg/m³
_WIDEST = 1e-3  # m
_STRAIN = 20.0  # a case lasts until its rate has given this strain
_SHARE_OF_LARGEST = 0.1  # walls and corners are several times faster than a flow's nominal rate
_CREEPING = 1e-3  # times the rate: the least creeping rate at which a relaxed solver moves a plug


@dataclass(frozen=True)
class Case:
    """The numbers that the templates of a case take, in SI units.

    Attributes:
        viscosity: The law's stress at `rate`, over that rate.
        reynolds: Formed with those two. The width is narrowed to keep it at about this.
        steps: The duration over the time step.
        iterations: Of the solver's outer loop, in each step.
        creeping_rate: The law's own is raised to this.
    """

    name: str
    about: str
    width_is: str
    rate: float
    viscosity: float
    density: float
    reynolds: float
    steps: int
    iterations: int
    cells: int | None = None
    creeping_rate: float = 0.0

    @property
    def width(self) -> float:
        width = math.sqrt(self.reynolds * self.viscosity / (self.density * self.rate))
        return _rounded(min(width, _WIDEST), 1)

    @property
    def speed(self) -> float:
        return _rounded(self.rate * self.width, 12)

    @property
    def force(self) -> float:
        """The one at which a channel's wall bears the law's stress at `rate`."""
        return _rounded(self.viscosity * self.rate / (self.density * self.width), 6)

    @property
    def duration(self) -> float:
        return _rounded(_STRAIN / self.rate, 2)

    @property
    def time_step(self) -> float:
        return _rounded(self.duration / self.steps, 6)


def cases_for(law: Assembly, rate: float, density: float = DENSITY) -> list[Case]:
    """A channel, plane Couette flow and a contraction, at that nominal rate."""
    for name, x in (("rate", rate), ("density", density)):
        if not 0 < x < math.inf:
            raise InputError(f"The {name} is {x}. Give a positive, finite number.")
    case = partial(Case, rate=rate, viscosity=_viscosity(law, rate), density=density)
    return [
        case(
            "channel",
            "Start-up of flow between two walls, under a constant pressure gradient.",
            "from the centre to the wall",
            reynolds=0.1,
            steps=400,
            iterations=10,
            cells=40,
        ),
        case(
            "couette",
            "Start-up of shear between two walls, in a gap so thin that inertia does not count.",
            "of the gap",
            reynolds=1e-10,
            steps=1000,
            iterations=2,
            cells=8,
        ),
        case(
            "contraction",
            "Start-up of flow through a planar contraction of 4 to 1.",
            "from the centre to the wall, downstream",
            reynolds=0.01,
            steps=400,
            iterations=3,
            creeping_rate=_rounded(_CREEPING * rate, 2),
        ),
    ]


def typical_rate(law: Assembly, details: Details) -> float:
    """Well within the data. Failing those, one over the mean relaxation time, or else 1 /s."""
    if largest := largest_rate(details):
        return _rounded(_SHARE_OF_LARGEST * largest, 2)
    time = mean_relaxation_time(law)
    return _rounded(1 / time, 2) if 0 < time < math.inf else 1.0


def mean_relaxation_time(law: Assembly) -> float:
    """Σ G λ² / Σ G λ at rest. It is NaN unless there are modes, and all of them relax."""
    rest = variables([0.0] * 4, []) | motion(0.0, FLOWS["shear"])
    modulus, relaxation = map(np.asarray, law.evaluate(("modulus", "relaxation"), rest, np))
    with np.errstate(all="ignore"):
        return float(np.sum(modulus / relaxation**2) / np.sum(modulus / relaxation))


def _viscosity(law: Assembly, rate: float) -> float:
    with jax.enable_x64():
        response = jax.device_get(simulate(law, protocols.startup(rate, _STRAIN / rate)))
    stress = float(response.stress[-1])
    if not stress > 0:
        cause = response.failure() or f"Its stress is {stress:.3g} Pa."
        raise InputError(f"The law bears no shear at {rate:.4g} /s. {cause} Try another --rate.")
    return _rounded(stress / rate, 6)


def _rounded(x: float, digits: int) -> float:
    return float(f"{x:.{digits}g}")
