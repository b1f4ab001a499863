import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.data import kinematics, noise_level, padded_size
from tests.materials import maxwell


@pytest.mark.parametrize("seed", range(12))
def test_the_period_is_found_from_any_whole_number_or_not_of_cycles(seed):
    rng = np.random.default_rng(seed)
    omega, cycles = 10 ** rng.uniform(-2, 3), rng.uniform(1.1, 30)
    time = np.sort(rng.uniform(0, 2 * np.pi * cycles / omega, 1500)) + rng.uniform(0, 100)
    strain = 0.3 * np.sin(omega * time) + 1e-4 * rng.standard_normal(time.size)
    experiment = rj.Experiment(time, strain, maxwell(5.0, 1 / omega)(0.3, omega, time))
    assert experiment.period == pytest.approx(2 * np.pi / omega, rel=1e-4)
    assert experiment.start == "cycle"


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("phase", [0.0, 1.0, np.pi / 2])
def test_one_cycle_with_three_digits_has_a_smooth_rate(closed, phase):
    time = np.linspace(0, 4.0, 256, endpoint=closed)
    strain = [float(f"{x:.3g}") for x in 2 * np.sin(np.pi / 2 * time + phase)]
    experiment = rj.Experiment(time, strain)
    assert experiment.period == pytest.approx(4.0, rel=1e-6)
    rate = np.pi * np.cos(np.pi / 2 * time + phase)
    assert_allclose(experiment.smooth_strain(time, 1), rate, atol=0.02)


def test_how_a_record_starts():
    time = np.linspace(0, 6 * np.pi, 600)
    steady = maxwell(5.0, 1.0)(1.0, 1.0, time)
    transient = steady - steady[0] * np.exp(-time)
    assert rj.Experiment(time, np.sin(time), steady).start == "cycle"
    assert rj.Experiment(time, np.sin(time), transient).start == "rest"
    assert rj.Experiment(time[20:], np.sin(time[20:]), transient[20:]).start == "flow"
    assert rj.Experiment(time[40:180], np.sin(time[40:180]), steady[40:180]).period is None


def test_jax_differentiates_the_history_of_a_noisy_chirp():
    rng = np.random.default_rng(0)
    time = np.r_[0, np.sort(rng.uniform(0, 20, 900))]
    phase, speed = time + 0.05 * time**2, 1 + 0.1 * time
    experiment = rj.Experiment(time, np.sin(phase) + 1e-4 * rng.standard_normal(time.size))
    strain, rate, accel = jax.jit(jax.vmap(kinematics, (None, 0)))(experiment.history, time)
    assert experiment.period is None
    assert rj.relative_absolute_error(strain, np.sin(phase)) < 1e-4
    assert rj.relative_absolute_error(rate, speed * np.cos(phase)) < 5e-4
    assert rj.relative_absolute_error(accel, 0.1 * np.cos(phase) - speed**2 * np.sin(phase)) < 5e-3


def test_noise_is_told_from_signal():
    rng = np.random.default_rng(0)
    time = np.sort(rng.uniform(0, 10, 5000))
    signal = 100 * np.sin(time) + 0.3 * rng.standard_normal(time.size)
    assert noise_level(time, signal) == pytest.approx(0.3, rel=0.06)


def test_padding_never_shrinks_and_adds_at_most_a_half():
    assert all(size <= padded_size(size) <= 1.5 * size for size in range(1, 3000))
    assert len({padded_size(size) for size in range(1, 3000)}) < 25


@pytest.mark.parametrize(
    ("time", "strain", "cause"),
    [
        (np.r_[0:10, 5:15], np.arange(20), "runs backwards at sample 11"),
        (np.r_[0:10, 9:19], np.arange(20), "repeats"),
        (np.arange(5), np.arange(5), "too few points"),
        (np.arange(20), np.arange(19), "differ in length"),
        (np.arange(20), np.r_[:19, np.nan], "finite"),
        (np.arange(20), ["x"] * 20, "only numbers"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(time, strain, cause):
    with pytest.raises(rj.InputError, match=cause):
        rj.Experiment(time, strain)


def test_nothing_can_be_learnt_without_motion_or_stress():
    time = np.arange(20.0)
    with pytest.raises(rj.InputError, match="strain is constant"):
        rj.discover([rj.Experiment(time, 0 * time, time)])
    with pytest.raises(rj.InputError, match="stress is all zero"):
        rj.discover([rj.Experiment(time, time, 0 * time)])
