"""Parallel plates, between which the strain grows from nothing on the axis to its value at the rim.

With r the radius over that of the rim, the instrument shows

    2M/πR³ = 4 ∫ σ(r γ) r² dr        4F/πR² = 4 ∫ N1(r γ) r dr

Gauss-Jacobi quadrature makes each a weighted sum over a few rings of the sample. The rule with one
ring is the usual single-point correction at r = 3/4, which is exact for a linear material and for a
plastic one, and within 1.1% for any power law that thins.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import Signal
from .protocol import Protocol, Stage
from .response import Sample


class Rings(NamedTuple):
    """Radii, and the weights with which a signal at each counts. Σ weight × radius is 1."""

    radii: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_a_plate(cls, count: int) -> "Rings":
        from scipy.special import roots_sh_jacobi

        radii, weights = roots_sh_jacobi(count, 3, 3)
        return cls(radii, 4 * weights)

    def weights_of(self, signal: Signal) -> np.ndarray:
        return self.weights / self.radii if signal == "n1" else self.weights


UNIFORM = Rings(np.ones(1), np.ones(1))


def at_radius(protocol: Protocol, radius: float, known: dict[object, Stage]) -> Protocol:
    """What a ring goes through. Protocols keep their stages in common, by way of `known`."""
    if radius == 1:
        return protocol

    def scaled(stage: Stage) -> Stage:
        if (key := (id(stage), radius)) not in known:
            known[key] = replace(stage, signal=stage.signal.times(radius))
        return known[key]

    return replace(
        protocol,
        stages=tuple(map(scaled, protocol.stages)),
        history=tuple(map(scaled, protocol.history)),
        before=Sample(protocol.before.time, *(radius * x for x in protocol.before[1:])),
        origin=radius * protocol.origin,
    )
