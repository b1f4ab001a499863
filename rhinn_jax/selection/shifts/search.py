"""Which searches give the law its form, when the tests are at several levels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...data import Experiment, LabTest, Moduli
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
        """A first shift makes a master curve to search on. If it fails, one isotherm is searched.

        Frequency sweeps give the shift for next to nothing. Otherwise it takes an isotherm's law.
        """
        reference = next(x.tests for x in self.levels if x.value == self.condition.reference)
        rough = self._of_the_sweeps()
        if is_scouted := not rough:
            self._search(reference, None, _SHARE)
        if not (rough := rough or self.fits):
            raise NoLawFound("No law can be integrated over all of these tests.")
        scored = best_of_each_form(rough)
        best, shift = simplest(scored), simplest(x for x in scored if not x[0].form.own)
        start, fails = shift.point.template, bool(best.form.own)
        is_exact = is_scouted and not best.own_errors.misfit  # only its rivals remain to be found
        if not (is_exact and fails):
            single = self.standings[best.objective.space].single if is_exact else None
            share, only_parts = _SHARE if fails or is_exact else 1, bool(single and single.misfit)
            only_parts &= isinstance(best.point.base, PartPoint)
            with suppress(*[NoLawFound] * (is_scouted or fails)):
                self._search(master_curve(self.levels, start), start, share, only_parts)
        if not is_scouted and (not self.fits or simplest(best_of_each_form(self.fits)).form.own):
            with suppress(*[NoLawFound] * bool(self.fits)):
                self._search(reference, start, _SHARE)

    def _of_the_sweeps(self) -> list[JointFit]:
        """Fits of a linear spectrum to the frequency sweeps, if they are at several levels."""
        linear = (
            Level(value, [x.replace(strain=None) for x in _swept(tests)])
            for value, tests in self.levels
        )
        if len(sweeps := [x for x in linear if x.tests]) < 2:
            return []
        self.progress("Shifting the frequency sweeps")
        start, policy = by_overlap(sweeps, self.condition), replace(self.policy, max_size=None)
        search = linear_search(
            master_curve(sweeps, start), replace(policy, effort=policy.effort / 4)
        )
        objective = JointObjective.over(search.space, sweeps, sweeps[0].value, IDEAL, policy)
        return [fit for x in search.ranked()[:1] for fit in climb(objective, x.point, start)]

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
            best = simplest(best_of_each_form(fits))
            if best.form.own:
                better = reshaped(best, choice.search.menu, _RESHAPING * policy.effort)
                fits += own_slopes(better, better.point) if better is not best else ()
        self.standings[space] = found
        self.fits += fits


def _swept(tests: Sequence[LabTest]) -> list[Moduli]:
    return [x for x in frequency_sweeps(tests) if x.is_swept]
