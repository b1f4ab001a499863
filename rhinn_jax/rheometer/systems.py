"""A free law as an ordinary differential equation, under each kind of control.

The unknowns are the response, then the hidden states. The response is the stress under imposed
strain. Under imposed stress it is the strain, and the rate too if the law holds γ̈.
"""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Scalar

from ..law.symmetry import state_parities
from .response import Sample
from .solver import Vector

_NOTHING = 1e-18


class Imposed(NamedTuple):
    """The controlled signal and its first two derivatives, at one time."""

    value: Scalar
    slope: Scalar
    curvature: Scalar


class System(eqx.Module):
    law: Any
    origin: Scalar  # the strain that the law sees, less the one that is shown
    responses: ClassVar[tuple[str, ...]]
    stepped: ClassVar[int]  # which derivative of the signal steps between stages
    outputs: ClassVar[tuple[str, ...]]  # the signals that are not imposed

    def parities(self) -> tuple[int, ...] | None:
        """The sign that each hidden variable takes when the flow is reversed, if it has one."""
        return state_parities(self.law)

    def sizes(self, peak: Vector) -> Vector:
        """What each unknown's error is judged against, given the largest that each has been."""
        # A state whose terms cancel is all rounding, which no step is short enough to resolve.
        return peak.at[len(self.responses) :].max(_NOTHING)

    def shown(self, unknowns: Vector, sample: Sample) -> tuple[Vector, Scalar | None]:
        """The law's states, and N1 if it has one."""
        return self.hidden(unknowns), None

    @property
    def feels_accel(self) -> bool:
        return self.law.uses("accel")

    def unknowns(self, sample: Sample, hidden: Vector) -> Vector:
        responses = jnp.array([getattr(sample, name) for name in self.responses], float)
        return jnp.concatenate([responses, hidden])

    def hidden(self, unknowns: Array) -> Array:
        return unknowns[len(self.responses) :]

    def regular_side(self, pivot: Scalar) -> Scalar:
        """The sign that the pivot must keep, given its value now."""
        return jnp.ones_like(pivot)

    @abc.abstractmethod
    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        """Every signal, whether imposed, integrated or solved for."""

    @abc.abstractmethod
    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        """The time derivative of the unknowns."""

    @abc.abstractmethod
    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        """What the law is divided by to solve it. The law is singular where this is zero."""


class StrainControl(System):
    """The law solved for σ̇."""

    responses = outputs = ("stress",)
    stepped = 1

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        return Sample(time, imposed.value, imposed.slope, unknowns[0])

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        return self.law.derivative(unknowns, self.origin + imposed.value, *imposed[1:])

    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        values = self.law.named(unknowns, self.origin + imposed.value, *imposed[1:])
        return jnp.asarray(self.law.stress_rate_factor(values), float)


class _StressControl(System):
    stepped = 0
    outputs = ("strain", "rate")

    def balance(self, unknowns: Vector, imposed: Imposed, rate: Scalar, accel: Scalar) -> Vector:
        """By how much the law's σ̇ exceeds the imposed one, then the rate of each state."""
        variables = jnp.append(imposed.value, self.hidden(unknowns))
        values = self.law.named(variables, self.origin + unknowns[0], rate, accel)
        stress_rate, *states = self.law.right_sides(values | {"stress_rate": imposed.slope})
        return jnp.stack([stress_rate - imposed.slope, *states])


class AccelFromStress(_StressControl):
    """The law solved for γ̈, in which it is linear."""

    responses = ("strain", "rate")

    def regular_side(self, pivot: Scalar) -> Scalar:
        return jnp.sign(pivot)  # Table 1's is negative at rest and positive in fast flow

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        return Sample(time, unknowns[0], unknowns[1], imposed.value)

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        rate = unknowns[1]
        excess = self.balance(unknowns, imposed, rate, jnp.zeros(()))[0]
        accel = -excess / self.pivot(unknowns, imposed)
        states = self.balance(unknowns, imposed, rate, accel)[1:]
        return jnp.concatenate([jnp.stack([rate, accel]), states])

    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        return _slope(lambda accel: self.balance(unknowns, imposed, unknowns[1], accel)[0], 0.0)[1]


class RateFromStress(_StressControl):
    """A law without γ̈, solved for γ̇."""

    responses = ("strain",)

    def _excess(self, unknowns: Vector, imposed: Imposed) -> Callable[[Scalar], Scalar]:
        return lambda rate: self.balance(unknowns, imposed, rate, jnp.zeros(()))[0]

    def _rate(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        return rate_at_which_zero(self._excess(unknowns, imposed))

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        return Sample(time, unknowns[0], self._rate(unknowns, imposed), imposed.value)

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        rate = self._rate(unknowns, imposed)
        return jnp.append(rate, self.balance(unknowns, imposed, rate, jnp.zeros(()))[1:])

    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        return _slope(self._excess(unknowns, imposed), self._rate(unknowns, imposed))[1]


class LawWithInertia(System):
    """The law solved for σ̇, while the motor accelerates under what the sample does not bear."""

    inertia: Scalar
    responses = outputs = ("strain", "rate", "stress")
    stepped = 0

    def _arguments(self, unknowns: Vector, imposed: Imposed) -> tuple[Array, ...]:
        accel = (imposed.value - unknowns[2]) / self.inertia
        return unknowns[2:], self.origin + unknowns[0], unknowns[1], accel

    def sample(self, time: Scalar, unknowns: Vector, imposed: Imposed) -> Sample:
        return Sample(time, *unknowns[:3])

    def derivative(self, unknowns: Vector, imposed: Imposed) -> Vector:
        arguments = self._arguments(unknowns, imposed)
        return jnp.concatenate([jnp.stack(arguments[2:]), self.law.derivative(*arguments)])

    def pivot(self, unknowns: Vector, imposed: Imposed) -> Scalar:
        values = self.law.named(*self._arguments(unknowns, imposed))
        return jnp.asarray(self.law.stress_rate_factor(values), float)


def rate_at_which_zero(excess: Callable[[Scalar], Scalar]) -> Scalar:
    """The rate at which `excess` rises through zero, with its derivatives, or NaN."""

    def divide(linear: Callable[[Scalar], Scalar], value: Scalar) -> Scalar:
        return value / linear(jnp.ones(()))

    return jax.lax.custom_root(excess, jnp.zeros(()), _root_from_rest, divide)


def _slope(function: Callable[[Scalar], Scalar], x: Scalar | float) -> tuple[Scalar, Scalar]:
    return jax.jvp(function, (jnp.asarray(x, float),), (jnp.ones(()),))


_MAX_ROOT_STEPS = 100
_WIDENING = 8.0


def _root_from_rest(excess: Callable[[Scalar], Scalar], rest: Scalar) -> Scalar:
    """Newton's method on the speed, kept inside a bracket that starts as all speeds.

    The bracket matters because |γ̇| and its powers make `excess` kinked and not monotonic near rest.
    """
    at_rest, stiffness = _slope(excess, rest)
    direction = -jnp.sign(at_rest)
    resolution = jnp.finfo(rest.dtype).eps ** 0.75

    def refine(search: tuple[Array, ...]) -> tuple[Array, ...]:
        speed, low, high, _, count = search
        value, slope = _slope(lambda speed: direction * excess(direction * speed), speed)
        low, high = jnp.where(value < 0, speed, low), jnp.where(value < 0, high, speed)
        newton = speed - value / slope
        fallback = jnp.where(jnp.isinf(high), _WIDENING * low, (low + high) / 2)
        better = jnp.where((low <= newton) & (newton <= high) & (newton > 0), newton, fallback)
        found = (jnp.abs(better - speed) <= resolution * speed) & jnp.isfinite(value) & (slope > 0)
        return better, low, high, found, count + 1

    guess = jnp.abs(at_rest / jnp.where(stiffness == 0, 1, stiffness))
    speed, _, _, found, _ = jax.lax.while_loop(
        lambda search: ~search[3] & (search[4] < _MAX_ROOT_STEPS),
        refine,
        (guess, rest, rest + jnp.inf, guess == 0, jnp.zeros((), int)),
    )
    return jnp.where(found, direction * speed, jnp.nan)
