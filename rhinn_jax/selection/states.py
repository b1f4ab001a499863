"""Searching for laws with hidden state, one more kind at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from ..law import Library
from ..law.state_families import WITH_STATES
from .choice import Choice, choose, is_patchwork, merit
from .evidence import Errors
from .fitting import Problem
from .kinds import MAX_STATES, Kind, extensions
from .midpoint import on_host
from .proposals import reselected
from .search import Search
from .space import Space
from .validation import MIN_EXPERIMENTS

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
    while len(kinds) < wanted if wanted is not None else _leaves_structure(best):
        options = extensions(kinds, wanted or MAX_STATES)
        progress(
            "Trying hidden states: " + "; ".join(" and ".join(k.name for k in x) for x in options)
        )
        with ThreadPoolExecutor(_THREADS) as pool:
            found = list(pool.map(on_host(lambda x, base=best: _search(base, library, x)), options))
        contenders = [(c, x) for c, x in zip(found, options, strict=True) if c is not None]
        if not contenders:
            break
        errors = min(
            (c.errors for c in (best, *(c for c, _ in contenders))), key=lambda e: e.misfit
        )
        challenger, kinds = min(contenders, key=lambda pair: merit(pair[0].under(errors)))
        others += [c for c, _ in contenders if c is not challenger]
        if wanted is None and not _beats(challenger.under(errors), best.under(errors)):
            return [best, challenger, *others]
        best, others = challenger, [best, *others]
        kinds = tuple(kind for kind in kinds if kind.name in best.law.states)
    return [best, *others]


def _leaves_structure(choice: Choice) -> bool:
    """Whether no short law, physical or not, brings the residual down to noise."""
    records, search, errors = choice.problem.records, choice.search, choice.errors
    if len(records) < MIN_EXPERIMENTS:
        return False
    fits = [choice.fit, *search.ranked()[:8]]
    short = [fit for fit in fits if errors.misfit or not is_patchwork(fit)]
    return not any(Errors.of(records, fit.stress).misfit == 0 for fit in short)


def _beats(challenger: Choice, holder: Choice) -> bool:
    simpler = challenger.fit.point.form.size <= holder.fit.point.form.size
    predicts = challenger.typical_error < (1 if simpler else _CLEARLY_BETTER) * holder.typical_error
    return predicts and merit(challenger) < merit(holder)


def _search(base: Choice, library: Library, kinds: Sequence[Kind]) -> Choice | None:
    """The best law that has more states than `base`, drawn from `kinds`."""
    old = base.search.problem
    names, had = {kind.name for kind in kinds}, set(base.law.states)
    families = [f for f in WITH_STATES if set(f.example.states or ()) == names]
    offered = [kind.recipe() for kind in kinds]
    reserved = [*old.space.reserved, *(family.example for family in families)]
    space = Space(library, old.space.scales, offered, reserved)
    search = Search(Problem(space, old.records, old.errors), fewest_states=len(had) + 1)
    search.add_families(families, spread=4)
    for kind in (kind for kind in kinds if kind.name not in had):
        _couple(search, base, kind)
    # A kind that is known only as its classical model is explored only if that model is a match.
    seeded = all(any(kind.seeds(space.scales)) for kind in kinds)
    if seeded or (search.fits and search.ranked()[0].score < base.fit.score):
        search.explore()
    return choose(search)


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
