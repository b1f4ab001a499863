"""Run `rhinn discover` on whole laboratories' tests, and score each law through `rhinn predict`.

    python -m benchmarks.laboratory measured
    python -m benchmarks.laboratory rough --seed 1 --cases inelastic stress sweeps tensor

RHINN_SHARED names the folder that holds suite/ and lab/. Each search starts with nothing cached,
unless --warm is given.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from rhinn_jax.cli.running import run

from .accuracy import scorer, shared


def line(case: Path, out: Path, warm: bool) -> str:
    """The case's error on its test/ folder, its law, and the time and memory of the search."""
    cache = {} if warm else {"JAX_COMPILATION_CACHE_DIR": str(out / "cache")}
    start, command = time.perf_counter(), ["rhinn", "discover", case / "train", "--out", out]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    search = subprocess.Popen(command, env=os.environ | cache, **quiet)
    memory = os.wait4(search.pid, 0)[2].ru_maxrss / 1e6
    cost = f"{time.perf_counter() - start:4.0f} s {memory:.1f} GB"
    if not (path := out / "model.json").exists():
        return f"{case.name:28} no law  {cost}"
    lab, model = scorer("lab"), json.loads(path.read_text())
    error = np.mean([*lab.errors(lab.experiments(case / "test"), lab.by_command(path)).values()])
    law = model["family"] or ", ".join(model.get("parts") or model["terms"])
    sizes = f"{model['size']:2} numbers, {model['nonlinear_size']:2} nonlinear"
    return f"{case.name:28} {error:6.1%}  {cost}  {sizes}  {law}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", choices=["measured", "rough"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", nargs="+", default=[""], help="those whose names start so")
    parser.add_argument("--warm", action="store_true", help="keep compiled programs")
    options = parser.parse_args()
    wanted = tuple(options.cases)
    with tempfile.TemporaryDirectory() as scratch:
        cases = shared() / "lab" if options.data == "measured" else Path(scratch, "cases")
        if options.data == "rough":
            rough = scorer("rough")
            groups = {
                group: [name for name in names if f"{group}-{name}".startswith(wanted)]
                for group, names in rough.GROUPS.items()
            }
            rough.make(cases, options.seed, groups=groups)
        for case in sorted(cases.iterdir()):
            if case.name.startswith(wanted) and (case / "test").exists():
                print(line(case, Path(scratch, case.name), options.warm), flush=True)


if __name__ == "__main__":
    run(main)
