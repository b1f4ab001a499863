"""Flow curves, moduli, N1 and extension: read, predicted, fitted, searched and reported."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.discovery.contradictions import resolve
from rhinn_jax.discovery.planning import plan
from rhinn_jax.readers import write_tidy
from tests.materials import cycles, maxwell

slow = pytest.mark.slow

RATES, OMEGAS = np.geomspace(0.01, 300, 25), np.geomspace(0.01, 100, 25)
MIXED = """experiment,time_s,omega,strain,rate,stress_pa,n1_pa,storage_pa,loss_pa,start,flow
curve,,,,10,,,,,,
sweep,,2,,,,,,,,
curve,,,,0.5,,,,,,
sweep,,0.5,0.1,,,,,,,
""" + "".join(f"pull,{t / 10},,,0.1,,,,,rest,uniaxial\n" for t in range(1, 13))


def rhinn(*arguments):
    command = [sys.executable, "-m", "rhinn_jax", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def noisy(values, seed=0, level=0.01):
    return values * (1 + level * np.random.default_rng(seed).standard_normal(np.shape(values)))


def herschel_bulkley(yield_stress=12.0, seed=0):
    return rj.FlowCurve(RATES, noisy(yield_stress + 4 * RATES**0.45, seed))


def two_modes(omega=OMEGAS, gain=1.0, **options):
    spin = 1j * np.reshape(omega, (-1, 1)) * np.array([0.05, 3.0])
    moduli = gain * (np.array([800.0, 150.0]) * spin / (1 + spin)).sum(axis=1)
    return rj.Moduli(omega, noisy(moduli.real, 1), noisy(moduli.imag, 2), **options)


def values(found):
    return {x.name: x.value for x in found.estimates}


def test_every_kind_of_test_survives_one_tidy_table(tmp_path):
    time = np.linspace(0.1, 3, 20)
    n1 = np.where(time > 1, time**2, np.nan)
    tests = [
        rj.Experiment(time, rate=2 + 0 * time, stress=time, n1=n1, start="rest", name="a"),
        rj.Experiment(time, rate=1 + 0 * time, stress=time, flow="uniaxial", name="b"),
        herschel_bulkley(),
        two_modes(),
        two_modes(np.full(5, 2.0), strain=np.geomspace(0.01, 1, 5), name="amplitudes"),
    ]
    write_tidy(tmp_path / "all.csv", tests)
    for before, after in zip(tests, rj.read(tmp_path / "all.csv"), strict=True):
        assert (type(after), after.name, after.flow) == (type(before), before.name, before.flow)
        np.testing.assert_equal(after.measured, before.measured)
    listed = rhinn("read", tmp_path / "all.csv").stdout
    for words in ("with N1", "uniaxial", "flow curve", "frequency sweep", "linear", "1 to 100%"):
        assert words in listed


@pytest.mark.parametrize(
    "text",
    [
        "Shear rate (1/s),Shear stress (kPa)\n1,0.002\n10,0.01\n100,0.05\n",
        "Scherrate [1/s];Viskosität [mPa·s]\n1;2000\n10;1000\n100;500,0\n",
        "Gel 3\n\nrate\tstress_pa\n1\t2\n\n10\t10\n100\t50\n",
    ],
)
def test_a_flow_curve_as_people_type_it(text, tmp_path):
    (tmp_path / "curve.csv").write_text(text, encoding="utf-8")
    (curve,) = rj.read(tmp_path / "curve.csv")
    assert_allclose([curve.rate, curve.stress], [[1, 10, 100], [2, 10, 50]])


def test_moduli_in_hertz_and_per_cent(tmp_path):
    rows = "f (Hz),Strain (%),G' (kPa),G'' (Pa)\n1,0.5,2,30\n2,0.5,3,40\n4,0.5,4,50\n"
    (tmp_path / "sweep.csv").write_text(rows)
    (sweep,) = rj.read(tmp_path / "sweep.csv")
    assert_allclose(sweep.omega, 2 * np.pi * np.array([1, 2, 4]))
    assert_allclose([sweep.strain, sweep.storage], [[0.005] * 3, [2e3, 3e3, 4e3]])


def test_moduli_with_no_unit_are_refused_with_a_remedy_that_works(tmp_path):
    (tmp_path / "sweep.csv").write_text("f (Hz),G',G'' (Pa)\n1,2,30\n2,3,40\n4,4,50\n")
    with pytest.raises(rj.InputError, match="--unit storage_modulus=Pa"):
        rj.read(tmp_path / "sweep.csv")
    assert rj.read(tmp_path / "sweep.csv", units={"storage_modulus": "kPa"})[0].storage[0] == 2e3


def test_predict_returns_the_same_rows_in_the_same_order(tmp_path):
    (tmp_path / "in.csv").write_text(MIXED)
    rj.save_law(rj.assemblies.MAXWELL(modulus=100.0, relaxation_time=2.0), tmp_path / "model.json")
    outputs = "--out", tmp_path / "out.csv", "--figure", tmp_path / "out.png"
    assert rhinn("predict", tmp_path / "model.json", tmp_path / "in.csv", *outputs).returncode == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["experiment"] for row in rows] == ["curve", "sweep"] * 2 + ["pull"] * 12
    found = [float(rows[i][k]) for i, k in [(0, "stress_pa"), (2, "n1_pa"), (1, "storage_pa")]]
    assert found == pytest.approx([2000, 200, 100 * 16 / 17], rel=1e-6)
    assert float(rows[3]["loss_pa"]) == pytest.approx(50, rel=1e-3)
    growth = 0.4 / 0.6 * -np.expm1(-0.6 * 0.6) + 0.2 / 1.2 * -np.expm1(-1.2 * 0.6)
    assert float(rows[-1]["stress_pa"]) == pytest.approx(100 * growth, rel=1e-5)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_flow_curve_alone_gives_a_viscosity_law_and_says_what_it_cannot_know(tmp_path):
    found = rj.discover(herschel_bulkley())
    assert (found.selection.chosen.family, found.law.modes) == ("Herschel-Bulkley", 0)
    assert values(found) == pytest.approx(
        {"consistency": 4, "n": 0.45, "yield_stress": 12}, rel=0.04
    )
    assert not found.determined and "elasticity" in str(found.selection.verdict)
    page = rj.report.write_report(found, tmp_path, ["pdf"]).read_text(encoding="utf-8")
    assert rj.PARTS["yield stress"].does in page and (tmp_path / "figures/loop-01.pdf").exists()
    assert "Carreau" in (tmp_path / "figures/sizes.svg").read_text(encoding="utf-8")
    assert rj.discover(herschel_bulkley(), max_size=2).selection.chosen.size == 2


def test_a_frequency_sweep_alone_gives_a_spectrum(tmp_path):
    found = rj.discover(two_modes())
    truth = {"modulus_1": 800, "modulus_2": 150, "relaxation_time_1": 0.05, "relaxation_time_2": 3}
    truth |= {"zero_shear_viscosity": 490, "instantaneous_modulus": 950}
    assert {name: values(found)[name] for name in truth} == pytest.approx(truth, rel=0.02)
    assert sum(x.low < truth[x.name] < x.high for x in found.estimates if x.name in truth) >= 5
    assert not found.determined and "linear response" in str(found.selection.verdict)
    found.save(tmp_path / "model.json")
    model = json.loads((tmp_path / "model.json").read_text())
    assert (model["format"], model["size"], model["nonlinear_size"]) == (2, 4, 0)
    assert 'id="modes"' in rj.report.write_report(found, tmp_path).read_text(encoding="utf-8")


def test_a_test_does_not_win_by_its_number_of_rows():
    few, many = (rj.FlowCurve(x, k * x) for x, k in ((RATES[::3], 1.0), (RATES.repeat(8), 1.1)))
    found = rj.fit("newtonian", [few, many])
    assert values(found)["solvent_viscosity"] == pytest.approx(1.1**0.5, rel=0.01)


def test_fit_keeps_to_fixed_values_and_bounds():
    found = rj.fit(
        "Herschel Bulkley", herschel_bulkley(), fix={"n": 0.5}, bounds={"yield_stress": (1, 9)}
    )
    notes = {x.name: (pytest.approx(x.value), x.note) for x in found.estimates if x.note}
    assert notes == {"n": (0.5, "fixed"), "yield_stress": (9, "at a bound")}
    assert found.selection.chosen.size == 2
    held = rj.fit(
        "maxwell", two_modes(), modes=2, fix={"relaxation_time_2": 4, "solvent_viscosity": 0}
    )
    assert (
        held.law.parameters["relaxation_time"][1] == pytest.approx(4) and len(held.law.parts) == 1
    )


@slow
def test_fit_keeps_to_limits_in_a_family_and_in_a_law_of_the_users_own():
    tests = cycles(maxwell(120.0, 2.0))
    family = values(
        rj.fit("jeffreys", tests, fix={"modulus": 100}, bounds={"relaxation_time": (3, 5)})
    )
    assert (family["modulus"], family["relaxation_time"]) == pytest.approx((100, 3))
    own = values(rj.fit(rj.Law({"rate": 50.0, "stress": -1.0}), tests, fix={"stress": -0.5}))
    assert (own["rate"], own["stress"]) == (pytest.approx(120, rel=0.005), -0.5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("giesekos", {}, "names no model"),
        ("carreau", {"fix": {"modulus": 1}}, "no parameter 'modulus'"),
        ("carreau", {"modes": 2}, "has none"),
        ("kdr", {"modes": 2}, "Only a named assembly"),
        ("giesekus", {"fix": {"mobility": 2}}, "physical only"),
        ("carreau", {"fix": {"n": -1}}, "must be positive"),
        ("carreau", {"bounds": {"n": (1, 0.5)}}, "lower first"),
        ("carreau", {"fix": {"n": 1}, "bounds": {"n": (0, 1)}}, "both fixed and bounded"),
    ],
)
def test_a_fit_that_makes_no_sense_is_refused(model, options, message):
    with pytest.raises(rj.InputError, match=message):
        rj.fit(model, herschel_bulkley(), **options)


@pytest.mark.slow
def test_fit_each_writes_one_table_across_samples(tmp_path):
    for folder, stress in (("a", 12.0), ("b", 30.0)):
        write_tidy(tmp_path / folder / "=gel.csv", [herschel_bulkley(stress)])
    files, out = [tmp_path / x / "=gel.csv" for x in "ab"], tmp_path / "out"
    done = rhinn("fit", "herschel-bulkley", *files, "--out", out, "--each", "--fix", "n=0.45")
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((out / "parameters.csv").read_text().splitlines()))
    assert [row["sample"] for row in rows] == ["'=gel", "'=gel (2)"]
    assert [float(row["yield_stress"]) for row in rows] == pytest.approx([12, 30], rel=0.02)
    assert "=gel.csv" in (out / "=gel (2)" / "report.html").read_text(encoding="utf-8")


def test_sweeps_that_differ_by_a_loading_are_named_and_scaled():
    strains = np.geomspace(0.001, 0.1, 9)
    tests = [two_modes(strain=0.01), two_modes(np.full(9, 10.0), 0.8, strain=strains, name="other")]
    consistent, overruled, (note,) = resolve(tests, 0.12)
    assert overruled == tests[1:] and "contradict" in note and "at 10 rad/s" in note
    assert consistent[1].storage == pytest.approx(1.25 * tests[1].storage, rel=0.03)
    assert not resolve([tests[0], two_modes(np.full(9, 10.0), 0.95, strain=strains)], 0.12).notes


def test_what_follows_an_instruments_coasting_is_fitted_on_its_last_cycles():
    time, phase = np.arange(1.0, 21), np.linspace(0.05, 10 * np.pi, 400)
    shear = rj.Experiment(time, 500 * time, 100 + 0 * time, start="rest", name="shear")
    after = {"control": "stress", "previous": shear}
    rest = rj.Experiment(time, 52 - 0.01 / time, 0 * time, name="rest", **after)
    after["previous"] = rest
    wave = rj.Experiment(phase, np.sin(phase - 0.1) / 150, np.sin(phase), name="wave", **after)
    planned = plan([shear, rest, wave], hold_out=False)
    assert [(x.name, x.start) for x in planned.training[1:]] == [("wave, steady", "cycle")]
    assert "'rest'" in planned.notes[0] and "inertia" in planned.notes[0]


def test_the_odd_one_of_three_flow_curves_is_left_out():
    tests = [rj.FlowCurve(RATES, gain * RATES**0.5) for gain in (1.0, 1.03, 1.5)]
    assert resolve(tests, 0.12)[:2] == (tests[:2], tests[2:])


def test_a_sweep_that_waveforms_contradict_is_left_out():
    waves = cycles(maxwell(120.0, 2.0))
    spin = 2j * OMEGAS
    for gain, count in ((1.0, 0), (1.6, 1)):
        moduli = gain * 120 * spin / (1 + spin)
        sweep = rj.Moduli(OMEGAS, moduli.real, moduli.imag)
        assert resolve([*waves, sweep], 0.12).overruled == [sweep] * count


@slow
@pytest.mark.parametrize(
    ("stress", "family"),
    [(lambda r: 8 * r**0.4, "Power law"), (lambda r: 9 * r / (1 + 16 * r**2) ** 0.3, "Carreau")],
)
def test_waveforms_of_a_liquid_with_no_elasticity_give_it_none(stress, family):
    def response(amplitude, omega, time):
        rate = amplitude * omega * np.cos(omega * time)
        return np.sign(rate) * stress(np.abs(rate))

    found = rj.discover(cycles(response, points=256))
    assert (found.selection.chosen.family, found.law.modes) == (family, 0)


@slow
def test_shear_stress_alone_names_giesekus_and_finds_its_mobility(x64):
    law = rj.assemblies.GIESEKUS(modulus=50.0, relaxation_time=1.5, mobility=0.35)
    waves = [rj.protocols.oscillation(a, w, cycles=2, points=40) for a in (1, 4) for w in (0.4, 2)]
    found = rj.discover([rj.simulated_experiment(law, wave) for wave in waves])
    assert found.selection.chosen.family == "Giesekus"
    assert values(found)["mobility"] == pytest.approx(0.35, rel=0.002)


@slow
def test_the_measured_xanthan_sweeps_are_said_to_disagree(shared):
    (note,) = resolve(rj.read(shared / "lab/xanthan/train"), 0.12).notes
    assert "G′ = 29.9" in note and "G′ = 24.9" in note


@pytest.mark.parametrize(
    ("text", "kind", "swept"),
    [
        ("experiment,rate\na,0.1\na,2\n", rj.FlowCurve, [0.1, 2]),
        ("experiment,rate,flow\na,0.1,uniaxial\na,2,uniaxial\n", rj.FlowCurve, [0.1, 2]),
        ("Rates to try\n\nexperiment;rate\na;0,1\na;2,5\n", rj.FlowCurve, [0.1, 2.5]),
        ("rate\n0.1\n2\n", rj.FlowCurve, [0.1, 2]),
        ("Shear rate (1/s)\n0.1\n2\n", rj.FlowCurve, [0.1, 2]),
        ("experiment,omega\na,0.1\na,2\n", rj.Moduli, [0.1, 2]),
        ("experiment,omega,strain\na,0.1,\na,2,\n", rj.Moduli, [0.1, 2]),
        ("experiment,omega\na,3\n", rj.Moduli, [3]),
        ("Frequency (Hz)\n1\n2\n", rj.Moduli, [2 * np.pi, 4 * np.pi]),
    ],
)
def test_a_list_of_rates_or_frequencies_is_enough_to_predict(text, kind, swept, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    (test,) = rj.read(tmp_path / "in.csv", both_signals=False)
    assert isinstance(test, kind) and test.swept == pytest.approx(swept)


def test_a_flow_curve_is_not_misled_by_its_name_or_joined_by_a_total(tmp_path):
    rows = "".join(f'"36 °C, 28 µm, 3 h, no 6",{rate},{2 * rate}\n' for rate in (1, 2, 4))
    (path := tmp_path / "in.csv").write_text("experiment,rate,stress_pa\n" + rows, "utf-8")
    assert [x.stress.tolist() for x in rj.read(path)] == [[2, 4, 8]]
    path.write_text(path.read_text("utf-8") + "Total,7,14\n", "utf-8")
    with pytest.raises(rj.InputError, match="line 5 sums up"):
        rj.read(path)
