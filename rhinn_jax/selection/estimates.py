"""A fit's numbers with their intervals."""

from collections.abc import Iterator

import numpy as np

from ..law.assembly import quantity
from ..law.families import unit_of
from .coordinates import TermPoint
from .least_squares import FitResult, covariance
from .part_coordinates import PartPoint
from .result import Estimate

_Z95 = 1.96
_NUDGE = 1e-6
_UNBOUNDED = 30.0  # e-folds, which keeps the ends of an interval finite
_LOOSEST = 1.5  # e-folds; the standard deviation of a logarithm that the data leave free
AT_A_BOUND, FIXED, HELD = "at a bound", "fixed by the model", "held, to set the state's scale"
GIVEN = "fixed"


def estimates(fit: FitResult) -> tuple[tuple[Estimate, ...], tuple[Estimate, ...]]:
    """A free law's coefficients, and the parameters of its family, its terms or an assembly."""
    if isinstance(fit.point, PartPoint):
        return (), tuple(_of_an_assembly(fit, fit.point))
    point: TermPoint = fit.point
    space, law, directions = point.space, point.law, point.directions
    widths, coefficients = _half_widths(fit, directions), []
    notes = dict(zip(point.form.free, _notes(fit)[point.logs.size :], strict=True))
    for (equation, term, c), unit in zip(law.entries(), law.coefficient_dimensions(), strict=True):
        index = space.index(equation, term.text)
        unmoved = "" if directions[index].any() else FIXED if point.form.family else HELD
        note = notes.get(index, unmoved)
        width = np.inf if note == HELD else widths[index]
        coefficients.append(Estimate(term.text, c, c - width, c + width, str(unit or ""), note))
    if point.form.classical:
        return tuple(coefficients), tuple(_of_a_family(fit, point))
    return tuple(coefficients), tuple(
        positive(fit, name, x, directions[i] / x, space.parameter_unit(name), notes.get(i, ""))
        for i, name in enumerate(space.parameters, space.count)
        if name in law.parameters
        for x in [point.theta[i]]
    )


def _notes(fit: FitResult) -> list[str]:
    """For each coordinate."""
    low, high, _ = fit.point.room
    return np.select([low == high, fit.at_bounds], [GIVEN, AT_A_BOUND], "").tolist()


def _half_widths(fit: FitResult, slopes: np.ndarray) -> list[float]:
    """Of the intervals of quantities with these derivatives along the fit's coordinates."""
    variance = np.sum(slopes @ covariance(fit.gram) * slopes, axis=1)
    return (_Z95 * np.sqrt(np.abs(variance))).tolist()


def positive(
    fit: FitResult, name: str, value: float, slopes: np.ndarray, unit: str, note: str = ""
) -> Estimate:
    """The estimate of a quantity whose logarithm has those slopes along the fit's coordinates."""
    value, factor = float(value), float(np.exp(min(*_half_widths(fit, slopes[None]), _UNBOUNDED)))
    return Estimate(name, value, value / factor, value * factor, unit, note)


def linear(fit: FitResult, name: str, value: float, slopes: np.ndarray, unit: str) -> Estimate:
    """The estimate of a quantity of either sign, which has those slopes itself."""
    (width,) = _half_widths(fit, slopes[None])
    return Estimate(name, value, value - width, value + width, unit)


def axes_of(fit: FitResult) -> np.ndarray:
    """Coordinate × axis: one standard deviation along each of some independent axes."""
    variances = covariance(fit.gram + np.diag(fit.point.room.logarithmic / _LOOSEST**2))
    sizes = np.sqrt(np.diag(variances))
    values, vectors = np.linalg.eigh(variances / np.outer(sizes, sizes))
    return sizes[:, None] * vectors * np.sqrt(values.clip(0))


def _of_a_family(fit: FitResult, point: TermPoint) -> Iterator[Estimate]:
    def logs_at(nudge: np.ndarray | float) -> np.ndarray:
        return np.log([*point.family_values(nudge).values()])

    slopes = [(logs_at(x) - logs_at(0.0)) / _NUDGE for x in _NUDGE * np.eye(point.logs.size)]
    rows = zip(point.family_values().items(), np.transpose(slopes), _notes(fit), strict=True)
    for (name, x), slope, note in rows:
        yield positive(fit, name, x, slope, unit_of(name), note)


def _of_an_assembly(fit: FitResult, point: PartPoint) -> Iterator[Estimate]:
    """A parameter that differs between the modes has each mode's number after its name."""
    notes = iter(_notes(fit))
    for name, logs in point.logs.items():
        own, (_, unit, least, most) = [next(notes) for _ in logs], quantity(name)
        values = np.broadcast_to(point.law.parameters[name], point.order.size)
        for number, mode in enumerate(point.order if logs.size > 1 else point.order[:1], 1):
            note = "" if name in point.tilted else own[mode if logs.size > 1 else 0]
            label = f"{name}_{number}" if logs.size > 1 else name
            slopes = point.log_values[name][mode, 1:]
            x = positive(fit, label, values[number - 1], slopes, unit, note)
            yield x._replace(low=max(x.low, least), high=min(x.high, most))
