"""Marking what a failed simulation left unknown, in its derivatives as well as its value."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree


def undefined_where(failed: Any, values: Array, inputs: PyTree) -> Array:
    """`values`, but NaN where `failed`. There its derivative along any of `inputs` is NaN too.

    A derivative that makes no use of those places is unharmed, so a batch can mask its failures.
    Multiplying by NaN would spoil that one too, since zero times NaN is NaN.
    """

    def spoil(_: Any, nudge: Array) -> Array:
        return jnp.where(nudge == 0, 0.0, jnp.nan).astype(nudge.dtype)

    # Unequal weights, so that no nudge of the inputs cancels itself.
    leaves = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(inputs)])
    total = jnp.sum(leaves * jnp.sqrt(2.0 + jnp.arange(leaves.size)))
    # This is the way to give a map of one's own to both forward and reverse mode.
    spoilt = jax.lax.custom_linear_solve(lambda x: x, jnp.full_like(values, total), spoil, spoil)
    return jnp.where(failed, jnp.nan + spoilt, values)
