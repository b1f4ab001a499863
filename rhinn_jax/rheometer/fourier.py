"""Moduli, higher harmonics and dissipation of an oscillation, measured or simulated."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Complex, Float

from ..data import Experiment
from ..data.arrays import namespace
from ..errors import InputError
from .response import Response

HIGHEST_ORDER = 9
_WHOLE = 0.01  # a record this close to a whole number of cycles counts as whole


class Harmonics(eqx.Module):
    """Each signal as its mean plus Re Σ amplitude[n − 1]·exp(inωt), for n = 1, 2, 3, ...

    With the phase set so that γ = γ₀ sin ωt, the stress is γ₀ Σ (G′ₙ sin nωt + G″ₙ cos nωt).
    An order that the sampling cannot resolve is NaN.
    """

    omega: Float[Any, "*batch"]
    strain: Complex[Any, "*batch order"]
    stress: Complex[Any, "*batch order"]

    @property
    def orders(self) -> np.ndarray:
        return np.arange(1, self.stress.shape[-1] + 1)

    @property
    def strain_amplitude(self) -> Any:
        return abs(self.strain[..., 0])

    @property
    def stress_amplitude(self) -> Any:
        return abs(self.stress[..., 0])

    def _ratio(self, response: Any, imposed: Any) -> Any:
        size = abs(imposed[..., :1])
        return 1j * response / (1j * imposed[..., :1] / size) ** self.orders / size

    @property
    def moduli(self) -> Any:
        """G′ₙ + iG″ₙ in Pa, for each order."""
        return self._ratio(self.stress, self.strain)

    @property
    def compliances(self) -> Any:
        """J′ₙ − iJ″ₙ in 1/Pa, for each order: the like for a sinusoidal stress."""
        return self._ratio(self.strain, self.stress)

    @property
    def storage(self) -> Any:
        """G′ in Pa."""
        return self.moduli[..., 0].real

    @property
    def loss(self) -> Any:
        """G″ in Pa."""
        return self.moduli[..., 0].imag

    @property
    def elastic_chebyshev(self) -> Any:
        """e₁, e₃, e₅, ... in Pa: the elastic stress is γ₀ Σ eₙ Tₙ(γ/γ₀)."""
        return self.moduli[..., ::2].real * (-1) ** (self.orders[::2] // 2)

    @property
    def viscous_chebyshev(self) -> Any:
        """v₁, v₃, v₅, ... in Pa s: the viscous stress is ωγ₀ Σ vₙ Tₙ(γ̇/ωγ₀)."""
        return self.moduli[..., ::2].imag / self.omega[..., None]

    @property
    def dissipation(self) -> Any:
        """∮σ dγ, the energy dissipated in a cycle, in J/m³."""
        work = np.pi * self.orders * (self.stress * self.strain.conj()).imag
        return work[..., 0] + namespace(self).nansum(work[..., 1:], axis=-1)


def harmonics(
    record: Experiment | Response, omega: Any = None, *, highest: int = HIGHEST_ORDER
) -> Harmonics:
    """Fourier analysis of a record's last whole cycles, whose times need not be even.

    It runs in NumPy unless the record is traced. A batch of responses gives a batch of results.

    Args:
        omega: In rad/s. An experiment's is found from its data.

    Returns:
        G′ₙ and G″ₙ of σ = γ₀ Σ (G′ₙ sin nωt + G″ₙ cos nωt), and what follows from them.

    Example:
        >>> time = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        >>> stress = 8 * np.sin(time) + 3 * np.cos(time) + np.sin(3 * time)
        >>> found = harmonics(Experiment(time, 0.1 * np.sin(time), stress), omega=1.0)
        >>> [round(float(x), 6) for x in (found.storage, found.loss, found.moduli[2].real)]
        [80.0, 30.0, 10.0]
    """
    if omega is None:
        if not isinstance(record, Experiment) or record.period is None:
            raise InputError("The record has no known period. Give omega, in rad/s.")
        omega = 2 * np.pi / record.period
    signals = record.time, record.strain, record.stress, omega
    xp = namespace(signals)
    time, strain, stress, omega = (xp.asarray(x, dtype=float) for x in signals)
    phase = omega[..., None] * (time - time[..., :1])
    weights, per_cycle = _whole_cycles(phase)

    orders = np.arange(1, highest + 1)
    resolved = 2 * orders + 0.5 < per_cycle
    waves = xp.exp(1j * phase[..., None] * orders) * resolved[..., None, :]
    design = xp.concatenate([waves.real, -waves.imag, xp.ones_like(phase)[..., None]], axis=-1)
    weighted = (design * weights[..., None]).mT
    gram = weighted @ design
    gram = gram + np.eye(2 * highest + 1) * (gram == 0)  # for the orders left out
    fit = xp.linalg.solve(gram, weighted @ xp.stack([strain, stress], axis=-1))
    amplitudes = fit[..., :highest, :] + 1j * fit[..., highest:-1, :]
    amplitudes = xp.where(resolved[..., None], amplitudes, complex(np.nan, np.nan))
    return Harmonics(omega, amplitudes[..., 0], amplitudes[..., 1])


def _whole_cycles(phase: Any) -> tuple[Any, Any]:
    """The phase that each sample stands for within the last whole cycles, and samples a cycle."""
    xp = namespace(phase)
    ends = 2 * phase[..., :1] - phase[..., 1:2], phase, 2 * phase[..., -1:] - phase[..., -2:-1]
    padded = xp.concatenate(ends, axis=-1)
    edges = (padded[..., 1:] + padded[..., :-1]) / 2
    cycles = xp.floor((edges[..., -1:] - edges[..., :1]) / (2 * np.pi) + _WHOLE)
    if xp is np and (cycles < 1).any():
        raise InputError("The record is shorter than one cycle. Check omega, which is in rad/s.")
    weights = xp.diff(xp.maximum(edges, edges[..., -1:] - 2 * np.pi * cycles), axis=-1)
    return weights, (weights > 0.5 * xp.diff(edges, axis=-1)).sum(-1, keepdims=True) / cycles
