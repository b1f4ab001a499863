"""Plain tables: as people save them, as they get them wrong, and in memory."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rhinn_jax.data import Experiment
from rhinn_jax.errors import InputError
from rhinn_jax.readers import ReadingWarning, read, sheets, write_tidy
from tests.exports import OMEGA, as_text, as_workbook, cycle, rows_of, startup, tidy

pytestmark = pytest.mark.filterwarnings("error")

HEADER, *ROWS = TIDY = tidy()
SIGNALS = TIME, STRAIN, STRESS = cycle(15.0)
PLAIN = [HEADER[1:], *rows_of(*SIGNALS)]


@pytest.fixture
def read_bytes(tmp_path):
    def of(content, **hints):
        (path := tmp_path / "table.csv").write_bytes(content)
        return read(path, **hints)

    return of


def assert_is(experiment, signals):
    assert_allclose([experiment.time, experiment.strain, experiment.stress], signals, 1e-6, 1e-6)


def with_cell(row, column, text):
    rows = [list(row) for row in TIDY]
    rows[row][column] = text
    return as_text(rows)


def with_thousands(marks):
    rows = [
        [name, *(f"{x:,.7f}".translate(str.maketrans(",.", marks)) for x in row)]
        for name, *row in ROWS
    ]
    return as_text([HEADER, *rows], ";")


VARIANTS = {
    "semicolons and decimal commas": as_text(TIDY, ";", ","),
    "quoted decimal commas": as_text(TIDY, ",", ","),
    "UTF-16 and tabs": as_text(TIDY, "\t", ".", "utf-16", "\r\n"),
    "byte-order mark": as_text(TIDY, encoding="utf-8-sig"),
    "old Mac line ends": as_text(TIDY, newline="\r"),
    "spaces": as_text(TIDY, "   "),
    "spaces and decimal commas": as_text(TIDY, " ", ","),
    "a space after each comma": as_text(TIDY, ", "),
    "title": as_text([["Stress, strain; and time"], ["Gap", 1, 0.5], [], *TIDY]),
    "empty rows": as_text([row for line in TIDY for row in (line, ["", "", "", ""], [])]),
    "capitals": as_text([[cell.upper() for cell in HEADER], *ROWS]),
    "other order": as_text([row[::-1] for row in TIDY]),
    "index column": as_text([[i or "", *row] for i, row in enumerate(TIDY)]),
    "name given once": as_text([HEADER, *(["" if r[1] else r[0], *r[1:]] for r in ROWS)]),
    "repeated header": as_text([*TIDY[:30], HEADER, *TIDY[30:]]),
    "interleaved": as_text([HEADER, *sorted(ROWS, key=lambda row: row[1])]),
    "typographic minus": as_text(TIDY).replace(b"-", "−".encode()),
    "1,234.5": with_thousands(",."),
    "1.234,5": with_thousands(".,"),
    "1 234,5": with_thousands("\u202f,"),
    "1’234.5": with_thousands("’."),
    "workbook": as_workbook({"Data": [["Title"], [], *TIDY]}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tidy_table_reads_the_same_however_it_is_saved(variant, read_bytes):
    first, second = read_bytes(VARIANTS[variant])
    assert (first.name, second.name) == ("cycle", "startup")
    assert_is(first, SIGNALS)
    assert_is(second, startup(0.5))


@pytest.mark.parametrize(
    ("header", "per_si"),
    [
        ("Time (s),Strain (%),Stress (Pa)", (1, 100, 1)),
        ("t in ms,γ in %,τ in kPa", (1000, 100, 1e-3)),
        ("Zeit / min,Deformation / 1,Schubspannung / MPa", (1 / 60, 1, 1e-6)),
        ("Temps [s],Déformation [-],Contrainte [mPa]", (1, 1, 1e3)),
        ("Time t [s],% strain,Shear stress τ [Pa]", (1, 100, 1)),
        ("time.s,γ(t) [1],Measured stress (Pa)", (1, 1, 1)),
        ("time_ms,strain_pct,stress_kpa", (1000, 100, 1e-3)),
        ("TimeSec,Strain%,ShearStress_Pa", (1, 100, 1)),
        ("Time,Strain,Stress\n[s],[%],[dyn/cm²]", (1, 100, 10)),
        ("time_s,strain,stress_pa\ns,%,Pa", (1, 100, 1)),
        ("Time,Strain,Stress\ns,1,Pa", (1, 1, 1)),
        ("# Time (s) Shear strain (%) Shear stress (Pa)", (1, 100, 1)),
    ],
)
def test_units_come_from_the_file_column_by_column(header, per_si, read_bytes):
    rows = rows_of(*(np.array(SIGNALS) * np.c_[list(per_si)]))
    assert_is(*read_bytes(f"{header}\n".encode() + as_text(rows)), SIGNALS)


@pytest.mark.parametrize(
    "header",
    [
        "Time (s),Strain,Stress (Pa)",
        "time_s,gamma,stress_pa",
        "Time,Strain,Stress\ns,,Pa",
        "time_s,strain (furlongs),stress_pa",
    ],
)
def test_per_cent_is_never_guessed(header, read_bytes):
    content = f"{header}\n".encode() + as_text(PLAIN[1:])
    with pytest.raises(InputError, match=r"table.csv: column 2.*--unit strain=1 \(or %\)"):
        read_bytes(content)
    assert_is(*read_bytes(content, units={"strain": "%"}), [TIME, STRAIN / 100, STRESS])


def test_a_first_row_of_ones_is_not_taken_for_units(read_bytes):
    (found,) = read_bytes(b"time_s,strain,stress_pa\n-1,1.,.1\n" + as_text(PLAIN[1:]))
    assert (found.time[0], found.strain[0], found.stress[0]) == (-1, 1, 0.1)


def test_per_cent_signs_in_the_cells_are_a_unit(read_bytes):
    rows = [[t, f"{100 * x}%", y] for t, x, y in PLAIN[1:]]
    assert_is(*read_bytes(as_text([PLAIN[0], *rows])), SIGNALS)


def test_cells_that_a_workbook_may_show_as_per_cent_are_asked_about(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Time (s)", "Strain (%)", "Stress (Pa)"], *PLAIN[1:]]:
        book["Sheet"].append(row)
    for cell in book["Sheet"]["B"]:
        cell.number_format = "0.00%"
    book.save(path := tmp_path / "shown.xlsx")
    with pytest.raises(InputError, match=r"formatted as %.*--unit strain=1"):
        read(path)
    assert_is(*read(path, units={"strain": "1"}), SIGNALS)


def test_a_unit_in_the_file_outranks_the_option_and_says_so(read_bytes):
    with pytest.warns(ReadingWarning, match="ms was not applied"):
        assert_is(*read_bytes(as_text(PLAIN), units={"time": "ms"}), SIGNALS)


def test_a_time_without_a_unit_needs_an_option_or_a_frequency_that_confirms_it(read_bytes):
    table = as_text([["time", "strain (-)", "stress (Pa)"], *PLAIN[1:]])
    assert_is(*read_bytes(b"omega=2\n" + table), SIGNALS)
    for title in (b"", b"omega=120\n"):
        with pytest.raises(InputError, match="--unit time=s"):
            read_bytes(title + table)


def test_columns_can_be_named_or_counted(read_bytes):
    units = {"time": "s", "strain": "1"}
    content = as_text([["Uhr", "x", "Kraft (kPa)"], *rows_of(TIME, STRAIN, STRESS / 1000)])
    columns = {"time": "uhr", "strain": 2, "stress": "Kraft"}
    assert_is(*read_bytes(content, columns=columns, units=units), SIGNALS)
    with pytest.raises(InputError, match="no column 'run'"):
        read_bytes(content, columns=columns | {"experiment": "run"}, units=units)


def test_two_candidates_for_a_quantity_are_not_chosen_between(read_bytes):
    content = as_text([[*PLAIN[0], "Stress (kPa)"], *rows_of(*SIGNALS, STRESS)])
    with pytest.raises(InputError, match="--column stress=3"):
        read_bytes(content)
    assert_is(*read_bytes(content, columns={"stress": 4}), [TIME, STRAIN, 1000 * STRESS])


def test_a_comma_that_could_be_either_mark_is_asked_about(read_bytes):
    rows = [[i, i, f"1,{i:03}"] for i in range(20)]
    with pytest.raises(InputError, match=r"line 2 has '1,000'.*--given decimal=comma"):
        read_bytes(content := as_text([PLAIN[0], *rows], ";"))
    assert read_bytes(content, decimal="comma")[0].stress[5] == 1.005
    assert read_bytes(content, decimal="point")[0].stress[5] == 1005


def test_strain_follows_from_the_rate(read_bytes):
    time, strain, stress = cycle(1.0, 2001)
    rows = rows_of(time, OMEGA * np.cos(OMEGA * time), stress)
    (found,) = read_bytes(as_text([["time_s", "rate", "stress_pa"], *rows]))
    assert_is(found, [time, strain, stress])


@pytest.mark.parametrize(("cycles", "closed"), [(1, True), (1, False), (3, True)])
def test_time_follows_from_the_frequency(cycles, closed, read_bytes):
    signals = np.array(cycle(1.0, 100 * cycles + 1, cycles))[:, : None if closed else -1]
    content = as_text([["Strain [1]", "Stress [Pa]"], *rows_of(*signals[1:])])
    assert_is(*read_bytes(content, frequency=OMEGA / (2 * np.pi)), signals)


def test_rounded_times_are_spread_out(read_bytes):
    time, strain, stress = cycle(1.0, 200)
    with pytest.warns(ReadingWarning, match="through rounding"):
        (found,) = read_bytes(as_text([PLAIN[0], *rows_of(time.round(1), strain, stress)]))
    assert_allclose(found.time, time, atol=0.003)


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "******", "-", "inf"])
def test_dropped_rows_are_counted_aloud(cell, read_bytes):
    with pytest.warns(ReadingWarning, match=r"'cycle', dropped 1 of 65 rows.*line 8"):
        first, _ = read_bytes(with_cell(7, 3, cell))
    assert_is(first, np.delete(SIGNALS, 6, axis=1))


@pytest.mark.parametrize("position", [1, 9, len(TIDY)])
def test_a_line_of_text_among_the_rows_is_counted_aloud(position, read_bytes):
    with pytest.warns(ReadingWarning, match=rf"dropped 1 of 106 rows.*line {position + 1}\)"):
        read_bytes(as_text([*TIDY[:position], ["cycle", "x", "y", "z"], *TIDY[position:]]))


MISTAKES = {
    "no stress column.*--column stress": as_text([row[:3] for row in TIDY]),
    "no strain column": as_text([[*row[:2], row[3]] for row in TIDY]),
    "no time column": as_text([[row[0], *row[2:]] for row in TIDY]),
    "line 8 has '12..3' in column 4": with_cell(7, 3, "12..3"),
    "line 2 has 'oops' in column 2": with_cell(1, 1, "oops"),
    "line 8 has '1,5'": with_cell(7, 2, "1,5"),
    "'cycle', time runs backwards at line 8": with_cell(7, 1, 0.01),
    "time repeats": as_text([PLAIN[0], *rows_of(np.repeat(TIME, 2)[:65], STRAIN, STRESS)]),
    r"'startup', it has too few points \(5\)": as_text(TIDY[:71]),
    "strain is constant": as_text([PLAIN[0], *rows_of(TIME, 0.3, STRESS)]),
    "stress is all zero": as_text([PLAIN[0], *rows_of(TIME, STRAIN, 0)]),
    "could both be the time": as_text([["time_s", *PLAIN[0]], *rows_of(2 * TIME, *SIGNALS)]),
    "it is empty": b"",
    "no table of numbers": as_text([HEADER]),
    "no header": as_text(PLAIN[1:]),
    "cells, but the header has 4": as_text(TIDY).replace(b".", b","),
    "line 8 cannot be split": with_cell(7, 0, '"cycle'),
    "no measurement": with_cell(7, 3, 1e300),
    "control is 'both'": as_text([[*HEADER, "control"], *([*row, "both"] for row in ROWS)]),
    "unknown unit 'MPA'": as_text([["time_s", "strain [1]", "STRESS (MPA)"], *PLAIN[1:]]),
    "not a workbook, nor": bytes(range(256)),
    "cannot be opened as a workbook": VARIANTS["workbook"][:-100],
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_with_its_file(cause, read_bytes):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}"):
        read_bytes(MISTAKES[cause])


def test_files_past_the_limits_are_refused(tmp_path, read_bytes):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(sheets.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit is 250,000,000"):
        read(tmp_path / "huge.csv")
    with pytest.raises(InputError, match="limit is 3,000,000"):
        read_bytes(b"1\n" * (sheets.MAX_LINES + 1))


def test_a_prediction_needs_only_the_imposed_signal(read_bytes):
    (found,) = read_bytes(as_text([row[:2] for row in PLAIN]), both_signals=False)
    assert found.has("strain") and not found.has("stress")
    stress_only = as_text([row[::2] for row in PLAIN])
    (found,) = read_bytes(stress_only, both_signals=False, control="stress")
    assert_allclose(found.imposed, STRESS, rtol=1e-8)
    with pytest.raises(InputError, match="no strain column"):
        read_bytes(stress_only, both_signals=False)


def test_the_simpler_signal_is_the_imposed_one_except_in_a_tidy_table(read_bytes):
    time, sine, _ = cycle(1.0, 129, 2)
    header = ["Time (s)", "Strain (-)", "Stress (Pa)"]

    def control(header, strain, stress):
        return read_bytes(as_text([header, *rows_of(time, strain, stress)]))[0].control

    assert control(header, sine, sine + 0.2 * sine**3) == "strain"
    assert control(header, sine + 0.2 * sine**3, sine) == "stress"
    assert control(header, np.sqrt(time), 50.0) == "stress"
    assert control(header, time, 50.0) == "strain"
    assert control(PLAIN[0], sine + 0.2 * sine**3, sine) == "strain"


def test_experiments_in_files_sheets_and_neighbouring_columns(tmp_path):
    (tmp_path / "run10.csv").write_bytes(as_text(PLAIN))
    (tmp_path / "run2.xlsx").write_bytes(as_workbook({"low": PLAIN, "high": PLAIN}))
    pairs = [row + (row if i < 40 else [""] * 3) for i, row in enumerate(PLAIN)]
    (tmp_path / "wide.csv").write_bytes(as_text(pairs))
    (tmp_path / "notes.txt").write_text("The sample slipped.")
    with pytest.warns(ReadingWarning, match="notes.txt: skipped"):
        found = read(tmp_path)
    sizes = {"low": 65, "high": 65, "run10": 65, "block 1": 65, "block 2": 39}
    assert [(e.name, e.time.size) for e in found] == list(sizes.items())


def test_equal_names_are_told_apart(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_bytes(as_text(TIDY[:66]))
    names = [e.name for e in read(tmp_path, tmp_path / "a.csv")]
    assert names == ["a/cycle", "b/cycle", "a/cycle (2)"]


@pytest.mark.parametrize("name", ["=1+1", "-5 °C", "NA", "007", 'a, "b"; c', "# 1", "run:"])
def test_any_name_survives_a_tidy_table(name, tmp_path):
    write_tidy(tmp_path / "tidy.csv", [Experiment(*SIGNALS, name=name, control="stress")])
    (found,) = read(tmp_path / "tidy.csv")
    assert (found.name, found.control, found.time.size) == (name, "stress", 65)


@pytest.mark.parametrize(
    "source",
    [
        SIGNALS,
        np.column_stack(SIGNALS),
        [pd.DataFrame(PLAIN[1:], columns=PLAIN[0])],
        {"time": TIME, "strain": STRAIN, "stress": list(STRESS)},
        pd.DataFrame(ROWS[:65], columns=HEADER),
        pd.DataFrame({"Strain (%)": 100 * STRAIN, "stress": STRESS}, pd.Index(TIME, name="time")),
    ],
)
def test_tables_and_arrays_in_memory(source):
    assert_is(*read(source), SIGNALS)


def test_mistakes_in_memory():
    with pytest.warns(ReadingWarning, match="dropped 1 of 65"):
        read((TIME, STRAIN, np.r_[np.nan, STRESS[1:]]))
    with pytest.raises(InputError, match="differ in length"):
        read((TIME, STRAIN, STRESS[1:]))
    with pytest.raises(InputError, match="not a path"):
        read(42)
