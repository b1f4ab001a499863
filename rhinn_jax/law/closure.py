"""A function inside a law that is not written in terms, such as a network."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PyTree

from ..errors import InputError
from .evaluation import value
from .term import Term

FACTOR_OF = {"fluidity": "relaxation", "viscosity": "viscous"}  # the slot that each multiplies

Rows = Float[Array, "row input"]


class Closure(eqx.Module):
    """A positive function of some invariants, to multiply an assembly's relaxation or viscosity.

    Its weights are leaves of the law, so `jax.grad` and optax reach them.

    Args:
        function: A Flax Linen module, or a callable of the weights and the inputs, or of the inputs
            alone if there are no weights. It takes an array row × input, and gives one positive
            number for each row, regardless of the others.
        inputs: Terms in the invariants and the law's parameters, such as "relaxation_time*rate".
        weights: A module's variables, or any pytree of floats.

    Example:
        >>> thinning = Closure(lambda k, x: 1 + k * x[:, 0] ** 2, ["size"], weights=3.0)
        >>> float(thinning({"size": 2.0}))
        13.0
    """

    weights: PyTree
    function: Callable[..., object] = eqx.field(static=True)
    inputs: tuple[Term, ...] = eqx.field(static=True)

    def __init__(self, function: Any, inputs: Sequence[str | Term], weights: PyTree = None) -> None:
        if not callable(function):
            raise InputError(f"A closure needs a function or a Flax module, not {function!r:.60}.")
        if isinstance(inputs, str) or not inputs:
            raise InputError('Give the inputs of a closure as a list, such as ["rate", "size"].')
        if _is_linen(function) and weights is None:
            raise InputError("A Flax module needs its variables. Give weights=module.init(...).")
        self.function, self.weights = function, weights
        self.inputs = tuple(Term(str(x)) for x in inputs)

    @property
    def names(self) -> tuple[str, ...]:
        """The invariants and parameters in its inputs."""
        return tuple(dict.fromkeys(name for term in self.inputs for name in term.names))

    def with_weights(self, weights: PyTree) -> "Closure":
        return Closure(self.function, self.inputs, weights)

    def __call__(self, known: Mapping[str, ArrayLike], xp: ModuleType = jnp) -> Any:
        """Its value, given those `names`, which broadcast."""
        columns = jnp.broadcast_arrays(*(value(x, known, xp, signed=False) for x in self.inputs))
        rows: Rows = jnp.stack([1.0 * x.ravel() for x in columns], axis=1)
        function: Any = self.function
        function = function.apply if _is_linen(function) else function
        found = jnp.asarray(
            function(rows) if self.weights is None else function(self.weights, rows)
        )
        if found.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(
                f"A closure gave the shape {found.shape} for inputs of shape {rows.shape}. Return"
                " one number for each row, as x[:, 0] does."
            )
        return xp.asarray(found.astype(rows.dtype).reshape(columns[0].shape))


def _is_linen(function: object) -> bool:
    """Without importing Flax, which a prediction does not need."""
    return hasattr(function, "apply") and hasattr(function, "init")
