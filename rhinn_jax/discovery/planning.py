"""Which experiments to train on, which to hold out, and which to leave out altogether."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import (
    Description,
    Experiment,
    LabTest,
    by_frequency,
    describe,
    require_trainable,
    spare,
    why_untrainable,
)
from ..data.inertia import coasted
from ..errors import NoLawFound
from ..readers.tidy import signals_of
from ..selection import DEFAULT_POLICY, Policy
from .contradictions import resolve

_STRAIN_NOISE_COUNTS = 4  # times, if the strain is imposed, since it is differentiated twice
_LONG, _TRANSIENT, _LAST = 16, 8, 1.5  # cycles
_MOST_LISTED = 8
_ROUNDING, _MOST_COMPARED = 2e-5, 100  # by which a copy may differ, and from how many tests
_COARSE = 0.5  # strain between samples, within which most materials have yielded
_PRE_SHEAR = 5.0  # times the largest amplitude


class Plan(NamedTuple):
    training: list[LabTest]
    held_out: list[LabTest]
    notes: list[str]
    overruled: list[LabTest]  # by other tests of the same condition
    contradictions: list[str]


def plan(experiments: Sequence[LabTest], hold_out: bool, policy: Policy = DEFAULT_POLICY) -> Plan:
    """Leave out what cannot inform a law and, if `hold_out`, thin each long amplitude sweep."""
    left_out: dict[str, list[LabTest]] = {}
    steady: list[LabTest] = []
    described: dict[Experiment, Description] = {}
    copies = list(_copies([*dict.fromkeys(experiments)]))
    for copy, first in copies:
        left_out.setdefault(f"its samples are a copy of those of {first.name!r}", []).append(copy)
    repeated = {copy for copy, _ in copies}
    for experiment in (x for x in dict.fromkeys(experiments) if x not in repeated):
        if fault := why_untrainable(experiment):
            left_out.setdefault(fault, []).append(experiment)
        elif isinstance(experiment, Experiment):
            described[experiment] = describe(experiment)
        else:
            steady.append(experiment)
    if not (described or steady):
        require_trainable(experiments)

    amplitudes = [np.ptp(x.strain) / 2 for x in described if x.start == "cycle"]
    amplitudes *= len(amplitudes) >= policy.fewest_to_validate
    quiet = sum(_noise(*pair) <= policy.noisy for pair in described.items())
    limit = policy.noisy if quiet >= policy.fewest_to_validate else policy.lost_in_noise
    for experiment, description in list(described.items()):
        if reason := _objection(experiment, _noise(experiment, description) > limit, amplitudes):
            left_out.setdefault(reason, []).append(experiment)
            del described[experiment]
    notes = [f"Left out {listed(group)}: {reason}." for reason, group in left_out.items()]
    if not (described or steady):
        raise NoLawFound(" ".join([*notes, "Measure at larger amplitudes, or check the columns."]))

    usable, overruled, contradictions = resolve([*described, *steady], policy.contradiction)
    sweeps = (x for x in by_frequency(usable).values() if hold_out and len(x) >= policy.long_sweep)
    held_out: list[LabTest] = [x for sweep in sweeps for x in spare(sweep, policy.most_of_a_sweep)]
    training = [x for x in usable if x not in held_out]
    if held_out:
        notes.append(f"Held out {listed(held_out)}, to test the law between trained amplitudes.")
    if notes:
        notes.append(f"Trained on {listed(training)}.")
    suspects = [
        f"{x.name!r}: {'; '.join(s)}" for x, (*_, s) in described.items() if s and x in training
    ]
    if suspects:
        notes.append(f"Worth a look in {'. In '.join(suspects[:_MOST_LISTED])}.")
    return Plan(
        [part for x in training for part in _split(x)], held_out, notes, overruled, contradictions
    )


def _noise(x: Experiment, description: Description) -> float:
    counts = _STRAIN_NOISE_COUNTS if x.control == "strain" else 1
    return max(description.stress_noise or 0, counts * (description.strain_noise or 0))


def _split(x: LabTest) -> list[LabTest]:
    """A long oscillation as its transient and its steady cycle, which are far cheaper to fit."""
    if not isinstance(x, Experiment) or x.start == "cycle" or not x.period:
        return [x]
    if _follows_coasting(x):  # how the motor stopped went unrecorded, so only the last cycles count
        return [_after(x, x.elapsed[-1] - _LAST * x.period)]
    if (
        x.elapsed[-1] < _LONG * x.period
        or (steady := _after(x, _TRANSIENT * x.period)).start != "cycle"
    ):
        return [x]
    early = x.elapsed <= _TRANSIENT * x.period
    return [x.replace(early, name=f"{x.name}, transient", period=x.period), steady]


def _after(x: Experiment, elapsed: float) -> Experiment:
    """The later rows of an oscillation, with no history."""
    history = {"start": None, "before": None, "previous": None, "period": x.period}
    later = x.replace(x.elapsed > elapsed, **history)
    return later.replace(name=f"{x.name}, {'steady' if later.start == 'cycle' else 'late'}")


def _follows_coasting(x: Experiment) -> bool:
    record = x.previous
    while record and not coasted(record):
        record = record.previous
    return record is not None


def _objection(x: Experiment, noisy: bool, amplitudes: list[float]) -> str | None:
    if noisy:
        return "the signal is lost in noise"
    far = amplitudes and np.ptp(x.strain) > _PRE_SHEAR * max(amplitudes)
    if far and not x.period and np.median(np.abs(np.diff(x.strain))) > _COARSE:
        return "pre-shear or a flow curve, sampled too slowly to show the response"
    if coasted(x) and not x.inertia:
        return (
            "the strain runs on without a stress, which takes an inertia. Add --given inertia=VALUE"
        )
    return None


def _copies(tests: Sequence[LabTest]) -> Iterator[tuple[LabTest, LabTest]]:
    """Each test that repeats an earlier one's very samples, as no second measurement would."""
    seen: dict[Hashable, list[tuple[LabTest, np.ndarray]]] = {}
    for x in tests:
        signals = signals_of(x) | ({"time": x.elapsed} if isinstance(x, Experiment) else {})
        table = np.nan_to_num([*signals.values()])
        allowed = _ROUNDING * np.abs(table).max(axis=1, keepdims=True)
        allowed = allowed if isinstance(x, Experiment) else _ROUNDING * np.abs(table)
        history = (x.previous, x.before, x.control) if isinstance(x, Experiment) else ()
        alike = seen.setdefault((*signals, table.shape, x.flow, x.geometry, *history), [])
        recent = alike[-_MOST_COMPARED:]
        if first := next((y for y, other in recent if (abs(table - other) <= allowed).all()), None):
            yield x, first
        else:
            alike.append((x, table))


def listed(experiments: Sequence[LabTest]) -> str:
    names, more = [repr(x.name) for x in experiments[:_MOST_LISTED]], experiments[_MOST_LISTED:]
    return ", ".join(names) + (f" and {len(more)} more" if more else "")
