"""The verbs of this layer: select a law, fit a given one, or assess it as it stands."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..data import Experiment, require_trainable
from ..errors import NoLawFound
from ..law import RICH_LIBRARY, Law, Library, Term
from ..law.families import ONE_EQUATION, Family
from ..law.law import Recipe
from .choice import Choice, choose
from .evidence import Errors
from .fitting import Problem
from .host import on_host
from .kinds import require_state_count
from .proposals import Features, by_regression, smoothed_features
from .records import records_of
from .result import Candidate, Rival, Selection, Verdict, Waveform
from .scales import Scales
from .search import Search
from .space import Space
from .states import add_states, beats, leaves_structure
from .summary import candidate, summarise, waveforms
from .validation import unexplained
from .verdict import coverage_gaps, judge, plausible

_UNEXPLAINED = 0.6  # of the variation in stress; a law that leaves more is no law
_HOPELESS = 0.75  # likewise; no hidden state makes up for more
_GRID_ERROR = 0.01  # about the most, for a stiff law with a yield threshold
_REFINABLE = 4096  # nodes


@on_host
def select(
    experiments: Sequence[Experiment],
    library: Library = RICH_LIBRARY,
    *,
    features: Iterable[Features] = (),
    states: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Selection:
    """Search for the law that the experiments support best, by simulation.

    Args:
        features: Estimates of the derivatives, from which the first laws are proposed. They are
            read after the classical models are fitted, so they may still be in the making. If
            there are none, they come from the smoothed data.
        states: How many hidden states the law has. By default the data decide.
        progress: Called with a description of each stage.

    Raises:
        NoLawFound: If no physical law explains the stress.
    """
    require_state_count(states)
    progress("Fitting the classical models")
    terms = set(library.terms)
    families = [
        family
        for family in ONE_EQUATION
        if terms >= set(RICH_LIBRARY.terms) or terms >= set(map(Term, family.example.terms))
    ]
    search = _new_search(experiments, library, [family.example for family in families])
    space, records = search.problem.space, search.problem.records
    search.add_families(families)
    for table in [*features] or [smoothed_features(records)]:
        search.add(by_regression(space, table))
    progress("Searching over terms")
    search.explore()
    if (single := choose(search)) is None:
        raise NoLawFound("No law made of the library's terms is stable and passive on these data.")
    single = _freed_of_the_grid(single)
    chosen, others = single, []
    if states != 0 and unexplained(single.problem, single.fit) < _HOPELESS:
        chosen, *others = add_states(single, library, states, progress)
    if (left := max(unexplained(chosen.problem, chosen.fit), chosen.left_out or 0)) > _UNEXPLAINED:
        raise NoLawFound(
            f"The best law leaves {left:.0%} of the variation in stress unexplained: the stress is"
            " noise, is steady, or does not follow the strain. Check the columns and their signs,"
            " or add an oscillation."
        )
    progress("Weighing the rivals")
    result = _weighed(chosen, others, single)
    if states and not (len(chosen.law.states) == states and beats(chosen, single)):
        doubt = f"The data do not call for as many hidden states as the {states} asked for."
        reasons = (*result.verdict.reasons, doubt)
        result = replace(result, verdict=result.verdict._replace(reasons=reasons))
    if chosen is not single:
        result = replace(result, without_states=_weighed(single, [], single))
    return result


def _new_search(
    experiments: Sequence[Experiment], library: Library, reserved: Sequence[Recipe]
) -> Search:
    require_trainable(experiments)
    records = records_of(experiments, fold=True)
    space = Space(library, Scales.of(records), reserved=reserved)
    if space.parity is None:  # a term that ignores the direction of flow breaks the symmetry
        records = records_of(experiments, fold=False)
    return Search(Problem(space, records, Errors.first_guess(records)))


def _freed_of_the_grid(choice: Choice) -> Choice:
    """Check on a finer grid that a close fit owes no term to the error of the midpoint rule."""
    close = choice.errors.misfit < _GRID_ERROR and choice.problem.guess.size <= _REFINABLE
    if not close or not (choice.fit.point.form.free or choice.errors.misfit):
        return choice
    finer = choose(choice.search.on_finer_grid(4))
    return finer if finer and not leaves_structure(finer) else choice


def _weighed(chosen: Choice, others: Sequence[Choice], single: Choice) -> Selection:
    """The chosen law beside its rivals, the best of each size and the classical models."""
    rivals = plausible(chosen, others)
    verdict, apart = judge(chosen, rivals)
    searches = {id(x.search): x.search for x in (single, *others, chosen)}.values()

    def rescored(pairs: Iterable[Choice]) -> list[Candidate]:
        found = (candidate(choice.under(chosen.errors, steps=0)) for choice in pairs)
        return sorted((x for x in found if np.isfinite(x.score)), key=lambda x: x.score)

    leaders = rescored(Choice(s, s.problem, f) for s in searches for f in s.leaders())
    by_size = {x.size: x for x in reversed(leaders)}
    return replace(
        summarise(chosen, verdict),
        left_out_error=chosen.left_out,
        by_size=tuple(by_size[size] for size in sorted(by_size)),
        rivals=tuple(map(Rival, map(candidate, rivals), apart)),
        classical=tuple(rescored(Choice(s, s.problem, f) for s in searches for f in s.families())),
    )


@on_host
def fit(model: Law | Family, experiments: Sequence[Experiment]) -> Candidate:
    """Fit a family from several starts, or a law's own numbers from their present values."""
    if isinstance(model, Family):
        search = _new_search(experiments, Library([], **dict(RICH_LIBRARY.ranges)), [model.example])
        search.add_families([model], spread=8)
    else:
        search = _new_search(experiments, Library([]), [model.recipe()])
        search.attempt(search.problem.space.point_of(model.recipe()), steps=60)
    if not search.fits:
        raise NoLawFound("The model cannot be integrated over these experiments.")
    first = Choice(search, search.problem, search.ranked()[0])
    return candidate(first.under(Errors.of(search.problem.records, first.fit.stress), steps=30))


def _as_it_stands(law: Law, experiments: Sequence[Experiment]) -> Choice:
    if not law.recipe().terms:
        raise NoLawFound("No term is left in the equation for stress.")
    search = _new_search(experiments, Library([]), [law.recipe()])
    problem = search.problem
    point = problem.space.point_of(law.recipe())
    run = problem.simulate.persist(point.rest, problem.space.directions(point), problem.guess)
    if run is None or (first := problem.fit(point, run.trajectory, steps=0)) is None:
        raise NoLawFound(f"This law cannot be integrated over the experiments: {law}")
    return Choice(search, problem, first).under(Errors.of(problem.records, first.stress), steps=0)


@on_host
def assess(law: Law, experiments: Sequence[Experiment]) -> Selection:
    """The errors, intervals and physical checks of a law, which is left as it is."""
    choice = _as_it_stands(law, experiments)
    reasons = ("It was not compared with rival laws.", *coverage_gaps(choice.problem.space.scales))
    return summarise(choice, Verdict(reasons, ()))


@on_host
def compare(law: Law, experiments: Sequence[Experiment]) -> tuple[Waveform, ...]:
    """A law's response beside each experiment, allowing for an unknown start and stress offset."""
    choice = _as_it_stands(law, experiments)
    return waveforms(choice.problem, choice.fit)
