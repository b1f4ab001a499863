"""Classical models: each is a map from a few physical parameters to a law.

>>> print(MAXWELL(modulus=120.0, relaxation_time=2.0))
σ̇ = 120 γ̇ − 0.5 σ
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .law import Law, Recipe
from .library import ELASTIC_YIELDING, YIELDING

# A parameter's name fixes its unit. A trailing number tells one mode from the next.
UNITS = {
    "modulus": "Pa",
    "equilibrium_modulus": "Pa",
    "hardening_modulus": "Pa",
    "relaxation_time": "s",
    "thinning_time": "s",
    "recovery_time": "s",
    "viscosity": "Pa s",
    "solvent_viscosity": "Pa s",
    "yield_stress": "Pa",
    "thinning_stress": "Pa",
    "consistency": "Pa s^n",
    "yield_strain": "1",
    "breakdown_strain": "1",
    "hardening_strain": "1",
    "n": "1",
    "share": "1",
    "mobility": "1",
    "extensibility": "1",
}


def unit_of(parameter: str) -> str:
    return UNITS[parameter.rstrip("_0123456789")]


@dataclass(frozen=True)
class Family:
    """A named model. Call it with its parameters, in SI units, to get a `Law`."""

    name: str
    recipe: Callable[..., Recipe]

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        arguments = inspect.signature(self.recipe).parameters.values()
        return tuple(x.name for x in arguments if x.default is x.empty)

    @property
    def example(self) -> Recipe:
        """The family's terms, with every parameter at one."""
        return self.recipe(*[1.0] * len(self.parameters))

    def __call__(self, *args: Any, **kwargs: Any) -> Law:
        return Law(*self.recipe(*args, **kwargs))


def _newtonian(viscosity: Any) -> Recipe:
    return Recipe({"accel": viscosity})


def _hookean(modulus: Any) -> Recipe:
    return Recipe({"rate": modulus})


def _maxwell(modulus: Any, relaxation_time: Any) -> Recipe:
    return Recipe({"rate": modulus, "stress": -1 / relaxation_time})


def _kelvin_voigt(modulus: Any, viscosity: Any) -> Recipe:
    return Recipe({"rate": modulus, "accel": viscosity})


def _jeffreys(modulus: Any, relaxation_time: Any, solvent_viscosity: Any) -> Recipe:
    maxwell = _maxwell(modulus + solvent_viscosity / relaxation_time, relaxation_time)
    return Recipe(maxwell.terms | {"accel": solvent_viscosity})


def _zener(modulus: Any, relaxation_time: Any, equilibrium_modulus: Any) -> Recipe:
    maxwell = _maxwell(modulus + equilibrium_modulus, relaxation_time)
    return Recipe(maxwell.terms | {"strain": equilibrium_modulus / relaxation_time})


def _ellis(modulus: Any, relaxation_time: Any, thinning_stress: Any) -> Recipe:
    cubic = -1 / (relaxation_time * thinning_stress**2)
    return Recipe(_maxwell(modulus, relaxation_time).terms | {"stress**3": cubic})


def _white_metzner(modulus: Any, relaxation_time: Any, thinning_time: Any, n: Any) -> Recipe:
    thinning = {"stress*abs(rate)**n": -(thinning_time**n) / relaxation_time}
    return Recipe(_maxwell(modulus, relaxation_time).terms | thinning, {"n": n})


def _white_metzner_solvent(
    modulus: Any, relaxation_time: Any, thinning_time: Any, n: Any, solvent_viscosity: Any
) -> Recipe:
    thinning = thinning_time**n / relaxation_time
    terms = {"stress*abs(rate)**n": -thinning, "rate*abs(rate)**n": solvent_viscosity * thinning}
    return Recipe(_jeffreys(modulus, relaxation_time, solvent_viscosity).terms | terms, {"n": n})


def _dahl(modulus: Any, yield_strain: Any) -> Recipe:
    return Recipe({"rate": modulus, "stress*abs(rate)": -1 / yield_strain})


def _dahl_solvent(modulus: Any, yield_strain: Any, solvent_viscosity: Any) -> Recipe:
    viscous = {"accel": solvent_viscosity, "rate*abs(rate)": solvent_viscosity / yield_strain}
    return Recipe(_dahl(modulus, yield_strain).terms | viscous)


def _bouc_wen(modulus: Any, yield_strain: Any, share: Any) -> Recipe:
    """`share` is β / (α + β), and the yield strain is 1 / (α + β)."""
    terms = {"stress*abs(rate)": -share, "rate*abs(stress)": share - 1}
    return Recipe({"rate": modulus} | {term: c / yield_strain for term, c in terms.items()})


def _saramito_2007(modulus: Any, yield_stress: Any, viscosity: Any) -> Recipe:
    return Recipe({"rate": modulus, YIELDING: -modulus / viscosity}, {"yield_stress": yield_stress})


def _saramito(modulus: Any, yield_stress: Any, consistency: Any, n: Any) -> Recipe:
    terms = {"rate": modulus, f"{YIELDING}**m": -modulus / consistency ** (1 / n)}
    return Recipe(terms, {"yield_stress": yield_stress, "m": 1 / n})


def _saramito_solvent(
    modulus: Any, yield_stress: Any, consistency: Any, n: Any, solvent_viscosity: Any
) -> Recipe:
    flow = -modulus / consistency ** (1 / n)
    return Recipe(
        {"rate": modulus, "accel": solvent_viscosity, f"{ELASTIC_YIELDING}**m": flow},
        {"yield_stress": yield_stress, "m": 1 / n, "solvent": solvent_viscosity},
    )


def _kdr(
    modulus: Any, yield_stress: Any, consistency: Any, n: Any, solvent_viscosity: Any
) -> Recipe:
    flow = consistency / yield_stress
    terms = {
        "rate": modulus,
        "stress*abs(rate)": -modulus / yield_stress,
        "accel": solvent_viscosity,
        "rate*abs(rate)**n": modulus * flow,
        "accel*abs(rate)**n": solvent_viscosity * flow,
        "stress_rate*abs(rate)**n": -flow,
        "stress_rate*abs(rate)": -solvent_viscosity / yield_stress,
    }
    return Recipe(terms, {"n": n})


def _rhinn(
    modulus: Any,
    yield_stress: Any,
    viscosity: Any,
    thinning_time: Any,
    solvent_viscosity_1: Any,
    solvent_viscosity_2: Any,
) -> Recipe:
    """The two solvent viscosities are those at rest and in fast flow: C3 and C5 / C6."""
    return Recipe(
        {
            "rate": modulus,
            "stress*abs(rate)": -modulus / yield_stress,
            "accel": solvent_viscosity_1,
            "rate*abs(rate)": modulus * viscosity / yield_stress,
            "accel*abs(rate)": solvent_viscosity_2 * thinning_time,
            "stress_rate*abs(rate)": -thinning_time,
        }
    )


NEWTONIAN = Family("Newtonian liquid", _newtonian)
HOOKEAN = Family("Hookean solid", _hookean)
MAXWELL = Family("Maxwell", _maxwell)
KELVIN_VOIGT = Family("Kelvin-Voigt", _kelvin_voigt)
JEFFREYS = Family("Jeffreys", _jeffreys)
ZENER = Family("Zener", _zener)
ELLIS = Family("Ellis-Maxwell", _ellis)
WHITE_METZNER = Family("White-Metzner", _white_metzner)
WHITE_METZNER_SOLVENT = Family("White-Metzner with solvent", _white_metzner_solvent)
DAHL = Family("Dahl", _dahl)
DAHL_SOLVENT = Family("Dahl with solvent", _dahl_solvent)
BOUC_WEN = Family("Bouc-Wen", _bouc_wen)
SARAMITO_2007 = Family("Saramito (n = 1)", _saramito_2007)
SARAMITO = Family("Saramito", _saramito)
SARAMITO_SOLVENT = Family("Saramito with solvent", _saramito_solvent)
KDR = Family("Kamani-Donley-Rogers", _kdr)
RHINN = Family("RhINN Eq. 5", _rhinn)

ONE_EQUATION = (
    *(NEWTONIAN, HOOKEAN, MAXWELL, KELVIN_VOIGT, JEFFREYS, ZENER, ELLIS, WHITE_METZNER),
    *(WHITE_METZNER_SOLVENT, DAHL, DAHL_SOLVENT, BOUC_WEN, SARAMITO_2007, SARAMITO),
    *(SARAMITO_SOLVENT, KDR, RHINN),
)

# The paper's Eq. 5 with its Table 1 as printed, in the order C1 to C6. C3 is not physical.
CARBOPOL = Law(
    {
        "stress*abs(rate)": -3.576,
        "rate": 444.0,
        "accel": -1.0,
        "rate*abs(rate)": 17.2,
        "accel*abs(rate)": 19.0,
        "stress_rate*abs(rate)": -0.481,
    }
)
