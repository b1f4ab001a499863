"""Protocols laid out on a grid.

A stage fills whole *lanes* of equal length, so one compiled program serves all data. Lanes that
follow one another form a *chain*: a test with its history, or a steady cycle that closes on itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import Flow, Signal
from ...errors import InputError
from ...law import AnyLaw
from ...law.symmetry import state_parities
from ..protocol import Protocol, Stage, require_shear
from ..response import Sample
from .bdf import Step
from .spacing import STEPS, Curve, bdf_weights, graded, node_times, swings

MAX_LANES = 4096
_NODES = STEPS + 1
_RAMP_STEPS, _ROUGH_RAMP_STEPS = 32, 12
_MOST_RINGING = 24  # lanes, each for a swing of the rate
_INSTANT = 1e-9  # of the first step: how long a jump takes
_NO_JUMP = 1e-3  # of the stage's largest rate or stress; the first step absorbs less


_NO_LANES = (
    np.zeros((0, len(Step._fields), STEPS)),
    np.zeros((0, _NODES, 2)),
    np.zeros((0, STEPS)),
    *np.zeros((2, 0), int),
)


class Placement(NamedTuple):
    """Where some samples lie. Nodes are numbered through all lanes, as in a flat trajectory."""

    left: np.ndarray  # the node before each sample
    share: np.ndarray  # of the way to the next
    sign: np.ndarray  # −1 in the mirrored half of a cycle
    opening: np.ndarray  # whether it lies in the first step under a new stress
    nodes: np.ndarray  # all of those stages' nodes, apart from the ones within a jump
    time: np.ndarray  # of these nodes, on the protocol's clock
    firsts: np.ndarray  # the node at which each stage begins, before any jump

    def of(self, signal: Signal) -> "Placement":
        """Where to read that signal. Until a stress's first step, the rate is the old one."""
        return (
            self._replace(share=np.where(self.opening, 1.0, self.share))
            if signal == "rate"
            else self
        )

    def at_samples(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values that have a first axis of nodes, without mirroring them."""
        share = self.share.reshape(-1, *[1] * (values.ndim - 1))
        return (1 - share) * values[self.left] + share * values[self.left + 1]


class Chain(NamedTuple):
    first: int  # lane
    last: int
    before: Sample
    cyclic: bool
    flow: Flow


class _End(NamedTuple):
    """Where a stage ends. What the law decides is NaN."""

    lane: int
    chain: int
    strain: float
    rate: float
    stress: float


@dataclass(frozen=True, eq=False)
class Grid:
    """Protocols on a grid, ready for any law with the same symmetry."""

    protocols: tuple[Protocol, ...]
    steps: np.ndarray  # lane × field of `Step` × step
    motion: np.ndarray  # lane × node × (strain, rate), wherever those are imposed
    widths: np.ndarray  # lane × step, in seconds
    parent: np.ndarray  # the lane before each, or −1
    chain: np.ndarray  # of each lane
    chains: tuple[Chain, ...]
    folded: np.ndarray  # for each chain, whether it is half of a cycle
    placements: tuple[Placement, ...]  # of each protocol's samples
    steady_flows: tuple[tuple[Stage, Placement], ...]

    @classmethod
    def of(
        cls,
        protocols: Sequence[Protocol],
        law: AnyLaw,
        *,
        resolution: float | Sequence[float] = 1,
        guides: Sequence[Curve | None] | None = None,
        rough: bool = False,
    ) -> "Grid":
        """Lay the protocols out.

        Args:
            law: Only its terms count: if they are symmetric, half of a cycle tells the whole.
            resolution: Multiplies the number of steps, of all protocols or of each.
            guides: For each protocol, the expected response against its clock. Nodes gather where
                that bends.
            rough: Take a single lane for each stage, by backward Euler. That is good to a few per
                cent, and never overshoots however long its steps are.
        """
        require_shear(law, protocols)
        layout = _Layout(state_parities(law) is not None, rough)
        placed: dict[int, Placement] = {}
        for index in sorted(range(len(protocols)), key=lambda i: len(protocols[i].history)):
            layout.resolution = np.broadcast_to(resolution, len(protocols))[index]
            placed[index] = layout.add(protocols[index], guides[index] if guides else None)
        columns = zip(_NO_LANES, *layout.blocks, strict=True)
        steps, motion, widths, parent, chain = map(np.concatenate, columns)
        return cls(
            protocols=tuple(protocols),
            steps=steps,
            motion=motion,
            widths=widths,
            parent=parent,
            chain=chain,
            chains=tuple(layout.chains),
            folded=np.array(layout.folded, bool),
            placements=tuple(placed[index] for index in range(len(protocols))),
            steady_flows=tuple(layout.steady_flows),
        )

    @cached_property
    def imposes_stress(self) -> bool:
        return bool(Step(*self.steps.swapaxes(0, 1)).stressed.any())

    @cached_property
    def has_inertia(self) -> bool:
        return bool(Step(*self.steps.swapaxes(0, 1)).inertia.any())

    @cached_property
    def generations(self) -> list[np.ndarray]:
        """The first lanes of all chains, then the lanes that follow those, and so on."""
        depth = np.zeros(self.parent.size, int)
        for lane, parent in enumerate(self.parent.tolist()):
            depth[lane] = 0 if parent < 0 else depth[parent] + 1
        return np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])

    def chain_of(self, placement: Placement) -> int:
        return int(self.chain[placement.nodes[0] // _NODES])

    def scaled(self, factors: np.ndarray) -> "Grid":
        """A grid of tests from rest under stress control, with each one's stress multiplied."""
        steps, by_chain = self.steps.copy(), np.zeros(len(self.chains))
        by_chain[[self.chain_of(x) for x in self.placements]] = factors
        Step(*steps.swapaxes(0, 1)).target[...] *= by_chain[self.chain, None]
        return replace(self, steps=steps)


@dataclass
class _Layout:
    """A grid while its stages are added."""

    symmetric: bool
    rough: bool
    resolution: float = 1
    lanes: int = 0
    blocks: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    folded: list[bool] = field(default_factory=list)
    steady_flows: list[tuple[Stage, Placement]] = field(default_factory=list)
    ends: dict[int, _End] = field(default_factory=dict)  # by the stage's identity

    def add(self, protocol: Protocol, guide: Curve | None) -> Placement:
        known = [i for i, stage in enumerate(protocol.history, 1) if id(stage) in self.ends]
        period = None if protocol.period is None else float(protocol.period)
        if known:
            end = self.ends[id(protocol.history[known[-1] - 1])]
        else:
            before = Sample(*map(float, protocol.before))
            end = _End(-1, len(self.chains), *before[1:])
            self.chains.append(Chain(self.lanes, self.lanes, before, bool(period), protocol.flow))
            self.folded.append(bool(period and self.symmetric and protocol.mirrored))
        for stage in protocol.history[known[-1] if known else 0 :]:
            end, _ = self._stage(stage, end, 2)
        fewest = 4 if len(protocol.stages) < 3 else 3 if len(protocol.stages) < 16 else 2
        clock, parts = float(protocol.clock), []
        for stage in protocol.stages:
            own = guide and (lambda time, clock=clock: guide(clock + time))
            end, part = self._stage(stage, end, fewest if stage.time.size else 2, own, period)
            parts.append(part._replace(time=clock + part.time))
            clock += float(stage.duration)
        return Placement(*map(np.concatenate, zip(*parts, strict=True)))

    def _stage(
        self,
        stage: Stage,
        start: _End,
        fewest: int,
        guide: Curve | None = None,
        period: float | None = None,
    ) -> tuple[_End, Placement]:
        def signal(time: np.ndarray) -> np.ndarray:
            return np.asarray(stage.signal(time), float)

        samples, stressed = np.asarray(stage.time, float), stage.control == "stress"
        sign, knots = np.ones(samples.size), np.union1d(samples, [0.0, float(stage.duration)])
        if period:
            span = period / (1 + self.folded[start.chain])
            laps, samples = np.divmod(samples, span)
            sign, knots = np.where(span < period, (-1) ** laps, 1.0), np.array([0.0, span])
        scouted = signal(np.union1d(knots, np.linspace(0, knots[-1], 257)))
        wanted = 2 * max(1, swings(scouted) - 1) if period else max(fewest, swings(scouted))
        inertia = 0.0 if stage.inertia is None else float(stage.inertia)
        if inertia and guide and not period:
            wanted = max(wanted, min(swings(np.diff(guide(knots)) / np.diff(knots)), _MOST_RINGING))
        count = 1 if self.rough or stage.settles else math.ceil(self.resolution * wanted)
        if self.lanes + count > MAX_LANES:
            raise InputError(
                f"The tests need more than {MAX_LANES * STEPS:,} steps in all, at {STEPS} for each"
                " swing and up to 256 for each hold. Use fewer or shorter records."
            )

        if stressed:
            jump, size = scouted[0] - start.stress, np.abs(scouted).max()
        else:
            early = 1e-3 * knots[1] / STEPS
            jump = np.diff(signal(np.array([0, early])))[0] / early - start.rate
            size = np.abs(np.diff(scouted)).sum() / knots[-1]
        stepped = not (period or abs(jump) <= _NO_JUMP * size)
        fine = int(_RAMP_STEPS * self.resolution)
        ramp = _ROUGH_RAMP_STEPS if self.rough or stage.settles else fine
        ramp *= stepped and not inertia
        index = np.arange(count * STEPS)
        after_ramp = (index >= ramp) & (index // STEPS == ramp // STEPS)
        ages = np.where(after_ramp, index - ramp, index % STEPS)
        if self.rough or stage.settles:
            ranks = np.linspace(0, 1, index.size - ramp + 1)
            time, orders = np.interp(ranks, np.linspace(0, 1, knots.size), knots), 1
        else:
            time = node_times(signal, knots, graded(ages[ramp:], self.resolution), stepped, guide)
            # Higher orders would carry on a response that was over within the first step.
            orders = np.maximum(1, ages + 1 - 2 * (stepped & after_ramp))
        remaining = _INSTANT * time[1] * (1 - graded(ages[:ramp])) if ramp else np.zeros(1)
        widths = np.r_[-np.diff(remaining), np.diff(time)]
        values = np.r_[np.full(ramp, scouted[0]), signal(time)]
        lag = np.r_[remaining[1:], np.zeros(time.size - 1)]
        mirror = -1 if self.folded[start.chain] else 1
        steps, motion = _equations(values, widths, orders, lag, stressed, start, period and mirror)
        steps = steps._replace(inertia=np.full(lag.size, inertia))

        lanes = self.lanes + np.arange(count)
        rows = STEPS * np.arange(count)[:, None] + np.arange(_NODES)
        steps = np.array(steps).reshape(-1, count, STEPS).swapaxes(0, 1)
        chain, parent = np.full(count, start.chain), np.r_[start.lane, lanes[:-1]]
        self.blocks.append((steps, motion[rows], widths.reshape(count, STEPS), parent, chain))
        self.chains[start.chain] = self.chains[start.chain]._replace(last=int(lanes[-1]))

        left = np.clip(np.searchsorted(time, samples) - 1, 0, time.size - 2)
        share = (samples - time[left]) / np.diff(time)[left]
        nodes = np.arange(ramp + ramp // STEPS, rows.size)
        placement = Placement(
            _NODES * self.lanes + left + ramp + (left + ramp) // STEPS,
            share,
            sign,
            (left == 0) & (stressed and not (period or inertia)),
            _NODES * self.lanes + nodes,
            time[rows.ravel()[nodes] - ramp],
            _NODES * lanes[:1],
        )
        if stage.settles:
            self.steady_flows.append((stage, placement))
        self.lanes += count
        last_stress = values[-1] if stressed and not inertia else np.nan
        self.ends[id(stage)] = end = _End(
            int(lanes[-1]), start.chain, motion[-1, 0], motion[-1, 1], last_stress
        )
        return end, placement


def _equations(
    values: np.ndarray,
    widths: np.ndarray,
    orders: np.ndarray | int,
    lag: np.ndarray,
    stressed: bool,
    start: _End,
    mirror: float | None,
) -> tuple[Step, np.ndarray]:
    """The steps of a stage whose signal has `values` at the nodes, and the motion at the nodes.

    The rate is the formula's own derivative of the strain, and γ̈ that of the rate. A spring is
    then exact on any grid, and no strain is lost between nodes.
    """
    weights = bdf_weights(widths, np.broadcast_to(orders, widths.shape))
    reach = 1 / weights.sum(axis=0)

    def derivative(y: np.ndarray) -> np.ndarray:
        used = ((j, w) for j, w in enumerate(weights) if w.any())
        return np.array([w * (y[1:] - np.roll(y, j)[:-1]) for j, w in used]).sum(axis=0)

    memory, none = (weights[1] * reach, weights[2] * reach), np.zeros(lag.size)
    if stressed:
        step = Step(reach, *memory, none + 1, values[1:], lag, none, none, none, none)
        return step, np.full((values.size, 2), np.nan)
    target, ramp = derivative(values), np.count_nonzero(lag) + bool(lag.any())
    target[:ramp] = target[ramp]
    rate = np.r_[mirror * target[-1] if mirror else start.rate, target]
    if ramp:
        rate[1:] += (start.rate - target[0]) * lag / (lag[0] + widths[0])
    strain = start.strain + values - values[0]
    step = Step(reach, *memory, none, target, lag, none, strain[1:], rate[1:], derivative(rate))
    return step, np.c_[strain, rate]
