"""What stands between a law and a record: plates, inertia, gains, lag and correlated noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.signal import lfilter

import rhinn_jax as rj
from rhinn_jax.data.inertia import evident_inertia
from rhinn_jax.discovery.planning import plan
from rhinn_jax.rheometer import measurements
from rhinn_jax.selection import fit, select
from tests.materials import DESIGN, cycles, integrated, kdr, linear, maxwell

MODULUS, VISCOSITY, INERTIA, LOAD = 200.0, 1.5, 0.08, 30.0
KDR = {"modulus": 400, "yield_stress": 100, "consistency": 30, "n": 0.5, "solvent_viscosity": 20}


def values(candidate):
    return {x.name: x.value for x in candidate.parameters}


def ringing(time):
    """The strain of a Kelvin-Voigt solid under a sudden load on a motor with inertia."""
    decay = VISCOSITY / (2 * INERTIA)
    omega = np.sqrt(MODULUS / INERTIA - decay**2)
    swing = np.cos(omega * time) + decay / omega * np.sin(omega * time)
    return LOAD / MODULUS * (1 - np.exp(-decay * time) * swing)


def ringing_creep(noise=0.0, **conditions):
    time = np.geomspace(2e-3, 3, 300)
    strain = ringing(time) * (1 + noise * np.random.default_rng(0).standard_normal(time.size))
    return rj.Experiment(
        time, strain, LOAD + 0 * time, control="stress", start="rest", **conditions
    )


@pytest.mark.slow
def test_plates_show_a_power_law_liquid_as_the_closed_form_says(x64):
    rates, n = np.array([0.1, 3.0]), 0.4
    curve = rj.predict(
        rj.assemblies.POWER_LAW(consistency=7.0, n=n), rj.FlowCurve(rates, geometry="plate")
    )
    assert_allclose(curve.stress, 4 / (3 + n) * 7 * rates**n, rtol=1e-3)


def test_plates_show_the_torque_of_a_yielding_solid(x64):
    time = np.linspace(0, 3, 40)
    test = rj.Experiment(time, rate=1 + 0 * time, start="rest", geometry="plate")

    def torque(strain):
        return 4 * quad(lambda r: -90 * np.expm1(-r * strain / 0.3) * r**2, 0, 1)[0]

    response = rj.predict(rj.families.DAHL(300.0, 0.3), test)
    assert_allclose(response.stress, [torque(t) for t in time], rtol=2e-3, atol=1e-9)
    assert_allclose(response.strain, time, atol=1e-12)


@pytest.mark.slow
def test_a_fit_between_plates_finds_the_material_and_not_the_torque():
    nodes, weights = np.polynomial.legendre.leggauss(6)
    ring = integrated(lambda y, rate, _: 300 * rate - y * abs(rate) / 0.3)

    def torque(amplitude, omega, time):
        rings = [ring(amplitude * (x + 1) / 2, omega, time) for x in nodes]
        return weights * (nodes + 1) ** 2 / 2 @ rings

    chosen = select([x.replace(geometry="plate") for x in cycles(torque)]).chosen
    assert values(chosen) == pytest.approx({"modulus": 300, "yield_strain": 0.3}, rel=0.005)


@pytest.mark.parametrize(
    "law",
    [
        rj.families.KELVIN_VOIGT(MODULUS, VISCOSITY),
        pytest.param(
            rj.assemblies.MAXWELL(
                modulus=MODULUS, relaxation_time=1e7, solvent_viscosity=VISCOSITY
            ),
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.parametrize("integrator", ["adaptive", pytest.param("grid", marks=pytest.mark.slow)])
def test_creep_rings_as_a_damped_oscillator(law, integrator, x64):
    test = ringing_creep(inertia=INERTIA)
    (response,) = rj.solve(law, measurements([test])[0].protocols, integrator=integrator)
    assert_allclose(response.strain, test.strain, atol=1e-3 * test.strain.max())


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["adaptive", "grid"])
@pytest.mark.parametrize("model", [rj.families.JEFFREYS, rj.assemblies.MAXWELL])
def test_inertia_takes_its_share_of_an_oscillating_stress(model, integrator, x64):
    omega, time = 20.0, np.arange(64) * 2 * np.pi / 20 / 64
    law = model(modulus=MODULUS, relaxation_time=0.2, solvent_viscosity=VISCOSITY)
    modulus = MODULUS / (1 + 1 / (0.2j * omega)) + 1j * omega * VISCOSITY - INERTIA * omega**2
    stress = 5 * np.sin(omega * time)
    test = rj.Experiment(time, stress=stress, control="stress", start="cycle", inertia=INERTIA)
    (response,) = rj.solve(law, measurements([test])[0].protocols, integrator=integrator)
    strain = (5 / modulus * np.exp(1j * omega * time)).imag
    assert_allclose(response.strain, strain, atol=1e-3 * strain.max())


@pytest.mark.slow
def test_a_known_inertia_adds_to_the_stress_under_imposed_strain(x64):
    (test,) = cycles(linear(lambda w: 50 - 2 * w**2), noise=0, design=[(0.1, 3.0)])
    response = rj.predict(rj.families.HOOKEAN(50.0), test.replace(inertia=2.0))
    assert_allclose(response.stress, test.stress, atol=1e-5)


def test_ringing_shows_the_inertia_and_plain_creep_shows_none():
    assert evident_inertia([ringing_creep(noise=0.002)]) == pytest.approx(INERTIA, rel=0.02)
    test = ringing_creep()
    for strain in (-np.expm1(-test.time), test.time, 1 + test.time**0.3):
        assert evident_inertia([test.replace(strain=strain)]) is None


def test_coasting_shows_the_inertia():
    # A Newtonian liquid stops the motor within a strain of I γ̇ / η.
    time, rates = np.arange(1.0, 21), np.geomspace(0.1, 300, 20)
    flow = rj.Experiment(time, 300 * time, 450 + 0 * time, start="rest")
    rest = rj.Experiment(
        time,
        INERTIA * 200 * -np.expm1(-time * 1.5 / INERTIA),
        0 * time,
        control="stress",
        previous=flow,
    )
    found = evident_inertia([flow, rest, rj.FlowCurve(rates, 1.5 * rates)])
    assert found == pytest.approx(INERTIA, rel=0.01)
    assert plan([flow, rest], hold_out=False).training == [flow]
    assert len(plan([flow, rest.replace(inertia=found)], hold_out=False).training) == 2


@pytest.mark.slow
def test_ringing_in_a_file_is_data(tmp_path):
    test = ringing_creep(noise=0.002)
    table = {"time_s": test.time, "strain": test.strain, "stress_pa": test.stress}
    with pytest.warns(rj.ReadingWarning, match="inertia of 0.0[78]"):
        tests = rj.read(table, control="stress")
    found = values(fit(rj.families.KELVIN_VOIGT, tests))
    assert found == pytest.approx({"modulus": MODULUS, "viscosity": VISCOSITY}, rel=0.03)


def test_what_is_given_of_the_instrument_reaches_the_tests():
    time = np.linspace(0, 1, 20)
    table = {"time_s": time, "strain": time, "stress_pa": time}
    (test,) = rj.read(table, geometry="plate", inertia=0.2)
    assert (test.geometry, test.inertia) == ("plate", 0.2)
    with pytest.raises(rj.InputError, match="inertia"):
        rj.read(table, inertia=-1.0)


def test_gains_between_loadings_stay_out_of_the_law():
    gains = np.array([1.02, 0.97, 1.0, 1.03, 0.99, 0.99])
    tests = [
        x.replace(stress=gain * x.stress) for x, gain in zip(cycles(kdr()), gains, strict=True)
    ]
    found = select(tests)
    assert values(found.chosen) == pytest.approx(KDR, rel=0.06)
    fitted = np.array([x.fitted["gain"] for x in found.comparisons])
    assert_allclose(fitted / fitted.mean(), gains, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shown", "name", "size"),
    [
        (lambda modulus, w: modulus * np.exp(-0.02j * w), "lag", 0.02),
        (lambda modulus, w: modulus - 3.0 * w**2, "inertia", 3.0),
    ],
)
def test_a_lag_or_an_inertia_that_nothing_declares_stays_out_of_the_law(shown, name, size):
    found = select(cycles(linear(lambda w: shown(120 / (1 + 1 / (2j * w)), w))))
    assert values(found.chosen) == pytest.approx({"modulus": 120, "relaxation_time": 2}, rel=0.005)
    assert getattr(found.instrument, name) == pytest.approx(size, rel=0.1)
    assert name in " ".join(found.instrument.sentences())


def coloured(seed):
    rng = np.random.default_rng(seed)
    for x in cycles(maxwell(120.0, 2.0), noise=0, points=256):
        noise = lfilter([0.6], [1, -0.8], rng.standard_normal(356))[100:]
        yield x.replace(stress=x.stress + 0.02 * x.stress.std() * noise, start="cycle")


@pytest.mark.parametrize("seeds", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_correlated_noise_is_no_misfit_and_widens_the_intervals(seeds):
    found = [fit(rj.families.MAXWELL, [*coloured(seed)]).parameters[0] for seed in range(seeds)]
    # The noise averages out 9 times more slowly than white noise, which gives 0.15%.
    assert np.median([(x.high - x.low) / 2 / 120 for x in found]) == pytest.approx(0.0035, rel=0.4)
    assert np.mean([x.low < 120 < x.high for x in found]) > 0.88 - 1 / seeds


def test_a_copy_of_a_record_is_left_out_but_a_repeat_is_not():
    first, repeat = (
        cycles(maxwell(120.0, 2.0), seed=seed, design=DESIGN[:1])[0] for seed in (0, 1)
    )
    copy = rj.Experiment(first.time + 50, first.strain, first.stress.astype("float32"), name="copy")
    planned = plan([first, repeat, copy], hold_out=False)
    assert planned.training == [first, repeat] and "copy of those of 'test 0'" in planned.notes[0]


@pytest.mark.parametrize("control", ["strain", "stress"])
def test_the_signal_of_a_chirp_that_keeps_its_height_is_the_imposed_one(control):
    time = np.linspace(0, 30, 3000)
    omega = 0.8 * np.exp(time / 10)
    chirp, answer = (
        np.sin(10 * (omega - 0.8)),
        (omega**0.5 * np.exp(10j * (omega - 0.8) + 0.7j)).imag,
    )
    strain, stress = (chirp, answer) if control == "strain" else (answer / omega, chirp)
    table = {"Time [s]": time, "Shear Strain [1]": strain, "Shear Stress [Pa]": stress}
    assert rj.read(table)[0].control == control
