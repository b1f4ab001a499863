"""Laws that depend on temperature, against closed forms and SciPy."""

import csv
import json
import runpy
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.cli.commands import app
from rhinn_jax.discovery.levels import plan_by_level
from rhinn_jax.law.assembly import parameter_names, quantity
from rhinn_jax.law.scaling import powers_of
from rhinn_jax.law.shifted import Dependence
from rhinn_jax.readers import write_tidy
from rhinn_jax.selection import DEFAULT_POLICY, compare
from rhinn_jax.selection.shifts.master_curve import by_overlap
from tests.heated import OMEGA, arrhenius, giesekus_series, maxwell_moduli, sweep

MODULI, TIMES = [900.0, 200.0], np.array([0.1, 2.0])
MAXWELL = rj.assemblies.MAXWELL(modulus=MODULI, relaxation_time=TIMES)
RATES = np.geomspace(0.1, 100, 10)


def melt(energies=(60e3, 60e3), condition=None):
    """Each mode with its own energy, measured from 10 to 55 °C."""
    condition = condition or rj.Condition("temperature", 25.0, (10.0, 55.0))
    slopes = np.array([[0, 0], -np.array(energies) / 8.314462618 / 298.15**2])
    curve = np.array([0, 1 / 298.15, 0])
    return rj.ShiftedLaw(MAXWELL, Dependence(*curve, slopes, 0 * slopes), condition)


def sweeps(energies, temperatures, noise=0.0, rng=None):
    return [
        sweep(MODULI, TIMES * arrhenius(energies, t), noise, rng, temperature=t, name=f"at {t}")
        for t in temperatures
    ]


def rhinn(*words):
    app([*map(str, words)], standalone_mode=False)


def columns(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = [*csv.DictReader(file)]
    return {
        k: np.array([float(x[k] or "nan") for x in rows])
        for k in rows[0]
        if k not in ("experiment", "control")
    }


def planned(tests, condition="temperature"):
    return plan_by_level(tests, condition, False, DEFAULT_POLICY)


def test_the_dimensions_that_follow_from_the_parts_are_their_stated_units():
    units = {"1": (0, 0), "Pa": (1, 0), "s": (0, 1), "1/s": (0, -1), "Pa s": (1, 1)}
    parts = tuple(rj.PARTS.values())
    values = {name: np.full(1, 0.4) for name in parameter_names(parts)}
    found = powers_of(rj.Assembly.switched(parts, values, None))[..., 0].T
    expected = [(units | {"Pa s^n": (1, 0.4)})[quantity(name).unit] for name in sorted(values)]
    assert_allclose(found, expected, atol=1e-9)


def test_a_shift_of_a_free_law_is_a_change_of_units():
    terms = {"rate": 400.0, "stress_rate*abs(rate)**n": -0.5, "accel*abs(rate)": 0.2}
    terms |= {"sign(stress)*max(abs(stress) - limit, 0)**m": -3.0, "sinh(stress/s0)": -2.0}
    law = rj.Law(terms, {"n": 0.47, "limit": 1.5, "m": 1.3, "s0": 4.0})
    shifted = rj.ShiftedLaw.wlf(law, c1=8.0, c2=100.0, reference=25.0)
    shifted = replace(shifted, dependence=replace(shifted.dependence, modulus=np.array(0.01)))
    a, b = 10 ** (-8 * 15 / 115), np.exp(0.01 * 15 / (1 + 15 / 298.15))
    assert_allclose(shifted.factors(40.0), [a, b])
    signals = {"stress": 3.0, "stress_rate": 0.7, "strain": 0.1, "rate": 2.0, "accel": -1.0}
    factors = {"stress": b, "stress_rate": b / a, "strain": 1, "rate": 1 / a, "accel": 1 / a**2}
    moved = {name: factors[name] * x for name, x in signals.items()}
    assert_allclose(
        shifted.at(40.0).right_sides(moved, np), b / a * np.array(law.right_sides(signals, np))
    )


def test_what_cannot_be_shifted_is_refused():
    law = rj.ShiftedLaw.wlf(MAXWELL, c1=8.0, c2=50.0, reference=25.0)
    for value, cause in ((-30.0, "diverges"), (-300.0, "above -273.15 °C"), (np.nan, "finite")):
        with pytest.raises(rj.InputError, match=cause):
            law.at(value)
    mixed = rj.Law({"rate": 1.0, "max(stress - 2, 0)": -1.0})
    with pytest.raises(rj.InputError, match="Make that number a parameter"):
        rj.ShiftedLaw.arrhenius(mixed, 50e3, 20.0).at(30.0)
    with pytest.raises(rj.InputError, match="finite number for each condition"):
        rj.Moduli(OMEGA, at={"salt": "much"})


def test_temperature_composes_with_jit_vmap_and_grad(x64):
    def loss_modulus(energy, temperature):
        law = rj.ShiftedLaw.arrhenius(MAXWELL, energy, 25.0).at(temperature)
        return law.linear_moduli(1.0, jax.numpy).imag

    def exact(energy, temperature):
        return maxwell_moduli(MODULI, TIMES * arrhenius(energy, temperature), 1.0).imag

    temperatures = np.array([10.0, 40.0])
    both = jax.jit(jax.vmap(jax.value_and_grad(loss_modulus, (0, 1)), (None, 0)))
    values, (by_energy, by_temperature) = both(60e3, temperatures)
    for i, t in enumerate(temperatures):
        assert values[i] == pytest.approx(exact(60e3, t))
        assert by_energy[i] == pytest.approx((exact(60e3 + 1, t) - exact(60e3 - 1, t)) / 2)
        slope = (exact(60e3, t + 1e-4) - exact(60e3, t - 1e-4)) / 2e-4
        assert by_temperature[i] == pytest.approx(slope)


def test_a_file_is_enough_to_find_the_numbers_at_another_temperature(tmp_path):
    rj.save_law(melt((30e3, 90e3)), tmp_path / "model.json")
    model = json.loads((tmp_path / "model.json").read_text())
    entry = model["condition"]
    names = entry | {"value": 40.0, "exp": np.exp, "number_at_reference": TIMES}
    names |= {k: np.array(x) for k, x in entry["parameters"]["relaxation_time"].items()}
    for name, text in entry["equations"].items():
        names[name] = eval(text, names)
    expected = TIMES * arrhenius([30e3, 90e3], 40.0)
    assert model["format"] == 2
    assert_allclose(names["number"], expected)
    assert_allclose(
        rj.load_law(tmp_path / "model.json").at(40.0).parameters["relaxation_time"], expected
    )

    for fault in ({"range": [1]}, {"curvature": "x"}, {"parameters": {"other": {}}}, {"name": 3}):
        (tmp_path / "bad.json").write_text(json.dumps(model | {"condition": entry | fault}))
        with pytest.raises(rj.InputError, match='"condition" is not that of its law'):
            rj.load_law(tmp_path / "bad.json")


def test_a_shifted_equation_in_shear_survives_its_file(tmp_path):
    law = rj.Law(
        {"rate": 120.0, "stress*abs(rate)**n": -0.8, "stress*abs(rate)**0.3": -1}, {"n": 0.5}
    )
    rj.save_law(rj.ShiftedLaw.arrhenius(law, 50e3, 25.0), tmp_path / "model.json")
    a = arrhenius(50e3, 40.0)
    found = rj.load_law(tmp_path / "model.json").at(40.0).coefficients
    assert_allclose(found, [120, -0.8 * a**-0.5, -(a**-0.7)])


def test_predict_takes_each_row_at_its_temperature_and_leaves_out_a_ramp(tmp_path, capsys):
    rj.save_law(melt((30e3, 90e3)), tmp_path / "model.json")
    temperatures, time = np.tile([20.0, 70.0], OMEGA.size // 2), np.linspace(0, 1, 20)
    tests = [
        rj.Experiment(time, time, name="ramp", temperature=20 + 10 * time),
        rj.Moduli(OMEGA, name="mixed", temperature=temperatures),
        rj.Moduli(OMEGA, name="unstated"),
    ]
    write_tidy(tmp_path / "in.csv", tests)
    rhinn("predict", tmp_path / "model.json", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    rows = zip(np.tile(OMEGA, 2), [*temperatures, *[25.0] * OMEGA.size], strict=True)
    exact = [maxwell_moduli(MODULI, TIMES * arrhenius([30e3, 90e3], t), x).real for x, t in rows]
    assert_allclose(
        columns(tmp_path / "out.csv")["storage_pa"], [*[np.nan] * 20, *exact], rtol=1e-6
    )
    said = capsys.readouterr().err
    assert "Left out 'ramp'" in said and "'unstated' state no temperature" in said
    assert "reaches 70 °C, outside the range that the data covered, 10 to 55 °C" in said


def test_an_export_is_the_law_at_the_temperature_asked_for(tmp_path):
    model, out = tmp_path / "model.json", tmp_path / "law.py"
    rj.save_law(melt(), model)
    rhinn("export", model, "--temperature", 40, "--out", out)
    plain = rj.to_python(melt().at(40.0))
    assert "at a temperature of 40 deg C" in out.read_text()
    assert [x for x in out.read_text().splitlines() if "Note" not in x] == plain.splitlines()
    rj.save_law(MAXWELL, model)
    with pytest.raises(rj.InputError, match="does not depend on temperature"):
        rhinn("export", model, "--temperature", 40)


def test_a_conditions_name_stays_text_in_exported_code(tmp_path):
    law = melt(condition=rj.Condition('salt"""\nraise SystemExit */', 1.0, (0.5, 2.0), True))
    (tmp_path / "law.py").write_text(rj.to_python(law))
    assert "derivative" in runpy.run_path(str(tmp_path / "law.py"))
    assert not any(line.startswith("raise") for line in rj.to_c(law).splitlines())


def test_only_tests_at_one_temperature_can_contradict_each_other():
    def curve(viscosity, **options):
        return rj.FlowCurve(RATES, viscosity * RATES, **options)

    tests = [curve(2.0, temperature=20), curve(2.02, temperature=20.3), curve(1.0, temperature=40)]
    plan, levels = planned([*tests, curve(5.0, name="bare")])
    assert [(x.value, len(x.tests)) for x in levels] == [(20.15, 2), (40, 1)]
    assert plan.notes == ["Left out 'bare': its temperature is not known."]
    assert not plan.contradictions
    plan, levels = planned([curve(2.0, temperature=20), curve(1.0, temperature=22)])
    assert not levels and len(plan.contradictions) == 1
    with pytest.raises(rj.InputError, match="differ in temperature"):
        planned([curve(1 + t, temperature=t, at={"salt": t}) for t in (20, 40)], "salt")


def test_sweeps_under_one_name_are_split_and_laid_on_each_other():
    parts = sweeps(60e3, (10, 25, 55))
    jitter = np.random.default_rng(0).normal(0, 0.1, 3 * OMEGA.size)
    joined = {
        k: np.concatenate([getattr(x, k) for x in parts])
        for k in ("omega", "storage", "loss", "temperature")
    }
    _, levels = planned([rj.Moduli(**joined | {"temperature": joined["temperature"] + jitter})])
    assert_allclose([x.value for x in levels], [10, 25, 55], atol=0.1)
    shift = by_overlap(levels, melt().condition)
    temperatures = np.array([10.0, 55.0])
    assert_allclose(shift.factors(temperatures)[0], arrhenius(60e3, temperatures), rtol=0.05)


def energy_of(found, name="activation_energy"):
    return next(x for x in found.estimates if x.name == name)


def worst_error(found, tests):
    return max(x.error for x in compare(found.law, tests))


@pytest.mark.slow
def test_polystyrene_is_predicted_at_the_temperature_left_out(shared, tmp_path):
    case = shared / "lab/polystyrene"
    rhinn("discover", case / "train", "--out", tmp_path)
    model = json.loads((tmp_path / "model.json").read_text())
    assert model["superposition"]["holds"] is True and model["nonlinear_size"] == 0
    assert "superposition holds" in (tmp_path / "report.html").read_text(encoding="utf-8")
    command = [sys.executable, "-m", "rhinn_jax", "predict", tmp_path / "model.json", case / "test"]
    subprocess.run([*command, "--out", tmp_path / "out.csv"], check=True)
    rows = columns(tmp_path / "out.csv")
    errors = [np.abs(rows[x] / rows[f"measured_{x}"] - 1) for x in ("storage_pa", "loss_pa")]
    print(f"error {np.mean(errors):.2%}")
    assert np.mean(errors) < 0.015


@pytest.mark.slow
def test_a_giesekus_liquid_gives_its_activation_energy_and_an_unseen_temperature():
    rng = np.random.default_rng(11)

    def tests(t, noise):
        times = TIMES * arrhenius(70e3, t)
        series = giesekus_series(MODULI, times, 0.3, noise, rng, temperature=t)
        return [*series, sweep(MODULI, times, noise, rng, temperature=t)]

    found = rj.discover([x for t in (10, 25, 55) for x in tests(t, 0.01)])
    energy, error = energy_of(found).value, worst_error(found, tests(40, 0.0))
    print(f"energy {energy:.0f} J/mol, error {error:.2%}")
    assert found.superposition.holds and found.selection.chosen.family == "Giesekus"
    assert energy == pytest.approx(70e3, rel=0.02) and error < 0.02


@pytest.mark.slow
def test_modes_with_different_energies_do_not_superpose(tmp_path):
    energies = [40e3, 85e3]
    found = rj.discover(sweeps(energies, (10, 25, 40, 55), 0.01, np.random.default_rng(12)))
    error = worst_error(found, sweeps(energies, (32, 65)))
    print(f"error {error:.2%}")
    assert found.superposition.holds is False and "superposition fails" in str(found)
    assert error < 0.03
    for mode, energy in enumerate(energies, 1):
        estimate = energy_of(found, f"activation_energy of relaxation_time_{mode}")
        assert estimate.value == pytest.approx(energy, rel=0.02)

    found.save(tmp_path / "model.json")
    law, band = rj.load_law(tmp_path / "model.json"), rj.load_band(tmp_path / "model.json")
    tests = sweeps(energies, (32, 80))
    predictions = rj.predict_all(law, tests)
    bounds = np.array([x["loss"] for x in band.around(tests, predictions)])
    assert_allclose(bounds, [x["loss"] for x in found.band.around(tests, predictions)], rtol=1e-6)
    inside, outside = np.median(bounds[:, 1] / bounds[:, 0] - 1, axis=1)
    assert 0 < inside < 0.02 and outside > 5 * inside
    assert np.all((bounds[1, 0] < tests[1].loss) & (tests[1].loss < bounds[1, 1]))


@pytest.mark.slow
def test_one_temperature_gives_the_same_law_as_none():
    jitter = 25 + np.random.default_rng(0).normal(0, 0.2, OMEGA.size)
    bare, stated = (rj.discover(sweep(MODULI, TIMES, 0.01, temperature=x)) for x in (None, jitter))
    assert stated.superposition is None
    assert np.array_equal(bare.law.numbers(), stated.law.numbers())


@pytest.mark.slow
def test_concentration_takes_the_place_of_temperature(tmp_path):
    name = "<b>$salt$</b>"

    def at(c):
        return sweep(
            [50 * c**2.2], [0.3 * c**1.5], 0.005, np.random.default_rng(int(c)), at={name: c}
        )

    found = rj.fit("maxwell", [at(c) for c in (1.0, 2.0, 4.0, 8.0)], modes=1, condition=name)
    assert energy_of(found, "time_exponent").value == pytest.approx(1.5, rel=0.01)
    assert energy_of(found, "modulus_exponent").value == pytest.approx(2.2, rel=0.01)
    assert found.superposition.holds and worst_error(found, [at(3.0)]) < 0.01
    page = rj.report.write_report(found, tmp_path).read_text(encoding="utf-8")
    assert name not in page and "&lt;b&gt;$salt$" in page


@pytest.mark.slow
def test_an_equation_in_shear_is_fitted_and_simulated_across_temperatures(tmp_path):
    def cycles(t):
        law = rj.families.MAXWELL(120.0, 2.0 * float(arrhenius(50e3, t)))
        protocols = (rj.protocols.oscillation(1.0, x, points=64) for x in (0.3, 3.0))
        tests = (rj.simulated_experiment(law, x, noise=0.01, seed=t) for x in protocols)
        return [x.replace(temperature=t, name=f"{t} {i}") for i, x in enumerate(tests)]

    write_tidy(tmp_path / "in.csv", [x for t in (10, 25, 40) for x in cycles(t)])
    rhinn("fit", "scalar-maxwell", tmp_path / "in.csv", "--out", tmp_path)
    options = "--rate", 1, "--duration", 3, "--temperature", 33, "--out", tmp_path / "out.csv"
    rhinn("simulate", tmp_path / "model.json", "start-up", *options)
    rows, time = columns(tmp_path / "out.csv"), 2.0 * arrhenius(50e3, 33)
    assert_allclose(
        rows["stress_pa"], 120 * time * (1 - np.exp(-rows["time_s"] / time)), rtol=0.01, atol=1e-9
    )
    assert rows["stress_pa_low"][-1] < rows["stress_pa"][-1] < rows["stress_pa_high"][-1]
    assert set(rows["temperature_c"]) == {33}
