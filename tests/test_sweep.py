import csv
import dataclasses
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhinn_jax as rj
from rhinn_jax import ado, sweep
from rhinn_jax.cli.sweep import sweep as command
from rhinn_jax.report.sweep_figures import heat_maps, write_figures
from rhinn_jax.sweep.results import Judge
from rhinn_jax.sweep.training import Outcome
from tests.sweeps import STUDY, TINY, maxwell, prepared, summary_of

GRID = sweep.Grid(depths=[1, 2], widths=[6, 8], learning_rates=[1e-2, 1e30])
ROOT = Path(__file__).parents[1]


def table_of(out):
    return list(csv.DictReader((out / "results.csv").read_text().splitlines()))


def script(body, **options):
    """A new Python process that has this module's names."""
    source = f"import runpy; globals().update(runpy.run_path({__file__!r})); {body}"
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.Popen([sys.executable, "-c", source], env=environment, **options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A whole sweep. Its workers leave their programs in a cache for those of later tests."""
    out = tmp_path_factory.mktemp("sweep")
    with pytest.MonkeyPatch.context() as patch:
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield out, sweep.run(STUDY, out, GRID, TINY, on=sweep.Node(workers=1), weights=True)


def test_rows_hold_the_law_and_a_diverged_member_harms_no_other(finished):
    out, rows = finished
    table = table_of(out)
    assert [row["status"] for row in table] == ["ok", "diverged"] * 4
    best = table[-2]
    assert (best["depth"], best["width"], best["parameters"]) == ("2", "8", "137")
    assert json.loads(best["law"]) == pytest.approx({"stress": -0.8, "rate": 120}, rel=0.05)
    assert best["rae_law_on"] == "held-out"
    assert 0 < float(best["rae_network"]) < 0.05
    assert table[-1]["rae_law"] == ""

    stress, rate = rows[-2].law.coefficients
    true, found = 120j / (0.8 + 1j), rate * 1j / (1j - stress)  # complex moduli at 1 rad/s
    assert rows[-2].rae_law == pytest.approx(abs(found / true - 1), rel=0.02)


def test_the_best_law_and_every_members_losses_and_network_load(finished):
    out, rows = finished
    best = min((row for row in rows if row.status == "ok"), key=lambda row: row.rae_law)
    assert_allclose(rj.load_law(out / "model.json").coefficients, best.law.coefficients)
    loaded = sweep.load(out)
    assert [row[:2] for row in loaded] == [row[:2] for row in rows]
    assert_allclose(loaded[0].law.coefficients, rows[0].law.coefficients, rtol=1e-6)

    misfit = sweep.load_losses(out, loaded[0].member).misfit
    assert misfit.shape == (600,)
    assert misfit[-1] < misfit[0] / 20
    network = sweep.load_network(out, loaded[4].member)  # which trained inside a wider one
    assert network.module == ado.Network(2, 6)
    points, stress = network.samples
    assert rj.relative_absolute_error(network.stress(), stress * points.stress_scale) < 0.05
    with pytest.raises(rj.InputError, match="holds no trained"):
        sweep.load_losses(out, sweep.Member(3, 3))


def test_stored_arrays_are_never_unpickled(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    for file in out.glob("jobs/*.npz"):
        np.savez(file, **{"0/losses/misfit": np.array([print], object)})
    with pytest.raises(rj.InputError, match="damaged"):
        sweep.load_losses(out, finished[1][0].member)


def test_a_law_that_cannot_be_integrated_gets_a_status(finished):
    unstable = Outcome(True, 0.1, [0.8, 120.0, 0.0])
    row = Judge(STUDY).row(sweep.Member(1, 6), unstable, prepared().problem)
    assert row.status.startswith("law_")
    assert math.isnan(row.rae_law)
    assert row.rae_network == 0.1


@pytest.mark.slow
def test_alternate_held_out_experiments_choose_and_score():
    true = maxwell(0.5, 1.0)
    stiffer = rj.Experiment(true.time, true.strain, 2 * true.stress)
    judge = Judge(dataclasses.replace(STUDY, held_out=[true, stiffer, true]))
    row = judge.row(sweep.Member(1, 6), Outcome(True, 0.1, [-0.8, 120.0, 0.0]), prepared().problem)
    assert (row.rae_choice, row.rae_score, row.rae_law) == pytest.approx(
        (0, 1 / 2, 1 / 6), abs=1e-3
    )


def test_a_folder_trains_only_what_is_new_lost_or_damaged(finished, tmp_path):
    out, said = shutil.copytree(finished[0], tmp_path / "copy"), []
    (out / "jobs" / "000000.json").unlink()
    (out / "jobs" / "000004.json").write_text('[{"fini')
    grid = dataclasses.replace(GRID, seeds=[0, 1])
    sweep.run(STUDY, out, grid, TINY, on=sweep.Node(workers=2), announce=said.append)
    assert said[0].startswith("Training 10 of 16 networks")
    assert [row for row in table_of(out) if row["seed"] == "0"] == table_of(finished[0])
    with pytest.raises(rj.InputError, match="without --weights"):
        sweep.load_network(out, sweep.load(out)[-2].member)


@pytest.mark.slow
def test_a_sweep_grown_by_a_seed_equals_one_run_whole_and_grows_by_a_width(tmp_path):
    schedule, grown, whole = (
        dataclasses.replace(TINY, lbfgs_steps=20),
        tmp_path / "a",
        tmp_path / "b",
    )
    for out, seeds in ((grown, [0]), (grown, [0, 1]), (whole, [0, 1])):
        sweep.run(STUDY, out, sweep.Grid([1, 2], [6, 8], seeds, [1e-2]), schedule)
    for name in ("results.csv", "model.json"):
        assert (grown / name).read_bytes() == (whole / name).read_bytes()
    said = []
    sweep.run(STUDY, grown, sweep.Grid([2], [8, 9], [0], [1e-2]), schedule, announce=said.append)
    assert said[0].startswith("Training 1 of 9 networks")
    assert table_of(grown)[:8] == table_of(whole)


def test_a_released_table_loads():
    ok, singular = sweep.load(ROOT / "tests" / "released" / "sweep")
    assert (ok.member, ok.rae_choice) == (sweep.Member(2, 10), 0.308588)
    assert (singular.status, singular.terms["rate"]) == ("law_singular", 120.0859)


@pytest.mark.slow
def test_a_released_folder_grows(tmp_path):
    released = ROOT / "tests" / "released"
    out = shutil.copytree(released / "sweep", tmp_path / "sweep")
    command(out, [released / "sweep.csv"], depths="2", widths="10,12", seeds=2)
    old, new = sweep.load(released / "sweep"), sweep.load(out)
    assert [row.member.seed for row in new] == [0, 1, 0, 1]
    for before, after in zip(old, new[::2], strict=True):
        assert (after[:3], after.terms) == (before[:3], before.terms)


class Siren(nn.Module):
    widths: list[int]

    @nn.compact
    def __call__(self, inputs):
        for width in self.widths:
            inputs = jax.numpy.sin(nn.Dense(width)(inputs))
        return nn.Dense(1)(inputs)


@pytest.mark.slow
def test_own_modules_libraries_and_treatments_share_a_table(tmp_path):
    networks = {"fixed": Siren([7]), "siren": lambda depth, width: Siren([width] * depth)}
    libraries = {"maxwell": rj.Library(["stress", "rate"])}
    axes = {"noises": [0, 0.2], "noise_seeds": [0, 1], "points": [24], "lr_schedules": ["cosine"]}
    grid = sweep.Grid([2], [8], [0], [2e-2], networks=networks, libraries=libraries, **axes)
    with pytest.raises(rj.InputError, match="one number for each row"):  # and it can be mended
        sweep.run(STUDY, tmp_path, dataclasses.replace(grid, networks={"fixed": nn.Dense(2)}), TINY)
    rows = sweep.run(STUDY, tmp_path, grid, TINY, weights=True)
    shown = ("network", "depth", "library", "noise", "noise_seed", "parameters")
    assert [tuple(row[name] for name in shown) for row in table_of(tmp_path)] == [
        (network, depth, "maxwell", *noise, size)
        for network, depth, size in (("fixed", "0", "57"), ("siren", "2", "137"))
        for noise in (("0.0", "0"), ("0.2", "0"), ("0.2", "1"))
    ]
    assert rows[3].terms == pytest.approx({"stress": -0.8, "rate": 120}, rel=0.05)
    assert rows[3].rae_network < min(rows[4].rae_network, rows[5].rae_network)
    assert sweep.load_network(tmp_path, rows[0].member, networks).stress().shape == (48,)
    write_figures(sweep.Summary(rows), tmp_path)

    with pytest.raises(rj.InputError, match="do not fit 'fixed'"):
        sweep.load_network(tmp_path, rows[0].member, {"fixed": Siren([9])})
    with pytest.raises(rj.InputError, match="in: network fixed"):
        sweep.run(STUDY, tmp_path, dataclasses.replace(grid, networks={"fixed": Siren([9])}), TINY)
    with pytest.raises(rj.InputError, match="library 'maxwell'"):
        sweep.run(STUDY, tmp_path, GRID, TINY)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_stopped_midway_a_sweep_leaves_no_worker_and_resumes(finished, tmp_path, stop):
    grid = "dataclasses.replace(GRID, seeds=range(20))"
    parent = script(f"sweep.run(STUDY, {str(tmp_path)!r}, {grid}, TINY, on=sweep.Node(1))")
    while not any(tmp_path.glob("jobs/*.json")) and parent.poll() is None:
        time.sleep(0.005)
    workers = psutil.Process(parent.pid).children()
    parent.send_signal(stop)
    parent.wait()
    assert workers
    assert all(x.status() == psutil.STATUS_ZOMBIE for x in psutil.wait_procs(workers, 5)[1])
    assert 0 < len(list(tmp_path.glob("jobs/*.json"))) < 160
    sweep.run(STUDY, tmp_path, GRID, TINY)
    assert [row for row in table_of(tmp_path) if row["seed"] == "0"] == table_of(finished[0])


@pytest.mark.slow
def test_results_do_not_depend_on_the_device(tmp_path):
    body = (
        "devices = jax.devices(); assert len(devices) == 3\n"
        "for name, some in dict(all=devices, last=devices[2:]).items():\n"
        "    sweep.run(STUDY, name, GRID, TINY, on=sweep.Node(devices=some), memory=400_000)"
    )
    environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    assert script(body, cwd=tmp_path, env=environment).wait() == 0
    assert len(list(tmp_path.glob("all/jobs/*.json"))) == 4
    everywhere, last = ((tmp_path / name / "results.csv").read_text() for name in ("all", "last"))
    assert everywhere == last
    assert everywhere.count(",ok,") == everywhere.count(",diverged,") == 4


@pytest.mark.slow
def test_a_cluster_gives_the_rows_of_one_machine(finished, tmp_path):
    pytest.importorskip("submitit")
    sweep.run(STUDY, tmp_path, GRID, TINY, on=sweep.Cluster("local", tasks=2))
    assert len(list(tmp_path.glob("logs/*_log.out"))) == 2
    assert (tmp_path / "results.csv").read_text() == (finished[0] / "results.csv").read_text()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"study": dataclasses.replace(STUDY, held_out=[maxwell(0.6, 1.0)])}, "data"),
        ({"study": dataclasses.replace(STUDY, library=rj.Library(["rate"]))}, "library custom"),
        ({"schedule": dataclasses.replace(TINY, rounds=3)}, "preset"),
    ],
)
def test_a_folder_of_another_sweep_is_refused(finished, change, named):
    arguments = {"study": STUDY, "out": finished[0], "grid": GRID, "schedule": TINY}
    with pytest.raises(rj.InputError, match=f"differs from this one in: {named}\\."):
        sweep.run(**arguments | change)


@pytest.mark.parametrize("name", ["results.csv", "manifest.json", "model.json"])
def test_a_folder_of_something_else_is_refused(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(rj.InputError, match="another --out"):
        sweep.run(STUDY, tmp_path, GRID, TINY)
    assert (tmp_path / name).read_text() == "[1]"


def test_samples_that_judge_the_network_never_reach_its_training():
    clean = maxwell(1.0, 1.0, points=200)
    spoilt = clean.stress + 1e3 * (np.arange(200) % 5 == 2)
    arrays = [
        prepared(sweep.Study([rj.Experiment(clean.time, clean.strain, x, start="cycle")]))
        for x in (clean.stress, spoilt)
    ]
    jax.tree.map(assert_array_equal, *(each.problem for each in arrays))
    assert arrays[0].error(1.1 * arrays[0].unseen.stress) == pytest.approx(0.1)
    assert arrays[1].error(arrays[0].unseen.stress) > 0.9


def test_added_noise_and_fewer_points_reach_only_the_training_samples():
    study = sweep.Study([maxwell(1.0, 1.0, points=1280)])
    treatments = {}, {"noise": 0.1}, {"noise": 0.1, "noise_seed": 1}
    clean, noisy, other = (prepared(study, points=1024, **x) for x in treatments)

    def pascals(samples):
        return samples.stress * samples.points.stress_scale

    stress = pascals(clean.problem.samples)
    draws = [pascals(x.problem.samples) - stress for x in (noisy, other)]
    assert_allclose(np.std(draws, axis=1), 0.1 * stress.std(), rtol=0.07)
    assert abs(np.corrcoef(draws)[0, 1]) < 0.1
    few = prepared(study, noise=0.1, points=16)
    assert few.problem.samples.stress.size == 16
    assert_allclose(pascals(few.unseen), pascals(clean.unseen), rtol=1e-5, atol=1e-5)
    with pytest.raises(rj.InputError, match="Ask for 12 to 1024"):
        prepared(study, points=1025)


def test_whole_experiments_are_held_out_only_when_there_are_enough():
    experiments = [maxwell(amplitude, 1.0) for amplitude in (4.0, 1.0, 3.0, 2.0)]
    assert sweep.Study.split(experiments).held_out == [experiments[2]]
    few = sweep.Study.split(experiments[:3])
    assert few.judges == few.training == experiments[:3]
    with pytest.raises(rj.InputError, match="at least 15"):
        sweep.Study([maxwell(1.0, 1.0, points=13)])


def test_the_summary_and_its_heat_map(tmp_path):
    summary = summary_of(
        {
            (1, 10): [0.001, math.nan, math.nan],  # lucky once
            (1, 20): [0.02, 0.03, 0.04],
            (2, 20): [0.012, 0.013, 0.014],
            (3, 20): [0.009, 0.01, 0.015],
        }
    )
    assert summary.lowest("rae_law")[:2] == (3, 20)
    assert summary.smallest("rae_law")[:2] == (2, 20)
    assert "rae_choice, on training experiments" in str(summary)
    medians, _, ranges, _ = heat_maps(summary).axes
    assert [text.get_text() for text in medians.texts] == ["×", "3.00", "1.30", "1.00"]
    assert ranges.texts[-1].get_text() == "0.60"

    failed = summary_of({(1, 10): [math.nan]})
    assert failed.smallest("rae_law") is None
    assert write_figures(failed, tmp_path) == sorted(path.name for path in tmp_path.iterdir())


def test_a_winner_is_named_only_beyond_the_spread_over_seeds():
    clear = summary_of({(1, 10): [0.030, 0.031, 0.033], (2, 10): [0.010, 0.011, 0.012]})
    assert clear.best("rae_choice")[:2] == (2, 10)
    assert "No winner" not in str(clear)
    assert "one seed cannot" in str(summary_of({(1, 10): [0.5], (2, 10): [0.01]}))

    rng = np.random.default_rng(0)
    alike = [
        summary_of({(depth, 10): rng.lognormal(-4, 0.3, 3) for depth in (1, 2)}) for _ in range(400)
    ]
    assert 10 <= sum(x.best("rae_choice") is not None for x in alike) <= 30  # 5% by chance
    tied = next(x for x in alike if not x.best("rae_choice"))
    assert "2 of 2 designs do not differ" in str(tied)


def test_the_score_has_no_part_in_the_choice():
    rows = summary_of({(1, 10): [0.010, 0.011], (2, 10): [0.020, 0.021]}).rows
    scores = {1: 0.5, 2: 0.001}
    rows = [x._replace(rae_score=(s := scores[x.member.depth]), rae_law=s / 2) for x in rows]
    assert "depth 1, width 10, seed 0: 1%, and on the other half 50%" in str(sweep.Summary(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depths": "10-1"}, "--depths cannot take '10-1'"),
        ({"depths": "0"}, "depth 0"),
        ({"widths": "10,,20"}, "--widths cannot take ''"),
        ({"widths": "1-999999999"}, "at most 10,000"),
        ({"seeds": 10**30}, "Ask for 1 to 100,000"),
        ({"learning_rates": "nan"}, "above zero"),
        ({"sparsities": "few"}, "--sparsities cannot take"),
        ({"tasks": 2}, "--tasks is for a cluster"),
        ({"slurm": ["cpus_per_task=many"]}, "whole number"),
        ({"activations": "tanh,swish"}, "no activation 'swish'. Use one of: tanh"),
        ({"optimisers": "lamb"}, "no optimiser 'lamb'"),
        ({"lr_schedules": "linear"}, "no learning-rate schedule"),
        ({"methods": "theirs"}, "no method 'theirs'"),
        ({"libraries": "paper,poor"}, "--libraries cannot take 'poor'"),
        ({"noises": "-0.1"}, "noises as finite numbers"),
        ({"only": ["1"]}, "no file"),
    ],
)
def test_a_mistaken_option_is_named_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(rj.InputError, match=message):
        command(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_papers_study_recovers_the_large_terms_at_quick(tmp_path):
    options = ["--out", str(tmp_path), "--depths", "1,6", "--widths", "40", "--preset", "quick"]
    arguments = [sys.executable, "-m", "experiments.sweep", *options]
    subprocess.run(arguments, check=True, cwd=ROOT)
    shallow, deep = table_of(tmp_path)
    large = {str(term): c for _, term, c in rj.CARBOPOL.entries() if str(term) != "accel"}
    law = {term: c for term, c in json.loads(deep["law"]).items() if term != "accel"}
    assert law == pytest.approx(large, rel=0.06)
    assert float(deep["rae_network"]) < 0.01 < float(shallow["rae_network"])
    assert (tmp_path / "heatmap.png").stat().st_size > 0
