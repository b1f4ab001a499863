"""Simulated liquids at several temperatures, written without the package's shifts."""

import numpy as np
from scipy.integrate import solve_ivp

import rhinn_jax as rj

GAS = 8.314462618
OMEGA = np.geomspace(0.03, 100, 22)


def arrhenius(energy, temperature, reference=25.0):
    return np.exp(np.divide(energy, GAS) * (1 / (temperature + 273.15) - 1 / (reference + 273.15)))


def maxwell_moduli(moduli, times, omega=OMEGA):
    spin = 1j * np.multiply.outer(omega, times)
    return (np.array(moduli) * spin / (1 + spin)).sum(axis=-1)


def sweep(moduli, times, noise=0.0, rng=None, **options):
    exact = maxwell_moduli(moduli, times)
    factors = 1 + noise * (rng or np.random.default_rng(0)).normal(size=(2, OMEGA.size))
    return rj.Moduli(OMEGA, exact.real * factors[0], exact.imag * factors[1], **options)


def giesekus_stress(moduli, times, mobility, rate, time):
    """The shear stress from rest under `rate(t)`, by SciPy."""

    def mode(relaxation_time):
        def change(t, y):
            xx, xy, yy = y
            drag = mobility * np.array([xx**2 + xy**2, xy * (xx + yy), yy**2 + xy**2])
            return rate(t) * np.array([2 * xy, 1 + yy, 0]) - (y + drag) / relaxation_time

        span = 0, time[-1]
        return solve_ivp(change, span, np.zeros(3), "LSODA", time, rtol=1e-8, atol=1e-11).y[1]

    return sum(g * mode(x) for g, x in zip(moduli, times, strict=True))


def giesekus_series(moduli, times, mobility, noise, rng, scale=1.0, **options):
    """Two start-ups and two large oscillations from rest. `scale` moves all their rates."""
    tests = []
    for size, omega in ((0.5, 0), (5.0, 0), (3.0, 0.7), (1.0, 4.0)):
        size, omega = (size, omega * scale) if omega else (size * scale, 0)
        time = np.linspace(0, 6 * np.pi / omega if omega else 10 / size, 200)
        strain = size * (np.sin(omega * time) if omega else time)

        def rate(t, size=size, omega=omega):
            return size * (omega * np.cos(omega * t) if omega else 1)

        stress = giesekus_stress(moduli, times, mobility, rate, time)
        stress += noise * stress.std() * rng.normal(size=time.size)
        tests.append(
            rj.Experiment(
                time, strain, stress, name=f"{size:.3g}, {omega:.3g}", start="rest", **options
            )
        )
    return tests
