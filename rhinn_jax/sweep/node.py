"""Running jobs on one machine: a process for each CPU core, or a thread for each accelerator."""

import contextlib
import queue
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import jax

from ..errors import InputError
from ..selection.host import threads
from . import hardware, worker
from .folder import Folder
from .plan import Job, equal_shares, grouped
from .training import Trained, Trainer, Workload

JOB_MEMORY = 4 * 10**9  # bytes
_PROCESS_MEMORY = 10**9  # a worker's libraries and programs, in bytes

Slot = tuple[Callable[[Job], list[Trained]], Iterable[Job]]  # what trains, and its jobs


@dataclass(frozen=True)
class Node:
    """This machine.

    Args:
        workers: The most jobs at once. By default, one for every core or device.
        devices: JAX devices on which to run batches of members. By default, the accelerators.
            With none, the CPU's cores train one member at a time.
    """

    workers: int | None = None
    devices: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}. Give at least 1.")

    def _devices(self) -> Sequence[Any]:
        if self.devices is None:
            return [device for device in jax.local_devices() if device.platform != "cpu"]
        return self.devices

    @property
    def accelerator(self) -> bool:
        return bool(self._devices())

    @property
    def parallel(self) -> int:
        """How many cores or devices share the work."""
        return min(len(self._devices()) or hardware.cores(), self.workers or sys.maxsize)

    def __str__(self) -> str:
        kind = self._devices()[0].device_kind if self.accelerator else "CPU core"
        return f"{self.parallel} × {kind}"

    def job_memory(self) -> int:
        """The bytes that one job may use."""
        limits = [(d.memory_stats() or {}).get("bytes_limit") for d in self._devices()]
        return min([JOB_MEMORY, *filter(None, limits)]) if limits else hardware.free_memory()

    def run(
        self, workload: Workload, jobs: Sequence[Job], folder: Folder
    ) -> Generator[Job, None, None]:
        """Train and save the jobs, yielding each as it is done."""
        ended, stopped = queue.SimpleQueue[Job | Future[None]](), threading.Event()

        def serve(train: Callable[[Job], list[Trained]], share: Iterable[Job]) -> None:
            for job in share:
                if not stopped.is_set():
                    folder.save(job, train(job))
                    ended.put(job)

        with contextlib.ExitStack() as stack:
            if self.accelerator:
                slots = self._on_devices(workload, jobs)
            else:
                slots = self._on_cores(workload, jobs, stack)
            pool = stack.enter_context(threads(len(slots)))
            stack.callback(stopped.set)
            for slot in slots:
                pool.submit(serve, *slot).add_done_callback(ended.put)
            for _ in range(len(jobs) + len(slots)):
                if isinstance(event := ended.get(), Future):
                    event.result()  # raises what ended the slot
                else:
                    yield event

    def _on_devices(self, workload: Workload, jobs: Sequence[Job]) -> list[Slot]:
        """Every program is compiled first, because XLA's autotuning waits for a running job."""
        shares = equal_shares(jobs, list(map(workload.seconds, jobs)), self.parallel)
        trainers = [Trainer(workload, device) for device in self._devices()]
        slots = list(zip(trainers, shares, strict=False))
        with threads(hardware.cores()) as pool:
            compiling = [
                pool.submit(trainer.compile, alike[0])
                for trainer, share in slots
                for alike in grouped(share, lambda job: job.program)
            ]
            for each in compiling:
                each.result()
        return [*slots]

    def _on_cores(
        self, workload: Workload, jobs: Sequence[Job], stack: contextlib.ExitStack
    ) -> list[Slot]:
        each = _PROCESS_MEMORY + max(job.memory(workload.costs(job.members[0])) for job in jobs)
        count = max(1, min(self.parallel, len(jobs), hardware.free_memory() // each))
        waiting, trainer = _Waiting(jobs, workload.seconds), Trainer(workload)
        return [
            (stack.enter_context(worker.process(trainer)), waiting.share()) for _ in range(count)
        ]


class _Waiting:
    """Jobs not yet begun. A worker stays with the program that it has compiled while it can."""

    def __init__(self, jobs: Sequence[Job], seconds: Callable[[Job], float]) -> None:
        self._jobs = {x[0].program: deque(x) for x in grouped(jobs, lambda job: job.program)}
        self._seconds, self._workers, self._lock = seconds, Counter[Hashable](), threading.Lock()

    def share(self) -> Iterator[Job]:
        """One worker's jobs, each chosen when the last is done."""
        job = None
        while job := self._take(after=job):
            yield job

    def _take(self, after: Job | None) -> Job | None:
        with self._lock:
            if after and self._jobs[after.program]:
                return self._jobs[after.program].popleft()
            program = max(self._jobs, key=self._need)
            self._workers[program] += 1
            return self._jobs[program].popleft() if self._jobs[program] else None

    def _need(self, program: Hashable) -> float:
        return sum(map(self._seconds, self._jobs[program])) / (1 + self._workers[program])
