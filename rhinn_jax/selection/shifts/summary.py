"""From the fits across levels to what is said of the dependence."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...data.levels import TEMPERATURE, Level
from ...law import AnyLaw, Assembly
from ...law.scaling import powers_of
from ...law.shifted import GAS_CONSTANT
from ..estimates import linear
from ..result import Estimate
from .fits import JointFit
from .ladder import excess, simplest
from .master_curve import moved_to
from .result import Isotherm, Superposition, Tried

_UNDENIABLE = 2  # times the tolerance: an excess that fails superposition even if it is not tested
_UNEXPLAINED = 0.1  # a misfit beside which a failure could hide


def superposition(
    chosen: JointFit, scored: Sequence[tuple[JointFit, float]], levels: Sequence[Level]
) -> Superposition:
    """`scored` has the best fit of each form."""
    single = [x for x in scored if not x[0].form.own]
    shift = simplest(single) if chosen.form.own and single else chosen
    gain = excess(shift.error, min(x.error for x, _ in scored))
    holds = not chosen.form.own and gain < _UNDENIABLE * chosen.objective.policy.superposition
    return Superposition(
        law=chosen.point.as_printed()[0],
        chosen=_tried(chosen),
        holds=None if holds and shift.own_errors.misfit > _UNEXPLAINED else holds,
        estimates=tuple(_estimates(chosen)),
        isotherms=tuple(_isotherms(chosen, shift, levels)),
        tried=tuple(_tried(chosen if x.form == chosen.form else x) for x, _ in scored),
        shift=shift.point.as_printed()[0],
        shift_error=shift.error,
    )


def _tried(fit: JointFit) -> Tried:
    layout, left_out = fit.point.layout, fit.left_out if fit.can_be_validated else None
    return Tried(fit.form.name(layout.condition), layout.size, fit.error, left_out)


def _isotherms(chosen: JointFit, shift: JointFit, levels: Sequence[Level]) -> Iterator[Isotherm]:
    law = shift.point.template
    for index, ((value, tests), part) in enumerate(zip(levels, shift.objective.parts, strict=True)):
        own = law.at(value)
        slower = (powers_of(own)[1] * own.numbers())[..., None]
        residuals = part.residuals(own, slower, shift.fit.guess[index])
        step = np.linalg.lstsq(np.nan_to_num(residuals.jacobian), -np.nan_to_num(residuals.value))
        time, modulus = map(float, law.factors(value))
        yield Isotherm(
            value,
            time,
            modulus,
            time * math.exp(np.clip(step[0][0], -3, 3)),
            float(chosen.errors[index]),
            float(chosen.left_out_errors[index]) if chosen.can_be_validated else None,
            tuple(moved_to(law.condition.reference, tests, law)),
        )


def _estimates(chosen: JointFit) -> Iterator[Estimate]:
    """Slopes are those of a logarithm at the reference. With temperature they are energies."""
    (law, directions), fit, form = chosen.point.as_printed(), chosen.fit, chosen.form
    condition, values, changes = law.condition, law.dependence, directions.dependence
    kind, unit, factor = "exponent" if condition.logarithmic else "slope", "1", 1.0
    if is_thermal := condition.name == TEMPERATURE:
        kind, unit = "activation_energy", "J/mol"
        factor = -GAS_CONSTANT / condition.usual_curvature**2

    def slope(name: str, value: np.ndarray, along: np.ndarray) -> Estimate:
        return linear(fit, name, factor * float(value), factor * along, unit)

    if form.own:
        pascal, second = powers_of(law.law)
        total = second * values.time + pascal * values.modulus + values.slopes
        along = np.multiply.outer(second, changes.time) + changes.slopes
        along += np.multiply.outer(pascal, changes.modulus)
        fitted = changes.slopes.any(axis=-1)
        for name, place in _names(law.law):
            if fitted[place]:
                yield slope(f"{kind} of {name}", total[place], along[place])
    elif form.time:
        yield slope(kind if is_thermal else f"time_{kind}", values.time, changes.time)
    if form.modulus and form.own in ("", "times"):
        yield slope(f"modulus_{kind}", values.modulus, changes.modulus)
    curvature = float(values.curvature)
    if form.curved and not (is_thermal and curvature):
        yield linear(fit, "curvature", curvature, changes.curvature, "1")
    elif form.curved:
        if not form.own:
            c1, relative = -values.time / curvature / math.log(10), changes.time / values.time
            yield linear(
                fit, "wlf_c1", float(c1), c1 * (relative - changes.curvature / curvature), "1"
            )
        yield linear(fit, "wlf_c2", 1 / curvature, -changes.curvature / curvature**2, "K")


def _names(law: AnyLaw) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each number's name, as its own estimate has it, and its place in `law.numbers()`."""
    if not isinstance(law, Assembly):
        pairs = zip(law.equations, law.terms, strict=True)
        terms = (f"{name}: " * (name != "stress") + term.text for name, term in pairs)
        yield from ((name, (i,)) for i, name in enumerate([*terms, *sorted(law.parameters)]))
        return
    for row, (name, x) in enumerate(sorted(law.parameters.items())):
        for mode in range(np.size(x)):
            yield name + f"_{mode + 1}" * (np.size(x) > 1), (row, mode)
