"""What to measure next: the tests on which the plausible laws differ most, of those one can run."""

from collections.abc import Sequence

import numpy as np

from ..data import LabTest
from ..rheometer import Band
from ..rheometer.band import kind_of
from .imagined import Imagined, differences
from .policy import Policy
from .scales import Scales

_MOST_NOVEL = 3.0  # e-folds from the nearest test
_CYCLES = 3  # that an oscillation takes


def next_experiments(
    band: Band, tests: Sequence[LabTest], known: dict[Imagined, float], policy: Policy
) -> tuple[Imagined, ...]:
    """An oscillation at a new frequency, and any other tests that would tell more.

    Args:
        known: Tests of other kinds, with the difference that each would show.
    """
    scales = Scales.of(tests)
    each = [Scales.of([x]) for x in tests if Scales.strain_of(x)] or [scales]
    done = np.array([(x.strain, omega) for x in each for omega in (x.slowest, x.fastest)])
    largest = float(np.clip(scales.strain, policy.strain_reach, policy.largest_amplitude))
    amplitudes = np.geomspace(np.clip(done[:, 0].min(), 1e-3, 0.03), largest, 8)
    slowest = 2 * np.pi * _CYCLES / policy.longest_test

    def most_telling(omegas: Sequence[float]) -> tuple[Imagined, float]:
        possible = np.unique(np.clip(omegas, slowest, policy.highest_frequency))
        settings = [(float(f"{a:.2g}"), float(omega)) for omega in possible for a in amplitudes]
        cycles = [Imagined("oscillation", *x) for x in settings]
        apart = np.nan_to_num(differences(band, cycles), nan=1.0).mean(axis=0)
        # Laws can agree for want of data, and repeating a test settles little.
        novelty = np.linalg.norm(np.log(np.array(settings)[:, None] / done), axis=2).min(axis=1)
        best = int(np.argmax((apart + policy.different) * np.minimum(novelty, _MOST_NOVEL)))
        return cycles[best], float(apart[best])

    several = scales.fastest > policy.one_frequency * scales.slowest
    old, worth = most_telling([scales.slowest, scales.fastest] if several else [scales.omega])
    factor = policy.frequency_reach
    advice = dict([most_telling([scales.slowest / factor, scales.fastest * factor])])
    if worth > policy.different or scales.strain < policy.strain_reach / 2:
        advice[old] = np.inf  # a gap in amplitude comes first
    measured = set(map(kind_of, tests))
    holds = {y: apart for x, apart in known.items() if (y := _within_reach(x, policy))}
    if holds:
        best = max(holds, key=lambda x: holds[x] + policy.different * (x.kind not in measured))
        if holds[best] > policy.different or best.kind not in measured:
            advice[best] = holds[best]
    return tuple(sorted(advice, key=lambda x: -advice[x]))


def _within_reach(test: Imagined, policy: Policy) -> Imagined | None:
    """A start-up or a creep, made one that an instrument can run."""
    if test.duration is None or test.rest is None:
        return None
    duration, rest = np.clip([test.duration, test.rest], 1.0, policy.longest_test / 2).tolist()
    rate = test.rate and float(np.clip(test.rate, 2 / policy.longest_test, policy.highest_rate))
    return test._replace(rate=None if test.stress else rate, duration=duration, rest=rest)
