"""The search over parts: fit the classical assemblies, then race the leaders' neighbours."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..data import LabTest, Moduli, SteadyTest
from ..law import PARTS
from ..law.assemblies import MAXWELL
from ..rheometer.grid.modal_solver import ModalSolver
from ..rheometer.grid.sharing import CALLS_AT_ONCE
from ..rheometer.grid.shooting import padded_modes
from .dataset import Dataset
from .evidence import Errors
from .host import on_host, threads
from .least_squares import FitResult, least_squares
from .objective import Objective
from .part_coordinates import PartPoint
from .part_moves import combined, dependence_moves, mode_moves, part_moves
from .part_space import PartSpace
from .part_starts import LINEAR, Menu, frequency_sweeps, menu_for, starts
from .points import Form
from .policy import Policy
from .search import Search

_MOST_SHARERS = 6  # past this, the work around the compiled program is what takes the time
_MAX_ROUNDS = 24
_HEATS = ((1, 10), (3, 4), (10, 0))  # steps of each fit, and how many fits then go on
_HEATS_AT_THE_NOISE = ((0, 6), (3, 3), (10, 0))  # where a neighbour can gain but little
_TOLERANCE = 0.3  # in χ², for a fit in a race
COARSE = 0.5  # the resolution of the grid on which it searches
_USUAL_COST, _FASTEST = 0.07, 3  # the work in a step, and the most by which steps are multiplied
_SHORTLIST = 3
_FEW_MODES = 3
_SCOUTING = 0.6  # of the effort
_FAR_BEHIND = 150.0  # in score
_PATIENCE = 2  # further rounds after one that finds no better law, while a misfit remains

Start = tuple[PartPoint, np.ndarray | None]  # and a guess for the integrator


class PartSearch(Search):
    """Assemblies are passive by construction, so only those that may be returned are inspected."""

    validation_steps = 4

    def __init__(self, objective: Objective, menu: Menu) -> None:
        super().__init__(objective, CALLS_AT_ONCE)
        self.menu, self._may_grow = menu, True
        self._origins: set[Form] = set()  # the starts, which stay as rivals of whatever wins
        self._shelved: list[Start] = []  # laws far behind, not scored under the present errors
        self._pace = 1.0  # cheap fits take more steps
        assert isinstance(objective.space, PartSpace)
        self.space = objective.space
        self.policy = self.space.policy

    @classmethod
    def over(
        cls, space: PartSpace, tests: Sequence[LabTest], menu: Menu, resolution: float = COARSE
    ) -> "PartSearch":
        error = space.policy.resolution / min(resolution, 1) ** 2  # which is no misfit of a law
        data = Dataset(tests, space.template, replace(space.policy, resolution=error), resolution)
        return cls(Objective(space, data, Errors.first_guess(data.records)), menu)

    def _excuses_cautions(self, fit: FitResult) -> bool:
        return True

    def passes(self, fit: FitResult) -> bool:
        return fit.point not in self._inspections or super().passes(fit)

    def shortlist(self) -> list[FitResult]:
        """The best, and the best of the shorter sizes that the evidence is not far against."""
        if (best := self.best()) is None:
            return []
        near = (x for x in self.ranked() if x.score < best.score + self.policy.window)
        found = [best]
        for fit in near:
            if fit.point.form.size < found[-1].point.form.size and self.is_physical(fit):
                found.append(fit)
        return found[:_SHORTLIST]

    def _contenders(self) -> list[FitResult]:
        """The leaders, the best of each size, the classical models and the starts."""
        ranked = self.ranked()
        longest = ranked[0].point.form.size + 1 if ranked else 0
        by_size = {x.point.form.size: x for x in reversed(ranked) if x.point.form.size <= longest}
        origins = (x for x in ranked if x.point.form in self._origins)
        kept = (*by_size.values(), *self.families(), *origins, *ranked[:6])
        return sorted({id(fit): fit for fit in kept}.values(), key=lambda fit: fit.score)

    def _refit(self) -> None:
        if not (fits := self._contenders()):
            return
        close, near = {x.point.form for x in fits if x.score < fits[0].score + _FAR_BEHIND}, []
        # With an artefact allowed for, a somewhat shorter law may catch up from any distance.
        kept = close | {x.point.form for x in self.representatives(fits[0].point.form.size)}
        for x in fits:
            (near if x.point.form in kept else self._shelved).append((x.point, x.guess))
        leaders, self.fits = min(len(close), 2), {}
        self._fit_all(near[leaders:], 0)
        self._fit_all(near[:leaders], 4 if self.is_exhausted else 8)

    def _settle_errors(self) -> None:
        """The laws far behind are scored once at the end, and only if the search may need them."""
        super()._settle_errors()
        if self.objective.errors.misfit and not self.is_exhausted:
            self._unshelve()

    def _unshelve(self) -> None:
        entries, self._shelved = self._shelved, []
        self._fit_all(entries, 0)

    def _fit_all(self, entries: Sequence[Start], steps: int) -> list[FitResult]:
        """Fit from each point and guess. Those that ran are returned, the most promising first."""

        @on_host
        def fit(start: Start) -> FitResult:
            return least_squares(self.objective, *start, steps=steps, tolerance=_TOLERANCE)

        sharers = self._sharers(entries)
        with threads(CALLS_AT_ONCE * sharers + sharers // 2 + 1) as pool:
            fits = list(pool.map(fit, entries))
        # Together they take as long as the longest, or until the shared calls have done all.
        works = np.array([x.work for x in fits])
        share = max(1 / sharers, CALLS_AT_ONCE * works.max(initial=0) / (works.sum() or 1))
        for each in fits:
            self.keep(each, min(share, 1))
        return sorted((x for x in fits if x.ok), key=lambda x: x.score + x.promise)

    def _sharers(self, entries: Sequence[Start]) -> int:
        """How many of these fits cost no more than one."""
        assert isinstance(self.objective.solver, ModalSolver)
        modes = round(sum(point.modes for point, _ in entries) / max(len(entries), 1))
        return min(self.objective.solver.sharers(modes), _MOST_SHARERS)

    def race(self, entries: Sequence[Start], heats: Sequence[tuple[int, int]]) -> list[FitResult]:
        """Fit all a little, and the more promising further. Returns those that would go on."""
        fits = []
        for steps, going_on in heats:
            fits = self._fit_all(entries, round(steps * (1 if self.is_exhausted else self._pace)))
            going_on = going_on and max(going_on, CALLS_AT_ONCE * self._sharers(entries))
            if fits:
                cost = np.median([x.work / (1 + x.stats.trials) for x in fits])
                self._pace = float(np.clip(_USUAL_COST / cost, 1, _FASTEST))
            fits = fits[:going_on]
            entries = [(x.point, x.guess) for x in fits]
        return fits

    def start(self, spectrum: PartPoint | None) -> None:
        """Fit each model of the menu, on the modes of `spectrum` if there is one."""
        self.start_from(starts(self.space, self.objective.data.experiments, self.menu, spectrum))

    def start_from(self, points: Iterable[PartPoint]) -> None:
        """Fit those laws, which stay as rivals of whatever wins."""
        allowed: list[Start] = [(x, None) for x in points if x.is_allowed]
        self._origins = {point.form for point, _ in allowed}
        self.race(allowed, ((4, len(allowed) // 2 + 1), (8, 2), (12, 0)))
        self._settle_errors()
        self._shed_modes()

    def take_over(self, scout: "PartSearch") -> None:
        """Start from the laws that a search on some of the tests has found, with what it left."""
        self.spent, self._origins = scout.spent, scout._origins
        points = [*(x.point for x in scout._contenders()), *(x for x, _ in scout._shelved)]
        self.race([(x, None) for x in points], ((0, 4), (4, 2), (10, 0)))
        self._settle_errors()

    def confirmed(self) -> "PartSearch":
        """The search on a finer grid, where a close fit sheds what only made up for the grid."""
        old = self.objective
        close = old.errors.misfit < self.policy.grid_error
        exact = close and old.errors.noise.max() < self.policy.resolution
        fine = exact or (close and old.errors.misfit)
        data = Dataset(old.data.experiments, self.space.template, self.policy, 2 if fine else 1)
        finer = PartSearch(Objective(self.space, data, old.errors, old.artefacts), self.menu)
        finer.fits, finer._origins, finer.spent = self.fits, self._origins, self.spent
        finer._shelved, finer.on_fit = self._shelved, self.on_fit
        finer._refit()
        if close and (old.errors.misfit or self.is_exhausted):
            finer.prune()
        finer._settle_errors()
        if not (old.errors.misfit or self.is_exhausted):
            finer.effort = finer.spent + self.effort / 10
            finer._may_grow = bool(finer.objective.errors.misfit)
            finer.explore()
        finer._unshelve()
        return finer

    def _neighbours(self, fit: FitResult) -> list[PartPoint]:
        """Those that are allowed, and have not had a turn of their own."""
        menu, longest = self.menu, math.inf if self._may_grow else fit.point.form.size - 1
        moves = [*part_moves(fit.point, menu.parts)]
        moves += dependence_moves(fit.point) if menu.dependence else ()
        moves += () if menu.modes else mode_moves(fit, menu.parts)
        allowed = (x for x in moves if x and x.is_allowed and x.form.size <= longest)
        return [x for x in allowed if x.form not in self._explored]

    def _shed_modes(self) -> None:
        """Drop modes of the best law for as long as that pays. It also makes every fit cheaper."""
        best = None
        while not self.menu.modes and self.fits and best is not (best := self.ranked()[0]):
            if best.point.modes <= _FEW_MODES:  # the next round tries that anyway
                break
            fewer = [x for x in mode_moves(best, self.menu.parts) if x.modes < best.point.modes]
            self.race([(x, None) for x in fewer if x.form not in self._explored], ((4, 1), (12, 0)))

    def _advance(self, centre: FitResult, stalled: bool) -> None:
        """Race its neighbours. Once one leads, the other good moves are tried on top of it."""
        points = [centre.point, *self._neighbours(centre)]
        if self.objective.data.grid.imposes_stress and not stalled:  # spare a second compilation
            points = [x for x in points if x.modes <= padded_modes(centre.point.modes)]
        entries = [(x, centre.guess) for x in points]
        heats = _HEATS if self.objective.errors.misfit else _HEATS_AT_THE_NOISE
        fits = self.race(entries, heats[:-1])
        better = [x for x in fits if x.score < centre.score and x.point.form != centre.point.form]
        both = (combined(centre.point, a.point, b.point) for a, b in combinations(better[:3], 2))
        jumps = [(x, None) for x in both if x and x.is_allowed]
        self.race([*((x.point, x.guess) for x in fits), *jumps], heats[-1:])

    def explore(self) -> None:
        """Race the neighbours of the best law that has not had its turn, while it pays."""
        idle = 0
        for _ in range(_MAX_ROUNDS):
            self._settle_errors()
            fresh = [fit for fit in self.ranked() if fit.point.form not in self._explored]
            if idle:  # look further afield than a leader with a part more or less
                near = [x.point.parts for x in self.ranked() if x.point.form in self._explored]
                fresh = [x for x in fresh if all(len(x.point.parts ^ y) > 1 for y in near)]
            patience = _PATIENCE if self.objective.errors.misfit else 0
            if not fresh or idle > patience or self.is_exhausted:
                break
            centre, best = fresh[0], self.ranked()[0].score
            self._explored.add(centre.point.form)
            self._advance(centre, idle > 0)
            self._shed_modes()
            idle = 0 if self.ranked()[0].score < best - 1 else idle + 1
        self._settle_errors()

    def prune(self) -> None:
        """Drop whatever the best law can do without at once, even if no effort is left."""
        best = None
        while self.fits and best is not (best := self.ranked()[0]):
            shorter = (x for x in self._neighbours(best) if x.form.size < best.point.form.size)
            self._fit_all([(x, best.guess) for x in shorter], 2)


def linear_search(
    tests: Sequence[LabTest], policy: Policy, resolution: float = COARSE
) -> PartSearch:
    """A finished search over Maxwell modes and a solvent."""
    space = PartSpace(tests, policy, [PARTS[name] for name in (*MAXWELL.parts, *MAXWELL.optional)])
    search = PartSearch.over(space, tests, LINEAR, resolution)
    search.start(None)
    search.explore()
    return search


def linear_spectrum(tests: Sequence[LabTest], policy: Policy) -> PartPoint | None:
    """The Maxwell modes that the frequency sweeps call for, if they are taken to be linear."""
    if not (sweeps := [x.replace(strain=None) for x in frequency_sweeps(tests)]):
        return None
    point = next((fit.point for fit in linear_search(sweeps, policy).ranked()), None)
    return point if isinstance(point, PartPoint) else None


def assemble(
    tests: Sequence[LabTest],
    spectrum: PartPoint | None,
    policy: Policy,
    on_fit: Callable[[], None] = lambda: None,
) -> PartSearch:
    """A finished search over all the parts that the tests can show."""
    menu, space = menu_for(tests), PartSpace(tests, policy)
    search = PartSearch.over(space, tests, menu)
    search.on_fit = on_fit
    steady = [x for x in tests if isinstance(x, SteadyTest)]
    # An amplitude sweep shows both elasticity and yielding, at a fraction of a long record's cost.
    shows_both = any(isinstance(x, Moduli) and x.sweeps_amplitude for x in steady)
    if shows_both and len(steady) < len(tests):
        scout = PartSearch.over(space, steady, menu)
        scout.effort, scout.on_fit = _SCOUTING * scout.effort, on_fit
        scout.start(spectrum)
        if scout.objective.errors.misfit:
            scout.explore()
        search.take_over(scout)
    else:
        search.start(spectrum)
    search.explore()
    search.prune()
    return search.confirmed()
