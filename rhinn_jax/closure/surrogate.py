"""The residuals of any formula, foretold from one simulation of the trained network.

The data fix a function only where they visit, and some places far better than others. With K for
the slope of the residuals in each slot's value at each node, a formula f leaves about

    r ≈ r₀ + K (f − network)

Regression on that is regression on the network's values, weighted as the data weigh them. It also
knows what can stand in for what, as a viscosity can for a fast mode. K is kept as a dense matrix,
on the few combinations of rows that smooth functions can move.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.optimize import least_squares

from ..law import Assembly, Part, Term
from ..law.evaluation import value
from ..rheometer.grid.linearised import Linearised, probed
from ..rheometer.grid.spacing import STEPS
from ..selection.evidence import observations
from ..selection.objective import Objective
from ..selection.part_coordinates import PartPoint
from .formula import parts_of
from .readout import Readout
from .training import Trained, residuals

_RANK, _SAMPLES, _AT_ONCE = 128, 192, 32
_MOST_POINTS = 6000  # modes times nodes. Beyond it, neighbouring nodes are merged
_ANCHORS = 64  # values of the network that a formula is held near, since far off K says nothing
_ANCHORING = 3.0  # for each observation: the χ² of a formula that misses all of those by 100%
_LEASH = 1.5  # e-folds: the width of a prior on how far a fit moves each number
_EVALUATIONS = 14
_NUDGE = 1e-6

Points = Float[np.ndarray, "mode node"]


class Foreseen(NamedTuple):
    """A formula, with the χ² and the score that a simulation of it should give."""

    point: PartPoint
    chi2: float
    score: float


class Surrogate:
    """Of a trained network, on the host.

    Attributes:
        law: The network's, with each parameter as a column of modes.
        visited: Each invariant at the nodes.
        learned: What the modulus and each slot are worth there.
        influence: For each slot, how much the data care about each of those values.
    """

    def __init__(self, objective: Objective, readout: Readout, trained: Trained) -> None:
        at, names, rng = trained.linearised, probed(trained.law), np.random.default_rng(0)
        self.objective, law = objective, jax.device_get(trained.law)
        self.law = law.with_parameters({name: x[:, None] for name, x in law.parameters.items()})
        visited, slots = jax.device_get((at.visited, at.slots))

        def in_batches(function: Callable[..., Array], rows: np.ndarray) -> np.ndarray:
            batches = np.split(rows, len(rows) // _AT_ONCE)
            return np.concatenate([function(readout, trained.law, at, x) for x in batches])

        samples = np.array([_smooth_change(slots, visited, rng) for _ in range(_SAMPLES)])
        now, *effects = np.split(in_batches(_effects, samples), 2, axis=1)
        effects = effects[0] / (np.linalg.norm(effects[0], axis=1, keepdims=True) + 1e-300)
        basis = np.linalg.svd(effects, full_matrices=False)[2][:_RANK]
        # Turned at random, the rows are alike, as STRidge takes them to be when it holds some out.
        basis = np.linalg.qr(rng.normal(size=(_RANK, len(basis))))[0] @ basis
        self._now = np.r_[basis @ now[0], np.zeros(_ANCHORS)]
        self._beyond = float(now[0] @ now[0] - self._now @ self._now)

        stride = min(2 ** int(np.ceil(np.log2(max(slots[0].size / _MOST_POINTS, 1)))), STEPS // 8)
        slopes = [_merged(in_batches(_slopes, x), stride, np.sum) for x in np.split(basis, 4)]
        slopes = np.pad(np.concatenate(slopes), [(0, _ANCHORS), *[(0, 0)] * 3])

        def middle(x: np.ndarray, axis: int) -> np.ndarray:
            return x.take(stride // 2, axis)

        self.visited = {name: _merged(x, stride, middle) for name, x in visited.items()}
        slots = _merged(slots, stride, middle)
        influence = np.linalg.norm(slopes, axis=0) * slots
        anchored = influence * np.isin(names, [*law.closures])[:, None, None]
        places = rng.choice(slots.size, _ANCHORS, p=_shares(np.sqrt(anchored.ravel())))
        weight = np.sqrt(_ANCHORING * observations(objective.records).sum() / _ANCHORS)
        flat = slopes.reshape(len(slopes), -1)
        flat[_RANK + np.arange(_ANCHORS), places] = weight / slots.ravel()[places]
        self.learned, self.influence = (
            dict(zip(names, x, strict=True)) for x in (slots, influence)
        )
        self._slopes = dict(zip(names, slopes.transpose(1, 2, 0, 3).copy(), strict=True))
        self._without_any = self._now - flat @ slots.ravel()

    def columns(self, slot: str, carrier: Points, shapes: np.ndarray) -> np.ndarray:
        """Row × shape: the effect of the carrier times each of those, mode × node × shape."""
        weighted = self._slopes[slot] * np.broadcast_to(carrier, self.learned[slot].shape)[:, None]
        return (weighted.sum(axis=0)[None] @ shapes if len(shapes) == 1 else weighted @ shapes).sum(
            0
        )

    def known(self, law: Assembly) -> dict[str, np.ndarray]:
        """The invariants at the nodes, and a law's parameters."""
        return self.visited | {k: np.reshape(x, (-1, 1)) for k, x in law.parameters.items()}

    def effect(self, part: Part, point: PartPoint) -> np.ndarray:
        """Of one part of a formula on the residuals."""
        known = self.known(point.template)
        return self._linear(part.terms, known, {})[0]

    def linearised(
        self, point: PartPoint, without: Part | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and their Jacobian in the point's coordinates."""
        terms = [pair for part in parts_of(point) if part != without for pair in part.terms]
        terms += [("modulus", Term("modulus"))] * bool(point.modes)
        slopes = {name: x[:, 1:] for name, x in point.log_values.items()}
        effect, jacobian = self._linear(terms, self.known(point.template), slopes)
        return self._without_any + effect, jacobian

    def _linear(
        self,
        terms: Iterable[tuple[str, Term]],
        known: dict[str, np.ndarray],
        slopes: Mapping[str, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        count = max((x.shape[1] for x in slopes.values()), default=0)
        effect, jacobian = np.zeros_like(self._now), np.zeros((self._now.size, count))
        for slot, term in terms:
            base, names = (
                value(term, known, np, signed=False),
                [x for x in term.names if x in slopes],
            )
            nudged = (known | {name: known[name] * (1 + _NUDGE)} for name in names)
            changes = ((value(term, x, np, signed=False) - base) / _NUDGE for x in nudged)
            *table, _ = np.broadcast_arrays(base, *changes, self.learned[slot])
            found = self._slopes[slot] @ np.stack(table, axis=-1)  # mode × row × column
            effect = effect + found[..., 0].sum(axis=0)
            jacobian = jacobian + sum(found[..., i].T @ slopes[x] for i, x in enumerate(names, 1))
        return effect, jacobian

    def score(self, squares: float, point: PartPoint, more: int = 0) -> float:
        """Of a formula like that one with `more` numbers, that leaves that sum of squares."""
        objective = self.objective
        discount = objective.policy.misfit_discount if objective.errors.misfit else 1
        further = more * discount * objective.policy.part_penalty
        return objective.score(self._beyond + squares, point) + further

    def fit(self, point: PartPoint) -> Foreseen | None:
        """The formula with its numbers fitted, unless it overflows."""
        low, high, _ = point.room
        leash, last = np.eye(low.size) / _LEASH, {}

        def rows(step: np.ndarray) -> np.ndarray:
            found, last["jacobian"] = self.linearised(point.moved(step))
            sound = np.abs(found).max() + np.abs(last["jacobian"]).max() < 1e50
            return np.r_[found, leash @ step] if sound else np.full(found.size + step.size, np.inf)

        if not np.isfinite(rows(0 * low)).all():
            return None
        found = least_squares(
            rows,
            np.zeros(low.size),
            lambda _: np.r_[last["jacobian"], leash],  # pyright: ignore[reportArgumentType]
            (np.minimum(low, 0) - _NUDGE, np.maximum(high, 0) + _NUDGE),
            x_scale=1.0,
            ftol=1e-3,
            max_nfev=_EVALUATIONS,
        )
        point, squares = (
            point.moved(np.clip(found.x, low, high)),
            np.sum(found.fun[: -low.size] ** 2),
        )
        return Foreseen(point, self._beyond + squares, self.score(squares, point))


def projected(columns: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """What is left of the columns once the numbers of that Jacobian have been fitted too."""
    left, values, _ = np.linalg.svd(_LEASH * jacobian, full_matrices=False)
    return columns - left * (1 - 1 / np.hypot(1, values)) @ (left.T @ columns)


@jax.jit
def _effects(readout: Readout, law: Assembly, at: Linearised, changes: Array) -> Array:
    """For each change in the slots: the residuals as they are, and then its effect on them."""
    predicted = residuals(readout, law, at)
    return jax.vmap(
        lambda x: jnp.concatenate(jax.jvp(lambda y: predicted(y)[1], [0 * at.slots], [x]))
    )(changes)


@jax.jit
def _slopes(readout: Readout, law: Assembly, at: Linearised, combinations: Array) -> Array:
    """Of each combination of the residuals, in each slot's value at each node."""
    predicted = residuals(readout, law, at)
    return jax.vmap(jax.vjp(lambda x: predicted(x)[1], 0 * at.slots)[1])(combinations)[0]


def _smooth_change(
    slots: np.ndarray, visited: Mapping[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """One slot times a random function of the mode and of two invariants."""
    change, slot = np.zeros_like(slots), rng.integers(len(slots))
    change[slot] = slots[slot] * rng.normal(size=(slots.shape[1], 1))
    for name in rng.choice(["rate", "size", "trace", "alignment", "broken"], 2):
        x = visited[name]
        knee = np.abs(rng.choice(x.ravel())) + 1e-9
        change[slot] *= rng.normal(0, 0.3) + np.tanh(
            np.sign(x) * np.abs(x / knee) ** rng.uniform(0.5, 3)
        )
    return change


def _merged(
    x: np.ndarray, stride: int, merge: Callable[[np.ndarray, int], np.ndarray]
) -> np.ndarray:
    """With each run of so many steps as one node. The last node, of rest, stays."""
    runs = x[..., :-1].reshape(*x.shape[:-1], STEPS // stride, stride, -1)
    return np.concatenate([merge(runs, -2).reshape(*x.shape[:-1], -1), x[..., -1:]], axis=-1)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
