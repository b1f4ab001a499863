"""Slurm's options as people write them, in the types that submitit needs."""

import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import InputError

CPUS_PER_GPU = 4  # which compile its programs


def _count(text: str | int) -> int:
    if (count := int(text)) < 1:
        raise ValueError
    return count


def _minutes(text: str) -> int:
    """submitit does arithmetic on the limit when it requeues a task."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not match:
        raise ValueError
    days, parts = int(match[1] or 0), [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)  # in seconds
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return _count(24 * 60 * days + math.ceil(seconds / 60))


def _truth(text: str) -> bool:
    return bool(("false", "true", "no", "yes", "0", "1").index(text.lower()) % 2)


def _exclusive(text: str) -> bool | str | None:
    return text if text in ("user", "mcs", "topo") else _truth(text) or None  # `None` is no flag


def _flags(text: str) -> dict[str, Any]:
    pairs = (flag.lstrip("-").partition("=") for flag in shlex.split(text))
    return {name: value or True for name, _, value in pairs}


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+)(?:([KMGT])B?)?", text.upper())
    if not match:
        raise ValueError
    return int(match[1]) * 1024 ** (1 + "KMGT".index(match[2] or "M"))


def _size(text: str) -> str:
    _bytes(text)
    return text


def _gpus(text: str) -> int | str:
    count = int(text.rpartition(":")[2])
    return text if ":" in text else count


_COUNTS = ("cpus_per_task", "cpus_per_gpu", "nodes", "ntasks_per_node", "array_parallelism")
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys((*_COUNTS, "signal_delay_s"), (_count, "a whole number from 1 up")),
    **dict.fromkeys(("gpus_per_node", "gpus_per_task", "num_gpus"), (_gpus, "4, or h100:4")),
    **dict.fromkeys(("mem", "mem_per_cpu", "mem_per_gpu"), (_size, "a size such as 16G")),
    **dict.fromkeys(("use_srun", "stderr_to_stdout"), (_truth, "true or false")),
    **dict.fromkeys(("setup", "teardown"), (str.splitlines, "shell commands")),
    "time": (_minutes, "minutes, or a time such as 02:00:00 or 1-12"),
    "exclusive": (_exclusive, "true, false or user"),
    "srun_args": (shlex.split, "arguments as in a shell"),
    "additional_parameters": (_flags, "flags of sbatch, such as 'nice=10 requeue'"),
}


def typed(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with their text read. Lists and dicts stay as they are."""

    def read(name: str, value: Any) -> Any:
        if name not in _READERS or not isinstance(value, str | int | float):
            return value
        reader, expected = _READERS[name]
        try:
            return reader(str(value))
        except ValueError:
            raise InputError(f"The Slurm option {name} is {value!r}. Give {expected}.") from None

    found = {name: x for name, value in options.items() if (x := read(name, value)) is not None}
    if max(found.get("nodes", 1), found.get("ntasks_per_node", 1)) > 1:
        raise InputError("A task is one process on one node. For more of them, raise --tasks.")
    return found


def gpus(options: Mapping[str, Any]) -> int:
    """How many a task asks for."""
    for name in ("gpus_per_node", "gpus_per_task", "num_gpus"):
        if name in options:
            return int(str(options[name]).rpartition(":")[2])
    asked = [x.split(":") for x in options.get("gres", "").removeprefix("gres/").split(",")]
    return sum(int(x[-1]) if x[-1].isdecimal() else 1 for x in asked if x[0] == "gpu")


def cpus(options: Mapping[str, Any]) -> int:
    """How many a task asks for, or else needs."""
    for_gpus = gpus(options) * options.get("cpus_per_gpu", CPUS_PER_GPU)
    return options.get("cpus_per_task") or for_gpus or 1


def memory(options: Mapping[str, Any]) -> int | None:
    """The bytes that a task asks for, if it sets a limit."""
    counts = {"mem": 1, "mem_per_cpu": cpus(options), "mem_per_gpu": gpus(options)}
    return sum(_bytes(options[name]) * n for name, n in counts.items() if name in options) or None


def parameters(options: Mapping[str, Any], minutes: int) -> dict[str, Any]:
    """For `SlurmExecutor`, with `minutes` as the time limit unless one is given."""
    defaults = {"job_name": "rhinn-sweep", "time": minutes, "ntasks_per_node": 1}
    if "cpus_per_gpu" in options:  # Slurm refuses it together with cpus_per_task
        return defaults | dict(options)
    # From Slurm 22.05 to 23.11, srun does not inherit the count from sbatch.
    srun_args = [f"--cpus-per-task={cpus(options)}", *options.get("srun_args", ())]
    return defaults | dict(options) | {"cpus_per_task": cpus(options), "srun_args": srun_args}
