"""Where candidate laws come from: regression on derivatives, families, and a law's neighbours."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..law.families import Family
from .evidence import penalty
from .fitting import Fit, Problem
from .grid import Record, drive_of
from .space import Form, Point, Space
from .subsets import best_subsets, regress, unexplained

MAX_TERMS = 9  # in the equation for stress; each state brings more
_PLACES = (0.5, 0.75, 0.9)  # in its range, where a parameter that is not yet in use is tried


class Features(NamedTuple):
    """Estimates of the signals and their derivatives, in SI units, with a weight for each row."""

    values: Mapping[str, np.ndarray]
    weights: np.ndarray


class Proposal(NamedTuple):
    point: Point
    expected: float  # the score, were the problem linear


def smoothed_features(records: Sequence[Record]) -> Features:
    """Features from the smoothed signals, with no network."""
    step, strain, rate, accel, _ = drive_of([record.track for record in records])
    stress = np.stack([record.smooth for record in records], axis=-1)
    slope = np.diff(stress, axis=0) / step
    values = {"strain": strain, "rate": rate, "accel": accel, "stress_rate": slope}
    values["stress"] = (stress[1:] + stress[:-1]) / 2
    return Features(values, np.sqrt(step / (np.sum(step * slope**2, axis=0) + 1e-300)))


def by_regression(space: Space, features: Features) -> Iterator[Point]:
    """The best subset of each size for σ̇ = Φ·Λ."""
    for place in _PLACES:
        theta = space.blank(place)
        with np.errstate(all="ignore"):
            columns = space.law(theta).columns(features.values, np)
        table = [columns[i] for i in space.offered] + [features.values["stress_rate"]]
        table = np.array([(x * features.weights).ravel() for x in table], float)
        gram = np.nan_to_num(table @ table.T, posinf=0, neginf=0)
        for subset in best_subsets(gram, MAX_TERMS - 2, keep=1):
            terms = [space.offered[i] for i in subset.columns]
            start = theta.copy()
            start[terms] = regress(gram, subset.columns)[:, -1]
            yield space.free_point(start)


def family_starts(
    space: Space, family: Family, relatives: Iterable[Fit], spread: int
) -> Iterator[Point]:
    """Typical values, those that fitted relatives found, and `spread` more around the typical."""
    size = len(family.parameters)
    starts = [np.zeros(size), *np.random.default_rng(0).normal(0, 1.2, (spread, size))]
    for fit in relatives:
        if kin := fit.point.form.family:
            known = {"n": np.log(1.9)} | dict(zip(kin.parameters, fit.point.logs, strict=True))
            known.setdefault("consistency", known.get("viscosity", 0.0))
            starts.insert(0, np.array([known.get(name, 0.0) for name in family.parameters]))
    for logs in starts:
        point = Point(Form(family, ()), logs, space.blank())
        yield space.moved(point, np.clip(0, *space.room(point)))


def neighbours(problem: Problem, fit: Fit, largest: int) -> Iterator[Proposal]:
    """The best laws of each size, by the stress's sensitivity to every term at `fit`."""
    space = problem.space
    active = space.with_parameters(np.flatnonzero(fit.theta))
    unused = np.setdiff1d(np.arange(space.count, fit.theta.size), active)
    for place in _PLACES if unused.size else _PLACES[:1]:
        rest = fit.point.rest.copy()
        rest[unused] = space.blank(place)[unused]
        yield from reselected(problem, fit._replace(point=fit.point._replace(rest=rest)), largest)


def reselected(problem: Problem, fit: Fit, largest: int) -> Iterator[Proposal]:
    """Solve the subset problem of the law linearised at `fit`."""
    space, point = problem.space, fit.point
    theta = space.theta(point)
    active = np.flatnonzero(theta[: space.count])
    held = space.anchors(theta)
    terms = sorted({*space.offered_at(theta), *active.tolist()} - set(held))
    parameters = [i for i in space.with_parameters(active) if i >= space.count]
    own = space.directions(point) if point.form.family else np.zeros((theta.size, 0))
    directions = np.c_[np.eye(theta.size)[:, terms + parameters], own]
    if (linear := problem.linearise(theta, directions, fit.trajectory)) is None:
        return
    jacobian = linear.jacobian[:, problem.real].reshape(-1, directions.shape[1])
    jacobian = np.nan_to_num(jacobian, posinf=0, neginf=0)
    residual, count = linear.residual[:, problem.real].ravel(), len(terms)
    columns, adjustable, family_columns = np.split(
        jacobian, [count, count + len(parameters)], axis=1
    )

    def solve(
        target: np.ndarray, nuisance: np.ndarray, most: int, seeds: list[list[int]]
    ) -> Iterator[tuple[list[int], np.ndarray, float]]:
        table = np.c_[nuisance, columns, target]
        gram, skip = table.T @ table, nuisance.shape[1]
        for subset in best_subsets(unexplained(gram, range(skip))[skip:, skip:], most, 3, seeds):
            values = regress(gram[skip:, skip:], subset.columns)[:, -1]
            yield [terms[i] for i in subset.columns], values, subset.residual

    now = [terms.index(i) for i in active if i not in held]
    seeds = [now, *([j for j in now if j != i] for i in now)]
    for chosen, values, left in solve(
        columns @ theta[terms] - residual, adjustable, largest, seeds
    ):
        start = theta.copy()
        start[terms], start[chosen] = 0, values
        candidate = space.free_point(start)
        yield Proposal(candidate, left + penalty(space, candidate))
    if point.form.family:  # keep the family, and add to it
        for chosen, _, left in solve(-residual, family_columns, 2, []):
            owned = {i for i in active if not point.rest[i]} | set(parameters)
            free = {*point.form.free, *space.with_parameters(chosen)} - (owned - {*point.form.free})
            candidate = point._replace(form=Form(point.form.family, tuple(sorted(free))))
            yield Proposal(candidate, left + penalty(space, candidate))
