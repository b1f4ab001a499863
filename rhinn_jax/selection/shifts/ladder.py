"""Fitting each form of dependence to one law, and taking the simplest that is borne out."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...law import ShiftedLaw
from ...law.assembly import MAX_MODES
from ..coordinates import TermPoint
from ..part_coordinates import PartPoint
from ..part_moves import mode_moves, part_moves
from ..part_starts import Menu
from .coordinates import ShiftedPoint
from .fits import JointFit
from .forms import FORMS, NONE, OWN, SHIFTS, ShiftForm
from .objective import JointObjective

_STEPS, _FEW_STEPS = 25, 4
_SCANNED = (0.0, -0.5, -1.2, -2.2, -3.5, -5.5, -8.0, 0.5, 1.2, 2.2, 3.5, 5.5)  # ln a, half way out
_ROUNDS, _GOING_ON = 12, 2
_SLIGHT = 3  # times the resolution: the least error that a longer dependence must explain


def scanned(
    objective: JointObjective, base: PartPoint | TermPoint, still: ShiftedLaw
) -> ShiftedLaw:
    """The best of some plain shifts of the law, which are too far apart for a fit to reach."""
    point = ShiftedPoint.of(base, SHIFTS[0], still)
    points = (ShiftedPoint(base, point.layout, np.array([x])) for x in _SCANNED)
    fits = [x for x in (JointFit.of(objective, each) for each in points) if x.fit.ok]
    return min(fits, key=lambda x: x.error).point.template if fits else still


def climb(
    objective: JointObjective,
    base: PartPoint | TermPoint,
    start: ShiftedLaw,
    own: Sequence[ShiftForm] = OWN,
) -> list[JointFit]:
    """The law fitted in each form that the levels can fix, until one leaves next to nothing."""
    levels, tolerance = len(objective.parts), objective.policy.superposition
    shifts = [x for x in SHIFTS if x.fewest_levels <= levels]
    # The most general goes first, since one that does not suit bends the law.
    general = JointFit.of(objective, ShiftedPoint.of(base, shifts[-1], start), steps=_STEPS)
    if not (general := general.settled(_STEPS)).fit.ok:
        return []
    still = JointFit.of(general.objective, general.point.changed(NONE), steps=_FEW_STEPS)
    fits = [still, *(_refitted(general, general.point.changed(x)) for x in shifts[:-1]), general]
    if general.error > tolerance:  # or no other could explain that much
        fits += own_slopes(general, general.point.changed(base=base), own)
    return [x for x in fits if x.fit.ok and x.point.is_allowed(objective.policy)]


def _refitted(like: JointFit, point: ShiftedPoint) -> JointFit:
    return JointFit.of(like.objective, point, like.fit.guess, _STEPS).settled(_STEPS)


def own_slopes(
    like: JointFit, point: ShiftedPoint, forms: Sequence[ShiftForm] = OWN
) -> Iterator[JointFit]:
    """A fit of each form that gives numbers their own slopes, each started from the last."""
    for form in (x for x in forms if x.fewest_levels <= len(like.objective.parts)):
        start = point.changed(form)
        if start.is_allowed(like.objective.policy) and (found := _refitted(like, start)).fit.ok:
            yield (like := found)
            point = like.point
            if like.is_exact:
                return


def reshaped(fit: JointFit, menu: Menu, effort: float) -> JointFit:
    """The best of its neighbours, and so on. A master curve that fails has the wrong modes."""
    for _ in range(_ROUNDS if isinstance(fit.point.base, PartPoint) and menu.models else 0):
        bases = [*part_moves(fit.point.base, menu.parts)]  # pyright: ignore[reportArgumentType]
        if not fit.own_errors.misfit or effort < len(bases) * fit.fit.work:
            bases = [x for x in bases if x and x.form.size <= fit.point.base.form.size]
        bases += () if menu.modes else mode_moves(fit.at_the_reference, menu.parts)
        moved = (fit.point.changed(base=x) for x in bases if x and x.modes <= MAX_MODES)
        points = [x for x in moved if x.is_allowed(fit.objective.policy)]
        tried = [JointFit.of(fit.objective, x, fit.fit.guess, _FEW_STEPS) for x in points]
        leaders = sorted(tried, key=lambda x: x.fit.score + x.fit.promise)[:_GOING_ON]
        further = [JointFit.of(fit.objective, x.point, x.fit.guess, _STEPS) for x in leaders]
        effort -= sum(x.fit.work for x in (*tried, *further))
        best = min((fit, *further), key=lambda x: x.fit.score)
        if best.fit.score > fit.fit.score - 1:
            break
        fit = best.settled(_STEPS)
        if effort < 0:
            break
    return fit


def best_of_each_form(fits: Sequence[JointFit]) -> list[tuple[JointFit, float]]:
    """From the simplest form on, with scores under one error model. The later of equals wins."""
    errors = min(fits, key=lambda x: x.error).own_errors
    best: dict[ShiftForm, tuple[JointFit, float]] = {}
    for fit in fits:
        score = fit.under(errors).fit.score
        if fit.form not in best or score < best[fit.form][1] + 1:
            best[fit.form] = fit, score
    return [best[form] for form in FORMS if form in best]


def simplest(scored: Iterable[tuple[JointFit, float]]) -> JointFit:
    """Each form takes over from the last that stood, if it has the evidence and is borne out."""
    (holder, bar), *others = scored
    for fit, score in others:
        if score < bar and _is_borne_out(fit, holder):
            holder, bar = fit, score
    return holder


def _is_borne_out(fit: JointFit, holder: JointFit) -> bool:
    policy = fit.objective.policy
    drastic = not fit.can_be_validated or (fit.form.own and not holder.form.own)
    least = policy.superposition if drastic else _SLIGHT * policy.resolution
    if (explained := excess(holder.error, fit.error)) < least:
        return False
    if not fit.can_be_validated or fit.left_out < policy.shift_gain * holder.left_out:
        return True
    # With few levels, the outermost are too far from the rest to speak against a large gain.
    between = [x.left_out_errors[1:-1].mean() for x in (fit, holder)]
    return explained > 2 * policy.superposition and between[0] < policy.shift_gain * between[1]


def excess(error: float, smaller: float) -> float:
    """The part of an error that a fit with the smaller one explains."""
    return math.sqrt(max(error**2 - smaller**2, 0))
