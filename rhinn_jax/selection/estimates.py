"""A fit's numbers with their intervals."""

import numpy as np

from ..law.families import Family, unit_of
from .choice import Choice
from .coordinates import directions_at
from .least_squares import FitResult, covariance
from .result import Estimate
from .scales import Scales
from .typical import family_values

_Z95 = 1.96
_NUDGE = 1e-6
_UNBOUNDED = 30.0  # e-folds, which keeps the ends of an interval finite
AT_A_BOUND, FIXED, HELD = "at a bound", "fixed by the model", "held, to set the state's scale"


def estimates(choice: Choice) -> tuple[tuple[Estimate, ...], tuple[Estimate, ...]]:
    """The law's coefficients, and its family's parameters or else its exponents and thresholds."""
    space, fit, law = choice.objective.space, choice.fit, choice.law
    family, free = fit.point.form
    directions = directions_at(space, fit.point)
    widths, coefficients = _half_widths(fit, directions), []
    for (equation, term, c), unit in zip(law.entries(), law.coefficient_dimensions(), strict=True):
        index = space.index(equation, term.text)
        note = "" if directions[index].any() else FIXED if family else HELD
        width = np.inf if note == HELD else widths[index]
        coefficients.append(Estimate(term.text, c, c - width, c + width, str(unit or ""), note))
    if family and not free:
        return tuple(coefficients), _family_parameters(family, fit, space.scales)
    bounded = np.array(free, int)[fit.at_bounds[fit.point.logs.size :]]
    return tuple(coefficients), tuple(
        _positive(
            name, fit.theta[i], widths[i] / fit.theta[i], space.parameter_unit(name), i in bounded
        )
        for i, name in enumerate(space.parameters, space.count)
        if name in law.parameters
    )


def _half_widths(fit: FitResult, slopes: np.ndarray) -> list[float]:
    """Of the intervals of quantities with these derivatives along the fit's coordinates."""
    variance = np.sum(slopes @ covariance(fit.gram) * slopes, axis=1)
    return (_Z95 * np.sqrt(np.abs(variance))).tolist()


def _positive(name: str, value: float, log_width: float, unit: str, bounded: bool) -> Estimate:
    value, factor = float(value), float(np.exp(min(log_width, _UNBOUNDED)))
    return Estimate(name, value, value / factor, value * factor, unit, AT_A_BOUND * bool(bounded))


def _family_parameters(family: Family, fit: FitResult, scales: Scales) -> tuple[Estimate, ...]:
    def logs_at(nudge: np.ndarray | float) -> np.ndarray:
        return np.log([*family_values(family, fit.point.logs + nudge, scales).values()])

    slopes = [(logs_at(x) - logs_at(0.0)) / _NUDGE for x in _NUDGE * np.eye(fit.point.logs.size)]
    widths = _half_widths(fit, np.transpose(slopes))
    values = family_values(family, fit.point.logs, scales).items()
    rows = zip(values, widths, fit.at_bounds, strict=True)
    return tuple(_positive(k, x, width, unit_of(k), bounded) for (k, x), width, bounded in rows)
