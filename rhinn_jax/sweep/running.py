"""A sweep from its study to its table."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..ado.problem import identical_columns, removal_notes
from ..ado.schedule import PAPER, QUICK, Schedule
from ..files import PathLike
from .cluster import Cluster
from .costs import COMPILE_SECONDS, Costs
from .folder import Folder
from .grid import Grid, Member
from .node import Node
from .plan import Job, plan
from .results import Judge, Row, write_results
from .study import Study

PRESETS = {"quick": QUICK, "paper": PAPER}


def default_preset(on: Node | Cluster) -> str:
    """The paper's schedule takes hours on a few CPU cores."""
    return "paper" if on.accelerator else "quick"


def run(
    study: Study,
    out: PathLike,
    grid: Grid | None = None,
    schedule: Schedule | None = None,
    *,
    on: Node | Cluster | None = None,
    memory: int | None = None,
    announce: Callable[[str], None] = lambda _: None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Row]:
    """Train every network of the grid, or those that `out` still lacks, and write results.csv.

    Args:
        out: A new folder, or one that holds the same sweep.
        grid: By default, the paper's 100 architectures.
        schedule: By default, `QUICK` on CPUs and `PAPER` on accelerators.
        on: By default, all of this machine.
        memory: The most bytes for one job.
        announce: Called once, with the plan, a rough time and any terms left out.
        progress: Called as jobs finish.
    """
    on, grid = on or Node(), grid or Grid()
    schedule = schedule or PRESETS[default_preset(on)]
    workload, members = study.workload(schedule), grid.members()
    costs = Costs.of(workload.problem, schedule)
    folder = Folder(Path(out).absolute())
    jobs = folder.jobs(
        _settings(study, members, schedule, on.accelerator),
        lambda: plan(members, costs, on.accelerator, memory or on.job_memory()),
    )
    saved, waiting = [], []
    for job in jobs:
        (waiting if folder.load(job) is None else saved).append(job)
    notes = removal_notes(identical_columns(workload.problem))
    announce("\n".join([_describe(waiting, len(members), costs, on), *notes]))

    judge, rows = Judge(study, workload), []
    left = sum(len(job.members) for job in waiting)
    with contextlib.closing(on.run(workload, waiting, folder)) as trained:
        for job in itertools.chain(trained if waiting else (), saved):
            rows += map(judge.row, job.members, folder.load(job) or ())
            if len(rows) <= left:
                progress(f"{len(members) - left + len(rows)} of {len(members)} networks done")
    rows.sort(key=lambda row: row.member)
    write_results(folder.path / "results.csv", rows)
    return rows


def _settings(
    study: Study, members: Sequence[Member], schedule: Schedule, accelerator: bool
) -> dict[str, Any]:
    """Everything on which the rows depend, by the name that a refusal gives it."""
    axes = zip(Member._fields, zip(*members, strict=True), strict=True)
    return {
        "data": study.digest(),
        "library": [[str(term) for term in study.library.terms], repr(study.library.ranges)],
        "preset": dataclasses.asdict(schedule),
        **{name: sorted(set(values)) for name, values in axes},
        "hardware": "accelerator" if accelerator else "cpu",
        "version": importlib.metadata.version("rhinn-jax"),
    }


def _describe(waiting: Sequence[Job], total: int, costs: Costs, on: Node | Cluster) -> str:
    if not waiting:
        return f"All {total} networks are already trained."
    buckets = len({job.bucket for job in waiting})
    seconds = sum(job.seconds(costs) for job in waiting) / min(on.parallel, len(waiting))
    seconds += COMPILE_SECONDS * max(1, buckets / on.parallel)
    unit, size = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 100 else ("s", 1)
    return (
        f"Training {sum(len(job.members) for job in waiting)} of {total} networks on {on}."
        f" Buckets to compile: {buckets}. Rough time: {seconds / size:.0f} {unit}."
    )
