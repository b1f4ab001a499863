"""The paper's method as one call on the host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray, PyTree

from ..data import LabTest, time_series
from ..errors import NoLawFound
from ..law import PAPER_LIBRARY, RICH_LIBRARY, Law, Library, Term
from .departures import OURS, Departures
from .features import Features
from .loop import ADO, Losses, State, jit_wide
from .network import Network
from .problem import Problem, prepare, removal_notes, removed_terms
from .schedule import DEFAULT_TUNING, PAPER, SHORT, Schedule, Tuning
from .second_order import as_integrable
from .stridge import threshold_grid


@dataclass(frozen=True)
class Fit:
    """What ADO found, in SI units and NumPy arrays.

    Attributes:
        law: Without the unused terms. If σ̈ was chosen, σ̇ is its state `slope`.
        losses: The course of training.
        path: From small thresholds to large, each new law of the last STRidge.
        identical: Each term that was removed, and the one it repeats (`None` if it is zero).
        candidates: The whole library, with the values that its parameters were held at.
        features: The network's signals after the last round, without padding.
        variables: The trained network's.
    """

    law: Law
    losses: Losses
    path: dict[float, Law]
    identical: dict[Term, Term | None]
    candidates: Law
    features: Features
    variables: PyTree

    def notes(self) -> list[str]:
        """What the user should be told of the terms that were removed."""
        return removal_notes(self.identical)


def _round(method: ADO, problem: Problem, state: State, tuning: Tuning) -> tuple[Any, ...]:
    state, losses = method.round(problem, state, tuning)
    signals = method.signals(problem, state.variables)
    return state, losses, Features(*(signals[name] for name in Features._fields))


_compiled_init = jax.jit(ADO.init, static_argnums=0)
_compiled_round = jit_wide(_round, static_argnums=0)
_compiled_finish = jit_wide(ADO.finish, static_argnums=0)


def fit(
    experiments: Sequence[LabTest],
    *,
    key: PRNGKeyArray,
    library: Library = PAPER_LIBRARY,
    schedule: Schedule = PAPER,
    network: nn.Module | None = None,
    optimiser: optax.GradientTransformation | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    departures: Departures = OURS,
    progress: Callable[[str], None] | None = None,
) -> Fit:
    """Find a sparse law by the paper's method, in float32 whatever the caller's precision.

    Args:
        library: Its exponents and thresholds are held in the middle of their ranges.
        network: Any Flax module from each row to one number. By default, 4 layers of 50 units.
        optimiser: Any optax optimiser. By default, Adam at the tuning's learning rate.
        departures: Which of our changes to the method apply. `PUBLISHED` has none.
        progress: Called with a line of text before each round.

    Returns:
        The `law`, with the `losses`, the network's `variables` and the signals that it gives.

    Raises:
        NoLawFound: If training diverges.
    """
    say = progress or (lambda _: None)
    method = ADO(Network() if network is None else network, schedule, optimiser, departures)
    problem = prepare(time_series(experiments), library, schedule, departures)
    state, losses, signals = _compiled_init(method, problem, key), [], None
    for number in range(1, schedule.rounds + 1):
        so_far = f": {np.count_nonzero(np.asarray(state.coefficients))} terms" if losses else ""
        say(f"ADO round {number} of {schedule.rounds}{so_far}")
        state, round_losses, signals = _compiled_round(method, problem, state, tuning)
        losses.append(np.asarray(round_losses))
    if schedule.lbfgs_steps:
        say(f"L-BFGS, {schedule.lbfgs_steps} steps")
    result, signals = jax.device_get(
        (_compiled_finish(method, problem, state, np.stack(losses), tuning), signals)
    )
    if not result.finite:
        raise NoLawFound("The network's training diverged. Try a smaller learning rate.")
    return Fit(
        law=as_integrable(result.law).pruned(),
        losses=result.losses,
        path=_distinct_laws(result.law, result.path),
        identical=removed_terms(problem),
        candidates=jax.tree.map(lambda x: np.asarray(x, float), problem.candidates),
        features=jax.tree.map(lambda x: x[problem.law_points.share > 0].astype(float), signals),
        variables=result.variables,
    )


def sketch(
    experiments: Sequence[LabTest],
    *,
    key: PRNGKeyArray,
    library: Library = RICH_LIBRARY,
    progress: Callable[[str], None] | None = None,
) -> Fit:
    """A rough fit in seconds, by a small network: good for proposing terms, not for a law."""
    return fit(
        experiments,
        key=key,
        library=library,
        schedule=SHORT,
        network=Network(depth=3, width=24),
        tuning=Tuning(learning_rate=5e-3),
        progress=progress,
    )


def _distinct_laws(candidates: Law, path: np.ndarray) -> dict[float, Law]:
    """Each support at the first threshold that gives it."""
    first = np.unique(path != 0, axis=0, return_index=True)[1]
    grid = threshold_grid(len(path))
    return {
        float(grid[index]): as_integrable(candidates.with_coefficients(path[index])).pruned()
        for index in sorted(first)
        if path[index].any()
    }
