"""Tests by the temperature, or other condition, at which they were run."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .experiment import Experiment
from .lab_test import LabTest, ramp_in
from .steady_tests import SteadyTest

TEMPERATURE = "temperature"
ABSOLUTE_ZERO = -273.15  # °C
NEW_TEMPERATURE = 1.0  # K; a smaller step is a thermostat's or a sensor's


class Level(NamedTuple):
    """The tests at one value of a condition, such as an isotherm."""

    value: float
    tests: list[LabTest]


def value_of(test: LabTest, name: str) -> float | None:
    """The condition at which the test was held, if that is known."""
    return test.held_temperature if name == TEMPERATURE else test.at.get(name)


def levels_of(tests: Sequence[LabTest], name: str) -> list[Level]:
    """The tests that state the condition, from its lowest value to its highest."""
    known = {x: value for x in tests if (value := value_of(x, name)) is not None}
    values, step = sorted(known.values()), NEW_TEMPERATURE * (name == TEMPERATURE)
    firsts = values[:1]
    for last, value in pairwise(values):
        if value - last > step or value - firsts[-1] > 2 * step:
            firsts.append(value)
    places = {x: np.searchsorted(firsts, value, "right") - 1 for x, value in known.items()}
    groups = ([x for x in known if places[x] == index] for index in range(len(firsts)))
    return [Level(float(np.median([known[x] for x in group])), group) for group in groups]


def isothermal_rows(test: SteadyTest) -> list[np.ndarray]:
    """Its rows, in groups of one temperature. Where that creeps on, each value is a group."""
    if test.temperature is None or not test.temperature_ramp:
        return [np.arange(test.swept.size)]
    values = test.temperature
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]

    def cut(rows: np.ndarray, step: float) -> list[np.ndarray]:
        return np.split(rows, 1 + np.flatnonzero(np.diff(values[rows]) > step))

    runs = cut(order, NEW_TEMPERATURE)
    groups = [x for run in runs for x in (cut(run, 0) if ramp_in(values[run]) else [run])]
    return [np.sort(x) for x in (*groups, np.flatnonzero(np.isnan(values))) if x.size]


def isotherms_of(test: LabTest) -> list[LabTest]:
    """The sweeps that a steady test holds, each at one temperature, or else the test itself."""
    if not (isinstance(test, SteadyTest) and test.temperature_ramp):
        return [test]
    parts = [test.replace(rows) for rows in isothermal_rows(test)]
    if sum(x.swept.size for x in parts if x.is_swept) < test.swept.size / 2:
        return [test]
    return [
        x if (held := x.held_temperature) is None else x.replace(name=f"{x.name} at {held:.4g} °C")
        for x in parts
    ]


def why_not_isothermal(test: LabTest) -> str | None:
    """How its temperature changes, in it or since the records that it continues."""
    held, record = [], test
    while record is not None:
        if ramp := record.temperature_ramp:
            whose = "its temperature" if record is test else f"the temperature of {record.name!r}"
            return f"{whose} runs from {ramp[0]:.4g} to {ramp[1]:.4g} °C"
        held.append(record.held_temperature)
        record = record.previous if isinstance(record, Experiment) else None
    if ramp := ramp_in(np.array(held, float)):
        return f"its history runs from {ramp[0]:.4g} to {ramp[1]:.4g} °C"
    return None


def rescaled(
    tests: Sequence[LabTest], factors: Callable[[LabTest], tuple[float, float]]
) -> list[LabTest]:
    """The tests, each with its `factors` on time and stress, or those of what it continues."""
    done: dict[LabTest, LabTest] = {}
    used: dict[LabTest, tuple[float, float]] = {}
    for test in tests:
        line = [test]
        while isinstance(line[-1], Experiment) and (x := line[-1].previous) and x not in done:
            line.append(x)
        for x in reversed(line):
            earlier = isinstance(x, Experiment) and x.previous
            history: dict[str, Any] = {"previous": done[earlier]} if earlier else {}
            used[x] = used[earlier] if earlier else factors(x)
            same = np.allclose(used[x], 1, rtol=1e-12, atol=0)
            done[x] = done.get(x) or (x if same else x.rescaled(*used[x], **history))
    return [done[x] for x in tests]
