import numpy as np
import pytest

from rhinn_jax.data import Experiment, describe

TIME = np.linspace(0, 4 * np.pi, 801)
SINE, COSINE = np.sin(TIME), np.cos(TIME)
NOISE = np.random.default_rng(0).normal(size=TIME.size)


@pytest.mark.parametrize(
    ("strain", "stress", "control", "protocol", "amplitude"),
    [
        (0.3 * SINE, COSINE, "strain", "oscillation", 0.3),
        (TIME + SINE, 40 * SINE, "stress", "oscillation", 40),
        (5 + 2 * TIME, np.tanh(TIME), "strain", "steady rate", 2),
        (np.minimum(3 * TIME, 10 + TIME), np.tanh(TIME), "strain", "stepped rate", 3),
        (0.05 * np.tanh(50 * TIME), np.exp(-TIME), "strain", "step strain", 0.05),
        (np.sqrt(TIME), 80 + 0.1 * NOISE, "stress", "creep", 80),
        (np.exp(-TIME), 0 * TIME, "stress", "rest", 0),
        (np.sin(TIME**2 / 4), COSINE, "strain", "other", 1),
        (TIME**2, TIME, "strain", "other", 16 * np.pi**2),
    ],
)
def test_protocol_and_amplitude(strain, stress, control, protocol, amplitude):
    found = describe(Experiment(TIME, strain, stress, control=control))
    assert (found.protocol, found.amplitude) == (protocol, pytest.approx(amplitude, rel=1e-3))
    assert found.omega == (pytest.approx(1, rel=1e-6) if protocol == "oscillation" else None)


def test_a_gap_is_named_but_logarithmic_times_are_not():
    kept = (TIME < 2) | (TIME > 4)
    assert (
        "nothing is recorded from 1.99" in describe(Experiment(TIME[kept], SINE[kept])).suspect[0]
    )
    time = np.geomspace(1e-3, 1e3, 25)
    assert describe(Experiment(time, time)).suspect == ()


def test_noise_is_relative_to_the_signal():
    found = describe(Experiment(TIME, SINE, 30 * (COSINE + 0.05 * COSINE.std() * NOISE)))
    assert found.stress_noise == pytest.approx(0.05, rel=0.15)
    assert found.strain_noise == pytest.approx(0, abs=1e-6)
    assert found.suspect == ()
    assert describe(Experiment(TIME, SINE)).stress_noise is None


@pytest.mark.parametrize(
    ("stress", "phrase"),
    [
        (COSINE + 0.2, "offset by +20%"),
        (COSINE + 0.1 * (TIME / (2 * np.pi) - 1), "drifts by +10%"),
        (COSINE + 0.1 * np.cos(2 * TIME), "half-cycles differ by 14%"),
        (COSINE + NOISE, "noise is"),
        (-COSINE, "opposes the flow"),
        (np.where(np.arange(801) == 400, 50, COSINE), "spike at 6.28319 s"),
        (0 * TIME, "all zero"),
    ],
)
def test_what_is_suspect_is_named(stress, phrase):
    assert phrase in "; ".join(describe(Experiment(TIME, SINE, stress)).suspect)
