"""Which of an instrument's artefacts the evidence calls for.

One run of a law, with its sensitivities, foretells its fit through any instrument. So all that is
tried here costs one simulation for each law.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .evidence import Errors
from .instrument import IDEAL, Artefacts
from .least_squares import FitResult, foreseen
from .objective import Objective


class Forecast(NamedTuple):
    """How a law would fit through an instrument."""

    score: float
    misfit: float
    fit: FitResult
    objective: Objective


class Forecasts:
    """Of some laws, under the error model of an objective."""

    def __init__(self, objective: Objective, fits: Sequence[FitResult]) -> None:
        self._objective, self._tests = objective, objective.data.experiments
        ideal = objective.through(IDEAL)
        runs = (ideal.residuals(x.point.template, x.point.directions, x.guess) for x in fits)
        self._runs = [(fit, run) for fit, run in zip(fits, runs, strict=True) if run.ok]
        self.through = cache(self._through)

    def _through(self, artefacts: Artefacts) -> list[Forecast]:
        """For each law, best first. A negative inertia would only stand in for a fast mode."""
        objective, found = self._objective.through(artefacts), []
        least_inertia = -max(x.inertia or 0 for x in self._tests)
        for fit, run in self._runs:
            chi2, response, z = foreseen(objective.shown(run), fit.point.room)
            if np.isfinite(chi2) and (objective.readings(z).inertia or 0) >= least_inertia:
                misfit = Errors.of(objective.records, objective.data.by_record(response)).misfit
                found.append(Forecast(objective.score(chi2, fit.point), misfit, fit, objective))
        return sorted(found, key=lambda x: x.score)

    def extensions(self, artefacts: Artefacts) -> list[Forecast]:
        """For each law with each further artefact, best first."""
        found = (x for more in artefacts.extensions(self._tests) for x in self.through(more))
        return sorted(found, key=lambda x: x.score)

    def called_for(self) -> Artefacts:
        """Add one artefact after another, while each is borne out and clearly cuts the misfit.

        They must explain most of it. Otherwise they would only be patching a poor law.
        """
        if not self.through(IDEAL):
            return IDEAL
        policy = self._objective.policy
        best = ideal = self.through(IDEAL)[0]
        while best.misfit:
            bar, most = best.score - policy.demand, policy.further_artefact_gain * best.misfit
            better = (x for x in self.extensions(best.objective.artefacts) if x.score < bar)
            if (found := next((x for x in better if x.misfit <= most), None)) is None:
                break
            best = found
        explains = best.misfit <= policy.artefact_gain * ideal.misfit
        return best.objective.artefacts if explains else IDEAL
