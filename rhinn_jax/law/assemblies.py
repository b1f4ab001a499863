"""Classical models as assemblies. Call one with its parameters, by name and in SI units.

>>> GIESEKUS(modulus=[900.0, 200.0], relaxation_time=[0.1, 2.0], mobility=0.3).modes
2
"""

from dataclasses import dataclass
from typing import Any

from .assembly import Assembly, parameter_names
from .parts import PARTS

CREEPING_RATE = 1e-9  # 1/s; below it a power law or a yield stress is a constant viscosity


@dataclass(frozen=True)
class NamedAssembly:
    """A model's parts. It has an `optional` one if that part's parameters are given."""

    name: str
    parts: tuple[str, ...]
    optional: tuple[str, ...] = ("solvent",)

    def __call__(self, **parameters: Any) -> Assembly:
        further = parameters.keys() - set(parameter_names(PARTS[name] for name in self.parts))
        given = [name for name in self.optional if not further.isdisjoint(PARTS[name].parameters)]
        parts = [PARTS[name] for name in (*self.parts, *given)]
        if "creeping_rate" in parameter_names(parts):
            parameters.setdefault("creeping_rate", CREEPING_RATE)
        return Assembly(parts, parameters)

    def includes(self, parts: frozenset[str]) -> bool:
        """Whether those parts make this model."""
        return set(self.parts) <= parts <= {*self.parts, *self.optional}


NEWTONIAN = NamedAssembly("Newtonian liquid", ("solvent",), ())
POWER_LAW = NamedAssembly("Power law", ("power law",), ())
CARREAU = NamedAssembly("Carreau", ("Carreau",))
CROSS = NamedAssembly("Cross", ("Cross",))
BINGHAM = NamedAssembly("Bingham", ("solvent", "yield stress"), ())
HERSCHEL_BULKLEY = NamedAssembly("Herschel-Bulkley", ("power law", "yield stress"), ())
MAXWELL = NamedAssembly("Maxwell", ("Maxwell",))
GIESEKUS = NamedAssembly("Giesekus", ("Maxwell", "anisotropic drag"))
PTT = NamedAssembly("PTT", ("Phan-Thien-Tanner",))
FENE = NamedAssembly("FENE", ("FENE",))
ROLIE_POLY = NamedAssembly(
    "Rolie-Poly", ("Maxwell", "retraction"), ("constraint release", "solvent")
)
POM_POM = NamedAssembly("Pom-pom", ("Maxwell", "pom-pom"))
WHITE_METZNER = NamedAssembly("White-Metzner", ("Maxwell", "rate thinning"))
SARAMITO_2007 = NamedAssembly("Saramito (n = 1)", ("yielding",))
SARAMITO = NamedAssembly("Saramito", ("power-law yielding",))
STRUCTURE_KINETICS = NamedAssembly(
    "Structure kinetics",
    ("plasticity", "solvent", "breakdown", "structural viscosity"),
    ("healing in flow", "three structures", "structural plasticity"),
)

INELASTIC = (NEWTONIAN, POWER_LAW, CARREAU, CROSS, BINGHAM, HERSCHEL_BULKLEY)
ELASTIC = (MAXWELL, GIESEKUS, PTT, FENE, ROLIE_POLY, POM_POM, WHITE_METZNER)
NAMED = (*INELASTIC, *ELASTIC, SARAMITO_2007, SARAMITO, STRUCTURE_KINETICS)
