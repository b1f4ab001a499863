"""Every protocol against closed forms and against SciPy, and the ways in which one can fail."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp

from rhinn_jax import CARBOPOL, Experiment, InputError, Law, families
from rhinn_jax.law.symmetry import state_parities
from rhinn_jax.rheometer import (
    Status,
    flow_curve,
    harmonics,
    predict,
    predict_all,
    protocols,
    simulate,
    simulated_experiment,
)

pytestmark = pytest.mark.usefixtures("x64")
slow = pytest.mark.slow

G, RELAXATION, SOLVENT = 400.0, 2.0, 30.0
YIELD, CONSISTENCY, N = 100.0, 35.0, 0.45
MAXWELL = families.MAXWELL(G, RELAXATION)
JEFFREYS = families.JEFFREYS(G, RELAXATION, SOLVENT)
KDR = families.KDR(G, YIELD, CONSISTENCY, N, SOLVENT)
SARAMITO = families.SARAMITO(G, YIELD, CONSISTENCY, N)

# Each protocol, and the (level, duration) pairs that it should hold.
RATE_HOLDS = [
    (protocols.startup(0.7, 6.0), [(0.7, 6.0)]),
    (protocols.step_strain(0.5, 0.01, 4.0), [(50.0, 0.01), (0.0, 4.0)]),
    (protocols.reversal(1.5, 3.0), [(1.5, 3.0), (-1.5, 3.0)]),
    (protocols.cessation(2.0, 3.0, 5.0), [(2.0, 3.0), (0.0, 5.0)]),
]
STRESS_HOLDS = [
    (protocols.creep(150.0, 3.0), [(150.0, 3.0)]),
    (protocols.creep(-60.0, 3.0), [(-60.0, 3.0)]),
    (protocols.recovery(150.0, 2.0, 3.0), [(150.0, 2.0), (0.0, 3.0)]),
]


def run(law, protocol):
    response = jax.device_get(simulate(law, protocol))
    assert response.failure() is None
    return response


def assert_close(actual, expected, share):
    assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


def superposed(step_response, holds, time):
    """Boltzmann's principle. A sample between two holds belongs to the first."""
    total, level, start = 0.0, 0.0, 0.0
    for held, duration in holds:
        begun = (time > start) | (start == 0)
        total += (held - level) * begun * step_response(np.maximum(time - start, 0))
        level, start = held, start + duration
    return total


def complex_modulus(omega, solvent):
    return 1j * omega * (G * RELAXATION / (1 + 1j * omega * RELAXATION) + solvent)


@pytest.mark.parametrize(
    "law, solvent", [(JEFFREYS, SOLVENT), pytest.param(MAXWELL, 0, marks=slow)]
)
def test_linear_liquids_under_strain_match_their_closed_forms(law, solvent):
    def viscosity(time):
        return solvent - G * RELAXATION * np.expm1(-time / RELAXATION)

    for protocol, holds in RATE_HOLDS:
        response = run(law, protocol)
        assert np.all(np.diff(response.time) > 0)
        assert_close(response.stress, superposed(viscosity, holds, response.time), 1e-7)
        assert_close(response.strain, superposed(lambda t: t, holds, response.time), 1e-12)

    cycle = run(law, protocols.oscillation(0.3, 1.7))
    steady = 0.3 * (complex_modulus(1.7, solvent) * np.exp(1.7j * cycle.time)).imag
    assert_close(cycle.stress, steady, 1e-7)
    first = run(law, protocols.oscillation(0.3, 1.7, cycles=1))
    transient = 0.3 * complex_modulus(1.7, 0).imag * np.exp(-first.time / RELAXATION)
    assert_close(first.stress, steady - transient, 1e-7)


@pytest.mark.parametrize(
    "law, solvent", [pytest.param(JEFFREYS, SOLVENT, marks=slow), (MAXWELL, 0)]
)
def test_linear_liquids_under_stress_match_their_closed_forms(law, solvent):
    viscosity = G * RELAXATION + solvent
    retardation = RELAXATION * solvent / viscosity

    def retarded(time):
        return -np.expm1(-time / retardation) if solvent else np.ones_like(time)

    def compliance(time):
        return (time + (RELAXATION - retardation) * retarded(time)) / viscosity

    for protocol, holds in STRESS_HOLDS:
        response = run(law, protocol)
        assert_close(response.strain, superposed(compliance, holds, response.time), 1e-7)

    amplitude = 50.0 / complex_modulus(1.7, solvent)
    cycle = run(law, protocols.oscillation(50.0, 1.7, control="stress"))
    steady = (amplitude * np.exp(1.7j * cycle.time)).imag
    assert_close(cycle.strain, steady, 1e-7)
    assert_close(cycle.rate, (1.7j * amplitude * np.exp(1.7j * cycle.time)).imag, 1e-7)


@pytest.mark.parametrize("omega", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("relaxation", [1e-7, 1.0, 1e5])
def test_a_cycle_is_exact_however_stiff_or_slow_the_law(omega, relaxation):
    response = run(families.MAXWELL(G, relaxation), protocols.oscillation(0.1, omega))
    modulus = G / (1 + 1 / (1j * omega * relaxation))
    assert_close(response.stress, 0.1 * (modulus * np.exp(1j * omega * response.time)).imag, 1e-6)


def flow_stress(rate):
    return YIELD + CONSISTENCY * abs(rate) ** N


def plastic_rate(stress):
    return np.sign(stress) * (max(abs(stress) - YIELD, 0) / CONSISTENCY) ** (1 / N)


def kdr_stress_rate(stress, rate, accel):
    driven = flow_stress(rate) * (G * rate + SOLVENT * accel) - G * abs(rate) * stress
    return driven / (flow_stress(rate) + SOLVENT * abs(rate))


def kdr_accel(stress, stress_rate, rate):
    return (stress_rate - kdr_stress_rate(stress, rate, 0)) / kdr_jump(rate)


def kdr_jump(rate):
    """dσ/dγ̇ within a step."""
    return SOLVENT * flow_stress(rate) / (flow_stress(rate) + SOLVENT * abs(rate))


def scipy_solution(field, start, time):
    options = {"method": "LSODA", "rtol": 1e-10, "atol": 1e-12, "max_step": abs(time[-1]) / 100}
    return solve_ivp(field, (0, time[-1]), start, t_eval=time, **options).y


NONLINEAR = [
    (KDR, kdr_stress_rate, kdr_jump),
    (SARAMITO, lambda stress, rate, accel: G * (rate - plastic_rate(stress)), lambda rate: 0),
]


@slow
@pytest.mark.parametrize("law, stress_rate, jump", NONLINEAR)
def test_yielding_laws_under_strain_match_scipy(law, stress_rate, jump):
    for protocol, holds in RATE_HOLDS:
        expected, last_rate = [0.0], 0.0
        for stage, (rate, duration) in enumerate(holds):
            start = expected[-1] + quad(jump, last_rate, rate, points=[0])[0]
            time = np.linspace(0, duration, protocols.POINTS)
            stress = scipy_solution(lambda t, y, r=rate: [stress_rate(y[0], r, 0)], [start], time)
            expected, last_rate = [*expected, *stress[0, 1:]] if stage else list(stress[0]), rate
        assert_close(run(law, protocol).stress, expected, 1e-6)

    response = run(law, protocols.oscillation(2.0, 1.0, cycles=4))
    (expected,) = scipy_solution(
        lambda t, y: [stress_rate(y[0], 2 * np.cos(t), -2 * np.sin(t))],
        [quad(jump, 0, 2)[0]],
        response.time,
    )
    assert_close(response.stress, expected, 1e-6)
    steady = run(law, protocols.oscillation(2.0, 1.0))
    assert_close(steady.stress, expected[-protocols.POINTS :], 1e-6)
    rates = np.array([1e-3, 1.0, 1e3])
    assert_allclose(flow_curve(law, rates), flow_stress(rates), rtol=1e-6)


@slow
def test_kdr_under_stress_matches_scipy():
    for protocol, holds in STRESS_HOLDS:
        expected, end, last_stress = [], [0.0, 0.0], 0.0
        for stress, duration in holds:
            step = np.array([0, stress - last_stress])
            rate = scipy_solution(lambda _, y: [1 / kdr_jump(y[0])], [end[1]], step)[0, -1]
            path = scipy_solution(
                lambda t, y, stress=stress: [y[1], kdr_accel(stress, 0, y[1])],
                [end[0], rate],
                np.linspace(0, duration, protocols.POINTS),
            )
            expected, end, last_stress = (
                [*expected, *path[0, bool(expected) :]],
                path[:, -1],
                stress,
            )
        assert_close(run(KDR, protocol).strain, expected, 1e-6)

    response = run(KDR, protocols.oscillation(150.0, 1.0, control="stress", cycles=3))
    strain, rate = scipy_solution(
        lambda t, y: [y[1], kdr_accel(150 * np.sin(t), 150 * np.cos(t), y[1])],
        [0, 0],
        response.time,
    )
    assert_close(response.strain, strain, 1e-6)
    steady = run(KDR, protocols.oscillation(150.0, 1.0, control="stress"))
    assert_close(steady.rate, rate[-protocols.POINTS :], 1e-6)


@slow
def test_saramito_under_stress_matches_its_quadrature():
    response = run(SARAMITO, protocols.recovery(150.0, 2.0, 3.0))
    loaded = response.time <= 2
    expected = loaded * 150 / G + plastic_rate(150) * np.minimum(response.time, 2)
    assert_close(response.strain, expected, 1e-7)
    response = run(SARAMITO, protocols.oscillation(150.0, 1.0, control="stress", cycles=1))
    (plastic,) = scipy_solution(lambda t, y: [plastic_rate(150 * np.sin(t))], [0], response.time)
    assert_close(response.strain, response.stress / G + plastic, 1e-6)


THIXOTROPIC = Law(
    {"rate": G, "stress": -0.1, "stress*broken": -4.0},
    states={"broken": {"terms": {"broken": -0.1, "(1 - broken)*abs(rate)": 0.2}}},
)
TWO_MODES = Law(
    {"rate": G, "stress": -2.0, "mode": 1.9},
    states={"mode": {"terms": {"rate": 0.4 * G, "mode": -0.1}}},
)


@pytest.mark.parametrize("law", [THIXOTROPIC, pytest.param(KDR, marks=slow)])
def test_imposing_the_strain_of_a_stress_controlled_run_returns_the_stress(law):
    time = np.linspace(0, 12, 1000)
    loading = protocols.history(lambda t: 90 * jax.numpy.sin(t / 2) ** 3, time, control="stress")
    response = run(law, loading)
    returned = predict(law, Experiment(time, response.strain), steady=False)
    assert_close(returned.stress, response.stress, 1e-4)
    for name, state in response.states.items():
        assert_close(returned.states[name], state, 1e-4)


@pytest.mark.parametrize("amplitude", [0.01, 5.0])
def test_the_steady_cycle_of_a_structure_is_where_long_cycling_ends(amplitude):
    def field(time, y):
        rate = amplitude * np.cos(time)
        return [G * rate - (0.1 + 4 * y[1]) * y[0], 0.2 * (1 - y[1]) * abs(rate) - 0.1 * y[1]]

    response = run(THIXOTROPIC, protocols.oscillation(amplitude, 1.0))
    stress, broken = scipy_solution(field, [0, 0], response.time + 2 * np.pi * 30)
    assert_close(response.stress, stress, 1e-5)
    assert_close(response.states["broken"], broken, 1e-5)


def test_states_that_reverse_with_the_flow_are_told_from_those_that_do_not():
    assert state_parities(THIXOTROPIC) == (1,)
    assert state_parities(TWO_MODES) == (-1,)
    assert state_parities(SARAMITO) == ()
    assert state_parities(Law({"rate": 1.0, "stress**2": -1.0})) is None
    assert state_parities(Law({"rate": 1.0, "max(stress, 0)": -1.0})) is None


@pytest.mark.parametrize(
    "extra",
    [{}, pytest.param({"stress*rate": 0.0}, marks=slow)],
    ids=["odd", "not known to be odd"],
)
def test_a_law_that_never_forgets_has_the_cycle_with_no_mean_stress(extra):
    for modulus, viscosity in [(G, 0.0), (0.0, SOLVENT)]:
        law = Law({"rate": modulus, "stress": 0.0, "accel": viscosity} | extra)
        response = run(law, protocols.oscillation(0.3, 2.0))
        assert_close(response.stress, modulus * response.strain + viscosity * response.rate, 1e-6)


@slow
def test_a_law_without_symmetry_has_a_cycle_with_a_mean_stress():
    response = run(Law({"rate": G, "stress": -0.5, "1": 4.0}), protocols.oscillation(0.3, 1.7))
    steady = 0.3 * (complex_modulus(1.7, 0) * np.exp(1.7j * response.time)).imag
    assert_close(response.stress, 8 + steady, 1e-6)


def test_a_failure_is_a_status_that_spares_the_rest_of_a_batch():
    relaxation_rates = np.array([-0.5, 0.5, 1e4, np.nan])
    laws = jax.vmap(lambda c: Law({"rate": G, "stress": c}))(relaxation_rates)
    batch = jax.device_get(jax.vmap(simulate, (0, None))(laws, protocols.oscillation(0.3, 1.7)))
    assert batch.status.tolist() == [Status.OK, Status.UNSTABLE, Status.DIVERGED, Status.DIVERGED]
    assert_close(batch.stress[0], run(MAXWELL, protocols.oscillation(0.3, 1.7)).stress, 1e-9)
    assert np.isnan(batch.stress[1:]).all()


def test_table_1_has_the_published_moduli():
    amplitudes = [0.00562, 0.1, 1.0, 10.0]
    found = [harmonics(run(CARBOPOL, protocols.oscillation(a, 1.0)), 1.0) for a in amplitudes]
    storage_digits, loss_digits = [2, 2, 2, 3], [3, 2, 2, 2]
    storage = [round(float(x.storage), n) for x, n in zip(found, storage_digits, strict=True)]
    loss = [round(float(x.loss), n) for x, n in zip(found, loss_digits, strict=True)]
    assert storage == [443.01, 409.84, 96.50, 0.800]
    assert loss == [2.819, 60.03, 106.16, 20.19]


def test_steady_shear_of_table_1_is_bingham():
    rates = np.array([-10.0, 0.0, 1e-4, 1.0])
    expected = 444.0 / 3.576 * np.sign(rates) + 17.2 / 3.576 * rates
    assert_allclose(flow_curve(CARBOPOL, rates), expected, rtol=1e-7)


def test_table_1_keeps_the_stress_of_a_step_strain_whose_sign_depends_on_the_rise_time():
    def held(rise_time):
        stress = run(CARBOPOL, protocols.step_strain(0.1, rise_time, 100.0)).stress
        assert np.ptp(stress[protocols.POINTS :]) == 0
        return stress[-1]

    assert held(1.0) > 0 and held(0.1) > 0 and held(0.01) < 0
    assert held(1e-7) == pytest.approx(-25.8, abs=0.05)


def test_creep_of_table_1_flows_above_yield_and_is_singular_below():
    flowing = run(CARBOPOL, protocols.creep(130.0, 100.0, initial_rate=5.0))
    assert flowing.rate[-1] == pytest.approx(1.214, abs=5e-4)
    for initial_rate in (None, 5.0):
        stopped = simulate(CARBOPOL, protocols.creep(100.0, 100.0, initial_rate=initial_rate))
        assert stopped.status == Status.SINGULAR
        assert abs(stopped.end.rate) == pytest.approx(1 / 19, rel=1e-5)
        assert "singular at |rate| = 0.0526 /s" in stopped.failure()
        assert np.isnan(stopped.strain[-1])


def test_creep_with_a_positive_c3_bifurcates_at_the_yield_stress():
    regular = CARBOPOL.with_coefficients(
        np.where(CARBOPOL.coefficients == -1, 1, CARBOPOL.coefficients)
    )
    assert abs(run(regular, protocols.creep(124.1, 1e3)).rate[-1]) < 1e-9
    expected = (3.576 * 124.2 - 444) / 17.2
    assert run(regular, protocols.creep(124.2, 1e3)).rate[-1] == pytest.approx(expected, rel=1e-5)


@slow
def test_a_stress_that_no_rate_can_bear_is_singular():
    dahl = families.DAHL(G, 0.25)
    assert run(dahl, protocols.creep(50.0, 1.0)).strain[-1] == pytest.approx(0.25 * np.log(2))
    stopped = simulate(dahl, protocols.creep(150.0, 1.0))
    assert stopped.status == Status.SINGULAR
    assert stopped.end.stress == pytest.approx(100.0, rel=1e-5)


@slow
def test_a_vanishing_factor_is_reported_where_it_vanishes():
    law = Law({"rate": G, "stress_rate*abs(rate)": 0.5})
    stopped = simulate(law, protocols.history(lambda t: t**2 / 2, np.linspace(0, 5, 20)))
    assert stopped.status == Status.SINGULAR
    assert stopped.end.rate == pytest.approx(2.0, rel=1e-5)
    no_cycle = simulate(CARBOPOL, protocols.oscillation(200.0, 1.0, control="stress"))
    assert "singular at |rate| = 0.0526 /s" in no_cycle.failure()


def test_steps_and_stress_control_need_a_law_that_is_linear_in_accel():
    law = Law({"rate": G, "accel**3": 1.0})
    for protocol in (protocols.startup(1.0, 1.0), protocols.creep(1.0, 1.0)):
        with pytest.raises(InputError, match="not linear in accel"):
            simulate(law, protocol)


@pytest.mark.parametrize(
    "build",
    [
        lambda: protocols.oscillation(1.0, 0.0),
        lambda: protocols.oscillation(np.nan, 1.0),
        lambda: protocols.oscillation(1.0, 1.0, control="torque"),
        lambda: protocols.oscillation(np.ones(3), 1.0),
        lambda: protocols.step_strain(0.1, 0.0, 1.0),
        lambda: protocols.startup(1.0, 1.0, points=1),
        lambda: protocols.history(np.sin, [0.0, 2.0, 1.0]),
        lambda: predict(MAXWELL, Experiment(np.arange(20), np.arange(20)), steady=True),
    ],
)
def test_a_protocol_that_makes_no_sense_is_refused(build):
    with pytest.raises(InputError):
        build()


def test_predictions_start_as_each_experiment_did_and_share_compilations(caplog):
    modulus = complex_modulus(1.7, SOLVENT)

    def record(points, span, start):
        time = np.linspace(0, span, points)
        wave = 0.3 * np.exp(1j * (1.7 * time + 1))
        return Experiment(100 + time, wave.imag, (modulus * wave).imag, start=start)

    experiments = [record(300, 4 * np.pi / 1.7, "cycle"), record(200, 2.0, "flow")]
    predict_all(JEFFREYS, experiments)
    experiments += [record(77, 2 * np.pi / 1.7, "cycle"), record(900, 3.0, "flow")]
    with jax.log_compiles():
        responses = predict_all(JEFFREYS, experiments)
    assert "Compiling" not in caplog.text
    for experiment, response in zip(experiments, responses, strict=True):
        assert_allclose(response.time, experiment.time)
        assert_close(response.stress, experiment.stress, 1e-4)


@pytest.mark.parametrize("clock", [0.001, 0.0, 500.0])
def test_a_step_strain_that_was_recorded_only_after_the_step_still_has_it(clock):
    elapsed = np.append(0, np.geomspace(1e-3, 5, 60))
    response = predict(JEFFREYS, Experiment(clock + elapsed, np.full(61, 0.02)), steady=False)
    assert_close(response.stress, G * 0.02 * np.exp(-elapsed / RELAXATION), 1e-3)


def test_a_simulated_experiment_has_the_noise_that_was_asked_for():
    cycle = protocols.oscillation(0.3, 1.7)
    clean, noisy = (simulated_experiment(JEFFREYS, cycle, noise=noise) for noise in (0.0, 0.05))
    assert (noisy.start, noisy.period) == ("cycle", pytest.approx(2 * np.pi / 1.7))
    assert np.std(noisy.stress - clean.stress) / clean.stress.std() == pytest.approx(0.05, rel=0.15)
    with pytest.raises(InputError, match="singular"):
        simulated_experiment(CARBOPOL, protocols.creep(100.0, 100.0))
