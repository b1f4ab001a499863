"""A map of 1,000 steady cycles against a SciPy loop: python -m benchmarks.rheometer

Both solve for the cycle whose second half mirrors its first. SciPy gets plain Python arithmetic,
whichever of its solvers is fastest, and the loosest tolerance that is as accurate as ours.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import newton

import rhinn_jax as rj

POINTS = 128
AMPLITUDES, OMEGAS = (
    x.ravel() for x in np.meshgrid(np.geomspace(0.01, 10, 40), np.geomspace(0.1, 10, 25))
)
CHECKED = slice(None, None, 23)  # the cycles on which accuracy is measured
StressRate = Callable[[float, float, float], float]


def table_1(stress: float, rate: float, accel: float) -> float:
    speed = abs(rate)
    explicit = 444 * rate - accel + speed * (17.2 * rate + 19 * accel - 3.576 * stress)
    return explicit / (1 + 0.481 * speed)


def saramito(stress: float, rate: float, accel: float) -> float:
    return 400 * (rate - math.copysign((max(abs(stress) - 100, 0) / 35) ** 2, stress))


def scipy_cycle(
    stress_rate: StressRate, amplitude: float, omega: float, method: str, rtol: float
) -> np.ndarray:
    def field(t: float, y: np.ndarray) -> list[float]:
        rate = amplitude * omega * math.cos(omega * t)
        return [stress_rate(float(y[0]), rate, -amplitude * omega**2 * math.sin(omega * t))]

    scale = min(400 * amplitude, 100)
    tolerances: Any = {"rtol": rtol, "atol": rtol * scale}

    def run(start: float, times: np.ndarray) -> np.ndarray:
        if method == "odeint":
            return odeint(field, [start], times, tfirst=True, mxstep=10**5, **tolerances)[:, 0]
        return solve_ivp(field, times[[0, -1]], [start], method, times, **tolerances).y[0]

    half = np.array([0, np.pi / omega])
    start = newton(lambda s: s + run(s, half)[-1], 0.0, x1=scale / 10, tol=100 * rtol * scale)
    return run(start, np.arange(POINTS) * 2 * np.pi / omega / POINTS)


def scipy_map(stress_rate: StressRate, method: str, rtol: float, which: slice) -> np.ndarray:
    cases = zip(AMPLITUDES[which].tolist(), OMEGAS[which].tolist(), strict=True)
    return np.array([scipy_cycle(stress_rate, *case, method, rtol) for case in cases])


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def compare(name: str, law: rj.Law, stress_rate: StressRate) -> None:
    reference = scipy_map(stress_rate, "odeint", 1e-13, CHECKED)

    def error(stress: np.ndarray) -> float:
        return np.max(np.abs(stress - reference).max(1) / np.abs(reference).max(1))

    def ours() -> np.ndarray:
        return np.asarray(rj.steady_cycles(law, AMPLITUDES, OMEGAS, points=POINTS).stress)

    _, first = timed(ours)
    stress, seconds = min((timed(ours) for _ in range(3)), key=lambda run: run[1])
    achieved = error(stress[CHECKED])
    print(f"{name}: {seconds:.2f} CPU-s (first call {first:.1f}), error {achieved:.0e}")
    for method in ("LSODA", "odeint"):
        for rtol in 10.0 ** -np.arange(6, 13):
            if (reached := error(scipy_map(stress_rate, method, rtol, CHECKED))) <= achieved:
                break
        _, theirs = timed(lambda: scipy_map(stress_rate, method, rtol, slice(None)))  # noqa: B023
        print(
            f"  SciPy {method} at rtol {rtol:.0e}: {theirs:.1f} CPU-s, error {reached:.0e},"
            f" {theirs / seconds:.0f} times as long"
        )


if __name__ == "__main__":
    with jax.enable_x64():
        compare("Table 1", rj.CARBOPOL, table_1)
        compare("Saramito", rj.families.SARAMITO(400.0, 100.0, 35.0, 0.5), saramito)
