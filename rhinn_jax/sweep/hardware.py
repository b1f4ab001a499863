"""What this process may use of the machine, a container's limits included."""

import math
from contextlib import AbstractContextManager
from pathlib import Path

import jax
import psutil

_CGROUP = Path("/sys/fs/cgroup")


def _limit(name: str) -> list[int]:
    """The numbers in a file of the control group, or none if it sets no limit."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []


def cores() -> int:
    process = psutil.Process()
    count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    quota = _limit("cpu.max")
    return min(count or 1, math.ceil(quota[0] / quota[1])) if quota else count or 1


def free_memory() -> int:
    """In bytes."""
    return min([psutil.virtual_memory().available, *_limit("memory.max")])


def on_host() -> AbstractContextManager[None]:
    """Compute on the CPU, which integrates one small ODE sooner than an accelerator would."""
    return jax.default_device(jax.devices("cpu")[0])
