"""Every assembly that one compiled program can express, and where its parameters start."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy

import numpy as np

from ..data import LabTest
from ..law import PARTS, Assembly, Part
from ..law.assembly import parameter_names, quantity
from ..law.parts import ROLES
from .limits import Limits
from .policy import Policy
from .scales import Scales, slowest_rate
from .trials import Trials
from .typical import LOG_RANGE

HELD = ("creeping_rate",)  # it only keeps a viscosity finite at rest, and is never fitted
SPECTRUM = ("modulus", "relaxation_time")
_CREEPING = 1e-7  # of the slowest rate of the data
_SHORTEST, _LONGEST = 0.03, 1e3  # relaxation times, over the data's shortest and longest
_EXPONENTS = {
    "n": (0.05, 2.5),
    "thinning_index": (0.1, 1.0),  # any higher, and the stress falls as the rate rises
    "yield_index": (1.0, 10.0),
    "stress_index": (1.0, 10.0),
    "breaking_index": (0.1, 3.0),
    "healing_index": (0.1, 3.0),
    "slip_sharpness": (0.1, 8.0),
    "slip_index": (0.1, 1.0),
    "contact_sharpness": (0.5, 12.0),
}
_POWERS = (0.2, 8.0)  # in a part that was distilled from a closure


class PartSpace:
    """A `LawSpace`: a template with all of some parts, each of which can be switched off.

    Attributes:
        typical: A value for each parameter at which its part just shows in the data.
        limits: The user's. A name with a mode's number, as in `modulus_2`, limits that mode alone.
    """

    def __init__(
        self,
        tests: Sequence[LabTest],
        policy: Policy,
        parts: Iterable[Part] = PARTS.values(),
        limits: Limits | None = None,
        known: Assembly | None = None,
    ) -> None:
        """`known` is a law whose own values are the typical ones."""
        self.scales, self.policy, self.limits = Scales.of(tests), policy, limits or {}
        self.typical = _typical(self.scales, slowest_rate(tests))
        for name, x in known.parameters.items() if known else ():
            self.typical[name] = float(np.exp(np.log(np.maximum(x, 1e-30)).mean()))
        self._hold(parts)

    def with_parts(self, parts: Iterable[Part], typical: Mapping[str, float]) -> "PartSpace":
        """For the same data, with those parts instead, and typical values for new parameters."""
        other = copy(self)
        other.typical = self.typical | dict(typical)
        other._hold(parts)
        return other

    def _hold(self, parts: Iterable[Part]) -> None:
        self.parts = {part.name: part for part in parts}
        self.names = sorted(parameter_names(self.parts.values()))
        values = {name: np.full(1, self.typical[name]) for name in self.names}
        self.template = Assembly.switched((*self.parts.values(),), values, np.ones(len(self.parts)))
        self.trials = Trials(self.template, self.scales, self.policy)

    def bounds(self, name: str, mode: int | None = None) -> tuple[float, float]:
        """Between which a parameter, or its value for that mode, is fitted."""
        scales, (_, _, least, most) = self.scales, quantity(name)
        low, high = (
            self.typical[name] * math.exp(-LOG_RANGE),
            self.typical[name] * math.exp(LOG_RANGE),
        )
        if name == "relaxation_time":
            low, high = _SHORTEST / max(scales.fastest, scales.rate), _LONGEST / scales.slowest
        low, high = _EXPONENTS.get(name, (low, high))
        if name[:-2] in ROLES and name[:-2].endswith("_power"):
            low, high = _POWERS
        if given := self.given(name, mode):  # they replace what is usual, but not what is physical
            low = given[0] if given[0] > 0 else min(low, given[1] / 1e3)
            high = given[1] if given[1] < math.inf else max(high, 1e3 * low)
        return min(max(low, least), most), min(max(high, least), most)

    def given(self, name: str, mode: int | None = None) -> tuple[float, float] | None:
        """The user's limits on it, if any."""
        own = None if mode is None else self.limits.get(f"{name}_{mode + 1}")
        return own or self.limits.get(name)


def _typical(scales: Scales, slowest: float) -> dict[str, float]:
    strain = float(np.clip(0.3 * scales.stress / scales.modulus, 0.01, 1.0))
    rate = max(math.sqrt(slowest * scales.rate), scales.rate / 30)
    viscosity = min(scales.stress / scales.rate, scales.modulus / scales.fastest)
    time = 1 / scales.omega
    return {
        "modulus": scales.modulus,
        "relaxation_time": time,
        "extensibility": 0.1,
        "extension_limit": 50.0,
        "elastic_limit": strain,
        "yield_index": 2.0,
        "yield_strain": 3 * strain,
        "slip_strain": 3 * strain,
        "slip_sharpness": 1.0,
        "slip_time": 0.1 / rate,
        "slip_index": 0.4,
        "release_strain": strain,
        "thinning_factor": 0.3 / strain,
        "thinning_index": 0.7,
        "thinning_strain": 2 * strain,
        "stress_index": 2.0,
        "mobility": 0.2,
        "rouse_time": 0.3 / rate,
        "constraint_release": 0.3,
        "arms": 3.0,
        "time_ratio": 3.0,
        "solvent_viscosity": 0.1 * viscosity,
        "viscosity": 0.3 * viscosity * math.sqrt(scales.rate / rate),
        "thinning_time": 1 / rate,
        "consistency": 0.3 * viscosity * math.sqrt(scales.rate),
        "n": 0.5,
        "yield_stress": 0.1 * scales.stress * (slowest / scales.rate) ** 0.4,
        "creeping_rate": _CREEPING * slowest,
        "contact_viscosity": 0.5 * scales.stress / scales.rate,
        "contact_stress": 0.2 * scales.stress,
        "contact_strain": strain,
        "contact_sharpness": 2.0,
        "recovery_time": 2 * time,
        "breakdown_strain": 2 * time * rate,
        "breaking_time": 1 / rate,
        "breaking_index": 1.0,
        "healing_time": 0.3 / rate,
        "healing_index": 0.5,
        "slowing": 3.0,
        "network_share": 0.9,
        "softening": 1.0,
        "broken_yield_strain": 3 * strain,
        "structure_viscosity": 0.5 * scales.stress / scales.rate,
        "structure_stress": 0.2 * scales.stress * (slowest / scales.rate) ** 0.4,
    }
