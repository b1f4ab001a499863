"""Which searches the data call for, and which of their laws wins."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Experiment, LabTest, SteadyTest
from ..errors import InputError, NoLawFound
from ..law import RICH_LIBRARY, Assembly, Library, Term
from ..law.families import ONE_EQUATION
from .choice import Choice, beats, choose
from .dataset import thinned
from .host import on_host, threads
from .part_search import assemble, linear_search, linear_spectrum
from .part_starts import EVERYTHING, menu_for
from .policy import Policy
from .proposals import Derivatives, by_regression, smoothed_derivatives
from .scales import Scales
from .space import Space
from .states import add_states, leaves_structure
from .term_search import TermSearch
from .validation import unexplained

_BESIDE_PARTS = 0.4  # of the effort
_FAR_BETTER = 0.8  # of the misfit
_REFINABLE = 64  # lanes
_QUIET = 5.0  # seconds, at the least, between two counts of the fits
_MOST_MODES, _MOST_ROWS = 2, 100  # in the steady tests; past these no single equation is tried

Progress = Callable[[str], None]


class Standings(NamedTuple):
    choices: list[Choice]  # the winner, and then the best of each other search
    single: Choice | None  # the best single equation


def compete(
    tests: Sequence[LabTest],
    library: Library,
    features: Iterable[Derivatives],
    states: int | None,
    tensor: bool,
    policy: Policy,
    progress: Progress,
) -> Standings:
    """A single equation that reaches the noise ends the matter. Otherwise assemblies come in."""
    stretched = next((x for x in tests if x.needs_tensor), None)
    only_free = states is not None or not set(library.terms) >= set(RICH_LIBRARY.terms)
    if only_free and (tensor or stretched):
        cause = (
            "A tensor law" if stretched is None else f"The N1 or extension of {stretched.name!r}"
        )
        raise InputError(
            f"{cause} needs an assembly of parts, but a number of states or a library of your own"
            " asks for an equation in shear. Leave out one of the two."
        )
    spectrum = None if only_free else linear_spectrum(tests, policy)
    rows = sum(x.swept.size for x in thinned(tests, policy) if isinstance(x, SteadyTest))
    too_broad = (spectrum and spectrum.modes > _MOST_MODES) or rows > _MOST_ROWS
    shows_little = menu_for(tests) is not EVERYTHING
    tries_terms = only_free or not (tensor or stretched or too_broad or shows_little)

    @on_host
    def best_assembly() -> Choice | None:
        return choose(assemble(tests, spectrum, policy, _counter("assemblies", progress)))

    with threads(1) as pool:
        # Steady tests are dear for free terms, which seldom fit them, so both searches run at once.
        early = pool.submit(best_assembly) if not only_free and (rows or not tries_terms) else None
        share = _BESIDE_PARTS if early else 1.0
        single = None
        if tries_terms:
            search = _search_over_terms(tests, library, features, policy, share, progress)
            if not (early or only_free) and _is_far_off(search):  # validating it can take long
                early = pool.submit(best_assembly)
            single = choose(search)
            single = single and _confirmed_on_a_finer_grid(single, search)
        settled = single is not None and not leaves_structure(single)
        is_last = single and settled and not _may_mimic_parts(single, tests)
        assembled = None
        if early or not (only_free or is_last):
            progress("Searching over physical parts")
            assembled = early.result() if early else best_assembly()
        elif single and not only_free and single.size > 1 and not single.fit.point.nonlinear_size:
            # A few frequencies fix only a few numbers, which many a spectrum can match.
            progress("Trying other spectra")
            assembled = choose(linear_search(tests, policy, resolution=1))

    free = [single] if single else []
    may_hide_states = states or (not rows and (assembled is None or assembled.misfit > 0))
    if single and states != 0 and may_hide_states and left_unexplained(single) < policy.unexplained:
        # Where parts already do far better than one equation, only classical states are tried.
        # Parts come close to each of those, so where they are not close, none is the answer.
        freely = assembled is None or assembled.misfit > _FAR_BETTER * single.misfit
        if freely or (assembled and assembled.misfit < policy.tolerable_misfit):
            free = add_states(single, library, states, progress, freely)
    if assembled is None:
        if not free:
            raise NoLawFound("No law that was tried is stable and passive on these data.")
        return Standings(free, single)
    if free and _free_law_wins(free[0], assembled, settled):
        return Standings([*free, assembled], single)
    return Standings([assembled, *free], single)


def _counter(laws: str, progress: Progress) -> Callable[[], None]:
    """A function to call after each fit, which now and then says how many there have been."""
    count, said = 0, time.monotonic()

    def add_one() -> None:
        nonlocal count, said
        count += 1
        if time.monotonic() > said + _QUIET and count > 1:
            progress(f"Searching: {count} fits of {laws} so far")
            said = time.monotonic()

    return add_one


def _free_law_wins(free: Choice, assembled: Choice, settled: bool) -> bool:
    if settled and not free.misfit:
        return bool(assembled.misfit) or _plainness(free) < _plainness(assembled)
    earns_more = free.is_patchwork or free.law.states or free.size >= assembled.size
    return beats(free, assembled, free.policy.state_gain if earns_more else 1.0)


def _plainness(choice: Choice) -> tuple[int, int, int]:
    """The order of laws that all reach the noise: by length, then a named equation, then parts."""
    artefacts, form = choice.objective.artefacts.size, choice.fit.point.form
    rank = 1 if isinstance(choice.law, Assembly) else 0 if form.classical else 2
    return choice.size + artefacts, artefacts, rank


def _may_mimic_parts(single: Choice, tests: Sequence[LabTest]) -> bool:
    """Whether an equation that reaches the noise could be standing in for a shorter assembly."""
    long = single.size > single.policy.patchwork and not single.fit.point.form.classical
    return long or (single.size > 1 and _seems_inelastic(tests))


def _seems_inelastic(tests: Sequence[LabTest]) -> bool:
    """Whether in every time series the stress rises with the rate, whatever went before."""

    def follows(x: Experiment) -> bool:
        time = np.linspace(0, x.span, 200)
        rate, stress = x.smooth_strain(time, 1), x.smooth_stress(time)
        if np.ptp(rate) < 0.05 * np.abs(rate).max():
            return bool(np.ptp(stress) < 0.1 * np.abs(stress).max())
        ordered = stress[np.argsort(rate)]
        return bool(np.mean(np.abs(ordered - np.sort(stress))) < 0.05 * np.abs(stress).mean())

    return all(follows(x) for x in tests if isinstance(x, Experiment))


def left_unexplained(choice: Choice) -> float:
    return unexplained(choice.objective.records, choice.fit.response)


def _search_over_terms(
    tests: Sequence[LabTest],
    library: Library,
    features: Iterable[Derivatives],
    policy: Policy,
    share: float,
    progress: Progress,
) -> TermSearch:
    progress("Fitting the classical models")
    terms = set(library.terms)
    families = [
        family
        for family in ONE_EQUATION
        if terms >= set(RICH_LIBRARY.terms) or terms >= set(map(Term, family.example.terms))
    ]
    space = Space(library, Scales.of(tests), policy, reserved=[x.example for x in families])
    search = TermSearch.over(space, tests, share)
    search.on_fit = _counter("equations in shear", progress)
    with threads(1) as pool:
        tables = pool.submit(list, features)  # reading them may train a network
        search.add_families(families)
        if not tables.done():
            progress("Training the network")
        tables = tables.result()
    if series := [x for x in tests if isinstance(x, Experiment)]:
        for table in tables or [smoothed_derivatives(series)]:
            search.add(by_regression(space, table))
    progress("Searching over terms")
    search.explore()
    return search


def _is_far_off(search: TermSearch) -> bool:
    """Whether parts will be needed, whichever of its laws is chosen."""
    best = search.best()
    return best is None or search.misfit(best) > 2 * search.policy.tolerable_misfit


def _confirmed_on_a_finer_grid(choice: Choice, search: TermSearch) -> Choice:
    """Check that a close fit owes no term to the error of the grid."""
    close = choice.errors.misfit < choice.policy.grid_error
    if not close or choice.objective.data.grid.chain.size > _REFINABLE:
        return choice
    if choice.fit.point.form.classical and not choice.errors.misfit:
        return choice
    finer = choose(search.on_finer_grid(4))
    return finer if finer and not leaves_structure(finer) else choice
