import csv
import dataclasses
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax import ado, sweep
from rhinn_jax.cli.sweep import sweep as command
from rhinn_jax.report.sweep_figures import heat_maps, write_figures
from rhinn_jax.sweep import training
from rhinn_jax.sweep.costs import Costs
from rhinn_jax.sweep.padding import LoopedADO, PaddedNetwork
from rhinn_jax.sweep.plan import Bucket, Job, plan
from rhinn_jax.sweep.results import Judge

TINY = ado.Schedule(2, 300, 0, thresholds=10, points=32, collocation=0)
GRID = sweep.Grid(depths=[1, 2], widths=[6, 8], learning_rates=[1e-2, 1e30])
PAPER_COSTS = Costs(inputs=6, products=9 * 1024, steps=41_000)


def maxwell(amplitude, omega, points=40):
    """The closed-form steady cycle of σ̇ = 120 γ̇ − 0.8 σ."""
    time = np.arange(points) * 2 * np.pi / omega / points
    strain = amplitude * np.exp(1j * omega * time)
    return rj.Experiment(time, strain.imag, (120j * omega / (0.8 + 1j * omega) * strain).imag)


STUDY = sweep.Study(
    [maxwell(0.1, 0.5), maxwell(1.0, 2.0)],
    [maxwell(0.5, 1.0)],
    rj.Library(["stress", "rate", "rate*abs(rate)"]),
)


def member(depth, width, seed=0):
    return sweep.Member(depth, width, seed, *ado.Tuning())


def script(body, **options):
    """A new Python process that has this module's names."""
    source = f"import runpy; globals().update(runpy.run_path({__file__!r})); {body}"
    return subprocess.Popen([sys.executable, "-c", source], **options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A whole sweep. Its workers leave their programs in a cache for those of later tests."""
    out = tmp_path_factory.mktemp("sweep")
    with pytest.MonkeyPatch.context() as patch:
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield out, sweep.run(STUDY, out, GRID, TINY, on=sweep.Node(workers=2))


@pytest.mark.parametrize(("method", "collocation"), [(ado.ADO, 0), (LoopedADO, 24)])
def test_a_padded_network_has_the_same_start_and_gradient(method, collocation):
    schedule = dataclasses.replace(TINY, collocation=collocation)
    problem = STUDY.workload(schedule).problem

    def gradient(method):
        def loss(variables):
            return method.losses(problem, variables, np.float32([-0.8, 100, 1])).sum()

        return jax.grad(loss)(method.init(problem, jax.random.key(3)).variables)["params"][
            "weights"
        ]

    padded = jax.jit(lambda *shape: gradient(method(PaddedNetwork(4, 9, *shape), schedule)))
    for depth, width in ((1, 9), (3, 5)):
        alone = jax.jit(gradient, static_argnums=0)(ado.ADO(ado.Network(depth, width), schedule))
        for large, small in zip(*jax.device_get((padded(depth, width), alone)), strict=True):
            margins = [(0, a - b) for a, b in zip(large.shape, small.shape, strict=True)]
            assert_allclose(large, np.pad(small, margins) if margins else small, atol=1e-5)


@pytest.mark.parametrize(
    ("batch", "lbfgs_steps"),
    [
        pytest.param(None, 0),
        pytest.param(None, 5, marks=pytest.mark.slow),
        pytest.param(3, 5, marks=pytest.mark.slow),
        pytest.param(2, 5, marks=pytest.mark.gpu),
    ],
)
def test_a_network_in_a_bucket_follows_the_same_network_alone(batch, lbfgs_steps):
    schedule = dataclasses.replace(TINY, adam_steps=30, lbfgs_steps=lbfgs_steps)
    workload, members = STUDY.workload(schedule), (member(2, 5, seed=7), member(3, 8))
    method = ado.ADO(ado.Network(2, 5), schedule)
    with jax.default_matmul_precision("highest"):
        outcome = workload.train(Job(0, Bucket(3, 8, batch), members[: batch or 1]))[0]
        alone = jax.jit(method.train)(workload.problem, jax.random.key(7))
        stress = np.asarray(jax.jit(method.stress)(alone.variables, workload.unseen.points))
    assert_allclose(outcome.coefficients, alone.law.coefficients, rtol=1e-3)
    assert outcome.rae_network == pytest.approx(workload.error(stress), rel=1e-4)

    compiled = training._train._cache_size()
    with jax.default_matmul_precision("highest"):
        workload.train(Job(1, Bucket(3, 8, batch), (sweep.Member(1, 3, 5, 0.1, 0.2, 0.3),)))
    assert training._train._cache_size() == compiled


def test_rows_hold_the_law_and_a_diverged_member_harms_no_other(finished):
    out, rows = finished
    table = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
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


def test_a_law_that_cannot_be_integrated_gets_a_status(finished):
    unstable = training.Outcome(True, 0.1, [0.8, 120.0, 0.0])
    row = Judge(STUDY, STUDY.workload(TINY)).row(member(1, 6), unstable)
    assert row.status.startswith("law_")
    assert math.isnan(row.rae_law)
    assert row.rae_network == 0.1


def test_lost_and_damaged_jobs_alone_are_run_again(finished):
    out, said = finished[0], []
    before = (out / "results.csv").read_text()
    (out / "jobs" / "000000.json").unlink()
    (out / "jobs" / "000004.json").write_text('[{"fini')
    sweep.run(STUDY, out, GRID, TINY, on=sweep.Node(workers=1), announce=said.append)
    assert said[0].startswith("Training 2 of 8 networks")
    assert (out / "results.csv").read_text() == before


@pytest.mark.slow
def test_killed_midway_and_resumed_a_sweep_gives_the_same_rows(finished, tmp_path):
    parent = script(f"sweep.run(STUDY, {str(tmp_path)!r}, GRID, TINY, on=sweep.Node(1))")
    while not any(tmp_path.glob("jobs/*.json")) and parent.poll() is None:
        time.sleep(0.005)
    workers = psutil.Process(parent.pid).children()
    parent.kill()
    parent.wait()
    assert workers
    assert all(x.status() == psutil.STATUS_ZOMBIE for x in psutil.wait_procs(workers, 5)[1])
    assert 0 < len(list(tmp_path.glob("jobs/*.json"))) < 8
    sweep.run(STUDY, tmp_path, GRID, TINY)
    assert (tmp_path / "results.csv").read_text() == (finished[0] / "results.csv").read_text()


@pytest.mark.slow
def test_results_do_not_depend_on_the_device(tmp_path):
    body = (
        "devices = jax.devices(); assert len(devices) == 3\n"
        "for name, some in dict(all=devices, last=devices[2:]).items():\n"
        "    sweep.run(STUDY, name, GRID, TINY, on=sweep.Node(devices=some), memory=400_000)"
    )
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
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
        ({"grid": dataclasses.replace(GRID, seeds=[0, 1])}, "seed"),
        ({"schedule": dataclasses.replace(TINY, rounds=3)}, "preset"),
    ],
)
def test_a_folder_of_another_sweep_is_refused(finished, change, named):
    arguments = {"study": STUDY, "out": finished[0], "grid": GRID, "schedule": TINY}
    with pytest.raises(rj.InputError, match=f"differs from this one in: {named}\\."):
        sweep.run(**arguments | change)


@pytest.mark.parametrize("name", ["results.csv", "manifest.json"])
def test_a_folder_of_something_else_is_refused(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(rj.InputError, match="another --out"):
        sweep.run(STUDY, tmp_path, GRID, TINY)
    assert (tmp_path / name).read_text() == "[1]"


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_every_member_is_in_one_job_that_holds_it_and_fits_memory(accelerator, seed):
    rng = np.random.default_rng(seed)
    grid = sweep.Grid(rng.integers(1, 12, 5), rng.integers(1, 130, 6), range(3))
    jobs = plan(grid.members(), PAPER_COSTS, accelerator, memory=10**9)
    assert sorted(member for job in jobs for member in job.members) == grid.members()
    for job in jobs:
        assert all(m.depth <= job.bucket.depth and m.width <= job.bucket.width for m in job.members)
        assert len(job.members) <= (job.bucket.batch or 1)
        assert job.memory(PAPER_COSTS) <= 10**9


def test_the_papers_grid_compiles_a_few_programs_and_too_little_memory_is_refused():
    members = sweep.Grid().members()
    assert len({job.bucket for job in plan(members, PAPER_COSTS, True, 10**10)}) == 6
    assert len({job.bucket for job in plan(members, Costs(6, 6 * 256, 3200), False, 10**10)}) <= 6
    with pytest.raises(rj.InputError, match="raise --memory"):
        plan(members, PAPER_COSTS, True, 10**7)


def test_samples_that_judge_the_network_never_reach_its_training():
    clean = maxwell(1.0, 1.0, points=200)
    spoilt = clean.stress + 1e3 * (np.arange(200) % 5 == 2)
    workloads = [
        sweep.Study([rj.Experiment(clean.time, clean.strain, x, start="cycle")]).workload(TINY)
        for x in (clean.stress, spoilt)
    ]
    jax.tree.map(np.testing.assert_array_equal, *(workload.problem for workload in workloads))
    assert workloads[0].error(1.1 * workloads[0].unseen.stress) == pytest.approx(0.1)
    assert workloads[1].error(workloads[0].unseen.stress) > 0.9


def test_whole_experiments_are_held_out_only_when_there_are_enough():
    experiments = [maxwell(amplitude, 1.0) for amplitude in (4.0, 1.0, 3.0, 2.0)]
    assert sweep.Study.split(experiments).held_out == [experiments[2]]
    few = sweep.Study.split(experiments[:3])
    assert few.judges == few.training == experiments[:3]
    with pytest.raises(rj.InputError, match="at least 15"):
        sweep.Study([maxwell(1.0, 1.0, points=13)])


def summary_of(errors):
    return sweep.Summary(
        [
            sweep.Row(member(*shape, seed), "ok", x, x, "training", math.prod(shape), rj.CARBOPOL)
            for shape, seeds in errors.items()
            for seed, x in enumerate(seeds)
        ]
    )


def test_the_summary_and_its_heat_map(tmp_path):
    summary = summary_of(
        {
            (1, 10): [0.001, math.nan, math.nan],  # lucky once
            (1, 20): [0.02, 0.03, 0.04],
            (2, 20): [0.012, 0.013, 0.014],
            (3, 20): [0.009, 0.01, 0.015],
        }
    )
    assert summary.best("rae_law")[:2] == (3, 20)
    assert summary.smallest("rae_law")[:2] == (2, 20)
    assert "rae_law, on training experiments" in str(summary)
    medians, _, ranges, _ = heat_maps(summary).axes
    assert [text.get_text() for text in medians.texts] == ["×", "3.00", "×", "1.30", "×", "1.00"]
    assert ranges.texts[-1].get_text() == "0.60"

    failed = summary_of({(1, 10): [math.nan]})
    assert failed.smallest("rae_law") is None
    assert write_figures(failed, tmp_path) == sorted(path.name for path in tmp_path.iterdir())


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
    subprocess.run(arguments, check=True, cwd=Path(__file__).parents[1])
    shallow, deep = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    large = {str(term): c for _, term, c in rj.CARBOPOL.entries() if str(term) != "accel"}
    law = {term: c for term, c in json.loads(deep["law"]).items() if term != "accel"}
    assert law == pytest.approx(large, rel=0.06)
    assert float(deep["rae_network"]) < 0.01 < float(shallow["rae_network"])
    assert (tmp_path / "heatmap.png").stat().st_size > 0
