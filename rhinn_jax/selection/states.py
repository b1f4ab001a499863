"""Searching for laws with hidden state, one more kind at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product

from ..law import Library
from ..law.state_families import WITH_STATES
from .choice import Choice, choose, is_patchwork, merit
from .evidence import Errors
from .fitting import Fit, Problem
from .host import on_host, threads
from .kinds import MAX_STATES, Kind, extensions
from .proposals import reselected
from .search import Search
from .space import Space

_CLEARLY_BETTER = 0.85  # ratio of errors on experiments left out
_SHORT = 3  # parameters
_THREADS = 2


def add_states(
    single: Choice, library: Library, wanted: int | None, progress: Callable[[str], None]
) -> list[Choice]:
    """The best law, then the best of every other set of states that was tried, and `single`.

    With `wanted` states are added until there are that many. Otherwise they are tried only while
    a structured misfit remains, and kept only if they predict left-out experiments better.
    """
    best, others, kinds = single, [], ()
    while len(kinds) < wanted if wanted is not None else leaves_structure(best):
        options = extensions(kinds, wanted or MAX_STATES)
        progress(
            "Trying hidden states: " + "; ".join(" and ".join(k.name for k in x) for x in options)
        )
        contenders = _contenders(best, library, options)
        if not contenders:
            break
        errors = min(
            (c.errors for c in (best, *(c for c, _ in contenders))), key=lambda e: e.misfit
        )
        challenger, kinds = min(contenders, key=lambda pair: merit(pair[0].under(errors)))
        others += [c for c, _ in contenders if c is not challenger]
        if wanted is None and not beats(challenger.under(errors), best.under(errors)):
            return [best, challenger, *others]
        best, others = challenger, [best, *others]
        kinds = tuple(kind for kind in kinds if kind.name in best.law.states)
    return [best, *others]


def leaves_structure(choice: Choice) -> bool:
    """Whether no short law, physical or not, brings the residual down to noise."""
    search, size = choice.search, choice.fit.point.form.size
    fits = [choice.fit, *search.ranked()[:8]]
    short = [fit for fit in fits if choice.errors.misfit or not is_patchwork(fit)]
    # Patches that only mimic a shorter, unphysical law do not point to a state.
    short += [
        fit for fit in fits[1:2] if fit.point.form.size < size and not search.is_physical(fit)
    ]
    return choice.left_out is not None and not _reaches_noise(choice, short)


def beats(challenger: Choice, holder: Choice) -> bool:
    simpler = challenger.fit.point.form.size <= holder.fit.point.form.size
    predicts = challenger.typical_error < (1 if simpler else _CLEARLY_BETTER) * holder.typical_error
    return predicts and merit(challenger) < merit(holder)


def _contenders(
    base: Choice, library: Library, options: Sequence[tuple[Kind, ...]]
) -> list[tuple[Choice, tuple[Kind, ...]]]:
    """For each set of kinds, the best law that has more states than `base`."""
    old, had = base.problem, set(base.law.states)

    @on_host
    def fit_families(kinds: Sequence[Kind]) -> Search:
        names = {kind.name for kind in kinds}
        families = [family for family in WITH_STATES if set(family.example.states or ()) == names]
        reserved = [*old.space.reserved, *(family.example for family in families)]
        space = Space(library, old.space.scales, [kind.recipe() for kind in kinds], reserved)
        search = Search(Problem(space, old.records, old.errors), fewest_states=len(had) + 1)
        search.add_families(families, spread=4)
        return search

    @on_host
    def finish(search: Search, kinds: Sequence[Kind], solves: bool) -> Choice | None:
        # A kind with no seeds is explored only if its classical model is already a match.
        seeded = all(any(kind.seeds(old.space.scales)) for kind in kinds)
        matches = any(fit.score < base.fit.score for fit in search.families())
        if seeded and not any(solved):
            for kind in (kind for kind in kinds if kind.name not in had):
                _couple(search, base, kind)
        if solves or ((seeded or matches) and not any(solved)):
            search.explore()
        return choose(search)

    with threads(_THREADS) as pool:
        searches = list(pool.map(fit_families, options))
        solved = [_reaches_noise(base, islice(search.physical(), 1)) for search in searches]
        found = list(pool.map(finish, searches, options, solved))
    return [(x, kinds) for x, kinds in zip(found, options, strict=True) if x is not None]


def _reaches_noise(choice: Choice, fits: Iterable[Fit]) -> bool:
    return any(Errors.of(choice.problem.records, fit.stress).misfit == 0 for fit in fits)


def _couple(search: Search, base: Choice, kind: Kind) -> None:
    """Let a state run unfelt beside a good law, and fit the terms of it that the stress wants.

    A state can do the work of the longer law's patches, so a short classical law is tried too.
    """
    problem, space = search.problem, search.problem.space
    short = [fit for fit in base.search.families() if fit.point.form.size <= _SHORT][:1]
    for fit, seed in product([base.fit, *short], kind.seeds(space.scales)):
        recipe = base.problem.space.law(fit.theta).recipe()
        if centre := problem.fit(space.point_of(recipe, kind.recipe(seed)), steps=0):
            useful = [p for p in reselected(problem, centre) if search.admits(p.point)]
            for near in (True, False):
                alike = [proposal for proposal in useful if proposal.near == near]
                if best := min(alike, key=lambda proposal: proposal.expected, default=None):
                    search.attempt(best.point, best.guess, steps=15)
