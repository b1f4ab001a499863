"""Which experiments to train on, which to hold out, and which to leave out altogether."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import Description, Experiment, describe, require_trainable
from ..errors import InputError, NoLawFound

# Noise over signal: past the first a waveform is dropped if better ones remain, past the second
# always. Strain is differentiated twice, so its noise counts more.
_NOISY, _LOST, _STRAIN_NOISE_COUNTS = 0.12, 0.6, 4
_ENOUGH = 3  # experiments
_LONG, _TRANSIENT = 16, 8  # cycles
_MOST_LISTED = 8
_SWEEP = 7  # steady cycles at one frequency, from which on some are held out
_MOST_OF_A_SWEEP = 8
_COARSE = 0.5  # strain between samples, within which most materials have yielded
_PRE_SHEAR = 5.0  # times the largest amplitude


class Plan(NamedTuple):
    training: list[Experiment]
    held_out: list[Experiment]
    notes: list[str]


def plan(experiments: Sequence[Experiment], hold_out: bool) -> Plan:
    """Leave out what cannot inform a law and, if `hold_out`, thin each long amplitude sweep."""
    left_out: dict[str, list[Experiment]] = {}
    described: dict[Experiment, Description] = {}
    for experiment in experiments:
        try:
            require_trainable([experiment])
        except InputError:
            reason = "the strain is constant or the stress is zero"
            left_out.setdefault(reason, []).append(experiment)
        else:
            described[experiment] = describe(experiment)
    if not described:
        require_trainable(experiments)

    amplitudes = [np.ptp(x.strain) / 2 for x in described if x.start == "cycle"]
    quiet = sum(_noise(description) <= _NOISY for description in described.values())
    limit = _NOISY if quiet >= _ENOUGH else _LOST
    for experiment, description in list(described.items()):
        if reason := _objection(experiment, _noise(description) > limit, amplitudes):
            left_out.setdefault(reason, []).append(experiment)
            del described[experiment]
    notes = [f"Left out {_listed(group)}: {reason}." for reason, group in left_out.items()]
    if not described:
        raise NoLawFound(" ".join([*notes, "Measure at larger amplitudes, or check the columns."]))

    held_out = _spare_cycles([*described]) if hold_out else []
    training = [x for x in described if x not in held_out]
    if held_out:
        notes.append(f"Held out {_listed(held_out)}, to test the law between trained amplitudes.")
    if notes:
        notes.append(f"Trained on {_listed(training)}.")
    suspects = [f"{x.name!r}: {'; '.join(s)}" for x in training if (s := described[x].suspect)]
    if suspects:
        notes.append(f"Worth a look in {'. In '.join(suspects[:_MOST_LISTED])}.")
    return Plan([part for x in training for part in _split(x)], held_out, notes)


def _noise(description: Description) -> float:
    return max(
        description.stress_noise or 0, _STRAIN_NOISE_COUNTS * (description.strain_noise or 0)
    )


def _split(x: Experiment) -> list[Experiment]:
    """A long oscillation as its transient and its steady cycle, which are far cheaper to fit."""
    if x.start == "cycle" or not x.period or x.elapsed[-1] < _LONG * x.period:
        return [x]
    early = x.elapsed <= _TRANSIENT * x.period

    def part(rows: np.ndarray, label: str) -> Experiment:
        signals = (x.time[rows], x.strain[rows], x.stress[rows])
        return Experiment(*signals, name=f"{x.name}, {label}", control=x.control, period=x.period)

    steady = part(~early, "steady")
    return [part(early, "transient"), steady] if steady.start == "cycle" else [x]


def _objection(x: Experiment, noisy: bool, amplitudes: list[float]) -> str | None:
    if noisy:
        return "the signal is lost in noise"
    far = len(amplitudes) >= _ENOUGH and np.ptp(x.strain) > _PRE_SHEAR * max(amplitudes)
    if far and x.start == "flow" and np.median(np.abs(np.diff(x.strain))) > _COARSE:
        return "pre-shear or a flow curve, sampled too slowly to show the response"
    return None


def _spare_cycles(experiments: Sequence[Experiment]) -> list[Experiment]:
    """From each amplitude sweep, the cycles between evenly spaced ones that include both ends."""
    sweeps: dict[float, list[Experiment]] = {}
    for x in experiments:
        if x.start == "cycle" and (period := x.period):
            alike = next((known for known in sweeps if abs(known / period - 1) < 0.05), period)
            sweeps.setdefault(alike, []).append(x)
    spare = []
    for sweep in (x for x in sweeps.values() if len(x) >= _SWEEP):
        sweep.sort(key=lambda x: x.strain.std())
        kept = np.rint(np.linspace(0, len(sweep) - 1, min(_MOST_OF_A_SWEEP, 3 * len(sweep) // 4)))
        spare += [x for index, x in enumerate(sweep) if index not in kept]
    return spare


def _listed(experiments: Sequence[Experiment]) -> str:
    names, more = [repr(x.name) for x in experiments[:_MOST_LISTED]], experiments[_MOST_LISTED:]
    return ", ".join(names) + (f" and {len(more)} more" if more else "")
