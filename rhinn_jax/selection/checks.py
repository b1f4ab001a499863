"""Whether a law could describe a passive material, in the tests that users will put it through.

A law that fails a check is never returned. One that needs a *caution* can be physical, but is more
often an artefact of extrapolation, so it is returned only if the data demand it.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..law import PARTS, AnyLaw, Assembly, Law
from ..rheometer import Response, harmonics
from ..rheometer.grid import solver_for
from .points import LawSpace
from .policy import Policy
from .trials import Trials

_MOTION = ("strain", "rate", "accel", "stress_rate")
_ROUNDING = 1e-6
_LOADS = np.array([1e-3, 0.03, 0.3, 0.6, 0.9])  # of the most that the law bears in steady flow


class Check(NamedTuple):
    name: str
    passed: bool


class Caution(enum.StrEnum):
    FALLING_FLOW_CURVE = (
        "The flow curve is not monotonic: the steady stress falls as the rate rises, so steady flow"
        " may band."
    )
    RUNAWAY = "The stress runs away in shear that is much longer or faster than the data's."
    REVERSAL = "When fast flow stops abruptly, the stress jumps to a larger one of the other sign."
    NO_SUDDEN_LOAD = "The law can be loaded gradually, but has no response to a step in stress."


class Inspection(NamedTuple):
    checks: tuple[Check, ...]
    cautions: tuple[Caution, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def inspect(space: LawSpace, law: AnyLaw, trajectory: np.ndarray, thorough: bool) -> Inspection:
    """Run the checks, cheapest first, and unless `thorough` only up to the first failure.

    Args:
        law: With the terms or parts of the space's template.
        trajectory: The law's on the data, which shows how far its states go.
    """
    checks, cautions = [], []
    for found in _findings(space, law, trajectory):
        if isinstance(found, Caution):
            cautions.append(found)
            continue
        checks.append(found._replace(passed=bool(found.passed)))
        if not (found.passed or thorough):
            break
    return Inspection(tuple(checks), tuple(cautions))


def _findings(space: LawSpace, law: AnyLaw, trajectory: np.ndarray) -> Iterator[Check | Caution]:
    trials, policy = space.trials, space.policy
    if isinstance(law, Law):
        yield from _of_the_equation(law, trials, trajectory, policy)
    flows = trials.flows.run(law)
    yield from _of_cessation(law, trials, flows, policy)
    steady = np.array([x.stress[trials.stop] for x in flows[: trials.rates.size]])
    in_reach = steady[trials.rates <= trials.reach]
    falls = in_reach < (1 - policy.slack) * np.fmax.accumulate(in_reach)
    yield from [Caution.FALLING_FLOW_CURVE] * bool(falls.any())
    if isinstance(law, Assembly) and all(part in PARTS.values() for part in law.active_parts):
        yield Check("Every part dissipates, by construction", True)
        return
    borne = in_reach[(falls.cumsum() == 0) & (trials.rates[: falls.size] <= space.scales.rate)]
    loads = _LOADS * np.fmin(np.fmax.reduce(borne, initial=np.nan), space.scales.stress)
    yield from _of_creep(space, law, loads)
    yield from _of_cycles(trials, law, policy)


def _of_the_equation(
    law: Law, trials: Trials, trajectory: np.ndarray, policy: Policy
) -> Iterator[Check]:
    states = trajectory[..., 1 : 1 + len(law.states)]
    extremes = (law.initial, states.min(axis=(0, 1)), states.max(axis=(0, 1)))
    boxes = [trials.box | dict(zip(law.states, x, strict=True)) for x in extremes]
    factor = np.min([np.min(law.stress_rate_factor(box, np)) for box in boxes])
    yield Check("The factor on σ̇ stays positive", bool(factor > policy.smallest_factor))
    push = law.right_sides(boxes[0] | dict.fromkeys(_MOTION, 0.0), np)[0]
    yield Check("Stress does not grow at rest", bool(np.all(push * trials.box["stress"] <= 0)))


def _of_cessation(
    law: AnyLaw, trials: Trials, flows: list[Response], policy: Policy
) -> Iterator[Check | Caution]:
    """Every flow is followed by a long rest. After a step strain that is a relaxation."""
    stress = np.array([x.stress for x in flows])
    ran = np.array([np.isfinite(x).all() for x in stress])
    yield Check(
        "Start-up, reversal and step strain can be integrated", bool(ran[trials.required].all())
    )
    flowing, resting = (
        np.abs(stress[ran, : trials.stop + 1]),
        np.abs(stress[ran, trials.stop + 1 :]),
    )
    peak, one_way = flowing.max(axis=1), trials.one_way[ran]
    # After a reversal, modes of both signs can cancel, and then relax to a larger sum.
    ceiling = np.where(
        one_way[:, None],
        np.minimum.accumulate(resting, axis=1),
        np.maximum(peak, resting[:, 0])[:, None],
    )
    grows = resting > ceiling + policy.neutral * flowing[:, -1:]
    resists = stress[ran, trials.stop][one_way] > -policy.neutral * peak[one_way]
    yield Check("Stress resists shear", bool(resists.all()))
    bounded = peak <= policy.surprise * trials.usual_stress[ran]
    yield Check("Start-up in the data's range gives stresses like the data's", bool(bounded.all()))
    yield Check("Stress does not grow after flow stops", not grows.any())
    healed = True
    for name, initial, unit in zip(law.states, law.initial, law.state_units, strict=True):
        away = np.abs(np.array([x.states[name] for x in flows])[ran] - initial)
        healed &= unit != "1" or np.all(away[:, -1] <= policy.healed * away.max(axis=1) + _ROUNDING)
    yield Check("Any structure heals at rest", bool(healed))
    yield from [Caution.RUNAWAY] * (not ran.all())
    overshoots = resting[:, 0] > (1 + policy.neutral) * flowing[:, -1]
    yield from [Caution.REVERSAL] * bool((overshoots & one_way).any())


def _of_creep(space: LawSpace, law: AnyLaw, loads: np.ndarray) -> Iterator[Check | Caution]:
    """Under a load the strain only grows, and without it some comes back, but never more."""

    def creeps(sudden: bool) -> bool:
        grid, unloading = space.trials.creep(sudden, loads.size)
        responses = solver_for(law, grid.scaled(loads)).run(law)
        strain = np.array([x.strain for x in responses])
        loaded, recovering = strain[:, :unloading], strain[:, unloading:]
        slack = space.policy.slack * loaded[:, -1:]
        onwards = loaded >= np.maximum.accumulate(np.maximum(loaded, 0), axis=1) - slack
        back = (recovering >= -slack) & (recovering <= loaded[:, -1:] + slack)
        return bool(onwards.all() and back.all())

    sudden = creeps(sudden=True)
    yield Check("It creeps under a load, and recovers", sudden or creeps(sudden=False))
    yield from [Caution.NO_SUDDEN_LOAD] * (not sudden)


def _of_cycles(trials: Trials, law: AnyLaw, policy: Policy) -> Iterator[Check]:
    solution = trials.cycles.solve(law)
    stable = solution.converged.all() and trials.cycles.growth(solution).max() < 1 + policy.neutral
    yield Check("Steady cycles exist and are stable", stable)
    cycles = trials.cycles.responses(law, solution)
    strain, stress = np.array([x.strain for x in cycles]), np.array([x.stress for x in cycles])
    work = (stress + np.roll(stress, 1, axis=1)) * (strain - np.roll(strain, 1, axis=1))
    yield Check(
        "No cycle yields net work",
        not np.any(work.sum(axis=1) < -_ROUNDING * np.abs(work).sum(axis=1)),
    )
    linear = [
        harmonics(x, np.pi / x.time[x.time.size // 2], highest=1).moduli[0]
        for x in cycles[: trials.linear]
    ]
    yield Check(
        "The linear storage modulus is not negative",
        not np.any(np.real(linear) < -policy.neutral * np.abs(linear)),
    )
