"""A process that trains on one CPU core. This module loads no JAX, so that it starts at once."""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Callable, Generator
from typing import Any

import loky
import psutil

from ..errors import InputError

# A job on each core beats several threads on one job, and rounds alike on any number of cores.
# XLA still needs a second thread. With one, the tasks that a large matrix product hands to its
# pool are never taken up, and they hold their memory until the program ends: gigabytes a minute.
ONE_CORE = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "PJRT_NPROC": "2"}
_ENVIRONMENT = ONE_CORE | {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would take compiled programs for a leak
    "PYTHONSAFEPATH": "1",  # a file beside the user's data must not stand in for a module
}

_work: Callable[[Any], Any]  # in the worker


@contextlib.contextmanager
def process(work: Callable[[Any], Any]) -> Generator[Callable[[Any], Any], None, None]:
    """`work`, run in a process that keeps its state between calls and does not outlive this one."""
    pool = loky.ProcessPoolExecutor(
        1, initializer=_start, initargs=(os.getpid(),), env=_ENVIRONMENT
    )

    def call(argument: Any) -> Any:
        try:
            kept.result()
            return pool.submit(_call, argument).result()
        except loky.BrokenProcessPool as fault:
            raise InputError(
                "A worker process ended, perhaps for want of memory. Finished jobs are saved: run"
                f" the command again, with fewer --workers.\n{fault.__cause__ or fault}"
            ) from None

    try:
        kept = pool.submit(_keep, work)
        yield call
    finally:
        pool.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    gc.set_threshold(200_000)  # importing and tracing make many objects, and little garbage
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """After `kill -9` of the parent, loky's worker would wait for its next call for ever."""
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(0)


def _keep(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work


def _call(argument: Any) -> Any:
    return _work(argument)
