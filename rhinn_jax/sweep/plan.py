"""Sharing the members out among jobs and compiled programs, whatever the number of devices."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .costs import COMPILE_SECONDS, Costs
from .grid import Member

# Units times rows in a step. Far fewer would leave an accelerator launching kernels, and far more
# would leave a node's other devices idle. The paper's grid makes eight such jobs.
_JOB_SIZE = 15_000_000
_TILE = 4  # tensor cores want rows of whole 16-byte words


class Bucket(NamedTuple):
    """The shapes of a job's arrays."""

    depth: int
    width: int
    batch: int | None  # members side by side; `None` for one at a time


class Job(NamedTuple):
    """One call of a compiled program, and the unit in which a sweep is saved."""

    number: int
    bucket: Bucket
    members: tuple[Member, ...]

    @property
    def depths(self) -> list[int]:
        """In falling order."""
        return sorted((member.shape[0] for member in self.members), reverse=True)

    @property
    def program(self) -> Hashable:
        """The same for jobs that one compilation serves."""
        return self.members[0].kind, self.bucket, self.bucket.batch and tuple(self.depths)

    def seconds(self, costs: Costs) -> float:
        """A rough time, without compiling."""
        if self.bucket.batch:
            return costs.device_seconds(self.depths, self.bucket.width)
        return costs.core_seconds(self.depths[0], self.bucket.width)

    def memory(self, costs: Costs) -> int:
        return len(self.members) * costs.memory(self.bucket.depth, self.bucket.width)


Call = tuple[Bucket, tuple[Member, ...]]


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items that share each key, in order of first appearance."""
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def plan(
    members: Sequence[Member],
    costs_of: Callable[[Member], Costs],
    accelerator: bool,
    memory: int,
    earlier: Collection[Job] = (),
) -> list[Job]:
    """Jobs of at most `memory` bytes each, for the members that are in no earlier job."""
    planned = {member for job in earlier for member in job.members}
    calls: list[Call] = []
    for group in grouped(members, lambda m: (m.kind, m.paddable or m.shape)):
        costs, new = costs_of(group[0]), [member for member in group if member not in planned]
        if new:
            calls += _batched(new, costs, memory) if accelerator else _looped(new, group, costs)
    jobs = [Job(number, *call) for number, call in enumerate(calls, len(earlier))]
    for job in jobs:
        if (needed := job.memory(costs_of(job.members[0]))) > memory:
            raise InputError(
                f"A network of depth {job.bucket.depth} and width {job.bucket.width} needs about"
                f" {needed / 1e9:.2g} GB on these data, and a job may use {memory / 1e9:.2g} GB."
                " Use smaller networks or fewer experiments, or raise --memory."
            )
    return jobs


def equal_shares(jobs: Sequence[Job], seconds: Sequence[float], count: int) -> list[list[Job]]:
    """At most `count` shares of about equal time, each of which compiles few programs."""
    order = np.concatenate(grouped(range(len(jobs)), lambda index: jobs[index].program))
    times = np.asarray(seconds)[order]
    places = (count * (times.cumsum() - times / 2) / times.sum()).astype(int)
    return [[jobs[i] for i in order[places == place].tolist()] for place in np.unique(places)]


def _largest_first(member: Member) -> tuple[int, int]:
    return -member.shape[1], -member.shape[0]


def _looped(new: Sequence[Member], everyone: Sequence[Member], costs: Costs) -> list[Call]:
    """A width gets a bucket of its own only if padding it would cost more than compiling one.

    Each shape counts once. So more seeds change no member's bucket, nor with it the rounding.
    """
    shapes = dict.fromkeys(member.shape for member in sorted(everyone, key=_largest_first))
    buckets, bucket, wasted = {}, None, 0.0
    for group in grouped(shapes, lambda shape: shape[1]):
        depth, width = group[0]
        if bucket:
            wasted += sum(
                costs.core_seconds(d, bucket.width) - costs.core_seconds(d, w) for d, w in group
            )
        if not bucket or wasted > COMPILE_SECONDS or depth > bucket.depth:
            bucket, wasted = Bucket(depth, width, None), 0.0
        buckets[width] = bucket
    return [(buckets[member.shape[1]], (member,)) for member in sorted(new, key=_largest_first)]


def _batched(members: Sequence[Member], costs: Costs, memory: int) -> Iterator[Call]:
    """Every copy of the grid of shapes is cut alike, so that more copies compile nothing more.

    Copies that are too small to make a job are joined first.
    """
    copies = grouped(members, lambda member: member._replace(depth=0, width=0))
    size = max(sum(math.prod(member.shape) for member in copy) for copy in copies) * costs.rows
    count = math.ceil(len(copies) / max(_JOB_SIZE // size, 1))
    for start in range(count):
        joined = [member for copy in copies[start::count] for member in copy]
        yield from _like_calls(sorted(joined, key=_largest_first), costs, memory)


def _like_calls(members: Sequence[Member], costs: Costs, memory: int) -> list[Call]:
    """As few runs of neighbours as `_JOB_SIZE` allows, with the largest as small as it can be."""

    def runs(most_units: int) -> list[Call]:
        calls: list[Call] = []
        for member in members:
            call = _call([*calls[-1][1], member]) if calls else None
            if call and fits(Job(0, *call), most_units):
                calls[-1] = call
            else:
                calls.append(_call([member]))
        return calls

    def fits(job: Job, most_units: int) -> bool:
        return sum(job.depths) * job.bucket.width <= most_units and job.memory(costs) <= memory

    limits = range(_JOB_SIZE // costs.rows + 1)
    count = len(runs(limits[-1]))
    return runs(bisect.bisect_left(limits, True, key=lambda limit: len(runs(limit)) <= count))


def _call(members: Sequence[Member]) -> Call:
    depth, width = map(max, zip(*(member.shape for member in members), strict=True))
    tile = _TILE if members[0].paddable else 1
    return Bucket(depth, tile * math.ceil(width / tile), len(members)), tuple(members)
