"""Between laws and experiments: predicting a measured record, and making a simulated one."""

from collections.abc import Sequence

import jax
import numpy as np

from ..data import Experiment, padded_size
from ..errors import InputError
from ..law import Law
from .arrays import namespace
from .protocols import Protocol, measured
from .response import Response
from .simulation import simulate

_LEAST_SIZE = 1024  # padding costs milliseconds and a new shape costs seconds


def predict(law: Law, experiment: Experiment, steady: bool | None = None) -> Response:
    """The law's response to what the experiment imposed, at the experiment's times.

    `steady` is as in `protocols.measured`. The arrays are NumPy's unless the law is traced.
    """
    return predict_all(law, [experiment], steady)[0]


def predict_all(
    law: Law, experiments: Sequence[Experiment], steady: bool | None = None
) -> list[Response]:
    """`predict` for each experiment, padded alike so that they share a compilation."""
    size = padded_size(max([_LEAST_SIZE, *(experiment.time.size for experiment in experiments)]))
    return [
        _unpadded(simulate(law, measured(experiment, steady=steady, size=size)), experiment)
        for experiment in experiments
    ]


def _unpadded(response: Response, experiment: Experiment) -> Response:
    response = jax.tree.map(namespace(response).asarray, response)
    signals = response.strain, response.rate, response.stress, response.states
    strain, rate, stress, states = jax.tree.map(lambda x: x[: experiment.time.size], signals)
    end = response.end._replace(time=response.end.time - response.time[0] + experiment.time[0])
    return Response(experiment.time, strain, rate, stress, states, response.status, end)


def simulated_experiment(
    law: Law, protocol: Protocol, *, noise: float = 0.0, seed: int = 0, name: str = "simulated"
) -> Experiment:
    """What a rheometer would record from a material that obeys the law.

    Args:
        noise: Standard deviation of the white noise on the response, as a share of the response's
            own. The imposed signal is exact.
    """
    response = jax.device_get(simulate(law, protocol))
    if failure := response.failure():
        raise InputError(f"Experiment {name!r} cannot be simulated. {failure}")
    signals = {"strain": response.strain, "stress": response.stress}
    recorded = "stress" if protocol.control == "strain" else "strain"
    clean = np.asarray(signals[recorded], dtype=float)
    spread = noise * clean.std()
    signals[recorded] = clean + np.random.default_rng(seed).normal(0, spread, clean.size)
    period = None if protocol.period is None else float(protocol.period)
    return Experiment(
        response.time,
        signals["strain"],
        signals["stress"],
        name=name,
        control=protocol.control,
        start="cycle" if period else "flow" if np.any(protocol.before) else "rest",
        period=period,
    )
