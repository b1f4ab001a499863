"""Series of tests: steady cycles over amplitude and frequency, and steady flow over rate."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Scalar

from ..data import Control
from ..law import AnyLaw, ShiftedLaw, plain
from ..law.symmetry import state_parities
from . import protocols
from .failure import undefined_where
from .fourier import Harmonics, harmonics
from .protocol import Protocol, steady_flow
from .response import Response
from .solving import simulate


def _each(test: Callable[..., Any], *settings: Any) -> Any:
    """Run a test for every element of arrays that broadcast, and shape the results alike."""
    settings = tuple(jnp.broadcast_arrays(*(jnp.asarray(x, float) for x in settings)))
    results = jax.vmap(test)(*(x.ravel() for x in settings))
    return jax.tree.map(lambda x: x.reshape(settings[0].shape + x.shape[1:]), results)


@partial(jax.jit, static_argnames=("control", "points"))
def steady_cycles(
    law: AnyLaw | ShiftedLaw,
    amplitude: Any,
    omega: Any,
    *,
    control: Control = "strain",
    points: int = protocols.POINTS,
    tolerance: Any = None,
) -> Response:
    """The steady cycle at each amplitude and frequency, which broadcast, as one batched response.

    An array of amplitudes is an amplitude sweep, one of frequencies a frequency sweep, and a
    column against a row a map of both.

    Example:
        >>> from rhinn_jax import CARBOPOL
        >>> amplitudes, omegas = jnp.array([[0.1], [1.0]]), jnp.array([0.3, 1.0, 3.0])
        >>> steady_cycles(CARBOPOL, amplitudes, omegas, points=64).stress.shape
        (2, 3, 64)
    """
    law = plain(law)
    parities = state_parities(law)  # if it has them, half of each cycle mirrors the other

    def cycle(amplitude: Scalar, omega: Scalar) -> Response:
        protocol = protocols.oscillation(amplitude, omega, control=control, points=points)
        if parities is None or points % 2:
            return simulate(law, protocol, tolerance=tolerance)
        time = protocol.time[: points // 2]
        stage = dataclasses.replace(protocol.stages[0], time=time, duration=time[-1])
        half = simulate(law, dataclasses.replace(protocol, stages=(stage,)), tolerance=tolerance)
        strain, rate, stress = (jnp.append(x, -x) for x in (half.strain, half.rate, half.stress))
        states = {
            name: jnp.append(half.states[name], parity * half.states[name])
            for name, parity in zip(law.states, parities, strict=True)
        }
        n1 = None if half.n1 is None else jnp.tile(half.n1, 2)
        return Response(protocol.time, strain, rate, stress, states, half.status, half.end, n1)

    return _each(cycle, amplitude, omega)


def moduli(
    law: AnyLaw | ShiftedLaw, amplitude: Any, omega: Any, *, control: Control = "strain"
) -> Harmonics:
    """The harmonics of `steady_cycles`, with NaN where there is no steady cycle.

    Example:
        >>> from rhinn_jax import CARBOPOL
        >>> moduli(CARBOPOL, [0.1, 1.0], 1.0).storage.round(1).tolist()
        [409.8, 96.5]
    """
    return harmonics(steady_cycles(law, amplitude, omega, control=control), omega)


@jax.jit
def flow_curve(law: AnyLaw | ShiftedLaw, rates: Any) -> Array:
    """The stress that start-up at each rate tends to: NaN if it has no limit, as in a solid.

    Example:
        >>> from rhinn_jax import CARBOPOL
        >>> [round(x) for x in flow_curve(CARBOPOL, jnp.array([0.01, 10.0])).tolist()]
        [124, 172]
    """

    def steady_stress(rate: Scalar) -> Scalar:
        response = simulate(law, Protocol((steady_flow(rate),)))
        return undefined_where(~response.ok, response.stress[-1], (law, rate))

    return _each(steady_stress, rates)
