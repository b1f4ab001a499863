"""Whether the data leave room for a law that predicts differently, and what to measure next."""

from collections.abc import Sequence
from itertools import islice, takewhile

import numpy as np

from ..data import FlowCurve, Moduli
from ..law import Law
from ..rheometer import Grid, Protocol, protocols, solve
from ..rheometer.grid import solver_for
from .choice import Choice
from .least_squares import covariance
from .policy import Policy
from .result import Cycle, Verdict
from .scales import Scales

_MAX_RIVALS = 6
_LARGEST_AMPLITUDE = 30.0  # that is worth asking of an instrument
_POINTS = 64  # in an imagined test


def plausible(chosen: Choice, others: Sequence[Choice]) -> list[Choice]:
    """The physical laws, from any of the searches, that score nearly as well as the chosen."""
    search, policy = chosen.search, chosen.policy
    bar = chosen.fit.score
    bar += policy.plausible_with_misfit if chosen.errors.misfit else policy.plausible
    near = filter(search.passes, takewhile(lambda fit: fit.score < bar, search.ranked()))
    found = [Choice(search, chosen.objective, fit) for fit in islice(near, 2 * _MAX_RIVALS)]
    found += [x for x in (other.under(chosen.errors) for other in others) if x.fit.score < bar]
    distinct = {_identity(chosen): chosen}
    for rival in sorted(found, key=lambda rival: rival.fit.score):
        distinct.setdefault(_identity(rival), rival)
    return [*distinct.values()][1 : 1 + _MAX_RIVALS]


def _identity(choice: Choice) -> object:
    """What two forms of one law have in common."""
    law = choice.law
    return (law.equations, law.terms) if isinstance(law, Law) else choice.fit.point.form


def _reach(scales: Scales, policy: Policy) -> list[Protocol]:
    """Tests that span the conditions under which a law is to be trusted."""
    strain, factor = policy.strain_reach, policy.frequency_reach
    omegas = (scales.slowest / factor, scales.omega, scales.fastest * factor)
    cycles = [(strain * share, omega) for omega in omegas for share in (0.01, 0.1, 1)]
    rates = (scales.slowest / 15, scales.slowest / 2, scales.fastest)
    return [
        *(protocols.oscillation(*cycle, points=_POINTS) for cycle in cycles),
        *(protocols.startup(rate, strain / rate, points=_POINTS) for rate in rates),
    ]


def _differences(chosen: Choice, rivals: Sequence[Choice], tests: list[Protocol]) -> np.ndarray:
    """By how much each test could differ: first within the intervals, then under each rival.

    A difference is relative and absolute, up to 1, which also stands for a failure.
    """
    law, fit = chosen.template, chosen.fit
    solver = solver_for(law, grid := Grid.of(tests, law, resolution=0.5))
    solution = solver.solve(law, fit.point.directions)
    stress = np.array([x.stress for x in solver.responses(law, solution)])
    nodes = solution.sensitivity[:, :, 0].reshape(-1, fit.point.form.size)
    slopes = np.array([placement.at_samples(nodes) for placement in grid.placements])
    changes = [2 * np.sqrt(np.abs(np.sum(slopes @ covariance(fit.gram) * slopes, axis=-1)))]
    changes += [[x.stress for x in solve(rival.template, grid)] - stress for rival in rivals]
    return np.fmin(np.abs(changes).sum(axis=-1) / np.abs(stress).sum(axis=-1), 1.0)


def judge(chosen: Choice, rivals: Sequence[Choice]) -> tuple[Verdict, list[float]]:
    """The verdict, and how far each rival's predictions are from the chosen law's."""
    scales, misfit, policy = chosen.objective.space.scales, chosen.misfit, chosen.policy
    spread, *apart = _differences(chosen, rivals, _reach(scales, policy)).mean(axis=1).tolist()
    reasons = coverage_gaps(chosen)
    if max(apart, default=0) > policy.different:
        reasons.append(
            f"Other laws fit about as well, yet differ by up to {max(apart):.0%} on tests that"
            " were not run."
        )
    if spread > policy.different:
        reasons.append(f"The coefficients are loose enough to move predictions by {spread:.0%}.")
    if misfit > policy.tolerable_misfit:
        reasons.append(f"The law leaves a misfit of {misfit:.1%} that is not noise.")
    elif (misfit or chosen.is_patchwork) and (chosen.left_out or 1.0) > policy.different:
        reasons.append("The law looks like an approximation, which left-out data do not bear out.")
    following = _next_experiments(chosen, rivals) if reasons else ()
    return Verdict(tuple(reasons), following), apart


def coverage_gaps(choice: Choice) -> list[str]:
    """Doubts that no fit can settle, because the data never go there."""
    scales, policy, tests = (
        choice.objective.space.scales,
        choice.policy,
        choice.objective.data.experiments,
    )
    if all(isinstance(x, FlowCurve) for x in tests):
        return [
            "Flow curves show only steady states, so elasticity and thixotropy would go unseen:"
            " the law says nothing of start-up, oscillation or creep."
        ]
    if all(isinstance(x, Moduli) and not x.sweeps_amplitude for x in tests):
        return [
            "Frequency sweeps show only the linear response, so thinning or yielding would go"
            f" unseen, as would times outside {1 / scales.fastest:.2g} to"
            f" {1 / scales.slowest:.2g} s."
        ]
    gaps = []
    if scales.strain < policy.strain_reach / 2:
        gaps.append(
            f"The strain never exceeds {scales.strain:.2g}, so yielding or thinning at larger"
            " strains would go unseen."
        )
    if scales.fastest < policy.one_frequency * scales.slowest:
        gaps.append(
            f"All data are at one frequency ({scales.omega:.3g} rad/s), where γ̈ = −ω²γ, so"
            " laws that differ at every other frequency fit alike."
        )
    return gaps


def _next_experiments(chosen: Choice, rivals: Sequence[Choice]) -> tuple[Cycle, ...]:
    """The oscillations on which the plausible laws differ most, among those not yet measured."""
    scales, policy = chosen.objective.space.scales, chosen.policy
    moving = filter(Scales.strain_of, chosen.objective.data.experiments)
    each = [Scales.of([x]) for x in moving] or [scales]
    done = np.array([(s.strain, s.omega) for s in each])
    largest = max(policy.strain_reach, min(scales.strain, _LARGEST_AMPLITUDE))
    amplitudes = np.geomspace(min(done[:, 0].min(), 0.03), largest, 12)

    def most_telling(omegas: Sequence[float]) -> tuple[Cycle, float]:
        tests = [Cycle(float(f"{a:.2g}"), omega) for omega in omegas for a in amplitudes]
        cycles = [protocols.oscillation(*test, points=_POINTS) for test in tests]
        apart = _differences(chosen, rivals, cycles).mean(axis=0)
        # Laws can agree for want of data, and repeating a test settles little.
        novelty = np.linalg.norm(np.log(np.array(tests)[:, None] / done), axis=2).min(axis=1)
        best = int(np.argmax((apart + policy.different) * np.minimum(novelty, 3.0)))
        return tests[best], float(apart[best])

    several = scales.fastest > policy.one_frequency * scales.slowest
    known, worth = most_telling([scales.slowest, scales.fastest] if several else [scales.omega])
    factor = policy.frequency_reach
    new, _ = most_telling([scales.slowest / factor, scales.fastest * factor])
    unseen = worth > policy.different or scales.strain < policy.strain_reach / 2
    return (known, new) if unseen else (new,)
