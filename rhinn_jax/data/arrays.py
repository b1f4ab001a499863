"""Code that serves both the host and traced functions picks its array library here."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer


def namespace(*trees: Any) -> ModuleType:
    """`jax.numpy` if any leaf is traced. Otherwise NumPy, which compiles nothing."""
    traced = any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))
    return jnp if traced else np
