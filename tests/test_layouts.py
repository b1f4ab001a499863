"""Simulated files in the layouts of other laboratories' exports, each with its right reading."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.data import require_trainable
from rhinn_jax.readers import Hints, survey, write_tidy
from tests.test_exports import assert_same

FOLDER = Path(__file__).parent / "layouts"
CONSTANTS = {"hash_units.laos": {"stress_constant": 1e4, "strain_constant": 8.0}}


def creep(load, points):
    return "creep", "stress", load, points


def hold(rate, points):
    return "steady rate", "strain", rate, points


def cycles(points, *amplitudes):
    return [("oscillation", "strain", amplitude, points) for amplitude in amplitudes]


REST = "rest", "stress", 0, 29
READINGS = {
    "rheoplus_creep.txt": [creep(0.1, 100)],
    "creep_recovery.csv": [creep(load, 80) for load in (10, 30, 100)],
    "repeated_creep.txt": [creep(0.1, 60)],
    "rheowin_merged_segments.csv": [REST, hold(10, 15)],
    "rheowin_segindex.csv": [REST, hold(300, 40), ("frequency sweep", None, 63.91, 20)],
    "recovery_residual_stress.csv": [creep(10, 80)],
    "creep_viscous.creep": [creep(10, 120)],
    "trios_stress_ramp.txt": [("other", "stress", 1800, 180)],
    "three_tone_stress.csv": [("other", "stress", 0.2777, 600)],
    "noisy_strain_sweep.csv": cycles(129, 1e-4, 1e-3, 1e-2),
    "stale_strain_good_rate.csv": [hold(rate, 65) for rate in (0.1, 5, 20)],
    "flow_curve_as_time_series.csv": [("flow curve", None, 50, 28)],
    "flow_curve_no_time.csv": [("flow curve", None, 50, 28)],
    "temperature_ramp.csv": [hold(50, 40)],
    "creep_compliance.csv": [creep(0.1, 40)],
    "relaxation_modulus.csv": [("step strain", "strain", 1e-3, 40)],
    "rate_in_label.csv": [hold(1, 40), hold(2.5, 40)],
    "rheowin_raw_waveforms.txt": cycles(128, 0.01, 0.3, 3),
    "reptate_startup.shear": [hold(1, 40)],
    "clock_time.csv": [hold(100, 40)],
    "hash_units.laos": cycles(100, 0.8),
    "waveform_angle_torque.csv": cycles(65, 0.01, 0.1),
    "rheoplus_japanese.csv": [creep(10, 40)],
}


def read(name, **hints):
    return survey([FOLDER / name], Hints(**hints))


def summary(x):
    if isinstance(x, rj.Experiment):
        return x.shape[0], x.control, pytest.approx(x.shape[1], rel=0.003), x.time.size
    return x.kind, None, pytest.approx(x.swept.max(), rel=0.003), x.swept.size


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.iterdir()))
def test_a_layout_is_read_whole_and_its_tidy_copy_reads_the_same(name, tmp_path):
    tests, notes = read(name, **CONSTANTS.get(name, {}))
    assert [summary(x) for x in tests] == READINGS[name]
    assert not any("skipped" in note or "dropped" in note for note in notes)
    write_tidy(tmp_path / "tidy.csv", tests)
    assert_same(survey([tmp_path / "tidy.csv"], Hints()).experiments, tests)


@pytest.mark.parametrize("name", ["creep_recovery.csv", "recovery_residual_stress.csv"])
def test_the_load_is_lifted_just_after_its_last_row(name):
    x = read(name).experiments[0]
    assert x.start == "rest" and x.source and x.source.guessed
    assert_allclose(x.drive.breaks + x.time[0], [100])
    assert_allclose(x.strain[[39, 40, -1]], [0.199326e-2, 0.149078e-2, 0.0500045e-2])


def test_a_stale_strain_gives_way_to_the_rate_that_drove_a_maxwell_fluid():
    tests, notes = read("stale_strain_good_rate.csv")
    assert sum("its rate is used" in note for note in notes) == 3
    assert [x.start for x in tests] == ["flow"] * 3
    for x in tests:  # σ + λσ̇ = Gλγ̇, integrated
        borne = np.r_[0, np.cumsum(np.diff(x.time) * (x.stress[1:] + x.stress[:-1]) / 2)]
        gained = 0.05 * (x.strain - x.strain[0]) - borne
        assert_allclose(x.stress - x.stress[0], gained, atol=0.01 * x.stress.max())


def test_a_temperature_ramp_is_listed_but_never_fitted():
    (ramp,), (note,) = read("temperature_ramp.csv")
    assert ramp.temperature_ramp == (11, 40) and "no law is fitted" in note
    with pytest.raises(rj.InputError, match="from 11 to 40 °C"):
        require_trainable([ramp])


def test_a_compliance_or_a_modulus_is_linear_unless_the_step_is_given():
    for hints, load in (({}, 0.1), ({"stress": 25.0}, 25)):
        (x,), _ = read("creep_compliance.csv", **hints)
        assert_allclose([x.stress[-1], x.strain[-1]], [load, 0.0025 * load])
        assert x.start == "rest"
    (x,), _ = read("relaxation_modulus.csv", strain=0.02)
    assert_allclose([x.strain[0], x.stress[0]], [0.02, 0.02 * 996.008])


def test_headings_and_cells():
    assert_allclose(read("clock_time.csv").experiments[0].time, np.arange(5, 201, 5))
    (start_up,), _ = read("reptate_startup.shear")
    assert_allclose([start_up.n1[-1], start_up.temperature[0]], [3000, 20])
    assert_allclose([x.period for x in read("rheowin_raw_waveforms.txt").experiments], 1)
    small, _ = read("waveform_angle_torque.csv").experiments
    assert_allclose([small.strain[1], small.stress[1]], [8 * 1.22521e-4, 0.293776], rtol=1e-4)
    with pytest.raises(rj.InputError, match=r"--given strain_constant=.*--given stress_constant="):
        read("hash_units.laos")
