"""Running jobs on one machine: a process for each CPU core, or threads for each accelerator."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

from ..errors import InputError
from . import hardware
from .costs import Costs
from .folder import Folder
from .plan import Bucket, Job
from .training import Outcome, Workload

JOB_MEMORY = 4 * 10**9  # bytes
_THREADS_PER_DEVICE = 4  # so that some buckets compile while others run
_PROCESS_MEMORY = 10**9  # a worker's libraries and programs, in bytes
# A job on each core beats several threads on one job, and rounds alike on any number of cores.
ONE_CORE = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "PJRT_NPROC": "1"}

Slot = Callable[[Job], list[Outcome]]


@dataclass(frozen=True)
class Node:
    """This machine.

    Args:
        workers: The most jobs at once. By default, enough for every core or device.
        devices: JAX devices on which to run batches of members. By default, the accelerators.
    """

    workers: int | None = None
    devices: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}. Give at least 1.")

    def _devices(self) -> Sequence[Any]:
        return self.devices or [d for d in jax.local_devices() if d.platform != "cpu"]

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
        shares = [limit // _THREADS_PER_DEVICE for limit in limits if limit]
        return min([JOB_MEMORY, *shares]) if self.accelerator else hardware.free_memory()

    def run(
        self, workload: Workload, jobs: Sequence[Job], folder: Folder
    ) -> Generator[Job, None, None]:
        """Train and save the jobs, yielding each as it is done."""
        costs = Costs.of(workload.problem, workload.schedule)
        with contextlib.ExitStack() as stack:
            slots = self._slots(workload, jobs, costs, stack)
            waiting, ended = _Waiting(jobs, costs), queue.SimpleQueue[Job | Future[None]]()
            threads = ThreadPoolExecutor(len(slots))
            stack.callback(threads.shutdown, wait=False)
            stack.callback(waiting.clear)

            def serve(slot: Slot, job: Job | None) -> None:
                while job:
                    folder.save(job, slot(job))
                    ended.put(job)
                    job = waiting.take(after=job)

            for slot, first in [(slot, waiting.take()) for slot in slots]:
                threads.submit(serve, slot, first).add_done_callback(ended.put)
            for _ in range(len(jobs) + len(slots)):
                if isinstance(event := ended.get(), Future):
                    event.result()  # raises what ended the slot
                else:
                    yield event

    def _slots(
        self, workload: Workload, jobs: Sequence[Job], costs: Costs, stack: contextlib.ExitStack
    ) -> list[Slot]:
        if self.accelerator:
            devices = [*self._devices()] * _THREADS_PER_DEVICE
            return [partial(workload.train, device=device) for device in devices[: self.workers]]
        each = _PROCESS_MEMORY + max(job.memory(costs) for job in jobs)
        count = max(1, min(self.parallel, len(jobs), hardware.free_memory() // each))
        return [stack.enter_context(_process(workload)) for _ in range(count)]


class _Waiting:
    """Jobs not yet begun. A slot stays with the bucket that it has compiled while it can."""

    def __init__(self, jobs: Sequence[Job], costs: Costs) -> None:
        self._jobs: dict[Bucket, deque[Job]] = defaultdict(deque)
        for job in jobs:
            self._jobs[job.bucket].append(job)
        self._costs, self._slots, self._lock = costs, Counter[Bucket](), threading.Lock()

    def take(self, after: Job | None = None) -> Job | None:
        with self._lock:
            if after and self._jobs[after.bucket]:
                return self._jobs[after.bucket].popleft()
            bucket = max(self._jobs, key=self._need)
            self._slots[bucket] += 1
            return self._jobs[bucket].popleft() if self._jobs[bucket] else None

    def _need(self, bucket: Bucket) -> float:
        seconds = sum(job.seconds(self._costs) for job in self._jobs[bucket])
        return seconds / (1 + self._slots[bucket])

    def clear(self) -> None:
        with self._lock:
            for jobs in self._jobs.values():
                jobs.clear()


@contextlib.contextmanager
def _process(workload: Workload) -> Generator[Slot, None, None]:
    """A worker. Unlike one of `multiprocessing`, it does not run the caller's script again."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_CORE | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the parent to answer
    )
    requests, replies, unsent = process.stdin, process.stdout, [workload]
    assert requests and replies

    def train(job: Job) -> list[Outcome]:
        try:
            while unsent:
                pickle.dump(unsent.pop(), requests)
            pickle.dump(job, requests)
            requests.flush()
            return pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise InputError(
                f"A worker process ended with status {process.wait()}, perhaps for want of memory."
                " Finished jobs are saved: run the command again, with fewer --workers."
            ) from None

    try:
        yield train
    finally:
        process.kill()
        with contextlib.suppress(BrokenPipeError), process:  # closes the pipes and waits
            pass
