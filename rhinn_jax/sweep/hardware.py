"""What this process may use of the machine, within the limits of a container or a Slurm job."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import loky
import psutil

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEBIBYTE = 2**20  # Slurm's unit


def cores() -> int:
    return min(loky.cpu_count(), _slurm("CPUS_PER_TASK") or loky.cpu_count())


def free_memory() -> int:
    """In bytes."""
    granted = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    limits = [psutil.virtual_memory().available, granted * _MEBIBYTE, *_cgroup_limits()]
    return min(filter(None, limits))


def _slurm(name: str) -> int:
    """A number that Slurm gives its jobs, or zero."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _cgroup_limits() -> Iterator[int]:
    """On the memory of this process's control group, and of each that holds it."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controller, group in (line.split(":", 2) for line in lines):
        if controller in ("", "memory"):  # versions 2 and 1
            name = "memory.limit_in_bytes" if controller else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # there is no limit
                    yield int((_CGROUPS / controller / folder / name).read_text())
