"""Where candidate laws come from: regression on derivatives, families, and a law's neighbours."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import Experiment
from ..law.families import Family
from ..law.term import SIGNALS
from .coordinates import TermForm, TermPoint
from .least_squares import FitResult
from .objective import Objective
from .scales import spread_times
from .space import Space
from .subsets import best_subsets, regress, unexplained

_MOST_ADDED, _KEEP = 3, 4
_OVERFLOW = 1e100
_PLACES = (0.5, 0.75, 0.9)  # in its range, where a parameter that is not yet in use is tried


class Derivatives(NamedTuple):
    """Estimates of the signals and their derivatives, in SI units, with a weight for each row."""

    values: Mapping[str, np.ndarray]
    weights: np.ndarray


class Proposal(NamedTuple):
    point: TermPoint
    expected: float  # the score, were the problem linear
    guess: np.ndarray  # a trajectory to start from
    near: bool  # it is one move away, so `expected` can be believed


def smoothed_derivatives(experiments: Sequence[Experiment]) -> Derivatives:
    """Derivatives from the smoothed signals, with no network."""
    parts = []
    for x in experiments:
        edges = spread_times(x, 256)
        time, step = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        strain, rate, accel = (x.smooth_strain(time, order) for order in range(3))
        stress, slope = (x.smooth_stress(time, order) for order in range(2))
        if x.start == "cycle":
            strain, stress = strain - strain.mean(), stress - stress.mean()
        # In creep the stress hardly changes, and its rate alone would be no scale.
        size = np.sum(step * (slope**2 + (stress / edges[-1]) ** 2))
        parts.append([stress, slope, strain, rate, accel, np.sqrt(step / (size or np.inf))])
    *values, weights = np.concatenate(parts, axis=1)
    return Derivatives(dict(zip(SIGNALS, values, strict=True)), weights)


def by_regression(space: Space, estimates: Derivatives) -> Iterator[TermPoint]:
    """The best subset of each size for σ̇ = Φ·Λ."""
    for place in _PLACES:
        theta = space.blank(place)
        with np.errstate(all="ignore"):
            columns = space.law(theta).columns(estimates.values, np)
        table = [columns[i] for i in space.offered] + [estimates.values["stress_rate"]]
        table = np.array([(x * estimates.weights).ravel() for x in table], float)
        gram = np.nan_to_num(table @ table.T, posinf=0, neginf=0)
        for subset in best_subsets(gram, space.largest - 2, keep=1):
            terms = [space.offered[i] for i in subset.columns]
            start = theta.copy()
            start[terms] = regress(gram, subset.columns)[:, -1]
            yield TermPoint.free(space, start)


def family_starts(
    space: Space, family: Family, relatives: Iterable[FitResult], spread: int
) -> Iterator[TermPoint]:
    """Typical values, those that fitted relatives found, and `spread` more around the typical."""
    size = len(family.parameters)
    starts = [np.zeros(size), *np.random.default_rng(0).normal(0, 1.2, (spread, size))]
    for fit in relatives:
        if kin := fit.point.form.family:
            known = {"n": np.log(1.9)} | dict(zip(kin.parameters, fit.point.logs, strict=True))
            known.setdefault("consistency", known.get("viscosity", 0.0))
            starts.insert(0, np.array([known.get(name, 0.0) for name in family.parameters]))
    for logs in starts:
        point = TermPoint(space, TermForm(family, ()), logs, space.blank())
        yield point.moved(np.clip(0, *point.room[:2]))


def neighbours(objective: Objective, fit: FitResult) -> Iterator[Proposal]:
    """The best laws of each size, by the stress's sensitivity to every term at `fit`."""
    space, theta = fit.point.space, fit.point.theta
    active = space.with_parameters(np.flatnonzero(theta))
    unused = np.setdiff1d(np.arange(space.count, theta.size), active)
    for place in _PLACES if unused.size else _PLACES[:1]:
        rest = fit.point.rest.copy()
        rest[unused] = space.blank(place)[unused]
        yield from reselected(objective, fit._replace(point=replace(fit.point, rest=rest)))


def reselected(objective: Objective, fit: FitResult) -> Iterator[Proposal]:
    """Solve the subset problem of the law linearised at `fit`, then that of adding to it."""
    point: TermPoint = fit.point
    space, theta = point.space, point.theta
    active, held = np.flatnonzero(theta[: space.count]).tolist(), space.drivers(theta)
    terms = np.array(sorted({*space.offered_at(theta), *active} - set(held)))
    parameters = [i for i in space.with_parameters(active) if i >= space.count]
    directions = np.c_[np.eye(theta.size)[:, [*terms, *parameters]], point.directions]
    if not (linear := objective.residuals(point.template, directions, fit.guess)).ok:
        return
    jacobian = np.where(np.abs(linear.jacobian).max(axis=0) < _OVERFLOW, linear.jacobian, 0)
    columns, adjustable, fitted = np.split(
        jacobian, np.cumsum([len(terms), len(parameters)]), axis=1
    )
    residual = linear.value

    def proposal(start: TermPoint, chi2: float, near: bool) -> Iterator[Proposal]:
        signs = (start.rest[: space.count] * space.usual_signs)[space.logarithmic[: space.count]]
        if (signs >= 0).all():
            yield Proposal(start, objective.score(chi2, start), fit.guess, near)

    for start, chi2 in _rewritten(space, theta, terms, columns, adjustable, residual):
        changed = np.count_nonzero((start != 0) != (theta != 0))
        yield from proposal(TermPoint.free(space, start), chi2, bool(changed <= 2))
    # Terms added with a coefficient of about zero start from a law that is known to run.
    for chosen, _, chi2 in _subsets(columns, -residual, fitted, _MOST_ADDED, []):
        added = terms[list(chosen)]
        rest = point.rest.copy()
        slight = np.linalg.norm(residual) / (10 * np.linalg.norm(columns[:, chosen], axis=0))
        rest[added] = space.logarithmic[added] * space.usual_signs[added] * slight
        free = {*point.form.free, *(set(space.with_parameters(added)) - set(parameters))}
        grown = TermPoint(space, TermForm(point.form.family, tuple(sorted(free))), point.logs, rest)
        yield from proposal(grown, chi2 * (1 - 1e-6), len(chosen) == 1)


def _rewritten(
    space: Space,
    theta: np.ndarray,
    terms: np.ndarray,
    columns: np.ndarray,
    adjustable: np.ndarray,
    residual: np.ndarray,
) -> Iterator[tuple[np.ndarray, float]]:
    """New values of theta that use other subsets of `terms`, each with the χ² that it promises.

    The equation for stress can be divided by any of its terms in σ̇. Dividing by the largest,
    which is not always the bare one, keeps the linearisation good.
    """
    law = space.template
    in_stress = np.array([law.equations[i] == "stress" for i in terms])
    implicit = in_stress & np.array(["stress_rate" in law.terms[i].names for i in terms])
    effects = columns * theta[terms]
    bare = -effects[:, in_stress].sum(axis=1)  # the sensitivity to a factor on the bare σ̇
    sizes = implicit * np.linalg.norm(effects, axis=0)
    pivot = int(sizes.argmax()) if sizes.max() > 2 * np.linalg.norm(bare) else None
    target = effects.sum(axis=1) - residual
    if pivot is not None:
        target += bare - effects[:, pivot]
        columns = columns.copy()
        columns[:, pivot] = bare
    now = np.flatnonzero(theta[terms]).tolist()
    seeds = [now, *([j for j in now if j != i] for i in now)]
    for chosen, values, chi2 in _subsets(columns, target, adjustable, space.largest, seeds):
        new = np.zeros(terms.size)
        new[list(chosen)] = values
        if pivot is not None:
            factor, new[pivot] = max(new[pivot], 0.3), theta[terms[pivot]]
            new[in_stress] /= factor
        start = theta.copy()
        start[terms] = new
        yield start, chi2


def _subsets(
    columns: np.ndarray, target: np.ndarray, nuisance: np.ndarray, most: int, seeds: list[list[int]]
) -> Iterator[tuple[tuple[int, ...], np.ndarray, float]]:
    """Columns, their coefficients, and the sum of squares left once `nuisance` is fitted too."""
    table = np.c_[nuisance, columns, target]
    gram, skip = table.T @ table, nuisance.shape[1]
    for subset in best_subsets(unexplained(gram, range(skip))[skip:, skip:], most, _KEEP, seeds):
        yield subset.columns, regress(gram[skip:, skip:], subset.columns)[:, -1], subset.residual
