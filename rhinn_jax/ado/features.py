"""From a network to the signals of a law, and from those to the regression σ̇ = Φ·Λ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from ..law import Law
from .problem import Points


class Features(NamedTuple):
    """The signals in SI units, a row for each point.

    A row's residual is multiplied by `weight`, which gives every experiment's σ̇ the same norm and
    all together a norm near 1. It is zero on padding.
    """

    stress: Float[Any, " row"]
    stress_rate: Float[Any, " row"]
    strain: Float[Any, " row"]
    rate: Float[Any, " row"]
    accel: Float[Any, " row"]
    weight: Float[Any, " row"]


def stress_and_rate(
    network: Callable[[Array], Float[Array, " row"]], points: Points
) -> tuple[Float[Array, " row"], Float[Array, " row"]]:
    """The network's stress, and its total derivative in time along the imposed strain."""

    def total(inputs: Float[Array, "input row"]) -> tuple[Scalar, Array]:
        stress = network(inputs.T)
        return stress.sum(), stress  # rows are independent, so this has each one's gradient

    slopes, stress = jax.grad(total, has_aux=True)(points.inputs.T)
    return stress, jnp.sum(slopes * points.input_rates.T, axis=0)


def features(points: Points, stress: Array, stress_rate: Array) -> Features:
    """The network's scaled stress and its rate, in SI units beside the imposed kinematics."""
    signals = points.stress_scale * stress, points.stress_scale * stress_rate
    return Features(*signals, points.strain, points.rate, points.accel, points.weight)


def residual(law: Law, signals: Features) -> Float[Array, " row"]:
    """σ̇ − Φ·Λ, weighted."""
    return signals.weight * (signals.stress_rate - law.right_sides(signals._asdict())[0])


def regression(
    candidates: Law, signals: Features
) -> tuple[Float[Array, "row term"], Float[Array, " row"], Float[Array, " term"]]:
    """Φ and σ̇ with columns of unit norm, and what turns their coefficients into SI units."""
    columns = [*candidates.columns(signals._asdict()), signals.stress_rate]
    table = jnp.stack([signals.weight * column for column in columns], axis=1)
    largest = jnp.abs(table).max(axis=0)  # squares in SI units could overflow
    largest = jnp.where(largest > 0, largest, 1)
    norms = largest * jnp.maximum(jnp.linalg.norm(table / largest, axis=0), 1)
    table = table / norms
    return table[:, :-1], table[:, -1], norms[-1] / norms[:-1]
