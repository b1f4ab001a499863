"""The speed and accuracy of the paper's study, beside two baselines.

    python -m benchmarks.sweep [--out DIR]

On CPUs it times the preset quick. On a GPU it runs the GPU tests and times the preset paper.
With --counts it only prints the operations, bytes and compilations of both.
"""

import argparse
import concurrent.futures
import contextlib
import csv
import dataclasses
import importlib.util
import multiprocessing
import os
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

from rhinn_jax import ado, sweep
from rhinn_jax.sweep import hardware
from rhinn_jax.sweep.costs import Costs
from rhinn_jax.sweep.node import JOB_MEMORY, ONE_CORE
from rhinn_jax.sweep.plan import plan
from rhinn_jax.sweep.running import PRESETS, default_preset

MEMBERS = sweep.Grid().members()
# How many architectures the baselines train, and how many rounds of each.
SAMPLES = {"quick": (10, 4), "paper": (4, 1)}
TORCH_STEPS = {"quick": 750, "paper": 200}  # in each of those rounds
LARGE_TERMS = {"rate", "stress*abs(rate)", "rate*abs(rate)", "accel*abs(rate)"}
LARGE_TERMS |= {"stress_rate*abs(rate)"}


def timed_sweep(out: Path, preset: str, cache: str) -> tuple[float, int]:
    """Wall-clock seconds of the whole command, and the most bytes that its processes held."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "experiments.sweep", "--preset", preset, "--out", str(out)]
    empty = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_COMPILATION_CACHE_DIR": cache}
    process = psutil.Popen(command, env=os.environ | empty)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.25)
    if process.returncode:
        sys.exit("The sweep failed.")
    return time.perf_counter() - start, peak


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
    measure: Callable[..., Any], problem: ado.Problem, preset: str, on_cores: bool
) -> np.ndarray:
    """Seconds to compile and to run the grid, from architectures spread evenly by cost.

    On CPUs each core has a process, and their CPU time is taken to divide perfectly among them.
    """
    costs, count = Costs.of(problem, PRESETS[preset]), SAMPLES[preset][0]
    ranked = sorted(MEMBERS, key=lambda member: -costs.seconds(member.depth, member.width))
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
    return np.mean(times, axis=0) * len(MEMBERS) / workers


def ceilings() -> tuple[float, float]:
    """The device's operations a second in a large matrix product, and bytes a second in a copy."""

    def best(work: Callable[[Any], Any], array: Any) -> float:
        program = jax.jit(work)
        return min(timeit.repeat(lambda: program(array).block_until_ready(), number=1, repeat=4))

    side, length = 8192, 2**29
    product = best(lambda x: x @ x, jnp.ones((side, side)))
    return 2 * side**3 / product, 8 * length / best(lambda x: x + 1, jnp.ones(length))


def counts(problem: ado.Problem, preset: str, accelerator: bool) -> tuple[float, float]:
    """Print what the grid needs and what its padded jobs do. Return the latter."""
    costs = Costs.of(problem, PRESETS[preset])
    jobs = plan(MEMBERS, costs, accelerator, JOB_MEMORY)
    padded = [
        (job.bucket.depth if accelerator else job.members[0].depth, job.bucket.width)
        for job in jobs
        for _ in range(job.bucket.batch or 1)
    ]
    print(
        f"{preset} on {'an accelerator' if accelerator else 'CPUs'}: {len(jobs)} jobs,"
        f" {len({job.bucket for job in jobs})} compilations"
    )
    for name, shapes in (("unpadded", [member[:2] for member in MEMBERS]), ("padded", padded)):
        operations = sum(costs.operations(*shape) for shape in shapes)
        traffic = sum(costs.traffic(*shape) for shape in shapes)
        print(f"  {name}: {operations:.2e} operations, {traffic:.2e} bytes")
    return operations, traffic


def accuracy(results: Path) -> None:
    """Errors inside the paper's best region, and around it."""
    regions: dict[str, Callable[[int, int], bool]] = {
        "depth 4-8, width 25-50": lambda depth, width: 4 <= depth <= 8 and 25 <= width <= 50,
        "depth 4-8, narrower": lambda depth, width: 4 <= depth <= 8 and width < 25,
        "depth 4-8, wider": lambda depth, width: 4 <= depth <= 8 and width > 50,
        "depth 1-3": lambda depth, _: depth < 4,
        "depth 9-10": lambda depth, _: depth > 8,
    }
    rows = list(csv.DictReader(results.read_text().splitlines()))
    print("| Region | Median rae_network | Median rae_law | The five large terms, and at most C3 |")
    for name, holds in regions.items():
        inside = [row for row in rows if holds(int(row["depth"]), int(row["width"]))]
        errors = [[float(row[x] or "inf") for x in ("rae_network", "rae_law")] for row in inside]
        network, law = np.median(errors, axis=0)
        right = sum(set(row["terms"].split("; ")) - {"accel"} == LARGE_TERMS for row in inside)
        print(f"| {name} | {network:.2%} | {law:.2%} | {right} of {len(inside)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the sweep")
    parser.add_argument("--counts", action="store_true", help="print the counts and stop")
    options = parser.parse_args()
    if options.out and options.out.exists():
        parser.error(f"{options.out} exists, and a resumed sweep would not be timed whole.")
    node, study = sweep.Node(), sweep.table_1_study()
    if options.counts:
        for preset, accelerator in (("quick", False), ("paper", True)):
            counts(study.workload(PRESETS[preset]).problem, preset, accelerator)
        return
    if node.accelerator:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], check=True)

    preset = default_preset(node)
    problem = study.workload(PRESETS[preset]).problem
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch, "sweep")
        before = os.times()
        seconds, peak = timed_sweep(out, preset, scratch)
        busy = sum(os.times()[2:4]) - sum(before[2:4])  # of child processes
        accuracy(out / "results.csv")
    print(f"rhinn sweep, {preset}, {node}: {seconds:.0f} s ({busy:.0f} CPU s), {peak / 1e9:.1f} GB")
    done = counts(problem, preset, node.accelerator)
    if node.accelerator:
        for unit, amount, most in zip(("operations", "bytes"), done, ceilings(), strict=True):
            share = amount / seconds / most / node.parallel
            print(f"  {share:.0%} of the measured {most:.2e} {unit} a second")

    count, rounds = SAMPLES[preset]
    print(f"Baselines, from {count} architectures and {rounds} of {PRESETS[preset].rounds} rounds:")
    for name, package, measure, on_cores in (
        ("plain JAX with jaxopt", "jaxopt", jax_seconds, not node.accelerator),
        (f"eager PyTorch, {TORCH_STEPS[preset]} steps a round", "torch", torch_seconds, True),
    ):
        if importlib.util.find_spec(package) is None:
            print(f"  {name}: skipped, since {package} is not installed")
            continue
        compiling, running = baseline(measure, problem, preset, on_cores)
        total = compiling + running
        print(f"  {name}: {total:.0f} s ({compiling:.0f} s compiling), {total / seconds:.1f}× ours")


if __name__ == "__main__":
    main()
