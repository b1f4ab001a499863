"""Score discovery and its peers on ideal materials of known law.

    python -m benchmarks.accuracy suite --seeds 1 2 3
    python -m benchmarks.accuracy suite --groups clean noisy sparse mixed --methods default ado
    python -m benchmarks.accuracy other      # laws that the suite does not have

RHINN_SHARED names the folder that holds suite/ and peers/. The scorers there integrate
each model.json with SciPy.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import rhinn_jax as rj
from rhinn_jax.cli.running import run

from . import other_laws

CLASSICAL_PEERS = ("eq5", "kdr", "saramito")
METHODS = ("default", "one-equation", "smoothed", "ado", "pysindy", *CLASSICAL_PEERS)


def shared() -> Path:
    if "RHINN_SHARED" not in os.environ:
        raise rj.InputError("Set RHINN_SHARED to the folder with suite/, peers/ and lab/.")
    return Path(os.environ["RHINN_SHARED"])


def scorer(name: str) -> Any:
    sys.dont_write_bytecode = True
    sys.path.append(str(shared() / "suite"))
    return importlib.import_module(name)


def find(method: str, train: Path) -> dict[str, Any] | None:
    """The contents of the model.json that a method writes, if it finds a law."""
    import jax

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "model.json"
        try:
            if method in ("default", "one-equation"):
                rj.discover(rj.read(train), states="auto" if method == "default" else 0).save(out)
            elif method == "smoothed":  # the search with no network
                found = rj.selection.select(rj.read(train))
                rj.save_law(found.chosen.law, out, determined=found.verdict.determined)
            elif method == "ado":  # the network with no search
                settings = {"library": rj.RICH_LIBRARY, "schedule": rj.ado.QUICK}
                rj.save_law(rj.ado.fit(rj.read(train), key=jax.random.key(0), **settings).law, out)
            else:
                peer = "pysindy" if method == "pysindy" else "classical"
                command = [sys.executable, "-B", shared() / "peers" / f"{peer}_peer.py", train, out]
                subprocess.run([*command, *[method] * (peer == "classical")], check=True)
        except rj.NoLawFound:
            return None
        return json.loads(out.read_text())


class Outcome(NamedTuple):
    score: Any
    seconds: float
    has_states: bool
    covered: list[bool]  # whether each true coefficient lies inside its interval


def run_case(method: str, case: Path) -> Outcome:
    start, truth = time.perf_counter(), json.loads((case / "truth.json").read_text())
    model = find(method, case / "train.csv")
    seconds, score = time.perf_counter() - start, scorer("suite").score_case(truth, model)
    covered = []
    if model and score.exact and "intervals" in model:
        true = dict(zip(map(_shape, truth["terms"]), truth["terms"].values(), strict=True))
        intervals = {_shape(term): ends for term, ends in model["intervals"].items()}
        covered = [
            intervals[t][0] <= c <= intervals[t][1] for t, c in true.items() if t in intervals
        ]
    return Outcome(tuple(score), seconds, bool(model and model.get("states")), covered)


def _shape(text: str) -> tuple[Any, ...]:
    """What a term is, whatever its fitted numbers."""
    term = rj.Term(text)
    return term.names, len(term.numbers), text.count("abs")


def run_suite(pool: ProcessPoolExecutor, options: argparse.Namespace) -> None:
    suite = scorer("suite")
    draw: Callable[..., Any] = other_laws.draw if options.data == "other" else suite.materials.draw
    with tempfile.TemporaryDirectory() as folder:
        for seed in options.seeds:
            suite.make(Path(folder) / str(seed), seed, draw)
        groups = options.groups or (["hidden", *suite.CORE] if options.data == "other" else [""])
        cases = [c for c in sorted(Path(folder).glob("*/*")) if c.name.startswith(tuple(groups))]
        for method in options.methods:
            outcomes = dict(
                zip(cases, pool.map(run_case, [method] * len(cases), cases), strict=True)
            )
            by_group: dict[str, list[Outcome]] = {}
            for case, outcome in outcomes.items():
                group, score = case.name.split("-")[0], suite.Score(*outcome.score)
                by_group.setdefault("core" if group in suite.CORE else group, []).append(outcome)
                if (
                    method == "default"
                    and not (score.exact and score.determined)
                    and group not in ("pair", "small")
                ):
                    print(
                        f"  seed {case.parent.name} {case.name}: {score}, {outcome.seconds:.0f} s"
                    )
            for group, members in by_group.items():
                print(f"{method:12} {group:7} {_summary(members)}", flush=True)


def _summary(outcomes: list[Outcome]) -> str:
    suite, covered = scorer("suite"), [inside for x in outcomes for inside in x.covered]
    return (
        f"{suite.summary([suite.Score(*x.score) for x in outcomes])};"
        f" given states {sum(x.has_states for x in outcomes)};"
        f" inside intervals {sum(covered)}/{len(covered)};"
        f" median {np.median([x.seconds for x in outcomes]):.1f} s,"
        f" longest {max(x.seconds for x in outcomes):.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", choices=["suite", "other"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--groups", nargs="+", help="the cases whose names start like this")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        run_suite(pool, options)


if __name__ == "__main__":
    run(main)
