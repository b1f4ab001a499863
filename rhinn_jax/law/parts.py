"""The physical parts from which an assembly is built, and the parameters that they name.

A part adds a term to one or more *slots* of the equations in `assembly`. Each is positive, or has
the sign that dissipates, for every value that its parameters are allowed.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .term import Term

MODE_SLOTS = ("relaxation", "drag", "retraction", "stiffening", "unbound")
STRUCTURE_SLOTS = ("breaking", "healing", "spread")
SLOTS = (*MODE_SLOTS, "viscous", *STRUCTURE_SLOTS)
INVARIANTS = ("rate", "trace", "stretch", "size", "square", "alignment", "broken", "breaking")


class Quantity(NamedTuple):
    """A parameter's symbol and unit, and the values at which the parts are physical."""

    symbol: str  # what follows an underscore is a subscript
    unit: str = "1"
    low: float = 0.0
    high: float = math.inf


QUANTITIES = {
    "modulus": Quantity("G", "Pa"),
    "relaxation_time": Quantity("λ", "s"),
    "extensibility": Quantity("ε"),
    "extension_limit": Quantity("b"),
    "elastic_limit": Quantity("γ_e"),
    "yield_index": Quantity("m", low=1.0),
    "yield_strain": Quantity("γ_y"),
    "slip_strain": Quantity("γ_s"),
    "slip_sharpness": Quantity("h"),
    "slip_time": Quantity("t_s", "s"),
    "slip_index": Quantity("l"),
    "release_strain": Quantity("γ_r"),
    "thinning_factor": Quantity("a"),
    "thinning_index": Quantity("p"),
    "thinning_strain": Quantity("γ_t"),
    "stress_index": Quantity("k", low=1.0),
    "mobility": Quantity("α", high=1.0),
    "rouse_time": Quantity("λ_R", "s"),
    "constraint_release": Quantity("β"),
    "arms": Quantity("q", low=1.0),
    "time_ratio": Quantity("r", low=1.0),
    "solvent_viscosity": Quantity("η_s", "Pa s"),
    "viscosity": Quantity("η_0", "Pa s"),
    "thinning_time": Quantity("t_c", "s"),
    "consistency": Quantity("K", "Pa s^n"),
    "n": Quantity("n"),
    "yield_stress": Quantity("σ_y", "Pa"),
    "creeping_rate": Quantity("δ", "1/s"),
    "contact_viscosity": Quantity("η_c", "Pa s"),
    "contact_stress": Quantity("σ_c", "Pa"),
    "contact_strain": Quantity("γ_c"),
    "contact_sharpness": Quantity("z"),
    "recovery_time": Quantity("t_r", "s"),
    "breakdown_strain": Quantity("γ_b"),
    "breaking_time": Quantity("t_b", "s"),
    "breaking_index": Quantity("c"),
    "healing_time": Quantity("t_h", "s"),
    "healing_index": Quantity("d"),
    "slowing": Quantity("s"),
    "network_share": Quantity("w", high=1.0),
    "softening": Quantity("f"),
    "broken_yield_strain": Quantity("γ_ξ"),
    "structure_viscosity": Quantity("η_ξ", "Pa s"),
    "structure_stress": Quantity("σ_ξ", "Pa"),
}

# A part that was distilled from a closure has a letter. That ends its name, as in "closure (a)",
# and the names of its parameters, as in `size_scale_a`.
LETTERS = "abcdefghkmnpqrstuvwxyz"
SHAPED = ", shaped"  # follows the name of a part that such a one stands in for
ROLES = {
    "weight": Quantity("w"),
    "pace": Quantity("F", "1/s"),
    "viscosity": Quantity("μ", "Pa s"),
    "stress": Quantity("Y", "Pa"),
    "weissenberg_scale": Quantity("W"),
    "rate_scale": Quantity("r", "1/s"),
    "size_scale": Quantity("s"),
    "trace_scale": Quantity("T"),
    "alignment_scale": Quantity("x"),
    "broken_scale": Quantity("b"),
    "weissenberg_power": Quantity("p"),
    "rate_power": Quantity("q"),
    "size_power": Quantity("k"),
    "trace_power": Quantity("m"),
    "alignment_power": Quantity("z"),
    "broken_power": Quantity("c"),
}
QUANTITIES |= {
    f"{role}_{letter}": x._replace(symbol=f"{x.symbol}_{letter}")
    for role, x in ROLES.items()
    for letter in LETTERS
}


@dataclass(frozen=True)
class Part:
    """Terms for some slots, with a name and a sentence on what they do.

    Attributes:
        group: An assembly has at most one part of a group.
        needs: It must have one of these parts, if any are named.
    """

    name: str
    terms: tuple[tuple[str, Term], ...]
    does: str = field(default="", compare=False)
    group: str | None = field(default=None, compare=False)
    needs: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of(
        cls,
        name: str,
        does: str = "",
        group: str | None = None,
        needs: Iterable[str] = (),
        **terms: str,
    ) -> "Part":
        """With a keyword for each slot, as in `Part.of("mine", relaxation="rate/yield_strain")`."""
        pairs = tuple((slot, Term(text)) for slot, text in terms.items())
        return cls(name, pairs, does, group, tuple(needs))

    def names(self, slots: Iterable[str] = SLOTS) -> tuple[str, ...]:
        """The invariants and parameters in its terms for those slots."""
        slots = set(slots)
        return tuple(dict.fromkeys(x for s, t in self.terms if s in slots for x in t.names))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name in self.names() if name not in INVARIANTS)

    @property
    def letter(self) -> str | None:
        """Its letter, if it was distilled from a closure."""
        found = re.search(rf" \(([{LETTERS}])\)$", self.name)
        return found and found[1]

    @property
    def origin(self) -> str:
        """The name of the part that it stands in for, or else its own."""
        return self.name.partition(SHAPED)[0]

    def fills(self, slots: Iterable[str]) -> bool:
        return not {slot for slot, _ in self.terms}.isdisjoint(slots)


# Twice 1 − trace/limit. The root keeps it positive, so that an iteration may step past the limit.
_FINITE = "(1 - trace/extension_limit + sqrt((1 - trace/extension_limit)**2 + 1e-06))"
_EXCESS = "max(size/elastic_limit - 1, 0)"
_BEYOND_YIELD = "(relaxation_time*max(size/elastic_limit, 1))"
_RETRACTION = "(1 - 1/stretch)/min(rouse_time, relaxation_time)"
FLOWING = "max(rate, creeping_rate)"
# The rate, as far as the flow adds to a mode's stress, and as far as it takes from it.
LOADING = "rate*max(alignment, 0)/max(size, 1e-12)"
UNLOADING = "rate*max(-alignment, 0)/max(size, 1e-12)"
# Drag is physical only beside a relaxation that is at least as fast as at rest.
_VISCOELASTIC = ("Maxwell", "Phan-Thien-Tanner", "finite extension", "FENE")
_PLASTIC = ("plasticity", "slip", "viscous slip")
_STRUCTURE = ("breakdown", "power-law breakdown")

_PARTS = (
    Part.of(
        "Maxwell",
        "Each mode relaxes at a rate of its own.",
        "base",
        relaxation="1/relaxation_time",
    ),
    Part.of(
        "Phan-Thien-Tanner",
        "A stretched network lets go faster, which thins it in shear and caps it in extension.",
        "base",
        relaxation="exp(extensibility*trace)/relaxation_time",
    ),
    Part.of(
        "finite extension",
        "Relaxation quickens without bound as the stretch nears a limit.",
        "base",
        relaxation=f"2/(relaxation_time*{_FINITE})",
    ),
    Part.of(
        "FENE",
        "Chains stiffen, and relax faster, as they near full extension (Chilcott and Rallison).",
        "base",
        relaxation=f"2/(relaxation_time*{_FINITE})",
        stiffening=f"2/{_FINITE} - 1",
    ),
    Part.of(
        "yielding",
        "A mode is elastic up to a limit, and beyond it flows in proportion (Saramito).",
        "base",
        relaxation=f"{_EXCESS}/{_BEYOND_YIELD}",
    ),
    Part.of(
        "power-law yielding",
        "A mode is elastic up to a limit, and beyond it flows as Herschel-Bulkley (Saramito).",
        "base",
        relaxation=f"{_EXCESS}**yield_index/{_BEYOND_YIELD}",
    ),
    Part.of(
        "plasticity",
        "Flow wipes out stress over a fixed strain, however slowly, which gives a yield stress.",
        relaxation="rate/yield_strain",
    ),
    Part.of(
        "slip",
        "A mode slips while flow loads it, and unloads elastically (Marmottant and Graner).",
        "slip",
        relaxation=f"{LOADING}*(size/slip_strain)**slip_sharpness/slip_strain",
    ),
    Part.of(
        "viscous slip",
        "A mode slips while flow loads it, at a stress that rises with the rate.",
        "slip",
        relaxation=f"{LOADING}/(slip_strain*(1 + (slip_time*rate)**slip_index))",
    ),
    Part.of(
        "release",
        "What flow has pressed together comes apart when it reverses, and its stress is lost.",
        needs=_PLASTIC,
        relaxation=f"{UNLOADING}/release_strain",
    ),
    Part.of(
        "rate thinning",
        "Relaxation quickens as a power of the rate (White-Metzner).",
        needs=_VISCOELASTIC,
        relaxation="(thinning_factor*relaxation_time*rate)**thinning_index/relaxation_time",
    ),
    Part.of(
        "stress thinning",
        "Relaxation quickens as a power of the stress (Ellis).",
        needs=_VISCOELASTIC,
        relaxation="(size/thinning_strain)**stress_index/relaxation_time",
    ),
    Part.of(
        "anisotropic drag",
        "Aligned chains slide more easily, which thins them and gives an N2 (Giesekus).",
        "drag",
        _VISCOELASTIC,
        drag="mobility/relaxation_time",
    ),
    Part.of(
        "retraction",
        "Stretched chains retract along their tubes, faster than they reptate (Rolie-Poly).",
        needs=_VISCOELASTIC,
        retraction=f"2*{_RETRACTION}",
    ),
    Part.of(
        "constraint release",
        "Each retraction frees other chains, and so relaxes their orientation.",
        needs=["retraction"],
        relaxation=f"2*constraint_release*max({_RETRACTION}, 0)/stretch",
    ),
    Part.of(
        "pom-pom",
        "A branched backbone stretches until its arms are drawn in (the extended pom-pom model).",
        "drag",
        ["Maxwell"],
        drag="0.1/(arms*relaxation_time)",
        retraction="(2*time_ratio*exp(2*(stretch - 1)/arms)*(1 - 1/stretch)"
        " + (1 - square/(30*arms))/stretch**2 - 1)/relaxation_time",
    ),
    Part.of(
        "solvent",
        "A constant viscosity, of a solvent or of modes too fast to see.",
        viscous="solvent_viscosity",
    ),
    Part.of(
        "power law",
        "A viscous stress that goes as a power of the rate.",
        "thinning",
        viscous=f"consistency*{FLOWING}**(n - 1)",
    ),
    Part.of(
        "Carreau",
        "A viscosity that is level in slow flow, and a power law in fast flow.",
        "thinning",
        viscous="viscosity*(1 + (thinning_time*rate)**2)**((n - 1)/2)",
    ),
    Part.of(
        "Cross",
        "A viscosity that passes slowly from a level to a power law.",
        "thinning",
        viscous=f"viscosity/(1 + (thinning_time*{FLOWING})**(1 - n))",
    ),
    Part.of(
        "yield stress",
        "A stress that any flow must exceed. Under less, the material creeps at below δ.",
        viscous=f"yield_stress/{FLOWING}",
    ),
    Part.of(
        "contacts",
        "Flow presses particles into contact, and their friction is lost when it reverses.",
        needs=_PLASTIC,
        viscous=f"(contact_viscosity + contact_stress/{FLOWING})"
        "*(1 + tanh(contact_sharpness*(alignment/contact_strain - 1)))/2",
    ),
    Part.of(
        "breakdown",
        "A structure breaks over a fixed strain, and heals in time.",
        "kinetics",
        breaking="rate/breakdown_strain",
        healing="1/recovery_time",
    ),
    Part.of(
        "power-law breakdown",
        "A structure breaks as a power of the rate, and heals in time.",
        "kinetics",
        breaking="(breaking_time*rate)**breaking_index/recovery_time",
        healing="1/recovery_time",
    ),
    Part.of(
        "healing in flow",
        "Flow also brings the pieces of the structure together.",
        needs=_STRUCTURE,
        healing="(healing_time*rate)**healing_index/recovery_time",
    ),
    Part.of(
        "three structures",
        "The structure has three equal shares, each slower than the one before.",
        needs=_STRUCTURE,
        spread="slowing",
    ),
    Part.of(
        "structural relaxation",
        "The modes of a broken structure relax faster.",
        needs=_STRUCTURE,
        relaxation="softening*broken/relaxation_time",
    ),
    Part.of(
        "structural plasticity",
        "The modes of a broken structure yield sooner.",
        needs=_STRUCTURE,
        relaxation="broken*rate/broken_yield_strain",
    ),
    Part.of(
        "structural viscosity",
        "The intact structure adds to the viscosity.",
        needs=_STRUCTURE,
        viscous="structure_viscosity*(1 - broken)",
    ),
    Part.of(
        "structural yield stress",
        "The intact structure adds to the yield stress.",
        needs=_STRUCTURE,
        viscous=f"structure_stress*(1 - broken)/{FLOWING}",
    ),
    Part.of(
        "transient network",
        "Bonds that break lose their stress and heal without it, so flow lowers the modulus.",
        "drag",
        _STRUCTURE,
        unbound="network_share*broken",
        relaxation="network_share*breaking",
    ),
)
PARTS: Mapping[str, Part] = {part.name: part for part in _PARTS}


def why_incompatible(parts: Iterable[Part]) -> str | None:
    """What keeps these parts from making an assembly, if anything does."""
    parts = list(parts)
    names, groups = [part.origin for part in parts], {}
    for part in parts:
        if part.needs and set(names).isdisjoint(part.needs):
            return f"the part {part.name!r} needs {' or '.join(map(repr, part.needs))}"
        if (other := groups.setdefault(part.group or part.origin, part)) is not part:
            return f"the parts {other.name!r} and {part.name!r} exclude each other"
    has_structure = any(part.fills(["healing"]) for part in parts)
    if has_structure != any("broken" in part.names() for part in parts):
        return "a structure needs both a part that heals it and one that it acts through"
    if all(any(part.fills([slot]) for part in parts) for slot in ("unbound", "retraction")):
        return "a transient network cannot retract"
    of_modes = set(INVARIANTS) - {"rate", "broken", "breaking"}
    if not any(x.fills(MODE_SLOTS) for x in parts) and any(of_modes & {*x.names()} for x in parts):
        return "a part that feels the modes needs one that relaxes them"
    return None if parts else "it has no parts"
