"""Running jobs on one machine: a process for each CPU core, or threads for each accelerator."""

import contextlib
import os
import pickle
import subprocess
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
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
            if self.accelerator:
                devices = [*self._devices()] * _THREADS_PER_DEVICE
                slots = [partial(workload.train, device=d) for d in devices[: self.workers]]
            else:
                each = _PROCESS_MEMORY + max(job.memory(costs) for job in jobs)
                count = max(1, min(self.parallel, len(jobs), hardware.free_memory() // each))
                slots = [stack.enter_context(_process(workload)) for _ in range(count)]
            for job, outcomes in _share_out(jobs, slots, costs):
                folder.save(job, outcomes)
                yield job


def _share_out(
    jobs: Sequence[Job], slots: Sequence[Slot], costs: Costs
) -> Generator[tuple[Job, list[Outcome]], None, None]:
    """A slot stays with the bucket that it has compiled, then takes the one most in need."""
    waiting: dict[Bucket, deque[Job]] = defaultdict(deque)
    for job in jobs:
        waiting[job.bucket].append(job)
    running: dict[Future[list[Outcome]], tuple[Slot, Job]] = {}
    threads = ThreadPoolExecutor(len(slots))

    def start(slot: Slot, bucket: Bucket | None) -> None:
        if bucket is None or not waiting[bucket]:
            busy = Counter(job.bucket for _, job in running.values())
            need = {b: sum(j.seconds(costs) for j in q) / (1 + busy[b]) for b, q in waiting.items()}
            bucket = max(need, key=need.__getitem__)
        if waiting[bucket]:
            job = waiting[bucket].popleft()
            running[threads.submit(slot, job)] = slot, job

    try:
        for slot in slots:
            start(slot, None)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                outcomes = future.result()
                start(slot, job.bucket)
                yield job, outcomes
    finally:
        threads.shutdown(wait=False)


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
