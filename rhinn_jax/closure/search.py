"""Train networks in an assembly, distil them into formulas, refit those, and alternate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..law import Assembly
from ..selection.choice import Choice, choose
from ..selection.evidence import Errors
from ..selection.least_squares import least_squares
from ..selection.objective import Objective
from ..selection.part_coordinates import PartPoint
from ..selection.part_search import PartSearch
from ..selection.part_starts import Menu
from .distillation import distil, within
from .formula import identity, in_one_space
from .hosts import Host, bare_host
from .readout import Readout
from .result import Fitted, Learned, functions
from .surrogate import Foreseen, Surrogate
from .training import DEFAULT_SCHEDULE, Problem, Schedule, train

_MOST_PARTS, _MOST_FORMULAS = 6, 6  # that one network hands on to be simulated
_EFFORT = 0.25  # of the policy's, for each search around the formulas
_PROMISING = 0.85  # of the misfit: a network that leaves more is not worth another turn

_train = jax.jit(train, static_argnames="schedule")


class _Lesson(NamedTuple):
    """A trained network, and the formulas for it."""

    network: Fitted
    surrogate: Surrogate
    formulas: list[Foreseen]


def learn(
    assembled: Choice,
    winner: Choice,
    key: PRNGKeyArray,
    schedule: Schedule = DEFAULT_SCHEDULE,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Choice | None, Learned | None]:
    """Look for a fluidity and a viscosity that no part holds. Call it through `on_host`.

    Args:
        assembled, winner: The best assembly of the shipped parts, and the best law of any kind.

    Returns:
        The best formula unless it is `assembled` itself, and the networks' account of it. That is
        `None` if no network could be integrated.
    """
    tests, plain = assembled.objective.data.experiments, assembled.fit.point
    data = PartSearch.over(plain.space, tests, Menu((), ()), resolution=1).objective.data

    def objective_of(choice: Choice) -> Objective:
        return Objective(choice.objective.space, data, choice.errors, choice.objective.artefacts)

    def around(choice: Choice) -> Host:
        objective = objective_of(choice)
        return Host(
            objective, least_squares(objective, choice.fit.point, choice.fit.guess, steps=0)
        )

    def taught(host: Host | None, bar: float = np.inf) -> list[_Lesson]:
        progress("Training the closure, and distilling it")
        return [x] if host and host.fit.ok and (x := _lesson(host, key, schedule, bar)) else []

    lessons = []
    # A patchwork of parts would hide a simple function, so that is first sought with none of them.
    if assembled.misfit or not plain.form.classical:
        lessons += taught(bare_host(objective_of(assembled), plain), assembled.misfit)
    if not (
        lessons
        and lessons[0].network.misfit
        <= max(_PROMISING * assembled.misfit, plain.space.policy.grid_error / 2)
    ):
        lessons += taught(around(assembled))
    if not lessons:
        return None, None
    progress("Refitting the formulas")
    best = _refitted([x.point for lesson in lessons for x in lesson.formulas], assembled)
    unexplained = best and min(x.network.misfit for x in lessons) < _PROMISING * best.misfit
    if best and unexplained and len(lessons) < 2:
        lessons += (again := taught(around(best)))
        progress("Refitting the formulas")
        best = _refitted([x.point for lesson in again for x in lesson.formulas], best) or best

    formula = best or assembled
    assert isinstance(law := formula.law, Assembly)
    # To be drawn together, the two must have the same variables.
    shown = min(
        lessons, key=lambda x: (x.surrogate.law.structures != law.structures, x.network.error)
    )
    fits = (Fitted.of(x.law, x.objective.records, x.fit.response) for x in (formula, winner))
    return best, Learned(shown.network, *fits, functions(shown.surrogate, law))


def _lesson(host: Host, key: PRNGKeyArray, schedule: Schedule, bar: float) -> _Lesson | None:
    """`None` if the network cannot be integrated, or leaves a misfit above `bar` and the grid's."""
    old, problem = host.objective, Problem.of(*host)
    trained, _ = _train(problem, host.closures(key), schedule)
    if not np.isfinite(trained.chi2):
        return None
    response = np.asarray(trained.response)
    by_record = old.data.by_record(response)
    errors = Errors.of(old.records, by_record)
    if errors.misfit > max(bar, old.policy.grid_error):
        return None
    objective = Objective(old.space, old.data, errors, old.artefacts)
    surrogate = Surrogate(objective, Readout.of(objective, problem.course, response), trained)
    formulas = distil(surrogate, host.fit.point.moved(np.asarray(trained.shift)))
    network = Fitted.of(jax.device_get(trained.law).pruned(), old.records, by_record)
    return _Lesson(network, surrogate, within(formulas, _MOST_PARTS)[:_MOST_FORMULAS])


def _refitted(points: Sequence[PartPoint], known: Choice) -> Choice | None:
    """The best of the formulas and their neighbours, by simulation, unless `known` is the first."""
    if not points or identity(points[0]) == identity(known.fit.point):
        return None
    old, (space, starts) = known.objective, in_one_space(points)
    search = PartSearch.over(space, old.data.experiments, Menu((), [*space.parts]), resolution=1)
    search.objective = Objective(space, search.objective.data, old.errors, old.artefacts)
    search.effort *= _EFFORT
    search.start_from(starts)
    search.explore()
    search.prune()
    return choose(search.confirmed()) if search.fits else None
