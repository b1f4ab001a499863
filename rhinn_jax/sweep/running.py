"""A sweep from its study to its table."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..ado.problem import removal_notes, removed_terms
from ..ado.schedule import PAPER, QUICK, Schedule
from ..errors import InputError
from ..files import PathLike
from ..law import Library
from .cluster import Cluster
from .costs import COMPILE_SECONDS
from .folder import REMEDY, Folder
from .grid import LIBRARIES, Grid, Member
from .manifest import Manifest, definitions, library_name
from .node import Node
from .plan import Job, plan
from .results import Judge, Row, best_row, require_own_model, write_model, write_results
from .study import Study
from .training import Workload

PRESETS = {"quick": QUICK, "paper": PAPER}
# Seconds on a core, besides training and compiling its programs.
_WORKER_START, _JUDGE_COMPILE, _JUDGE_ROW = 4.0, 9.0, 0.05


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
    weights: bool = False,
    announce: Callable[[str], None] = lambda _: None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Row]:
    """Train the networks of the grid that `out` lacks, and write results.csv and model.json.

    Args:
        out: A new folder, or one that holds a sweep of the same data on the same schedule.
        grid: By default, the paper's 100 architectures.
        schedule: By default, `QUICK` on CPUs and `PAPER` on accelerators.
        on: By default, all of this machine.
        memory: The most bytes for one job.
        weights: Whether to keep those of the networks that are trained now.
        announce: Called once, with the plan, a rough time and any terms left out.
        progress: Called as jobs finish.

    Returns:
        A row for every trained network in the folder, those of earlier grids included.
    """
    on, grid, folder = on or Node(), grid or Grid(), Folder(Path(out).absolute())
    schedule = schedule or PRESETS[default_preset(on)]
    libraries = LIBRARIES | {library_name(study.library): study.library}
    libraries |= grid.libraries if isinstance(grid.libraries, Mapping) else {}
    members = grid.members(library_name(study.library))
    require_own_model(folder.path / "model.json")
    settings = _settings(study, schedule, on)
    manifest = folder.manifest() or Manifest(settings, {}, [])
    saved = {job: None for job in manifest.jobs if folder.load(job) is not None}
    _require_same(folder, manifest, settings, _members(saved), libraries, grid)

    wanted = set(members)
    begun = [x for x in manifest.jobs if x not in saved and not wanted.isdisjoint(x.members)]
    treatments = dict.fromkeys(x.treatment for x in [*members, *_members([*saved, *begun])])
    prepared = {x: study.prepared(schedule, libraries[x.library], x) for x in treatments}
    workload = Workload(schedule, prepared, grid.networks, weights)
    new = plan(members, workload.costs, on.accelerator, memory or on.job_memory(), manifest.jobs)
    if waiting := begun + new:
        named = manifest.definitions | definitions(members, libraries, grid.networks)
        folder.declare(Manifest(manifest.settings, named, manifest.jobs + new))
    left, done = len(_members(waiting)), len(_members(saved))
    outlook = _describe(waiting, left + done, workload, on)
    announce("\n".join([outlook, *_notes(workload, saved, folder)]))

    judge, rows = Judge(study), []
    with contextlib.closing(on.run(workload, waiting, folder)) as trained:
        for job in itertools.chain(trained if waiting else (), saved):
            for member, outcome in zip(job.members, folder.load(job) or (), strict=True):
                rows.append(judge.row(member, outcome, prepared[member.treatment].problem))
            if job not in saved:
                progress(f"{done + len(rows)} of {done + left} networks done")
    rows.sort(key=lambda row: row.member)
    write_results(folder.path / "results.csv", rows)
    if best := best_row(rows):
        write_model(folder.path / "model.json", best)
    return rows


def _settings(study: Study, schedule: Schedule, on: Node | Cluster) -> dict[str, object]:
    """What all rows of a folder share, by the name that a refusal gives it."""
    return {
        "data": study.digest(),
        "preset": dataclasses.asdict(schedule),
        "hardware": "accelerator" if on.accelerator else "cpu",
        "version": importlib.metadata.version("rhinn-jax"),
    }


def _members(jobs: Iterable[Job]) -> list[Member]:
    return [member for job in jobs for member in job.members]


def _require_same(
    folder: Folder,
    manifest: Manifest,
    settings: dict[str, object],
    trained: Sequence[Member],
    libraries: Mapping[str, Library],
    grid: Grid,
) -> None:
    """Raise if the settings have changed, or the meaning of a name in some trained member's row."""
    if unknown := {member.library for member in trained} - set(libraries):
        raise InputError(
            f"{folder.path} holds networks of the library {min(unknown)!r}, which their rows need."
            f" Keep it in the grid. {REMEDY}"
        )
    asked = Manifest(settings, definitions(trained, libraries, grid.networks), [])
    if changed := manifest.differences(asked):
        raise InputError(
            f"{folder.path} holds a sweep that differs from this one in: {', '.join(changed)}."
            f" {REMEDY}"
        )


def _notes(workload: Workload, saved: Iterable[Job], folder: Folder) -> Iterator[str]:
    removed = (removed_terms(prepared.problem) for prepared in workload.prepared.values())
    yield from dict.fromkeys(note for terms in removed for note in removal_notes(terms))
    if workload.weights:
        bare = len(_members(job for job in saved if not folder.arrays(job, 0, "samples")))
        if bare:
            yield f"{bare} networks were trained earlier, and their weights were not kept."


def _describe(waiting: Sequence[Job], total: int, workload: Workload, on: Node | Cluster) -> str:
    if not waiting:
        return f"All {total} networks are already trained."
    programs, slots = len({job.program for job in waiting}), min(on.parallel, len(waiting))
    times = list(map(workload.seconds, waiting))
    # A slot that runs out of work takes up another's program, and compiles it again.
    seconds = max(sum(times) / slots, *times) + COMPILE_SECONDS * (programs + slots - 1) / slots
    libraries = {treatment.library for treatment in workload.prepared}
    seconds += _WORKER_START + _JUDGE_COMPILE * len(libraries) + _JUDGE_ROW * total
    unit, size = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 100 else ("s", 1)
    return (
        f"Training {len(_members(waiting))} of {total} networks on {on}."
        f" Programs to compile: {programs}. Rough time, with that: {seconds / size:.0f} {unit}."
    )
