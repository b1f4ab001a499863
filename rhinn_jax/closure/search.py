"""Train networks in an assembly, distil them into formulas, refit those, and alternate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..law import Assembly
from ..selection.choice import Choice, choose
from ..selection.evidence import Errors, observations
from ..selection.least_squares import FitResult, least_squares
from ..selection.objective import Objective
from ..selection.part_coordinates import PartPoint
from ..selection.part_search import PartSearch
from ..selection.part_starts import Menu
from ..selection.search import Search
from .distillation import distil, within
from .formula import identity, in_one_space
from .hosts import Host, bare_host
from .readout import Readout
from .result import Fitted, Learned, functions
from .surrogate import Foreseen, Surrogate
from .training import DEFAULT_SCHEDULE, Problem, Schedule, train

_MOST_PARTS, _MOST_FORMULAS = 5, 6  # that one network hands on to be simulated
_LEASH = 0.3  # for each observation: the χ² of a closure that is e throughout, in a fitted law
_EFFORT = 0.15  # of the policy's, for each search around the formulas
_SIMPLE = 0.3  # of the plain misfit: the most that a network alone leaves, if it is all the law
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
        The best formula if it gains on `assembled`, and the networks' account of it. That is
        `None` if no network could be integrated.
    """
    tests, plain = assembled.objective.data.experiments, assembled.fit.point
    data = PartSearch.over(plain.space, tests, Menu((), ()), resolution=1).objective.data

    def objective_of(choice: Choice) -> Objective:
        return Objective(choice.objective.space, data, choice.errors, choice.objective.artefacts)

    def taught(host: Host | None, is_fitted: bool) -> list[_Lesson]:
        if not (host and host.fit.ok):
            return []
        progress("Training the closure, and distilling it")
        return [x] if (x := _lesson(host, is_fitted, key, schedule)) else []

    def around(choice: Choice) -> list[_Lesson]:
        objective = objective_of(choice)
        fit = least_squares(objective, choice.fit.point, choice.fit.guess, steps=0)
        return taught(Host(objective, fit), is_fitted=True)

    def refitted(lessons: Sequence[_Lesson], known: Choice) -> Choice | None:
        progress("Refitting the formulas")
        return _refitted([x.point for lesson in lessons for x in lesson.formulas], known)

    # A patchwork of parts would hide a simple function, so that is first sought with none of them.
    is_settled = plain.form.classical and not assembled.misfit
    bare = None if is_settled else bare_host(objective_of(assembled), plain)
    simple = taught(bare, is_fitted=False)
    lessons = simple or around(assembled)
    if not lessons:
        return None, None
    best = refitted(lessons, assembled)
    # Each training is compiled anew, which takes most of the time. So there are at most two.
    if best and (simple or not bare) and lessons[0].network.misfit < _PROMISING * best.misfit:
        lessons += (again := around(best))
        best = refitted(again, best) or best

    formula = best or assembled
    law: Assembly = formula.fit.point.law
    # To be drawn together, the two must have the same variables.
    shown = min(
        lessons, key=lambda x: (x.surrogate.law.structures != law.structures, x.network.error)
    )
    distilled, picked = (
        Fitted.of(x.law, x.objective.records, x.fit.response) for x in (formula, winner)
    )
    return best, Learned(shown.network, distilled, picked, functions(shown.surrogate, law))


def _lesson(host: Host, is_fitted: bool, key: PRNGKeyArray, schedule: Schedule) -> _Lesson | None:
    """`None` if the network cannot be integrated, or if in a bare host it leaves much unexplained.

    The host's errors are those of the best law so far, which the host itself is if it `is_fitted`.
    """
    old = host.objective
    problem = Problem.of(*host, leash=is_fitted * _LEASH * observations(old.records).sum())
    trained, _ = _train(problem, host.closures(key), schedule)
    if not np.isfinite(trained.chi2):
        return None
    response = np.asarray(trained.response)
    by_record = old.data.by_record(response)
    errors = Errors.of(old.records, by_record)
    if is_fitted:  # a short formula will not come as close as the network
        errors = errors._replace(misfit=max(errors.misfit, old.errors.misfit / 2))
    elif errors.misfit > max(_SIMPLE * old.errors.misfit, old.policy.grid_error / 2):
        return None
    objective = Objective(old.space, old.data, errors, old.artefacts)
    surrogate = Surrogate(objective, Readout.of(objective, problem.course, response), trained)
    formulas = distil(surrogate, host.fit.point.moved(np.asarray(trained.shift)))
    network = Fitted.of(jax.device_get(trained.law).pruned(), old.records, by_record)
    return _Lesson(network, surrogate, within(formulas, _MOST_PARTS)[:_MOST_FORMULAS])


def _refitted(points: Sequence[PartPoint], known: Choice) -> Choice | None:
    """The best of the formulas and their neighbours, by simulation, if it is closer or shorter."""
    if not points or identity(points[0]) == identity(known.fit.point):
        return None
    old, (space, starts) = known.objective, in_one_space(points)
    search = PartSearch.over(space, old.data.experiments, Menu((), [*space.parts]), resolution=1)
    search.objective = Objective(space, search.objective.data, old.errors, old.artefacts)
    search.effort *= _EFFORT
    search.start_from(starts)
    search.explore()
    search.prune()

    def gains(search: Search, fit: FitResult) -> bool:
        is_shorter = fit.point.form.size < known.size
        return search.misfit(fit) < known.misfit or (is_shorter and search.misfit(fit) <= bar)

    # The physical checks and the validation cost more than all the fits.
    bar = max(known.misfit / _PROMISING, old.policy.grid_error / 2)
    if not (search.fits and gains(search, search.ranked()[0])):
        return None
    best = choose(search.confirmed())
    return best if best and gains(best.search, best.fit) else None
