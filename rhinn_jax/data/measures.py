"""Small measures of signals that every layer shares."""

import math
from typing import Any

import numpy as np

_MAD_TO_SIGMA = 1.4826
_ORDER = 4


def relative_absolute_error(predicted: Any, measured: Any) -> Any:
    """Σ|predicted − measured| / Σ|measured| along the last axis, of NumPy or JAX arrays.

    Example:
        >>> import numpy as np
        >>> float(relative_absolute_error(np.array([1.0, -2.0]), np.array([1.0, -3.0])))
        0.25
    """
    return abs(predicted - measured).sum(-1) / abs(measured).sum(-1)


def noise_level(time: np.ndarray, signal: np.ndarray) -> float:
    """Standard deviation of the white noise on a smooth signal.

    A fourth divided difference cancels any cubic, also at uneven times, and leaves the noise.
    Taking the median ignores the few samples at which the signal itself turns sharply.
    """
    if time.size <= _ORDER:
        return 0.0
    stride = 1 + time.size // 20_000
    times, values = (
        np.lib.stride_tricks.sliding_window_view(x, _ORDER + 1)[::stride] for x in (time, signal)
    )
    gaps = (times[:, :, None] - times[:, None, :]) / np.ptp(times, axis=1)[:, None, None]
    weights = 1 / np.prod(gaps + np.eye(_ORDER + 1), axis=2)
    differences = np.sum(weights * values, axis=1) / np.linalg.norm(weights, axis=1)
    return float(_MAD_TO_SIGMA * np.median(np.abs(differences)))


def padded_size(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, ..., so that new data seldom has a new shape."""
    power = 2 ** math.ceil(math.log2(max(size, 1)))
    return power * 3 // 4 if size <= power * 3 // 4 else power
