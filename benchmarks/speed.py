"""Time the public functions and the commands, each in a process of its own.

    python -m benchmarks.speed            # every way in, on four sizes of simulated input
    python -m benchmarks.speed --peers    # discovery beside eager PyTorch and PySINDy

"First" starts with nothing cached and includes imports. "Repeat" is a second call of a function
in the same process, or a second run of a command, on another material, with the compilation cache
warm. The split is of the first. The sweep has its own benchmark.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import rhinn_jax as rj

SIZES = {"small": (2, 64), "usual": (6, 256), "10× points": (6, 2560), "10× tests": (60, 256)}
# DATA is a tidy table, MODEL a model file and OUT a fresh path.
COMMANDS = {
    "rhinn read": "read DATA",
    "rhinn discover": "discover DATA --out OUT",
    "rhinn predict": "predict MODEL DATA --out OUT.csv --steady",
}
SIZELESS = {
    "rhinn --help": "--help",
    "rhinn demo": "demo --out OUT",
    "rhinn simulate": "simulate MODEL amplitude-sweep --out OUT.csv",
    "rhinn export": "export MODEL --to c",
}
FUNCTIONS = ("read", "discover", "selection.fit", "ado.sketch", "predict_all", "simulate", "moduli")
_STAGES = {"jaxpr_trace": "tracing", "jaxpr_to_mlir": "tracing", "backend_compile": "compiling"}


def write_inputs(folder: Path, count: int, points: int) -> None:
    """Two materials, a KDR gel and a stiffer one, as tables and as model files."""
    import numpy as np

    from rhinn_jax.readers import write_tidy

    omegas = np.geomspace(0.316, 1, max(2, count // 5))
    tests = [(a, w) for w in omegas for a in np.geomspace(10, 0.01, count // len(omegas))]
    for name, law in enumerate(rj.families.KDR(g, g / 4, g / 12, 0.5, g / 15) for g in (400, 9e3)):
        cycles = [rj.protocols.oscillation(a, w, points=points) for a, w in tests]
        experiments = [
            rj.simulated_experiment(law, x, noise=0.01, seed=i, name=f"cycle {i}")
            for i, x in enumerate(cycles)
        ]
        write_tidy(folder / f"{name}.csv", experiments)
        rj.save_law(law, folder / f"{name}.json")


def call_of(name: str, folder: Path) -> Callable[[], Any]:
    import jax
    import numpy as np

    data, law = rj.read(folder / "0.csv"), rj.load_law(folder / "0.json")
    samples = sum(x.time.size for x in data)
    calls = {
        "read": lambda: rj.read(folder / "0.csv"),
        "discover": lambda: rj.discover(data),
        "selection.fit": lambda: rj.selection.fit(rj.families.KDR, data),
        "ado.sketch": lambda: rj.ado.sketch(data, key=jax.random.key(0)),
        "predict_all": lambda: rj.predict_all(law, data),
        "simulate": lambda: rj.simulate(law, rj.protocols.oscillation(2.0, 1.0, points=samples)),
        "moduli": lambda: rj.moduli(law, np.geomspace(0.01, 10, samples // 16), 1.0),
    }
    return lambda: jax.block_until_ready(calls[name]())


def child(report: Path, words: list[str]) -> None:
    """Run a command, or a function twice, and write what JAX spent on each stage."""
    from rhinn_jax.cli.commands import app
    from rhinn_jax.cli.running import run

    spans: list[tuple[float, float, str]] = []
    facts: dict[str, float] = {}

    def listen(event: str, start: float, end: float, **_: Any) -> None:
        spans.extend((start, end, stage) for key, stage in _STAGES.items() if key in event)

    def work() -> None:
        if words[0] not in ("--help", "read") or words[-1] == "function":  # those load no JAX
            import jax.monitoring

            jax.monitoring.register_event_time_span_listener(listen)
        if words[-1] != "function":
            app(words, standalone_mode=False)
            return
        call = call_of(words[0], Path(words[1]))
        call()
        start = time.perf_counter()
        call()
        facts["repeat"] = time.perf_counter() - start

    run(work)
    reached = 0.0
    for start, end, stage in sorted(spans):  # spans nest and threads overlap: count time once
        facts[stage] = facts.get(stage, 0.0) + max(0.0, end - max(start, reached))
        reached = max(reached, end)
    report.write_text(json.dumps(facts))


def timed(command: list[Any], cache: Path) -> dict[str, float]:
    """Wall time, time in imports and peak memory of a whole Python process."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        arguments = [sys.executable, "-X", "importtime", *map(str, command)]
        process = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        log.seek(0)
        text = log.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{text[-2000:]}")
    imports = sum(map(int, re.findall(r"^import time: +(\d+)", text, re.MULTILINE))) / 1e6
    return {"first": wall, "importing": imports, "GB": usage.ru_maxrss / 1e6}


def measure(line: str, folder: Path, repeat: bool = True) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def once(material: int) -> dict[str, float]:
            paths = {"DATA": f"{folder}/{material}.csv", "MODEL": f"{folder}/{material}.json"}
            paths |= {
                "OUT": f"{scratch}/out",
                "OUT.csv": f"{scratch}/out.csv",
                "FOLDER": f"{folder}",
            }
            words = [paths.get(word, word) for word in line.split()]
            command = ["-m", "benchmarks.speed", "--child", scratch / "report", *words]
            return timed(command, scratch / "cache") | json.loads((scratch / "report").read_text())

        facts = once(0)
        if "repeat" in facts:
            facts["first"] -= facts["repeat"]
        elif repeat:
            facts["repeat"] = once(1)["first"]
    return facts


def print_row(name: str, size: str, facts: dict[str, float]) -> None:
    split = [facts.get(stage, 0.0) for stage in ("importing", "tracing", "compiling")]
    seconds = [facts["first"], facts["repeat"], *split, max(0.0, facts["first"] - sum(split))]
    cells = [f"`{name}`", size, *(f"{x:.2f}" for x in seconds), f"{facts['GB']:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def every_way_in(folder: Path, only: str) -> None:
    print("| What | Input | First | Repeat | Importing | Tracing | Compiling | Running | GB |")
    print("|---" * 9 + "|")
    lines = COMMANDS | {name: f"{name} FOLDER function" for name in FUNCTIONS}
    # In another process, since a child's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for size, shape in SIZES.items():
            pool.submit(write_inputs, folder / size.replace(" ", ""), *shape).result()
    cases = [(name, line, size) for name, line in lines.items() for size in SIZES]
    for name, line, size in [*((*x, "usual") for x in SIZELESS.items()), *cases]:
        if only in name:
            print_row(name, size, measure(line, folder / size.replace(" ", "")))


def beside_peers(folder: Path) -> None:
    import torch

    from .accuracy import shared
    from .torch_method import paper_seconds

    write_inputs(folder, *SIZES["usual"])
    default = measure(COMMANDS["rhinn discover"], folder)
    paper = measure(COMMANDS["rhinn discover"] + " --method paper", folder, repeat=False)["first"]
    script = shared() / "peers" / "pysindy_peer.py"
    pysindy = min(
        timed(["-B", script, folder / "1.csv", folder / "peer.json"], folder)["first"]
        for _ in range(2)
    )
    eager = []
    for threads in (1, os.cpu_count() or 1):
        torch.set_num_threads(threads)
        eager.append(paper_seconds(rj.read(folder / "0.csv")))
    print(f"The paper's schedule in eager PyTorch, from a sample, at its best: {min(eager):.0f} s")
    print(f"--method paper: {paper:.0f} s, {min(eager) / paper:.1f}× faster")
    cold = default["first"]
    print(f"default, nothing cached: {cold:.1f} s, {min(eager) / cold:.0f}× faster")
    print(f"default, cache warm: {default['repeat']:.1f} s; PySINDy: {pysindy:.1f} s")


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        return child(Path(sys.argv[2]), sys.argv[3:])
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--only", default="", help="the rows whose name holds this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        beside_peers(Path(folder)) if options.peers else every_way_in(Path(folder), options.only)


if __name__ == "__main__":
    main()
