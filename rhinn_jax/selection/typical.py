"""A family's parameters as logarithms of their ratio to what the data make typical.

In these coordinates a fit starts at zero, stays positive, and takes the same path in any units.
"""

import numpy as np

from ..law.families import Family, unit_of
from .scales import Scales

LOG_RANGE = 12.0  # a parameter stays within this many e-folds of its typical value
_BOUNDS = {"n": (0.1, 2.5), "share": (0.01, 2.0), "mobility": (1e-4, 1.0)}
_TYPICAL_NUMBER = 0.5
_TIMES_APART = 6.0  # numbered times start this far apart, the shortest first


def family_values(family: Family, logs: np.ndarray, scales: Scales) -> dict[str, float]:
    """The parameters in SI units."""
    ratios = dict(zip(family.parameters, np.exp(logs).tolist(), strict=True))
    n = _TYPICAL_NUMBER * ratios.get("n", 1.0)
    return {name: ratio * _typical(name, n, scales) for name, ratio in ratios.items()}


def log_bounds(name: str) -> np.ndarray:
    if name in _BOUNDS:
        return np.log(np.array(_BOUNDS[name]) / _TYPICAL_NUMBER)
    return np.array([-LOG_RANGE, LOG_RANGE])


def _typical(name: str, n: float, scales: Scales) -> float:
    yield_stress = min(scales.stress / 2, scales.modulus)
    match unit_of(name):
        case "Pa" if "modulus" in name:
            return scales.modulus / (1 if name == "modulus" else 2)
        case "Pa":
            return yield_stress
        case "s" if name[-1].isdigit():
            return _TIMES_APART ** (int(name[-1]) - 1.5) / scales.omega
        case "s":
            return 1 / scales.omega
        case "Pa s":
            return scales.stress / scales.rate * (0.1 if "solvent" in name else 0.5)
        case "Pa s^n":
            return scales.stress / 2 / scales.rate**n
    return yield_stress / scales.modulus if "strain" in name else _TYPICAL_NUMBER
