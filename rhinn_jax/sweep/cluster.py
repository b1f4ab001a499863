"""Running jobs as a Slurm array, through submitit."""

import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from .costs import COMPILE_SECONDS, Costs
from .folder import Folder
from .node import JOB_MEMORY, Node
from .plan import Job
from .training import Workload

_POLL_SECONDS = 1.0
_SPARE_MINUTES, _SPARE_FACTOR = 10, 4  # on the estimate, for a task's time limit


@dataclass(frozen=True)
class Cluster:
    """An array of tasks that share the sweep's folder, each using all that its node grants it.

    Args:
        kind: "slurm", or "local" for submitit's stand-in on this machine.
        tasks: The length of the array.
        options: As for `submitit.SlurmExecutor`: partition, cpus_per_task, gpus_per_node, mem,
            time (in minutes) and so on.
    """

    kind: Literal["slurm", "local"] = "slurm"
    tasks: int = 8
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.tasks < 1:
            raise InputError(f"tasks is {self.tasks}. Give at least 1.")
        for name in ("cpus_per_task", "gpus_per_node"):
            if not isinstance(self.options.get(name, 0), int):
                raise InputError(f"{name} is {self.options[name]!r}. Give a whole number.")

    @property
    def accelerator(self) -> bool:
        asked = any(self.options.get(name) for name in ("gpus_per_node", "gpus_per_task"))
        return asked or "gpu" in str(self.options.get("gres"))

    @property
    def _per_task(self) -> int:
        return self.options.get("gpus_per_node" if self.accelerator else "cpus_per_task") or 1

    @property
    def parallel(self) -> int:
        """How many cores or devices share the work."""
        return self.tasks * self._per_task

    def __str__(self) -> str:
        return f"{self.parallel} × {'GPU' if self.accelerator else 'CPU core'} ({self.kind})"

    def job_memory(self) -> int:
        """The bytes that one job may use."""
        return JOB_MEMORY

    def run(
        self, workload: Workload, jobs: Sequence[Job], folder: Folder
    ) -> Generator[Job, None, None]:
        """Submit the jobs, and yield each as it appears in the folder."""
        costs = Costs.of(workload.problem, workload.schedule)
        shares = _equal_shares(jobs, costs, self.tasks)
        longest = max(sum(job.seconds(costs) + COMPILE_SECONDS for job in s) for s in shares)
        minutes = _SPARE_MINUTES + round(_SPARE_FACTOR * longest / self._per_task / 60)
        task = _Task(workload, folder, None if self.accelerator else self._per_task)
        submitted = self._submit(task, shares, minutes)
        try:
            yield from _watch(dict(zip(submitted, shares, strict=True)), folder)
        finally:
            for each in submitted:
                if not each.paths.result_pickle.exists():
                    each.cancel(check=False)

    def _submit(self, task: "_Task", shares: list[list[Job]], minutes: int) -> list[Any]:
        try:
            import submitit
            from submitit.core.utils import FailedJobError
        except ImportError:
            raise InputError("A cluster needs submitit: pip install 'rhinn-jax[slurm]'.") from None
        logs = task.folder.path / "logs"
        try:
            if self.kind == "local":
                executor = submitit.LocalExecutor(logs)
                executor.update_parameters(**{"timeout_min": minutes, **self.options})
            else:
                executor = submitit.SlurmExecutor(logs)
                defaults = {"job_name": "rhinn-sweep", "cpus_per_task": 1, "time": minutes}
                executor.update_parameters(**{**defaults, **self.options})
            return executor.map_array(task, shares)
        except (RuntimeError, ValueError, FailedJobError) as fault:
            raise InputError(
                f"The jobs could not be submitted. Check the cluster and its options.\n{fault}"
            ) from None


@dataclass(frozen=True)
class _Task:
    workload: Workload
    folder: Folder
    workers: int | None  # `None` on accelerators

    def __call__(self, jobs: list[Job]) -> None:
        node = Node(self.workers)
        if node.accelerator != (self.workers is None):
            raise InputError(f"This task has {node}, which is not what its jobs were planned for.")
        if waiting := [job for job in jobs if self.folder.load(job) is None]:
            for job in node.run(self.workload, waiting, self.folder):
                print(f"Saved job {job.number}", flush=True)

    def checkpoint(self, jobs: list[Job]) -> Any:
        """submitit calls this on pre-emption or at the time limit, and queues the task again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, jobs)


def _equal_shares(jobs: Sequence[Job], costs: Costs, count: int) -> list[list[Job]]:
    """Runs of neighbouring jobs, so that a task compiles few buckets, of about equal time."""
    seconds = np.array([job.seconds(costs) for job in jobs])
    places = (count * (seconds.cumsum() - seconds / 2) / seconds.sum()).astype(int)
    return [
        [jobs[i] for i in np.flatnonzero(places == place).tolist()] for place in np.unique(places)
    ]


def _watch(waiting: dict[Any, list[Job]], folder: Folder) -> Generator[Job, None, None]:
    """Follow the tasks to their end. One that fails does not stop the others."""
    failed = []
    while waiting:
        time.sleep(_POLL_SECONDS)
        for task, jobs in list(waiting.items()):
            ended = task.done()  # asked first, since the last job may be saved in between
            for job in [job for job in jobs if folder.load(job) is not None]:
                jobs.remove(job)
                yield job
            if ended or not jobs:
                del waiting[task]
                failed += [task.paths.stderr] if jobs else []
    if failed:
        raise InputError(
            f"{len(failed)} tasks ended before their jobs were done: see {failed[0]}. Finished jobs"
            " are saved, so the same command resumes."
        )
