"""A law with parts from outside the library, against the winner of the plain searches."""

from collections.abc import Callable, Sequence

from ..data import LabTest
from .choice import Choice, beats, choose
from .least_squares import least_squares
from .objective import Objective
from .part_coordinates import PartPoint
from .part_search import assemble, linear_spectrum
from .policy import Policy

# From the best assembly of the shipped parts, and the best law of any kind.
PartProposer = Callable[[Choice, Choice], Choice | None]


def challenged(
    choices: Sequence[Choice], propose: PartProposer, tests: Sequence[LabTest], policy: Policy
) -> list[Choice]:
    """The choices, best first, with the proposed law among them."""
    assembled = next((x for x in choices if isinstance(x.fit.point, PartPoint)), None)
    assembled = assembled or choose(assemble(tests, linear_spectrum(tests, policy), policy))
    if not (assembled and (proposed := propose(assembled, choices[0]))):
        return [*choices]
    plain = [*dict.fromkeys([*choices, assembled])]
    return [proposed, *plain] if _wins(proposed, choices[0]) else [*plain, proposed]


def _wins(proposed: Choice, holder: Choice) -> bool:
    """A law that was picked from so many must be shorter, reach the noise, or predict better."""
    if not holder.misfit:
        is_classical = holder.fit.point.form.classical
        return not (is_classical or proposed.misfit) and proposed.size < holder.size
    if not proposed.misfit:
        return proposed.size <= holder.size or _scores_better(proposed, holder)
    shorter = proposed.size < holder.size
    return beats(proposed, holder, 1.0 if shorter else holder.policy.state_gain)


def _scores_better(proposed: Choice, holder: Choice) -> bool:
    """Where the residual is noise, χ² counts the nodes, so both laws must be on one grid."""
    if not isinstance(holder.fit.point, PartPoint):
        return beats(proposed, holder, 1.0)
    old, data = holder.objective, proposed.objective.data
    objective = Objective(old.space, data, proposed.errors, old.artefacts)
    fit = least_squares(objective, holder.fit.point, holder.fit.guess, steps=3)
    return proposed.fit.score < fit.score
