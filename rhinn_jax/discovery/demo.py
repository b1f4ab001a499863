"""Simulated Carbopol, for trying the package without a rheometer."""

import numpy as np

from ..data import Experiment
from ..law import CARBOPOL
from ..rheometer import protocols, simulated_experiment

# As printed, C3 is negative and makes the gel yield work at small strains.
DEMO_LAW = CARBOPOL.with_coefficients(np.asarray(CARBOPOL.coefficients) * [1, 1, -1, 1, 1, 1])


def demo_experiments() -> list[Experiment]:
    """Six steady cycles with 1% noise: three amplitudes at two of the paper's frequencies."""
    tests = [(amplitude, omega) for omega in (0.316, 1.0) for amplitude in (0.01, 0.5, 10.0)]
    return [
        simulated_experiment(
            DEMO_LAW,
            protocols.oscillation(amplitude, omega),
            noise=0.01,
            seed=seed,
            name=f"strain {amplitude:g} at {omega:g} rad/s",
        )
        for seed, (amplitude, omega) in enumerate(tests)
    ]
