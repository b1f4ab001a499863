"""The band on a prediction, and what the verdict says of each kind of test."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.cli.commands import app
from rhinn_jax.selection import select
from tests.materials import cycles, linear, maxwell

KINDS = ("oscillation", "steady", "transient", "creep", "n1", "extension")
EXACT = dict.fromkeys(KINDS, 0.0)
TIME = np.linspace(0, 6, 30)
START_UP = rj.Experiment(TIME, rate=0.5 + 0 * TIME, start="rest")


def two_modes(omega):
    return sum(g / (1 + 1 / (1j * omega * time)) for g, time in ((60, 0.5), (40, 6)))


def bounds(band, test, signal="stress"):
    prediction = rj.predict(band.law, test)
    return getattr(prediction, signal), *band.around([test], [prediction])[0][signal]


def test_a_band_carries_the_doubt_in_a_modulus_to_the_stress():
    law = rj.Law({"rate": 120.0, "stress": -0.5})
    stress, low, high = bounds(rj.Band(law, np.array([[3.0], [0.0]]), (), EXACT), START_UP)
    assert_allclose(
        [high - stress, stress - low], [1.645 * 3 / 120 * stress] * 2, rtol=2e-3, atol=1e-6
    )


def test_a_band_reaches_to_a_rival_and_adds_the_misfit():
    law, rival = (rj.Law({"rate": modulus, "stress": -0.5}) for modulus in (120.0, 150.0))
    band = rj.Band(law, np.zeros((2, 1)), (rival,), EXACT | {"steady": 0.1})
    stress, low, high = bounds(band, rj.FlowCurve([0.1, 2.0]))
    assert_allclose([low, high], np.outer([1 - 0.1645, 1.25 + 0.1645], stress), rtol=1e-4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    found = rj.fit("scalar-maxwell", cycles(maxwell(120.0, 2.0), noise=0.05))
    found.save(path := tmp_path_factory.mktemp("model") / "model.json")
    return found, path


def test_a_band_travels_in_the_model_file(model):
    found, path = model
    assert_allclose(bounds(rj.load_band(path), START_UP), bounds(found.band, START_UP), atol=1e-6)
    assert json.loads(path.read_text())["unmeasured"] == ["n1", "extension"]
    assert "Normal stress: unmeasured" in str(found)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x["terms"].update(accel=1.0),
        lambda x: x.update(band=[]),
        lambda x: x["band"].update(coefficients=[["a"], [1]]),
        lambda x: x["band"]["misfit"].update(creep=-1),
    ],
)
def test_a_band_that_is_not_its_laws_is_refused_and_the_law_is_not(spoil, model, tmp_path):
    spoil(contents := json.loads(model[1].read_text()))
    (path := tmp_path / "model.json").write_text(json.dumps(contents))
    assert rj.load_law(path).terms
    with pytest.raises(rj.InputError, match="band"):
        rj.load_band(path)


def test_predict_writes_the_band_beside_each_measured_column(model, tmp_path):
    table = {"time_s": TIME, "rate": 0.5, "start": "rest"}
    pd.DataFrame(table).to_csv(source := tmp_path / "in.csv", index=False)
    app(
        ["predict", str(model[1]), str(source), "--out", str(tmp_path / "out.csv")],
        standalone_mode=False,
    )
    found = pd.read_csv(tmp_path / "out.csv")[["stress_pa", "stress_pa_low", "stress_pa_high"]]
    assert_allclose(found.T, bounds(model[0].band, START_UP), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "column"),
    [
        ("start-up --rate 1,-2", "stress_pa"),
        ("recovery --stress 20", "strain"),
        ("flow-curve --rate 0.1,0.3,1", "stress_pa"),
        ("amplitude-sweep --amplitude 0.1,1,2 --omega 1,3", "loss_modulus_pa"),
    ],
)
def test_simulate_writes_and_draws_a_band_that_holds_its_own_value(test, column, model, tmp_path):
    files = ["--out", str(tmp_path / "out.csv"), "--figure", str(tmp_path / "out.svg")]
    app(["simulate", str(model[1]), *test.split(), *files], standalone_mode=False)
    table = pd.read_csv(tmp_path / "out.csv")
    low, value, high = (table[column + end] for end in ("_low", "", "_high"))
    assert ((low < value) & (value < high)).all() and (high - low).max() < 0.05 * value.abs().max()
    assert "PolyCollection" in (tmp_path / "out.svg").read_text()
    if "sweep" not in test:
        read = [next(iter(x.measured.values())) for x in rj.read(tmp_path / "out.csv")]
        assert_allclose(np.concatenate(read), value)


@pytest.mark.slow
def test_bands_hold_the_truth_about_as_often_as_they_claim():
    inside, truth = [], 120 * -np.expm1(-TIME[1:] / 2)
    for seed in range(40):
        found = rj.fit("scalar-maxwell", cycles(maxwell(120.0, 2.0), 0.1, seed, points=32))
        _, low, high = bounds(found.band, START_UP)
        inside.append((low[1:] < truth) & (truth < high[1:]))
    assert 0.8 < np.mean(inside) < 0.99


@pytest.mark.slow
def test_two_modes_at_two_frequencies_are_a_liquid_and_are_not_called_certain():
    found = select(cycles(linear(two_modes)))
    assert_allclose(
        found.chosen.law.linear_moduli([0.01, 3.0]), two_modes(np.array([0.01, 3])), rtol=0.03
    )
    assert any(x.candidate.size > 4 for x in found.rivals)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_next_experiment_can_be_run(unit):
    tests = cycles(maxwell(120.0, 2.0), design=[(a, 1.0) for a in (0.1, 30, 3e4)])
    advice = select([rj.Experiment(unit * x.time, x.strain, x.stress) for x in tests], states=0)
    assert advice.verdict.next_experiments
    for x in advice.verdict.next_experiments:
        assert x.protocol().time[-1] <= 3600 and (x.amplitude or 0) <= 10
        assert (x.omega or 0) <= 100 and (x.rate or 0) <= 1000


@pytest.mark.slow
def test_the_expected_error_of_an_approximation_is_that_on_further_tests_like_its_own():
    def three_modes(omega):
        return two_modes(omega) + 30 / (1 + 20 / (1j * omega))

    def sweep(omega):
        return rj.Moduli(omega, three_modes(omega).real, three_modes(omega).imag)

    omega = np.geomspace(0.03, 30, 31)
    found = rj.discover(sweep(omega[::2]), max_size=4)
    (further,) = rj.selection.compare(found.law, [sweep(omega[1::2])])
    assert further.error > 0.01
    assert 0.5 < found.selection.verdict.expected_error / further.error < 2
    assert "Tests like those measured" in str(found)
