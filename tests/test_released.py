"""What users stored with an earlier release opens whole. `released/` was written by 0.1.0."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rhinn_jax as rj
from rhinn_jax.law import from_model, to_model

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["kdr.json", "thixotropic.json"])
def test_a_model_and_every_law_inside_it_keep_their_terms(name):
    model = json.loads((RELEASED / name).read_text())
    assert to_model(rj.load_law(RELEASED / name))["terms"] == model["terms"]
    for inner in [model, *model["rivals"], *model["best_by_size"], *model["classical"]]:
        again = to_model(from_model(inner))
        assert (again["terms"], again.get("states")) == (inner["terms"], inner.get("states"))


def test_the_one_exponent_of_kdr_is_still_one_parameter():
    assert len(rj.load_law(RELEASED / "kdr.json").parameters) == 1


def test_a_sweep_folder_is_resumed_with_nothing_trained_again(tmp_path):
    folder = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    jobs = {path: path.read_bytes() for path in (folder / "jobs").iterdir()}
    grid = ["--depths", "2", "--widths", "10,12", "--out", folder]
    command = [sys.executable, "-m", "rhinn_jax", "sweep", RELEASED / "sweep.csv", *grid]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    assert {path: path.read_bytes() for path in (folder / "jobs").iterdir()} == jobs
    old, new = (
        list(csv.DictReader((x / "results.csv").read_text().splitlines()))
        for x in (RELEASED / "sweep", folder)
    )
    for before, after in zip(old, new, strict=True):
        errors = [float(row.pop("rae_law") or "nan") for row in (before, after)]
        assert before.items() <= after.items()
        assert errors[1] == pytest.approx(errors[0], rel=1e-4, nan_ok=True)
