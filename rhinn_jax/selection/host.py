"""Where selection runs: on the CPU, in float64, on a few threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def on_host(function: Callable[P, T]) -> Callable[P, T]:
    """Run a function on the CPU in float64. JAX keeps both settings for each thread apart."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        # Many candidate laws overflow, and are dropped for it.
        with jax.enable_x64(), jax.default_device("cpu"), np.errstate(all="ignore"):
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
