"""Shifting tests along the axes of time and stress, and a first shift that needs no law."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...data import LabTest, Moduli
from ...data.levels import Level, rescaled, value_of
from ...law import Condition, ShiftedLaw, assemblies

_SHIFTS = np.arange(-14, 14, 0.04)  # of ln ω, between one isotherm and the next
_LEAST_OVERLAP, _BASE_GAP = 0.15, 0.02  # of the rows; a gap that even a true overlap has
_CURVATURES = np.linspace(0, 0.8, 33)  # of the way to the pole
_ANY_LAW = assemblies.NEWTONIAN(solvent_viscosity=1.0)


def unshifted(condition: Condition) -> ShiftedLaw:
    return ShiftedLaw.of(_ANY_LAW, condition, 0.0, condition.usual_curvature)


def moved_to(value: float, tests: Sequence[LabTest], shift: ShiftedLaw) -> list[LabTest]:
    """The tests as they would be at that value, by the shift of times and stresses."""

    def factors(test: LabTest) -> tuple[float, float]:
        time, stress = shift.factors(np.array([value, value_of(test, shift.condition.name)]))
        return float(time[0] / time[1]), float(stress[0] / stress[1])

    return rescaled(tests, factors)


def master_curve(levels: Sequence[Level], shift: ShiftedLaw) -> list[LabTest]:
    return moved_to(shift.condition.reference, [x for _, tests in levels for x in tests], shift)


def by_overlap(sweeps: Sequence[Level], condition: Condition) -> ShiftedLaw:
    """The smooth shift of time nearest to those that lay each frequency sweep on the next."""
    curves = [_logarithms(tests) for _, tests in sweeps]  # pyright: ignore[reportArgumentType]
    logs = np.cumsum([0, *(_offset(*pair) for pair in pairwise(curves))])
    distance = condition.distance(np.array([x.value for x in sweeps]))
    usual, below = condition.usual_curvature, -condition.distance(np.array(condition.measured))[0]
    pole = 1 / max(below, np.ptp(distance) / 4)
    found = []
    for curvature in usual + _CURVATURES[: None if logs.size > 2 else 1] * max(pole - usual, 0):
        design = np.c_[np.ones(logs.size), distance / (1 + curvature * distance)]
        line = np.linalg.lstsq(design, logs)[0]
        found.append((np.sum((design @ line - logs) ** 2), line[1], curvature))
    return ShiftedLaw.of(_ANY_LAW, condition, *min(found)[1:])


def _logarithms(sweeps: Sequence[Moduli]) -> list[np.ndarray]:
    """For G′ and G″: (ln ω, ln G) × row, in order of frequency."""
    omega, found = np.concatenate([x.omega for x in sweeps]), []
    for signal in ("storage", "loss"):
        values = np.concatenate([x.measured.get(signal, 0 * x.omega) for x in sweeps])
        rows = np.argsort(omega)[values[np.argsort(omega)] > 0]
        found.append(np.log([omega[rows], values[rows]]))
    return found


def _offset(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """ln a of the second curves relative to the first. A longer overlap counts for more."""
    gaps = [
        np.abs(np.interp(x + _SHIFTS[:, None], *known, left=np.nan, right=np.nan) - y)
        for known, (x, y) in zip(first, second, strict=True)
        if known.size and x.size
    ]
    if not gaps:
        return 0.0
    table = np.concatenate(gaps, axis=1)
    overlap = np.isfinite(table).mean(axis=1)
    gap = np.nan_to_num(table).mean(axis=1) / overlap.clip(_LEAST_OVERLAP)
    cost = (gap + _BASE_GAP) / np.sqrt(overlap.clip(_LEAST_OVERLAP))
    return float(_SHIFTS[np.where(overlap < _LEAST_OVERLAP, np.inf, cost).argmin()]) * bool(
        overlap.any()
    )
