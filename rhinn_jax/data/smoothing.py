"""A quintic spline through noisy samples, with knots only where the signal needs them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

DEGREE = 5
RESOLUTION = 1e-6  # misfit below this share of the signal's spread is not worth a knot
MAX_KNOTS = 8192
_FEW_SAMPLES, _MAX_SAMPLES = 2**11, 2**16
_PATIENCE = 4  # rounds of refinement without a gain


def information(misfit: np.ndarray, size: int, signal: np.ndarray) -> float:
    """The Bayesian information criterion of a fit to `signal` with `size` coefficients."""
    variance = np.mean(misfit**2) + RESOLUTION**2 * signal.var() + np.finfo(float).tiny
    # The last factor is the usual correction for few samples.
    penalty = size * np.log(signal.size) * signal.size / max(signal.size - size - 1, 1)
    return float(signal.size * np.log(variance) + penalty)


def smooth(time: np.ndarray, signal: np.ndarray) -> PPoly:
    """Split the worst-fitted intervals, round after round, and keep the spline of best BIC."""
    from scipy.interpolate import BSpline, PPoly, make_lsq_spline

    if (block := time.size // _MAX_SAMPLES) > 1:  # means of both keep phase and amplitude
        starts = np.arange(0, time.size, block)
        counts = np.diff(starts, append=time.size)
        time, signal = (np.add.reduceat(x, starts) / counts for x in (time, signal))
    edges = np.array([0, time.size - 1])  # as sample numbers
    fits: list[tuple[float, BSpline]] = []
    stale = 0
    method = "qr" if time.size <= _FEW_SAMPLES else "norm-eq"  # safer, or ten times faster
    while stale < _PATIENCE and edges.size <= min(MAX_KNOTS, time.size - DEGREE):
        knots = np.r_[[time[0]] * DEGREE, time[edges], [time[-1]] * DEGREE]
        try:
            spline = make_lsq_spline(time, signal, knots, k=DEGREE, method=method)
        except np.linalg.LinAlgError:  # the knots have become finer than the samples can fix
            break
        misfit = spline(time) - signal
        score = information(misfit, edges.size + DEGREE - 1, signal)
        # Many cycles gain nothing until the knots resolve them, so a poor fit is never stale.
        resolved = misfit.var() <= 0.1 * signal.var() or edges.size > time.size / 8
        stale = stale + resolved if fits and score >= min(s for s, _ in fits) else 0
        fits.append((score, spline))
        excess = np.add.reduceat(misfit**2, edges[:-1]) * (np.diff(edges) >= 4)
        if not excess.any():
            break
        worst = np.flatnonzero(excess >= min(np.quantile(excess[excess > 0], 0.6), excess.max()))
        edges = np.union1d(edges, (edges[worst] + edges[worst + 1]) // 2)
    curve = PPoly.from_spline(min(fits, key=lambda fit: fit[0])[1])
    return PPoly(curve.c[:, DEGREE:-DEGREE], curve.x[DEGREE:-DEGREE])
