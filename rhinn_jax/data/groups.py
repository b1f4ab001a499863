"""Sets of experiments: the sweeps among them, and which to keep out of training."""

from collections.abc import Sequence

import numpy as np

from .experiment import Experiment
from .lab_test import LabTest

SAME_FREQUENCY = 0.05  # relative difference
_HELD_OUT = 4  # one experiment in so many


def by_frequency(experiments: Sequence[LabTest]) -> dict[float, list[Experiment]]:
    """The steady cycles at each angular frequency, from the smallest strain to the largest."""
    sweeps: dict[float, list[Experiment]] = {}
    for x in experiments:
        if isinstance(x, Experiment) and x.start == "cycle" and x.period:
            omega = 2 * np.pi / x.period
            same = (known for known in sweeps if abs(known / omega - 1) < SAME_FREQUENCY)
            sweeps.setdefault(next(same, omega), []).append(x)
    return {omega: _by_size(sweep) for omega, sweep in sweeps.items()}


def spare(experiments: Sequence[Experiment], most_kept: int | None = None) -> list[Experiment]:
    """The experiments to hold out: every fourth by size of strain, but neither of the extremes.

    If that leaves more than `most_kept`, all are held out but that many, evenly spaced.
    """
    ordered = _by_size(experiments)
    held_out = ordered[2:-1:_HELD_OUT]
    if most_kept is None or len(ordered) - len(held_out) <= most_kept:
        return held_out
    kept = np.rint(np.linspace(0, len(ordered) - 1, most_kept))
    return [x for index, x in enumerate(ordered) if index not in kept]


def _by_size(experiments: Sequence[Experiment]) -> list[Experiment]:
    return sorted(experiments, key=lambda x: np.ptp(x.strain))
