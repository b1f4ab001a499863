"""The speed and accuracy of the paper's study, beside two baselines.

    python -m benchmarks.sweep [--out DIR]

On CPUs it times the preset quick. On a GPU it runs the GPU tests and times the preset paper.
With --out it keeps each timing as it ends, and the same command goes on from there.
With --counts it only prints the operations, bytes and compilations of both presets.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import importlib.util
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Before JAX loads: the baselines compile afresh, and each process shares the GPU's memory.
os.environ |= {"JAX_ENABLE_COMPILATION_CACHE": "false", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from experiments.commands import markdown
from experiments.recovery import HEADER, recovery
from rhinn_jax import ado, sweep
from rhinn_jax.files import write_atomically
from rhinn_jax.sweep import hardware
from rhinn_jax.sweep.costs import Costs
from rhinn_jax.sweep.node import JOB_MEMORY
from rhinn_jax.sweep.plan import plan
from rhinn_jax.sweep.running import PRESETS, default_preset
from rhinn_jax.sweep.worker import ONE_CORE

# How many architectures the baselines train, and how many rounds of each.
SAMPLES = {"quick": (10, 4), "paper": (4, 1)}
TORCH_STEPS = {"quick": 750, "paper": 200}  # in each of those rounds


def timed_sweep(out: Path, grid: sweep.Grid, preset: str) -> tuple[float, float, int]:
    """Wall-clock and CPU seconds of the whole command, and the most bytes that it held."""
    shutil.rmtree(out, ignore_errors=True)  # a resumed sweep would not be timed whole
    command = [sys.executable, "-m", "experiments.sweep", "--preset", preset, "--out", str(out)]
    for name in ("depths", "widths"):
        command += [f"--{name}", ",".join(map(str, getattr(grid, name)))]
    cache = str(out / "cache")
    empty = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_COMPILATION_CACHE_DIR": cache}
    start, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0  # of child processes
    process = psutil.Popen(command, env=os.environ | empty)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.25)
    if process.returncode:
        sys.exit("The sweep failed.")
    return time.perf_counter() - start, sum(os.times()[2:4]) - before, peak


def torch_seconds(problem: ado.Problem, preset: str, member: sweep.Member) -> tuple[float, float]:
    from .torch_method import train

    schedule, rounds = PRESETS[preset], SAMPLES[preset][1]
    sample = dataclasses.replace(
        schedule, rounds=rounds, adam_steps=TORCH_STEPS[preset], lbfgs_steps=200
    )
    return 0.0, train(problem, sample, member.depth, member.width, time.process_time)[1].total(
        schedule
    )


def jax_seconds(problem: ado.Problem, preset: str, member: sweep.Member) -> tuple[float, float]:
    from .plain_jax import seconds

    clock = time.perf_counter if sweep.Node().accelerator else time.process_time
    return seconds(problem, PRESETS[preset], member.depth, member.width, SAMPLES[preset][1], clock)


def baseline(
    measure: Callable[..., Any], grid: sweep.Grid, problem: ado.Problem, preset: str, on_cores: bool
) -> list[float]:
    """Seconds to compile and to run the grid, from architectures spread evenly by cost.

    On CPUs each core has a process, and their CPU time is taken to divide perfectly among them.
    """
    costs, members = Costs.of(problem, PRESETS[preset]), grid.members()
    count = min(SAMPLES[preset][0], len(members))
    ranked = sorted(members, key=lambda member: -costs.core_seconds(*member.shape))
    sample = [ranked[(2 * i + 1) * len(ranked) // (2 * count)] for i in range(count)]
    workers = hardware.cores() if on_cores else 1
    before = os.environ.copy()
    os.environ |= (
        ONE_CORE | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} if on_cores else {}
    )
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(min(workers, count), context) as pool:
        times = list(pool.map(measure, [problem] * count, [preset] * count, sample))
    os.environ.clear()
    os.environ |= before
    return (np.mean(times, axis=0) * len(members) / workers).tolist()


def ceilings() -> tuple[float, float]:
    """The device's operations a second in a large matrix product, and bytes a second in a copy."""

    def best(work: Callable[[Any], Any], array: Any) -> float:
        program = jax.jit(work)
        return min(timeit.repeat(lambda: program(array).block_until_ready(), number=1, repeat=4))

    side, length = 8192, 2**29
    product = best(lambda x: x @ x, jnp.ones((side, side)))
    return 2 * side**3 / product, 8 * length / best(lambda x: x + 1, jnp.ones(length))


def counts(
    grid: sweep.Grid, problem: ado.Problem, preset: str, accelerator: bool
) -> tuple[float, float]:
    """Print what the grid needs and what its padded jobs do. Return the former."""
    costs, members = Costs.of(problem, PRESETS[preset]), grid.members()
    jobs = plan(members, lambda _: costs, accelerator, JOB_MEMORY)
    seconds = [job.seconds(costs) for job in jobs]
    print(
        f"{preset} on {'an accelerator' if accelerator else 'CPUs'}: {len(jobs)} jobs, the largest"
        f" {max(seconds) / sum(seconds):.1%} of all, {len({x.program for x in jobs})} compilations"
    )
    padded = [(depth, job.bucket.width) for job in jobs for depth in job.depths]
    work = {
        name: tuple(sum(count(*x) for x in shapes) for count in (costs.operations, costs.traffic))
        for name, shapes in (("useful", [x.shape for x in members]), ("padded", padded))
    }
    for name, (operations, traffic) in work.items():
        print(f"  {name}: {operations:.2e} operations, {traffic:.2e} bytes")
    return work["useful"]


def accuracy(rows: list[sweep.Row]) -> str:
    """Errors inside the paper's best region, and around it."""
    regions: dict[str, Callable[[int, int], bool]] = {
        "depth 4-8, width 25-50": lambda depth, width: 4 <= depth <= 8 and 25 <= width <= 50,
        "depth 4-8, narrower": lambda depth, width: 4 <= depth <= 8 and width < 25,
        "depth 4-8, wider": lambda depth, width: 4 <= depth <= 8 and width > 50,
        "depth 1-3": lambda depth, _: depth < 4,
        "depth 9-10": lambda depth, _: depth > 8,
    }
    inside = {name: [x for x in rows if has(*x.member.shape)] for name, has in regions.items()}
    return markdown(["Region", *HEADER], ([name, *recovery(x)] for name, x in inside.items() if x))


def problem_at(preset: str) -> ado.Problem:
    study = sweep.table_1_study()
    return study.prepared(PRESETS[preset], study.library, sweep.Member(1, 1).treatment).problem


def compare(out: Path, grid: sweep.Grid) -> None:
    """Time whatever `out` has no timing of, and print them all."""
    node, file = sweep.Node(), out / "timings.json"
    preset, setting = default_preset(node), f"{node}, {[*grid.depths]} × {[*grid.widths]}"
    timings = json.loads(file.read_bytes()) if file.exists() else {"of": setting}
    if timings["of"] != setting or (not file.exists() and any(out.glob("*"))):
        sys.exit(f"{out} holds something other than timings of {setting}. Choose another --out.")
    write_atomically(file, json.dumps(timings))

    def timed(name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if name not in timings:
            timings[name] = measure(*arguments)
            write_atomically(file, json.dumps(timings))
        return timings[name]

    if node.accelerator:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], check=True)
    seconds, busy, peak = timed("ours", timed_sweep, out / "sweep", grid, preset)
    print(accuracy(sweep.load(out / "sweep")))
    print(f"rhinn sweep, {preset}, {node}: {seconds:.0f} s ({busy:.0f} CPU s), {peak / 1e9:.1f} GB")
    problem = problem_at(preset)
    useful = counts(grid, problem, preset, node.accelerator)
    if node.accelerator:
        for unit, amount, most in zip(("operations", "bytes"), useful, ceilings(), strict=True):
            share = amount / seconds / most / node.parallel
            print(f"  useful work is {share:.0%} of the measured {most:.2e} {unit} a second")

    count, rounds = SAMPLES[preset]
    print(f"Baselines, from up to {count} architectures and {rounds} rounds:")
    for name, package, measure, on_cores in (
        (f"eager PyTorch, {TORCH_STEPS[preset]} steps a round", "torch", torch_seconds, True),
        ("plain JAX with jaxopt", "jaxopt", jax_seconds, not node.accelerator),
    ):
        if importlib.util.find_spec(package) is None:
            print(f"  {name}: skipped, since {package} is not installed")
            continue
        compiling, running = timed(package, baseline, measure, grid, problem, preset, on_cores)
        total = compiling + running
        print(f"  {name}: {total:.0f} s ({compiling:.0f} s compiling), {total / seconds:.1f}× ours")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder in which to keep the sweep and timings")
    parser.add_argument("--counts", action="store_true", help="print the counts and stop")
    for name in ("depths", "widths"):
        parser.add_argument(f"--{name}", type=int, nargs="+", default=getattr(sweep.Grid, name))
    options = parser.parse_args()
    grid = sweep.Grid(options.depths, options.widths)
    if options.counts:
        for preset, accelerator in (("quick", False), ("paper", True)):
            counts(grid, problem_at(preset), preset, accelerator)
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare(options.out or Path(scratch), grid)


if __name__ == "__main__":
    main()
