"""Which searches give the law its form, when the tests are at several levels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...data import Experiment, LabTest
from ...data.levels import TEMPERATURE, Level
from ...errors import NoLawFound
from ...law import Condition, ShiftedLaw
from ...rheometer.band import kind_of
from ..competition import Progress, Standings
from ..instrument import IDEAL
from ..part_coordinates import PartPoint
from ..part_search import PartSearch, linear_search
from ..part_starts import frequency_sweeps
from ..points import LawSpace
from ..policy import Policy
from .fits import JointFit
from .forms import OWN
from .ladder import best_of_each_form, climb, own_slopes, reshaped, scanned, simplest
from .master_curve import by_overlap, master_curve, moved_to, unshifted
from .objective import JointObjective

# Its last argument says that equations in shear are known not to fit.
Searcher = Callable[[Sequence[LabTest], Policy, bool], Standings]

_SHARE = 0.5  # of the effort, for a search that is one of two
_RESHAPING = 0.35  # likewise, for the neighbours of a law whose numbers have their own slopes


def condition_of(levels: Sequence[Level], name: str) -> Condition:
    """The reference is the level with the most kinds of test, and of those the most central."""
    values = np.array([x.value for x in levels])
    logarithmic = name != TEMPERATURE and bool(values.min() > 0)
    places = np.log(values) if logarithmic else values
    off_centre = np.abs(places - (places[0] + places[-1]) / 2)

    def richness(index: int) -> tuple[float, ...]:
        tests = levels[index].tests
        kinds = {(kind_of(x), getattr(x, "kind", None), x.needs_tensor) for x in tests}
        return len(kinds), sum(isinstance(x, Experiment) for x in tests), -off_centre[index]

    reference = float(values[max(range(values.size), key=richness)])
    return Condition(name, reference, (float(values[0]), float(values[-1])), logarithmic)


class SearchAcross:
    """The fits so far, each of a law that a search has found and of one form of dependence.

    Attributes:
        standings: Of the search that each law came from, by its space.
    """

    def __init__(
        self,
        levels: Sequence[Level],
        name: str,
        searcher: Searcher,
        policy: Policy,
        progress: Progress,
    ) -> None:
        self.levels, self.condition = levels, condition_of(levels, name)
        self.searcher, self.policy, self.progress = searcher, policy, progress
        self.fits: list[JointFit] = []
        self.standings: dict[LawSpace, Standings] = {}

    def explore(self) -> None:
        """Search on the master curve that a first shift makes, and on one isotherm if need be.

        Frequency sweeps give that shift for next to nothing. Otherwise it takes an isotherm's law.
        """
        reference = next(x.tests for x in self.levels if x.value == self.condition.reference)
        rough = self._of_the_sweeps()
        if is_scouted := not rough or bool(_best(rough).form.own):
            with suppress(*[NoLawFound] * bool(rough)):
                self._search(reference, _best_shift(rough) if rough else None, _SHARE)
        if not (rough or self.fits):
            return
        start, best = _best_shift(rough or self.fits), _best(self.fits or rough)
        is_exact = bool(self.fits) and best.is_exact
        if is_exact and best.form.own:
            return
        # An exact law lacks only its rivals. No equation that missed one isotherm is among them.
        single = self.standings[best.objective.space].single if is_exact else None
        only_parts = bool(single and single.misfit) and isinstance(best.point.base, PartPoint)
        share = _SHARE if is_exact or best.form.own else 1
        with suppress(*[NoLawFound] * bool(self.fits)):
            self._search(master_curve(self.levels, start), start, share, only_parts)
        if not is_scouted and self.fits and _best(self.fits).form.own:
            with suppress(NoLawFound):
                self._search(reference, start, _SHARE)

    def _of_the_sweeps(self) -> list[JointFit]:
        """Fits of a linear spectrum to the frequency sweeps, if they are at several levels."""
        if len(sweeps := linear_sweeps(self.levels)) < 2:
            return []
        self.progress("Shifting the frequency sweeps")
        start, policy = by_overlap(sweeps, self.condition), replace(self.policy, max_size=None)
        search = linear_search(
            master_curve(sweeps, start), replace(policy, effort=policy.effort / 4)
        )
        objective = JointObjective.over(search.space, sweeps, sweeps[0].value, IDEAL, policy)
        own = [x for x in OWN if x.own == "times"]  # enough to tell whether one shift fails
        return [fit for x in search.ranked()[:1] for fit in climb(objective, x.point, start, own)]

    def _search(
        self,
        tests: Sequence[LabTest],
        start: ShiftedLaw | None,
        share: float,
        only_parts: bool = False,
    ) -> None:
        """Add the fits, to all levels, of the law that those tests support."""
        policy, size = self.policy, self.policy.max_size
        room = size and max(size - 1, 1)  # one number is kept for the shift
        found = self.searcher(
            tests, replace(policy, effort=share * policy.effort, max_size=room), only_parts
        )
        self.progress(f"Fitting the dependence on {self.condition.label}")
        choice, levels = found.choices[0], self.levels
        base, space = choice.fit.point, choice.fit.point.space
        if start:  # tests that were tenths of a kelvin apart can then share a simulation
            levels = [Level(value, moved_to(value, each, start)) for value, each in levels]
        reference, artefacts = self.condition.reference, choice.objective.artefacts
        objective = JointObjective.over(space, levels, reference, artefacts, policy)
        fits = climb(objective, base, start or scanned(objective, base, unshifted(self.condition)))
        if fits and isinstance(choice.search, PartSearch):
            # In a form that is too stiff, further modes would stand in for the dependence.
            best, _ = min(scored := best_of_each_form(fits), key=lambda x: x[1])
            if simplest(scored).form.own and (choice.errors.misfit or not best.is_exact):
                better = reshaped(best, choice.search.menu, _RESHAPING * policy.effort)
                fits += own_slopes(better, better.point) if better is not best else ()
        self.standings[space] = found
        self.fits += fits


def _best(fits: Sequence[JointFit]) -> JointFit:
    return simplest(best_of_each_form(fits))


def _best_shift(fits: Sequence[JointFit]) -> ShiftedLaw:
    return _best([x for x in fits if not x.form.own] or fits).point.template


def linear_sweeps(levels: Sequence[Level]) -> list[Level]:
    """The levels that have frequency sweeps, with those alone, taken to be linear."""
    sweeps = ((value, frequency_sweeps(tests)) for value, tests in levels)
    return [Level(value, [x.replace(strain=None) for x in own]) for value, own in sweeps if own]
