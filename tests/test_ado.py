import runpy
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhinn_jax as rj
from rhinn_jax import ado
from rhinn_jax.ado import lbfgs
from rhinn_jax.ado.features import derivatives
from rhinn_jax.ado.problem import identical_columns
from rhinn_jax.ado.second_order import integrable

KEY = jax.random.key(0)
LINEAR = rj.Library(["stress", "rate", "accel", "stress*abs(rate)", "rate*abs(rate)"])
SMALL = {
    "library": LINEAR,
    "schedule": ado.Schedule(2, 600, 100, thresholds=20, points=48, collocation=48),
    "network": ado.Network(2, 12),
}
FAST = ado.Tuning(learning_rate=1e-2)
TABLE_1 = {str(term): c for _, term, c in rj.CARBOPOL.entries()}


def maxwell(amplitude, omega, points=96, cycles=1, pascal=1.0, second=1.0, noise=0.0):
    """The closed-form steady cycle of σ̇ = 120 γ̇ − 0.8 σ."""
    time = np.arange(points) * cycles * 2 * np.pi / omega / points
    strain = amplitude * np.exp(1j * omega * time)
    stress = (120j * omega / (0.8 + 1j * omega) * strain).imag
    stress += noise * stress.std() * np.random.default_rng(0).normal(size=points)
    return rj.Experiment(time * second, strain.imag, stress * pascal)


def pair(**units):
    return [maxwell(0.01, 0.5, **units), maxwell(2.0, 2.0, **units)]


def chirp():
    time = 9 * np.linspace(0, 1, 300) ** 1.2
    strain = 1 - np.cos(0.3 * time + 0.1 * time**2)
    return rj.Experiment(time, strain, 50 * strain)


def terms(law):
    return {str(term): c for _, term, c in law.entries()}


@pytest.fixture(scope="module")
def found():
    return ado.fit(pair(), key=KEY, tuning=FAST, **SMALL)


def test_maxwell_is_found_from_two_frequencies(found):
    assert terms(found.law) == pytest.approx({"stress": -0.8, "rate": 120}, rel=0.01)
    assert found.losses.misfit.shape == (1200,)
    assert found.losses.lbfgs[-1] < found.losses.lbfgs[0]
    assert {"stress", "rate"} in [set(terms(law)) for law in found.path.values()]


def test_features_are_in_si_units_and_obey_the_law(found):
    signals = found.features
    assert np.abs(signals.stress).max() == pytest.approx(np.abs(pair()[1].stress).max(), rel=0.01)
    residual = signals.stress_rate - (120 * signals.rate - 0.8 * signals.stress)
    assert np.linalg.norm(signals.weight * residual) < 0.03
    for half in np.split(signals.weight * signals.stress_rate, 2):  # 200 times apart unweighted
        assert np.sum(half**2) == pytest.approx(0.5, rel=0.03)


def test_a_seed_gives_the_same_law_twice_and_another_seed_another_network(found):
    lines = []
    again = ado.fit(pair(), key=KEY, tuning=FAST, progress=lines.append, **SMALL)
    other = ado.fit(pair(), key=jax.random.key(1), tuning=FAST, **SMALL)
    assert terms(again.law) == terms(found.law)
    assert other.losses.misfit[0] != found.losses.misfit[0]
    assert [line.split(":")[0] for line in lines[:2]] == ["ADO round 1 of 2", "ADO round 2 of 2"]


@pytest.mark.parametrize(("pascal", "second"), [(1e6, 1), (1, 1e-3), (1e6, 1e-3), (1e-6, 1e4)])
def test_other_units_give_the_same_law_rescaled(found, pascal, second):
    scaled = ado.fit(pair(pascal=pascal, second=second), key=KEY, tuning=FAST, **SMALL)
    law = terms(found.law)
    expected = {"stress": law["stress"] / second, "rate": law["rate"] * pascal}
    assert terms(scaled.law) == pytest.approx(expected, rel=2e-3)


def test_divergence_is_reported_not_returned():
    with pytest.raises(rj.NoLawFound, match="diverged"):
        ado.fit(pair(), key=KEY, tuning=ado.Tuning(learning_rate=1e30), **SMALL)


@pytest.mark.parametrize("name", ["ours", "published"])
def test_training_stays_in_float32_when_the_caller_has_x64(x64, name):
    departures = ado.Departures.named(name)
    method = ado.ADO(SMALL["network"], SMALL["schedule"], departures=departures)
    problem = ado.prepare(pair(), LINEAR, method.schedule, departures)
    result = jax.eval_shape(method.train, problem, KEY)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(result)} == {"float32", "bool"}


def test_the_stress_rate_is_the_total_derivative_along_the_strain():
    points = ado.prepare([chirp()], LINEAR, ado.QUICK).samples.points
    clock, strain = points.inputs[:, 0], points.inputs[:, 3]
    _, rate = derivatives(lambda x: x[:, 0] * x[:, 3] ** 2, points)
    # The chirp lasts 9 s, and its strain has an amplitude of 1 about its middle.
    assert_allclose(rate, 2 / 9 * strain**2 + 2 * clock * strain * points.rate, atol=1e-3)


@pytest.mark.parametrize("method", ["ours-first_order", "published"])
@pytest.mark.parametrize("experiment", [chirp(), maxwell(1.0, 2.0)], ids=["chirp", "cycle"])
def test_each_input_comes_with_its_derivatives_in_time(experiment, method):
    points = ado.prepare([experiment], LINEAR, departures=ado.Departures.named(method)).collocation
    shares = (np.arange(512) + 0.5) / 512
    time = np.pi * shares if experiment.period else np.quantile(experiment.elapsed, shares)
    slopes = np.gradient(points.inputs.astype(float), time, axis=0)
    assert_allclose(slopes[1:-1], points.input_rates[1:-1], atol=5e-3)
    bends = np.gradient(points.input_rates.astype(float), time, axis=0)
    assert_allclose(bends[1:-1], points.input_accels[1:-1], atol=0.05)


def test_as_published_the_inputs_are_time_and_strain_on_one_scale_and_no_column_is_removed():
    cycles = [maxwell(0.01, 1.0), maxwell(10.0, 1.0)]
    problem = ado.prepare(cycles, departures=ado.PUBLISHED)
    points = problem.collocation
    assert_allclose(points.inputs[:, 0], np.tile(np.arange(0.5, 512) / 256 - 1, 2), atol=1e-6)
    assert_allclose(points.inputs[:, 1], points.strain / 10, atol=1e-6)
    assert points.inputs.shape[1] == 2
    assert np.ptp(points.stress_scale) == np.ptp(points.weight) == 0
    assert [str(term) for term in problem.candidates.terms[20:]] == ["stress_accel"]
    assert problem.allowed.all()

    _, _, second = jax.jit(lambda x: derivatives(lambda x: x[:, 1] ** 2, x))(points)
    assert_allclose(second, (points.rate**2 + points.strain * points.accel) / 50, atol=1e-4)


@pytest.mark.slow
def test_a_law_with_stress_accel_has_the_moduli_of_burgers_model():
    law = integrable({"stress": -0.8, "rate": 120.0, "stress_accel": -0.1})
    moduli = rj.moduli(law, np.array([0.1]), np.array([2.0])).moduli
    assert np.ravel(moduli)[0] == pytest.approx(240j / (0.8 + 2j - 0.1 * 4), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["averaged_weights", "current_penalty", "threshold_grid"])
def test_maxwell_is_found_without_a_departure_by_another_course(found, switch):
    departures = ado.Departures(**{switch: False, "pruning": False})
    other = ado.fit(pair(), key=KEY, tuning=FAST, departures=departures, **SMALL)
    assert terms(other.law)["rate"] == pytest.approx(120, rel=0.03)
    assert_array_equal(other.losses.misfit[:600], found.losses.misfit[:600])
    if switch == "averaged_weights":
        assert other.losses.misfit[600] != found.losses.misfit[600]


class Featured(nn.Module):
    """Random features that must stay as they were drawn, and dropout."""

    @nn.compact
    def __call__(self, inputs):
        def draw():
            return jax.random.normal(self.make_rng("params"), (inputs.shape[1], 16))

        units = jnp.sin(inputs @ self.variable("constants", "frequencies", draw).value)
        return nn.Dense(1)(nn.Dropout(0.01, deterministic=False)(units))


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", [optax.polyak_sgd(0.1), optax.lbfgs()], ids=["value", "fn"])
def test_only_params_are_trained_with_keys_for_the_module_and_values_for_the_optimiser(optimiser):
    schedule = ado.Schedule(1, 50, 5, thresholds=4, points=48, collocation=0)
    method, problem = (
        ado.ADO(Featured(), schedule, optimiser),
        ado.prepare(pair(), LINEAR, schedule),
    )
    before, after = jax.jit(lambda *x: (method.init(*x), method.train(*x)))(problem, KEY)
    assert_array_equal(*(x.variables["constants"]["frequencies"] for x in (before, after)))
    assert after.losses.misfit[-1] < after.losses.misfit[0] / 2


def test_a_long_record_is_averaged_down_with_its_phase_and_amplitude():
    long = maxwell(1.0, 2.0, points=200_000, cycles=7.3, noise=0.05)
    points, stress = ado.prepare([long], LINEAR, ado.Schedule(points=16)).samples
    modulus = 240j / (0.8 + 2j)
    expected = modulus.real * points.strain + modulus.imag * points.rate / 2
    assert stress.size == 16  # plain means over so few bins would lose 0.6% of the amplitude
    assert_allclose(stress * points.stress_scale, expected, atol=1.5e-3 * abs(modulus))


def test_experiments_count_alike_and_padding_not_at_all():
    experiments = [maxwell(1.0, 1.0, points=n) for n in (20, 31, 90, 40, 22)]
    points = ado.prepare(experiments, LINEAR).samples.points
    assert points.inputs.shape == (256, 4 + 6)
    assert_allclose(points.share @ points.inputs[:, 4:], [0.2] * 5 + [0], rtol=1e-5)
    assert not points.weight[203:].any()


def repeated(experiments):
    return {str(a): str(b) for a, b in identical_columns(ado.prepare(experiments)).items()}


def test_one_frequency_cannot_tell_strain_from_accel_but_two_can():
    assert repeated([maxwell(0.01, 1.0), maxwell(10.0, 1.0)]) == {
        "strain": "accel",
        "stress*strain": "stress*accel",
    }
    assert repeated([maxwell(1.0, 1.0), maxwell(1.0, 0.3)]) == {}
    cycle = maxwell(1.0, 1.0)
    assert "strain" in repeated([rj.Experiment(cycle.time, cycle.strain + 0.3, cycle.stress)])


def test_at_one_steady_rate_no_term_may_stand_in_for_the_target():
    time = np.linspace(0, 5, 100)
    twins = repeated([rj.Experiment(time, 0.3 * time, 45 * (1 - np.exp(-0.8 * time)))])
    assert twins["stress_rate*abs(rate)"] == twins["stress_rate*rate"] == "stress_rate"
    assert twins["1"] == "rate"
    assert "accel" in twins  # it is rounding error, which scaling to unit norm would magnify


def test_thresholds_are_held_relative_to_the_data():
    low, high = (ado.prepare(pair(pascal=x), rj.RICH_LIBRARY).candidates for x in (1, 1000))
    assert high.parameters["yield_stress"] == pytest.approx(1000 * low.parameters["yield_stress"])
    assert high.parameters["n"] == low.parameters["n"] == pytest.approx(0.5)


def test_weights_are_xaviers():
    weights = jax.jit(ado.Network(3, 100).init)(KEY, np.zeros((1, 6)))["params"]["weights"]
    assert np.var(weights.hidden) == pytest.approx(2 / 200, rel=0.03)
    assert np.var(weights.first) == pytest.approx(2 / 106, rel=0.1)
    assert abs(np.corrcoef(np.reshape(weights.hidden, (2, -1)))[0, 1]) < 0.03
    assert sum(x.size for x in weights) == ado.Network(3, 100).size(6) == 700 + 2 * 10100 + 101


def test_mistakes_are_named():
    with pytest.raises(rj.InputError, match="rounds is 0"):
        ado.Schedule(rounds=0)
    with pytest.raises(rj.InputError, match="depth 0"):
        ado.Network(0, 10)
    with pytest.raises(rj.InputError, match=r"exp\(stress\)"):
        ado.prepare(pair(), rj.Library(["rate", "exp(stress)"]))
    with pytest.raises(rj.InputError, match="one number for each row"):
        jax.eval_shape(ado.ADO(nn.Dense(2)).train, ado.prepare(pair()), KEY)
    normalised = nn.Sequential([nn.BatchNorm(use_running_average=False), nn.Dense(1)])
    with pytest.raises(rj.InputError, match="changes a variable"):
        jax.eval_shape(ado.ADO(normalised).train, ado.prepare(pair()), KEY)
    with pytest.raises(rj.InputError, match="not a Flax Linen module"):
        ado.ADO(jnp.tanh)
    with pytest.raises(rj.InputError, match="no method 'ours-prune'"):
        ado.Departures.named("ours-prune")


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_lbfgs_descends_to_rosenbrocks_minimum_past_the_end_of_its_memory():
    starts = np.float32([[0, 0, 0, 0, 0, 0], [2, -1, 0.5, 2, 1, 1], [3, 3, 3, 3, 3, 3]])
    ends, losses = jax.jit(jax.vmap(lambda x: lbfgs.minimise(rosenbrock, x, 150)))(starts)
    assert_allclose(ends, 1, atol=1e-4)
    assert losses[0, 0] == 5
    assert np.all(np.diff(losses) <= 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_lbfgs_ends_where_jaxopts_does():
    jaxopt = pytest.importorskip("jaxopt")
    start, solver = np.zeros(6, np.float32), jaxopt.LBFGS(rosenbrock, maxiter=80, history_size=50)
    ours, _ = jax.jit(lambda x: lbfgs.minimise(rosenbrock, x, 80))(start)
    assert_allclose(ours, jax.jit(solver.run)(start).params, atol=2e-3)


@pytest.mark.slow
def test_the_example_finds_its_own_term_and_maps_over_materials_and_bootstraps():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "custom_ado.py"))
    expected = {"stress": -0.5, "rate": 100, "tanh(rate)*abs(stress)": -0.4}
    assert terms(example["found"].law) == pytest.approx(expected, rel=0.05)
    assert_allclose(example["moduli"].mean(axis=1), [100, 3000], rtol=0.03)
    assert np.all(example["moduli"].std(axis=1) > 0)


def table_1_pair(noise):
    cycles = [rj.protocols.oscillation(amplitude, 1.0, points=512) for amplitude in (0.01, 10.0)]
    with jax.enable_x64():
        return [
            rj.simulated_experiment(rj.CARBOPOL, cycle, noise=noise, seed=seed)
            for seed, cycle in enumerate(cycles)
        ]


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "tolerance"), [(0.01, 0.05), (0.0, 0.01)])
def test_the_papers_schedule_recovers_table_1(noise, tolerance):
    found = ado.fit(table_1_pair(noise), key=KEY)
    law, large = terms(found.law), {t: c for t, c in TABLE_1.items() if t != "accel"}
    small = law.pop("accel", None)
    assert law == pytest.approx(large, rel=tolerance)
    assert noise or small == pytest.approx(-1.0, rel=0.2)
    assert "cannot tell strain from accel" in found.notes()[0]


@pytest.mark.slow
def test_a_sketch_copes_with_many_unlike_experiments():
    cycles = [maxwell(0.01 * 1.1**n, 0.3 + 0.05 * n, points=20 + 7 * n) for n in range(59)]
    time = np.geomspace(1e-3, 5, 150)
    startup = rj.Experiment(time, 0.3 * time, 45 * (1 - np.exp(-0.8 * time)))
    found = ado.sketch([*cycles, startup], key=KEY)
    assert {"stress", "rate"} in [set(terms(law)) for law in found.path.values()]
