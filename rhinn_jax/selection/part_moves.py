"""The neighbours of an assembly: a part added, dropped or swapped, or a change to its modes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..law.assembly import mode_parameters
from ..law.parts import why_incompatible
from .least_squares import FitResult, covariance
from .part_coordinates import PartPoint
from .part_space import SPECTRUM

YIELDING = frozenset({"yielding", "power-law yielding"})
YIELD_STRAINS = ("yield_strain", "slip_strain", "broken_yield_strain")
_DECADE = np.log(10)
_WEAKER = np.log(5)  # a new mode starts so much weaker than its neighbour
_ALIKE = np.log(2)
_TRIED_DROPS = 2
# A new structure also starts as one that wears away over a whole test, not within a cycle.
_SLOWER = {"recovery_time": 100.0, "breakdown_strain": 40.0, "breaking_time": 2.5}
# What a part becomes in a limit. It can stand in for that, so dropping it alone would not tell.
_SIMPLER = {
    "power law": "solvent",
    "Carreau": "solvent",
    "Cross": "solvent",
    "rate thinning": "plasticity",
    "viscous slip": "plasticity",
    "slip": "plasticity",
    "structural plasticity": "plasticity",
    "structural viscosity": "solvent",
    "structural yield stress": "yield stress",
}


def with_parts(point: PartPoint, parts: Iterable[str]) -> PartPoint | None:
    """The same values for these parts, less any that lack what they need. `None` if none do."""
    space, names = point.space, set(parts)
    for _ in names.copy():
        kept = [space.parts[name] for name in names]
        acts, has = any("broken" in part.names() for part in kept), {x.origin for x in kept}
        names = {
            part.name
            for part in kept
            if (not part.needs or has & set(part.needs)) and (acts or not part.fills(["healing"]))
        }
    if why_incompatible(space.parts[name] for name in sorted(names)):
        return None
    logs = dict(point.logs)
    if names & YIELDING and not point.parts & YIELDING and "relaxation_time" in logs:
        # The time now sets the flow beyond yield, and a solid's would allow none.
        logs["relaxation_time"] = np.minimum(logs["relaxation_time"], -np.log(space.scales.omega))
    return PartPoint.of(space, frozenset(names), logs, point.tilted)


def _as_solvent(point: PartPoint, part: str) -> PartPoint:
    """With a solvent's viscosity that is the power law's at the highest rate, if that is to go."""
    if part != "power law" or "solvent" in point.parts:
        return point
    slope = np.exp(point.logs["n"]) - 1
    viscosity = point.logs["consistency"] + slope * np.log(point.space.scales.rate)
    return replace(point, logs={**point.logs, "solvent_viscosity": viscosity})


def combined(centre: PartPoint, first: PartPoint, second: PartPoint) -> PartPoint | None:
    """Two moves from `centre` at once, if at most one of them changed the modes."""
    if second.modes != centre.modes:
        first, second = second, first
    if second.modes != centre.modes:
        return None
    shapes = {name: x.size for name, x in centre.logs.items()}
    new = {name: x for name, x in second.logs.items() if shapes.get(name) != x.size}
    if first.modes != second.modes:  # a value for each mode cannot be carried over
        new = {name: x for name, x in new.items() if x.size == 1 or name in second.tilted}
    tilted = first.tilted.difference(new) | second.tilted.intersection(new)
    parts = first.parts - (centre.parts - second.parts) | second.parts - centre.parts
    return with_parts(replace(first, logs={**first.logs, **new}, tilted=tilted), parts)


def part_moves(point: PartPoint, offered: Sequence[str]) -> Iterator[PartPoint | None]:
    """Each offered part dropped if the point has it, and otherwise added with what it needs."""
    parts = point.space.parts
    for name in offered:
        if name in point.parts:
            yield with_parts(point, point.parts - {name})
            if _SIMPLER.get(name) in offered:
                yield with_parts(_as_solvent(point, name), point.parts - {name} | {_SIMPLER[name]})
            continue
        added, has = [parts[name]], {parts[x].origin for x in point.parts}
        while (needs := added[-1].needs) and has.isdisjoint(needs) and needs[0] in parts:
            added.append(parts[needs[0]])
        groups = {part.group or part.origin for part in added}
        kept = {x for x in point.parts if (parts[x].group or parts[x].origin) not in groups}
        yield (grown := with_parts(point, kept | {part.name for part in added}))
        if grown and "recovery_time" in grown.logs.keys() - point.logs.keys():
            slower = {x: grown.logs[x] + np.log(k) for x, k in _SLOWER.items() if x in grown.logs}
            yield PartPoint.of(point.space, grown.parts, {**grown.logs, **slower}, grown.tilted)


def dependence_moves(point: PartPoint) -> Iterator[PartPoint]:
    """Each parameter of the modes shared, tilted, or given a value for each, if it is not yet."""
    parts = [part for part in point.space.parts.values() if part.name in point.parts]
    for name in mode_parameters(parts) if point.modes > 1 else ():
        if name in SPECTRUM:
            continue
        each, others = point.log_values[name][:, 0], point.tilted - {name}
        options = [(each.mean(keepdims=True), others), (each.copy(), others)]
        if "relaxation_time" in point.logs and point.modes > 2:
            since = point.logs["relaxation_time"] + np.log(point.space.scales.omega)
            line = np.linalg.lstsq(np.c_[np.ones_like(since), since], each)[0]
            options.append((line, others | {name}))
        for logs, tilted in options:
            yield PartPoint.of(point.space, point.parts, {**point.logs, name: logs}, tilted)


def mode_moves(fit: FitResult, offered: Sequence[str]) -> Iterator[PartPoint]:
    """A weak mode dropped, the fastest made a solvent, one added, or the strongest split."""
    point = fit.point
    assert isinstance(point, PartPoint)
    # The modes differ in their time or, if they never relax at rest, in their yield strain.
    key = next((x for x in ("relaxation_time", *YIELD_STRAINS) if x in point.logs), None)
    if key is None:
        return
    own = {*SPECTRUM, key, *point.form.separate} & point.logs.keys()
    logs = {name: point.log_values[name][:, 0] for name in own}

    def changed(values: dict[str, np.ndarray]) -> PartPoint:
        return PartPoint.of(point.space, point.parts, {**point.logs, **values}, point.tilted)

    if point.modes > 1:
        slopes = point.log_values["modulus"][:, 1:]
        doubt = np.sum(slopes @ covariance(fit.gram) * slopes, axis=1)
        for mode in np.argsort(-doubt)[:_TRIED_DROPS]:
            gaps, moduli = np.abs(logs[key] - logs[key][mode]), logs["modulus"].copy()
            gaps[mode] = np.inf
            if gaps.min() < _ALIKE:  # its twin takes over its modulus
                moduli[gaps.argmin()] = np.logaddexp(moduli[gaps.argmin()], moduli[mode])
            yield changed(
                {name: np.delete(x, mode) for name, x in (logs | {"modulus": moduli}).items()}
            )
    order = np.argsort(logs[key])
    if point.modes > 1 and key == "relaxation_time" and "solvent" in offered:
        fastest, known = order[0], point.logs.get("solvent_viscosity", np.full(1, -np.inf))
        values = {name: np.delete(x, fastest) for name, x in logs.items()}
        values["solvent_viscosity"] = np.logaddexp(
            known, logs["modulus"][fastest] + logs[key][fastest]
        )
        yield PartPoint.of(
            point.space, point.parts | {"solvent"}, {**point.logs, **values}, point.tilted
        )
    places = logs[key][order]
    # A slower mode of the same modulus would swamp the viscosity.
    additions = [
        (order[0], places[0] - _DECADE, _WEAKER),
        (order[-1], places[-1] + _DECADE, 2 * _WEAKER),
    ]
    if point.modes > 1:
        gap = int(np.argmax(np.diff(places)))
        additions.append((order[gap + 1], places[gap : gap + 2].mean(), _WEAKER))
    for mode, place, weaker in additions:
        new = {name: x[mode] for name, x in logs.items()}
        new |= {key: place, "modulus": new["modulus"] - weaker}
        yield changed({name: np.append(x, new[name]) for name, x in logs.items()})
    strain = next((x for x in YIELD_STRAINS if x in point.logs), None)
    if strain and strain not in point.tilted:  # into a part that yields sooner, and the rest
        logs[strain], mode = point.log_values[strain][:, 0], np.argmax(logs["modulus"])
        values = {name: np.append(x, x[mode]) for name, x in logs.items()}
        values["modulus"][[mode, -1]] += np.log([0.7, 0.3])
        values[strain][[mode, -1]] += np.log([1.3, 0.2])
        yield changed(values)
