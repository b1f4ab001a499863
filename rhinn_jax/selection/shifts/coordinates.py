"""The coordinates in which a law and its dependence are fitted together.

Those of the law at the reference come first. Each of the others is a change in a logarithm over
half of the range that was measured, and has a normal prior. Modes of like times have like slopes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import block_diag

from ...law import Condition, ShiftedLaw
from ...law.scaling import powers_of
from ...law.shifted import Dependence
from ...law.templates import carried
from ..coordinates import TermPoint
from ..part_coordinates import PartPoint
from ..part_space import SPECTRUM
from ..points import Room
from ..policy import Policy
from .forms import ShiftForm

# The widths of the priors.
_TIME, _CURVATURE, _MODULUS = 20.0, 1.0, 0.5
_OWN_TIME, _OWN_OTHER, _BEND = 1.0, 0.5, 0.4  # the last is a share of the others
_ALIKE, _APART = 6.0, 0.03  # e-folds of time over which modes go together; the variance that is not
_NEAREST_POLE = 0.85  # of the way from the reference to where the shift diverges


class _Block(NamedTuple):
    """Coordinates that share a prior."""

    field: str  # of a `Dependence`
    columns: np.ndarray  # the change in that field along each, which is the last axis
    covariance: np.ndarray
    is_linear: bool = True  # whether it belongs to the shift or to a linear spectrum


class Directions(NamedTuple):
    """The change along each coordinate, which is the last axis."""

    numbers: np.ndarray  # of the law at the reference
    dependence: Dependence
    prior: np.ndarray  # row × (value, coordinates): the residuals that the priors add


class Layout:
    """The coordinates of one form of dependence, for a law like `base`."""

    def __init__(self, base: PartPoint | TermPoint, form: ShiftForm, condition: Condition) -> None:
        self.form, self.condition = form, condition
        self.ends = condition.distance(np.array(condition.measured))
        self.reach = float(np.ptp(self.ends)) / 2
        blocks = [*self._curve(), *self._own(base)]
        self.size = sum(len(x.covariance) for x in blocks)
        self.nonlinear_size = sum(len(x.covariance) for x in blocks if not x.is_linear)
        self.own_size = self.size - form.time - form.curved - form.modulus
        roots = (np.linalg.inv(np.linalg.cholesky(x.covariance)) for x in blocks)
        self.whitening = np.asarray(block_diag(np.zeros((0, 0)), *roots))
        self.origin = ShiftedLaw.of(
            base.template, condition, 0, condition.usual_curvature
        ).dependence
        fields = {k: np.zeros((*np.shape(x), self.size)) for k, x in vars(self.origin).items()}
        edges = np.cumsum([0, *(len(x.covariance) for x in blocks)])
        for block, first, last in zip(blocks, edges, edges[1:], strict=False):
            fields[block.field][..., first:last] = block.columns
        self.columns = Dependence(**fields)

    def _curve(self) -> Iterator[_Block]:
        widths = {"time": _TIME, "curvature": _CURVATURE, "modulus": _MODULUS}
        for (field, width), fitted in zip(widths.items(), self.form, strict=False):
            if fitted:
                yield _Block(field, np.full(1, 1 / self.reach), np.full((1, 1), width**2))

    def _own(self, base: PartPoint | TermPoint) -> Iterator[_Block]:
        own, directions = self.form.own, base.directions
        timed = powers_of(base.template)[1].reshape(len(directions), -1).any(axis=1)
        fitted = directions.reshape(len(directions), -1).any(axis=1)
        for row in np.flatnonzero(fitted & (timed | (own != "times")) & bool(own)).tolist():
            pattern, correlation, is_linear = _modes_of(base, row)
            columns = np.zeros((*directions.shape[:-1], len(correlation)))
            columns[row] = pattern
            covariance = (_OWN_TIME if timed[row] else _OWN_OTHER) ** 2 * correlation
            yield _Block("slopes", columns / self.reach, covariance, is_linear)
            if own == "bent":
                yield _Block("bends", columns / self.reach**2, _BEND**2 * covariance, is_linear)

    def dependence(self, values: np.ndarray) -> Dependence:
        return jax.tree.map(lambda origin, x: origin + x @ values, self.origin, self.columns)

    def nearest(self, dependence: Dependence) -> np.ndarray:
        """The coordinates that come closest to it. No two of them move the same number."""
        leaves = map(jax.tree.leaves, (dependence, self.origin, self.columns))
        along, norm = np.zeros((2, self.size))
        for wanted, origin, columns in zip(*leaves, strict=True) if self.size else ():
            table = columns.reshape(-1, self.size)
            along, norm = along + np.ravel(wanted - origin) @ table, norm + np.sum(table**2, axis=0)
        return np.clip(along / norm, *self.bounds)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(low, high) × coordinate. They keep the shift's pole outside the range."""
        bounds = np.outer([-np.inf, np.inf], np.ones(self.size))
        if self.form.curved:
            furthest = np.maximum(np.abs(self.ends), self.reach / 2)[::-1] * [-1, 1]
            bounds[:, 1] = (_NEAREST_POLE / furthest - self.condition.usual_curvature) * self.reach
        return bounds


def _modes_of(base: PartPoint | TermPoint, row: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """For a row of the numbers: mode × coordinate, their correlation, and whether it is linear."""
    if isinstance(base, TermPoint):
        return np.ones(1), np.eye(1), row in base.space.linear_terms
    name = base.space.names[row]
    is_linear = name in (*SPECTRUM, "solvent_viscosity")
    if base.logs[name].size == 1 or name in base.tilted:
        return np.ones((max(base.modes, 1), 1)), np.eye(1), is_linear
    places, each = _places(base), np.eye(base.modes)
    together = np.exp(-np.abs(places - places[:, None]) / _ALIKE)
    return each, (1 - _APART) * together + _APART * each, is_linear


def _places(base: PartPoint) -> np.ndarray:
    """What tells the modes apart: the logarithm of their time, or else their order."""
    if "relaxation_time" in base.logs:
        return base.log_values["relaxation_time"][:, 0]
    return np.argsort(base.order) * _ALIKE / 2


@dataclass(frozen=True, eq=False)
class ShiftedPoint:
    """A point of a search, with a dependence. `least_squares` moves it as it does a `Point`."""

    base: PartPoint | TermPoint
    layout: Layout
    values: np.ndarray

    @classmethod
    def of(cls, base: PartPoint | TermPoint, form: ShiftForm, start: ShiftedLaw) -> "ShiftedPoint":
        """With the shift of times and stresses that `start` has."""
        layout = Layout(base, form, start.condition)
        return cls(base, layout, layout.nearest(start.with_law(base.template).dependence))

    def changed(
        self, form: ShiftForm | None = None, base: PartPoint | TermPoint | None = None
    ) -> "ShiftedPoint":
        """In another form, or on a neighbouring law whose modes take the slopes of the nearest."""
        old, base = self.template.dependence, base or self.base
        if isinstance(base, PartPoint) and isinstance(self.base, PartPoint):
            nearest = np.abs(_places(base)[:, None] - _places(self.base)).argmin(axis=1)
            old = replace(old, slopes=old.slopes[:, nearest], bends=old.bends[:, nearest])
        layout = Layout(base, form or self.form, self.layout.condition)
        return ShiftedPoint(base, layout, layout.nearest(old))

    @property
    def form(self) -> ShiftForm:
        return self.layout.form

    @cached_property
    def template(self) -> ShiftedLaw:
        layout = self.layout
        return ShiftedLaw(self.base.template, layout.dependence(self.values), layout.condition)

    @property
    def directions(self) -> Directions:
        layout, count = self.layout, self.base.form.size

        def padded(x: np.ndarray, before: int, after: int) -> np.ndarray:
            return np.concatenate(
                [np.zeros((*x.shape[:-1], before)), x, np.zeros((*x.shape[:-1], after))], axis=-1
            )

        return Directions(
            padded(self.base.directions, 0, layout.size),
            jax.tree.map(lambda x: padded(x, count, 0), layout.columns),
            np.c_[layout.whitening @ self.values, padded(layout.whitening, count, 0)],
        )

    def as_printed(self) -> tuple[ShiftedLaw, Directions]:
        """The pruned law, with its modes in order, and its directions."""
        template, law = self.base.template, self.base.law
        numbers, changes, prior = self.directions
        order = np.s_[:, self.base.order] if isinstance(self.base, PartPoint) else np.s_[:]

        def arranged(x: Dependence) -> Dependence:
            return replace(x, slopes=x.slopes[order], bends=x.bends[order]).for_law(template, law)

        shifted = ShiftedLaw(law, arranged(self.template.dependence), self.layout.condition)
        return shifted.pruned(), Directions(
            carried(numbers[order], template, law), arranged(changes), prior
        )

    @cached_property
    def room(self) -> Room:
        own = (*(self.layout.bounds - self.values), np.ones(self.layout.size, bool))
        return Room(*map(np.concatenate, zip(self.base.room, own, strict=True)))

    def moved(self, step: np.ndarray) -> "ShiftedPoint":
        base, own = np.split(step, [self.base.form.size])
        return ShiftedPoint(self.base.moved(base), self.layout, self.values + own)

    @property
    def size(self) -> int:
        return self.base.form.size + self.layout.size

    @property
    def nonlinear_size(self) -> int:
        return self.base.nonlinear_size + self.layout.nonlinear_size

    def is_allowed(self, policy: Policy) -> bool:
        short = self.size <= (policy.max_size or self.size) and (
            self.nonlinear_size <= max(policy.max_nonlinear_size, self.base.nonlinear_size)
        )
        return short or not self.layout.size

    def penalty(self, misfit: bool) -> float:
        policy, layout = self.base.space.policy, self.layout
        total = policy.shift_penalty * (layout.size - layout.own_size)
        total += policy.slope_penalty * layout.own_size
        return self.base.penalty(misfit) + total * (policy.misfit_discount if misfit else 1)
