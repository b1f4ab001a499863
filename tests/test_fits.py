"""Fits under stress control and from a history, and the errors that are stated for them."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rhinn_jax as rj
from rhinn_jax.selection import FitStatus, assess, fit, select
from tests.materials import cycles, integrated, maxwell

JEFFREYS = {"modulus": 300.0, "relaxation_time": 1.5, "solvent_viscosity": 40.0}
SARAMITO = {"modulus": 300.0, "yield_stress": 60.0, "consistency": 90.0, "n": 0.6}
DAHL = {"modulus": 300.0, "yield_strain": 0.2, "solvent_viscosity": 3.0}


def jeffreys(stress, y):
    """The rates of the strain and of the mode's stress. No strain is instantaneous."""
    modulus, time, solvent = JEFFREYS.values()
    rate = (stress - y[1]) / solvent
    return [rate, modulus * rate - y[1] / time], 0.0


def saramito(stress, _):
    modulus, yield_stress, consistency, n = SARAMITO.values()
    flow = (np.maximum(np.abs(stress) - yield_stress, 0) / consistency) ** (1 / n)
    return [np.sign(stress) * flow, 0.0], stress / modulus


def dahl(stress, y):
    """Past yield only a thin solvent holds it, so a small error in the law runs away."""
    modulus, yield_strain, solvent = DAHL.values()
    rate = (stress - y[1]) / solvent
    return [rate, modulus * rate - y[1] * np.abs(rate) / yield_strain], 0.0


def under_stress(material, seed):
    """Three creeps with recovery and four waves from rest, with 0.2% noise on the strain."""
    rng, after = np.random.default_rng(seed), np.geomspace(0.02, 6, 50)
    tests = [
        [(lambda t, x=x: x + 0 * t, after), (lambda t: 0 * t, 6 + after)] for x in (30, 80, 200)
    ]
    tests += [
        [(lambda t, a=a, w=w: a * np.sin(w * t), np.linspace(0, 6 * np.pi / w, 400))]
        for a in (70, 220)
        for w in (0.3, 1.0)
    ]
    experiments = []
    for pieces in tests:
        y, now, rows = np.zeros(2), 0.0, []
        for load, time in pieces:
            options = {"t_eval": time, "rtol": 1e-9, "atol": 1e-12, "max_step": 0.05}

            def field(t, y, load=load):
                return material(load(t), y)[0]

            path = solve_ivp(field, (now, time[-1]), y, **options).y
            y, now = path[:, -1], time[-1]
            rows.append([time, path[0] + material(load(time), path)[1], load(time)])
        time, strain, stress = np.concatenate(rows, axis=1)
        strain += 0.002 * strain.std() * rng.standard_normal(strain.size)
        experiments.append(rj.Experiment(time, strain, stress, control="stress", start="rest"))
    return experiments


@pytest.mark.parametrize(
    ("material", "family", "truth"),
    [
        (jeffreys, "Jeffreys", JEFFREYS),
        (saramito, "Saramito", SARAMITO),
        pytest.param(
            dahl,
            "Dahl with solvent",
            DAHL,
            marks=pytest.mark.xfail(reason="seed 907 gives RhINN Eq. 5, which contains this law"),
        ),
    ],
)
@pytest.mark.parametrize("seed", [0, 1, 907])
@pytest.mark.slow
def test_creep_recovery_and_stress_waves_give_the_law_and_no_state(material, family, truth, seed):
    found = select(under_stress(material, seed))
    assert (found.chosen.family, found.chosen.law.states) == (family, ())
    assert {x.name: x.value for x in found.chosen.parameters} == pytest.approx(truth, rel=0.02)
    for w in found.waveforms:
        predicted = rj.predict(found.chosen.law, w.experiment).strain
        assert w.error == pytest.approx(rj.relative_absolute_error(predicted, w.experiment.strain))
        assert not w.fitted


def test_a_start_up_from_rest_gets_no_free_starting_stress():
    time = np.linspace(0.1, 8, 80)
    stress = 120 * -np.expm1(-time / 2) + 60 * np.exp(-time / 2)  # as if it began at 60 Pa
    record = rj.Experiment(time, stress=stress, rate=np.full(80, 0.5), start="rest")
    (waveform,) = assess(rj.families.MAXWELL(120.0, 2.0), [record]).waveforms
    assert waveform.error == pytest.approx(np.sum(60 * np.exp(-time / 2)) / stress.sum(), rel=1e-4)


def test_a_fit_says_how_it_ended_and_when_a_parameter_is_at_a_bound():
    response = integrated(lambda y, rate, _: 50 * rate - y * (0.5 + 0.05 * abs(rate) ** 3.2))
    found = fit(rj.families.WHITE_METZNER, cycles(response))
    assert found.status == FitStatus.CONVERGED and found.stats.chi2 > 0
    assert [x.name for x in found.parameters if x.note == "at a bound"] == ["n"]


@pytest.mark.slow
def test_a_fit_does_not_depend_on_the_order_of_a_states_terms():
    def slope(y, rate, _):
        return [100 * rate - y[0] * (0.2 + 4 * y[1]), 0.3 * (1 - y[1]) * abs(rate) - 0.5 * y[1]]

    terms = [("(1 - b)*abs(rate)", 0.2), ("b", -0.4)]
    stress, found = {"rate": 90.0, "stress": -0.3, "stress*b": -3.0}, []
    for order in (terms, terms[::-1]):
        law = rj.Law(stress, states={"b": {"terms": dict(order), "unit": "1"}})
        coefficients = fit(law, cycles(integrated(slope, 2))).coefficients
        assert all(x.high > x.low for x in coefficients)
        found.append({x.name: x.value for x in coefficients})
    assert found[0] == pytest.approx(found[1], rel=1e-3)
    assert found[0]["(1 - b)*abs(rate)"] == pytest.approx(0.3, rel=0.05)


def failed_checks(law):
    return [c.name for c in assess(law, cycles(maxwell(120.0, 2.0))).checks if not c.passed]


@pytest.mark.slow
@pytest.mark.parametrize("consistency", [1e-3, 0.1, 30.0])
def test_a_stiff_saramito_law_passes_the_checks(consistency):
    assert not failed_checks(rj.families.SARAMITO(120.0, 20.0, consistency, 0.4))


@pytest.mark.slow
def test_a_state_that_feeds_the_stress_after_flow_stops_fails_the_checks():
    mode = {"terms": {"rate": 100.0, "mode": -0.2}, "unit": "Pa"}
    terms = {"rate": 120.0, "stress": -0.5, "stress*abs(rate)": -5.0, "mode": 0.5}
    assert "Stress does not grow after flow stops" in failed_checks(
        rj.Law(terms, states={"mode": mode})
    )


@pytest.mark.slow
def test_a_structure_that_never_heals_fails_the_checks():
    broken = {"terms": {"(1 - b)*abs(rate)": 0.3}, "unit": "1"}
    law = rj.Law({"rate": 120.0, "stress": -0.5, "stress*b": -1.0}, states={"b": broken})
    assert "Any structure heals at rest" in failed_checks(law)


@pytest.mark.slow
def test_a_stress_that_dwarfs_the_datas_in_start_up_fails_the_checks():
    (name,) = failed_checks(rj.families.MAXWELL(120e3, 2.0))
    assert name.startswith("Start-up in the data's range")
