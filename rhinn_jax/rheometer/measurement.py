"""A measurement: what was imposed, from what start, and what was seen.

This is decided here, once. Fits, predictions and every stated error all take it from here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Experiment, History, noise_level
from ..data.shape import LARGEST_STEP
from ..errors import InputError
from .histories import leading_in, polynomial, stages_of
from .protocol import REST, Protocol, Stage, steady_flow
from .response import Sample

_FAR = 3.0  # a strain so many times its own range from zero has added up in earlier flow
_UNDER_WAY = 0.05  # of a step strain; a smaller first sample is taken for the start


@dataclass(frozen=True, eq=False)
class Measurement:
    """An experiment as a protocol that a law can be run through, and the values to compare with."""

    experiment: Experiment
    protocol: Protocol

    @property
    def values(self) -> np.ndarray | None:
        """What was seen, or `None` if only the imposed signal is known."""
        return self.experiment.samples.get(self.experiment.observable)


def measurements(
    experiments: Sequence[Experiment], steady: bool | None = None
) -> list[Measurement]:
    """The experiments as measurements. Those with a history in common share its stages.

    Args:
        steady: True takes every oscillation for a steady cycle, and False starts every record from
            rest. By default each starts as it did.
    """
    if steady and experiments and not any(x.oscillation for x in experiments):
        raise InputError(
            f"Experiment {experiments[0].name!r} holds no whole cycle of an oscillation, so it has"
            " no steady cycle. Predict it from rest."
        )
    built: dict[Experiment, Protocol] = {}

    def protocol(x: Experiment) -> Protocol:
        if steady is False:
            return _transient(x if x.start == "rest" else _from_rest(x), None)
        if x.start == "cycle" or (steady and x.oscillation):
            return _cycle(x)
        line = [x]
        while line[-1] not in built and (earlier := line[-1].previous):
            line.append(earlier)
        for record in reversed(line):
            if record not in built:
                built[record] = _transient(record, record.previous and built[record.previous])
        return built[x]

    return [Measurement(x, protocol(x)) for x in experiments]


def _from_rest(x: Experiment) -> Experiment:
    """The imposed signal alone, which shows no earlier flow."""
    signals = dict.fromkeys(("stress",) if x.control == "strain" else ("strain", "rate"))
    return x.replace(start=None, before=None, previous=None, **signals)


def _cycle(x: Experiment) -> Protocol:
    """The mean and drift of the imposed signal are the instrument's, and are removed."""
    wave = x.oscillation
    assert wave is not None
    signal = History.of(wave._replace(mean=0.0).curve())
    origin = wave.mean if x.control == "strain" else 0.0
    if x.control == "stress" and "strain" in x.samples:  # where the strain is counted from
        origin = float(
            x.strain[x.elapsed < wave.period * max(1, x.elapsed[-1] // wave.period)].mean()
        )
    return Protocol(
        (Stage(signal, x.elapsed, x.elapsed[-1], x.control),),
        before=REST._replace(strain=signal(0.0) if x.control == "strain" else 0.0),
        origin=origin,
        clock=x.time[0],
        period=wave.period,
        mirrored=wave.is_odd,
    )


def _transient(x: Experiment, previous: Protocol | None) -> Protocol:
    stages = stages_of(x.drive, x.elapsed, x.control)
    if x.start == "flow":
        before, origin = _first_values(x)
        return Protocol(tuple(stages), before=before, origin=origin, clock=x.time[0])

    origin, interval = _strain_at_time_zero(x), x.elapsed[1]
    first = float(stages[0].signal(0.0))
    if x.control == "strain":
        lead_in = leading_in(stages[0], origin, x.lead, interval, _begins_with_a_step(x, origin))
        origin = first - sum(s.signal(s.duration) - s.signal(0.0) for s in lead_in)
    else:
        base = _stress_at_time_zero(x)
        if abs(first - base) <= 3 * noise_level(x.time, x.stress):
            base = first
        lead_in = leading_in(stages[0], base, x.lead, interval, holds=True)
    clock = x.time[0] - sum(stage.duration for stage in lead_in)
    protocol = Protocol((*lead_in, *stages), origin=origin, clock=clock)
    if previous:
        return replace(protocol, history=previous.history + previous.stages, before=previous.before)
    if x.before:
        flow = steady_flow(x.before, x.control, x.lead + x.elapsed[-1])
        signal = polynomial(flow.signal.start, flow.signal.slope)
        return replace(protocol, history=(replace(flow, signal=signal),))
    return protocol


def _first_values(x: Experiment) -> tuple[Sample, float]:
    """The state of a record that starts in mid-flow, and its first strain as it is shown."""
    if not x.has("strain"):
        return REST, 0.0
    shown, centre = float(x.smooth_strain(0.0)), x.strain.mean()
    strain = shown - centre * (abs(centre) > _FAR * np.ptp(x.strain))
    if not x.has("stress"):
        return REST._replace(strain=strain), shown
    return Sample(0.0, strain, float(x.smooth_strain(0.0, 1)), float(x.smooth_stress(0.0))), shown


def _strain_at_time_zero(x: Experiment) -> float:
    """Zero, unless the strain is still counted from an earlier time."""
    if "strain" not in x.samples:
        return 0.0
    first = x.strain[0]
    if x.previous is not None and x.previous.has("strain"):
        last = float(x.previous.strain[-1])
        if x.control == "stress" and not x.stress.any():  # a recovery can give back nearly all
            return last if first * last > 0 else 0.0
        return last if abs(first - last) < abs(first) else 0.0
    unloaded = x.control == "stress" and x.start == "rest" and not (x.lead or x.stress[0])
    return float(first) if unloaded and abs(first) > 4 * noise_level(x.time, x.strain) else 0.0


def _stress_at_time_zero(x: Experiment) -> float:
    if x.previous is not None and x.previous.has("stress"):
        return float(x.previous.stress[-1])
    return x.before or 0.0


def _begins_with_a_step(x: Experiment, origin: float) -> bool:
    """Whether the strain that the first row shows was imposed as the test began, and then held."""
    step = x.strain[0] - origin
    if "strain" not in x.samples or abs(step) > LARGEST_STEP:
        return False
    moving = x.previous and x.previous.has("strain") and np.ptp(x.previous.strain[-2:])
    if moving and moving > 0.1 * abs(step):
        return False  # the flow before took that long to stop
    first_hold = x.strain[x.elapsed <= min(x.drive.breaks, default=np.inf)] - origin
    held = first_hold.size > 2 and np.ptp(first_hold) < _UNDER_WAY * abs(step)
    under_way = abs(step) > _UNDER_WAY * np.abs(x.strain - origin).max()
    return bool(held or (under_way and x.shape[0] == "step strain"))
