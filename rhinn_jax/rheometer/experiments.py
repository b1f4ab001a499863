"""Between laws and experiments: predicting a measured record, and making a simulated one."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from ..data import Experiment
from ..data.arrays import namespace
from ..errors import InputError
from ..law import Law
from .measurement import measurements
from .protocol import Protocol
from .response import Response
from .solving import solve


def predict(law: Law, experiment: Experiment, steady: bool | None = None) -> Response:
    """The law's response to what the experiment imposed, at the experiment's times.

    Args:
        steady: True for the steady cycle, False to start from rest. By default it starts as the
            experiment did: from rest, a steady flow or the records before it, on the steady cycle,
            or in mid-flow from its first measured values, with hidden states as at rest.

    Returns:
        NumPy's arrays in float64, unless the law is traced.
    """
    return predict_all(law, [experiment], steady)[0]


def predict_all(
    law: Law, experiments: Sequence[Experiment], steady: bool | None = None
) -> list[Response]:
    """`predict` for each experiment, with one compilation for all."""
    protocols = [x.protocol for x in measurements(experiments, steady)]
    traced = namespace(law, jnp.zeros(())) is not np
    with nullcontext() if traced else jax.enable_x64():
        responses = solve(law, protocols)
    return [replace(r, time=x.time) for r, x in zip(responses, experiments, strict=True)]


def simulated_experiment(
    law: Law, protocol: Protocol, *, noise: float = 0.0, seed: int = 0, name: str = "simulated"
) -> Experiment:
    """What a rheometer would record from a material that obeys the law.

    Args:
        noise: Standard deviation of the white noise on the response, as a share of the response's
            own. The imposed signal is exact.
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
        start=start,
        before=before,
        period=period,
    )
