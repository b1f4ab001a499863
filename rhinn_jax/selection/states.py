"""Searching for laws with hidden state, one more kind at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product

from ..law import Library
from ..law.state_families import WITH_STATES
from .choice import Choice, beats, choose, merit
from .coordinates import TermPoint
from .host import on_host, threads
from .kinds import MAX_STATES, StateKind, extensions
from .least_squares import FitResult, least_squares
from .objective import Objective
from .proposals import reselected
from .space import Space
from .term_search import TermSearch

_SHORT = 3  # parameters
_THREADS = 2
_EFFORT = 0.35  # of the policy's, for each set of states


def add_states(
    single: Choice,
    library: Library,
    wanted: int | None,
    progress: Callable[[str], None],
    freely: bool = True,
) -> list[Choice]:
    """The best law, then the best of every other set of states that was tried, and `single`.

    With `wanted` states are added until there are that many. Otherwise they are tried only while
    a structured misfit remains, and kept only if they predict left-out experiments better. Unless
    they may be added `freely`, they are those of classical models.
    """
    best, others, kinds = single, [], ()
    while len(kinds) < wanted if wanted is not None else _may_hide_more(best):
        options = extensions(kinds, wanted or MAX_STATES)
        progress(
            "Trying hidden states: " + "; ".join(" and ".join(k.name for k in x) for x in options)
        )
        contenders = _contenders(best, library, options, freely)
        if not contenders:
            break
        errors = min(
            (c.errors for c in (best, *(c for c, _ in contenders))), key=lambda e: e.misfit
        )
        challenger, kinds = min(contenders, key=lambda pair: merit(pair[0].under(errors)))
        others += [c for c, _ in contenders if c is not challenger]
        if wanted is None and not earns_its_states(challenger, best):
            return [best, challenger, *others]
        best, others = challenger, [best, *others]
        kinds = tuple(kind for kind in kinds if kind.name in best.law.states)
    return [best, *others]


def leaves_structure(choice: Choice) -> bool:
    """Whether no short law, physical or not, brings the residual down to noise."""
    search, size = choice.search, choice.size
    if choice.misfit > choice.policy.tolerable_misfit:  # no unphysical law excuses that much
        return True
    fits = [choice.fit, *search.ranked()[:8]]
    short = [fit for fit in fits if choice.errors.misfit or not Choice.of(search, fit).is_patchwork]
    # Patches that only mimic a shorter, unphysical law do not point to a state.
    short += [
        fit for fit in fits[1:2] if fit.point.form.size < size and not search.is_physical(fit)
    ]
    return not _reaches_noise(choice, short)


def _may_hide_more(choice: Choice) -> bool:
    return choice.can_be_validated and leaves_structure(choice)


def earns_its_states(challenger: Choice, holder: Choice) -> bool:
    return beats(
        challenger, holder, 1 if challenger.size <= holder.size else holder.policy.state_gain
    )


def _contenders(
    base: Choice, library: Library, options: Sequence[tuple[StateKind, ...]], freely: bool
) -> list[tuple[Choice, tuple[StateKind, ...]]]:
    """For each set of kinds, the best law that has more states than `base`."""
    old, had = base.objective, set(base.law.states)

    @on_host
    def fit_families(kinds: Sequence[StateKind]) -> TermSearch:
        names = {kind.name for kind in kinds}
        families = [family for family in WITH_STATES if set(family.example.states or ()) == names]
        reserved = [*base.fit.point.space.reserved, *(family.example for family in families)]
        space = Space(library, old.space.scales, old.policy, [x.recipe() for x in kinds], reserved)
        search = TermSearch(
            Objective(space, old.data, old.errors, old.artefacts), len(had) + 1, _EFFORT
        )
        search.add_families(families, spread=4)
        return search

    @on_host
    def finish(search: TermSearch, kinds: Sequence[StateKind], solves: bool) -> Choice | None:
        # A kind with no seeds is explored only if its classical model is already a match.
        seeded = all(any(kind.seeds(old.space.scales)) for kind in kinds)
        matches = any(fit.score < base.fit.score for fit in search.families())
        if not (freely or solves):
            return None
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


def _reaches_noise(choice: Choice, fits: Iterable[FitResult]) -> bool:
    return any(choice.search.misfit(fit) == 0 for fit in fits)


def _couple(search: TermSearch, base: Choice, kind: StateKind) -> None:
    """Run an uncoupled state beside a good law, and fit the couplings that help most.

    A state can do the work of the longer law's patches, so a short classical law is tried too.
    """
    objective, space = search.objective, search.space
    short = [fit for fit in base.search.families() if fit.point.form.size <= _SHORT][:1]
    for fit, seed in product([base.fit, *short], kind.seeds(space.scales)):
        recipe = fit.point.template.recipe()
        centre = least_squares(objective, TermPoint.of(space, recipe, kind.recipe(seed)), steps=0)
        if centre.ok:
            useful = [p for p in reselected(objective, centre) if search.admits(p.point)]
            for near in (True, False):
                alike = [proposal for proposal in useful if proposal.near == near]
                if best := min(alike, key=lambda proposal: proposal.expected, default=None):
                    search.attempt(best.point, best.guess, steps=15)
