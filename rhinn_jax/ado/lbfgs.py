"""A fixed number of L-BFGS steps, in one compiled loop."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, PyTree, Scalar

MEMORY = 50


def minimise(
    loss: Callable[[PyTree], Scalar], start: PyTree, steps: int
) -> tuple[PyTree, Float[Array, " step"]]:
    """The best point visited, and the loss before each step.

    In float32 the line search can fail and step uphill, so the last point is not always the best.
    """
    flat, unravel = ravel_pytree(start)  # one vector makes the recursion a few large operations
    objective = jax.jit(lambda x: loss(unravel(x)))
    solver = optax.lbfgs(memory_size=MEMORY)
    value_and_grad = optax.value_and_grad_from_state(objective)

    def step(carry: tuple, _: None) -> tuple[tuple, ArrayLike]:
        x, state, best, least = carry
        value, grad = value_and_grad(x, state=state)
        updates, state = solver.update(grad, state, x, value=value, grad=grad, value_fn=objective)
        x, reached = x + updates, optax.tree.get(state, "value")
        best, least = jnp.where(reached < least, x, best), jnp.fmin(reached, least)
        return (x, state, best, jnp.fmin(least, value)), value

    carry = flat, solver.init(flat), flat, jnp.asarray(jnp.inf, flat.dtype)
    (_, _, best, _), losses = jax.lax.scan(step, carry, length=steps)
    return unravel(best), jnp.asarray(losses)
