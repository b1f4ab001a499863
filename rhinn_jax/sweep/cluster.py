"""Running jobs as a Slurm array, through submitit."""

import os
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from . import slurm
from .costs import COMPILE_SECONDS
from .folder import Folder
from .node import JOB_MEMORY, Node
from .plan import Job, equal_shares
from .training import Workload

_POLL_SECONDS = 1.0
_NFS_SECONDS = 90.0  # by default a client may take a minute to see a new file
_SPARE_MINUTES, _SPARE_FACTOR = 10, 4  # on the estimate, for a task's time limit
_FINAL_STATES = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "REVOKED", "SPECIAL_EXIT", "TIMEOUT"),
)


@dataclass(frozen=True)
class Cluster:
    """An array of tasks that share the sweep's folder, each using all that its node grants it.

    Args:
        kind: "slurm", or "local" for submitit's stand-in on this machine.
        tasks: The length of the array.
        options: As for `submitit.SlurmExecutor`: partition, cpus_per_task, gpus_per_node, mem,
            time and so on. Any of them may be text, as sbatch would take it.
    """

    kind: Literal["slurm", "local"] = "slurm"
    tasks: int = 8
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.tasks < 1:
            raise InputError(f"tasks is {self.tasks}. Give at least 1.")
        object.__setattr__(self, "options", slurm.typed(self.options))

    @property
    def accelerator(self) -> bool:
        return slurm.gpus(self.options) > 0

    @property
    def _per_task(self) -> int:
        return slurm.gpus(self.options) or slurm.cpus(self.options)

    @property
    def parallel(self) -> int:
        """How many cores or devices share the work."""
        return self.tasks * self._per_task

    def __str__(self) -> str:
        return f"{self.parallel} × {'GPU' if self.accelerator else 'CPU core'} ({self.kind})"

    def job_memory(self) -> int:
        """The bytes that one job may use."""
        return JOB_MEMORY if self.accelerator else slurm.memory(self.options) or JOB_MEMORY

    def run(
        self, workload: Workload, jobs: Sequence[Job], folder: Folder
    ) -> Generator[Job, None, None]:
        """Submit the jobs, and yield each as it appears in the folder."""
        shares = equal_shares(jobs, list(map(workload.seconds, jobs)), self.tasks)
        longest = max(sum(workload.seconds(job) + COMPILE_SECONDS for job in s) for s in shares)
        minutes = _SPARE_MINUTES + round(_SPARE_FACTOR * longest / self._per_task / 60)
        task = _Task(workload, folder, self.accelerator, self._per_task)
        submitted = self._submit(task, shares, minutes)
        delay = _NFS_SECONDS if self.kind == "slurm" else 0.0
        try:
            yield from _watch(dict(zip(submitted, shares, strict=True)), folder, delay)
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
            if self.kind == "slurm":
                executor = submitit.SlurmExecutor(logs)
                executor.update_parameters(**slurm.parameters(self.options, minutes))
                return executor.map_array(task, shares)
            executor, submitted = submitit.LocalExecutor(logs), []
            for share, gpus in zip(shares, self._local_gpus(len(shares)), strict=True):
                own = {"gpus_per_node": len(gpus), "visible_gpus": gpus}
                limit = {"timeout_min": self.options.get("time", minutes)}
                executor.update_parameters(**{**limit, **self.options, **own})
                submitted.append(executor.submit(task, share))
            return submitted
        except (RuntimeError, ValueError, FailedJobError) as fault:
            raise InputError(
                f"The jobs could not be submitted. Check the cluster and its options.\n{fault}"
            ) from None

    def _local_gpus(self, tasks: int) -> list[list[int]]:
        """Each task's own. submitit would give all of them the first."""
        each = slurm.gpus(self.options)
        numbers = list(range(tasks * each))
        if each and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            numbers = [int(x) for x in visible.split(",") if x.strip().isdecimal()]
            if len(numbers) < tasks * each:
                raise InputError(
                    f"{tasks} tasks need {tasks * each} GPUs, and CUDA_VISIBLE_DEVICES numbers"
                    f" {len(numbers)}. Lower --tasks, or leave out --cluster."
                )
        return [numbers[each * task : each * (task + 1)] for task in range(tasks)]


@dataclass(frozen=True)
class _Task:
    workload: Workload
    folder: Folder
    accelerator: bool
    workers: int

    def __call__(self, jobs: list[Job]) -> None:
        node = Node(self.workers, None if self.accelerator else ())
        if self.accelerator and not node.accelerator:
            raise InputError("This task sees no GPU. Check its options and JAX's CUDA plugin.")
        if waiting := [job for job in jobs if self.folder.load(job) is None]:
            for job in node.run(self.workload, waiting, self.folder):
                print(f"Saved job {job.number}", flush=True)

    def checkpoint(self, jobs: list[Job]) -> Any:
        """submitit calls this on pre-emption or at the time limit, and queues the task again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, jobs)


def _watch(
    waiting: dict[Any, list[Job]], folder: Folder, delay: float
) -> Generator[Job, None, None]:
    """Follow the tasks to their end. One that fails does not stop the others.

    A task's files have `delay` seconds to appear after it seems to have ended.
    """
    logs: list[Path] = []
    deadlines: dict[Any, float] = {}
    while waiting:
        time.sleep(_POLL_SECONDS)
        for task, jobs in list(waiting.items()):
            failed = False  # decided first, since the last job may be saved in between
            if task not in deadlines and task.done():
                deadlines[task] = time.monotonic() + delay
            elif task in deadlines and time.monotonic() >= deadlines[task]:
                del deadlines[task]
                failed = _has_ended(task)
            for job in [job for job in jobs if folder.load(job) is not None]:
                jobs.remove(job)
                yield job
            if failed or not jobs:
                del waiting[task]
                logs += [task.paths.stderr] if jobs else []
    if logs:
        raise InputError(
            f"{len(logs)} tasks ended before their jobs were done: see {logs[0]}. Finished jobs"
            " are saved, so the same command resumes."
        )


def _has_ended(task: Any) -> bool:
    """submitit takes a suspended task for done, and then asks Slurm about it no more."""
    task.watcher.clear()
    final = task.state.startswith((*_FINAL_STATES, "FINISHED", "INTERRUPTED"))  # the last if local
    return final or task.paths.result_pickle.exists()
