"""Instruments' exports: simulated ones with known signals, mangled ones, and real ones."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.data import describe
from rhinn_jax.errors import InputError
from rhinn_jax.readers import Hints, survey, write_tidy
from rhinn_jax.readers.tidy import signals_of
from rhinn_jax.rheometer.protocol import hold
from tests import exports as made
from tests.exports import as_text, as_workbook, cycle, startup

LAOS = {
    "LAOS": startup(0.5),
    "LAOS interval 2 point 1": cycle(0.1),
    "LAOS interval 2 point 2": cycle(2.0),
}
TRIOS = {"Sine Strain - 2": cycle(2.0, 129, 2), "Stress growth - 4": startup(0.5)}
RHEOPLUS = {"Gel 1": startup(0.5), "Gel 1 interval 2": startup(30.0)}
RHEOWIN = {"segment 1": startup(0.5), "segment 2": startup(30.0)}
SYMBOLS = ("Seg", "t in s", "t_seg in s", "ɣ̇ in 1/s", "τ in Pa", "T in °C")
FILES = {
    "tidy": (as_text(made.tidy()), {"cycle": cycle(15.0), "startup": startup(0.5)}),
    "rheocompass en": (as_text(made.rheocompass("en"), "\t", ".", "utf-16", "\r\n"), LAOS),
    "rheocompass de": (as_text(made.rheocompass("de"), ";", ",", "cp1252"), LAOS),
    "rheocompass fr": (as_text(made.rheocompass("fr"), "\t", ",", "utf-16"), LAOS),
    "rheocompass commas": (as_text(made.rheocompass("de"), ",", ","), LAOS),
    "rheocompass unmarked": (as_text(made.rheocompass(marked=False)), LAOS),
    "rheocompass xlsx": (as_workbook({"Table": made.rheocompass()}), LAOS),
    "rheocompass padded": (as_text(made.rheocompass()).replace(b",", b" , "), LAOS),
    "rheocompass shifted": (as_text([["", *row] for row in made.rheocompass()]), LAOS),
    "rheoplus de": (as_text(made.rheoplus(), "\t", ",", "cp1252"), RHEOPLUS),
    "trios txt": (as_text(made.trios(), "\t"), TRIOS),
    "trios csv": (as_text(made.trios(), ",", ".", "cp1252"), TRIOS),
    "trios lims": (as_text(made.trios(lims=True), "\t"), TRIOS),
    "trios xlsx": (as_workbook(made.trios_workbook()), TRIOS),
    "rspace": (
        as_text(made.rspace(), ";", ","),
        {"Shear": startup(0.5), "Oscillation": cycle(2.0, 129, 2)},
    ),
    "rheowin": (as_text(made.rheowin(), ";", ",", "cp1252"), RHEOWIN),
    "rheowin commas": (as_text(made.rheowin()), RHEOWIN),
    "rheowin xlsx": (as_workbook({"Data": made.rheowin(SYMBOLS)}), RHEOWIN),
}


@pytest.fixture
def reading(tmp_path):
    def of(content, **hints):
        (path := tmp_path / "export.dat").write_bytes(content)
        return survey([path], Hints(**hints))

    return of


def series(tests):
    return [x for x in tests if isinstance(x, rj.Experiment)]


def assert_holds(tests, expected):
    experiments = series(tests)
    assert [experiment.name for experiment in experiments] == list(expected)
    for experiment, signals in zip(experiments, expected.values(), strict=True):
        found = experiment.time, experiment.strain, experiment.stress
        assert_allclose(found, signals, rtol=1e-6, atol=1e-6)
        assert experiment.control == "strain"


@pytest.mark.parametrize("kind", FILES)
def test_every_layout_gives_the_signals_that_were_written(kind, reading):
    content, expected = FILES[kind]
    experiments, notes = reading(content)
    assert_holds(experiments, expected)
    assert all("skipped" in note for note in notes)


def test_a_flow_curve_follows_the_time_series_and_a_skipped_step_has_its_reason(reading):
    (*_, curve), (skipped,) = reading(FILES["trios txt"][0])
    assert "'Amplitude sweep - 1'" in skipped and "no frequency" in skipped
    assert (curve.name, curve.kind) == ("Flow sweep - 3", "flow curve")
    assert_allclose(curve.rate, np.geomspace(0.1, 100, 16), rtol=1e-6)
    with pytest.raises(InputError, match="no time series"):
        describe(curve)


def test_a_waveform_that_was_cut_short_is_not_stretched_to_a_cycle(reading):
    experiments, notes = reading(as_text(made.rheocompass()[:-32]))
    assert_holds(experiments, dict(list(LAOS.items())[:2]))
    assert "point 2" in notes[0] and "not a whole cycle" in notes[0]


def test_a_waveform_time_that_is_not_marked_as_one_still_counts(reading):
    header = [
        ["Point No.", "Period Time", "Shear Strain", "Shear Stress"],
        ["", "", "Waveform", "Waveform"],
        ["", "[s]", "[1]", "[Pa]"],
    ]
    expected = {"point 1": cycle(0.1, 129, 2), "point 2": cycle(2.0, 129, 2)}
    rows = [
        ["" if row[0] else number, *row]
        for number, signals in enumerate(expected.values(), 1)
        for row in made.rows_of(*signals)
    ]
    experiments, _ = reading(as_text(header + rows))
    assert_holds(experiments, expected)
    assert_allclose([e.period for e in experiments], np.pi, rtol=1e-8)


def test_a_table_of_unknown_columns_is_not_joined_to_the_one_above(reading):
    other = [["[step]"], ["Tack - 5"], ["Pull", "Lift", "Clock"], ["N", "mm", "s"]]
    other += made.rows_of(1.0, 2.0, 10 + np.arange(20.0))
    experiments, notes = reading(as_text(made.trios() + other))
    assert_holds(experiments, TRIOS)
    assert "skipped 'Tack - 5'" in notes[-1]


def test_a_short_interval_takes_the_decimal_mark_of_the_others(reading):
    rows = made.rheocompass("de")
    short = [["Abschnitt und Datenpunkte:", 3, 1], *rows[3:6], ["", 1, 1.125, 12.345, 123.456]]
    assert_holds(reading(as_text(rows + short, "\t", ",")).experiments, LAOS)


def test_a_missing_frequency_is_asked_for_and_then_used(reading):
    content = as_text(made.rheocompass()).replace(b"Frequency", b"Other")
    assert "--given frequency" in reading(content).notes[0]
    assert_holds(reading(content, frequency=made.OMEGA / (2 * np.pi)).experiments, LAOS)


def test_constants_come_from_the_header_or_the_user_and_are_never_assumed(reading):
    step = [["[step]"], ["Stress growth - 4"], *made.trios_steps()["Stress growth - 4"]]
    expected = {"Stress growth - 4": startup(0.5)}
    header = [["Stress constant", "2.4516625 Pa/g.cm"], ["Strain constant", "12.5 1/rad"]]
    assert_holds(reading(as_text(header + step)).experiments, expected)
    zeros = as_text([["Stress constant", "000 Pa/N.m"], ["Strain constant", "0.0 1/rad"], *step])
    with pytest.raises(InputError, match="--given strain_constant"):
        reading(zeros)
    assert_holds(reading(zeros, stress_constant=25e3, strain_constant=12.5).experiments, expected)


def test_amplitudes_against_time_are_not_taken_for_a_waveform(reading):
    header = [["Point No.", "Time [s]", "Strain [%]", "Shear Stress [Pa]", "Frequency [Hz]"]]
    points = np.arange(1.0, 21)
    with pytest.raises(InputError, match=r"no waveforms.*Export the test again"):
        reading(as_text(header + made.rows_of(points, 10 * points, points, 3 * points, 1)))


def test_a_strain_rounded_to_a_staircase_gives_way_to_the_rate(reading):
    time, strain, stress = startup(0.5)
    header = [["Time [s]", "Strain [1]", "Shear Rate [1/s]", "Stress [Pa]"]]
    rows = made.rows_of(time, np.round(strain + 50, 1), 0.5, stress)
    (found,), (note,) = reading(as_text(header + rows))
    assert "integral of its rate" in note
    assert_allclose(found.strain, strain + 50, atol=0.01)


@pytest.mark.parametrize("kind", FILES)
def test_a_tidy_copy_reads_back_to_the_same_experiments(kind, reading, tmp_path):
    originals = reading(FILES[kind][0]).experiments
    write_tidy(tmp_path / "tidy.csv", originals)
    assert_same(survey([tmp_path / "tidy.csv"], Hints()).experiments, originals)


def assert_same(copies, originals):
    for copy, original in zip(copies, originals, strict=True):
        assert (type(copy), copy.name, copy.flow) == (type(original), original.name, original.flow)
        np.testing.assert_equal(copy.conditions(), original.conditions())
        for name, signal in signals_of(original).items():
            assert np.array_equal(signals_of(copy)[name], signal, equal_nan=True)
    for copy, original in zip(series(copies), series(originals), strict=True):
        for name in ("control", "start", "lead", "before", "strain"):
            assert np.array_equal(getattr(copy, name), getattr(original, name))
        assert getattr(copy.previous, "name", None) == getattr(original.previous, "name", None)
        assert copy.period == pytest.approx(original.period)


def mangled(content, chance):
    """The file cut short, or with lines, cells or bytes lost, doubled or replaced."""
    at = chance.randrange(len(content))
    junk = [b"", b'"', b",", b";", b"\t", b"\n", b"\0", b"\xff", b"1e999", b"1e308", b"nan", b"-"]
    match chance.randrange(5):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + content[at + chance.randrange(400) :]
        case 2:
            at = chance.choice([at, at % 600])
            return content[:at] + chance.choice(junk) + content[at + chance.randrange(3) :]
    joint = chance.choice([b"\n", b"\n", b",", b";", b"\t"])
    parts = content.split(joint)
    for _ in range(chance.choice([1, 3, 30])):
        parts[chance.randrange(len(parts))] = chance.choice([chance.choice(parts), *junk[:1]])
    return joint.join(parts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trials", [40, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", FILES)
def test_a_mangled_file_gives_data_or_an_error_that_names_it(kind, trials, reading):
    for seed in range(trials):
        try:
            experiments, _ = reading(mangled(FILES[kind][0], random.Random(f"{kind} {seed}")))
        except InputError as fault:
            assert "export.dat: " in str(fault)
        else:
            assert experiments
            assert all(np.isfinite(describe(e).amplitude) for e in series(experiments))


@pytest.fixture
def real(shared):
    return lambda name, **hints: survey([shared / "exports" / name], Hints(**hints))


def assert_contains_measured(experiments, folder):
    table = pd.concat(pd.read_csv(folder / part) for part in ("train.csv", "test.csv"))
    for _, rows in table.groupby("experiment"):
        match = min(experiments, key=lambda e: abs(np.ptp(e.strain) - np.ptp(rows["strain"])))
        expected = rows[["time_s", "strain", "stress_pa"]].to_numpy().T
        assert_allclose([match.time, match.strain, match.stress], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "count", "omega", "measured"),
    [
        ("carbopol_laos_fr.csv", 8, 0.6 * np.pi, "carbopol-four"),
        ("cement_laos_de.csv", 51, 10.0, "cement"),
        ("pdms_laos_en.csv", 12, np.pi, None),
    ],
)
def test_real_amplitude_sweeps(name, count, omega, measured, real, shared, tmp_path):
    experiments = real(f"rheocompass/{name}").experiments
    cycles = [experiment for experiment in series(experiments) if experiment.start == "cycle"]
    assert [c.time.size for c in cycles] == [513] * count
    assert_allclose([c.period for c in cycles], 2 * np.pi / omega, rtol=1e-9)
    if measured:
        assert_contains_measured(cycles, shared / "measured" / measured)
    else:
        assert cycles[0].strain.max() == pytest.approx(0.000201, rel=0.02)
    write_tidy(tmp_path / "tidy.csv", experiments)
    assert_same(survey([tmp_path / "tidy.csv"], Hints()).experiments, experiments)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rheocompass/relaxation_en.csv", [("step strain", 0.03)] * 2),
        ("rheocompass/relaxation_en.xlsx", [("step strain", 0.03)] * 2),
        (
            "rheocompass/cement_startup_de.csv",
            [("steady rate", 40), *[("stepped rate", 0.116)] * 6],
        ),
        ("rheoplus/relaxation.txt", [("step strain", 0.01)] * 6),
        ("trios/creep.txt", [("creep", 500)]),
        ("trios/peak_holds.csv", [("steady rate", 200), ("recovery", 0)] * 2),
        ("trios/stress_growth.xls", [("steady rate", rate) for rate in (1, 10, 100, 1000)]),
        ("plain/micelles.laos", [("oscillation", 3.16)]),
    ],
)
def test_real_protocols(name, expected, real):
    found = [describe(experiment)[:2] for experiment in series(real(name).experiments)]
    assert found == [(kind, pytest.approx(size, rel=0.005)) for kind, size in expected]


@pytest.mark.parametrize(
    "name",
    [
        *("rheocompass/cement_startup_de.csv", "rheoplus/relaxation.txt", "rspace/carbopol.csv"),
        *("rheowin/moduli_only_fr.txt", "trios/peak_holds.csv", "trios/stress_growth.xls"),
    ],
)
def test_a_tidy_copy_of_a_real_export_reads_back_the_same(name, real, tmp_path):
    write_tidy(tmp_path / "tidy.csv", originals := real(name).experiments)
    assert_same(survey([tmp_path / "tidy.csv"], Hints()).experiments, originals)


def test_real_rounded_times_keep_every_row_and_the_last_start_up(real):
    *_, found = tests = real("rheocompass/cement_startup_de.csv").experiments
    assert sum(x.time.size for x in tests) == 2339
    assert [x.previous for x in tests] == [None, *tests[:-1]]
    assert_allclose([x.strain[-1] for x in tests[1:]], 6 * 0.116, rtol=0.05)
    assert_allclose(np.diff(found.strain[-40:]) / np.diff(found.time[-40:]), 0.116, rtol=0.01)
    assert_allclose(np.median(np.diff(found.time[-40:])), 0.1)


def test_real_torque_and_angle(real):
    growth = real("trios/stress_growth.xls").experiments[1]
    expected = 12.1872 * 2.48164, 16243.3 * 544.656e-6
    assert_allclose([growth.strain[0], growth.stress[0]], expected, rtol=1e-5)

    steps, notes = real("trios/carbopol_steps.txt")
    assert len(steps) + sum(note.count(" - ") for note in notes if "skipped" in note) == 22
    assert steps[2].stress[-1] == pytest.approx(4102.12 * 254.337e-6, rel=1e-5)
    assert (steps[2].geometry, steps[2].temperature) == ("cylinder", None)
    assert steps[2].inertia == pytest.approx((44.6465 + 18.8857) * 1e-6 * 4102.12 / 22.2385)

    cycles = [e for e in series(real("rspace/carbopol.csv").experiments) if "Oscillation" in e.name]
    assert [c.control for c in cycles] == ["stress"] * 6
    expected = 10.5238 * 4.829e-5, 23782 * 5.98e-6
    assert_allclose([cycles[0].strain[1], cycles[0].stress[1]], expected, rtol=2e-4)


def test_a_real_sheet_that_is_picked_takes_its_constants_from_the_others(real):
    (x,), _ = real("trios/stress_growth.xls", sheet="Stress growth - 5")
    assert (x.name, x.geometry) == ("Stress growth - 5", "cylinder")
    assert x.strain[0] == pytest.approx(12.1872 * 2.48164, rel=1e-5)


def test_real_step_strains_lose_only_the_rows_that_inertia_swamps(real):
    tests, notes = real("rheoplus/relaxation.txt")
    assert len(notes) == 6 and all("settling" in note for note in notes)
    assert all(x.start == "rest" and x.lead == x.time[0] < 0.2 < x.stress.min() for x in tests)
    assert [x.time.size for x in real("rheocompass/relaxation_en.csv").experiments] == [451, 155]


def test_real_files_that_need_the_user(real):
    with pytest.raises(InputError, match="--given frequency"):
        real("rheocompass/moduli_only_en.csv")
    (sweep,), _ = real("rheocompass/moduli_only_en.csv", frequency=1.0)
    assert_allclose([sweep.strain[0], sweep.storage[0], sweep.loss[0]], [1.47e-4, 0.20122, 0.28817])
    (whole,), _ = real("rheocompass/moduli_only_en.csv", frequency=1.0, flagged="keep")
    assert (sweep.strain.size, whole.strain.size) == (14, 25)
    with pytest.raises(InputError, match=r"no header.*--column"):
        real("plain/hydrogel_no_header.csv")
    (found,), _ = real(
        "plain/hydrogel_no_header.csv",
        columns={"time": 4, "strain": 5, "stress": 6},
        units={"time": "s", "strain": "1", "stress": "Pa"},
    )
    assert describe(found)[:3] == ("oscillation", pytest.approx(1000, 1e-3), pytest.approx(1, 1e-3))


OPTIONS = {
    "rheocompass/moduli_only_en.csv": {"frequency": 1.0},
    "plain/hydrogel_no_header.csv": {
        "columns": {"time": 4, "strain": 5, "stress": 6},
        "units": {"time": "s", "strain": "1", "stress": "Pa"},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("rheocompass/carbopol_laos_fr.csv", "rheocompass/cement_laos_de.csv"),
        *("rheocompass/pdms_laos_en.csv", "rheocompass/cement_startup_de.csv"),
        *("rheocompass/relaxation_en.csv", "rheocompass/relaxation_en.xlsx"),
        *("rheowin/moduli_only_fr.txt", "rheoplus/relaxation.txt"),
        *("trios/creep.txt", "trios/peak_holds.csv"),
        *("trios/carbopol_steps.txt", "trios/stress_growth.xls", "rspace/carbopol.csv"),
        *("plain/micelles.laos", *OPTIONS),
    ],
)
def test_a_real_exports_law_has_the_errors_of_predict_and_relaxes(name, real, x64, tmp_path):
    found = rj.discover(real(name, **OPTIONS.get(name, {})).experiments)
    print(found)
    if name.startswith("rspace"):
        steady = [x for x in found.selection.comparisons if not series([x.experiment])]
        assert len(found.selection.comparisons) == 17
        assert len(steady) == 4 and max(x.error for x in steady) < 0.15
    found.save(tmp_path / "model.json")
    law, covered = rj.load_law(tmp_path / "model.json"), found.selection.covered
    stated = [*found.selection.comparisons, *found.held_out]
    for x, again in zip(stated, rj.predict_all(law, [x.experiment for x in stated]), strict=True):
        assert x.error == pytest.approx(x.experiment.error_of(again), rel=1e-4, nan_ok=True)
    for rate in covered.rate * np.array([0.01, 0.3, 1]):
        for strain in covered.strain * np.array([0.1, 1]):
            flow = hold(rate, strain / rate * np.linspace(0, 1, 40))
            rest = hold(0.0, np.geomspace(1e-6, 1e4, 40) / covered.omega)
            stress = np.abs(rj.simulate(law, rj.Protocol((flow, rest))).stress)
            assert np.all(stress[40:] <= np.minimum.accumulate(stress[40:]) + 0.002 * stress[39])
            assert stress[40] <= 1.002 * stress[39] or found.selection.cautions
