"""`select` and `fit` for tests at several levels of a condition."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import jax
import numpy as np

from ...data import LabTest
from ...data.levels import Level
from ...errors import NoLawFound
from ...law import RICH_LIBRARY, Law, Library
from ...rheometer import Band
from ...rheometer.shifted_band import ShiftedBand
from ..checks import inspect
from ..choice import Choice
from ..competition import Progress, Standings, compete
from ..estimates import axes_of
from ..given import Model, fitted
from ..host import on_host
from ..least_squares import least_squares
from ..limits import limits_of
from ..part_starts import frequency_sweeps
from ..policy import Policy
from ..result import Selection
from ..scales import Scales
from ..summary import grid_comparisons, mean_error, summarise
from ..validation import unexplained
from ..verbs import compare, weighed
from ..verdict import judge
from .fits import JointFit
from .ladder import best_of_each_form, simplest
from .result import Superposition
from .search import SearchAcross, linear_sweeps
from .summary import superposition

_POLISH = {"steps": 30, "tolerance": 1e-3}


@on_host
def select_across(
    levels: Sequence[Level],
    condition: str,
    library: Library,
    *,
    states: int | None,
    tensor: bool,
    policy: Policy,
    progress: Progress,
) -> tuple[Selection, Superposition]:
    """Search for one law that holds at every level, and for the simplest dependence.

    Args:
        levels: Two or more, in order, with the tests at each.
        condition: Its name. The other arguments are those of `select`.

    Returns:
        What `select` says of the law at the reference, and how it depends on the condition.

    Raises:
        NoLawFound: If no physical law explains the response.
    """
    tensor = tensor or any(x.needs_tensor for level in levels for x in level.tests)

    def searcher(tests: Sequence[LabTest], policy: Policy, only_parts: bool) -> Standings:
        return compete(tests, library, (), states, tensor or only_parts, policy, progress)

    searched = levels
    is_spectrum = all(len(frequency_sweeps(tests)) == len(tests) for _, tests in levels)
    if is_spectrum and states is None and set(library.terms) >= set(RICH_LIBRARY.terms):
        searched = linear_sweeps(levels)  # a spectrum has no use for their amplitudes
    (search := SearchAcross(searched, condition, searcher, policy, progress)).explore()
    progress("Weighing the rivals, and predicting each experiment")
    while search.fits:
        best = simplest(scored := best_of_each_form(search.fits))
        if (left := unexplained(best.objective.records, best.fit.response)) > policy.unexplained:
            raise NoLawFound(
                f"The best law leaves {left:.0%} of the response unexplained. Check the columns, or"
                f" pick the tests at one {search.condition.label} with --only."
            )
        for chosen in (_polished(best), best):
            if _is_physical(chosen):
                return _concluded(search, levels, chosen, scored, has_rivals=not chosen.form.own)
        search.fits.remove(best)
    raise NoLawFound("No law that was tried is stable and passive over all of these tests.")


@on_host
def fit_across(
    model: Model,
    levels: Sequence[Level],
    condition: str,
    *,
    fix: Mapping[str, float] | None,
    bounds: Mapping[str, tuple[float, float]] | None,
    modes: int | None,
    policy: Policy,
) -> tuple[Selection, Superposition]:
    """As `select_across`, for the model and the limits of `fit`. Those hold at the reference."""
    limits = limits_of(fix, bounds)

    def searcher(tests: Sequence[LabTest], policy: Policy, _: bool) -> Standings:
        return Standings([fitted(model, tests, limits, modes, policy)], None)

    (search := SearchAcross(levels, condition, searcher, policy, lambda _: None)).explore()
    if not search.fits:
        raise NoLawFound("The model cannot be integrated over these experiments.")
    scored = best_of_each_form(search.fits)
    return _concluded(search, levels, _polished(simplest(scored)), scored, has_rivals=False)


def _polished(fit: JointFit) -> JointFit:
    polished = fit.under(fit.own_errors, **_POLISH)
    return polished if polished.fit.ok else fit


def _is_physical(fit: JointFit) -> bool:
    """A shift changes no check. Free terms with their own slopes are checked at both ends too."""
    shifted, laws = fit.point.template, [fit.point.base.template]
    if fit.form.own and isinstance(shifted.law, Law):
        own = replace(shifted.dependence, time=np.zeros(()), modulus=np.zeros(()))
        laws += map(replace(shifted, dependence=own).at, shifted.condition.measured or ())
    return all(inspect(fit.objective.space, x, fit.fit.trajectory, False).passed for x in laws)


def _concluded(
    search: SearchAcross,
    levels: Sequence[Level],
    chosen: JointFit,
    scored: Sequence[tuple[JointFit, float]],
    has_rivals: bool,
) -> tuple[Selection, Superposition]:
    """The verdict on the law at the reference, with its errors and its band at every level."""
    found, policy = superposition(chosen, scored, levels), search.policy
    (first, *others), single = search.standings[chosen.objective.space]
    choice = _at_the_reference(chosen, first)
    if has_rivals:
        others += [single] if single and all(single is not x for x in (first, *others)) else []
        selection = weighed(choice, others, lambda: grid_comparisons(choice))
    else:
        selection = summarise(choice, judge(choice, None), grid_comparisons(choice))

    comparisons = compare(found.law, [x for level in levels for x in level.tests])
    layout, misfit = chosen.point.layout, chosen.own_errors.misfit
    candidate = replace(
        selection.chosen,
        size=selection.chosen.size + layout.size,
        nonlinear_size=selection.chosen.nonlinear_size + layout.nonlinear_size,
        error=mean_error(comparisons),
    )
    least = (found.chosen.left_out_error or chosen.error) * bool(misfit)
    trust = (x._replace(error=x.error and max(x.error, least)) for x in selection.verdict.trust)
    expected = selection.verdict.expected_error
    expected = expected and max(expected, least)
    selection = replace(
        selection,
        chosen=candidate,
        verdict=selection.verdict._replace(trust=tuple(trust), expected_error=expected),
        band=_band(chosen, selection.band, least),
        covered=Scales.of([x for level in found.isotherms for x in level.shifted]),
        comparisons=comparisons,
        misfit=misfit,
    )
    name, doubts = search.condition.label, []
    if not chosen.can_be_validated:
        doubts.append(f"It takes tests at a further {name} to test the law's dependence on it.")
    elif least > policy.different:
        doubts.append(f"It misses the tests at a {name} that is left out by {least:.0%}.")
    return selection.doubting(*doubts), found


def _at_the_reference(chosen: JointFit, first: Choice) -> Choice:
    """The law on the tests of its search or, if they do not superpose, at the reference."""
    search, objective, joint = first.search, first.objective, chosen.at_the_reference
    if chosen.form.own:
        search, objective = copy(search), chosen.objective.parts[chosen.objective.data.reference]
        search.objective, search.fits = objective, {}
    fit = least_squares(objective, joint.point, steps=0)
    return Choice(
        search, objective, fit._replace(gram=joint.gram, status=joint.status, stats=joint.stats)
    )


def _band(chosen: JointFit, band: Band, least: float) -> ShiftedBand:
    law, directions = chosen.point.as_printed()
    axes = axes_of(chosen.fit)
    numbers, dependence = jax.tree.map(lambda x: x @ axes, directions[:2])
    misfit = {kind: max(x, least) for kind, x in band.misfit.items()}
    rivals = tuple(x.pruned() for x in band.rivals)
    return ShiftedBand(law.law, numbers, rivals, misfit, law, dependence)  # pyright: ignore
