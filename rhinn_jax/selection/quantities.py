"""What a rheologist quotes of a law: its zero-shear viscosity, yield stress and mean time."""

from collections.abc import Iterator

import numpy as np

from ..law import Assembly
from ..rheometer import Grid, Protocol
from ..rheometer.grid import solver_for
from ..rheometer.protocol import steady_flow
from .choice import Choice
from .estimates import AT_A_BOUND, positive
from .result import Estimate
from .scales import slowest_rate

_SLOW = np.array([1e-5, 1e-4])  # of the data's slowest rate
_LEVEL = 0.05  # how little a viscosity or a stress changes between those, if it has a limit
_NUDGE = 1e-6


def quantities(choice: Choice) -> Iterator[Estimate]:
    """Each that the law has, with its interval."""
    fit, law, scales = choice.fit, choice.template, choice.objective.space.scales
    rates = _SLOW * min(slowest_rate(choice.objective.data.experiments), scales.slowest)
    solver = solver_for(law, Grid.of([Protocol((steady_flow(rate),)) for rate in rates], law))
    solution = solver.solve(law, fit.point.directions)
    stress = np.array([x.stress[-1] for x in solver.responses(law, solution)])
    slopes = solution.sensitivity[0, -1, 0] / stress[0]
    viscosity = stress / rates
    note = AT_A_BOUND * isinstance(law, Assembly) * bool(_slowest_is_bounded(choice))
    if stress[0] > 0 and abs(viscosity[1] / viscosity[0] - 1) < _LEVEL:
        yield positive(fit, "zero_shear_viscosity", viscosity[0], slopes, "Pa s", note)
    elif stress[0] > 0 and abs(stress[1] / stress[0] - 1) < _LEVEL:
        yield positive(fit, "yield_stress", stress[0], slopes, "Pa")
    if isinstance(law, Assembly) and fit.point.modes > 1:
        values = law.nudged(_NUDGE * fit.point.directions).parameters
        moduli, times = (
            values["modulus"],
            values["relaxation_time"] if "relaxation_time" in fit.point.logs else None,
        )
        found = {("instantaneous_modulus", "Pa"): moduli.sum(axis=1)}
        if times is not None:
            mean = (moduli * times**2).sum(axis=1) / (moduli * times).sum(axis=1)
            found["mean_relaxation_time", "s"] = mean
        for (name, unit), x in found.items():
            yield positive(
                fit, name, x[0], np.log(x[1:] / x[0]) / _NUDGE, unit, note * (unit == "s")
            )


def _slowest_is_bounded(choice: Choice) -> bool:
    """Whether a mode is as slow as a fit allows, so that the data show no end to it."""
    point = choice.fit.point
    times = getattr(point, "logs", None)
    if not isinstance(times, dict) or "relaxation_time" not in times:
        return False
    return np.exp(times["relaxation_time"].max()) > 0.99 * point.space.bounds("relaxation_time")[1]
