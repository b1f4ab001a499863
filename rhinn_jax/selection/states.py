"""Searching for laws with hidden state, one more kind at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..law import Library
from ..law.state_families import WITH_STATES
from .choice import Choice, choose, merit
from .evidence import TERM_PENALTY, Errors
from .fitting import Problem
from .kinds import MAX_STATES, Kind, extensions
from .midpoint import on_host
from .proposals import Proposal, reselected
from .search import Search
from .space import Space
from .validation import MIN_EXPERIMENTS

_CLEARLY_BETTER = 0.85  # ratio of errors on experiments left out
_PATCHWORK = 5  # so many freely picked terms may be standing in for a state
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
    records, closest = choice.problem.records, choice.search.ranked()[0]
    misfit = choice.errors.misfit and Errors.of(records, closest.stress).misfit
    patchwork = (
        min(
            len(fit.point.form.free)
            for fit in (choice.fit, *choice.search.families()[:1])
            if fit.chi2 < choice.fit.chi2 + TERM_PENALTY
        )
        >= _PATCHWORK
    )
    return len(records) >= MIN_EXPERIMENTS and bool(misfit or patchwork)


def _beats(challenger: Choice, holder: Choice) -> bool:
    if challenger.left_out is None or holder.left_out is None:
        return False
    simpler = challenger.fit.point.form.size <= holder.fit.point.form.size
    predicts = challenger.left_out < (1.0 if simpler else _CLEARLY_BETTER) * holder.left_out
    return predicts and merit(challenger) < merit(holder) - TERM_PENALTY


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
    search.pursue(_couplings(search, base, [kind for kind in kinds if kind.name not in had]))
    # A kind that is known only as its classical model is explored only if that model is a match.
    seeded = all(any(kind.seeds(space.scales)) for kind in kinds)
    if seeded or (search.fits and search.ranked()[0].score < base.fit.score):
        search.explore()
    return choose(search)


def _couplings(search: Search, base: Choice, kinds: Sequence[Kind]) -> Iterator[Proposal]:
    """Let a state run unfelt beside a good law, and see which of its terms the stress wants."""
    problem, space = search.problem, search.problem.space
    simple = [fit for fit in base.search.leaders() if 2 <= fit.point.form.size <= 4]
    for fit in [base.fit, *sorted(simple, key=lambda fit: fit.score)[:1]]:
        recipe = base.search.problem.space.law(fit.theta).recipe()
        for kind in kinds:
            for seed in kind.seeds(space.scales):
                point = space.point_of(recipe, kind.recipe(seed))
                if centre := problem.fit(point, steps=0):
                    yield from reselected(problem, centre)
