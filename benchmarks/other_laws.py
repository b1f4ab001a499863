"""Laws that the suite does not have, in `model.json` form, written apart from the package's own."""

from typing import Any

import numpy as np

Model = dict[str, Any]


def _state(terms: dict[str, float]) -> Model:
    return {"initial": 0.0, "terms": terms}


def draw(rng: np.random.Generator) -> tuple[dict[str, Model], float]:
    """One law of each family at a random modulus G and time scale T, as `suite.make` expects."""
    u = rng.uniform
    G, T = 10 ** u(1, 4.5), 10 ** u(-1.3, 1)

    relax = u(0.3, 0.6) / T
    drag = -u(0.1, 0.5) * relax / G
    ptt = {
        "terms": {"rate": G, "stress": -relax, "stress*xx": drag},
        "states": {"xx": _state({"stress*rate": 2.0, "xx": -relax, "xx**2": drag})},
    }

    excess = f"max(abs(stress - b) - {G * u(0.15, 0.35):.6g}, 0)"
    flow, fluidity, hardening = f"sign(stress - b)*{excess}", u(4, 10) / T, u(0.1, 0.4)
    back = {flow: hardening * fluidity, f"b*{excess}": -u(0.7, 2) * fluidity / G}
    hardens = {"terms": {"rate": G, flow: -fluidity}, "states": {"b": _state(back)}}

    fast, middle, slow = u(3, 6) / T, u(0.5, 0.9) / T, u(0.06, 0.12) / T
    modes = {
        "terms": {"rate": G, "stress": -fast, "a": fast - middle, "b": fast - slow},
        "states": {
            "a": _state({"rate": u(0.25, 0.35) * G, "a": -middle}),
            "b": _state({"rate": u(0.15, 0.25) * G, "b": -slow}),
        },
    }

    ageing, breaking = u(0.1, 0.3) / T, u(0.03, 0.08) * T
    softens = {  # no classical family has these terms
        "terms": {"rate": G, "stress": -u(0.4, 0.8) / T, "rate*x": -u(0.5, 0.8) * G},
        "states": {"x": _state({"x": -ageing, "(1 - x)*rate**2": breaking})},
    }

    n, yield_stress, solvent = round(u(0.4, 0.8), 3), G * u(0.15, 0.35), G * T * u(0.04, 0.1)
    thinning = -u(0.4, 0.9) * T ** (n - 1)
    cross = {"rate": G + solvent * relax, "stress": -relax, "accel": solvent}
    cross |= {f"stress*abs(rate)**{n}": thinning, f"rate*abs(rate)**{n}": -solvent * thinning}
    plastic = f"sign(stress)*max(abs(stress) - {yield_stress:.6g}, 0)**{1 / n:.4g}"
    single = {
        "kelvin_voigt": {"rate": G, "accel": G * T * u(0.3, 1)},
        "cross": cross,
        "saramito_n": {"rate": G, plastic: -u(4, 10) / T * yield_stress ** (1 - 1 / n)},
        "quadratic": {"rate": G, "stress": -relax, "stress*abs(stress)": -u(1, 3) / (G * T)},
        "carreau": {"rate": G, "stress": -relax, "stress*rate**2": -u(0.1, 0.3) * T},
        "dahl_zener": {"rate": G, "stress*abs(rate)": -u(2, 5), "stress": -relax, "accel": solvent},
    }
    laws = {"ptt": ptt, "hardening": hardens, "three_modes": modes, "softening": softens}
    return laws | {name: {"terms": terms} for name, terms in single.items()}, T
