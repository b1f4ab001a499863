"""Fourier analysis against waveforms whose harmonics are known."""

import jax
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from numpy.testing import assert_allclose

from rhinn_jax import Experiment, InputError
from rhinn_jax.rheometer import Response, harmonics

AMPLITUDE, OMEGA = 0.8, 2.5
PERIOD = 2 * np.pi / OMEGA
ELASTIC, VISCOUS = [120.0, 15.0, -4.0, 0, 0], [30.0, -6.0, 1.0, 0, 0]


def waveform(time, phase=0.0):
    """Ewoldt, Hosoi and McKinley's definition of the Chebyshev coefficients, with offsets."""
    x, y = np.sin(OMEGA * time + phase), np.cos(OMEGA * time + phase)
    elastic, viscous = (np.ravel([[0, c] for c in series]) for series in (ELASTIC, VISCOUS))
    stress = AMPLITUDE * (chebval(x, elastic) + OMEGA * chebval(y, viscous))
    return Experiment(time, 0.3 + AMPLITUDE * x, stress - 7.0)


@pytest.mark.parametrize("seed", range(4))
def test_chebyshev_coefficients_are_found_at_any_phase_from_uneven_times(seed):
    rng = np.random.default_rng(seed)
    time = np.cumsum(rng.uniform(0.3, 1.7, 400)) * PERIOD / rng.uniform(80, 300)
    found = harmonics(waveform(time, rng.uniform(0, 7)))
    assert_allclose(found.elastic_chebyshev, ELASTIC, atol=1e-5)
    assert_allclose(found.viscous_chebyshev, VISCOUS, atol=1e-5)
    assert (found.storage, found.loss) == pytest.approx((120.0, 30.0 * OMEGA))
    assert found.moduli[2].real == pytest.approx(-15.0)  # G′₃ = −e₃
    assert found.compliances[0] == pytest.approx(1 / found.moduli[0])


@pytest.mark.parametrize("closed", [False, True])
def test_harmonics_beyond_the_highest_do_not_leak_into_the_moduli(closed):
    found = harmonics(waveform(np.linspace(0, PERIOD, 64 + closed, endpoint=closed)), highest=1)
    assert (found.storage, found.loss) == pytest.approx((120.0, 30.0 * OMEGA))


def test_dissipation_is_the_area_of_the_loop_even_if_the_strain_is_not_a_sine():
    time = np.linspace(0, PERIOD, 4001)
    stress = waveform(time).stress
    strain = np.sin(OMEGA * time) + 0.2 * np.cos(3 * OMEGA * time)
    found = harmonics(Experiment(time, strain, stress), OMEGA)
    assert found.dissipation == pytest.approx(np.trapezoid(stress, strain), rel=1e-5)


def test_orders_that_the_sampling_cannot_resolve_are_unknown():
    found = harmonics(waveform(np.arange(14) * PERIOD / 14), OMEGA)
    assert np.isnan(found.moduli).tolist() == [False] * 6 + [True] * 3
    assert found.dissipation == pytest.approx(np.pi * AMPLITUDE**2 * 30.0 * OMEGA)


def test_traced_and_host_analyses_agree():
    record = waveform(np.linspace(0, 2.3 * PERIOD, 200), 1.0)
    response = Response(record.time, record.strain, None, record.stress, {}, 0, None)
    assert_allclose(jax.jit(harmonics)(response, OMEGA).moduli, harmonics(record).moduli, atol=1e-3)


def test_a_record_without_a_whole_cycle_is_refused():
    part = waveform(np.linspace(0, 0.6 * PERIOD, 50))
    with pytest.raises(InputError, match="no known period"):
        harmonics(part)
    with pytest.raises(InputError, match="shorter than one cycle"):
        harmonics(part, OMEGA)
