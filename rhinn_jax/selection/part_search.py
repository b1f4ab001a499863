"""The search over parts: fit the classical assemblies, then race the leaders' neighbours."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..law import PARTS
from ..law.assemblies import INELASTIC, MAXWELL, NAMED, NamedAssembly
from ..law.assembly import MAX_MODES
from .dataset import Dataset
from .evidence import Errors
from .host import on_host, threads
from .least_squares import FitResult, least_squares
from .objective import Objective
from .part_coordinates import PartPoint
from .part_moves import YIELDING, dependence_moves, mode_moves, part_moves
from .part_space import SPECTRUM, PartSpace
from .policy import Policy
from .search import Search

_THREADS = 2
_MAX_ROUNDS = 24
_HEATS = ((1, 12), (4, 4), (20, 0))  # steps of each fit, and how many fits then go on
_TOLERANCE = 0.3  # in χ², for a fit in a race
_COARSE = 0.5  # the resolution of the grid on which it searches
_USUAL_COST, _FASTEST = 0.07, 3  # the work in a step, and the most by which steps are multiplied
_SHORTER = 2  # numbers
_PATIENCE = 2  # further rounds after one that finds no better law, while a misfit remains
_MOST_FIRST_MODES = 5  # where no frequency sweep shows the spectrum
_VISCOUS = ("solvent", "power law", "Carreau", "Cross", "yield stress")
# Soft solids and thixotropic liquids are far from every classical model, so these are starts too.
_FURTHER_STARTS = (
    ("Maxwell", "plasticity", "power law"),
    ("plasticity", "power law"),
    ("plasticity", "solvent", "power-law breakdown", "transient network", "contacts"),
    ("Maxwell", "solvent", "breakdown", "structural relaxation"),
    ("plasticity", "solvent", "power-law breakdown", "three structures", "structural viscosity"),
)


class Menu(NamedTuple):
    """What a search may change."""

    models: Sequence[NamedAssembly]  # that it starts from
    parts: Sequence[str]
    modes: bool = True
    dependence: bool = True


EVERYTHING = Menu(NAMED, tuple(PARTS))


def menu_for(tests: Sequence[LabTest]) -> Menu:
    """Only what the tests can show: a viscosity from flow curves, a spectrum from frequencies."""
    if all(isinstance(x, FlowCurve) and not x.needs_tensor for x in tests):
        return Menu(INELASTIC, _VISCOUS)
    if len(_frequency_sweeps(tests)) == len(tests):
        return Menu([MAXWELL], MAXWELL.optional)
    return EVERYTHING


class PartSearch(Search):
    """Assemblies are passive by construction, so only those that may be returned are inspected."""

    validation_steps = 4

    def __init__(self, objective: Objective, menu: Menu) -> None:
        super().__init__(objective, _THREADS)
        self.menu, self._may_grow = menu, True
        self._pace = 1.0  # cheap fits take more steps
        assert isinstance(objective.space, PartSpace)
        self.space = objective.space
        self.policy = self.space.policy

    @classmethod
    def over(
        cls, space: PartSpace, tests: Sequence[LabTest], menu: Menu, resolution: float = _COARSE
    ) -> "PartSearch":
        error = space.policy.resolution / min(resolution, 1) ** 2  # which is no misfit of a law
        data = Dataset(tests, space.template, replace(space.policy, resolution=error), resolution)
        return cls(Objective(space, data, Errors.first_guess(data.records)), menu)

    def _excuses_cautions(self, fit: FitResult) -> bool:
        return True

    def passes(self, fit: FitResult) -> bool:
        return fit.point not in self._inspections or super().passes(fit)

    def shortlist(self) -> list[FitResult]:
        """The best, and the best that is clearly shorter if the evidence is not far against it."""
        if (best := self.best()) is None:
            return []
        near = (x for x in self.ranked() if x.score < best.score + self.policy.window)
        shorter = (x for x in near if x.point.form.size <= best.point.form.size - _SHORTER)
        return [best, *islice(filter(self.is_physical, shorter), 1)]

    def _refit(self) -> None:
        ranked = self.ranked()
        longest = ranked[0].point.form.size + 1 if ranked else 0
        by_size = {x.point.form.size: x for x in reversed(ranked) if x.point.form.size <= longest}
        others = {id(fit): fit for fit in (*by_size.values(), *self.families(), *ranked[:6])}
        self.fits = {}
        self._fit_all(
            [(f.point, f.guess) for f in others.values() if all(f is not x for x in ranked[:2])], 0
        )
        self._fit_all([(f.point, f.guess) for f in ranked[:2]], 8)

    def _fit_all(self, starts: Sequence[tuple], steps: int) -> list[FitResult]:
        """Fit from each point and guess. Those that ran are returned, the most promising first."""

        @on_host
        def fit(start: tuple) -> FitResult:
            return least_squares(self.objective, *start, steps=steps, tolerance=_TOLERANCE)

        with threads(_THREADS) as pool:
            fits = list(pool.map(fit, starts))
        for each in fits:
            self.keep(each)
        return sorted((x for x in fits if x.ok), key=lambda x: x.score + x.promise)

    def race(self, starts: Sequence[tuple], heats: Sequence[tuple[int, int]] = _HEATS) -> None:
        """Fit all a little, the more promising of them further, and the best to the end."""
        self._tried |= {point.form for point, _ in starts}
        for steps, going_on in heats:
            fits = self._fit_all(starts, round(steps * (1 if self.is_exhausted else self._pace)))
            starts = [(x.point, x.guess) for x in fits[:going_on]]
            if fits:
                cost = np.median([x.work / (1 + x.stats.trials) for x in fits])
                self._pace = float(np.clip(_USUAL_COST / cost, 1, _FASTEST))

    def admits(self, point: PartPoint) -> bool:
        return (
            self.policy.allows(point.form.size, point.nonlinear_size) and point.modes <= MAX_MODES
        )

    def start(self, spectrum: PartPoint | None, modes: int | None = None) -> None:
        """Fit each model of the menu, with the modes of `spectrum` or that many."""
        logs = _first_modes(self.space, self.objective.data.experiments, spectrum, modes)
        sets = [
            {*model.parts, *({"solvent"} & {*model.optional} & {*self.menu.parts})}
            for model in self.menu.models
        ]
        sets += [set(parts) for parts in _FURTHER_STARTS if set(parts) <= set(self.menu.parts)]
        points = [self._shortened(frozenset(parts | self._required()), logs) for parts in sets]
        count = len(points)
        self.race(
            [(x, None) for x in points if self.admits(x)], ((4, count // 2 + 1), (12, 2), (20, 0))
        )
        self._settle_errors()
        self._shed_modes()

    def _required(self) -> set[str]:
        """The optional parts on whose parameters the user has set limits."""
        optional = (self.space.parts[x] for model in self.menu.models for x in model.optional)
        return {x.name for x in optional if self.space.limits.keys() & {x.parameters[0]}}

    def _shortened(self, parts: frozenset[str], logs: dict[str, np.ndarray]) -> PartPoint:
        """With as many of the modes as the size allows."""
        point = PartPoint.of(self.space, parts, logs)
        if (
            point.modes
            and "relaxation_time" not in point.logs
            and (point.modes > 1 or self.menu.modes)
        ):
            strains = np.log(self.space.typical["yield_strain"] * np.array([0.1, 3.0]))
            halves = np.logaddexp.reduce(logs["modulus"]) - np.array([0.0, 4.0])
            point = PartPoint.of(self.space, parts, {"modulus": halves, "yield_strain": strains})
        elif parts & YIELDING and self.menu.modes:  # it is a solid, whatever the spectrum
            slow = logs["relaxation_time"] >= min(
                logs["relaxation_time"].max(), -np.log(self.space.scales.omega)
            )
            solid = {"modulus": np.logaddexp.reduce(logs["modulus"][slow], keepdims=True)}
            point = PartPoint.of(
                self.space, parts, {k: x for k, x in logs.items() if k not in SPECTRUM} | solid
            )
        while point.modes > 1 and not self.admits(point) and self.menu.modes:
            fewer = {
                name: _resampled(x, point.modes - 1) for name, x in point.logs.items() if x.size > 1
            }
            point = PartPoint.of(self.space, parts, {**point.logs, **fewer})
        return point

    def confirmed(self) -> "PartSearch":
        """The search on a finer grid. If it had reached the noise, it makes sure of that there."""
        old = self.objective
        exact = not old.errors.misfit and old.errors.noise.max() < self.policy.resolution
        data = Dataset(old.data.experiments, self.space.template, self.policy, 2 if exact else 1)
        finer = PartSearch(Objective(self.space, data, old.errors), self.menu)
        finer.fits = self.fits
        finer._refit()
        finer._settle_errors()
        if not old.errors.misfit:
            finer.effort = finer.spent + self.effort / 10
            finer._may_grow = bool(finer.objective.errors.misfit) and not self.is_exhausted
            finer.explore()
        return finer

    def _neighbours(self, fit: FitResult) -> Iterator[PartPoint | None]:
        assert isinstance(fit.point, PartPoint)
        yield from part_moves(fit.point, [x for x in self.menu.parts if x not in self._required()])
        yield from dependence_moves(fit.point) if self.menu.dependence else ()
        yield from mode_moves(fit, self.menu.parts) if self.menu.modes else ()

    def _shed_modes(self) -> None:
        """Drop modes of the best law for as long as that pays. It also makes every fit cheaper."""
        best = None
        while self.menu.modes and self.fits and best is not (best := self.ranked()[0]):
            fewer = [x for x in mode_moves(best, self.menu.parts) if x.modes < best.point.modes]
            self.race([(x, None) for x in fewer if x.form not in self._explored], ((4, 1), (12, 0)))

    def explore(self) -> None:
        """Race the neighbours of the best law that has not had its turn, while it pays."""
        idle = 0
        for _ in range(_MAX_ROUNDS):
            self._settle_errors()
            fresh = [fit for fit in self.ranked() if fit.point.form not in self._explored]
            if idle:  # look further afield than the leader with a part more or less
                near = [form.parts for form in self._explored]  # pyright: ignore[reportAttributeAccessIssue]
                fresh = [x for x in fresh if all(len(x.point.parts ^ y) > 1 for y in near)]
            if (
                not fresh
                or idle > _PATIENCE * bool(self.objective.errors.misfit)
                or self.is_exhausted
            ):
                break
            centre, best = fresh[0], self.ranked()[0].score
            self._explored.add(centre.point.form)
            points = {x.form: x for x in self._neighbours(centre) if x and self.admits(x)}
            fits = (form for form in points if self._may_grow or form.size < centre.point.form.size)
            new = [points[form] for form in fits if form not in self._explored]
            self.race([(centre.point, centre.guess), *((x, centre.guess) for x in new)])
            self._shed_modes()
            idle = 0 if self.ranked()[0].score < best - 1 else idle + 1
        self._settle_errors()


def _frequency_sweeps(tests: Iterable[LabTest]) -> list[Moduli]:
    return [x for x in tests if isinstance(x, Moduli) and not x.sweeps_amplitude]


def linear_spectrum(tests: Sequence[LabTest], policy: Policy) -> PartPoint | None:
    """The Maxwell modes that the frequency sweeps call for, if they are taken to be linear."""
    if not (sweeps := [x.replace(strain=None) for x in _frequency_sweeps(tests)]):
        return None
    space = PartSpace(sweeps, policy, [PARTS[name] for name in (*MAXWELL.parts, *MAXWELL.optional)])
    search = PartSearch.over(space, sweeps, menu_for(sweeps))
    search.start(None)
    search.explore()
    point = next((fit.point for fit in search.ranked()), None)
    return point if isinstance(point, PartPoint) else None


def _first_modes(
    space: PartSpace, tests: Sequence[LabTest], spectrum: PartPoint | None, modes: int | None
) -> dict[str, np.ndarray]:
    """Those of the spectrum, or else about one for each decade of time that the data span."""
    if spectrum:
        count = modes or spectrum.modes
        logs = {
            name: x[spectrum.order]
            for name, x in spectrum.logs.items()
            if x.size == spectrum.modes and name != "solvent_viscosity"
        }
        if count == spectrum.modes or min(count, spectrum.modes) > 1:
            return {**spectrum.logs} | {name: _resampled(x, count) for name, x in logs.items()}
    scales, sweeps = space.scales, _frequency_sweeps(tests)
    decades = math.log10(scales.fastest / scales.slowest)
    count = modes or (
        math.ceil(decades) + 1 if sweeps else min(max(round(decades), 1), _MOST_FIRST_MODES)
    )
    reach = max(np.log(scales.fastest / scales.slowest), count - 1.0) / 2 * (count > 1)
    times = np.linspace(-reach, reach, count) - np.log(scales.omega)
    moduli = np.log(scales.modulus / count) - 0.3 * (times - times[0])
    if sweeps:
        omega = np.concatenate([x.omega for x in sweeps])
        size = np.concatenate([np.nan_to_num(x.measured.get("loss", x.magnitude)) for x in sweeps])
        order = np.argsort(omega)[size[np.argsort(omega)] > 0]
        moduli = (
            np.interp(-times, np.log(omega[order]), np.log(size[order])) if order.size else moduli
        )
    return {"modulus": moduli, "relaxation_time": times}


def _resampled(logs: np.ndarray, count: int) -> np.ndarray:
    places = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return np.interp(places, np.linspace(0, 1, logs.size), logs)


def assemble(tests: Sequence[LabTest], spectrum: PartPoint | None, policy: Policy) -> PartSearch:
    """A finished search over all the parts that the tests can show."""
    menu = menu_for(tests)
    search = PartSearch.over(PartSpace(tests, policy), tests, menu)
    search.start(spectrum)
    search.explore()
    return search.confirmed()


def seems_inelastic(tests: Sequence[LabTest]) -> bool:
    """Whether in every time series the stress rises with the rate, whatever went before."""

    def follows(x: Experiment) -> bool:
        time = np.linspace(0, x.span, 200)
        rate, stress = x.smooth_strain(time, 1), x.smooth_stress(time)
        if np.ptp(rate) < 0.05 * np.abs(rate).max():
            return bool(np.ptp(stress) < 0.1 * np.abs(stress).max())
        ordered = stress[np.argsort(rate)]
        return bool(np.mean(np.abs(ordered - np.sort(stress))) < 0.05 * np.abs(stress).mean())

    return all(follows(x) for x in tests if isinstance(x, Experiment))
