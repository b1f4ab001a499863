"""The solver's order, both precisions, and simulation under JAX's transforms."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rhinn_jax import CARBOPOL, Law, families
from rhinn_jax.rheometer import moduli, protocols, simulate, steady_cycles
from rhinn_jax.rheometer.solver import Rodas5P

slow = pytest.mark.slow


def test_the_solver_is_of_fifth_order(x64):
    term = diffrax.ODETerm(lambda t, y, _: jnp.cos(t) * y**2)  # y = 1/(2 − sin t)

    @jax.jit
    def local_error(step):
        y0 = jnp.array([1 / (2 - jnp.sin(0.3))])
        y1, *_ = Rodas5P().step(term, 0.3, 0.3 + step, y0, None, None, False)
        return y1[0] - 1 / (2 - jnp.sin(0.3 + step))

    assert np.log2(local_error(0.04) / local_error(0.02)) == pytest.approx(6, abs=0.2)


@pytest.mark.slow
def test_float32_gives_the_moduli_and_their_gradient():
    def storage(relaxation_time):
        return moduli(families.MAXWELL(100.0, relaxation_time), 0.1, 2.0).storage

    value, slope = jax.jit(jax.value_and_grad(storage))(1.5)
    assert value.dtype == jnp.float32
    assert value == pytest.approx(100 * 9 / 10, rel=1e-4)
    assert slope == pytest.approx(100 * 2 * 4 * 1.5 / 10**2, rel=1e-3)


@slow
def test_float32_follows_float64_through_steps_and_under_stress():
    law = families.KDR(400.0, 100.0, 35.0, 0.45, 30.0)
    for protocol in (protocols.reversal(2.0, 3.0), protocols.recovery(150.0, 2.0, 3.0)):
        single = jax.device_get(simulate(law, protocol))
        with jax.enable_x64():
            double = jax.device_get(simulate(law, protocol))
        assert_allclose(single.stress, double.stress, atol=2e-2)
        assert_allclose(single.strain, double.strain, atol=1e-3)


def kdr(x):
    return families.KDR(400 * x[0], 100.0, 35.0, 0.45 * x[1], 30.0)


def saramito(x):
    return families.SARAMITO(400.0, 100 * x[0], 35.0, 0.45 * x[1])


def thixotropic(x):
    structure = {"broken": -0.1, "(1 - broken)*abs(rate)**n": 0.2 * x[0]}
    terms = {"rate": 400.0, "stress": -0.1, "stress*broken": -4.0}
    return Law(terms, {"n": 0.5 * x[1]}, {"broken": {"terms": structure}})


def steady(x):
    return protocols.oscillation(2 * x[2], 0.7 * x[3], points=32)  # two samples are at zero rate


def reversal(x):
    return protocols.reversal(x[2], 2 * x[3], points=16)


def recovery(x):
    return protocols.recovery(150 * x[2], x[3], 2.0, points=16)


def stress_cycle(x):
    return protocols.oscillation(150 * x[2], 0.7 * x[3], control="stress", points=32)


def shifted_sine(x):
    signal = jax.tree_util.Partial(lambda a, omega, t: a * jnp.sin(omega * t), 2 * x[2], x[3])
    return protocols.history(signal, np.linspace(0, 8, 30))


@pytest.mark.parametrize(
    "law, protocol",
    [
        (kdr, steady),
        *(
            pytest.param(law, protocol, marks=slow)
            for law, protocol in [
                (kdr, reversal),
                (kdr, recovery),
                (kdr, stress_cycle),
                (kdr, shifted_sine),
                (saramito, steady),
                (saramito, recovery),
                (thixotropic, steady),
                (thixotropic, stress_cycle),
            ]
        ),
    ],
)
def test_gradients_match_finite_differences(x64, law, protocol):
    @jax.jit
    @jax.value_and_grad
    def work(x):
        response = simulate(law(x), protocol(x))
        return jnp.mean(response.stress * response.rate) + 100 * jnp.mean(response.strain**2)

    x, nudges = np.ones(4), 1e-3 * np.eye(4)
    expected = np.array([float(work(x + h)[0]) - float(work(x - h)[0]) for h in nudges]) / 2e-3
    assert_allclose(work(x)[1], expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


@slow
def test_forward_and_reverse_mode_agree_on_a_batch_of_laws(x64):
    def peak(coefficients):
        law = CARBOPOL.with_coefficients(coefficients)
        return simulate(law, protocols.startup(1.0, 2.0, points=8)).stress[-1]

    batch = CARBOPOL.coefficients * np.array([[1.0], [1.1]])
    forward, reverse = (jax.jit(jax.vmap(mode(peak)))(batch) for mode in (jax.jacfwd, jax.grad))
    assert np.abs(forward).min() > 0
    assert_allclose(forward, reverse, rtol=1e-9)


@slow
def test_protocols_can_be_mapped_over(x64):
    rates = np.array([0.1, -1.0, 10.0])
    batch = jax.vmap(lambda rate: protocols.startup(rate, 4.0))(rates)
    responses = jax.vmap(simulate, (None, 0))(families.MAXWELL(100.0, 2.0), batch)
    assert_allclose(responses.stress[:, -1], 200 * rates * (1 - np.exp(-2)), rtol=1e-7)


@slow
def test_a_map_holds_the_cycles_that_single_runs_give(x64):
    law, amplitudes, omegas = thixotropic([1, 1]), np.array([[0.1], [3.0]]), np.array([0.5, 1, 2])
    cycles = steady_cycles(law, amplitudes, omegas, points=16)
    single = simulate(law, protocols.oscillation(3.0, 0.5, points=16))
    assert cycles.stress.shape == (2, 3, 16)
    assert_allclose(cycles.stress[1, 0], single.stress, rtol=1e-5)
    assert_allclose(cycles.states["broken"][1, 0], single.states["broken"], rtol=1e-5)
