"""Between laws and experiments: predicting a measured record, and making a simulated one."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..data import Experiment, LabTest, Moduli, Signal, SteadyTest
from ..data.arrays import namespace
from ..errors import InputError
from ..law import AnyLaw, Assembly, ShiftedLaw
from .across_levels import Piece, at_each_value, joined, pieces_of
from .grid import Grid
from .measurement import Measurement, measurements
from .plates import UNIFORM, Rings
from .protocol import Protocol
from .response import Response
from .solving import solve

_ROWS, _RESOLUTION = 256, 2  # of a steady test on one grid, and that grid's fineness


def predict(law: AnyLaw | ShiftedLaw, experiment: LabTest, steady: bool | None = None) -> Any:
    """The law's response to what the test imposed, on each of the test's rows.

    Args:
        law: One that depends on a condition runs at the test's, or at its reference if the test
            states none.
        steady: True for the steady cycle, False to start from rest. By default a time series starts
            as it did: from rest, a steady flow or the records before it, on the steady cycle, or in
            mid-flow from its first measured values, with hidden states as at rest.

    Returns:
        For a time series a `Response`, of NumPy's arrays in float64 unless the law is traced. For
        a `FlowCurve` or `Moduli` another, with the measured signals filled in or NaN.

    Example:
        >>> from rhinn_jax import FlowCurve, families
        >>> predict(families.MAXWELL(100.0, 2.0), FlowCurve([0.1, 1.0])).stress.round(1).tolist()
        [20.0, 200.0]
    """
    return predict_all(law, [experiment], steady)[0]


def predict_all(
    law: AnyLaw | ShiftedLaw, experiments: Sequence[LabTest], steady: bool | None = None
) -> list[Any]:
    """`predict` for each test, with one compilation for all."""
    if isinstance(law, ShiftedLaw):
        return _at_their_conditions(law, experiments, steady)
    every = measurements(experiments, steady, closed_form=isinstance(law, Assembly))
    traced = namespace(law, jnp.zeros(())) is not np
    if traced and any(x.rows is not None for x in every):
        raise InputError("A steady test is predicted on the host. Trace moduli or flow_curve.")
    with nullcontext() if traced else jax.enable_x64():
        series = iter(solve(law, [run for x in every if x.rows is None for run in x.runs]))

    def responses(x: Measurement) -> list[Response]:
        return [*islice(series, len(x.runs))] if x.rows is None else _steady_states(law, x.runs)

    return [read_off(law, x, responses(x)) for x in every]


def _at_their_conditions(
    law: ShiftedLaw, tests: Sequence[LabTest], steady: bool | None
) -> list[Response | SteadyTest]:
    def run(value: float, group: list[tuple[int, Piece]]) -> list[Any]:
        return predict_all(law.at(value), [piece.test for _, piece in group], steady)

    def whole(test: LabTest, own: list[Piece], found: list[Any]) -> Response | SteadyTest:
        if not isinstance(test, SteadyTest) or len(own) == 1:
            return found[0]
        signals = ("storage", "loss") if isinstance(test, Moduli) else ("stress", "n1")
        known: list[Signal] = [name for name in signals if getattr(found[0], name) is not None]
        columns = joined(own, [{name: getattr(x, name) for name in known} for x in found])
        return test.replace(np.s_[:], **{str(name): columns.get(name) for name in signals})

    pieces = [pieces_of(x, law.condition) for x in tests]
    return list(map(whole, tests, pieces, at_each_value(pieces, run)))


def _steady_states(law: AnyLaw, protocols: Sequence[Protocol]) -> list[Response]:
    """The grid takes many steady states at once, and is exact in steady flow."""
    parts = (protocols[first : first + _ROWS] for first in range(0, len(protocols), _ROWS))
    return [x for part in parts for x in solve(law, Grid.of(part, law, resolution=_RESOLUTION))]


def read_off(law: AnyLaw, measurement: Measurement, responses: Sequence[Response]) -> Any:
    """What `predict` returns, from the response to each of the measurement's runs."""
    x, is_tensor = measurement.experiment, isinstance(law, Assembly)
    rings = zip(*measurement.by_ring(responses), strict=True)
    responses = [_summed(measurement.rings, each) for each in rings]
    if isinstance(x, Experiment):
        stress = responses[0].stress + measurement.inertial_stress(x.time)
        return replace(responses[0], time=x.time, stress=stress)
    assert isinstance(x, SteadyTest)
    columns: dict[Signal, Any] = {"stress": 0 * x.swept, "n1": 0 * x.swept if is_tensor else None}
    if isinstance(x, Moduli):
        linear = law.linear_moduli(x.omega) if isinstance(law, Assembly) else 0j * x.omega
        columns = {"storage": linear.real.copy(), "loss": linear.imag.copy()}
    for signal, column in columns.items():
        if responses and column is not None:
            samples = np.array([r.n1 if signal == "n1" else r.stress for r in responses])
            column[measurement.rows] = (measurement.weights(signal) * samples).sum(axis=1)
    return x.replace(**{str(signal): column for signal, column in columns.items()})


def _summed(rings: Rings, responses: Sequence[Response]) -> Response:
    """What the instrument shows of its rings. The states are those of the outermost."""
    if rings is UNIFORM:
        return responses[0]

    def total(signal: Signal) -> Any:
        parts = zip(rings.weights_of(signal), responses, strict=True)
        return sum(weight * getattr(x, signal) for weight, x in parts)

    last, statuses = responses[-1], [x.status for x in responses]
    xp = namespace(statuses)
    signals = (
        ("strain", "rate", "stress") if last.n1 is None else ("strain", "rate", "stress", "n1")
    )
    return replace(last, status=xp.max(xp.stack(statuses)), **{x: total(x) for x in signals})


def simulated_experiment(
    law: AnyLaw | ShiftedLaw,
    protocol: Protocol,
    *,
    noise: float = 0.0,
    seed: int = 0,
    name: str = "simulated",
) -> Experiment:
    """What a rheometer would record from a material that obeys the law.

    Args:
        noise: Standard deviation of the white noise on the response, as a share of the response's
            own. The imposed signal is exact.

    Example:
        >>> from rhinn_jax import families, protocols
        >>> cycle = protocols.oscillation(amplitude=0.1, omega=1.0, points=64)
        >>> test = simulated_experiment(families.MAXWELL(100.0, 2.0), cycle, noise=0.01)
        >>> test.start, test.stress.shape
        ('cycle', (64,))
    """
    (response,) = solve(law, [protocol])
    if failure := response.failure():
        raise InputError(f"Experiment {name!r} cannot be simulated. {failure}")
    signals = {"strain": response.strain, "stress": response.stress}
    recorded = "stress" if protocol.control == "strain" else "strain"
    clean = np.asarray(signals[recorded], dtype=float)
    spread = noise * clean.std()
    signals[recorded] = clean + np.random.default_rng(seed).normal(0, spread, clean.size)
    period = None if protocol.period is None else float(protocol.period)
    start, before = "cycle" if period else "flow" if np.any(protocol.before) else "rest", None
    if [stage.settles for stage in protocol.history] == [True]:
        flow = protocol.history[0].signal
        start, before = "steady", float(flow(1.0) - flow(0.0) * (protocol.control == "strain"))
    elif protocol.history:
        start = "flow"
    return Experiment(
        response.time,
        signals["strain"],
        signals["stress"],
        name=name,
        control=protocol.control,
        flow=protocol.flow,
        start=start,
        before=before,
        period=period,
    )
