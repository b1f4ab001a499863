"""An assembly: a frame-invariant law that is built from physical parts.

    σ = Σ Gᵢ (1 + S) τᵢ + 2 η D
    ∇τᵢ = 2 (1 − U) D − R τᵢ − A τᵢ² − P (τᵢ + I)
    dξⱼ/dt = (B (1 − ξⱼ) − H ξⱼ) / (1 + s)ʲ

D is the rate of deformation and ∇ the upper-convected derivative. Each mode's τ is zero at rest, as
is each broken share ξ of a structure. Every other capital, with η and s, is a slot: the sum of the
terms that the parts put there. If η feels the modes, it is the mean of what each gives. A `Closure`
may multiply R or η.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Float

from ..data import Flow
from ..errors import InputError
from .closure import FACTOR_OF, Closure
from .evaluation import value
from .law import Law, as_leaf
from .parts import (
    INVARIANTS,
    MODE_SLOTS,
    PARTS,
    QUANTITIES,
    SLOTS,
    STRUCTURE_SLOTS,
    Part,
    Quantity,
    why_incompatible,
)
from .term import FUNCTIONS, Term

MAX_MODES = 64
COMPONENTS = ("xx", "xy", "yy", "zz")
MOTION = ("shear", "pull_x", "pull_y", "pull_z")  # ∂u/∂y, then the diagonal of the gradient
FLOWS: Mapping[Flow, tuple[float, ...]] = {
    "shear": (1, 0, 0, 0),
    "uniaxial": (0, 1, -0.5, -0.5),
    "planar": (0, 1, -1, 0),
}

# The equations above for one mode, in the components that a rheometer's flows need. Simulations
# and files use these. `tensor` has them for any flow.
EQUATIONS = {
    "rate": "sqrt(shear**2 + 2*(pull_x**2 + pull_y**2 + pull_z**2))",
    "trace": "max(xx + yy + zz, 0)",
    "stretch": "sqrt(max(1 + (xx + yy + zz)/3, 1e-06))",
    "size": "sqrt(((xx - yy)**2 + (yy - zz)**2 + (zz - xx)**2)/6 + xy**2)",
    "square": "xx**2 + 2*xy**2 + yy**2 + zz**2",
    "alignment": "(shear*xy + pull_x*xx + pull_y*yy + pull_z*zz)/max(rate, 1e-18)",
    "xx_rate": "2*shear*xy + 2*pull_x*(1 - unbound + xx) - retraction*(1 + xx) - relaxation*xx"
    " - drag*(xx**2 + xy**2)",
    "xy_rate": "shear*(1 - unbound + yy) + (pull_x + pull_y - retraction - relaxation)*xy"
    " - drag*(xx + yy)*xy",
    "yy_rate": "2*pull_y*(1 - unbound + yy) - retraction*(1 + yy) - relaxation*yy"
    " - drag*(yy**2 + xy**2)",
    "zz_rate": "2*pull_z*(1 - unbound + zz) - retraction*(1 + zz) - relaxation*zz - drag*zz**2",
    "mode_shear": "modulus*(1 + stiffening)*xy",
    "mode_normal": "modulus*(1 + stiffening)*(xx - yy)",
    "viscous_shear": "viscous*shear",
    "viscous_normal": "2*viscous*(pull_x - pull_y)",
}
RATES = tuple(f"{name}_rate" for name in COMPONENTS)
LINEAR = ("modulus", "relaxation", "viscous")  # all that a small strain feels
_UNBOUNDED = ("trace", "size", "stretch", "alignment")
_RESERVED = {*EQUATIONS, *SLOTS, *COMPONENTS, *MOTION, *FUNCTIONS, "broken"}


class Assembly(eqx.Module):
    """Parts, which are static, and their parameters, which are leaves.

    Args:
        parts: Names in `PARTS`, or `Part`s of your own.
        parameters: In SI units. With a `modulus` the assembly has modes, and that or any other
            parameter of the modes may have a value for each.

    Example:
        >>> melt = Assembly(
        ...     ["Maxwell", "anisotropic drag"],
        ...     {"modulus": [900.0, 200.0], "relaxation_time": [0.1, 2.0], "mobility": 0.3},
        ... )
        >>> melt.modes, complex(melt.linear_moduli(1.0).round(1))
        (2, (168.9+169.1j))
    """

    parameters: dict[str, Float[Any, "*mode"]]
    switches: Float[Any, " part"] | None  # lets a search turn parts off without compiling anew
    closures: dict[str, Closure]  # by the slot that each multiplies
    parts: tuple[Part, ...] = eqx.field(static=True)

    def __init__(self, parts: Iterable[str | Part], parameters: Mapping[str, Any]) -> None:
        self.parts, self.switches, self.closures = tuple(map(_part, parts)), None, {}
        if fault := why_incompatible(self.parts):
            raise InputError(f"This is no assembly: {fault}.")
        names = parameter_names(self.parts)
        if wrong := set(names) ^ set(parameters) or _RESERVED & set(names):
            raise InputError(
                f"These parts take {', '.join(names)}, each by name. Check {min(wrong)!r:.60}."
            )
        self.parameters = {name: as_leaf(parameters[name]) for name in names}
        if "modulus" in names:
            self.parameters["modulus"] = self.parameters["modulus"].reshape(-1)
        _require_physical(self)

    @classmethod
    def switched(
        cls,
        parts: tuple[Part, ...],
        parameters: Any,
        switches: Any,
        closures: Mapping[str, Closure] | None = None,
    ) -> "Assembly":
        """An assembly as it is given, with no check. Its parts count times their switches."""
        assembly = object.__new__(cls)
        fields = {"parameters": parameters, "switches": switches, "closures": {**(closures or {})}}
        for name, x in (*fields.items(), ("parts", parts)):
            object.__setattr__(assembly, name, x)
        return assembly

    def with_parameters(self, parameters: Mapping[str, Any]) -> "Assembly":
        """The same parts, with those of the parameters replaced that are given."""
        parameters = self.parameters | dict(parameters)
        return Assembly.switched(self.parts, parameters, self.switches, self.closures)

    def with_closures(
        self, *, fluidity: Closure | None = None, viscosity: Closure | None = None
    ) -> "Assembly":
        """The same law, with a function that multiplies its relaxation R or its viscosity η.

        Beside the part "Maxwell" alone, R = L/λ, so the first is the fluidity L itself.
        """
        given = {"fluidity": fluidity, "viscosity": viscosity}
        closures = {FACTOR_OF[name]: x for name, x in given.items() if x is not None}
        law = Assembly.switched(
            self.parts, self.parameters, self.switches, self.closures | closures
        )
        for slot, closure in closures.items():
            _require_fitting(law, slot, closure)
        return law

    def require_formula(self, purpose: str) -> None:
        """Raise if it holds a closure, which has no text."""
        if self.closures:
            raise InputError(
                f"A law with a closure has no formula to {purpose}. Train it through simulate, or"
                " get a formula from discover with closure=True."
            )

    @property
    def modes(self) -> int:
        return len(self.parameters["modulus"]) if "modulus" in self.parameters else 0

    @property
    def structures(self) -> int:
        """How many shares the structure has."""
        has = {slot for part in self.parts for slot, _ in part.terms}
        return 3 if "spread" in has else int("healing" in has)

    @property
    def is_viscous(self) -> bool:
        return any(part.fills(["viscous"]) for part in self.parts)

    @property
    def states(self) -> tuple[str, ...]:
        """What a response shows of the hidden variables: the mean of the broken shares."""
        return ("broken",) * bool(self.structures)

    @property
    def state_units(self) -> tuple[str, ...]:
        return ("1",) * len(self.states)

    @property
    def initial(self) -> np.ndarray:
        return np.zeros(len(self.states))

    def evaluate(
        self, wanted: Sequence[str], known: Mapping[str, Any], xp: ModuleType = jnp
    ) -> list[Any]:
        """Slots or names in `EQUATIONS`, given the motion, the components and `broken`."""
        values = {"modulus": 0.0, **self.parameters, **known}

        def found(name: str) -> Any:
            if name not in values:
                values[name] = sum((of(*x) for x in definitions(self.parts)[name]), 0.0)
                if closure := self.closures.get(name):
                    values[name] = values[name] * closure({x: found(x) for x in closure.names}, xp)
            return values[name]

        def of(part: int | None, term: Term) -> Any:
            named = {name: found(name) for name in term.names}
            if part is None or self.switches is None:
                return value(term, named, xp, signed=False)
            # A part that is off must not overflow, since zero times infinity is NaN.
            on = self.switches[part]
            named |= {x: xp.where(on, named[x], 1.0) for x in _UNBOUNDED if x in named}
            return on * value(term, named, xp, signed=False)

        return [found(name) for name in wanted]

    def inputs(self, name: str) -> set[str]:
        """Every name that a slot or an equation depends on."""
        direct = {x for _, term in definitions(self.parts).get(name, ()) for x in term.names}
        direct.update(self.closures[name].names if name in self.closures else ())
        return direct.union(*map(self.inputs, direct))

    def kinetics(self, breaking: Any, healing: Any, spread: Any) -> list[tuple[Any, Any]]:
        """From those slots, the rates at which each share of the structure breaks and heals."""
        paces = [(1 / (1 + spread)) ** j for j in range(self.structures)]
        return [(pace * breaking, pace * healing) for pace in paces]

    def stresses(self, known: Mapping[str, Any], xp: ModuleType = jnp) -> tuple[Any, ...]:
        """The shear stress and σ_xx − σ_yy of each mode, then the viscous ones that it gives."""
        wanted = ("mode_shear", "mode_normal", "viscous_shear", "viscous_normal")
        return tuple(self.evaluate(wanted, known, xp))

    def linear_moduli(self, omega: Any, xp: ModuleType = np) -> Any:
        """G′ + iG″ in the limit of small strain, in Pa."""
        return moduli_of(omega, self.evaluate(LINEAR, rest(), xp), xp)

    def loaded(self, stress: Any, rate: Any, xp: ModuleType = np) -> list[Any]:
        """A mode's components if nothing is known but the signals: as just after a step."""
        known = variables([0.0] * 4, []) | motion(rate, FLOWS["shear"])
        modulus, viscous = self.evaluate(("modulus", "viscous_shear"), known, xp)
        total = xp.sum(xp.atleast_1d(xp.asarray(modulus)), axis=-1, keepdims=True)
        strain = (
            (stress - xp.mean(xp.atleast_1d(xp.asarray(viscous)), axis=-1, keepdims=True))
            * (stress != 0)
            / xp.where(total > 0, total, xp.inf)
        )
        return [strain**2, strain, 0 * strain, 0 * strain]

    def mode(self, index: Any) -> "Assembly":
        """One mode with the viscosity. Under imposed strain the whole is the mean of these."""
        own = {k: x[index][None] for k, x in self.parameters.items() if np.ndim(x)}
        return self.with_parameters(own | {"modulus": self.modes * own["modulus"]})

    # What follows needs concrete numbers, so it runs outside `jit`.

    @property
    def has_structure(self) -> bool:
        """Whether a part that is switched on has one."""
        return any(part.fills(["healing"]) for part in self.active_parts)

    @property
    def active_parts(self) -> list[Part]:
        on = np.ones(len(self.parts)) if self.switches is None else self.switches
        return [part for part, switch in zip(self.parts, on, strict=True) if switch]

    def numbers(self) -> np.ndarray:
        """Parameter × mode, in order of name. With no modes there is one column."""
        rows = (self.parameters[name] for name in sorted(self.parameters))
        return np.array([np.broadcast_to(x, max(self.modes, 1)) for x in rows], float)

    def nudged(self, changes: Float[np.ndarray, "parameter mode direction"]) -> "Assembly":
        """A batch, along a first axis: this assembly, and then that with each of the changes."""
        rows = self.numbers()[..., None] + np.pad(changes, [(0, 0), (0, 0), (1, 0)])
        return self.with_parameters(dict(zip(sorted(self.parameters), rows.mT, strict=True)))

    def pruned(self) -> "Assembly":
        """Without the parts that are switched off, and with one value where the modes agree."""
        parts = self.active_parts
        values = {name: np.ravel(self.parameters[name]) for name in parameter_names(parts)}
        values = {k: x if np.ptp(x) or k == "modulus" else x[0] for k, x in values.items()}
        law = Assembly(parts, values)
        return Assembly.switched(law.parts, law.parameters, None, self.closures)

    def __str__(self) -> str:
        from .assembly_notation import as_text

        return as_text(self)

    def latex(self) -> list[str]:
        """The equations in LaTeX, with symbols for the parameters."""
        from .assembly_notation import LATEX, written

        return written(self, LATEX)


AnyLaw = Law | Assembly


def motion(rate: Any, flow: Sequence[Any]) -> dict[str, Any]:
    """The velocity gradient at a shear or Hencky rate, in one of `FLOWS`."""
    return {name: rate * share for name, share in zip(MOTION, flow, strict=True)}


def variables(components: Iterable[Any], shares: Sequence[Any]) -> dict[str, Any]:
    """What terms name, from a mode's components and the broken shares."""
    broken = sum(shares) / len(shares) if len(shares) else 0.0
    return dict(zip(COMPONENTS, components, strict=True)) | {"broken": broken}


def rest() -> dict[str, Any]:
    """What terms name, in a sample at rest."""
    return variables([np.zeros(())] * 4, []) | motion(np.zeros(()), FLOWS["shear"])


def moduli_of(omega: Any, at_rest: Sequence[Any], xp: ModuleType) -> Any:
    """G′ + iG″ from the values of `LINEAR` at rest, whose last axis is of the modes."""
    (modulus, relaxation, viscous), spin = at_rest, 1j * xp.asarray(omega)[..., None]
    return (modulus * spin / (spin + relaxation)).sum(axis=-1) + (spin * viscous).mean(axis=-1)


def parameter_names(parts: Iterable[Part], slots: Sequence[str] = SLOTS) -> tuple[str, ...]:
    """The parameters that the parts name in those slots. The modes have a modulus too."""
    parts = list(parts)
    modal = any(part.fills(set(MODE_SLOTS) & set(slots)) for part in parts)
    names = (name for part in parts for name in part.names(slots) if name in part.parameters)
    return tuple(dict.fromkeys([*["modulus"] * modal, *names]))


def mode_parameters(parts: Iterable[Part]) -> tuple[str, ...]:
    """The parameters that may differ from mode to mode."""
    parts = list(parts)
    shared = parameter_names(parts, ("viscous", *STRUCTURE_SLOTS))
    return tuple(name for name in parameter_names(parts, MODE_SLOTS) if name not in shared)


def quantity(name: str) -> Quantity:
    """A parameter of the user's own is positive, and its unit is not known."""
    return QUANTITIES.get(name) or Quantity(name, "")


@cache
def definitions(parts: tuple[Part, ...]) -> dict[str, list[tuple[int | None, Term]]]:
    """By name, the terms whose sum it is, each with the index of its part."""
    found: dict[str, list[tuple[int | None, Term]]] = {slot: [] for slot in SLOTS}
    for index, part in enumerate(parts):
        for slot, term in part.terms:
            found[slot].append((index, term))
    found.update((name, [(None, Term(text))]) for name, text in EQUATIONS.items())
    if not any(part.fills(MODE_SLOTS) for part in parts):
        # A solver may carry a mode even so. Nothing relaxes it, so extension would overflow it.
        found.update((f"{name}_rate", [(None, Term(f"0*{name}"))]) for name in COMPONENTS)
    return found


def _part(part: str | Part) -> Part:
    if isinstance(part, str):
        if part not in PARTS:
            raise InputError(f"There is no part {part!r:.60}. Use one of: {', '.join(PARTS)}.")
        return PARTS[part]
    for slot, term in part.terms:
        if slot not in SLOTS:
            raise InputError(f"There is no slot {slot!r:.60}. Use one of: {', '.join(SLOTS)}.")
        if slot in STRUCTURE_SLOTS and (stray := set(term.names) - {*part.parameters, "rate"}):
            raise InputError(f"A term for {slot} cannot name {min(stray)!r}, as {term} does.")
    return PARTS[part.name] if PARTS.get(part.name) == part else part


def _require_fitting(law: Assembly, slot: str, closure: Closure) -> None:
    if not isinstance(closure, Closure):
        raise InputError("Wrap the function as Closure(function, inputs, weights).")
    if not any(part.fills([slot]) for part in law.parts):
        part = "Maxwell" if slot == "relaxation" else "solvent"
        raise InputError(f"The law has no {slot} term to multiply. Add a part such as {part!r}.")
    allowed = (*(INVARIANTS if law.modes else ("rate", "broken", "breaking")), *law.parameters)
    if stray := set(closure.names) - set(allowed):
        raise InputError(f"A closure cannot take {min(stray)!r:.60}. Use: {', '.join(allowed)}.")
    at_rest = closure(dict(zip(closure.names, law.evaluate(closure.names, rest()), strict=True)))
    if not (isinstance(at_rest, Tracer) or np.all((at_rest > 0) & (at_rest < np.inf))):
        raise InputError(
            f"A closure is {at_rest} at rest. Make it positive, as exp or softplus do."
        )


def _require_physical(assembly: Assembly) -> None:
    each = mode_parameters(assembly.parts)
    if "modulus" in each and not 0 < assembly.modes <= MAX_MODES:
        raise InputError(f"An assembly may have 1 to {MAX_MODES} modes, not {assembly.modes}.")
    for name, x in assembly.parameters.items():
        if np.shape(x) not in ((), (assembly.modes,) * (name in each)):
            wanted = f", or one for each of the {assembly.modes} modes" * (name in each)
            raise InputError(f"{name} has the shape {np.shape(x)}. Give one value{wanted}.")
        _, _, low, high = quantity(name)
        if not (isinstance(x, Tracer) or np.all((low <= np.asarray(x)) & (np.asarray(x) <= high))):
            raise InputError(f"{name} is {x}, which is not physical. Give {low:g} to {high:g}.")
    if not any(isinstance(x, Tracer) for x in assembly.parameters.values()):
        with np.errstate(all="ignore"):
            slots = jax.device_get(assembly).evaluate(SLOTS, rest(), np)
        if lost := [name for name, x in zip(SLOTS, slots, strict=True) if not np.isfinite(x).all()]:
            raise InputError(f"The {lost[0]} terms are not finite at rest. Check for a zero.")
