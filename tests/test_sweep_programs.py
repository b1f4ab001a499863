"""The plan of a sweep and its compiled programs, counted from what JAX traces."""

import dataclasses
import math

import jax
import numpy as np
import psutil
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax import ado, sweep
from rhinn_jax.ado.network import ACTIVATIONS
from rhinn_jax.sweep import worker
from rhinn_jax.sweep.costs import Costs
from rhinn_jax.sweep.optimisers import LR_SCHEDULES, OPTIMISERS, optimiser
from rhinn_jax.sweep.padding import MEMBERS, PaddedADO
from rhinn_jax.sweep.plan import Bucket, Job, equal_shares, plan
from rhinn_jax.sweep.training import Trainer, Workload
from tests.sweeps import STUDY, TINY, maxwell, prepared

PAPER_COSTS, QUICK_COSTS = Costs(6, 3 * 1024, 41_000), Costs(6, 2 * 256, 3200)
PAPER_STUDY = sweep.Study([maxwell(0.01, 1.0, 640), maxwell(10.0, 1.0, 640)])
slow = pytest.mark.slow


def workload_of(members, study=STUDY, schedule=TINY):
    arrays = {x.treatment: study.prepared(schedule, study.library, x.treatment) for x in members}
    return Workload(schedule, arrays, {})


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def step_of(traced, length):
    """The equations inside the loop of that many steps."""
    loops = (x for x in equations(traced.jaxpr.jaxpr) if x.primitive.name == "scan")
    (loop,) = (x for x in loops if x.params["length"] == length)
    return list(equations(loop.params["jaxpr"].jaxpr))


def operations(product):
    contracted = product.params["dimension_numbers"][0][0]
    shape = product.invars[0].aval.shape
    return 2 * product.outvars[0].aval.size * math.prod(shape[axis] for axis in contracted)


def useful(member, rows=3 * 1024, inputs=6):
    """Each weight is used forwards and twice backwards, but the inputs need no gradient."""
    weights = (member.depth - 1) * member.width**2 + member.width
    return 2 * rows * (3 * weights + 2 * inputs * member.width)


@pytest.mark.parametrize("which", [slice(1), pytest.param(slice(None), marks=slow)])
def test_the_papers_grid_has_few_products_little_padding_and_no_wait_in_lbfgs(which):
    members = sweep.Grid().members()
    workload = workload_of(members[:1], PAPER_STUDY, ado.PAPER)
    jobs, done = plan(members, workload.costs, True, 4 * 10**9)[which], 0
    assert jobs[0].bucket.depth == 10
    for job in jobs:
        traced = Trainer(workload).trace(job)
        products = [x for x in step_of(traced, 5000) if x.primitive.name == "dot_general"]
        assert 3 * job.bucket.depth <= len(products) <= 36
        done += sum(map(operations, products))
        names = {x.primitive.name for x in step_of(traced, 1000)}
        assert "dot_general" in names
        assert not names & {"while", "cond", "scan", "pure_callback", "io_callback"}
    assert 1 <= done / sum(useful(x) for job in jobs for x in job.members) <= 1.3
    assert PAPER_COSTS.operations(7, 30) == 41_000 * useful(sweep.Member(7, 30))


@pytest.mark.parametrize(
    ("grid", "accelerator"),
    [
        pytest.param(sweep.Grid([1, 2], [8]), True, id="small"),
        pytest.param(sweep.Grid(), True, marks=slow, id="paper"),
        pytest.param(sweep.Grid([1, 2], [8]), False, marks=slow, id="looped"),
        pytest.param(sweep.Grid([2], [8], [0, 1], methods=["published"]), True, marks=slow),
    ],
)
def test_every_program_lowers_for_cuda_and_tpu(grid, accelerator):
    workload = workload_of(grid.members()[:1], PAPER_STUDY, ado.PAPER)
    jobs = plan(grid.members(), workload.costs, accelerator, 4 * 10**9)
    for job in {job.program: job for job in jobs}.values():
        traced = Trainer(workload).trace(job)
        for platform, factorisation in (("cuda", "cusolver"), ("tpu", "@Qr")):
            text = traced.lower(lowering_platforms=(platform,)).as_text()
            assert factorisation in text
            assert "callback" not in text


@pytest.mark.parametrize(
    ("side_by_side", "collocation", "activation"),
    [
        (True, 24, "tanh"),
        pytest.param(True, 0, "sigmoid", marks=slow),
        pytest.param(False, 24, "tanh", marks=slow),
        *(pytest.param(False, 0, name, marks=slow) for name in ACTIVATIONS),
    ],
)
def test_a_padded_network_has_the_same_start_and_gradient(side_by_side, collocation, activation):
    schedule = dataclasses.replace(TINY, collocation=collocation)
    problem, shapes = prepared(schedule=schedule).problem, np.array([(3, 5), (1, 9)])

    def gradient(method):
        def loss(variables):
            return method.losses(problem, variables, np.float32([-0.8, 100, 1])).sum()

        return jax.grad(loss)(method.variables(problem.samples.points, jax.random.key(3)))

    def padded(shape):
        network, depths = ado.Network(4, 9, activation), (3, 1) if side_by_side else None
        return gradient(PaddedADO(network, schedule, depth=shape[0], width=shape[1], depths=depths))

    @jax.jit
    def both(traced):
        mapped = (
            jax.vmap(padded, axis_name=MEMBERS)(traced)
            if side_by_side
            else jax.lax.map(padded, traced)
        )
        networks = (ado.Network(*shape, activation) for shape in shapes.tolist())
        return mapped, [gradient(ado.ADO(network, schedule)) for network in networks]

    together, alone = jax.device_get(both(shapes))
    for index, single in enumerate(alone):
        for large, small in zip(*map(jax.tree.leaves, (together, single)), strict=True):
            margins = [(0, a - b) for a, b in zip(large.shape[1:], small.shape, strict=True)]
            assert_allclose(large[index], np.pad(small, margins) if margins else small, atol=1e-5)


@pytest.mark.parametrize(
    "batch",
    [
        pytest.param(None, marks=slow),
        pytest.param(3, marks=slow),
        pytest.param(2, marks=pytest.mark.gpu),
    ],
)
def test_a_network_in_a_job_follows_the_same_network_alone(batch):
    schedule = dataclasses.replace(TINY, adam_steps=30, lbfgs_steps=8)
    members = sweep.Member(2, 5, seed=7, noise=0.1), sweep.Member(3, 8), sweep.Member(1, 8)
    workload, method = workload_of(members, schedule=schedule), ado.ADO(ado.Network(2, 5), schedule)
    arrays = workload.prepared[members[0].treatment]
    with jax.default_matmul_precision("highest"):
        outcome, kept = Trainer(workload)(Job(0, Bucket(3, 8, batch), members[: batch or 1]))[0]
        alone = jax.jit(method.train)(arrays.problem, jax.random.key(7))
        stress = np.asarray(jax.jit(method.stress)(alone.variables, arrays.unseen.points))
    assert_allclose(kept["losses"].misfit, alone.losses.misfit, rtol=1e-4)
    assert_allclose(outcome.coefficients, alone.law.coefficients, rtol=1e-3)
    assert outcome.rae_network == pytest.approx(arrays.error(stress), rel=1e-4)


@slow
@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_descends_and_leaves_padding_at_zero(name):
    descent, weights = optimiser(name, "constant", 0.1, 10), np.float32([1, 0])
    updates, _ = descent.update(weights, descent.init(weights), weights)
    assert updates[0] < 0 == updates[1]


@slow
def test_schedules_have_the_learning_rate_as_their_peak():
    shares = {name: jax.vmap(x(100))(np.arange(101)) for name, x in LR_SCHEDULES.items()}
    assert_allclose([x.max() for x in shares.values()], 1, rtol=1e-6)
    assert_allclose([x[-1] for x in shares.values()], [1, 0.01, 0.01, 0.01], rtol=1e-4)


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_every_member_is_in_one_job_that_holds_it_and_fits_memory(accelerator, seed):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 12, 3), rng.integers(1, 130, 4)
    members = sweep.Grid(*shapes, range(2), methods=["ours", "published"]).members()
    jobs = plan(members[::3], lambda _: PAPER_COSTS, accelerator, 10**9)
    jobs += plan(members, lambda _: PAPER_COSTS, accelerator, 10**9, earlier=jobs)
    assert sorted(member for job in jobs for member in job.members) == members
    assert [job.number for job in jobs] == list(range(len(jobs)))
    for job in jobs:
        assert all(m.depth <= job.bucket.depth and m.width <= job.bucket.width for m in job.members)
        assert len({m.method for m in job.members}) == 1
        assert job.members[0].method == "ours" or len({m.shape for m in job.members}) == 1
        assert len(job.members) == (job.bucket.batch or 1)
        assert job.memory(PAPER_COSTS) <= 10**9


@pytest.mark.parametrize(("accelerator", "costs"), [(False, QUICK_COSTS), (True, PAPER_COSTS)])
def test_more_seeds_or_tunings_of_the_papers_grid_compile_nothing_more(accelerator, costs):
    one, many = (
        plan(grid.members(), lambda _: costs, accelerator, 10**10)
        for grid in (sweep.Grid(), sweep.Grid(seeds=range(3), sparsities=[0.25, 1]))
    )
    assert {job[1:] for job in one} < {job[1:] for job in many}
    assert len({job.program for job in many}) <= 8


def test_the_papers_grid_keeps_eight_devices_busy_and_small_networks_share_a_job():
    jobs = plan(sweep.Grid().members(), lambda _: PAPER_COSTS, True, 10**10)
    seconds = [job.seconds(PAPER_COSTS) for job in jobs]
    assert [len(share) for share in equal_shares(jobs, seconds, 8)] == [1] * 8
    assert sum(seconds) / max(seconds) > 7
    ensemble = sweep.Grid([4], [50], range(40)).members()
    assert len(plan(ensemble, lambda _: PAPER_COSTS, True, 10**10)) == 2
    with pytest.raises(rj.InputError, match="raise --memory"):
        plan(ensemble, lambda _: PAPER_COSTS, True, 10**7)


@slow
def test_a_workers_memory_does_not_grow_with_its_steps():
    """With one thread XLA kept 13 MB for each of these 200 steps."""
    member = sweep.Member(10, 100)
    schedule = dataclasses.replace(ado.PAPER, rounds=1, adam_steps=200, lbfgs_steps=0)
    trainer = Trainer(workload_of([member], PAPER_STUDY, schedule))

    def memory_after(job):
        trainer(job)
        return psutil.Process().memory_info().rss

    with worker.process(memory_after) as call:
        assert call(Job(0, Bucket(10, 100, None), (member,))) < 1.5e9
