"""Where selection runs: on the CPU, in float64, on a few threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import wraps

import jax
import numpy as np

from ..errors import InputError


def cpu() -> AbstractContextManager[None]:
    """Compute on the CPU, which solves a small problem sooner than an accelerator would."""
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):
        raise InputError(
            f"JAX is limited to {platforms}, and laws are solved on the CPU. Set"
            f" JAX_PLATFORMS={platforms},cpu before importing it."
        )
    return jax.default_device("cpu")


def on_host[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run a function on the CPU in float64. JAX keeps both settings for each thread apart."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        # Many candidate laws overflow, and are dropped for it.
        with jax.enable_x64(), cpu(), np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return wrapped


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that is not waited for on the way out, so that Ctrl-C takes effect at once."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
