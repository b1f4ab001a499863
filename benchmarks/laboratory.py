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


def scored(folder: Path, model: Path) -> tuple[list[float], float, float]:
    """Each signal's error, the share of points inside the band, and the band's median width."""
    lab, predicted, inside, widths = scorer("lab"), {}, [], []
    tables = lab.experiments(folder)

    def predict(imposed: list) -> dict:
        predicted.update(lab.by_command(model)(imposed))
        return predicted

    errors = [*lab.errors(tables, predict).values()]
    for table in tables:
        rows = predicted.get(lab.setting(table, "experiment"), {})
        for column in lab.responses(table):
            name, known = column.replace("rate", "rate_per_s"), table[column].notna().to_numpy()
            ends = (rows.get(f"{name}_{end}", np.nan * table[column]) for end in ("low", "high"))
            low, high, true = (np.asarray(x)[known] for x in (*ends, table[column]))
            inside.extend((low <= true) & (true <= high))
            widths.extend((high - low) / np.abs(true).mean())
    return errors, float(np.mean(inside)), float(np.nanmedian(widths))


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
    model = json.loads(path.read_text())
    errors, inside, width = scored(case / "test", path)
    verdict = "determined" if model["determined"] else "undetermined"
    outcome = (
        f"{np.mean(errors):6.1%} (worst {max(errors):.1%}, expected {model['expected_error']:.1%})"
    )
    band = f"band covers {inside:.0%}, {width:.1%} wide"
    law = model["family"] or ", ".join(model.get("parts") or model["terms"])
    sizes = f"{model['size']:2} numbers, {model['nonlinear_size']:2} nonlinear"
    return f"{case.name:28} {outcome}  {verdict}  {band}  {cost}  {sizes}  {law}"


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
