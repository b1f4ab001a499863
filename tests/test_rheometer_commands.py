"""`rhinn simulate`, `rhinn predict` and `rhinn export`, as a user meets them."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rhinn_jax import InputError, assemblies, read, save_law
from rhinn_jax.cli.commands import app
from rhinn_jax.files import write_csv

slow = pytest.mark.slow
MAXWELL = {"terms": {"rate": 400.0, "stress": -0.5}}
COVERED = {"strain": 1.0, "rate": 2.0, "stress": 500.0, "omega": [1.0, 2.0]}
OLDROYD_B = assemblies.MAXWELL(modulus=2.0, relaxation_time=1.0, solvent_viscosity=0.5)
TIME = np.linspace(0, 2 * np.pi, 200)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(MAXWELL | {"range": COVERED}))
    return tmp_path


def rhinn(line):
    """The exit status."""
    return app(line.split(), standalone_mode=False) or 0


def table(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    return {heading: [row[heading] for row in rows] for heading in rows[0]}


def numbers(cells):
    return np.array([float(cell or "nan") for cell in cells])


def write_sine(amplitude=0.5, omega=2.0, name="sine"):
    rows = [(name, t, amplitude * np.sin(omega * t)) for t in TIME.tolist()]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("experiment", "time_s", "strain"), *rows])


def test_predict_needs_no_stress_and_starts_from_rest_unless_told(capsys):
    write_sine()
    steady = 0.5 * (400 / (1 + 0.25 / 1j) * np.exp(2j * TIME)).imag
    assert rhinn("predict model.json in.csv --out steady.csv --steady") == 0
    assert_allclose(numbers(table("steady.csv")["stress_pa"]), steady, atol=1e-3)
    assert rhinn("predict model.json in.csv --out rest.csv") == 0
    from_rest = steady - steady[0] * np.exp(-TIME / 2)
    assert_allclose(numbers(table("rest.csv")["stress_pa"]), from_rest, atol=1e-3)
    assert "Warning" not in capsys.readouterr().err
    assert_allclose(read("rest.csv")[0].stress, from_rest, atol=1e-3)


def test_predict_warns_beyond_the_data_and_of_a_law_that_is_not_determined(folder, capsys):
    model = MAXWELL | {"range": COVERED, "determined": False}
    (folder / "model.json").write_text(json.dumps(model))
    write_sine(amplitude=0.5, omega=6.0)
    assert rhinn("predict model.json in.csv --out out.csv") == 0
    warnings = capsys.readouterr().err
    assert "rate reaches 3 /s" in warnings and "omega reaches 6 rad/s" in warnings
    assert "strain reaches" not in warnings
    assert "did not determine" in warnings


@pytest.mark.parametrize(
    "covered", [7, {"rate": "fast", "omega": [1], "stress": None}, {"omega": 3}]
)
def test_a_malformed_range_is_ignored(folder, capsys, covered):
    (folder / "model.json").write_text(json.dumps(MAXWELL | {"range": covered}))
    write_sine()
    assert rhinn("predict model.json in.csv --out out.csv") == 0
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "name, cell", [("=1+1", "'=1+1"), ("<script>alert(1)</script>",) * 2, ("$x_{$",) * 2]
)
def test_names_stay_text_in_a_prediction(name, cell):
    write_sine(name=name)
    rhinn("predict model.json in.csv --out out.csv")
    assert set(table("out.csv")["experiment"]) == {cell}


@slow
def test_predict_follows_the_stress_of_a_stress_controlled_file():
    rows = [("creep", t, 100.0, "stress") for t in TIME.tolist()]
    write_csv("in.csv", ["experiment", "time_s", "stress_pa", "control"], rows)
    assert rhinn("predict model.json in.csv --out out.csv") == 0
    assert_allclose(numbers(table("out.csv")["strain"]), 100 / 400 * (1 + TIME / 2), rtol=1e-6)


def test_simulated_creep_says_where_it_stopped_and_keeps_the_rest(capsys):
    line = "simulate carbopol creep --stress 100,130 --initial-rate 5 --out c.csv --figure c.svg"
    assert rhinn(line) == 1
    assert "singular at |rate| = 0.0526 /s" in capsys.readouterr().out
    rates = numbers(table("c.csv")["rate_per_s"]).reshape(2, -1)
    assert_allclose(rates[:, 0], 5)
    assert np.isnan(rates[0, -1]) and rates[1, -1] == pytest.approx(1.214, abs=5e-4)
    assert "stress 130" in ElementTree.parse("c.svg").getroot().itertext()


@slow
def test_sweeps_tabulate_and_draw_the_closed_forms(folder):
    assert (
        rhinn("simulate model.json frequency-sweep --omega 0.1:10:5 --out f.csv --figure f.pdf")
        == 0
    )
    omega, found = np.geomspace(0.1, 10, 5), table("f.csv")
    modulus = numbers(found["storage_modulus_pa"]) + 1j * numbers(found["loss_modulus_pa"])
    assert_allclose(modulus, 400 / (1 + 0.5 / (1j * omega)), rtol=1e-6)
    assert (folder / "f.pdf").read_bytes().startswith(b"%PDF")
    assert rhinn("simulate model.json flow-curve --rate 0.5,2 --out f.csv --figure f.png") == 0
    assert_allclose(numbers(table("f.csv")["stress_pa"]), [400, 1600], rtol=1e-6)


@slow
@pytest.mark.parametrize(
    "test",
    [
        "oscillation",
        "oscillation --cycles 2",
        "start-up",
        "step-strain",
        "reversal",
        "cessation",
        "recovery --stress 20",
    ],
)
def test_every_time_series_has_the_hidden_states(folder, test):
    mode = {"mode": {"initial": 0.0, "terms": {"rate": 100.0, "mode": -0.5}}}
    (folder / "model.json").write_text(json.dumps(MAXWELL | {"states": mode}))
    assert rhinn(f"simulate model.json {test} --out out.csv --figure out.svg") == 0
    found = table("out.csv")
    assert_allclose(numbers(found["state_mode"]), numbers(found["stress_pa"]) / 4, atol=1e-4)


@pytest.mark.parametrize(
    "line, message",
    [
        ("simulate carbopol wiggle", "not a protocol"),
        ("simulate carbopol creep", "Give --stress"),
        ("simulate carbopol oscillation --control stress", "Give --amplitude"),
        ("simulate carbopol start-up --omega 2", "does not apply"),
        ("simulate carbopol start-up --duration 0", "positive"),
        ("simulate carbopol start-up --rate nan", "finite"),
        ("simulate carbopol flow-curve --rate 0:10", "logarithmic range"),
        ("simulate carbopol amplitude-sweep --amplitude 1:2:500 --omega 1:2:500", "at most"),
        ("simulate carbopol start-up --figure out.doc", ".svg"),
        ("simulate missing.json start-up", "missing.json"),
        ("simulate model.json start-up --out model.json", "overwritten"),
        ("predict model.json in.csv --out in.csv", "overwritten"),
        ("predict model.json in.csv --out out.csv --steady", "in.csv.*no whole cycle"),
        ("export model.json --out model.json", "overwritten"),
        ("export carbopol --to openfoam --out flow", r"shear stress alone.*discover --tensor\.$"),
        ("export carbopol --tensor", "No classical tensor form"),
        ("export model.json --to c --rate 2", "only to --to openfoam"),
        ("export model.json --tensor --to openfoam", "--out"),
        ("export model.json --tensor --to openfoam --out .", "neither an empty folder"),
        ("export model.json --tensor --to openfoam --out model.json", "neither an empty folder"),
        ("export model.json --tensor --to openfoam --out flow --rate 0", "rate is 0"),
        ("draw . --figure flow.png", "holds no results"),
        ("simulate model.json start-up --flow planar", "--tensor"),
    ],
)
def test_mistakes_are_named(line, message):
    write_sine(omega=0.2)
    with pytest.raises(InputError, match=message):
        rhinn(line)


def test_export_follows_the_name_of_the_file(folder, capsys):
    rhinn("export model.json --out law.c")
    assert (folder / "law.c").read_text().startswith("#include <math.h>")
    rhinn("export model.json --to latex")
    assert (
        capsys.readouterr().out == "\\[ \\dot{\\sigma} = 400\\,\\dot{\\gamma} - 0.5\\,\\sigma \\]\n"
    )


@slow
def test_simulate_stretches_in_a_plane(folder):
    """Trouton's ratio is 4 in planar extension and 3 in uniaxial."""
    save_law(assemblies.NEWTONIAN(solvent_viscosity=2.0), "liquid.json")
    for flow, ratio in (("planar", 4), ("uniaxial", 3)):
        for test in ("flow-curve", "start-up"):
            assert rhinn(f"simulate liquid.json {test} --rate 5 --flow {flow} --out f.csv") == 0
            found = table("f.csv")
            assert numbers(found["stress_pa"])[-1] == pytest.approx(ratio * 10)
            assert found["flow"][-1] == flow


def test_export_offers_and_writes_the_tensor_form_of_a_classical_equation(folder, capsys):
    with pytest.raises(
        InputError, match=r"discover --tensor\. Or export it with --tensor.*Maxwell"
    ):
        rhinn("export model.json --to openfoam --out flow")
    assert not (folder / "flow").exists()
    rhinn("export model.json --tensor")
    exec(source := capsys.readouterr().out, names := {})
    assert_allclose(names["VALUES"], [[400, 2]])
    assert "rates up to 2 /s" in source and "Extension was not measured" in source


@pytest.mark.parametrize(
    "unmeasured, said, unsaid",
    [
        (None, "not known whether extension", "was not measured"),
        (["n1"], "Normal stresses were not measured", "xtension"),
        (["extension"], "Extension was not measured", "ormal stresses were"),
    ],
)
def test_an_export_says_what_was_not_measured(capsys, unmeasured, said, unsaid):
    save_law(OLDROYD_B, "melt.json", range=COVERED, unmeasured=unmeasured)
    rhinn("export melt.json --to c")
    source = capsys.readouterr().out
    assert said in source and unsaid not in source and "from 1 to 2 rad/s" in source


def test_an_openfoam_export_replaces_only_what_it_wrote(folder, capsys):
    line = "export melt.json --to openfoam --out flow"
    dictionary = folder / "flow/channel/constant/turbulenceProperties"
    save_law(OLDROYD_B, "melt.json", range=COVERED, notes=['\n#include "x"'])
    rhinn(line)
    assert "wmake libso" in capsys.readouterr().err
    entries = [x.split("//")[0].strip() for x in dictionary.read_text().splitlines()]
    assert {"modulus (2.0);", "relaxation_time 1.0;", "largestRate 2.0;"} <= set(entries)
    assert not any("include" in x for x in entries)

    compiled = (folder / "flow/rhinnModel.C").stat().st_mtime_ns
    rhinn(f"{line} --density 900")
    assert "density 900.0;" in dictionary.read_text()
    assert (folder / "flow/rhinnModel.C").stat().st_mtime_ns == compiled

    (folder / "flow/couette/postProcessing").mkdir()
    with pytest.raises(InputError, match="couette holds the results"):
        rhinn(line)
    dictionary.write_text("mine")
    with pytest.raises(InputError, match="turbulenceProperties was edited"):
        rhinn(line)
    assert dictionary.read_text() == "mine"
