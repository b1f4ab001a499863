"""How much the data weigh, and what a law must gain to earn another number.

A residual has two parts. Noise averages out over the samples. Misfit, the law's own error, is
smooth and does not: however densely it is sampled, it is worth a few observations an experiment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import noise_level
from .records import Record
from .space import Point, Space

# Penalties in χ². A number costs about ln(samples); a term picked from the library also pays for
# the search, about 2 ln(terms), which a family pays once.
TERM_PENALTY, PARAMETER_PENALTY, FAMILY_PENALTY = 14.0, 10.0, 3.9
SIGN_PENALTY = 7.0  # for a term that cancels others instead of dissipating
_OBSERVATIONS = 16  # that the misfit over one swing of the strain is worth
RESOLUTION = 1e-3  # misfit below this could be the grid's or the smoothed strain's
_FIRST_MISFIT = 0.02
_BINS, _BINS_A_SWING = 16, 6


def observations(records: Sequence[Record]) -> np.ndarray:
    """What each experiment's misfit is worth. Further swings partly repeat the first."""
    return _OBSERVATIONS * np.sqrt([record.swings for record in records])


def _floors(records: Sequence[Record]) -> np.ndarray:
    """The misfit that even the true law may leave, since noise on the strain drives it astray."""
    return np.maximum(RESOLUTION, [record.drive_error for record in records])


class Errors(NamedTuple):
    """The error model, relative to each experiment's root-mean-square stress."""

    noise: np.ndarray
    misfit: float  # zero unless it stands out from the noise

    @classmethod
    def first_guess(cls, records: Sequence[Record]) -> "Errors":
        noise = [noise_level(r.experiment.time, r.experiment.stress) / r.scale for r in records]
        return cls(np.array(noise), _FIRST_MISFIT)

    @classmethod
    def of(cls, records: Sequence[Record], stress: np.ndarray) -> "Errors":
        """Split a law's residuals by analysis of variance: within bins of time, and between."""
        rows = []
        for record, nodes in zip(records, stress.T, strict=False):
            residual = (record.at_samples(nodes) - record.stress)[record.order] / record.scale
            bins = np.array_split(
                residual, min(max(_BINS, _BINS_A_SWING * record.swings), residual.size // 4)
            )
            within = sum(x.var() * x.size for x in bins) / (residual.size - len(bins))
            between = sum(x.mean() ** 2 * x.size for x in bins) / len(bins)
            rows.append((within + 1e-30, between, len(bins), residual.size))
        within, between, bins, samples = np.array(rows).T
        # Few samples give a poor variance, so experiments that agree on it share one.
        doubt = np.sqrt(2 / (samples - bins))
        pooled = np.average(within, weights=samples - bins)
        variance = np.where(np.abs(np.log(within / pooled)) < 3 * doubt, pooled, within)
        ratio = np.average(between / variance, weights=bins)
        stands_out = ratio > 1 + 3.5 * np.sqrt(2 / bins.sum() + 2 / (samples - bins).sum())
        excess = np.maximum(between - variance, 0) * bins / samples
        misfit = float(np.sqrt(np.average(excess, weights=1 / (1 + (variance / 0.01) ** 2))))
        stands_out &= np.mean(excess / _floors(records) ** 2) > 1
        return cls(np.sqrt(variance), misfit if stands_out else 0.0)

    def weights(self, records: Sequence[Record]) -> np.ndarray:
        """One over the effective standard deviation of a sample, in 1/Pa."""
        share = np.array([r.phase.size for r in records]) / observations(records)
        variance = np.maximum(self.noise**2 + self.misfit**2 * share, _floors(records) ** 2 * share)
        return 1 / (np.sqrt(variance) * [r.scale for r in records])

    def expected_chi2(self, records: Sequence[Record]) -> float:
        """The χ² of a law with just these errors: the number of independent observations."""
        noise = (self.weights(records) * self.noise * [r.scale for r in records]) ** 2
        rows = np.array([np.count_nonzero(r.mass) for r in records])
        return float(np.sum(noise * rows + (1 - noise) * observations(records)))


def penalty(space: Space, point: Point) -> float:
    """What a law pays, in χ², for its freedom."""
    family, free = point.form
    terms = [i for i in free if i < space.count]
    unusual = np.count_nonzero(point.rest[terms] * space.usual_signs[terms] < 0)
    total = TERM_PENALTY * len(terms) + SIGN_PENALTY * unusual + FAMILY_PENALTY * bool(family)
    return total + PARAMETER_PENALTY * (point.form.size - len(terms))
