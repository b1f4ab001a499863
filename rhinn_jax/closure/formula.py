"""Assemblies with distilled parts: making one, and putting several into one space."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from ..law import PARTS, Part
from ..law.parts import LETTERS, ROLES, why_incompatible
from ..selection.part_coordinates import PartPoint
from ..selection.part_space import PartSpace
from .dictionary import lettered, renamed

Logs = Mapping[str, np.ndarray]


def parts_of(point: PartPoint) -> list[Part]:
    return [part for part in point.space.parts.values() if part.name in point.parts]


def unlettered(part: Part) -> Part:
    """What a distilled part is, whichever letter it has."""
    return lettered(part, LETTERS[0]) if part.letter else part


def identity(point: PartPoint) -> Hashable:
    return frozenset(map(unlettered, parts_of(point)))


def rebuilt(point: PartPoint, parts: Sequence[Part], changed: Logs) -> PartPoint | None:
    """With those parts, and those logarithms in place of its own. `None` if that is no assembly."""
    if why_incompatible(parts) or len({*map(unlettered, parts)}) < len(parts):
        return None
    space = point.space.with_parts(parts, _typical([changed]))
    tilted = point.tilted - {name for name, x in changed.items() if x.size == 1}
    return PartPoint.of(space, frozenset(space.parts), {**point.logs, **changed}, tilted)


def _gathered(
    points: Sequence[PartPoint],
) -> tuple[dict[Part, Part], list[tuple[Logs, frozenset[str]]]]:
    """Each of the points' parts once, by what it is, with a letter of its own; and their logs."""
    parts: dict[Part, Part] = {}
    letters, found = iter(LETTERS), []
    for point in points:
        names = {}
        for part in parts_of(point):
            if (key := unlettered(part)) not in parts:
                parts[key] = lettered(part, next(letters)) if part.letter else part
            if letter := parts[key].letter:
                names |= {name: renamed(name, letter) for name in part.parameters}
        tilts = {names.get(name, name) for name in point.tilted}
        logs = {names.get(name, name): x for name, x in point.logs.items()}
        found.append((logs, frozenset(tilts)))
    return parts, found


def in_one_space(points: Sequence[PartPoint]) -> tuple[PartSpace, list[PartPoint]]:
    """The same laws on one template, so that one compiled program fits them all."""
    parts, values = _gathered(points)
    ordered = sorted({PARTS["solvent"], *parts.values()}, key=_place)
    space = points[0].space.with_parts(ordered, _typical(logs for logs, _ in reversed(values)))
    return space, [
        PartPoint.of(space, frozenset(parts[unlettered(x)].name for x in parts_of(point)), *own)
        for point, own in zip(points, values, strict=True)
    ]


def _place(part: Part) -> tuple[int, str]:
    """The order in which terms are printed: that of the shipped parts, and then of the letters."""
    return [*PARTS, part.origin].index(part.origin), part.letter or ""


def _typical(several: Iterable[Logs]) -> dict[str, float]:
    pairs = (pair for logs in several for pair in logs.items())
    return {name: float(np.exp(x[0])) for name, x in pairs if name[:-2] in ROLES}
