"""From a trained network to short formulas: screen the dictionary, fit, and let STRidge choose."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ..ado.stridge import stridge
from ..law import Part
from ..law.closure import FACTOR_OF
from ..selection.part_coordinates import PartPoint
from .dictionary import coefficient_of
from .formula import identity, in_one_space, parts_of, rebuilt, unlettered
from .screening import Screen
from .surrogate import Foreseen, Surrogate, projected

_ROUNDS, _CENTRES, _MOVES, _SHORTER = 4, 2, 7, 3
_POOL, _COLUMNS, _THRESHOLDS, _SUPPORTS = 12, 32, 24, 4


def distil(surrogate: Surrogate, host: PartPoint) -> list[Foreseen]:
    """Formulas that fit where the network does: the best, some shorter ones, and the rest in order.

    Args:
        host: The law in which the network was trained, without the network.
    """
    screen, fits = Screen(surrogate), list[Foreseen]()
    tried, explored, polished = (set[Hashable]() for _ in range(3))

    def fit_new(points: Iterable[PartPoint | None], most: int | None = None) -> None:
        fresh = (x for x in points if x and x.modes == host.modes and identity(x) not in tried)
        for point in islice(fresh, most):
            tried.add(identity(point))
            fits.extend(filter(None, [surrogate.fit(point)]))
        fits.sort(key=lambda x: x.score)

    fit_new([rebuilt(host, parts_of(host), {})])
    for _ in range(_ROUNDS):
        before = fits[0].score if fits else np.inf
        centres = [x.point for x in _leaders(fits) if identity(x.point) not in explored][:_CENTRES]
        for centre in centres:
            explored.add(identity(centre))
            fit_new(screen.moves(centre), _MOVES * _CENTRES // len(centres))
        if centres:
            fit_new(_sparse_sums(surrogate, fits), _SUPPORTS)
            for leader in [x.point for x in _leaders(fits)[:_CENTRES]]:
                parts = parts_of(leader)
                fit_new(rebuilt(leader, [x for x in parts if x != part], {}) for part in parts)
            for leader in _leaders(fits)[:_CENTRES]:
                if identity(leader.point) not in polished:
                    polished.add(identity(leader.point))
                    fit_new(screen.reshapings(leader.point), _MOVES // 2)
        if not fits or fits[0].score > before - 1:
            break
    allowed = [x for x in fits if x.point.is_allowed]
    return [*{id(x): x for x in (*_leaders(allowed)[:_SHORTER], *allowed)}.values()]


def _leaders(fits: Iterable[Foreseen]) -> list[Foreseen]:
    """The best, and then each that is the best of all with no more numbers."""
    found: list[Foreseen] = []
    for fit in fits:
        if not found or fit.point.form.size < found[-1].point.form.size:
            found.append(fit)
    return found


def _sparse_sums(surrogate: Surrogate, fits: Sequence[Foreseen]) -> Iterator[PartPoint | None]:
    """What STRidge keeps, at each threshold, of all the terms that the best formulas have."""
    _, points = in_one_space([x.point for x in within(fits, _POOL)])
    sources: dict[Part, PartPoint] = {}
    for point in points:
        for part in filter(_is_a_term, parts_of(point)):
            sources.setdefault(part, point)
    best, terms = points[0], [*sources][:_COLUMNS]
    kept = [x for x in parts_of(best) if not _is_a_term(x)]
    effects = {part: surrogate.effect(part, sources[part]) for part in terms}
    residuals, jacobian = surrogate.linearised(best)
    target = sum(effects.get(part, 0) for part in parts_of(best)) - residuals
    # The other numbers are fitted too, but for those that only scale a term.
    scaling = {name for part in terms for name in part.parameters}
    others = np.concatenate([np.full(x.size, name not in scaling) for name, x in best.logs.items()])
    table = projected(np.column_stack([*effects.values(), target]), jacobian * others)
    norms = np.linalg.norm(table, axis=0) + 1e-300
    columns = np.pad(table[:, :-1] / norms[:-1], [(0, 0), (0, _COLUMNS - len(terms))])
    allowed = np.arange(_COLUMNS) < len(terms)  # one shape, so that it compiles once
    found = stridge(columns, table[:, -1] / norms[-1], allowed, thresholds=_THRESHOLDS)
    for row in np.vstack([found.coefficients, found.path[::-1]])[:, : len(terms)]:
        chosen = {x: c for x, c in zip(terms, row * norms[-1] / norms[:-1], strict=True) if c}
        logs = {
            k: x for part in chosen for k, x in sources[part].logs.items() if k in part.parameters
        }
        if chosen and min(chosen.values()) > 0:
            names = {coefficient_of(part): c for part, c in chosen.items()}
            logs |= {k: logs[k] + np.log(c) for k, c in names.items() if k and k not in best.tilted}
            logs = {k: x for k, x in logs.items() if k in names or k not in best.logs}
            if (point := rebuilt(best, [*kept, *chosen], logs)) and point.is_allowed:
                yield point


def _is_a_term(part: Part) -> bool:
    return len(part.terms) == 1 and part.fills(FACTOR_OF.values())


def within(fits: Iterable[Foreseen], most: int) -> list[Foreseen]:
    """The first, and as many others as have no more than so many distilled parts between them."""
    found, parts = [], set[Part]()
    for fit in fits:
        more = parts.union(map(unlettered, fit.point.distilled))
        if len(more) <= most or not found:
            found, parts = [*found, fit], more
    return found
