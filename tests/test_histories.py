"""What went before a record, and signals that jump, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax import families, protocols, state_families

pytestmark = pytest.mark.usefixtures("x64")

G, RELAXATION = 120.0, 2.0
MAXWELL = families.MAXWELL(G, RELAXATION)
TIME = np.linspace(0.05, 6, 120)


def held(value):
    return np.full(TIME.size, value)


def start_up(time):
    return G * RELAXATION * -np.expm1(-np.maximum(time, 0) / RELAXATION)


def assert_predicts(law, experiment, expected):
    found = getattr(rj.predict(law, experiment), experiment.observable)
    assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


def test_a_held_rate_had_its_first_value_from_time_zero():
    late = rj.Experiment(TIME + 1, rate=held(0.5), start="rest")
    assert_predicts(MAXWELL, late, 0.5 * start_up(TIME + 1))


def test_a_steady_flow_before_a_record_is_its_history():
    record = rj.Experiment(TIME, rate=held(-1.0), before=3.0)
    assert_predicts(MAXWELL, record, 3 * G * RELAXATION - 4 * start_up(TIME))


def test_a_held_rate_jumps_just_after_its_last_row():
    rate = np.where(TIME[59] >= TIME, 2.0, 0.0)
    expected = 2 * (start_up(TIME) - start_up(TIME - TIME[59]))
    assert_predicts(MAXWELL, rj.Experiment(TIME, rate=rate, start="rest"), expected)


def test_a_recovery_follows_its_load():
    law = families.KELVIN_VOIGT(G, G * RELAXATION)
    load = rj.Experiment(TIME, stress=held(30.0), control="stress", start="rest")
    recovery = rj.Experiment(TIME, stress=held(0.0), control="stress", previous=load)
    reached = 30 / G * -np.expm1(-TIME[-1] / RELAXATION)
    assert_predicts(law, recovery, reached * np.expm1(-TIME / RELAXATION))


def test_the_relaxation_of_two_modes_is_predicted_and_can_be_trained_on():
    law = state_families.TWO_MODES(100.0, 0.1, 50.0, 3.0)
    stress = 0.1 * (100 * np.exp(-TIME / 0.1) + 50 * np.exp(-TIME / 3))
    record = rj.Experiment(TIME, held(0.1), stress)
    assert_predicts(law, record, stress)
    found = rj.selection.fit(state_families.TWO_MODES, [record])
    assert sorted(x.value for x in found.parameters) == pytest.approx([0.1, 3, 50, 100], rel=0.01)


def test_a_declared_period_keeps_the_even_harmonics_of_the_drive():
    time = np.arange(128) * 2 * np.pi / 128
    waves = {1: 1.0, 2: 0.3}
    strain = sum(a * np.sin(n * time) for n, a in waves.items())
    stress = sum(
        (a * G / (1 + 1 / (1j * n * RELAXATION)) * np.exp(1j * n * time)).imag
        for n, a in waves.items()
    )
    assert_predicts(MAXWELL, rj.Experiment(time, strain, start="cycle", period=2 * np.pi), stress)


@pytest.mark.parametrize(
    "signal",
    [
        lambda t: jnp.where(t < 1.01, 0.0, 0.2),
        lambda t: 0.1 + 0.1 * jnp.tanh((t - 1.01) / 1e-4),
        np.where(TIME < 1.01, 0.0, 0.2),
    ],
    ids=["sharp", "narrow", "samples"],
)
def test_a_history_may_hold_a_step(signal):
    when = 1.01 if callable(signal) else TIME[TIME < 1.01][-1]
    response = rj.simulate(MAXWELL, protocols.history(signal, TIME))
    expected = 0.2 * G * np.exp(-(TIME - when) / RELAXATION) * (when < TIME)
    assert response.ok
    assert_allclose(response.stress, expected, atol=1e-4 * G)


@pytest.mark.parametrize("signal", ["ramp", np.ones(3), np.full(TIME.size, np.nan)])
def test_a_history_that_is_no_signal_is_refused(signal):
    with pytest.raises(rj.InputError, match="function of time"):
        protocols.history(signal, TIME)


def test_a_zero_coefficient_on_accel_is_no_singularity():
    response = rj.simulate(families.JEFFREYS(G, RELAXATION, 0.0), protocols.creep(30.0, 4.0))
    assert_allclose(response.strain, 30 / G * (1 + response.time / RELAXATION), rtol=1e-6)


def test_a_failed_simulation_has_no_gradient_either():
    def final_strain(law):
        return rj.simulate(law, protocols.creep(30.0, 4.0)).strain[-1]

    value, gradient = jax.value_and_grad(final_strain)(families.DAHL(100.0, 0.1))
    assert np.isnan(value) and np.isnan(gradient.coefficients).all()


def test_jitter_in_a_steady_rate_starts_no_new_stage():
    time = np.arange(1.0, 301)
    rate = np.where(time > 200, 20.0, 50.0) * (1 + 0.004 * (time // 37 % 2))
    record = rj.Experiment(time, np.cumsum(rate), rate**0.5, start="rest")
    assert record.drive.breaks + time[0] == pytest.approx([200])
