"""Every kind of test, its conditions and its history, in tables that these tests write."""

import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.cli import inputs
from rhinn_jax.readers import Hints, survey, write_tidy
from tests.exports import as_text, as_workbook, rows_of, startup
from tests.test_exports import assert_same

TIME = np.linspace(0.5, 10, 20)
RATES = np.geomspace(0.1, 100, 10)
CREEP = 0.01 * (1 - np.exp(-TIME / 3))
CURVE = [["Shear rate (1/s)", "Stress (Pa)"], *rows_of(RATES, 5 + RATES)]


@pytest.fixture
def read(tmp_path):
    def of(content, name="file.csv", **hints):
        content = as_text(content) if isinstance(content, list) else content
        (path := tmp_path / name).write_bytes(content)
        return survey([path], Hints(**hints))

    return of


def trios(title, header, *columns):
    names, units = zip(*(heading.split("|") for heading in header.split(",")), strict=True)
    return [["[step]"], [title], list(names), list(units), *rows_of(*columns), []]


def interval(number, header, *columns, profile=()):
    points = np.arange(np.broadcast(*columns).size) + 1
    table = trios("", "Meas. Pts.|," + header, points, *columns)[2:]
    return [["Interval:", number], *profile, *table]


@pytest.mark.parametrize("counted_from", [0, CREEP[-1]])
def test_a_recovery_joins_its_load_wherever_its_time_and_strain_are_counted_from(
    counted_from, read
):
    header, recovery = "Step time|s,Stress|Pa,Strain|1", CREEP[-1] * np.exp(-TIME / 3)
    steps = trios("Creep - 1", header, TIME, 10, CREEP)
    steps += trios("Creep - 2", header, TIME, 0, recovery - counted_from)
    (x,), (note,) = read(steps)
    assert "'Creep - 2'" in note and not x.source.guessed
    assert_allclose([x.time, x.strain], [np.r_[TIME, 10 + TIME], np.r_[CREEP, recovery]], 1e-6)


def test_short_steps_in_rate_are_one_record_and_long_ones_follow_each_other(read):
    def steps(size):
        time = np.arange(1.0, size + 1)
        header = "Time|s,Shear Rate|1/s,Shear Stress|Pa"
        parts = (
            interval(n, header, time + size * (n - 1), rate, rate + 1 / time)
            for n, rate in enumerate((5.0, 1.0, 3.0), 1)
        )
        return read([row for part in parts for row in part]).experiments

    (short,), long = steps(5), steps(15)
    assert short.strain[-1] == pytest.approx(5 * (5 + 1 + 3))
    assert [x.previous for x in long] == [None, *long[:2]]


def test_a_step_that_is_first_sampled_later_than_the_last_one_lasted_keeps_its_lead(read):
    header = "Step time|s,Shear rate|1/s,Stress|Pa"
    steps = trios("Peak hold - 1", header, TIME, 10, 50 + 1 / TIME)
    steps += trios("Peak hold - 2", header, 30 * TIME, 1, 20 + 1 / TIME)
    (first, second), _ = read(steps)
    assert (second.previous, second.lead) == (first, 15)


def test_a_flow_curve_may_have_one_point_an_interval(read):
    header = "Time|s,Shear Rate|1/s,Shear Stress|Pa"
    parts = (interval(n, header, [10.0 * n], rate, 5 + rate) for n, rate in enumerate(RATES, 1))
    (curve,), _ = read([row for part in parts for row in part])
    assert_allclose([curve.rate, curve.stress], [RATES, 5 + RATES], 1e-6)


def test_a_profile_states_the_control_and_supplies_the_held_value(read):
    profile = [["Measuring Profile:"], ["Shear Stress", "tau = 0.5 kPa"]]
    (x,), _ = read(interval(1, "Time|s,Strain|1", TIME, 2 * TIME, profile=profile))
    assert (x.control, x.stress[0], x.source.guessed) == ("stress", 500, False)


@pytest.mark.parametrize(
    ("heading", "values", "given", "strain", "stress"),
    [
        ("Stress (Pa)", 3 + TIME, {"rate": 2}, 2 * TIME, 3 + TIME),
        ("Stress (Pa)", 1 / TIME, {"strain": 0.1}, 0.1, 1 / TIME),
        ("Strain (%)", 100 * CREEP, {"stress": 7}, CREEP, 7),
        ("Viscosity (mPa.s)", 1000 * TIME, {"rate": 2}, 2 * TIME, 2 * TIME),
    ],
)
def test_a_held_signal_is_asked_for_and_then_used(heading, values, given, strain, stress, read):
    table, (name,) = [["Time (s)", heading], *rows_of(TIME, values)], given
    with pytest.raises(rj.InputError, match=f"--given .*{name}=VALUE"):
        read(table)
    (x,), _ = read(table, **given)
    assert x.control == ("stress" if name == "stress" else "strain")
    assert_allclose([x.strain, x.stress], np.broadcast_arrays(strain, stress), 1e-6)


def test_a_given_stress_is_not_held_through_a_recovery(read):
    with pytest.raises(rj.InputError, match="not held throughout"):
        read([["Time (s)", "Strain (1)"], *rows_of(TIME, np.sin(TIME / 4))], stress=5)


def test_a_strain_and_a_rate_that_disagree_are_named(read):
    header = ["Time (s)", "Strain (1)", "Rate (1/s)", "Stress (Pa)"]
    (note,) = read([header, *rows_of(TIME, 200 * TIME, 2, np.sqrt(TIME))]).notes
    assert "100 times as fast" in note


def test_a_table_of_time_rate_and_stress_can_be_declared_either_kind(read):
    rates = np.geomspace(1, 50, TIME.size)
    table = [["Time (s)", *CURVE[0]], *rows_of(10 * TIME, rates, 5 + rates)]
    assert isinstance(read(table).experiments[0], rj.FlowCurve)
    assert isinstance(read(table, kind="series").experiments[0], rj.Experiment)


def test_points_that_the_instrument_flags_are_dropped_aloud(read):
    points = [f"{n} (invalid)" if n == 3 else n for n in range(1, 11)]
    rows = [["Point No.", *CURVE[0], "Status"]]
    rows += [
        [n, *row, "M+" if n == 10 else "Dy_auto"] for n, row in zip(points, CURVE[1:], strict=True)
    ]
    (curve,), (invalid, beyond) = read(rows)
    assert_allclose(curve.rate, np.delete(RATES, [2, 9]), 1e-6)
    assert "invalid (first: line 4)" in invalid and "'M+'" in beyond
    assert read(rows, flagged="keep").experiments[0].rate.size == 9


def test_moduli_follow_from_their_magnitude_and_phase(read):
    (x,), _ = read([["ω (rad/s)", "|G*| (kPa)", "δ (°)"], *rows_of(RATES, 2, 30)])
    assert_allclose([x.storage[0], x.loss[0]], [1000 * np.sqrt(3), 1000])


def test_sweeps_at_several_temperatures_are_told_apart_and_a_time_sweep_is_no_sweep(read):
    header = ["ω (rad/s)", "G' (Pa)", "G'' (Pa)", "T (K)"]
    rows = [row for kelvin in (293.15, 313.15) for row in rows_of(RATES, RATES, 3, kelvin)]
    tests, _ = read([header, *rows])
    assert [x.name for x in tests] == ["file at 20 °C", "file at 40 °C"]
    (ramp,), _ = read([header, *rows_of(1, TIME, 3, 280 + TIME)])
    assert ramp.temperature_ramp == pytest.approx((7.35, 16.85))
    with pytest.raises(rj.InputError, match="it is a temperature ramp"):
        read([["Temperature (°C)", "Viscosity (Pa.s)"], *rows_of(5 * TIME, 1 / TIME)])
    with pytest.raises(rj.InputError, match="time sweep"):
        read([["t (s)", *header[:3], "Stress (Pa)"], *rows_of(TIME, 1, TIME, 3, 2)])


@pytest.mark.parametrize(
    ("geometry", "normal", "kind", "is_n1"),
    [
        ("40mm 2° cone plate", RATES**2, "cone", True),
        ("40mm 2° cone plate", np.sin(RATES), "cone", False),
        ("25mm parallel plate", RATES**2, "plate", False),
    ],
)
def test_a_normal_stress_is_n1_under_a_cone_if_it_is_more_than_noise(
    geometry, normal, kind, is_n1, read
):
    header = "Shear rate|1/s,Stress|Pa,Normal stress|Pa,Temperature|°C"
    sweep = trios("Flow sweep - 1", header, RATES, 5 + RATES, normal, 25)[1:]
    book = {"Details": [["Geometry name", geometry]], "Flow sweep - 1": sweep}
    (x,), _ = read(as_workbook(book))
    assert (x.geometry, x.temperature[0], "n1" in x.measured) == (kind, 25, is_n1)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.shear", "gdot=0.5;T=160;", {"strain": 0.5 * TIME, "stress": CREEP, "flow": "shear"}),
        ("a.uext", "gdot=2;T=160\t", {"strain": 2 * TIME, "stress": CREEP, "flow": "uniaxial"}),
        ("a.uext", "gdot=2;T=160\nt eta\ns Pa.s", {"stress": 2 * CREEP, "start": "rest"}),
        ("a.creep", "stress=10;T=160;", {"strain": CREEP, "stress": 10, "control": "stress"}),
        ("a.tts", "T=160;Mw=13.5;chem=PI;", {"omega": TIME, "storage": CREEP, "loss": -TIME}),
        ("a.OSC", "T=160\nFreq\tG'\tG\"\nHz\tkPa\tPa", {"omega": 2 * np.pi * TIME, "loss": -TIME}),
    ],
)
def test_reptates_files(name, text, expected, read):
    content = f"{text}\n".encode() + as_text(rows_of(TIME, CREEP, -TIME), "  ")
    (x,), notes = read(content, name)
    assert x.temperature[0] == 160 and not notes
    for label, value in expected.items():
        found = getattr(x, label)
        assert found == value if isinstance(value, str) else np.allclose(found, value)


def test_a_bad_sheet_is_skipped_and_a_sheet_can_be_picked(read):
    broken = [["Time (s)", "Strain (1)", "Stress (Pa)"], *rows_of(TIME[::-1], TIME, TIME)]
    commas = [CURVE[0], ["1,000", "2,000"]]
    book = as_workbook({"low": CURVE, "broken": broken, "mark": commas, "high": CURVE})
    tests, notes = read(book)
    assert [x.name for x in tests] == ["low", "high"]
    assert "'broken': time runs backwards" in notes[0] and "'mark': line 2" in notes[1]
    for sheet in ("HIGH", "h*", 4):
        (curve,), notes = read(book, sheet=sheet)
        assert curve.swept.size == 10 and not notes
    with pytest.raises(rj.InputError, match=r"no sheet 'x'. Use one of: 'low'"):
        read(book, sheet="x")


def test_a_step_with_no_table_is_named(read):
    sweep = trios("Flow sweep - 2", "Shear rate|1/s,Stress|Pa", RATES, 5 + RATES)
    notes = read([["[step]"], ["Soak - 1"], *sweep, ["[step]"], ["End - 3"]]).notes
    assert "skipped 'Soak - 1', 'End - 3'" in notes[-1]


def test_json_is_named_as_a_format_that_is_not_read(read):
    with pytest.raises(rj.InputError, match=r"JSON.*not read. Export"):
        read(b'{\n "Results": {"Rows": [1, 2, 3]}}')


def test_a_last_number_that_is_cut_short_is_left_out_aloud(read):
    time, strain, stress = startup(5.0)
    content = as_text([["time_s", "strain", "stress_pa"], *rows_of(time, strain, stress)])
    (whole,), notes = read(content[:-1])
    assert whole.time.size == 40 and not notes
    (cut,), notes = read(content[:-9])
    assert cut.time.size == 39 and "'49', which looks cut short" in notes[0]
    assert "fewer digits" in read(content[:-5]).notes[0]


def as_xls(rows, number_format):
    """The least of a BIFF8 workbook in a compound file, with one format for all its numbers."""

    def record(code, body=b""):
        return struct.pack("<HH", code, len(body)) + body

    def cell(row, column, value):
        place = struct.pack("<HHH", row, column, 0)
        if isinstance(value, str):
            return record(0x204, place + struct.pack("<HB", len(value), 0) + value.encode())
        return record(0x203, place + struct.pack("<d", value))

    head = record(0x809, struct.pack("<HH12x", 0x600, 5))
    head += record(0xE0, struct.pack("<HH16x", 0, number_format))
    book = head + record(0x85, struct.pack("<IHBB", len(head) + 17, 0, 1, 0) + b"A") + record(0xA)
    book += record(0x809, struct.pack("<HH12x", 0x600, 16))
    book += b"".join(cell(i, j, x) for i, row in enumerate(rows) for j, x in enumerate(row))
    end, free = -2, -1
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10i", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    chains = struct.pack("<10i", -3, end, *range(3, 10), end)
    entries = b"".join(
        name.encode("utf-16-le").ljust(64, b"\0")
        + struct.pack("<HBB3i36xiQ", 2 * len(name) + 2, kind, 1, free, free, child, start, size)
        for name, kind, child, start, size in (
            ("Root Entry", 5, 1, end, 0),
            ("Workbook", 2, free, 2, 4096),
        )
    )
    sectors = [header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), entries.ljust(512, b"\0")]
    return b"".join([*sectors, (book + record(0xA)).ljust(4096, b"\0")])


def test_cells_that_an_xls_file_may_show_as_per_cent_are_asked_about(read):
    rows = [["Time (s)", "Strain (%)", "Stress (Pa)"], *rows_of(TIME, TIME, CREEP)]
    assert_allclose(read(as_xls(rows, 0)).experiments[0].strain, TIME / 100)
    with pytest.raises(rj.InputError, match=r"formatted as %.*--unit strain=1"):
        read(as_xls(rows, 10))
    assert_allclose(read(as_xls(rows, 10), units={"strain": "1"}).experiments[0].strain, TIME)


def test_mixed_kinds_keep_their_conditions_and_may_have_a_row_of_units(read, tmp_path):
    tests = [
        rj.Experiment(*startup(0.5), name="a", temperature=25, geometry="plate", inertia=0.01),
        rj.FlowCurve(RATES, 5 + RATES, n1=RATES**2, name="b", geometry="cone"),
        rj.Moduli(RATES, RATES, 2 * RATES, name="c", temperature=-35 + RATES / 100),
    ]
    write_tidy(path := tmp_path / "tidy.csv", tests)
    header, *rows = path.read_text().splitlines(keepends=True)
    assert header.endswith("n1_pa,storage_pa,loss_pa,temperature_c,geometry,inertia_pa_s2\n")
    for units in ("", ",s,rad/s,-,1/s,Pa,Pa,Pa,Pa,°C,,\n", ",s,rad/s,,1/s,Pa,Pa,Pa,Pa,,,\n"):
        assert_same(read("".join([header, units, *rows]).encode()).experiments, tests)


def test_moduli_and_a_flow_curve_under_one_name_are_two_tests(read):
    cells = [[x, "", "", 1, 2] for x in RATES] + [["", x, 5, "", ""] for x in RATES]
    tests, notes = read([["omega", "rate", "stress_pa", "storage_pa", "loss_pa"], *cells])
    assert [(x.kind, x.swept.size) for x in tests] == [("frequency sweep", 10), ("flow curve", 10)]
    assert not notes


@pytest.mark.parametrize("rows", [CURVE[1:], [["Shear rate", "Stress"], *CURVE[1:]]])
def test_the_options_that_a_refusal_names_are_enough(rows, read, tmp_path):
    with pytest.raises(rj.InputError) as refusal:
        read(rows)
    columns, units = (re.findall(rf"--{x} (\S+\w)", str(refusal.value)) for x in ("column", "unit"))
    (curve,), _ = inputs.load([tmp_path / "file.csv"], columns, units)
    assert_allclose(curve.measured["stress"], 5 + RATES)


@pytest.mark.parametrize("control", ["strain", "stress"])
@pytest.mark.parametrize("shape", ["tones", "triangle", "steps"])
def test_the_simpler_signal_is_taken_for_the_imposed_one(shape, control, read):
    time = np.linspace(0, 60, 600)
    imposed = {
        "tones": np.sin(time) + np.sin(2.3 * time),
        "triangle": np.arcsin(np.sin(time / 2)),
        "steps": 1 + time // 15,
    }[shape]
    response = np.convolve(imposed + imposed**3, np.exp(-time / 5))[: time.size] / 100
    signals = (imposed, response) if control == "strain" else (response, imposed)
    (x,), _ = read([["Time (s)", "Strain (1)", "Stress (Pa)"], *rows_of(time, *signals)])
    assert x.control == control


def test_a_guess_is_shown_as_one(tmp_path, capsys):
    table = [["Time (s)", "Strain (1)", "Stress (Pa)"], *rows_of(TIME, CREEP, 10)]
    (path := tmp_path / "creep.csv").write_bytes(as_text(table))
    inputs.load([path])
    assert (
        "Guessed from the signals' shapes: the stress was imposed in 1" in capsys.readouterr().err
    )
    inputs.load([path], given=["control=stress"])
    assert not capsys.readouterr().err
