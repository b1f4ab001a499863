"""The coordinates in which an assembly is fitted: the logarithms of its parameters.

A parameter is shared by the modes, has a value for each, or is *tilted*: a power of each mode's
relaxation time, which takes two numbers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..law import PARTS, Assembly, Part
from ..law.assemblies import NAMED
from ..law.assembly import MAX_MODES, parameter_names
from .part_space import HELD, SPECTRUM, PartSpace
from .points import Point, Room

_NUDGE = 1e-7
_THRESHOLDS = {"elastic_limit", "extension_limit", "contact_strain"}
_STEEPEST = 2.0  # power of a tilt


class PartForm(NamedTuple):
    """A `Form`: some parts, a number of modes, and the parameters that differ between the modes."""

    parts: frozenset[str]
    modes: int
    tilted: frozenset[str]
    separate: frozenset[str]  # besides the spectrum
    size: int

    @property
    def classical(self) -> str | None:
        names = (model.name for model in NAMED if model.includes(self.parts))
        # Modes that never relax at rest can differ in nothing but their yield strain.
        usual = {"yield_strain"} if "plasticity" in self.parts else set()
        return None if self.tilted or self.separate - usual else next(names, None)

    @property
    def picked(self) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class PartPoint(Point):
    """Some parts, and values for their parameters.

    Attributes:
        logs: For each parameter: one logarithm, or one for each mode, or that at the data's middle
            time followed by the power.
    """

    space: PartSpace
    parts: frozenset[str]
    logs: Mapping[str, np.ndarray]
    tilted: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        space: PartSpace,
        parts: frozenset[str],
        logs: Mapping[str, np.ndarray],
        tilted: frozenset[str] = frozenset(),
    ) -> "PartPoint":
        """With the `logs` that the parts name, within bounds, and typical values for others."""
        used = [part for part in space.parts.values() if part.name in parts]
        names = [name for name in parameter_names(used) if name not in HELD]
        modes = np.size(logs.get("modulus", 1.0))
        found = {
            name: logs.get(
                name, np.full(modes if name in SPECTRUM else 1, np.log(space.typical[name]))
            )
            for name in names
        }
        tilted = tilted & set(names)
        if "relaxation_time" not in names:
            found, tilted = found | {name: found[name][:1] for name in tilted}, frozenset()
        point = cls(space, parts, found, tilted)
        return point.moved(np.clip(0, *point.room[:2]))

    @property
    def modes(self) -> int:
        return self.logs["modulus"].size if "modulus" in self.logs else 0

    @cached_property
    def form(self) -> PartForm:
        several = {name for name, x in self.logs.items() if x.size > 1}
        separate = frozenset(several - self.tilted - set(SPECTRUM))
        size = sum(x.size for x in self.logs.values())
        return PartForm(self.parts, self.modes, self.tilted, separate, size)

    def _by_name(self, coordinates: np.ndarray) -> dict[str, np.ndarray]:
        edges = np.cumsum([x.size for x in self.logs.values()])[:-1]
        return dict(zip(self.logs, np.split(coordinates, edges), strict=True))

    @cached_property
    def _coordinates(self) -> np.ndarray:
        return np.concatenate([*self.logs.values()])

    @cached_property
    def log_values(self) -> dict[str, np.ndarray]:
        """For each parameter, mode × column: its logarithm, and the slopes along coordinates."""
        size, (low, high, _) = self._coordinates.size, self.room
        nudges = _NUDGE * np.eye(size, 1 + size, 1) * (low != high)[:, None]
        logs = self._by_name(self._coordinates[:, None] + nudges)
        for name in self.tilted:
            since = logs["relaxation_time"] + np.log(self.space.scales.omega)
            least, most = np.log(self.space.bounds(name))
            logs[name] = np.clip(logs[name][0] + logs[name][1] * since, least, most)
        shape = max(self.modes, 1), 1 + size
        tables = {name: np.c_[x[:, 0], (x[:, 1:] - x[:, :1]) / _NUDGE] for name, x in logs.items()}
        return {name: np.broadcast_to(x, shape) for name, x in tables.items()}

    @cached_property
    def template(self) -> Assembly:
        space, count = self.space, max(self.modes, 1)
        values = {name: np.full(count, space.typical[name]) for name in space.names}
        values |= {
            name: np.full(count, space.limits[name][0]) for name in HELD if name in space.limits
        }
        values |= {"modulus": np.zeros(count)} if "modulus" in values else {}
        values |= {name: np.exp(x[:, 0]) for name, x in self.log_values.items()}
        switches = np.array([float(name in self.parts) for name in space.parts])
        return Assembly.switched(space.template.parts, values, switches)

    @cached_property
    def order(self) -> np.ndarray:
        """The modes from fastest to slowest, unless the user has limited one by its number."""
        key = next(
            (x for x in ("relaxation_time", *sorted(self.form.separate)) if x in self.logs), None
        )
        if key is None or any(name[-1].isdigit() for name in self.space.limits):
            return np.arange(max(self.modes, 1))
        return np.argsort(self.log_values[key][:, 0], kind="stable")

    def as_printed(self) -> tuple[Assembly, np.ndarray]:
        values = {name: x[self.order] for name, x in self.template.parameters.items()}
        return self.template.with_parameters(values), self.directions[:, self.order]

    @cached_property
    def law(self) -> Assembly:
        values = self.as_printed()[0].parameters
        for name in values.keys() & self.logs.keys():  # exp(log(x)) can pass a bound by rounding
            each = self.logs[name].size > 1 and name not in self.tilted
            bounds = [self.space.bounds(name, i if each else None) for i in self.order]
            values[name] = np.clip(values[name], *np.transpose(bounds))
        return self.template.with_parameters(values).pruned()

    @property
    def directions(self) -> np.ndarray:
        found = np.zeros((len(self.space.names), max(self.modes, 1), self._coordinates.size))
        for name, x in self.log_values.items():
            found[self.space.names.index(name)] = np.exp(x[:, :1]) * x[:, 1:]
        return found

    @cached_property
    def room(self) -> Room:
        bounds = []
        for name, x in self.logs.items():
            if name in self.tilted:
                bounds += [np.log(self.space.bounds(name)), [-_STEEPEST, _STEEPEST]]
            else:
                modes = range(x.size) if x.size == self.modes else [None]
                bounds += [np.log(self.space.bounds(name, mode)) for mode in modes]
        low, high = np.transpose(bounds) - self._coordinates
        return Room(low, high, np.ones(low.size, bool))

    def moved(self, step: np.ndarray) -> "PartPoint":
        return replace(self, logs=self._by_name(self._coordinates + step))

    @property
    def nonlinear_size(self) -> int:
        linear = (*SPECTRUM, "solvent_viscosity")
        return sum(x.size for name, x in self.logs.items() if name not in linear)

    @property
    def is_allowed(self) -> bool:
        short = self.space.policy.allows(self.form.size, self.nonlinear_size)
        return short and self.modes <= MAX_MODES

    @property
    def distilled(self) -> list[Part]:
        """Those of its parts that came from a closure."""
        return [x for x in self.space.parts.values() if x.letter and x.name in self.parts]

    @property
    def abrupt(self) -> int:
        return len(self.logs.keys() & _THRESHOLDS)

    def penalty(self, misfit: bool) -> float:
        policy, nonlinear = self.space.policy, self.nonlinear_size
        choices = 1 if self.form.classical else len(self.parts & PARTS.keys())
        total = policy.part_penalty * nonlinear + policy.family_penalty * choices
        total += policy.shape_penalty * len(self.distilled)
        total += policy.spectrum_penalty * (self.form.size - nonlinear)
        return total * (policy.misfit_discount if misfit else 1)
