"""The coordinates in which a law of a space is fitted.

They are the logarithms of a classical model's parameters, if it is one, and then single entries of
theta. Exponents, thresholds and the rates in a state's equation keep their sign, and are fitted as
logarithms too.
"""

from typing import NamedTuple

import numpy as np

from ..law.families import Family
from ..law.law import Recipe
from .space import Space
from .typical import LOG_RANGE, family_values, log_bounds

_NUDGE = 1e-7


class Form(NamedTuple):
    """What is fitted: a family's parameters, if any, and further entries of theta one by one."""

    family: Family | None
    free: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.free) + (len(self.family.parameters) if self.family else 0)


class Point(NamedTuple):
    """A form with values: theta is the family's share plus `rest`."""

    form: Form
    logs: np.ndarray  # of the family's parameters, each over its typical value
    rest: np.ndarray


def free_point(space: Space, theta: np.ndarray) -> Point:
    """A point at which every term in use is fitted by itself, but for those that fix a scale."""
    held = space.scale_setters(theta)
    free = tuple(i for i in space.with_parameters(np.flatnonzero(theta)) if i not in held)
    return Point(Form(None, free), np.zeros(0), theta)


def point_of(space: Space, *recipes: Recipe) -> Point:
    """The laws' terms together, all free."""
    theta = space.blank()
    for recipe in recipes:
        entries = space.entries(recipe)
        theta[[*entries]] = [*entries.values()]
    return free_point(space, theta)


def theta_of(space: Space, point: Point) -> np.ndarray:
    theta = point.rest.copy()
    if family := point.form.family:
        recipe = family.recipe(**family_values(family, point.logs, space.scales))
        for index, x in space.entries(recipe).items():
            theta[index] = x + (theta[index] if index < space.count else 0)
    return theta


def directions_at(space: Space, point: Point) -> np.ndarray:
    """The derivative of theta along each coordinate."""
    theta, count = theta_of(space, point), space.count
    nudged = (point._replace(logs=point.logs + x) for x in _NUDGE * np.eye(point.logs.size))
    columns = [(theta_of(space, x) - theta) / _NUDGE for x in nudged]
    single = np.diag(np.where(space.logarithmic, point.rest, 1.0))
    single[:count, count:] = point.rest[:count, None] * space.leverage * point.rest[count:]
    return np.column_stack([*columns, single[:, list(point.form.free)]])


def room_at(space: Space, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """How far each coordinate may move down and up."""
    names = point.form.family.parameters if point.form.family else ()
    limits = [log_bounds(name) - x for name, x in zip(names, point.logs, strict=True)]
    for i in point.form.free:
        if i >= space.count:
            limits.append(np.log(space.bounds[i - space.count] / point.rest[i]))
        else:
            limits.append(np.array([-1, 1]) * (LOG_RANGE if space.logarithmic[i] else np.inf))
    low, high = np.array(limits).T
    return low, high


def moved(space: Space, point: Point, step: np.ndarray) -> Point:
    change, logarithmic = np.zeros_like(point.rest), space.logarithmic
    change[list(point.form.free)] = step[point.logs.size :]
    rest = np.where(logarithmic, point.rest * np.exp(change * logarithmic), point.rest + change)
    rest[: space.count] *= np.exp(space.leverage @ (rest - point.rest)[space.count :])
    return Point(point.form, point.logs + step[: point.logs.size], rest)


def coupled_states(space: Space, point: Point) -> int:
    """How many states the point has, or −1 if one of them has no effect on the stress."""
    return space.coupled_states(
        {*np.flatnonzero(theta_of(space, point)).tolist(), *point.form.free}
    )
