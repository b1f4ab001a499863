"""An `Objective`'s residuals as a pure function of a trajectory."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse import csr_array

from ..law.assembly import LINEAR, moduli_of
from ..rheometer.grid.course import Course
from ..rheometer.grid.linearised import Outputs
from ..selection.objective import Objective, ridge
from ..selection.steady_records import SteadyRecord

Seen = Float[Array, " slot"]
Rows = Float[Array, " row"]


class _Sparse(eqx.Module):
    rows: Int[Array, " entry"]
    columns: Int[Array, " entry"]
    values: Float[Array, " entry"]
    height: int = eqx.field(static=True)

    @classmethod
    def of(cls, matrix: csr_array) -> "_Sparse":
        entries = matrix.tocoo()
        rows, columns = map(jnp.asarray, entries.coords)
        return cls(rows, columns, jnp.asarray(entries.data), len(matrix.indptr) - 1)

    def __matmul__(self, vector: Array) -> Array:
        terms = self.values * vector[self.columns]
        return jnp.zeros(self.height).at[self.rows].add(terms, indices_are_sorted=True)


class Readout(eqx.Module):
    """What the instrument shows of a trajectory, and by how much that misses the data.

    Attributes:
        knee: For each slot of a steady test, as in `SteadyRecord`. It is zero in a time series.
        linear, omega, storage: The slots of moduli in the linear limit, which are not simulated.
        effects, fitting: Of offsets and artefacts, and the matrix that fits them to the misses.
    """

    reading: _Sparse
    knee: Float[Array, " slot"]
    linear: Int[Array, " modulus"]
    omega: Float[Array, " modulus"]
    storage: Bool[Array, " modulus"]
    weights: _Sparse
    target: Rows
    effects: Float[Array, "slot unknown"]
    fitting: Float[Array, "unknown row"]

    @classmethod
    def of(
        cls,
        objective: Objective,
        course: Course,
        response: np.ndarray,
        without: np.ndarray | None = None,
    ) -> "Readout":
        """Gains act on `response`, which is near the data. Slots `without` do not count."""
        data, (weights, target, effects) = objective.data, objective.matrices(response, without)
        knee, omega, storage = np.zeros((3, response.size))
        slots = data.by_record(np.arange(response.size))
        for record, own in zip(data.records, slots, strict=True):
            if isinstance(record, SteadyRecord):
                knee[own], omega[own] = record.knee, record.linear_omega
                storage[own] = record.signal == "storage"
        linear = np.flatnonzero(omega)
        return cls(
            reading=_Sparse.of(data.reading(course.sign.shape[1])),
            knee=jnp.asarray(knee),
            linear=jnp.asarray(linear),
            omega=jnp.asarray(omega[linear]),
            storage=jnp.asarray(storage[linear] > 0),
            weights=_Sparse.of(weights),
            target=jnp.asarray(target),
            effects=jnp.asarray(effects),
            fitting=jnp.asarray(-ridge(weights @ effects)),
        )

    def seen(self, course: Course, outputs: Outputs, at_rest: dict[str, Array]) -> Seen:
        """At each slot, given the modulus and the slots of each mode at rest."""
        seen = self.reading @ course.trajectory(outputs).ravel()
        moduli = moduli_of(self.omega, [at_rest.get(x, jnp.zeros(1)) for x in LINEAR], jnp)
        seen = seen.at[self.linear].set(jnp.where(self.storage, moduli.real, moduli.imag))
        is_steady = self.knee > 0
        return jnp.where(is_steady, jnp.arcsinh(seen / jnp.where(is_steady, self.knee, 1)), seen)

    def shown(self, seen: Seen) -> tuple[Seen, Rows]:
        """With the offsets and artefacts that suit it best; and the residuals, priors included."""
        unknowns = self.fitting @ (self.weights @ seen - self.target)
        shown = seen + self.effects @ unknowns
        return shown, jnp.concatenate([self.weights @ shown - self.target, unknowns])
