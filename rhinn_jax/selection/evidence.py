"""How much the data weigh.

A residual has two parts. Noise averages out over the samples. Misfit, the law's own error, is
smooth and does not: however densely it is sampled, it is worth a few observations an experiment.
Noise that is correlated from sample to sample averages out too, but more slowly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .records import Record
from .series_records import SeriesRecord

_NOISY = 0.01  # the variance from which a record says less about the misfit
_LAGS = 32  # samples, over which noise may be correlated
_FEWEST, _MOST = 4 * _LAGS, 4096  # samples of a swing, and of a record, that show a correlation
_LEVEL, _CONCAVE = 1.3, 2.2  # growth of a variogram over a doubling: at its sill, and at the most
_COLOURED = 1.5  # the least factor on the variance that counts
_COLOUR_DOUBT = 0.2  # the relative error of that factor


def observations(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.observations for record in records])


def _floors(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.floor for record in records])


class Errors(NamedTuple):
    """The error model, relative to each experiment's root-mean-square response."""

    noise: np.ndarray
    misfit: float  # zero unless it stands out from the noise
    colour: float = 1.0  # by which correlation has raised the variance of the noise

    @classmethod
    def first_guess(cls, records: Sequence[Record]) -> "Errors":
        return cls(np.array([r.noise / r.scale for r in records]), records[0].policy.first_misfit)

    @classmethod
    def of(cls, records: Sequence[Record], responses: Sequence[np.ndarray]) -> "Errors":
        """Split a law's residuals by analysis of variance: within bins of time, and between."""
        rows = []
        for record, response in zip(records, responses, strict=True):
            bins, size = record.binned(response), record.values.size
            within = sum(x.var() * x.size for x in bins) / (size - len(bins))
            between = sum(x.mean() ** 2 * x.size for x in bins) / len(bins)
            rows.append((within + 1e-30, between, len(bins), size))
        within, between, bins, samples = np.array(rows).T
        # Few samples give a poor variance, so experiments that agree on it share one.
        doubt = np.sqrt(2 / (samples - bins))
        pooled = np.average(within, weights=samples - bins)
        variance = np.where(np.abs(np.log(within / pooled)) < 3 * doubt, pooled, within)
        chance, colour = np.sqrt(2 / bins.sum() + 2 / (samples - bins).sum()), 1.0

        def is_significant(variance: np.ndarray, chance: float) -> bool:
            ratio = np.average(between / variance, weights=bins)
            return bool(ratio > 1 + records[0].policy.significance * chance)

        if stands_out := is_significant(variance, chance):
            slow = np.fmax(variance, _long_run_variances(records, responses))
            factor = float(np.mean(slow / variance))
            # Beside a misfit, which can pass for it, correlation is not told apart.
            if factor > _COLOURED and not is_significant(slow, np.hypot(chance, _COLOUR_DOUBT)):
                variance, colour, stands_out = slow, factor, False
        excess = np.maximum(between - variance, 0) * bins / samples
        misfit = float(np.sqrt(np.average(excess, weights=1 / (1 + (variance / _NOISY) ** 2))))
        stands_out &= np.mean(excess / _floors(records) ** 2) > 1
        return cls(np.sqrt(variance), misfit if stands_out else 0.0, colour)

    def weights(self, records: Sequence[Record]) -> np.ndarray:
        """One over the effective standard deviation of a sample."""
        share = np.array([r.values.size for r in records]) / observations(records)
        variance = np.maximum(self.noise**2 + self.misfit**2 * share, _floors(records) ** 2 * share)
        return 1 / (np.sqrt(variance) * [r.scale for r in records])

    def expected_chi2(self, records: Sequence[Record]) -> float:
        """The χ² of a law with just these errors: the number of independent observations."""
        noise = (self.weights(records) * self.noise * [r.scale for r in records]) ** 2
        rows = np.array([min(np.count_nonzero(r.rows.diagonal), r.values.size) for r in records])
        return float(np.sum(noise * rows / self.colour + (1 - noise) * observations(records)))


def _long_run_variances(records: Sequence[Record], responses: Sequence[np.ndarray]) -> np.ndarray:
    """For each record, the variance of white noise that would average out as its own does, or NaN.

    The variogram ½⟨(r[i + h] − r[i])²⟩ of correlated noise rises ever more slowly to a sill. That
    of a misfit rises as h². The records are taken to share one shape.
    """
    variograms = np.full((len(records), _LAGS), np.nan)
    for row, record, response in zip(variograms, records, responses, strict=True):
        if isinstance(record, SeriesRecord) and record.values.size >= _FEWEST * record.swings:
            residuals = record.residuals(response)[:_MOST] / record.scale
            windows = np.lib.stride_tricks.sliding_window_view(residuals, _LAGS + 1)
            row[:] = np.mean((windows[:, 1:] - windows[:, :1]) ** 2, axis=0) / 2 + 1e-30
    known = variograms[np.isfinite(variograms).all(axis=1)]
    shape = np.r_[0, np.exp(np.log(known / known[:, :1]).mean(axis=0))] if known.size else None
    for lag in (1, 2, 4, 8, 16):
        if shape is None or shape[2 * lag] > _CONCAVE * shape[lag]:
            break
        if shape[2 * lag] < _LEVEL * shape[lag]:
            if (sill := shape[2 * lag : 4 * lag + 1].mean()) > _LEVEL**2 * shape[lag]:
                break
            # A finite record shows too little of the slowest noise, and so errs on the low side.
            factor = (2 * np.sum(sill - shape[: 2 * lag]) - sill) * (1 + _COLOUR_DOUBT)
            return variograms[:, 0] * factor
    return np.full(len(records), np.nan)
