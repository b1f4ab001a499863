"""Strain histories laid out on the grid of the midpoint rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from .midpoint import Drive

Curve = Callable[..., np.ndarray]  # curve(times, order) is a derivative of that order

CYCLE_STEPS = 128  # over half a cycle
FIXED = 1e-7  # the latitude, relative to its scale, of a starting value that is known
_FINE = 8  # samples of the node density for each step


class Track(NamedTuple):
    """One strain history at its nodes."""

    times: np.ndarray
    strain: np.ndarray
    rate: np.ndarray
    cyclic: bool


def lay_track(
    strain: Curve, samples: np.ndarray, steps: int, cyclic: bool, stress: Curve | None = None
) -> Track:
    """Place nodes by the samples' density, and more where the flow reverses or stress bends."""
    place = np.linspace(0, 1, _FINE * steps + 1)
    fine = np.interp(place, np.linspace(0, 1, samples.size), samples)
    rate = strain(fine, 1)
    shares = [
        np.ones(fine.size - 1) / (fine.size - 1) + np.diff(fine) / fine[-1],
        np.abs(np.diff(np.arcsinh(rate / (0.02 * np.abs(rate).max())))),
    ]
    if stress is not None:
        bend = np.abs(stress(fine[1:], 2)) / np.abs(stress(fine, 0)).max()
        shares.append(np.sqrt(bend) * np.diff(fine))
    density = sum(share / share.sum() for share in shares if share.sum() > 1e-3)
    reached = np.r_[0, np.cumsum(density)]
    times = np.interp(np.linspace(0, reached[-1], steps + 1), reached, fine)
    values = strain(times, 0)
    return Track(times, values - cyclic * (values[0] + values[-1]) / 2, strain(times, 1), cyclic)


def drive_of(tracks: Sequence[Track]) -> Drive:
    times, strain, rate, cyclic = (np.stack(x, axis=-1) for x in zip(*tracks, strict=True))
    step = np.diff(times, axis=0)
    gained = np.diff(rate, axis=0)
    mean = (strain[1:] + strain[:-1]) / 2 - step * gained / 12
    return Drive(step, mean, np.diff(strain, axis=0) / step, gained / step, cyclic)


def led_in(track: Track, rise: float, steps: int) -> Track:
    """The track with `steps` more before it, in which the sample leaves rest smoothly."""
    ends = [0.0, track.strain[0]], [0.0, track.rate[0]]
    curve, times = CubicHermiteSpline([-rise, 0.0], *ends), np.linspace(-rise, 0, steps + 1)[:-1]
    lead = (times, curve(times), curve(times, 1))
    times, strain, rate = (np.r_[x, y] for x, y in zip(lead, track, strict=False))
    return Track(times, strain, rate, cyclic=False)
