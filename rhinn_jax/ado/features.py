"""From a network to the signals of a law, and from those to the regression σ̇ = Φ·Λ."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from ..law import Law
from .problem import Points
from .second_order import STRESS_ACCEL

Rows = Float[Array, " row"]
Signals = dict[str, Rows]  # the fields of `Features`, and σ̈ where it is a candidate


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


def derivatives(network: Callable[[Array], Rows], points: Points) -> tuple[Rows, ...]:
    """The network's stress, and its total derivatives in time along the imposed strain.

    They are σ and σ̇, and σ̈ too if the points have the second derivatives of their inputs.
    """

    def total(inputs: Float[Array, "input row"]) -> tuple[Scalar, Rows]:
        stress = network(inputs.T)
        return stress.sum(), stress  # rows are independent, so this has each one's gradient

    def stress_and_rate(inputs: Array, input_rates: Array) -> tuple[Rows, Rows]:
        slopes, stress = jax.grad(total, has_aux=True)(inputs.T)
        return stress, jnp.sum(slopes * input_rates.T, axis=0)

    motion = points.inputs, points.input_rates
    if points.input_accels is None:
        return stress_and_rate(*motion)
    first, (_, second) = jax.jvp(stress_and_rate, motion, (points.input_rates, points.input_accels))
    return *first, second


def signals_at(points: Points, stresses: Sequence[Rows]) -> Signals:
    """The network's scaled stress and its derivatives, in SI units beside the imposed motion."""
    named = zip(("stress", "stress_rate", STRESS_ACCEL), stresses, strict=False)
    imposed = {name: getattr(points, name) for name in ("strain", "rate", "accel", "weight")}
    return {name: points.stress_scale * x for name, x in named} | imposed


def residual(law: Law, signals: Signals) -> Rows:
    """σ̇ − Φ·Λ, weighted."""
    return signals["weight"] * (signals["stress_rate"] - law.right_sides(signals)[0])


def regression(
    candidates: Law, signals: Signals
) -> tuple[Float[Array, "row term"], Rows, Float[Array, " term"]]:
    """Φ and σ̇ with columns of unit norm, and what turns their coefficients into SI units."""
    columns = [*candidates.columns(signals), signals["stress_rate"]]
    table = jnp.stack([signals["weight"] * column for column in columns], axis=1)
    largest = jnp.abs(table).max(axis=0)  # squares in SI units could overflow
    largest = jnp.where(largest > 0, largest, 1)
    norms = largest * jnp.maximum(jnp.linalg.norm(table / largest, axis=0), 1)
    table = table / norms
    return table[:, :-1], table[:, -1], norms[-1] / norms[:-1]
