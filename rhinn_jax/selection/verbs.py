"""The verbs of this layer: select a law, fit a given one, or assess it as it stands."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..data import LabTest, require_trainable
from ..errors import NoLawFound
from ..law import RICH_LIBRARY, AnyLaw, Law, Library, ShiftedLaw
from ..rheometer import predict_all
from .challenge import PartProposer, challenged
from .choice import Choice, choose
from .competition import compete, left_unexplained
from .given import Model, fitted
from .host import on_host, threads
from .kinds import require_state_count
from .limits import limits_of
from .policy import DEFAULT_POLICY, Policy
from .proposals import Derivatives
from .result import Candidate, Comparison, Rival, Selection
from .rivals import plausible
from .states import earns_its_states
from .summary import candidate, comparisons, grid_comparisons, summarise
from .verdict import judge

_LAST_CHANCES = 4  # laws that are tried in turn if the adaptive integrator fails on one


@on_host
def select(
    experiments: Sequence[LabTest],
    library: Library = RICH_LIBRARY,
    *,
    features: Iterable[Derivatives] = (),
    parts: PartProposer | None = None,
    states: int | None = None,
    tensor: bool = False,
    policy: Policy = DEFAULT_POLICY,
    progress: Callable[[str], None] = lambda _: None,
) -> Selection:
    """Search for the law that the tests support best, by simulation.

    Args:
        library: The terms that may join the equation for stress. Unless it has all of the default
            ones, no assembly is tried.
        features: Estimates of the derivatives, from which the first free laws are proposed. They
            are read on another thread while the classical models are fitted, and only if free
            laws are tried. If there are none, they come from the smoothed data.
        parts: Proposes an assembly with parts of its own, once the search over the shipped ones is
            done, as `closure.learn` does. That law is chosen if the evidence favours it.
        states: Asks for an equation in shear with that many hidden states. By default the data
            decide between such equations and assemblies.
        tensor: Admits only assemblies, which are frame-invariant.
        policy: The penalties and thresholds.
        progress: Called with a description of each stage.

    Returns:
        The chosen law, which passes every physical check, with its rivals and the verdict.

    Raises:
        NoLawFound: If no physical law explains the response.
    """
    require_state_count(states)
    require_trainable(experiments)
    (best, *others), single = compete(
        experiments, library, features, states, tensor, policy, progress
    )
    if parts:
        best, *others = challenged([best, *others], parts, experiments, policy)
    left, missed = left_unexplained(best), best.left_out or 0
    if left > policy.unexplained or missed > policy.unpredicted:
        raise NoLawFound(
            f"The best law leaves {max(left, missed):.0%} of the response unexplained: it is"
            " noise, is steady, or does not follow what was imposed, as when a sample sets or"
            " dries. Check the columns and their signs, pick tests with --only, or add an"
            " oscillation."
        )
    progress("Weighing the rivals, and predicting each experiment")
    result, chosen = _first_that_runs([best, *others], single)
    if states and not (
        single and len(chosen.law.states) == states and earns_its_states(chosen, single)
    ):
        doubt = f"The data do not call for as many hidden states as the {states} asked for."
        result = result.doubting(doubt)
    if single and isinstance(chosen.law, Law) and chosen.law.states:
        result = replace(
            result, without_states=weighed(single, [], lambda: grid_comparisons(single))
        )
    return result


def _first_that_runs(choices: Sequence[Choice], single: Choice | None) -> tuple[Selection, Choice]:
    """The first choice, or the next in its search, that `predict` can integrate, weighed.

    Fixed steps can pass over a singularity that the adaptive integrator stops at.
    """
    for choice in choices:
        others = [x for x in (*choices, single) if x and x is not choice]
        for _ in range(_LAST_CHANCES):
            with threads(1) as pool:  # most of a prediction's time is its compilation
                predicted = pool.submit(compare, choice.law, choice.objective.data.experiments)
                result = weighed(choice, others, predicted.result)
            if all(x.response.ok for x in result.comparisons):
                return result, choice
            choice.search.reject(choice.fit)
            if (choice := choose(choice.search)) is None:
                break
    raise NoLawFound("The laws that fit best are singular somewhere along these experiments.")


def weighed(
    chosen: Choice, others: Sequence[Choice], predicted: Callable[[], Sequence[Comparison]]
) -> Selection:
    """The chosen law beside its rivals, the best of each size and the classical models."""
    judgement = judge(chosen, plausible(chosen, others))
    searches = {id(x.search): x.search for x in (*others, chosen)}.values()

    def rescored(choices: Iterable[Choice]) -> list[Choice]:
        found = (choice.under(chosen.errors, steps=0) for choice in choices)
        return sorted((x for x in found if np.isfinite(x.fit.score)), key=lambda x: x.fit.score)

    leaders = rescored(Choice.of(s, fit) for s in searches for fit in s.leaders())
    by_size = {x.size: x for x in reversed(leaders)}
    classical = rescored(Choice.of(s, fit) for s in searches for fit in s.families())
    named = {x.fit.point.form.classical: x for x in reversed(classical)}
    beside = {
        "by_size": tuple(candidate(by_size[size]) for size in sorted(by_size)),
        "rivals": tuple(Rival(candidate(x), apart) for x, apart in judgement.rivals),
        "classical": tuple(candidate(x) for x in classical if any(x is y for y in named.values())),
    }
    return replace(
        summarise(chosen, judgement, predicted()), left_out_error=chosen.left_out, **beside
    )


@on_host
def fit(
    model: Model,
    experiments: Sequence[LabTest],
    *,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    modes: int | None = None,
    policy: Policy = DEFAULT_POLICY,
) -> Candidate:
    """Fit one model to all the tests at once, by simulation.

    It minimises the squared residuals of each measured signal, weighted by that signal's noise and
    misfit. A steady test's residuals are those of its logarithm.

    Args:
        model: A family or a named assembly, which is fitted from typical values, or a law, whose
            numbers are all fitted from their present values.
        fix: Values for the parameters that are not to be fitted.
        bounds: The lowest and highest value for others.
        modes: Of a named assembly. By default it has as many as the data call for.

    Returns:
        The fitted `law`, its `coefficients` and `parameters` with intervals, its `error`, and the
        fit's `status` and `stats`. An estimate's `note` says if it is at a bound.

    Raises:
        NoLawFound: If the model cannot be integrated over the tests from any start.
    """
    return candidate(fitted(model, experiments, limits_of(fix, bounds), modes, policy))


@on_host
def fit_and_assess(
    model: Model,
    experiments: Sequence[LabTest],
    *,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    modes: int | None = None,
    policy: Policy = DEFAULT_POLICY,
) -> Selection:
    """`fit`, and then all that `assess` says."""
    return _assessed(fitted(model, experiments, limits_of(fix, bounds), modes, policy))


@on_host
def assess(
    law: AnyLaw, experiments: Sequence[LabTest], *, policy: Policy = DEFAULT_POLICY
) -> Selection:
    """The errors, intervals and physical checks of a law, which is left as it is.

    Raises:
        NoLawFound: If the law cannot be integrated over the tests.
    """
    return _assessed(fitted(law, experiments, {}, None, policy, moves=False))


def _assessed(choice: Choice) -> Selection:
    tests = choice.objective.data.experiments
    return summarise(choice, judge(choice, None), compare(choice.law, tests))


@on_host
def compare(law: AnyLaw | ShiftedLaw, experiments: Sequence[LabTest]) -> tuple[Comparison, ...]:
    """What `predict` gives for each test, with its error. After a failure that is NaN."""
    return comparisons(experiments, predict_all(law, experiments))
