"""How much the data weigh.

A residual has two parts. Noise averages out over the samples. Misfit, the law's own error, is
smooth and does not: however densely it is sampled, it is worth a few observations an experiment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .records import Record

_NOISY = 0.01  # the variance from which a record says less about the misfit


def observations(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.observations for record in records])


def _floors(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.floor for record in records])


class Errors(NamedTuple):
    """The error model, relative to each experiment's root-mean-square response."""

    noise: np.ndarray
    misfit: float  # zero unless it stands out from the noise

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
        ratio = np.average(between / variance, weights=bins)
        chance = np.sqrt(2 / bins.sum() + 2 / (samples - bins).sum())
        stands_out = ratio > 1 + records[0].policy.significance * chance
        excess = np.maximum(between - variance, 0) * bins / samples
        misfit = float(np.sqrt(np.average(excess, weights=1 / (1 + (variance / _NOISY) ** 2))))
        stands_out &= np.mean(excess / _floors(records) ** 2) > 1
        return cls(np.sqrt(variance), misfit if stands_out else 0.0)

    def weights(self, records: Sequence[Record]) -> np.ndarray:
        """One over the effective standard deviation of a sample."""
        share = np.array([r.values.size for r in records]) / observations(records)
        variance = np.maximum(self.noise**2 + self.misfit**2 * share, _floors(records) ** 2 * share)
        return 1 / (np.sqrt(variance) * [r.scale for r in records])

    def expected_chi2(self, records: Sequence[Record]) -> float:
        """The χ² of a law with just these errors: the number of independent observations."""
        noise = (self.weights(records) * self.noise * [r.scale for r in records]) ** 2
        rows = np.array([min(np.count_nonzero(r.rows.diagonal), r.values.size) for r in records])
        return float(np.sum(noise * rows + (1 - noise) * observations(records)))
