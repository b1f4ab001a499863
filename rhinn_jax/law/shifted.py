"""A law whose numbers depend on temperature, or on another condition.

With z for the distance from the reference and g = z / (1 + κ z), all times are multiplied by a and
all stresses by b, and each number p then has a factor of its own:

    ln a = s g        ln b = m z / (1 + κ₀ z)        p(z) = p aⁱ bʲ exp(u g + v g²)

Here p is in Paʲ sⁱ. For a temperature κ₀ is 1/T at the reference, in kelvin, and otherwise zero.
Arrhenius' law has κ = κ₀, and that of Williams, Landel and Ferry κ = 1/C₂.
"""

import math
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np
from jax.core import Tracer
from jaxtyping import ArrayLike

from ..data.arrays import namespace
from ..data.levels import ABSOLUTE_ZERO, TEMPERATURE
from ..errors import InputError
from .assembly import AnyLaw, Assembly, quantity
from .law import Law, as_leaf
from .provenance import quoted
from .scaling import scaling_of
from .templates import carried

GAS_CONSTANT = 8.314462618  # J/(mol K)
_NUDGE = 1e-7
_LARGEST_LOG = 200.0  # of a shift factor


@dataclass(frozen=True)
class Condition:
    """What a law depends on.

    Attributes:
        reference: The value at which the law's own numbers hold. A temperature is in °C.
        measured: The lowest and highest value in the data, if there were any.
        logarithmic: Whether the distance is ln(value / reference), and not their difference.
    """

    name: str
    reference: float
    measured: tuple[float, float] | None = None
    logarithmic: bool = False

    def __post_init__(self) -> None:
        self.require_possible(self.reference)

    def require_possible(self, value: float) -> None:
        least = ABSOLUTE_ZERO if self.name == TEMPERATURE else 0 if self.logarithmic else -math.inf
        if not least < value < math.inf:
            bound = f" above {self.shown(least)}" * math.isfinite(least)
            raise InputError(f"The {self.label} is {value:g}. Give a finite number{bound}.")

    @property
    def label(self) -> str:
        """Its name, on one line of ASCII."""
        return self.name if self.name.isascii() and self.name.isidentifier() else quoted(self.name)

    @property
    def usual_curvature(self) -> float:
        return 1 / (self.reference - ABSOLUTE_ZERO) if self.name == TEMPERATURE else 0.0

    def distance(self, value: ArrayLike) -> np.ndarray:
        xp = namespace(value)
        level: np.ndarray = xp.asarray(value, float)
        return xp.log(level / self.reference) if self.logarithmic else level - self.reference

    def nearest_measured(self, value: float) -> float:
        return float(np.clip(value, *self.measured)) if self.measured else value

    def shown(self, *values: float) -> str:
        """A value, or the ends of a range, with any unit."""
        if self.name != TEMPERATURE:
            return " to ".join(f"{x:.4g}" for x in values)
        return " to ".join(f"{round(x, 2):g}" for x in values) + " °C"

    def where(self, value: float) -> str:
        return f"at a {self.label} of {self.shown(value)}"


class Dependence(eqx.Module):
    """s, κ, m, u and v of the equations above. The last two have the shape of the `numbers`."""

    time: np.ndarray
    curvature: np.ndarray
    modulus: np.ndarray
    slopes: np.ndarray
    bends: np.ndarray

    def for_law(self, source: AnyLaw, target: AnyLaw) -> "Dependence":
        """With its rows, which go with the numbers of one law, arranged for another."""
        own = (carried(np.asarray(x), source, target) for x in (self.slopes, self.bends))
        return Dependence(self.time, self.curvature, self.modulus, *own)

    def nudged(self, changes: "Dependence") -> "Dependence":
        """A batch along a last axis: this, and then this a little along each of the changes."""
        return jax.tree.map(_nudged, self, changes)


def _nudged(value: np.ndarray, changes: np.ndarray) -> np.ndarray:
    padded = np.concatenate([np.zeros((*changes.shape[:-1], 1)), changes], axis=-1)
    return np.asarray(value)[..., None] + _NUDGE * padded


class ShiftedLaw(eqx.Module):
    """A law at a reference, and how it changes away from there. It is a pytree.

    `at` gives a plain law. Where no value is given, as in `simulate`, the reference is meant.

    Example:
        >>> from rhinn_jax import assemblies
        >>> cold = assemblies.MAXWELL(modulus=100.0, relaxation_time=2.0)
        >>> melt = ShiftedLaw.arrhenius(cold, energy=60e3, reference=20.0)
        >>> round(float(melt.at(40.0).parameters["relaxation_time"]), 3)
        0.415
    """

    law: AnyLaw
    dependence: Dependence
    condition: Condition = eqx.field(static=True)

    @classmethod
    def of(
        cls, law: AnyLaw, condition: Condition, time: ArrayLike, curvature: ArrayLike
    ) -> "ShiftedLaw":
        """The law with one shift of all its times, given by s and κ."""
        still = np.zeros(np.shape(_numbers(law)))
        curve = (as_leaf(x) for x in (time, curvature, 0.0))
        return cls(law, Dependence(*curve, still, still), condition)  # pyright: ignore

    @classmethod
    def arrhenius(cls, law: AnyLaw, energy: float, reference: float) -> "ShiftedLaw":
        """The law, which holds at `reference` in °C, with an activation energy in J/mol."""
        curvature = (condition := Condition(TEMPERATURE, reference)).usual_curvature
        return cls.of(law, condition, -energy / GAS_CONSTANT * curvature**2, curvature)

    @classmethod
    def wlf(cls, law: AnyLaw, c1: float, c2: float, reference: float) -> "ShiftedLaw":
        """Likewise with log₁₀ a = −C₁ (T − T_ref) / (C₂ + T − T_ref), and C₂ in kelvin."""
        return cls.of(law, Condition(TEMPERATURE, reference), -math.log(10) * c1 / c2, 1 / c2)

    def at(self, value: ArrayLike) -> AnyLaw:
        """The plain law at one temperature in °C, or one value of the condition.

        It composes with `jit`, `vmap` and `grad`, over the value and over this law.

        Raises:
            InputError: If the shift has no meaning there. Under `jit` the numbers are then NaN.
        """
        if namespace(self, value) is np:
            self._require_defined(value)
        law, rows = self.law, self._numbers_at(value, _numbers(self.law), self.dependence)
        if isinstance(law, Law):
            return law.with_numbers(rows[: len(law.terms)], [*rows[len(law.terms) :]])
        pairs = zip(sorted(law.parameters.items()), rows, strict=True)
        return law.with_parameters({k: row if np.ndim(x) else row[0] for (k, x), row in pairs})

    def factors(self, value: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The shift factors a, of time, and b, of modulus, at some values of the condition."""
        log_time, log_modulus, _ = self.curves(value, self.dependence)
        xp = namespace(self, value)
        return xp.exp(log_time), xp.exp(log_modulus)

    def curves(self, value: ArrayLike, dependence: Dependence) -> tuple[np.ndarray, ...]:
        """ln a, ln b and g for that dependence, which may be a batch."""
        distance, xp = self.condition.distance(value), namespace(dependence, value)
        gap = 1 + dependence.curvature * distance
        curved = distance / xp.where(gap > 0, gap, xp.nan)
        usual = distance / (1 + self.condition.usual_curvature * distance)
        return dependence.time * curved, dependence.modulus * usual, curved

    def _numbers_at(
        self, value: ArrayLike, numbers: np.ndarray, dependence: Dependence
    ) -> np.ndarray:
        xp, (constant, slopes) = namespace(numbers, dependence, value), scaling_of(self.law)
        further = (1,) * (numbers.ndim - 1)
        pascal, second = constant.reshape(2, -1, *further) + xp.tensordot(slopes, numbers, 1)
        log_time, log_modulus, curved = self.curves(value, dependence)
        own = (dependence.slopes + dependence.bends * curved) * curved
        shifted = numbers * xp.exp(second * log_time + pascal * log_modulus + own)
        if isinstance(self.law, Law):
            return shifted
        ends = np.array([quantity(name)[2:] for name in sorted(self.law.parameters)]).T
        low, high = ends.reshape(2, -1, *further)
        return xp.where(shifted < low, low, xp.where(shifted > high, high, shifted))

    def _require_defined(self, value: ArrayLike) -> None:
        condition = self.condition
        if np.ndim(value):
            raise InputError(f"Give one {condition.label} at a time, or use jax.vmap.")
        condition.require_possible(level := float(np.asarray(value)))
        if not np.abs(self.curves(level, self.dependence)[:2]).max() < _LARGEST_LOG:
            raise InputError(
                f"The law's shift diverges on the way to {condition.shown(level)}, as WLF's does"
                f" at the Vogel temperature. Stay nearer to {condition.shown(condition.reference)}."
            )

    # What follows needs concrete numbers, so it runs outside `jit`.

    def changes_at(self, value: float, numbers: np.ndarray, dependence: Dependence) -> np.ndarray:
        """How the numbers there change, for changes here along a last axis of directions."""
        batch = _nudged(self.law.numbers(), numbers), self.dependence.nudged(dependence)
        found = self._numbers_at(value, *batch)
        return (found[..., 1:] - found[..., :1]) / _NUDGE

    @property
    def superposes(self) -> bool:
        """Whether it only shifts times and stresses, so that its curves fall on a master curve."""
        return not (np.any(self.dependence.slopes) or np.any(self.dependence.bends))

    def with_law(self, law: AnyLaw) -> "ShiftedLaw":
        """Another law at the reference, with the same shift of times and stresses."""
        old, still = self.dependence, np.zeros(law.numbers().shape)
        shift = Dependence(old.time, old.curvature, old.modulus, still, still)
        return ShiftedLaw(law, shift, self.condition)

    def pruned(self) -> "ShiftedLaw":
        """Without unused terms and parts. Modes that agree only at the reference stay apart."""
        dependence = self.dependence.for_law(self.law, law := self.law.pruned())
        if isinstance(law, Assembly):
            differs = np.ptp([dependence.slopes, dependence.bends], axis=-1).any(axis=0)
            rows = zip(sorted(law.parameters), law.numbers(), differs, strict=True)
            each = Assembly(law.parts, law.parameters | {k: x for k, x, apart in rows if apart})
            law = law.with_parameters(each.parameters)
        return ShiftedLaw(law, dependence, self.condition)

    def __str__(self) -> str:
        return f"{self.law}\n({self.condition.where(self.condition.reference)})"


def _numbers(law: AnyLaw) -> np.ndarray:
    """`law.numbers()`, also where it is traced."""
    if not any(isinstance(x, Tracer) for x in jax.tree.leaves(law)):
        return law.numbers()
    xp, values = namespace(law), [law.parameters[name] for name in sorted(law.parameters)]
    if isinstance(law, Law):
        return xp.concatenate([law.coefficients, xp.array(values, float)])
    return xp.stack([xp.broadcast_to(x, (max(law.modes, 1),)) for x in values])


def plain(law: AnyLaw | ShiftedLaw) -> AnyLaw:
    """The law itself or, if it depends on a condition, that at the reference."""
    return law.law if isinstance(law, ShiftedLaw) else law
