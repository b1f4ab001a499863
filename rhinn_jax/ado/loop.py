"""Alternating direction optimisation: pure functions that `jit` and `vmap` compose with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree, Scalar

from ..errors import InputError
from ..law import Law
from . import lbfgs
from .departures import OURS, Departures
from .features import Rows, Signals, derivatives, regression, residual, signals_at
from .network import Network, require_linen
from .problem import Points, Problem
from .schedule import DEFAULT_TUNING, PAPER, Schedule, Tuning
from .stridge import dense_residual, stridge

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
    penalty: Scalar  # the first round's for a term, if later rounds keep it
    rounds: Int[Array, ""]  # done so far
    key: PRNGKeyArray  # for a network that draws random numbers


class Losses(NamedTuple):
    """The course of training. Every loss is a mean square relative to the signal's."""

    misfit: Float[Any, " step"]  # to the data, at each Adam step
    residual: Float[Any, " step"]  # of the law, likewise
    lbfgs: Float[Any, " lbfgs_step"]  # misfit plus weighted residual


class Result(NamedTuple):
    """A whole run. `law` has every term of the library; `law.pruned()` drops the unused.

    Where σ̈ is a candidate, pass the law through `as_integrable` before simulating it.
    """

    law: Law
    variables: PyTree
    path: Float[Any, "threshold term"]
    losses: Losses
    finite: Bool[Any, ""]  # false if training diverged


@dataclass(frozen=True)
class ADO:
    """The paper's method, with everything that is static about it.

    Args:
        network: Any Flax module from each row of inputs to one number. Only its `params` are
            trained. It gets a new random key at each gradient step, and one fixed key otherwise.
        optimiser: Any optax optimiser. By default, Adam at the tuning's learning rate.
        departures: The same that the problem was prepared with.
    """

    network: nn.Module = field(default_factory=Network)
    schedule: Schedule = PAPER
    optimiser: optax.GradientTransformation | None = None
    departures: Departures = OURS

    def __post_init__(self) -> None:
        require_linen(self.network)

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
        variables = self.variables(problem.samples.points, key)
        if "params" not in variables:
            raise InputError("The network has no `params` to train. Declare them with self.param.")
        empty = jnp.zeros(problem.allowed.shape, jnp.float32)
        path = jnp.zeros((self.schedule.thresholds, empty.size), jnp.float32)
        optimiser = self._optimiser(DEFAULT_TUNING).init(variables["params"])
        return State(variables, optimiser, empty, empty, path, jnp.float32(0), jnp.int32(0), key)

    def round(
        self, problem: Problem, state: State, tuning: Tuning = DEFAULT_TUNING
    ) -> tuple[State, Float[Array, "step 2"]]:
        """Train the network with the law fixed, then choose the law with the network fixed."""
        tuning = _single(tuning)
        state, losses = self._descend(problem, state, tuning)
        signals = self.signals(problem, state.variables)
        columns, target, units = regression(problem.candidates, signals)
        if not self.departures.current_penalty:
            dense = dense_residual(columns, target, problem.allowed)
            state = state._replace(penalty=jnp.where(state.rounds == 0, dense, state.penalty))
        chosen, path = stridge(
            columns,
            target,
            problem.allowed,
            sparsity=tuning.sparsity,
            penalty=None if self.departures.current_penalty else state.penalty,
            thresholds=self.schedule.thresholds,
            departures=self.departures,
        )
        state = state._replace(coefficients=chosen * units, units=units, path=path * units)
        return state._replace(rounds=state.rounds + 1), losses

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
            trained = {**state.variables, "params": unknowns[0]}
            parts = self.losses(problem, trained, coefficients + units * unknowns[1])
            return parts[0] + _single(tuning).residual_weight * parts[1]

        if self.schedule.lbfgs_steps:
            with jax.default_matmul_precision("highest"):  # a line search compares close values
                start = variables["params"], jnp.zeros_like(units)
                (params, change), history = self.minimise(loss, start)
            variables, coefficients = {**variables, "params": params}, coefficients + units * change
        law = problem.candidates.with_coefficients(coefficients)
        finite = jnp.isfinite(coefficients).all() & jnp.isfinite(losses[-1, -1]).all()
        misfits, residuals = losses.reshape(-1, 2).T
        return Result(law, variables, state.path, Losses(misfits, residuals, history), finite)

    def minimise(self, loss: Callable[[PyTree], Scalar], start: PyTree) -> tuple[PyTree, Array]:
        """The last stage's solver: where it ends, and the loss at each step."""
        return lbfgs.minimise(loss, start, self.schedule.lbfgs_steps)

    def losses(
        self,
        problem: Problem,
        variables: PyTree,
        coefficients: Array,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, " 2"]:
        """The misfit to the data and the residual of the law."""
        points, measured = problem.samples
        predicted, stresses = self.outputs(problem, variables, key)
        misfit = jnp.sum(points.share * (predicted - measured) ** 2)
        law = problem.candidates.with_coefficients(coefficients)
        signals = signals_at(problem.law_points, stresses)
        return jnp.stack([misfit, jnp.sum(residual(law, signals) ** 2)])

    def signals(self, problem: Problem, variables: PyTree) -> Signals:
        """The network's signals where the law is imposed, at full precision."""
        with jax.default_matmul_precision("highest"):
            return signals_at(problem.law_points, self.outputs(problem, variables)[1])

    def variables(self, points: Points, key: PRNGKeyArray) -> PyTree:
        """Those of a fresh network."""
        return self.network.init(key, points.inputs)

    def outputs(
        self, problem: Problem, variables: PyTree, key: PRNGKeyArray | None = None
    ) -> tuple[Rows, Sequence[Rows]]:
        """The stress at the samples, and the stress and its derivatives at the law's points."""
        network = partial(self._apply, variables, key)
        stresses = derivatives(network, problem.law_points)
        shared = problem.collocation is None
        return stresses[0] if shared else network(problem.samples.points.inputs), stresses

    def stress(self, variables: PyTree, points: Points) -> Rows:
        """The network's stress, in units of `points.stress_scale`."""
        return self._apply(variables, None, points.inputs)

    def _apply(
        self, variables: PyTree, key: PRNGKeyArray | None, inputs: Float[Array, "row input"]
    ) -> Rows:
        key = jax.random.key(0) if key is None else key
        try:
            stress: Any = self.network.apply(variables, inputs, rngs=key)
        except flax.errors.ModifyScopeVariableError as fault:
            raise InputError(
                "The network changes a variable as it runs, but each row's stress must follow from"
                f" that row alone. For batch statistics, use LayerNorm instead.\n{fault}"
            ) from None
        if stress.size != len(inputs):
            raise InputError(
                f"The network turns inputs of shape {inputs.shape} into {stress.shape}. Make it"
                " return one number for each row."
            )
        return stress.ravel()

    def _optimiser(self, tuning: Tuning) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.optimiser or optax.adam(tuning.learning_rate))

    def _descend(self, problem: Problem, state: State, tuning: Tuning) -> tuple[State, Array]:
        """A round's gradient steps. Their iterates jitter, so a running mean is handed on."""
        optimiser, steps = self._optimiser(tuning), self.schedule.adam_steps
        newest = min(1.0, 1 / (_AVERAGED * steps))
        weight = tuning.residual_weight * state.coefficients.any()  # at first there is no law

        def step(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, Array]:
            def loss(params: PyTree) -> tuple[Scalar, Array]:
                variables = {**state.variables, "params": params}
                parts = self.losses(problem, variables, state.coefficients, key)
                return parts[0] + weight * parts[1], parts

            params, mean, moments = carry
            (value, parts), grad = jax.value_and_grad(loss, has_aux=True)(params)
            updates, moments = optimiser.update(
                grad, moments, params, value=value, grad=grad, value_fn=lambda x: loss(x)[0]
            )
            params = optax.apply_updates(params, updates)
            return (params, optax.incremental_update(params, mean, newest), moments), parts

        keys = jax.random.split(jax.random.fold_in(state.key, state.rounds), steps)
        start = state.variables["params"], state.variables["params"], state.optimiser
        (last, mean, moments), losses = jax.lax.scan(step, start, keys)
        params = mean if self.departures.averaged_weights else last
        variables = {**state.variables, "params": params}
        return state._replace(variables=variables, optimiser=moments), losses


def _single(tuning: Tuning) -> Tuning:
    return Tuning(*(jnp.asarray(x, jnp.float32) for x in tuning))
