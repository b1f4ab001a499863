"""Planning for tests at several temperatures, or several values of another condition."""

from collections.abc import Sequence

import numpy as np

from ..data import LabTest
from ..data.lab_test import ramp_in
from ..data.levels import TEMPERATURE, Level, isotherms_of, levels_of, value_of, why_not_isothermal
from ..errors import InputError, NoLawFound
from ..selection import Policy
from .planning import Plan, listed, plan


def plan_by_level(
    experiments: Sequence[LabTest], condition: str, hold_out: bool, policy: Policy
) -> tuple[Plan, list[Level]]:
    """`plan`, in which only tests at one level can repeat or contradict each other.

    Returns:
        The plan, and the tests to train on at each level. There are none if all are at one.
    """
    tests = as_isotherms([*dict.fromkeys(experiments)])
    usable: list[LabTest] = []
    left_out: dict[str, list[LabTest]] = {}
    for x in tests:
        if change := why_not_isothermal(x):
            left_out.setdefault(f"{change}, and must be held", []).append(x)
        elif value_of(x, condition) is None:
            left_out.setdefault(f"its {condition} is not known", []).append(x)
        else:
            usable.append(x)
    if condition != TEMPERATURE:
        _require_one_temperature(usable, condition)
    if not _differ(levels := levels_of(usable, condition), condition):
        return plan(tests, hold_out, policy), []

    notes = [f"Left out {listed(group)}: {reason}." for reason, group in left_out.items()]
    plans: dict[float, Plan] = {}
    for value, group in levels:
        try:
            plans[value] = plan(group, hold_out, policy)
        except (InputError, NoLawFound) as fault:
            notes.append(f"Left out all at a {condition} of {value:.4g}. {fault}")
    if not plans:
        raise NoLawFound(" ".join(notes))
    whole = Plan([], [], notes, [], [])
    for each in plans.values():
        for merged, part in zip(whole, each, strict=True):
            merged.extend(part)  # pyright: ignore[reportArgumentType]
    levels = [Level(value, x.training) for value, x in plans.items()]
    return whole, levels if _differ(levels, condition) else []


def as_isotherms(tests: Sequence[LabTest]) -> list[LabTest]:
    return [part for x in tests for part in isotherms_of(x)]


def _differ(levels: Sequence[Level], condition: str) -> bool:
    if condition != TEMPERATURE:
        return len(levels) > 1
    return bool(levels and ramp_in(np.array([levels[0].value, levels[-1].value])))


def _require_one_temperature(usable: Sequence[LabTest], condition: str) -> None:
    if not usable:
        raise InputError(
            f"No test at one temperature states its {condition!r:.60}. Give each test"
            f" at={{{condition!r:.60}: VALUE}}."
        )
    if _differ(levels_of(usable, TEMPERATURE), TEMPERATURE):
        raise InputError(
            f"The tests differ in temperature, and a law depends on one condition. To fit"
            f" {condition!r:.60}, give the tests at one temperature."
        )
