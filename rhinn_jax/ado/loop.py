"""Alternating direction optimisation: pure functions that `jit` and `vmap` compose with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree, Scalar

from ..errors import InputError
from ..law import Law
from . import lbfgs
from .features import Features, features, regression, residual, stress_and_rate
from .network import Network
from .problem import Points, Problem
from .schedule import DEFAULT_TUNING, PAPER, Schedule, Tuning
from .stridge import stridge

_AVERAGED = 1 / 16  # of a round: how far back the running mean of the weights reaches
# The loss curves far less along a coefficient than along a weight. Without this stretch, L-BFGS
# spends hundreds of steps before it moves the law.
_COEFFICIENT_STRETCH = 20.0

# `jit` for a whole stage of training. XLA otherwise leaves half of an AVX-512 register unused.
jit_wide = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


class State(NamedTuple):
    """What one round hands to the next."""

    variables: PyTree  # the network's
    optimiser: optax.OptState
    coefficients: Float[Array, " term"]  # in SI units, and zero for a dropped term
    units: Float[Array, " term"]  # the coefficient at which a term is as large as σ̇
    path: Float[Array, "threshold term"]  # the coefficients at each of STRidge's thresholds


class Losses(NamedTuple):
    """The course of training. Every loss is a mean square relative to the signal's."""

    misfit: Float[Any, " step"]  # to the data, at each Adam step
    residual: Float[Any, " step"]  # of the law, likewise
    lbfgs: Float[Any, " lbfgs_step"]  # misfit plus weighted residual


class Result(NamedTuple):
    """A whole run. `law` has every term of the library; `law.pruned()` drops the unused."""

    law: Law
    variables: PyTree
    path: Float[Any, "threshold term"]
    losses: Losses
    finite: Bool[Any, ""]  # false if training diverged


@dataclass(frozen=True)
class ADO:
    """The paper's method, with everything that is static about it.

    Args:
        network: Any Flax module from each row of inputs to one number.
        optimiser: Any optax optimiser. By default, Adam at the tuning's learning rate.
    """

    network: nn.Module = field(default_factory=Network)
    schedule: Schedule = PAPER
    optimiser: optax.GradientTransformation | None = None

    def __hash__(self) -> int:
        return hash((type(self.network), self.schedule))  # a module that holds a list has no hash

    def train(self, problem: Problem, key: PRNGKeyArray, tuning: Tuning = DEFAULT_TUNING) -> Result:
        """Every round, then L-BFGS."""
        state, losses = jax.lax.scan(
            lambda state, _: self.round(problem, state, tuning),
            self.init(problem, key),
            length=self.schedule.rounds,
        )
        return self.finish(problem, state, losses, tuning)

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        """A fresh network and an empty law."""
        variables = self.network.init(key, problem.samples.points.inputs)
        empty = jnp.zeros(problem.allowed.shape, jnp.float32)
        path = jnp.zeros((self.schedule.thresholds, empty.size), jnp.float32)
        optimiser = self._optimiser(DEFAULT_TUNING).init(variables)
        return State(variables, optimiser, empty, empty, path)

    def round(
        self, problem: Problem, state: State, tuning: Tuning = DEFAULT_TUNING
    ) -> tuple[State, Float[Array, "step 2"]]:
        """Train the network with the law fixed, then choose the law with the network fixed."""
        tuning = _single(tuning)
        state, losses = self._descend(problem, state, tuning)
        columns, target, units = regression(
            problem.candidates, self.features(problem, state.variables)
        )
        chosen, path = stridge(
            columns,
            target,
            problem.allowed,
            sparsity=tuning.sparsity,
            thresholds=self.schedule.thresholds,
        )
        return state._replace(coefficients=chosen * units, units=units, path=path * units), losses

    def finish(
        self,
        problem: Problem,
        state: State,
        losses: Float[Array, "round step 2"],
        tuning: Tuning = DEFAULT_TUNING,
    ) -> Result:
        """Fix the terms, and train their coefficients and the network together by L-BFGS."""
        variables, coefficients = state.variables, state.coefficients
        units = _COEFFICIENT_STRETCH * state.units * (coefficients != 0)
        history = jnp.zeros(0, jnp.float32)

        def loss(unknowns: tuple[PyTree, Array]) -> Scalar:
            parts = self.losses(problem, unknowns[0], coefficients + units * unknowns[1])
            return parts[0] + _single(tuning).residual_weight * parts[1]

        if self.schedule.lbfgs_steps:
            with jax.default_matmul_precision("highest"):  # a line search compares close values
                start = variables, jnp.zeros_like(units)
                (variables, change), history = self.minimise(loss, start)
            coefficients = coefficients + units * change
        law = problem.candidates.with_coefficients(coefficients)
        finite = jnp.isfinite(coefficients).all() & jnp.isfinite(losses[-1, -1]).all()
        misfits, residuals = losses.reshape(-1, 2).T
        return Result(law, variables, state.path, Losses(misfits, residuals, history), finite)

    def minimise(self, loss: Callable[[PyTree], Scalar], start: PyTree) -> tuple[PyTree, Array]:
        """The last stage's solver: where it ends, and the loss at each step."""
        return lbfgs.minimise(loss, start, self.schedule.lbfgs_steps)

    def losses(self, problem: Problem, variables: PyTree, coefficients: Array) -> Array:
        """The misfit to the data and the residual of the law."""
        points, measured = problem.samples
        stress, stress_rate = self.stress_and_rate(variables, problem.law_points)
        signals = features(problem.law_points, stress, stress_rate)
        predicted = stress if problem.collocation is None else self.stress(variables, points)
        misfit = jnp.sum(points.share * (predicted - measured) ** 2)
        law = problem.candidates.with_coefficients(coefficients)
        return jnp.stack([misfit, jnp.sum(residual(law, signals) ** 2)])

    def features(self, problem: Problem, variables: PyTree) -> Features:
        """The network's signals where the law is imposed, at full precision."""
        with jax.default_matmul_precision("highest"):
            points = problem.law_points
            return features(points, *self.stress_and_rate(variables, points))

    def stress(self, variables: PyTree, points: Points) -> Float[Array, " row"]:
        """The network's stress, in units of `points.stress_scale`."""
        return self._apply(variables, points.inputs)

    def stress_and_rate(self, variables: PyTree, points: Points) -> tuple[Array, Array]:
        """The same with its derivative in time."""
        return stress_and_rate(partial(self._apply, variables), points)

    def _apply(self, variables: PyTree, inputs: Float[Array, "row input"]) -> Float[Array, " row"]:
        stress: Any = self.network.apply(variables, inputs)
        if stress.size != len(inputs):
            raise InputError(
                f"The network turns inputs of shape {inputs.shape} into {stress.shape}. Make it"
                " return one number for each row."
            )
        return stress.ravel()

    def _optimiser(self, tuning: Tuning) -> optax.GradientTransformation:
        return self.optimiser or optax.adam(tuning.learning_rate)

    def _descend(self, problem: Problem, state: State, tuning: Tuning) -> tuple[State, Array]:
        """A round's gradient steps. Their iterates jitter, so a running mean is handed on."""
        optimiser = self._optimiser(tuning)
        newest = min(1.0, 1 / (_AVERAGED * self.schedule.adam_steps))
        weight = tuning.residual_weight * state.coefficients.any()  # at first there is no law

        def loss(variables: PyTree) -> tuple[Scalar, Array]:
            parts = self.losses(problem, variables, state.coefficients)
            return parts[0] + weight * parts[1], parts

        def step(carry: tuple, _: None) -> tuple[tuple, Array]:
            variables, mean, moments = carry
            gradient, parts = jax.grad(loss, has_aux=True)(variables)
            updates, moments = optimiser.update(gradient, moments, variables)
            variables = optax.apply_updates(variables, updates)
            mean = optax.incremental_update(variables, mean, newest)
            return (variables, mean, moments), parts

        start = state.variables, state.variables, state.optimiser
        (_, mean, moments), losses = jax.lax.scan(step, start, length=self.schedule.adam_steps)
        return state._replace(variables=mean, optimiser=moments), losses


def _single(tuning: Tuning) -> Tuning:
    return Tuning(*(jnp.asarray(x, jnp.float32) for x in tuning))
