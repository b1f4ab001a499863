"""Where the nodes of a stage lie, and the weights of the formula that joins them."""

from collections.abc import Callable

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]

STEPS = 64  # in a lane
_GROWTH, _GRADED = 1.45, 9  # a lane starts at first order, so its first steps are short
_STEEPEST = 1.5, 2.2  # the ratios of steps up to which the third and second orders are stable
_FINE = 4  # points of the node density for each step
_EARLIEST = 1e-2  # of the first sample's time: the fastest response to a step that is resolved


def swings(values: np.ndarray) -> int:
    """How many times a signal travels one way or the other in earnest."""
    moves = np.diff(values)
    moves = moves[moves != 0]
    if not moves.size:
        return 1
    travel = np.add.reduceat(moves, np.flatnonzero(np.diff(np.sign(moves), prepend=0)))
    directions = np.sign(travel[np.abs(travel) > 0.01 * np.ptp(values)])
    return 1 + int(np.count_nonzero(np.diff(directions)))


def node_times(
    signal: Curve, knots: np.ndarray, places: np.ndarray, stepped: bool, guide: Curve | None
) -> np.ndarray:
    """Times from the first knot to the last, one for each of the `places` from zero to one.

    Equal shares of the nodes follow the samples and the clock, reversals of the signal, bends in
    the response, and the logarithm of the time since a step.

    Args:
        knots: The times of the samples, with both ends of the stage.
        stepped: Whether the stage begins with a step.
        guide: What the response is expected to be, against time.
    """
    place, ranks = np.linspace(0, 1, _FINE * (places.size - 1) + 1), np.linspace(0, 1, knots.size)
    end, earliest = knots[-1], _EARLIEST * min(knots[1], knots[-1] / STEPS)
    fine = [np.interp(place, ranks, knots), end * place]
    fine = np.unique(np.concatenate(fine + [np.geomspace(earliest, end, place.size)] * stepped))
    fine = fine[np.diff(fine, append=np.inf) > 1e-6 * fine]
    widths = np.diff(fine)

    def slopes(curve: Curve) -> np.ndarray:
        values = curve(fine)
        return np.diff(values) / widths / (np.abs(values).max() or 1.0)

    def turns(values: np.ndarray) -> np.ndarray:
        return np.convolve(np.abs(np.diff(values)), [0.5, 0.5])

    rate = slopes(signal)
    shares = [
        np.diff(np.interp(fine, knots, ranks)) + widths / end,
        turns(np.arcsinh(rate / (0.02 * np.abs(rate).max() + 1e-3 / end))),
        np.diff(np.log(fine + earliest)) * stepped,
    ]
    if guide is not None:
        shares.append(np.sqrt(turns(slopes(guide)) * widths))
    density = sum(share / share.sum() for share in shares if share.sum() > 0.05)
    reached = np.r_[0, np.cumsum(density)]
    return np.interp(reached[-1] * places, reached, fine)


def graded(ages: np.ndarray, resolution: float = 1) -> np.ndarray:
    """Places from zero to one, evenly spaced but for a few short steps after each fresh start.

    The first shrinks as the square of the others, which keeps the whole of third order.
    """
    short = _GRADED + np.log(max(resolution, 1)) / np.log(_GROWTH)
    places = np.r_[0, np.cumsum(_GROWTH ** np.minimum(ages - short, 0))]
    return places / places[-1]


def bdf_weights(steps: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """The w of y′[k] = Σ w[j − 1] (y[k] − y[k − j]), from Lagrange's polynomial on those nodes.

    The order at a step is the one given, at most 3, or lower where the steps grow quickly.
    """
    earlier = np.stack([np.roll(steps, j) for j in range(3)])
    growth = earlier[:-1] / earlier[1:]
    orders = np.minimum(
        orders, 1 + (growth[0] < _STEEPEST[1]) + (growth.max(axis=0) < _STEEPEST[0])
    )
    q = (np.arange(3)[:, None] < orders) / np.cumsum(earlier, axis=0)
    gaps = (q - np.roll(q, 1, axis=0)) * (q - np.roll(q, 2, axis=0))
    return q**3 / np.where(q > 0, gaps, 1.0)
