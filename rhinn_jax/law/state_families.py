"""Classical models with state that a rheometer does not record."""

from functools import partial
from typing import Any

from .families import Family
from .law import Recipe

BACK_EXCESS = "max(abs(stress - back) - yield_stress, 0)"
BACK_YIELDING = f"sign(stress - back)*{BACK_EXCESS}"
SOFTENED_YIELDING = "sign(stress)*max(abs(stress) - yield_stress*(1 - broken), 0)"


def _in_pascal(terms: dict[str, Any]) -> dict[str, Any]:
    return {"terms": terms, "unit": "Pa"}


def _modes(*modes: tuple[Any, Any], solvent_viscosity: Any) -> Recipe:
    """Maxwell modes in parallel. Each but the first is a state, and stress is their sum."""
    first = 1 / modes[0][1]
    terms = {"rate": sum(modulus for modulus, _ in modes) + solvent_viscosity * first}
    terms |= {"stress": -first, "accel": solvent_viscosity}
    states = {}
    for name, (modulus, time) in zip(("mode", "mode_2"), modes[1:], strict=False):
        terms[name] = first - 1 / time
        states[name] = _in_pascal({"rate": modulus, name: -1 / time})
    return Recipe(terms, None, states)


def _two_modes(
    modulus_1: Any,
    relaxation_time_1: Any,
    modulus_2: Any,
    relaxation_time_2: Any,
    solvent_viscosity: Any,
) -> Recipe:
    modes = (modulus_1, relaxation_time_1), (modulus_2, relaxation_time_2)
    return _modes(*modes, solvent_viscosity=solvent_viscosity)


def _three_modes(
    modulus_1: Any,
    relaxation_time_1: Any,
    modulus_2: Any,
    relaxation_time_2: Any,
    modulus_3: Any,
    relaxation_time_3: Any,
    solvent_viscosity: Any,
) -> Recipe:
    modes = (modulus_1, relaxation_time_1), (modulus_2, relaxation_time_2)
    return _modes(*modes, (modulus_3, relaxation_time_3), solvent_viscosity=solvent_viscosity)


def _structure(recovery_time: Any, breakdown_strain: Any) -> dict[str, dict[str, Any]]:
    terms = {"(1 - broken)*abs(rate)": 1 / breakdown_strain, "broken": -1 / recovery_time}
    return {"broken": {"terms": terms, "unit": "1"}}


def _thixotropic_maxwell(
    modulus: Any,
    relaxation_time_2: Any,
    relaxation_time_1: Any,
    recovery_time: Any,
    breakdown_strain: Any,
) -> Recipe:
    """The second relaxation time is the intact material's, and the first the broken one's."""
    intact, broken = 1 / relaxation_time_2, 1 / relaxation_time_1
    terms = {"rate": modulus, "stress": -intact, "stress*broken": intact - broken}
    return Recipe(terms, None, _structure(recovery_time, breakdown_strain))


def _thixotropic_saramito(
    modulus: Any, yield_stress: Any, viscosity: Any, recovery_time: Any, breakdown_strain: Any
) -> Recipe:
    terms = {"rate": modulus, SOFTENED_YIELDING: -modulus / viscosity}
    return Recipe(
        terms, {"yield_stress": yield_stress}, _structure(recovery_time, breakdown_strain)
    )


def _kinematic_hardening(
    modulus: Any, yield_stress: Any, viscosity: Any, hardening_modulus: Any, hardening_strain: Any
) -> Recipe:
    """The back stress saturates at the hardening modulus times the hardening strain."""
    back = {
        BACK_YIELDING: hardening_modulus / viscosity,
        f"back*{BACK_EXCESS}": -1 / (hardening_strain * viscosity),
    }
    terms = {"rate": modulus, BACK_YIELDING: -modulus / viscosity}
    return Recipe(terms, {"yield_stress": yield_stress}, {"back": _in_pascal(back)})


def _phan_thien_tanner(
    modulus: Any, relaxation_time: Any, extensibility: Any, solvent_viscosity: Any
) -> Recipe:
    relax, eta = 1 / relaxation_time, solvent_viscosity
    drag = extensibility * relax / modulus
    terms = {"rate": modulus + eta * relax, "stress": -relax, "accel": eta}
    terms |= {"stress*normal_xx": -drag, "rate*normal_xx": eta * drag}
    xx = {"stress*rate": 2.0, "rate**2": -2 * eta, "normal_xx": -relax, "normal_xx**2": -drag}
    return Recipe(terms, None, {"normal_xx": _in_pascal(xx)})


def _giesekus(modulus: Any, relaxation_time: Any, mobility: Any, solvent_viscosity: Any) -> Recipe:
    """Phan-Thien-Tanner's terms, with a second normal stress and drag from the shear stress."""
    eta, drag = solvent_viscosity, mobility / (modulus * relaxation_time)
    sides = _phan_thien_tanner(modulus, relaxation_time, mobility, eta).sides()
    shear = {"stress**2": -drag, "stress*rate": 2 * eta * drag, "rate**2": -(eta**2) * drag}
    xx = sides["normal_xx"] | {
        term: c + sides["normal_xx"].get(term, 0) for term, c in shear.items()
    }
    yy = shear | {"normal_yy": -1 / relaxation_time, "normal_yy**2": -drag}
    terms = sides["stress"] | {"rate*normal_yy": 1 + eta * drag, "stress*normal_yy": -drag}
    return Recipe(terms, None, {"normal_xx": _in_pascal(xx), "normal_yy": _in_pascal(yy)})


def _without_and_with_solvent(name: str, recipe: Any) -> tuple[Family, Family]:
    plain = partial(recipe, solvent_viscosity=0.0)
    return Family(name, plain), Family(f"{name} with solvent", recipe)


TWO_MODES, TWO_MODES_SOLVENT = _without_and_with_solvent("Two Maxwell modes", _two_modes)
THREE_MODES, THREE_MODES_SOLVENT = _without_and_with_solvent("Three Maxwell modes", _three_modes)
PTT, PTT_SOLVENT = _without_and_with_solvent("Phan-Thien-Tanner", _phan_thien_tanner)
GIESEKUS, GIESEKUS_SOLVENT = _without_and_with_solvent("Giesekus", _giesekus)
THIXOTROPIC_MAXWELL = Family("Thixotropic Maxwell", _thixotropic_maxwell)
THIXOTROPIC_SARAMITO = Family("Thixotropic Saramito", _thixotropic_saramito)
KINEMATIC_HARDENING = Family("Kinematic hardening", _kinematic_hardening)

WITH_STATES = (
    *(TWO_MODES, TWO_MODES_SOLVENT, THREE_MODES, THREE_MODES_SOLVENT),
    *(PTT, PTT_SOLVENT, GIESEKUS, GIESEKUS_SOLVENT),
    *(THIXOTROPIC_MAXWELL, THIXOTROPIC_SARAMITO, KINEMATIC_HARDENING),
)
