"""Simulated measurements of a Maxwell fluid, laid out as each program writes its files."""

import io

import numpy as np
import openpyxl

MODULUS, RELAXATION_TIME = 200.0, 0.5
STRESS_CONSTANT, STRAIN_CONSTANT = 25_000.0, 12.5
OMEGA = 2.0
STORAGE = LOSS = MODULUS / 2  # as ωτ = 1


def cycle(amplitude, points=65, cycles=1):
    time = np.linspace(0, cycles * 2 * np.pi / OMEGA, points)
    sine, cosine = np.sin(OMEGA * time), np.cos(OMEGA * time)
    return time, amplitude * sine, amplitude * (STORAGE * sine + LOSS * cosine)


def startup(rate, points=40):
    time = np.linspace(0, 3.9, points)
    return time, rate * time, MODULUS * RELAXATION_TIME * rate * -np.expm1(-time / RELAXATION_TIME)


def rows_of(*columns):
    return [list(row) for row in zip(*np.broadcast_arrays(*columns), strict=True)]


def as_text(rows, separator=",", decimal=".", encoding="utf-8", newline="\n"):
    def cell(value):
        if isinstance(value, str):
            return f'"{value}"' if separator in value else value
        text = f"{value:.9g}".replace(".", decimal)
        return f'"{text}"' if separator in text else text

    return "".join(separator.join(map(cell, row)) + newline for row in rows).encode(encoding)


def as_workbook(sheets):
    book = openpyxl.Workbook()
    book.remove(book["Sheet"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def tidy():
    rows = [["experiment", "time_s", "strain", "stress_pa"]]
    for name, signals in {"cycle": cycle(15.0), "startup": startup(0.5)}.items():
        rows += [[name, *row] for row in rows_of(*signals)]
    return rows


RHEOCOMPASS_WORDS = {
    "en": "Result:|Interval and data points:|Interval data:|Point No.|Time|Shear Strain|"
    "Shear Stress|Frequency|Storage Modulus|Waveform",
    "de": "Ergebnis:|Abschnitt und Datenpunkte:|Abschnittsdaten:|Punkt Nr.|Zeit|Scherdeformation|"
    "Schubspannung|Kreisfrequenz|Speichermodul|Wellenform",
    "fr": "Résultat:|Intervalle et points de données:|Interval données:|Point No.|Temps|"
    "Déformation de Cisaillement|Contrainte de Cisaillement|Fréquence|Module de Stockage|"
    "Sinusoïdes",
}


def rheocompass(language="en", marked=True):
    """A start-up, then two waveforms with no time of their own."""
    result, interval, data, point, time, strain, stress, frequency, storage, waveform = (
        RHEOCOMPASS_WORDS[language].split("|")
    )
    unit, value = ("[rad/s]", OMEGA) if language == "de" else ("[Hz]", OMEGA / (2 * np.pi))
    header = [
        [data, point, time, strain, stress, frequency, storage, strain, stress],
        [""] * 7 + [waveform * marked] * 2,
        ["", "", "[s]", "[%]", "[Pa]", unit, "[Pa]", "[1]", "[kPa]"],
    ]
    rows = [[result, "LAOS"], [], [interval, 1, 40], *header]
    for number, (t, x, y) in enumerate(rows_of(*startup(0.5)), 1):
        rows.append(["", number, t, 100 * x, y, "", "", "", ""])
    rows += [[], [interval, 2, 2], *header]
    for number, amplitude in enumerate((0.1, 2.0), 1):
        summary = ["", number, 20 * number, 100 * amplitude, 141 * amplitude, value, STORAGE]
        for _, x, y in rows_of(*cycle(amplitude)):
            rows.append([*summary, x, y / 1000])
            summary = [""] * 7
    return rows


def rheoplus():
    rows = [["Datenreihen-Informationen"], ["Name:", "", "", "Gel 1"], ["Probe:", "", "", "Gel"]]
    for number, rate in enumerate((0.5, 30.0), 1):
        rows += [[], ["Abschnitt:", "", "", number], ["Anzahl Messpunkte:", "", "", 40], []]
        rows += [["Messprofil:"], ["  Scherrate", "", "", f"d(gamma)/dt = {rate} 1/s"], []]
        rows += [["Messpkt.", "Zeit", "Scherrate", "Schubspannung", "Speichermodul", "Status"]]
        rows += [["", "[s]", "[1/s]", "[Pa]", "[Pa]", "[]"]]
        time, _, stress = startup(rate)
        rows += [[*r, "******", "Dy_auto"] for r in rows_of(np.arange(1, 41), time, rate, stress)]
    return rows


def trios_steps():
    time, strain, stress = cycle(2.0, 129, cycles=2)
    growth_time, growth_strain, growth_stress = startup(0.5)
    rates = np.geomspace(0.1, 100, 16)
    return {
        "Amplitude sweep - 1": [
            ["Storage modulus", "Step time", "Stress", "Shear rate", "Strain ratio"],
            ["Pa", "s", "Pa", "1/s", ""],
            *rows_of(STORAGE, np.arange(15.0), np.sin(np.arange(15)), 1e-4, 0.99),
        ],
        "Sine Strain - 2": [
            ["Step time", "Stress (step)", "Stress", "Normal stress", "Strain", "Torque"],
            ["min", "MPa", "MPa", "MPa", "%", "µN.m"],
            *rows_of(time / 60, 0, stress / 1e6, 1, 100 * strain, 1e6 * stress / STRESS_CONSTANT),
        ],
        "Flow sweep - 3": [
            ["Stress", "Shear rate", "Step time", "Strain constant"],
            ["Pa", "1/s", "s", "1/rad"],
            *rows_of(100 * rates, rates, 10.0 * np.arange(16), STRAIN_CONSTANT),
        ],
        "Stress growth - 4": [
            ["Torque", "Displacement", "Step time"],
            ["µN.m", "rad", "s"],
            *rows_of(
                1e6 * growth_stress / STRESS_CONSTANT, growth_strain / STRAIN_CONSTANT, growth_time
            ),
        ],
    }


def trios(lims=False):
    rows = [["Filename", "gel"], ["[Geometry Extended Parameters]"]]
    rows += [["Stress constant", "25000 Pa/N.m"], ["Strain constant", "12.5 1/rad"]]
    for title, (header, units, *data) in trios_steps().items():
        if lims:
            rows += [["[Step]"], ["Step name", title], ["Number of points", len(data)]]
            rows += [["Variables", *header], ["Units", *units], *(["Data point", *r] for r in data)]
        else:
            rows += [["[step]"], [title], header, units, *data, []]
    return rows


def trios_workbook():
    steps = {title: [[title], *rows] for title, rows in trios_steps().items()}
    return {"Details": [["Filename", "gel"]]} | steps


def rspace():
    header = (
        "Action Name;Time (action)(s);Shear stress(Pa);Shear strain(%);Frequency(Hz);"
        "Shear modulus (elastic component)(Pa);Torque(N m);Angular displacement(rad)"
    )
    rows = [header.split(";")]
    for t, x, y in rows_of(*startup(0.5)):
        rows.append(["Shear", t, y, 100 * x, "", "", y / STRESS_CONSTANT, x / STRAIN_CONSTANT])
    for t, x, y in rows_of(*cycle(2.0, 129, cycles=2)):
        rows.append(["Oscillation", t, "", "", "", "", y / STRESS_CONSTANT, x / STRAIN_CONSTANT])
    return rows + [["Oscillation", t, "", "", 0.3183, STORAGE, 0.0113, 0.16] for t in (3.1, 6.2)]


def rheowin(header=("", "t in s", "t_seg in s", "GP in 1/s", "Tau in Pa", "T in °C", "")):
    rows = [["Thermo RheoWin  1/2/2024 / 1:03 PM"], [], list(header)]
    for segment, rate in enumerate((0.5, 30.0), 1):
        for point, (t, _, y) in enumerate(rows_of(*startup(rate)), 1):
            rows.append([f"{segment}|{point}", t + 10 * segment, t, rate, y, 20, ""])
    return rows
