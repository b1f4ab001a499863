"""Finding the period of an oscillation, and whether the response to it has settled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .measures import noise_level
from .smoothing import DEGREE, MAX_KNOTS, information

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

MAX_DRIFT = 0.05  # of the amplitude, in one cycle; more is a flow with an oscillation on top
_MAX_SAMPLES = 8192
_HARMONIC_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_PIECES, _PIECES_A_WAVE = 256, 48  # of a spline: for a cycle, and for its highest harmonic
_DOMINANT = 0.8  # share of the power; noise seldom has as much at one frequency
_TONE_STEPS = 6
_LOPSIDED = 0.005  # of the amplitude; smaller even harmonics are the instrument's distortion


class Oscillation(NamedTuple):
    """mean + drift·(t − middle) + Re Σ amplitudes[k]·exp(i·orders[k]·ωt)."""

    period: float
    mean: float
    drift: float
    orders: np.ndarray
    amplitudes: np.ndarray
    misfit: float  # root mean square

    @property
    def is_odd(self) -> bool:
        """Whether it has only odd harmonics, so that each half-cycle mirrors the one before."""
        return bool((self.orders % 2).all())

    def curve(self) -> PPoly:
        """One period without the drift, as a periodic spline."""
        from scipy.interpolate import PPoly, make_interp_spline

        breaks = np.linspace(0, self.period, _PIECES + 1)
        values = self._at(breaks)
        values[-1] = values[0]
        spline = make_interp_spline(breaks, values, k=DEGREE, bc_type="periodic")
        return PPoly(_taylor(spline, breaks), breaks, extrapolate="periodic")

    def over(self, duration: float) -> PPoly | None:
        """The whole record that it was fitted to, drift and all, unless that is very long."""
        from scipy.interpolate import PPoly, make_interp_spline

        pieces = math.ceil(_PIECES_A_WAVE * self.orders[-1] * duration / self.period)
        if pieces > MAX_KNOTS:
            return None
        breaks = np.linspace(0, duration, pieces + 1)
        values = self._at(breaks) + self.drift * (breaks - duration / 2)
        return PPoly(_taylor(make_interp_spline(breaks, values, k=DEGREE), breaks), breaks)

    def _at(self, time: np.ndarray) -> np.ndarray:
        waves = _waves(2 * np.pi * time / self.period, self.orders)
        return self.mean + np.real(waves @ self.amplitudes)


def _taylor(spline: Callable[..., np.ndarray], breaks: np.ndarray) -> np.ndarray:
    return np.array([spline(breaks[:-1], n) / math.factorial(n) for n in range(DEGREE, -1, -1)])


def _waves(phase: np.ndarray, orders: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.outer(phase, orders))


def fit_imposed(
    time: np.ndarray, signal: np.ndarray, period: float | None, declared: bool
) -> Oscillation:
    """`fit_oscillation`, with even harmonics too if a signal `declared` periodic has them."""
    odd = fit_oscillation(time, signal, period)
    least = _LOPSIDED * np.linalg.norm(odd.amplitudes) / np.sqrt(2)
    if not declared or odd.misfit < least + 1.2 * noise_level(time, signal):
        return odd
    full = fit_oscillation(time, signal, period, odd=False)
    return full if odd.misfit > max(np.hypot(full.misfit, least), 1.5 * full.misfit) else odd


def fit_oscillation(
    time: np.ndarray, signal: np.ndarray, period: float | None, odd: bool = True
) -> Oscillation:
    """Fit harmonics, as many as BIC asks for, and the period unless it is given."""
    fit = _fit_harmonics(time, signal, period, odd)
    if period:
        return fit
    # An instrument records whole cycles, with or without the closing sample. One cycle of a
    # slightly distorted wave tells its period less well than that fact does.
    spans = [time[-1], 2 * time[-1] - time[-2]]
    cycles = max(1, round(time[-1] / fit.period))
    if cycles > 2 or min(abs(span / cycles / fit.period - 1) for span in spans) > 0.01:
        return fit
    whole = [_fit_harmonics(time, signal, span / cycles, odd) for span in spans]
    best = min(whole, key=lambda x: np.hypot(x.misfit, x.drift * x.period / 4))
    return best if best.misfit < 2 * fit.misfit else fit


def _fit_harmonics(
    time: np.ndarray, signal: np.ndarray, period: float | None, odd: bool
) -> Oscillation:
    omega = 2 * np.pi / period if period else _strongest_frequency(time, signal)
    if time.size > _MAX_SAMPLES:  # at random, since a stride could alias
        kept = np.sort(np.random.default_rng(0).choice(time.size, _MAX_SAMPLES, replace=False))
        time, signal = time[kept], signal[kept]
    ramp = time / time[-1] - 0.5
    per_cycle = min(time.size, 2 * np.pi / (omega * np.median(np.diff(time))))
    fits: list[tuple[float, Oscillation]] = []
    for count in _HARMONIC_COUNTS:
        if fits and (6 * count > per_cycle and time.size < _MAX_SAMPLES):
            break
        orders = np.arange(1, 2 * count, 2 if odd else 1)
        for remaining in reversed(range(1 if period else 5)):  # Gauss-Newton on the frequency
            waves = _waves(omega * time, orders)
            design = np.column_stack([np.ones_like(ramp), ramp, np.real(waves), -np.imag(waves)])
            weights = _least_squares(design, signal)
            amplitudes = weights[2 : 2 + orders.size] + 1j * weights[2 + orders.size :]
            misfit = signal - design @ weights
            if remaining:
                slope = ramp * (waves @ (1j * orders * amplitudes)).real
                turn = _least_squares(np.c_[design, slope / (signal.std() or 1)], misfit)[-1]
                omega += np.clip(turn / (signal.std() or 1), -0.5, 0.5) / time[-1]
                omega = max(omega, 1 / time[-1])
        found = Oscillation(
            2 * np.pi / omega, weights[0], weights[1] / time[-1], orders, amplitudes, misfit.std()
        )
        fits.append((information(misfit, weights.size, signal), found))
        if len(fits) > 2 and min(fits[-1][0], fits[-2][0]) > fits[-3][0]:
            break
    return min(fits, key=lambda fit: fit[0])[1]


def _least_squares(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(design.T @ design, design.T @ target)[0]


def _strongest_frequency(time: np.ndarray, signal: np.ndarray) -> float:
    size = min(time.size, 2**17)
    even = np.interp(np.linspace(0, time[-1], size), time, signal)
    spectrum = np.abs(np.fft.rfft(even - even.mean(), 8 * size))
    cycles = (1 + spectrum[1:].argmax()) / 8
    # Leakage shifts the peak of a short record, and a single cycle is the usual one.
    return 2 * np.pi * (1.0 if cycles < 1.3 else cycles) / time[-1]


def count_cycles(signal: np.ndarray) -> int:
    """In even samples of whole cycles: one, unless most of the signal is at a higher multiple."""
    phase = 2 * np.pi * np.arange(signal.size) / signal.size
    cycles = max(1, round(_strongest_frequency(phase, signal)))
    power = 2 * abs(np.mean((signal - signal.mean()) * np.exp(1j * cycles * phase))) ** 2
    return cycles if power > _DOMINANT * signal.var() else 1


def tone_misfits(time: np.ndarray, signal: np.ndarray) -> Iterator[float]:
    """The root mean square that is left by the strongest sine, by two of any frequencies, ...

    It ends at a tone that does not complete a cycle, since such tones fit anything smooth.
    """
    phase, omegas, misfit = (time - time[0]) / np.ptp(time), np.zeros(0), signal
    while 6 * (omegas.size + 1) < time.size:
        omegas = np.r_[omegas, _strongest_frequency(phase, misfit)]
        for _ in range(_TONE_STEPS):  # Gauss-Newton on the frequencies
            waves = _waves(phase - 0.5, omegas)
            design = np.c_[np.real(waves), -np.imag(waves), np.ones(time.size)]
            weights = _least_squares(design, signal)
            misfit = signal - design @ weights
            amplitudes = weights[: omegas.size] + 1j * weights[omegas.size : -1]
            slopes = (phase - 0.5)[:, None] * np.real(1j * waves * amplitudes) / signal.std()
            turns = _least_squares(np.c_[slopes, design], misfit)[: omegas.size]
            omegas = omegas + np.clip(turns / signal.std(), -0.5, 0.5)
        if omegas.min() < 0.9 * 2 * np.pi:
            return
        yield float(misfit.std())


def repeats(time: np.ndarray, signal: np.ndarray, oscillation: Oscillation) -> bool:
    """Whether the signal is that oscillation, up to noise and a slight drift."""
    amplitude = abs(oscillation.amplitudes[0])
    return bool(
        oscillation.misfit <= min(1.5 * noise_level(time, signal) + 0.01 * amplitude, amplitude)
        and abs(oscillation.drift) * oscillation.period <= MAX_DRIFT * amplitude
    )


def unsettled_by(time: np.ndarray, response: np.ndarray, period: float) -> float:
    """How far the first cycle is from the last, beyond noise, as a share of the amplitude."""
    noise, steps = noise_level(time, response), np.abs(np.diff(response))
    shift = period * max(1, math.floor(time[-1] / period - 0.25))
    shared = int(np.searchsorted(time, min(time[-1] - shift, period), side="right"))
    if shared < 2:  # one cycle: all that can be asked is whether it closes
        gap = abs(response[-1] - response[0]) - 1.5 * steps[[0, 1, -2, -1]].max() - 6 * noise
    else:
        gaps = response[:shared] - np.interp(time[:shared] + shift, time, response)
        count = np.arange(1, shared + 1)
        interpolation = np.abs(np.diff(response[-shared - 2 :], 2)).max() / 8
        gap = np.max(np.abs(np.cumsum(gaps)) / count - 6 * noise / np.sqrt(count)) - interpolation
    return float(max(gap, 0) / (np.ptp(response) / 2 or 1))
