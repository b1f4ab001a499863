"""An assembly as an ordinary differential equation, under each kind of control.

Its hidden variables are each component of every mode in turn, and then the broken shares.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from ..data.arrays import namespace
from ..law import Assembly
from ..law.assembly import COMPONENTS, RATES, motion, variables
from ..law.parts import STRUCTURE_SLOTS
from ..law.symmetry import EVEN, ODD
from .response import Sample
from .solver import Vector
from .systems import Imposed, System, rate_at_which_zero

_ROUNDING, _SMALLEST_STRAIN = 100.0, 1e-5
_PARITIES = (EVEN, ODD, EVEN, EVEN)  # of the components


def hidden_at(law: Assembly, before: Sample) -> Any:
    """The hidden variables of a sample of which only the signals are known."""
    xp = namespace(law, before)
    tensor = [x + xp.zeros(law.modes) for x in law.loaded(before.stress, before.rate, xp)]
    return xp.concatenate([*tensor, xp.zeros(law.structures)])


class _AssemblySystem(System):
    flow: Array  # one of `FLOWS`

    def _split(self, hidden: Vector) -> tuple[Array, Array]:
        count = len(COMPONENTS) * self.law.modes
        return hidden[:count].reshape(len(COMPONENTS), self.law.modes), hidden[count:]

    def _known(self, hidden: Vector, rate: Scalar) -> dict[str, Any]:
        tensor, shares = self._split(hidden)
        return motion(rate, list(self.flow)) | variables(tensor, list(shares))

    def rates(self, hidden: Vector, rate: Scalar) -> Vector:
        known, shares = self._known(hidden, rate), self._split(hidden)[1]
        slots = self.law.evaluate(STRUCTURE_SLOTS, known)
        kinetics = zip(shares, self.law.kinetics(*slots), strict=True)
        changes = [breaking * (1 - x) - healing * x for x, (breaking, healing) in kinetics]
        return jnp.concatenate([*self.law.evaluate(RATES, known), jnp.array(changes, float)])

    def stresses(self, hidden: Vector, rate: Scalar) -> tuple[Scalar, Scalar]:
        """The stress that the flow works against, and N1."""
        shear, normal, *viscous = self.law.stresses(self._known(hidden, rate))
        shear, normal = shear.sum() + jnp.mean(viscous[0]), normal.sum() + jnp.mean(viscous[1])
        return jnp.where(self.flow[0], shear, normal), normal

    def parities(self) -> tuple[int, ...]:
        tensor = (x for x in _PARITIES for _ in range(self.law.modes))
        return *tensor, *[EVEN] * self.law.structures

    def sizes(self, peak: Vector) -> Vector:
        tensor, shares = self._split(self.hidden(peak))
        # A normal component that should be zero picks up the rounding of a stretch near 1.
        rounding = _ROUNDING * jnp.finfo(peak.dtype).eps ** 0.5
        floors = np.equal(_PARITIES, EVEN)[:, None] * rounding * (1 + tensor.max(axis=0))
        # Under a yield stress the strain is next to nothing, which is no measure for what follows.
        strain = jnp.maximum(peak[: len(self.responses)], _SMALLEST_STRAIN * self.law.is_viscous)
        return jnp.concatenate([strain, jnp.maximum(tensor, floors).ravel(), shares])

    def shown(self, unknowns: Vector, sample: Sample) -> tuple[Vector, Scalar]:
        hidden = self.hidden(unknowns)
        broken = jnp.full(len(self.law.states), self._known(hidden, sample.rate)["broken"])
        return broken, self.stresses(hidden, sample.rate)[1]

    @property
    def feels_accel(self) -> bool:
        return False

    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        return jnp.ones(())


class AssemblyUnderStrain(_AssemblySystem):
    responses, outputs, stepped = (), ("stress",), 1

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        stress = self.stresses(unknowns, imposed.slope)[0]
        return Sample(time, imposed.value, imposed.slope, stress)

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        return self.rates(unknowns, imposed.slope)


class AssemblyUnderStress(_AssemblySystem):
    """A viscosity bears what the modes do not. Without one, the modes must keep pace."""

    responses, outputs, stepped = ("strain",), ("strain", "rate"), 0

    def _rate(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        hidden = self.hidden(unknowns)

        def excess(rate: Scalar) -> Scalar:
            if self.law.is_viscous:
                return self.stresses(hidden, rate)[0] - imposed.value
            change = self.rates(hidden, rate)
            return (
                jax.jvp(lambda x: self.stresses(x, rate)[0], [hidden], [change])[1] - imposed.slope
            )

        return rate_at_which_zero(excess)

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        return Sample(time, unknowns[0], self._rate(unknowns, imposed), imposed.value)

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        rate = self._rate(unknowns, imposed)
        return jnp.append(rate, self.rates(self.hidden(unknowns), rate))


class AssemblyWithInertia(_AssemblySystem):
    """The motor accelerates under the stress that the sample does not bear."""

    inertia: Scalar
    responses, outputs, stepped = ("strain", "rate"), ("strain", "rate", "stress"), 0

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        strain, rate = unknowns[:2]
        return Sample(time, strain, rate, self.stresses(self.hidden(unknowns), rate)[0])

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        hidden, rate = self.hidden(unknowns), unknowns[1]
        accel = (imposed.value - self.stresses(hidden, rate)[0]) / self.inertia
        return jnp.concatenate([jnp.stack([rate, accel]), self.rates(hidden, rate)])
