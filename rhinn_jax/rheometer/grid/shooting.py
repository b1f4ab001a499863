"""An assembly along chains of lanes: one lane after another, and again until cycles close."""

from typing import Any

import jax
import numpy as np

from ...law import Assembly
from ...law.assembly import FLOWS
from ...law.symmetry import EVEN, ODD
from ..stability import extrapolation, relaxing, spectral_radius
from .layout import Grid
from .modal import SIGNALS, TENSOR, Lanes
from .sharing import LANES, marched
from .spacing import STEPS

_DIRECTIONS = 12  # in one lane of the program; more take several
_MOST_CELLS = 192  # that are laid out at once
_MODES = 4  # coupled modes are padded to a multiple of this, so that few shapes are compiled
VARIABLES = 5  # stress, N1, the broken share, strain and rate
_TOLERANCE = 3e-3  # on the last correction, whose square is the error that remains
HORIZON = 1e5  # cycles; what relaxes more slowly counts as conserved
_MOST_GAIN, _MOST_LOSS = 4.0, 0.7  # of a stretch, from one shot to the next
_PARITIES = np.array([ODD, EVEN, EVEN, ODD, ODD])


def padded_modes(modes: int) -> int:
    """How many the program has that runs so many coupled modes."""
    return _MODES * max(1, -(-modes // _MODES))


class Shooting:
    """Some chains of a grid, as *cells*: a lane with one mode or, if `coupled`, with all.

    A cell's columns are its value, its response to each variable at the start of a cycle, and its
    change along those of the directions that concern its modes.
    """

    def __init__(
        self,
        grid: Grid,
        chains: np.ndarray,
        law: Assembly,
        directions: np.ndarray,
        starts: np.ndarray,
        coupled: bool,
    ) -> None:
        self.grid, self.chains, self.coupled, self.starts = grid, chains, coupled, starts
        self.calls = 0
        blank = dict.fromkeys(law.parameters, 0.0)
        self.template = Assembly.switched(law.parts, blank, None, law.closures)
        self.switches = law.switches
        numbers, modes = law.numbers(), starts.shape[2]
        # The modes of each group of cells. Padding repeats the last, and gives it no modulus.
        self.members = (
            np.arange(padded_modes(modes))[None] if coupled else np.arange(modes)[:, None]
        )
        self.real, self.members = self.members < modes, np.minimum(self.members, modes - 1)
        self.rows = rows = starts.shape[1] - SIGNALS * (not coupled)
        self.viscous = self.real / modes
        weights = np.ones((len(numbers), *self.members.shape))
        if "modulus" in law.parameters:
            weights[sorted(law.parameters).index("modulus")] = self.real
        self.numbers = numbers[:, self.members] * weights  # parameter × group × mode
        moduli = np.broadcast_to(law.parameters.get("modulus", 0.0), modes)
        self.stiffness = (moduli[self.members] * self.real).sum(axis=1)

        self.cyclic = np.array([grid.chains[chain].cyclic for chain in chains], bool)
        shares = law.structures if law.has_structure else 0
        self.signals = [-2, -1][: coupled + (coupled and grid.has_inertia)]  # strain and rate
        self.basis, self.parity = self._start_variables(shares, modes)
        free = len(self.basis) * bool(self.cyclic.any())
        self.basis, self.parity = self.basis[:free], self.parity[:free]

        felt: Any = directions.any(axis=0) | starts[chains, ..., 1:].any(axis=(0, 1))
        felt = felt[self.members].any(axis=1)  # group × direction
        self.own = np.argsort(~felt, axis=1, kind="stable")[:, : felt.sum(axis=1).max()]
        self.width = max(1, -(-(free + self.own.shape[1]) // _DIRECTIONS)) * _DIRECTIONS
        self.used = np.s_[1 + free : 1 + free + self.own.shape[1]]
        self.changes = np.zeros((1 + self.width, *self.numbers.shape))
        own = self.own.T[:, None, :, None]
        rows_of = np.arange(len(numbers))[:, None, None]
        self.changes[self.used] = directions[rows_of, self.members, own] * weights

        # chain × group × column × state × mode
        groups, size = self.members.shape
        self.first = np.zeros((chains.size, groups, 1 + self.width, rows, size))
        given = starts[chains][:, :rows, self.members].transpose(0, 2, 4, 1, 3)
        self.first[:, :, 0] = given[:, :, 0]
        self.first[:, :, self.used] = given[:, np.arange(groups)[:, None], 1 + self.own]
        self.first[self.cyclic, :, 1 : 1 + free] = self.basis

        self.closing = np.zeros((chains.size, groups, free, 1 + self.width))
        self.radius, self.retreat = np.zeros((chains.size, groups)), 0 * self.first[:, :, 0]

        self.lanes = np.flatnonzero(np.isin(grid.chain, chains))
        self.place = np.searchsorted(chains, grid.chain[self.lanes])  # of each lane's chain
        self.ends = np.zeros((self.lanes.size, *self.first.shape[1:]))
        outputs = VARIABLES if coupled else VARIABLES - 2
        self.outputs = np.zeros((self.lanes.size, groups, 1 + self.width, STEPS * outputs))

    def _start_variables(self, shares: int, modes: int) -> tuple[np.ndarray, np.ndarray]:
        """What must close in a cycle, each as a change in a cell's state, and its parity."""
        size, unit = self.members.shape[1], np.eye(self.rows)
        apart = [np.equal(self.members[0], mode) for mode in range(modes)] if self.coupled else [1]
        basis = [unit[row][:, None] * x * np.ones(size) for x in apart for row in range(TENSOR)]
        parity = [EVEN, ODD, EVEN, EVEN] * len(apart) + [EVEN] * shares
        common = [*range(TENSOR, TENSOR + shares), *self.signals]
        basis += [unit[row][:, None] * np.ones(size) for row in common]
        return np.array(basis), np.array(parity + [ODD] * len(self.signals))

    def run(self, paths: np.ndarray, shots: int) -> tuple[np.ndarray, np.ndarray]:
        """Add these chains to `paths`. For each: whether it converged, and its cycle's growth."""
        pending = np.ones(self.first.shape[:2], bool)
        for _ in range(shots):
            self._march(pending)
            pending &= self.cyclic[:, None]
            if pending.any():
                pending[pending] = self._aim(*np.nonzero(pending))
            if not pending.any():
                break
        self._collect(paths)
        return pending.sum(axis=1) == 0, self.radius.max(axis=1)

    def _march(self, wanted: np.ndarray) -> None:
        grid, place = self.grid, np.full(self.grid.chain.size, -1)
        place[self.lanes] = np.arange(self.lanes.size)
        for depth, generation in enumerate(grid.generations):
            lanes = place[generation][place[generation] >= 0]
            index, groups = np.nonzero(wanted[self.place[lanes]])
            for first in range(0, index.size, _MOST_CELLS):
                lane, group = (x[first : first + _MOST_CELLS] for x in (lanes[index], groups))
                parent = place[grid.parent[self.lanes[lane]]]
                start = self.ends[parent, group] if depth else self.first[self.place[lane], group]
                self._call(lane, group, start)

    def _call(self, lane: np.ndarray, group: np.ndarray, start: np.ndarray) -> None:
        """March these cells from `start`, each once for every block of its directions."""
        blocks = np.arange(1, 1 + self.width).reshape(-1, _DIRECTIONS)
        cell = np.repeat(np.arange(lane.size), len(blocks))
        columns = np.tile(np.pad(blocks, [(0, 0), (1, 0)]), (lane.size, 1))
        lane, group, start = lane[cell], group[cell], start[cell[:, None], columns].T
        grid, lanes = self.grid, self.lanes[lane]
        batch = Lanes(
            numbers=self.numbers[:, group].swapaxes(-1, -2),
            start=start[:, :, 0].swapaxes(0, 1),
            number_changes=self.changes[columns[:, 1:], :, group[:, None]].transpose(2, 1, 3, 0),
            start_changes=start[:, :, 1:].transpose(1, 2, 0, 3),
            steps=grid.steps[lanes].T,
            flow=np.array([FLOWS[grid.chains[x].flow] for x in grid.chain[lanes]], float).T,
            viscous=self.viscous[group].T,
            switches=jax.tree.map(lambda x: np.outer(x, np.ones(cell.size)), self.switches),
        )
        index = lane[:, None], group[:, None], columns
        self.ends[index], outputs = marched(self.template, batch, self.coupled)
        self.outputs[index] = outputs.swapaxes(-1, -2).reshape(*columns.shape, -1)
        self.calls += -(-cell.size // LANES[self.coupled])

    def _aim(self, chain: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Find the change in its start that closes each cycle. True where it must run again."""
        last = np.searchsorted(self.lanes, [self.grid.chains[x].last for x in self.chains[chain]])
        start, starting = self.first[chain, group, 0], np.s_[1 : 1 + len(self.basis)]
        reading = self.basis / self.basis.sum(axis=(1, 2), keepdims=True)
        mirror = np.where(self.grid.folded[self.chains[chain], None], self.parity, 1.0)
        gaps = np.einsum("kcsm,vsm->kvc", self.ends[last, group], reading) * mirror[..., None]
        lost = ~np.isfinite(gaps).all(axis=(1, 2))
        gaps[lost] = 0
        monodromy, size = gaps[..., starting].copy(), np.abs(gaps[..., 0])
        gaps[..., 0] -= np.einsum("ksm,vsm->kv", start, reading)
        gaps[..., starting] = 0
        self.closing[chain, group] = closing = extrapolation(monodromy, HORIZON) @ gaps
        self.radius[chain, group] = spectral_radius(monodromy)

        stress = self.outputs[last, group, 0].reshape(last.size, STEPS, -1)[..., 0]
        swing = np.fmin(np.abs(stress).max(axis=1) / self.stiffness[group], 1)[:, None]
        remaining = (relaxing(monodromy, HORIZON) @ closing[..., :1])[..., 0]
        again = ~(np.abs(remaining) <= _TOLERANCE * (size + swing)).all(axis=1)

        landed = start + np.tensordot(gaps[..., 0], self.basis, 1)
        # Where cycles drift apart, extrapolation points back to the unstable one that they leave.
        repelled = np.linalg.det(np.eye(len(self.basis)) - monodromy) < 0
        further = (closing - gaps)[..., 0] * np.where(repelled[:, None] & (mirror > 0), -1, 1)
        aimed = _towards(landed, np.tensordot(further, self.basis, 1))
        if len(self.signals) == 1:  # the rate is only where Newton's method starts from
            aimed[:, -1] = landed[:, -1] = mirror[:, -1:] * self.ends[last, group, 0, -1]
        retreat = self.retreat[chain, group]
        again = (again | lost) & ~(lost & (start == retreat).all(axis=(1, 2)))
        aimed[lost] = landed[lost] = retreat[lost]
        self.retreat[chain, group] = landed
        self.first[chain[again], group[again], 0] = aimed[again]
        return again

    def _collect(self, paths: np.ndarray) -> None:
        """Close the cycles to first order, add up the modes, and note where each cycle starts."""
        grid, (groups, columns) = self.grid, self.first.shape[1:3]
        # From a cell's columns to its value, and its changes along all of the directions.
        spread = np.zeros((groups, columns, paths.shape[-1]))
        spread[:, 0, 0] = 1
        spread[np.arange(groups)[:, None], np.arange(columns)[self.used], 1 + self.own] = 1
        mixing = np.repeat(spread[None], self.chains.size, axis=0)
        mixing[:, :, 1 : 1 + len(self.basis)] = self.closing @ spread

        outputs = self.outputs.reshape(self.lanes.size, groups * columns, -1).swapaxes(1, 2)
        found = outputs @ mixing[self.place].reshape(self.lanes.size, groups * columns, -1)
        found = found.reshape(self.lanes.size, STEPS, -1, paths.shape[-1])
        found[:, :, 2] /= groups  # every mode has its own copy of the structure
        count = found.shape[2]
        paths[self.lanes, 1:, :count] = found
        later = self.lanes[grid.parent[self.lanes] >= 0]
        paths[later, 0, :count] = paths[grid.parent[later], -1, :count]

        starts = np.einsum("kgcsm,kgcp->ksgmp", self.first, mixing)[:, :, self.real]
        self.starts[self.chains, : self.rows] = starts
        for index in self.chains.tolist():
            chain, first = grid.chains[index], paths[grid.chains[index].first, 0]
            if chain.cyclic:
                mirror = _PARITIES if grid.folded[index] else np.ones(VARIABLES)
                first[:count] = (mirror[:, None] * paths[chain.last, -1])[:count]
            else:
                first[[0, -2, -1], 0] = chain.before.stress, chain.before.strain, chain.before.rate


def _towards(state: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Cell × variable × mode, moved along `change` but not so far that a stretch is lost."""
    stretch, growth = 1 + state[:, [0, 2, 3]], change[:, [0, 2, 3]]
    excess = np.where(growth > 0, growth / _MOST_GAIN, -growth / _MOST_LOSS) / np.abs(stretch)
    moved = state + change / np.maximum(excess.max(axis=(1, 2)), 1)[:, None, None]
    # τ + I stays positive definite: with the state's first row w, (1 + w)(1 + yy) > −yy xy².
    largest = np.sqrt(
        np.abs((1 + moved[:, 0]) * (1 + moved[:, 2]) / np.minimum(moved[:, 2], -1e-300))
    )
    moved[:, 1] = np.clip(moved[:, 1], -largest, largest)
    return moved
