"""Sharing the members out among a few compiled programs, whatever the number of devices."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError
from .costs import COMPILE_SECONDS, Costs
from .grid import Member

_MOST_IN_BATCH = 16  # so that a large bucket still spreads over a node's devices
_DEPTH_STEP = 5
_NARROWEST = 32  # below this, an accelerator's time goes into launching kernels
_TILE = 8  # tensor cores want widths that are a multiple of it


class Bucket(NamedTuple):
    """The shapes of one compiled program."""

    depth: int
    width: int
    batch: int | None  # members side by side; `None` for one at a time, with its depth looped


class Job(NamedTuple):
    """One call of a bucket's program, and the unit in which a sweep is saved."""

    number: int
    bucket: Bucket
    members: tuple[Member, ...]

    def seconds(self, costs: Costs) -> float:
        """A rough time."""
        depth, width, batch = self.bucket
        if batch:
            return batch * costs.seconds(depth, width, accelerator=True)
        return costs.seconds(self.members[0].depth, width)

    def memory(self, costs: Costs) -> int:
        return (self.bucket.batch or 1) * costs.memory(self.bucket.depth, self.bucket.width)


def plan(members: Sequence[Member], costs: Costs, accelerator: bool, memory: int) -> list[Job]:
    """Jobs of at most `memory` bytes each, bucket by bucket."""
    calls = _batched(members, costs, memory) if accelerator else _looped(members, costs)
    jobs = [Job(number, *call) for number, call in enumerate(calls)]
    largest = max(jobs, key=lambda job: job.memory(costs))
    if largest.memory(costs) > memory:
        raise InputError(
            f"A network of depth {largest.bucket.depth} and width {largest.bucket.width} needs"
            f" about {largest.memory(costs) / 1e9:.2g} GB on these data, and a job may use"
            f" {memory / 1e9:.2g} GB. Use smaller networks or fewer experiments, or raise --memory."
        )
    return jobs


def _looped(members: Sequence[Member], costs: Costs) -> list[tuple[Bucket, tuple[Member, ...]]]:
    """A width gets a bucket of its own only if padding it would cost more than compiling one."""
    by_width: dict[int, list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda member: (-member.width, -member.depth)):
        by_width[member.width].append(member)
    calls, bucket, wasted = [], None, 0.0
    for width, group in by_width.items():
        depth = group[0].depth
        if bucket:
            wasted += sum(
                costs.seconds(m.depth, bucket.width) - costs.seconds(m.depth, width) for m in group
            )
        if not bucket or wasted > COMPILE_SECONDS or depth > bucket.depth:
            bucket, wasted = Bucket(depth, width, None), 0.0
        calls += [(bucket, (member,)) for member in group]
    return calls


def _batched(
    members: Sequence[Member], costs: Costs, memory: int
) -> list[tuple[Bucket, tuple[Member, ...]]]:
    """Depths go in fives and widths in octaves. A bucket is split into batches of one size."""
    groups: dict[tuple[int, int], list[Member]] = defaultdict(list)
    for member in members:
        octave = math.ceil(math.log2(max(member.width, _NARROWEST)))
        groups[octave, math.ceil(member.depth / _DEPTH_STEP)].append(member)
    calls = []
    for _, group in sorted(groups.items(), reverse=True):
        depth = max(member.depth for member in group)
        width = _TILE * math.ceil(max(member.width for member in group) / _TILE)
        most = max(1, min(_MOST_IN_BATCH, memory // costs.memory(depth, width)))
        batch = math.ceil(len(group) / math.ceil(len(group) / most))
        bucket = Bucket(depth, width, batch)
        calls += [(bucket, tuple(group[i : i + batch])) for i in range(0, len(group), batch)]
    return calls
