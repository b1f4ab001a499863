"""Which system a law becomes under each control."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Scalar

from ..data.arrays import namespace
from ..errors import InputError
from ..law import AnyLaw, Assembly, Law
from .assembly_systems import AssemblyUnderStrain, AssemblyUnderStress, AssemblyWithInertia
from .protocol import Stage
from .systems import AccelFromStress, LawWithInertia, RateFromStress, StrainControl, System

Kinds = tuple[type[System], ...]


def can_step(law: AnyLaw) -> bool:
    """Whether the law is linear in γ̈, so that an impulse in it has a meaning."""
    return isinstance(law, Assembly) or all(
        term.is_linear_in("accel")
        and not ({"accel", "stress_rate"} <= set(term.names))  # σ̇ holds the impulse too
        for term in law.terms
    )


def integrates_steps(law: AnyLaw, stage: Stage) -> bool:
    """Whether a step in the rate or the stress moves the law's unknowns, and can be followed."""
    if stage.inertia is not None:
        return False
    if isinstance(law, Assembly):
        return stage.control == "stress" and not law.is_viscous
    return stage.control == "stress" or can_step(law)


def systems_for(law: AnyLaw, stage: Stage) -> Kinds:
    """How the law may be solved. With traced coefficients on γ̈, which may be zero, in two ways."""
    if stage.inertia is not None:
        return (AssemblyWithInertia if isinstance(law, Assembly) else LawWithInertia,)
    if isinstance(law, Assembly):
        return (AssemblyUnderStrain if stage.control == "strain" else AssemblyUnderStress,)
    if stage.control == "strain":
        return (StrainControl,)
    holds_accel = _holds_accel(law)
    if not isinstance(holds_accel, Tracer) and not holds_accel:
        return (RateFromStress,)
    if not all(term.is_linear_in("accel") for term in law.terms):
        raise InputError(
            "The law is not linear in accel, so it cannot be solved under imposed stress. Impose"
            " the strain instead."
        )
    return (
        (RateFromStress, AccelFromStress) if isinstance(holds_accel, Tracer) else (AccelFromStress,)
    )


def on_system[T](
    kinds: Any,
    law: AnyLaw,
    origin: Scalar,
    flow: Array,
    inertia: Scalar | None,
    function: Callable[[System], T],
) -> T:
    """`function` of whichever of `systems_for` the law's coefficients call for."""
    motor = () if inertia is None else (inertia,)
    if isinstance(law, Assembly):
        return function(kinds[0](law, origin, flow, *motor))
    branches = [lambda law, kind=kind: function(kind(law, origin, *motor)) for kind in kinds]
    return jax.lax.switch(jnp.asarray(_holds_accel(law), int), branches, law)


def _holds_accel(law: Law) -> Any:
    pairs = enumerate(zip(law.equations, law.terms, strict=True))
    found = [i for i, (name, term) in pairs if name == "stress" and "accel" in term.names]
    xp = namespace(law.coefficients)
    return bool(found) and xp.any(xp.asarray(law.coefficients)[np.array(found)] != 0)
