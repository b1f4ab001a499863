"""The frame-invariant form of an equation in shear, where that is a classical model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from . import assemblies, families, state_families
from .assembly import Assembly
from .families import Family
from .law import Law
from .notation import PYTHON
from .parts import Part

_STARTS, _SPREAD, _LARGEST_LOG = 30, 3.0, 60.0  # of the search for the parameters' logarithms
_SAME = 1e-9  # the relative difference up to which two numbers are equal
_AT_A_RATE = Part.of(
    "relaxation at a rate", "A mode relaxes at a rate, which may be zero.", relaxation="decay_rate"
)
_LINEAR_PTT = Part.of(
    "linear Phan-Thien-Tanner",
    "A stretched network lets go faster, in proportion to its stretch.",
    relaxation="(1 + extensibility*trace)/relaxation_time",
)


class TensorForm(NamedTuple):
    """An assembly whose shear stress is a classical equation's.

    Attributes:
        exact: If not, that holds only while the elastic strain is small, because the assembly's
            normal stresses count towards the stress that makes it flow.
    """

    family: str
    law: Assembly
    exact: bool

    @property
    def agreement(self) -> str:
        """How far its shear stress is the equation's, in words."""
        return "the same shear stress" + " while the elastic strain is small" * (not self.exact)


def why_only_shear(law: Law) -> str:
    """Why the law cannot go to a flow solver, and what can."""
    reason = (
        "This law is an equation for shear stress alone. A flow solver needs the whole stress"
        " tensor in any flow. Find a frame-invariant law with rhinn discover --tensor."
    )
    if form := tensor_form(law):
        reason += (
            f" Or export it with --tensor: it is the classical model {form.family!r}, whose"
            f" upper-convected form gives {form.agreement}."
        )
    return reason


def tensor_form(law: Law) -> TensorForm | None:
    """The upper-convected form of the classical model that the law's terms spell, if it has one.

    Example:
        >>> from rhinn_jax import families
        >>> form = tensor_form(families.MAXWELL(100.0, 2.0))
        >>> form.law.modes, form.exact
        (1, True)
    """
    law = law.pruned()
    for family, build in (_EXACT | _AT_SMALL_STRAIN).items():
        if parameters := _parameters_in(law, family):
            try:
                return TensorForm(family.name, build(**parameters), family in _EXACT)
            except InputError:  # not physical as a tensor law, like a mobility above 1
                return None
    return None


def _numbers(law: Law) -> dict[tuple[str, str], list[float]]:
    """Each term's coefficient and other numbers, by its equation and its text without them."""
    found: dict[tuple[str, str], list[float]] = {}
    for equation, term, coefficient in law.entries():
        numbers = [coefficient]
        blanked = replace(PYTHON, number=lambda x, numbers=numbers: numbers.append(x) or "#")
        text = blanked.term(term, law.parameter_values())
        found.setdefault((equation, text), []).extend(numbers)
    return found


def _parameters_in(law: Law, family: Family) -> dict[str, float] | None:
    """The positive parameters at which the family is this law, if there are any."""
    from scipy.optimize import least_squares

    size, wanted = len(family.parameters), _numbers(law)
    starts = np.random.default_rng(0).normal(0, _SPREAD, (_STARTS, size))
    example = _numbers(family(*np.exp(starts[0])).pruned())
    shapes = [{key: len(x) for key, x in numbers.items()} for numbers in (wanted, example)]
    if shapes[0] != shapes[1] or np.any(law.initial):
        return None

    def logarithms(numbers: dict[tuple[str, str], list[float]]) -> np.ndarray:
        """Unlike the logarithm itself, this takes zeros and either sign."""
        return np.arcsinh(1e100 * np.concatenate([numbers[key] for key in wanted]))

    def misfit(logs: np.ndarray) -> np.ndarray:
        return logarithms(_numbers(family(*np.exp(logs)))) - logarithms(wanted)

    options: Any = {"bounds": (-_LARGEST_LOG, _LARGEST_LOG), "gtol": 1e-13, "xtol": 1e-14}
    for start in starts:
        with np.errstate(all="ignore"):
            if not np.isfinite(misfit(start)).all():
                continue
            fit = least_squares(misfit, start, **options)
        if np.abs(fit.fun).max() < _SAME:
            return dict(zip(family.parameters, np.exp(fit.x).tolist(), strict=True))
    return None


def _assembled(*parts: str | Part, **parameters: Any) -> Assembly:
    return Assembly([*parts, *["solvent"] * ("solvent_viscosity" in parameters)], parameters)


def _solid(modulus: float, **solvent: float) -> Assembly:
    return _assembled(_AT_A_RATE, modulus=modulus, decay_rate=0.0, **solvent)


def _zener(modulus: float, relaxation_time: float, equilibrium_modulus: float) -> Assembly:
    rates = [1 / relaxation_time, 0.0]
    return _assembled(_AT_A_RATE, modulus=[modulus, equilibrium_modulus], decay_rate=rates)


def _modes(**parameters: Any) -> Assembly:
    for name in ("modulus", "relaxation_time"):
        parameters[name] = [parameters.pop(x) for x in sorted(parameters) if x.startswith(name)]
    return assemblies.MAXWELL(**parameters)


def _white_metzner(thinning_time: float, n: float, **maxwell: float) -> Assembly:
    factor = thinning_time / maxwell["relaxation_time"]
    return assemblies.WHITE_METZNER(thinning_factor=factor, thinning_index=n, **maxwell)


def _thixotropic_maxwell(relaxation_time_1: float, relaxation_time_2: float, **rest: float) -> Any:
    softening = relaxation_time_2 / relaxation_time_1 - 1
    parts = "Maxwell", "breakdown", "structural relaxation"
    return _assembled(*parts, relaxation_time=relaxation_time_2, softening=softening, **rest)


def _ellis(thinning_stress: float, **maxwell: float) -> Assembly:
    thinning = {"thinning_strain": thinning_stress / maxwell["modulus"], "stress_index": 2.0}
    return _assembled("Maxwell", "stress thinning", **thinning, **maxwell)


def _saramito(yield_stress: float, consistency: float, n: float, **rest: float) -> Assembly:
    limit = yield_stress / rest["modulus"]
    time = limit * (consistency / yield_stress) ** (1 / n)
    return assemblies.SARAMITO(elastic_limit=limit, relaxation_time=time, yield_index=1 / n, **rest)


_Forms = dict[Family, Callable[..., Assembly]]
_EXACT: _Forms = {
    families.NEWTONIAN: lambda viscosity: assemblies.NEWTONIAN(solvent_viscosity=viscosity),
    families.HOOKEAN: _solid,
    families.KELVIN_VOIGT: lambda modulus, viscosity: _solid(modulus, solvent_viscosity=viscosity),
    families.ZENER: _zener,
    families.MAXWELL: assemblies.MAXWELL,
    families.JEFFREYS: assemblies.MAXWELL,
    families.WHITE_METZNER: _white_metzner,
    families.WHITE_METZNER_SOLVENT: _white_metzner,
    families.DAHL: lambda **parameters: _assembled("plasticity", **parameters),
    families.DAHL_SOLVENT: lambda **parameters: _assembled("plasticity", **parameters),
    state_families.TWO_MODES: _modes,
    state_families.TWO_MODES_SOLVENT: _modes,
    state_families.THREE_MODES: _modes,
    state_families.THREE_MODES_SOLVENT: _modes,
    state_families.PTT: lambda **parameters: _assembled(_LINEAR_PTT, **parameters),
    state_families.PTT_SOLVENT: lambda **parameters: _assembled(_LINEAR_PTT, **parameters),
    state_families.GIESEKUS: assemblies.GIESEKUS,
    state_families.GIESEKUS_SOLVENT: assemblies.GIESEKUS,
    state_families.THIXOTROPIC_MAXWELL: _thixotropic_maxwell,
}
_AT_SMALL_STRAIN: _Forms = {
    families.ELLIS: _ellis,
    families.SARAMITO_2007: lambda viscosity, **rest: _saramito(consistency=viscosity, n=1, **rest),
    families.SARAMITO: _saramito,
    families.SARAMITO_SOLVENT: _saramito,
}
