"""A measurement: what was imposed, from what start, and what was seen.

This is decided here, once. Fits, predictions and every stated error all take it from here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Experiment, FlowCurve, History, LabTest, Moduli, Signal, noise_level
from ..data.inertia import felt_inertia
from ..data.shape import LARGEST_STEP
from ..data.starts import counted_from
from ..errors import InputError
from .histories import leading_in, polynomial, stages_of
from .plates import UNIFORM, Rings, at_radius
from .protocol import REST, Protocol, Stage, steady_flow
from .protocols import oscillation
from .response import Sample

_FAR = 3.0  # a strain so many times its own range from zero has added up in earlier flow
_LINEAR = 1e-9  # the strain amplitude that stands for the linear limit
_CYCLE_POINTS = 256
_SERIES_RINGS, _STEADY_RINGS = 3, 2  # of a plate; each count is good to about 0.2%
_UNDER_WAY = 0.05  # of a step strain; a smaller first sample is taken for the start


@dataclass(frozen=True, eq=False)
class Measurement:
    """A test as protocols that a law can be run through.

    A time series has one protocol, whose samples are its rows. A steady test has one for each row,
    and the row's value is a weighted sum over that protocol's samples.

    Attributes:
        runs: What is simulated: all of the protocols as each of the `rings` feels them, in turn.
        rows: The row of a steady test that each protocol stands for. The others are at rest, or in
            a linear limit that the law gives in closed form.
    """

    experiment: LabTest
    protocols: tuple[Protocol, ...]
    rings: Rings
    runs: tuple[Protocol, ...]
    rows: np.ndarray | None = None

    def by_ring[T](self, each_run: Sequence[T]) -> list[Sequence[T]]:
        size = len(self.protocols)
        return [each_run[ring * size : (ring + 1) * size] for ring in range(self.rings.radii.size)]

    def inertial_stress(self, time: np.ndarray) -> np.ndarray | float:
        """What the motor's inertia adds to the stress of a time series under imposed strain."""
        x = self.experiment
        assert isinstance(x, Experiment)
        inertia = x.control == "strain" and felt_inertia(x)
        return inertia and inertia * x.smooth_strain(time - x.time[0], 2)

    def weights(self, signal: Signal) -> np.ndarray:
        """Protocol × sample: how a steady test's signal follows from the stress, or from N1."""
        x = self.experiment
        if not isinstance(x, Moduli):
            last = np.arange(steady_flow(1.0).time.size)[::-1] == 0
            return np.tile(1.0 * last, (len(self.protocols), 1))
        phase = 2 * np.pi * np.arange(_CYCLE_POINTS) / _CYCLE_POINTS
        wave = np.sin(phase) if signal == "storage" else np.cos(phase)
        return np.outer(2 / _CYCLE_POINTS / _amplitudes(x)[self.rows], wave)


def _amplitudes(x: Moduli) -> np.ndarray:
    return np.nan_to_num(x.strain, nan=_LINEAR)


def _steady_protocols(x: LabTest, closed_form: bool) -> tuple[list[Protocol], np.ndarray]:
    if isinstance(x, Moduli):
        rows = np.flatnonzero(np.isfinite(x.strain) | (not closed_form))
        cycles = zip(_amplitudes(x)[rows], x.omega[rows], strict=True)
        return [oscillation(*cycle, points=_CYCLE_POINTS) for cycle in cycles], rows
    assert isinstance(x, FlowCurve)
    rows = np.flatnonzero(x.rate)
    return [Protocol((steady_flow(rate),), flow=x.flow) for rate in x.rate[rows]], rows


def rings_of(x: LabTest, protocols: Sequence[Protocol] = (), coarse: bool = False) -> Rings:
    """One ring stands for a plate whose rings share an imposed stress, or start in mid-flow."""
    if x.geometry != "plate" or x.flow != "shear":
        return UNIFORM
    if not isinstance(x, Experiment):
        return Rings.of_a_plate(_STEADY_RINGS)
    (protocol,) = protocols
    stressed = any(stage.control == "stress" for stage in (*protocol.history, *protocol.stages))
    unknown = protocol.period is None and protocol.before is not REST
    return Rings.of_a_plate(1 if stressed or unknown else _SERIES_RINGS - coarse)


def measurements(
    experiments: Sequence[LabTest],
    steady: bool | None = None,
    closed_form: bool = False,
    coarse: bool = False,
) -> list[Measurement]:
    """The tests as measurements. Those with a history in common share its stages.

    Args:
        steady: True takes every oscillation for a steady cycle, and False starts every record from
            rest. By default each starts as it did.
        closed_form: Whether the law gives its linear moduli without a simulation.
        coarse: Whether to take a ring fewer for a time series between plates.
    """
    series = [x for x in experiments if isinstance(x, Experiment)]
    if steady and series and not any(x.oscillation for x in series):
        raise InputError(
            f"Experiment {series[0].name!r} holds no whole cycle of an oscillation, so it has"
            " no steady cycle. Predict it from rest."
        )
    built: dict[Experiment, Protocol] = {}
    scaled: dict[object, Stage] = {}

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

    def measurement(x: LabTest) -> Measurement:
        if isinstance(x, Experiment):
            protocols, rows = [replace(protocol(x), flow=x.flow)], None
        else:
            protocols, rows = _steady_protocols(x, closed_form)
        rings = rings_of(x, protocols, coarse)
        runs = (at_radius(each, radius, scaled) for radius in rings.radii for each in protocols)
        return Measurement(x, tuple(protocols), rings, tuple(runs), rows)

    return list(map(measurement, experiments))


def _motor_inertia(x: Experiment) -> float | None:
    return felt_inertia(x) or None if x.control == "stress" else None


def _from_rest(x: Experiment) -> Experiment:
    """The imposed signal alone, which shows no earlier flow."""
    signals = dict.fromkeys(("stress", "n1") if x.control == "strain" else ("strain", "rate", "n1"))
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
        (Stage(signal, x.elapsed, x.elapsed[-1], x.control, inertia=_motor_inertia(x)),),
        before=REST._replace(strain=signal(0.0) if x.control == "strain" else 0.0),
        origin=origin,
        clock=x.time[0],
        period=wave.period,
        mirrored=wave.is_odd and x.flow == "shear",
    )


def _transient(x: Experiment, previous: Protocol | None) -> Protocol:
    inertia = _motor_inertia(x)
    stages = [replace(stage, inertia=inertia) for stage in stages_of(x.drive, x.elapsed, x.control)]
    if x.start == "flow":
        before, origin = _first_values(x)
        return Protocol(tuple(stages), (), before, origin, x.time[0], loaded=bool(before.stress))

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
        lead_in = [replace(stage, inertia=inertia) for stage in lead_in]
    clock = x.time[0] - sum(stage.duration for stage in lead_in)
    protocol = Protocol((*lead_in, *stages), origin=origin, clock=clock)
    if previous:
        history = previous.history + previous.stages
        return replace(protocol, history=history, before=previous.before, loaded=previous.loaded)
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
        recovers = x.control == "stress" and not x.stress.any()
        return counted_from(float(x.previous.strain[-1]), x.strain, recovers)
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
