"""The laws that the data cannot exclude."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from ..data import by_frequency
from ..law import Law
from .artefacts import Forecasts
from .choice import Choice
from .instrument import IDEAL
from .least_squares import least_squares
from .part_coordinates import PartPoint

_MOST = 6
_SLOPE = 0.3  # the power of time that the moduli of a spectrum start to fall as
_FROZEN = 1e3  # times the data's longest time: a mode that they cannot tell from a spring
_THROUGH_OTHER_INSTRUMENTS = 2


def plausible(chosen: Choice, others: Sequence[Choice]) -> list[Choice]:
    """The physical laws, from any of the searches, that score nearly as well as the chosen.

    Each search and each instrument gets a place before the chosen law's own neighbours do.
    """
    policy = chosen.policy
    margin = policy.plausible_with_misfit if chosen.errors.misfit else policy.plausible
    bar, near = chosen.fit.score + margin, []
    found = [*_other_spectra(chosen, others), *_through_other_instruments(chosen, bar)]
    for other in (chosen, *(x.under(chosen.errors) for x in others)):
        if other.fit.score < bar:
            found.append(other)
            # Scores within one search are under one error model.
            leader = other.search.fits.get(other.fit.point.form, other.fit)
            own = leader.score + min(margin, bar - other.fit.score)
            fits = takewhile(lambda fit, own=own: fit.score < own, other.search.ranked())
            near += [
                Choice.of(other.search, x)
                for x in islice(filter(other.search.passes, fits), 2 * _MOST)
            ]
    distinct = {_identity(chosen): chosen}
    for rival in (*found, *near):
        distinct.setdefault(_identity(rival), rival)
    return [*distinct.values()][1 : 1 + _MOST]


def _other_spectra(chosen: Choice, others: Sequence[Choice]) -> Iterator[Choice]:
    """A broad liquid and two solids, if a linear law has about all the numbers that cycles fix.

    Matching the data was then no test of it, so its brevity is no evidence against them. The
    spectra that match a few moduli lie between the fewest modes and a spring beside a dashpot.
    """
    tests, point = chosen.objective.data.experiments, chosen.fit.point
    spare = 2 * len(by_frequency(tests)) - chosen.size - chosen.objective.artefacts.size
    parts = next((x for x in (chosen, *others) if isinstance(x.fit.point, PartPoint)), None)
    cycles = all(getattr(x, "start", None) == "cycle" for x in tests)
    if point.nonlinear_size or spare > 1 or not (parts and cycles):
        return
    space, scales = parts.fit.point.space, parts.objective.space.scales
    shortest, longest = 1 / scales.fastest, 1 / scales.slowest
    for names, times in (
        ({"Maxwell"}, np.geomspace(0.03 * shortest, 30 * longest, 6)),
        ({"Maxwell", "solvent"}, np.array([1 / scales.omega, _FROZEN * longest])),
        ({"Maxwell"}, np.array([shortest / 2, 2 * longest, _FROZEN * longest])),
    ):
        moduli = scales.modulus / times.size * np.minimum(times * scales.omega, 30) ** -_SLOPE
        logs = {"modulus": np.log(moduli), "relaxation_time": np.log(times)}
        start = PartPoint.of(space, frozenset(names), logs)
        fit = least_squares(parts.objective, start, tolerance=0.3)
        if fit.chi2 < parts.fit.chi2 + chosen.policy.plausible:
            yield replace(parts, fit=fit, unpolished=None)


def _through_other_instruments(chosen: Choice, bar: float) -> Iterator[Choice]:
    """A shorter law with one more artefact, or a longer one with none."""
    search, artefacts = chosen.search, chosen.objective.artefacts
    if chosen.misfit > chosen.policy.artefact_misfit:
        return
    fits = [x for x in search.representatives(chosen.size) if x.point.form.size != chosen.size]
    forecasts = Forecasts(chosen.objective, fits)
    found = [x for x in forecasts.extensions(artefacts) if x.fit.point.form.size < chosen.size]
    found += forecasts.through(IDEAL) if artefacts.size else []
    best = sorted((x for x in found if x.score < bar), key=lambda x: x.score)
    for _, _, fit, objective in best[:_THROUGH_OTHER_INSTRUMENTS]:
        refit = least_squares(objective, fit.point, fit.guess, steps=8)
        if refit.score < bar and search.passes(refit):
            yield Choice(search, objective, refit)


def _identity(choice: Choice) -> object:
    """What two forms of one law have in common."""
    law = choice.law
    return (law.equations, law.terms) if isinstance(law, Law) else choice.fit.point.form
