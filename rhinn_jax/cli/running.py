"""What every command shares: the JAX settings, progress, the output folder and exit statuses."""

import atexit
import contextlib
import errno
import gc
import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from ..cache import use_cache
from ..errors import InputError, NoLawFound


def say(message: str) -> None:
    """Tell the user something that is not the result."""
    print(message, file=sys.stderr, flush=True)


def run(command: Callable[[], object], accelerators: bool = False) -> None:
    """Run a command line, ending every foreseen failure with a message and a status.

    Only a command that trains many networks has a use for `accelerators`.
    """
    _configure_jax()
    _choose_platforms(accelerators)
    # Importing and tracing make millions of objects that live to the end. Looking through them
    # for garbage, and again on exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every console has σ
    try:
        command()
    except InputError as fault:
        _exit(str(fault), 2)
    except NoLawFound as fault:
        _exit(f"No law found. {fault}", 1)
    except OSError as fault:
        if sys.platform == "win32" and fault.errno == errno.EINVAL and not fault.filename:
            os._exit(1)  # a closed pipe, as Windows reports it. Typer answers EPIPE alike
        _exit(
            f"{fault.filename or 'A file'}: {fault.strerror or fault}. Check the path, its"
            " permissions and the free space. No file is left half written.",
            2,
        )
    except (SystemExit, KeyboardInterrupt) as stop:
        if isinstance(stop, SystemExit) and stop.code != 130:  # what Typer makes of Ctrl-C
            raise
        say("Interrupted. No file is left half written.")
        os._exit(130)  # compiled work on other threads cannot be cancelled


def _exit(message: str, status: int) -> NoReturn:
    say(message)
    raise SystemExit(status)


def _configure_jax() -> None:
    """Defaults that JAX reads on import and that worker processes inherit."""
    use_cache()
    # diffrax otherwise keeps host callbacks, and JAX does not cache programs that have them.
    os.environ.setdefault("EQX_ON_ERROR", "nan")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the host's matrices are small
    if len(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0)) == 1:
        os.environ.setdefault("PJRT_NPROC", "2")  # for the reason in `sweep.worker`


def _choose_platforms(accelerators: bool) -> None:
    """Small solves always need the CPU, and on it they claim none of a card that others share."""
    platforms = os.environ.get("JAX_PLATFORMS", "") if accelerators else "cpu"
    if platforms:
        os.environ["JAX_PLATFORMS"] = ",".join(dict.fromkeys([*platforms.split(","), "cpu"]))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that reports the current step: a spinner on a terminal, plain lines in a log."""
    start = time.monotonic()
    if not sys.stderr.isatty():
        yield lambda step: say(f"[{time.monotonic() - start:6.1f} s] {step}")
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting", total=None)
        yield lambda step: display.update(task, description=step)


@contextlib.contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    """Create the folder and hold it, so that a fault shows before the work and runs never mix."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield
