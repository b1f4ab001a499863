"""The verbs of this layer: select a law, fit a given one, or assess it as it stands."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..data import Experiment, require_trainable
from ..errors import NoLawFound
from ..law import RICH_LIBRARY, Law, Library, Term
from ..law.families import ONE_EQUATION, Family
from ..law.law import Recipe
from ..rheometer import predict_all
from .choice import Choice, choose
from .coordinates import point_of
from .dataset import Dataset
from .evidence import Errors
from .host import on_host
from .kinds import require_state_count
from .least_squares import least_squares
from .objective import Objective
from .policy import DEFAULT_POLICY, Policy
from .proposals import Derivatives, by_regression, smoothed_derivatives
from .result import Candidate, Rival, Selection, Verdict, Waveform
from .scales import Scales
from .search import Search
from .space import Space
from .states import add_states, beats, leaves_structure
from .summary import candidate, grid_waveforms, summarise, waveforms
from .validation import unexplained
from .verdict import coverage_gaps, judge, plausible

_GRID_ERROR = 0.01  # about the most, for a stiff law with a yield threshold
_REFINABLE = 64  # lanes
_LAST_CHANCES = 4  # laws that are tried in turn if the adaptive integrator fails on one


@on_host
def select(
    experiments: Sequence[Experiment],
    library: Library = RICH_LIBRARY,
    *,
    features: Iterable[Derivatives] = (),
    states: int | None = None,
    policy: Policy = DEFAULT_POLICY,
    progress: Callable[[str], None] = lambda _: None,
) -> Selection:
    """Search for the law that the experiments support best, by simulation.

    Args:
        library: The terms that may join the equation for stress.
        features: Estimates of the derivatives, from which the first laws are proposed. They are
            read after the classical models are fitted, so they may still be in the making. If
            there are none, they come from the smoothed data.
        states: How many hidden states the law has. By default the data decide.
        policy: The penalties and thresholds.
        progress: Called with a description of each stage.

    Returns:
        The chosen law, which passes every physical check, with its rivals and the verdict.

    Raises:
        NoLawFound: If no physical law explains the response.
    """
    require_state_count(states)
    progress("Fitting the classical models")
    terms = set(library.terms)
    families = [
        family
        for family in ONE_EQUATION
        if terms >= set(RICH_LIBRARY.terms) or terms >= set(map(Term, family.example.terms))
    ]
    search = _new_search(experiments, library, [family.example for family in families], policy)
    search.add_families(families)
    for table in [*features] or [smoothed_derivatives(experiments)]:
        search.add(by_regression(search.objective.space, table))
    progress("Searching over terms")
    search.explore()
    if (single := choose(search)) is None:
        raise NoLawFound("No law made of the library's terms is stable and passive on these data.")
    single = _confirmed_on_a_finer_grid(single)
    choices = [single]
    if states != 0 and _unexplained(single) < policy.hopeless:
        choices = add_states(single, library, states, progress)
    if (left := max(_unexplained(choices[0]), choices[0].left_out or 0)) > policy.unexplained:
        raise NoLawFound(
            f"The best law leaves {left:.0%} of the variation in the response unexplained: it is"
            " noise, is steady, or does not follow what was imposed. Check the columns and their"
            " signs, or add an oscillation."
        )
    progress("Predicting each experiment")
    chosen, predicted = _first_that_runs(choices[0])
    progress("Weighing the rivals")
    result = _weighed(chosen, choices[1:], single, predicted)
    if states and not (len(chosen.law.states) == states and beats(chosen, single)):
        doubt = f"The data do not call for as many hidden states as the {states} asked for."
        reasons = (*result.verdict.reasons, doubt)
        result = replace(result, verdict=result.verdict._replace(reasons=reasons))
    if chosen.law.states:
        result = replace(
            result, without_states=_weighed(single, [], single, grid_waveforms(single))
        )
    return result


def _new_search(
    experiments: Sequence[Experiment], library: Library, reserved: Sequence[Recipe], policy: Policy
) -> Search:
    require_trainable(experiments)
    space = Space(library, Scales.of(experiments), policy, reserved=reserved)
    data = Dataset(experiments, space.template, policy)
    return Search(Objective(space, data, Errors.first_guess(data.records)))


def _unexplained(choice: Choice) -> float:
    return unexplained(choice.objective.records, choice.fit.response)


def _confirmed_on_a_finer_grid(choice: Choice) -> Choice:
    """Check that a close fit owes no term to the error of the grid."""
    close = (
        choice.errors.misfit < _GRID_ERROR and choice.objective.data.grid.chain.size <= _REFINABLE
    )
    if not close or not (choice.fit.point.form.free or choice.errors.misfit):
        return choice
    finer = choose(choice.search.on_finer_grid(4))
    return finer if finer and not leaves_structure(finer) else choice


def _first_that_runs(choice: Choice) -> tuple[Choice, tuple[Waveform, ...]]:
    """The choice or the next in its search that `predict` can integrate, with what it gives.

    Fixed steps can pass over a singularity that the adaptive integrator stops at.
    """
    for _ in range(_LAST_CHANCES):
        found = compare(choice.law, choice.objective.data.experiments)
        if all(waveform.response.ok for waveform in found):
            return choice, found
        choice.search.reject(choice.law)
        if (following := choose(choice.search)) is None:
            break
        choice = following
    raise NoLawFound("The laws that fit best are singular somewhere along these experiments.")


def _weighed(
    chosen: Choice, others: Sequence[Choice], single: Choice, predicted: Sequence[Waveform]
) -> Selection:
    """The chosen law beside its rivals, the best of each size and the classical models."""
    rivals = plausible(chosen, others)
    verdict, apart = judge(chosen, rivals)
    searches = {id(x.search): x.search for x in (single, *others, chosen)}.values()

    def rescored(choices: Iterable[Choice]) -> list[Choice]:
        found = (choice.under(chosen.errors, steps=0) for choice in choices)
        return sorted((x for x in found if np.isfinite(x.fit.score)), key=lambda x: x.fit.score)

    leaders = rescored(Choice.of(s, fit) for s in searches for fit in s.leaders())
    by_size = {x.fit.point.form.size: x for x in reversed(leaders)}
    classical = rescored(Choice.of(s, fit) for s in searches for fit in s.families())
    return replace(
        summarise(chosen, verdict, predicted),
        left_out_error=chosen.left_out,
        by_size=tuple(candidate(by_size[size]) for size in sorted(by_size)),
        rivals=tuple(map(Rival, map(candidate, rivals), apart)),
        classical=tuple(map(candidate, classical)),
    )


@on_host
def fit(
    model: Law | Family, experiments: Sequence[Experiment], *, policy: Policy = DEFAULT_POLICY
) -> Candidate:
    """Fit one model to all the experiments at once, by simulation.

    It minimises the squared residuals of the signal that each experiment measured, weighted by that
    experiment's noise and misfit.

    Args:
        model: A family, which is fitted from several starts, or a law, whose coefficients and
            parameters are all fitted from their present values.

    Returns:
        The fitted `law`, its `coefficients` and `parameters` with intervals, its `error`, and the
        fit's `status` and `stats`. An estimate's `note` says if it is at a bound.

    Raises:
        NoLawFound: If the model cannot be integrated over the experiments from any start.
    """
    if isinstance(model, Family):
        library = Library([], **dict(RICH_LIBRARY.ranges))
        search = _new_search(experiments, library, [model.example], policy)
        search.add_families([model], spread=8)
    else:
        search = _new_search(experiments, Library([]), [model.recipe()], policy)
        search.attempt(point_of(search.objective.space, model.recipe()), steps=60)
    if not search.fits:
        raise NoLawFound("The model cannot be integrated over these experiments.")
    first = Choice.of(search, search.ranked()[0])
    return candidate(first.under(Errors.of(search.objective.records, first.fit.response), steps=30))


@on_host
def assess(
    law: Law, experiments: Sequence[Experiment], *, policy: Policy = DEFAULT_POLICY
) -> Selection:
    """The errors, intervals and physical checks of a law, which is left as it is.

    Raises:
        NoLawFound: If the law cannot be integrated over the experiments.
    """
    if not law.recipe().terms:
        raise NoLawFound("No term is left in the equation for stress.")
    search = _new_search(experiments, Library([]), [law.recipe()], policy)
    objective = search.objective
    first = least_squares(objective, point_of(objective.space, law.recipe()), steps=0)
    if not first.ok:
        raise NoLawFound(f"This law cannot be integrated over the experiments: {law}")
    choice = Choice.of(search, first).under(Errors.of(objective.records, first.response), steps=0)
    gaps = coverage_gaps(objective.space.scales, policy)
    verdict = Verdict(("It was not compared with rival laws.", *gaps), ())
    return summarise(choice, verdict, compare(choice.law, experiments))


@on_host
def compare(law: Law, experiments: Sequence[Experiment]) -> tuple[Waveform, ...]:
    """What `predict` gives for each experiment, with its error. After a failure that is NaN."""
    return waveforms(experiments, predict_all(law, experiments))
