"""Where a search over parts starts, and what it may change."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import FlowCurve, LabTest, Moduli
from ..law import PARTS
from ..law.assemblies import INELASTIC, MAXWELL, NAMED, NamedAssembly
from .part_coordinates import PartPoint
from .part_moves import YIELD_STRAINS, YIELDING
from .part_space import SPECTRUM, PartSpace

Logs = dict[str, np.ndarray]

_MOST_FIRST_MODES = 5  # where no frequency sweep shows the spectrum
_TILT = 0.3  # the power of its time that a mode's slip strain starts as
_VISCOUS = ("solvent", "power law", "Carreau", "Cross", "yield stress")
# Soft solids, pastes and thixotropic liquids are far from every classical model, so these are
# starts too. The number is that of the modes, if they do not relax at rest.
_FURTHER_STARTS = {
    ("Maxwell", "plasticity", "power law"): 0,
    ("Maxwell", "viscous slip", "solvent"): 0,
    ("plasticity", "power law"): 2,
    ("slip", "power law"): 3,
    ("plasticity", "power law", "power-law breakdown", "transient network"): 2,
    ("plasticity", "release", "contacts", "power-law breakdown", "transient network"): 1,
    ("Maxwell", "solvent", "breakdown", "structural relaxation"): 0,
    ("plasticity", "solvent", "power-law breakdown", "three structures", "structural viscosity"): 2,
}


class Menu(NamedTuple):
    """What a search may change."""

    models: Sequence[NamedAssembly]  # that it starts from
    parts: Sequence[str]  # that it may add and drop
    modes: int | None = None  # their number, if that is fixed
    dependence: bool = True  # whether a parameter may come to differ between the modes


EVERYTHING = Menu(NAMED, tuple(PARTS))
LINEAR = Menu([MAXWELL], MAXWELL.optional)


def menu_for(tests: Sequence[LabTest]) -> Menu:
    """Only what the tests can show: a viscosity from flow curves, a spectrum from frequencies."""
    if all(isinstance(x, FlowCurve) and not x.needs_tensor for x in tests):
        return Menu(INELASTIC, _VISCOUS)
    if len(frequency_sweeps(tests)) == len(tests):
        return LINEAR
    return EVERYTHING


def frequency_sweeps(tests: Iterable[LabTest]) -> list[Moduli]:
    return [x for x in tests if isinstance(x, Moduli) and not x.sweeps_amplitude]


def starts(
    space: PartSpace, tests: Sequence[LabTest], menu: Menu, spectrum: PartPoint | None
) -> Iterator[PartPoint]:
    """Each model of the menu, with a solvent if it may have one, on the modes of `spectrum`."""
    logs = _first_modes(space, tests, spectrum, menu.modes)
    sets = [({*x.parts, *{"solvent"} & {*x.optional} & {*menu.parts}}, 2) for x in menu.models]
    sets += [({*parts}, n) for parts, n in _FURTHER_STARTS.items() if {*parts} <= {*menu.parts}]
    for names, count in sets:
        parts = frozenset(names)
        point = _suited(PartPoint.of(space, parts, logs), menu.modes, count)
        while point.modes > 1 and not (point.is_allowed or menu.modes):
            several = (
                (k, x) for k, x in point.logs.items() if x.size > 1 and k not in point.tilted
            )
            fewer = {name: _resampled(x, point.modes - 1) for name, x in several}
            point = PartPoint.of(space, parts, {**point.logs, **fewer}, point.tilted)
        yield point


def _suited(point: PartPoint, modes: int | None, usual: int) -> PartPoint:
    """Modes that do not relax at rest, or only beyond yield, are not those of a linear spectrum."""
    space, logs = point.space, dict(point.logs)
    if point.modes and "relaxation_time" not in logs:  # a stiff and brittle mode, and a soft one
        ends = {name: logs[name] + np.log([0.1, 3.0]) for name in YIELD_STRAINS if name in logs}
        ends["modulus"] = np.logaddexp.reduce(logs["modulus"]) - np.array([0.0, 4.0])
        count = modes or usual
        logs = {name: _resampled(x, count) for name, x in ends.items()} if count > 1 else {}
    elif "slip_strain" in logs and point.modes > 1 and not modes:  # the faster slip sooner
        strongest = np.argmax(logs["modulus"])
        for name, shares in (("modulus", [0.7, 0.3]), ("relaxation_time", [3.0, 0.2])):
            logs[name] = np.r_[
                np.delete(logs[name], strongest), logs[name][strongest] + np.log(shares)
            ]
        slowest = logs["relaxation_time"].max() + np.log(space.scales.omega)
        logs["slip_strain"] = np.r_[logs["slip_strain"] - 1 - _TILT * slowest, _TILT]
        return PartPoint.of(space, point.parts, logs, frozenset({"slip_strain"}))
    elif point.parts & YIELDING and not modes:  # one solid, of the slow modes' modulus
        moduli, times = (logs.pop(name) for name in SPECTRUM)
        slow = times >= min(times.max(), -np.log(space.scales.omega))
        logs["modulus"] = np.logaddexp.reduce(moduli[slow], keepdims=True)
    return PartPoint.of(space, point.parts, logs)


def _first_modes(
    space: PartSpace, tests: Sequence[LabTest], spectrum: PartPoint | None, modes: int | None
) -> Logs:
    """Those of the spectrum, or else about one for each decade of time that the data span."""
    if spectrum and (modes in (None, spectrum.modes) or min(modes or 0, spectrum.modes) > 1):
        ordered = {name: spectrum.logs[name][spectrum.order] for name in SPECTRUM}
        resampled = {name: _resampled(x, modes or x.size) for name, x in ordered.items()}
        return {**spectrum.logs, **resampled}
    scales, sweeps = space.scales, frequency_sweeps(tests)
    span = math.log(scales.fastest / scales.slowest)
    decades = span / math.log(10)
    fewest = 1 + (span > math.log(space.policy.one_frequency))
    usual = min(max(round(decades), fewest), _MOST_FIRST_MODES)
    usual = math.ceil(decades) + 1 if sweeps else usual
    count = modes or usual
    times = _resampled(max(span, count - 1) * np.array([-0.5, 0.5]), count) - np.log(scales.omega)
    moduli = np.log(scales.modulus / count) - 0.3 * (times - times[0])
    if sweeps:  # a mode's modulus is about G″ at its own frequency
        omega = np.concatenate([x.omega for x in sweeps])
        loss = np.concatenate([np.nan_to_num(x.measured.get("loss", x.magnitude)) for x in sweeps])
        if (rows := np.argsort(omega)[loss[np.argsort(omega)] > 0]).size:
            moduli = np.interp(-times, np.log(omega[rows]), np.log(loss[rows]))
    return {"modulus": moduli, "relaxation_time": times}


def _resampled(logs: np.ndarray, count: int) -> np.ndarray:
    places = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    return np.interp(places, np.linspace(0, 1, logs.size), logs)
