"""Joining lanes that were linearised apart (multiple shooting), and closing cycles.

Along a lane δy = T d + p, where d is the change at its first node, T the response to that, and p
holds the Newton step and the sensitivities. A lane must start where its parent ends. So each d is
an affine map of the change s at the start of the chain, and these maps are composed in order. For
a test from a known state s is given. For a cycle it solves mirror·y[first] = y[last].
"""

from typing import NamedTuple

import numpy as np

from .layout import Grid

# A variable that a cycle conserves could take any level. This weight picks the one centred on rest.
_CENTRING = 1e-9


class Linked(NamedTuple):
    changes: np.ndarray  # lane × node × variable × column, with the first columns for δs
    monodromy: np.ndarray  # chain × variable × variable: the response of its end to its start


def link(
    grid: Grid, columns: np.ndarray, guess: np.ndarray, starts: np.ndarray, parity: np.ndarray
) -> Linked:
    """The columns of `bdf.linearise`, made continuous along each chain.

    Args:
        guess: The trajectory about which they were taken.
        starts: Each chain's known first node or, for a cycle, the state of rest.
        parity: The sign that each variable takes when the flow is reversed.
    """
    lanes, _, size, width = columns.shape
    first, last = np.array([chain[:2] for chain in grid.chains]).T
    cyclic = np.array([chain.cyclic for chain in grid.chains])
    maps = np.zeros((lanes, size, width))  # d, from (s, 1, directions)
    maps[first, :, :size] = np.eye(size)
    maps[first, :, size] = (starts - guess[first, 0]) * ~cyclic[:, None]

    def at(lanes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        moved = columns[..., :size] @ maps[lanes]
        moved[..., size:] += columns[..., size:]
        return moved

    for generation in grid.generations[1:]:
        parents = grid.parent[generation]
        maps[generation] = at(parents, columns[parents, -1])
        maps[generation, :, size] += guess[parents, -1] - guess[generation, 0]

    ends = at(last, columns[last, -1])
    if cyclic.any():
        mirror = np.where(grid.folded[:, None], parity, 1.0)
        gaps = ends - mirror[..., None] * maps[first]
        gaps[..., size] += guess[last, -1] - mirror * guess[first, 0]
        levels = maps[first]
        levels[..., size] += guess[first, 0] - starts
        if (whole := cyclic & ~grid.folded).any():  # whose level is its mean
            shares = (
                grid.widths / np.bincount(grid.chain, grid.widths.sum(axis=1))[grid.chain, None]
            )
            means = at(np.arange(lanes), np.einsum("lk,lkvc->lvc", shares, columns[:, 1:]))
            means[..., size] += np.einsum("lk,lkv->lv", shares, guess[:, 1:])
            levels[whole] = 0
            levels[whole, :, size] = -starts[whole]
            np.add.at(levels, grid.chain, means * whole[grid.chain, None, None])
        gaps = np.nan_to_num(gaps - _CENTRING * (mirror > 0)[..., None] * levels)[cyclic]
        closing = np.zeros((len(first), size, width - size))
        try:
            closing[cyclic] = -np.linalg.solve(gaps[..., :size], gaps[..., size:])
        except np.linalg.LinAlgError:
            closing[cyclic] = -np.linalg.pinv(gaps[..., :size]) @ gaps[..., size:]
        maps[..., size:] += maps[..., :size] @ closing[grid.chain]
    changes = at(np.arange(lanes), columns.reshape(lanes, -1, width)).reshape(columns.shape)
    return Linked(changes, ends[..., :size])
