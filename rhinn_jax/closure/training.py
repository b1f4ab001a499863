"""Training closures on all the tests at once, as one pure function.

A simulation costs far more than a network does. So each round simulates once, and linearises the
residuals r in the value s that each slot has at each node:

    r(weights, x) ≈ r₀ + K (s(weights) − s₀) + J δx

Many steps of optax or L-BFGS then lower that, each by one reverse pass through K. The law's own
numbers x are solved for exactly. As in Levenberg-Marquardt, a damping keeps the change in ln s
small, and a round whose simulation turns out worse is taken back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Scalar

from ..ado.lbfgs import minimise
from ..law import Assembly, Closure
from ..law.assembly import quantity
from ..rheometer.grid.course import Course
from ..rheometer.grid.linearised import (
    Linearised,
    Slots,
    Starts,
    linearise,
    probed,
    shifted,
    slots_at,
    starts_of,
)
from ..selection.least_squares import FitResult
from ..selection.objective import Objective
from .readout import Readout, Rows, Seen

_FIRST_DAMPING, _EASING, _TIGHTENING = 0.3, 3.0, 8.0

Closures = dict[str, Closure]  # by slot
Vector = Float[Array, " number"]


@dataclass(frozen=True)
class Schedule:
    """How long closures are trained.

    Attributes:
        rounds: Of one simulation each. The `first_rounds` use `optimiser`, and the rest L-BFGS.
        steps: In a round.
        prior: The standard deviation of each weight about its first value.
    """

    rounds: int = 8
    first_rounds: int = 2
    steps: int = 60
    optimiser: optax.GradientTransformation = optax.adam(0.02)  # noqa: RUF009
    prior: float = 2.0


DEFAULT_SCHEDULE = Schedule()


class Problem(eqx.Module):
    """A fitted assembly and its tests, as arrays.

    Attributes:
        law: With each parameter given for each mode.
        slopes: For each fitted parameter, mode × coordinate: the slope of its logarithm.
        low, high: How far each coordinate may move.
        leash: What is added to χ² for each unit in the mean square of a closure's logarithm.
    """

    law: Assembly
    slopes: dict[str, Array]
    low: Vector
    high: Vector
    course: Course
    starts: Starts
    readout: Readout
    leash: Scalar
    one: Scalar

    @classmethod
    def of(
        cls,
        objective: Objective,
        fit: FitResult,
        without: np.ndarray | None = None,
        leash: float = 0.0,
    ) -> "Problem":
        """From a fit of an assembly under that objective. Slots `without` do not count."""
        point, course = fit.point, Course.of(objective.data.grid)
        values = {
            name: jnp.asarray(point.template.parameters[name]) for name in point.law.parameters
        }
        law = Assembly.switched(point.law.parts, values, None)
        slopes = {
            name: jnp.asarray(x[:, 1:] * ~fit.at_bounds) for name, x in point.log_values.items()
        }
        readout = Readout.of(objective, course, np.concatenate(fit.response), without)
        low, high = map(jnp.asarray, point.room[:2])
        return cls(
            law,
            slopes,
            low,
            high,
            course,
            starts_of(law, course, fit.guess),
            readout,
            jnp.asarray(leash, float),
            jnp.ones(()),
        )

    def law_at(self, shift: Vector, closures: Closures) -> Assembly:
        values = {k: self.law.parameters[k] * jnp.exp(x @ shift) for k, x in self.slopes.items()}
        # A tilted parameter can leave its range while its two coordinates stay in theirs.
        values = {k: jnp.clip(x, quantity(k).low, quantity(k).high) for k, x in values.items()}
        return Assembly.switched(self.law.parts, self.law.parameters | values, None, closures)


class Trained(NamedTuple):
    """The law with its closures, and how it meets the data.

    Attributes:
        shift: Of the coordinates of the fit that the problem came from.
        response: At each slot of the records, as the instrument would show it.
        chi2: It is not finite if not even the first law could be integrated.
    """

    law: Assembly
    shift: Vector
    response: Seen
    chi2: Scalar
    linearised: Linearised


def residuals(
    readout: Readout, law: Assembly, at: Linearised
) -> Callable[[Slots | None], tuple[Seen, Rows]]:
    """The response and the residuals, to first order in a change to the slots."""
    names = probed(law)

    def seen(outputs: Array, at_rest: Array) -> Seen:
        return readout.seen(at.course, outputs, dict(zip(names, at_rest, strict=True)))

    value, slope = jax.linearize(seen, at.outputs, at.slots[..., -1])

    def changed(changes: Slots | None) -> tuple[Seen, Rows]:
        if changes is None:
            return readout.shown(value)
        return readout.shown(value + slope(at.response(changes)[0], changes[..., -1]))

    return changed


def _size(factors: dict[str, Array]) -> Scalar:
    return jnp.asarray(sum(jnp.mean(jnp.log(x) ** 2) for x in factors.values()))


class _Trial(NamedTuple):
    weights: Vector
    shift: Vector
    starts: Starts


def train(
    problem: Problem, closures: Closures, schedule: Schedule = DEFAULT_SCHEDULE
) -> tuple[Trained, Float[Array, " round"]]:
    """Fit the closures' weights and the law's numbers to all the tests.

    It is pure: `jit` it, and `vmap` it over the closures' weights. It needs float64.

    Args:
        closures: By slot, as `Assembly.closures` has them.

    Returns:
        The best law that was simulated, and χ² after each round.
    """
    single = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), closures)
    first, unravel = ravel_pytree(single)

    def prior(weights: Vector, factors: dict[str, Array]) -> Scalar:
        return jnp.sum((weights - first) ** 2) / schedule.prior**2 + problem.leash * _size(factors)

    def simulated(trial: _Trial) -> Trained:
        law = problem.law_at(trial.shift, unravel(trial.weights))
        at = linearise(law, problem.course, trial.starts, problem.one)
        response, rows = residuals(problem.readout, law, at)(None)
        sound = jnp.isfinite(at.by_slot).all() & jnp.isfinite(at.by_start).all()
        chi2 = jnp.where(sound & jnp.isfinite(rows).all(), rows @ rows, jnp.inf)
        return Trained(law, trial.shift, response, chi2, at)

    def cost(x: Trained) -> Scalar:
        return x.chi2 + prior(ravel_pytree(x.law.closures)[0], x.linearised.factors)

    def descend(loss: Callable[[Vector], Scalar], weights: Vector, early: Array) -> Vector:
        def step(carry: tuple[Vector, optax.OptState], _: None) -> tuple[tuple, None]:
            updates, state = schedule.optimiser.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
            return (optax.apply_updates(carry[0], updates), state), None

        def by_optax() -> Vector:
            start = weights, schedule.optimiser.init(weights)
            return jax.lax.scan(step, start, length=schedule.steps)[0][0]

        return jax.lax.cond(early, by_optax, lambda: minimise(loss, weights, schedule.steps)[0])

    def proposed(best: Trained, damping: Scalar, early: Array) -> _Trial:
        at, law, names, scale = best.linearised, best.law, probed(best.law), cost(best)
        predicted = residuals(problem.readout, law, at)
        known = {name: x[:, None] for name, x in law.parameters.items()} | at.visited
        known = jax.tree.map(lambda x: x.astype(jnp.float32), known)

        def moved(step: Vector) -> Slots:
            return slots_at(problem.law_at(best.shift + step, law.closures), names, at.visited, jnp)

        still = jnp.zeros_like(best.shift)
        jacobian = jax.jacfwd(lambda x: predicted(moved(x) - at.slots)[1])(still)
        gram = jacobian.T @ jacobian + damping * scale * jnp.eye(still.size)
        solve = -jnp.linalg.solve(gram, jacobian.T)

        def foreseen(weights: Vector) -> tuple[Scalar, tuple[Vector, Slots]]:
            factors = {slot: x(known) for slot, x in unravel(weights).items()}
            ratios = {slot: x / at.factors[slot].astype(x.dtype) for slot, x in factors.items()}
            changes = [
                x * (ratios.get(name, 1) - 1) for name, x in zip(names, at.slots, strict=True)
            ]
            rows = predicted(changes := jnp.stack(changes))[1]
            rows += jacobian @ (step := solve @ rows)
            length = step @ step + _size(ratios)
            total = (rows @ rows + prior(weights, factors)) / scale + damping * length
            return total.astype(jnp.float32), (step, changes)

        weights = descend(lambda x: foreseen(x)[0], ravel_pytree(law.closures)[0], early)
        step, changes = foreseen(weights)[1]
        shift = jnp.clip(best.shift + step, problem.low, problem.high)
        starts = at.response(changes + moved(shift - best.shift) - at.slots)[1]
        return _Trial(weights, shift, shifted(law, at.course, at.starts, starts))

    def round_(carry: tuple[Trained, _Trial, Scalar], index: Array) -> tuple[tuple, Scalar]:
        best, trial, damping = carry
        new = simulated(trial)
        better = (cost(new) < cost(best)) | (index == 0)
        best = jax.tree.map(lambda x, y: jnp.where(better, x, y), new, best)
        damping *= jnp.where(better, 1 / _EASING, _TIGHTENING)
        early, is_last = index < schedule.first_rounds, index == schedule.rounds
        trial = jax.lax.cond(is_last, lambda: trial, lambda: proposed(best, damping, early))
        return (best, trial, damping), best.chi2

    trial = _Trial(first, jnp.zeros_like(problem.low), problem.starts)
    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(simulated, trial))
    carry = blank, trial, jnp.asarray(_FIRST_DAMPING * _EASING)
    (best, *_), losses = jax.lax.scan(round_, carry, jnp.arange(schedule.rounds + 1))
    return best, losses
