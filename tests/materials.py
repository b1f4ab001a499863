"""Waveforms computed without the package: closed forms, and SciPy on equations written out here."""

import numpy as np
from scipy.integrate import solve_ivp

import rhinn_jax as rj

# Every test that can uses this design, so that they share one compiled kernel.
DESIGN = [(amplitude, omega) for omega in (0.3, 1.0) for amplitude in (0.01, 0.5, 8.0)]


def cycles(response, noise=0.01, seed=0, design=DESIGN, points=128):
    """One steady cycle for each test. `response(amplitude, omega, time)` is the stress."""
    rng = np.random.default_rng(seed)
    experiments = []
    for index, (amplitude, omega) in enumerate(design):
        time = np.arange(points) * 2 * np.pi / omega / points
        stress = response(amplitude, omega, time)
        stress = stress + noise * stress.std() * rng.standard_normal(points)
        strain = amplitude * np.sin(omega * time)
        experiments.append(rj.Experiment(time, strain, stress, name=f"test {index}"))
    return experiments


def linear(complex_modulus):
    return lambda a, omega, time: (a * complex_modulus(omega) * np.exp(1j * omega * time)).imag


def maxwell(modulus, relaxation_time):
    return linear(lambda w: modulus * 1j * w * relaxation_time / (1 + 1j * w * relaxation_time))


def integrated(slope, size=1):
    """The steady response of `slope(variables, rate, accel)`, reached by cycling from rest."""

    def response(amplitude, omega, time):
        def field(t, y):
            rate = amplitude * omega * np.cos(omega * t)
            return slope(y, rate, -amplitude * omega**2 * np.sin(omega * t))

        def run(start, times):
            options = {"method": "LSODA", "rtol": 1e-8, "atol": 1e-9}
            return solve_ivp(field, (0, times[-1]), start, t_eval=times, **options).y

        start, half = np.zeros(size), np.array([np.pi / omega])
        mirror = np.r_[-1, np.ones(size - 1)]  # stress is odd, and a structure is even
        for _ in range(12):
            start = 0.3 * start + 0.7 * mirror * run(start, half)[:, -1]
        return run(start, time)[0]

    return response


def kdr(modulus=400.0, yield_stress=100.0, k=30.0, n=0.5, solvent=20.0):
    def slope(y, rate, accel):
        flow = yield_stress + k * abs(rate) ** n
        top = flow * (modulus * rate + solvent * accel) - modulus * abs(rate) * y
        return top / (flow + solvent * abs(rate))

    return integrated(slope)


def coefficients(law):
    return {term.text: c for equation, term, c in law.entries() if equation == "stress"}
