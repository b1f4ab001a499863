"""Another field: a current source drives a capacitor, a resistor and a varistor in parallel.

Charge plays the part of strain, so `rate` is the current, and voltage that of stress.
"""

import numpy as np
from scipy.integrate import solve_ivp

import rhinn_jax as rj

FARADS, OHMS, VARISTOR = 2e-6, 5e3, 4e-6  # the varistor passes VARISTOR * volts**3 amperes
time = np.linspace(0, 0.1, 400)
noise = np.random.default_rng(0).normal


def record(amperes: float, omega: float) -> rj.Experiment:
    def slope(t: float, volts: np.ndarray) -> np.ndarray:
        return (amperes * np.sin(omega * t) - volts / OHMS - VARISTOR * volts**3) / FARADS

    volts = solve_ivp(slope, (0, time[-1]), [0.0], t_eval=time, rtol=1e-8, atol=1e-10).y[0]
    charge = amperes / omega * (1 - np.cos(omega * time))
    return rj.Experiment(time, charge, volts + noise(0, 0.01 * volts.std(), time.size))


law = rj.discover([record(2e-4, 60), record(2e-3, 120), record(8e-3, 200)]).law
found = {term.text: coefficient for _, term, coefficient in law.entries()}
farads = 1 / found["rate"]
ohms, varistor = -1 / (found["stress"] * farads), -found["stress**3"] * farads
print(f"{farads:.3g} F, {ohms:.0f} ohm, varistor {varistor:.2g} A/V^3")
