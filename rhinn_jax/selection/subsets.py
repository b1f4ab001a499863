"""The best subsets of each size in a linear least-squares problem, from its Gram matrix."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

_BEAM = 48
_DEPENDENT = 1e-9  # a column with less than this share of its square left adds nothing


class Subset(NamedTuple):
    columns: tuple[int, ...]
    residual: float  # sum of squares


def best_subsets(
    gram: np.ndarray, largest: int, keep: int, seeds: Iterable[Sequence[int]] = ()
) -> Iterator[Subset]:
    """Beam search. The last row and column of `gram` belong to the target.

    Each subset in the beam carries the Gram matrix of what it leaves unexplained, from which the
    gain of every next column can be read. `seeds` join the beam when it reaches their size.
    """
    norm = np.sqrt(np.diag(gram)) + 1e-150
    unit = gram / np.outer(norm, norm)
    wanted = list(dict.fromkeys(map(frozenset, seeds)))
    beam, left = [frozenset[int]()], unit[None]
    for size in range(1, largest + 1):
        diagonal = np.diagonal(left, axis1=1, axis2=2)
        usable = diagonal[:, :-1] > _DEPENDENT
        gain = left[:, -1, :-1] ** 2 / np.where(usable, diagonal[:, :-1], 1)
        residual = np.where(usable, diagonal[:, -1:] - gain, np.inf)
        grown: dict[frozenset[int], tuple[int, int]] = {}
        for place in np.argsort(residual, axis=None, kind="stable")[: usable.sum()].tolist():
            parent, column = divmod(place, residual.shape[1])
            grown.setdefault(beam[parent] | {column}, (parent, column))
            if len(grown) == _BEAM:
                break
        if not grown:
            return
        parents, columns = np.array([*grown.values()]).T
        pivot = left[parents, columns]
        left = (
            left[parents] - pivot[:, :, None] * (pivot / diagonal[parents, columns, None])[:, None]
        )
        joining = [seed for seed in wanted if len(seed) == size and seed not in grown]
        beam = [*grown, *joining]
        left = np.concatenate([left, *(unexplained(unit, sorted(seed))[None] for seed in joining)])
        order = np.argsort(left[:, -1, -1], kind="stable").tolist()
        for place in order[:keep] + [i for i in order[keep:] if beam[i] in wanted][:2]:
            yield Subset(tuple(sorted(beam[place])), float(left[place, -1, -1] * norm[-1] ** 2))


def regress(gram: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """The coefficients of every column, the target last, on the given ones."""
    columns = list(columns)
    norm = np.sqrt(np.diag(gram)[columns])[:, None] + 1e-150
    block = gram[np.ix_(columns, columns)] / norm / norm.T + 1e-12 * np.eye(len(columns))
    return np.linalg.solve(block, gram[columns] / norm) / norm


def unexplained(gram: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """The Gram matrix of what is left once the given columns are projected out."""
    return gram - gram[:, list(columns)] @ regress(gram, columns)
