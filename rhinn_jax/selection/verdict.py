"""Whether the data leave room for a law that predicts differently, and what to measure next."""

from collections.abc import Sequence
from itertools import islice, takewhile

import numpy as np

from .choice import Choice, is_patchwork
from .fitting import Problem, covariance
from .probes import FREQUENCY_REACH, STRAIN_REACH, Cycle, Probes, Startup
from .result import Verdict
from .scales import Scales

DIFFERENT = 0.03  # mean relative difference in predicted stress that counts as another law
_PLAUSIBLE = 10.0  # in score, or odds of 150 to 1
_PLAUSIBLE_WITH_MISFIT = 25.0
_MAX_RIVALS = 8
_ONE_FREQUENCY = 1.5  # ratio of fastest to slowest


def plausible(chosen: Choice, others: Sequence[Choice]) -> list[Choice]:
    """The physical laws, from any of the searches, that score nearly as well as the chosen."""
    search = chosen.search
    bar = chosen.fit.score + (_PLAUSIBLE_WITH_MISFIT if chosen.errors.misfit else _PLAUSIBLE)
    near = filter(search.is_physical, takewhile(lambda fit: fit.score < bar, search.ranked()))
    found = [Choice(search, chosen.problem, fit) for fit in islice(near, 3 * _MAX_RIVALS)]
    found += [x for x in (other.under(chosen.errors) for other in others) if x.fit.score < bar]
    distinct = {(chosen.law.equations, chosen.law.terms): chosen}
    for rival in sorted(found, key=lambda rival: rival.fit.score):
        distinct.setdefault((rival.law.equations, rival.law.terms), rival)
    return [*distinct.values()][1 : 1 + _MAX_RIVALS]


def _reach(scales: Scales) -> list[Cycle | Startup]:
    """Tests that span the conditions under which a law is to be trusted."""
    omegas = (scales.slowest / FREQUENCY_REACH, scales.omega, scales.fastest * FREQUENCY_REACH)
    cycles = [Cycle(STRAIN_REACH * share, omega) for omega in omegas for share in (0.01, 0.1, 1)]
    return [*cycles, *map(Startup, (scales.slowest / 15, scales.slowest / 2, scales.fastest))]


def _differences(
    chosen: Choice, rivals: Sequence[Choice], tests: Sequence[Cycle | Startup]
) -> np.ndarray:
    """By how much each test could differ: first within the intervals, then under each rival."""
    probes = Probes(chosen.problem, tests)
    own = probes.run(chosen.fit.theta, chosen.problem.space.directions(chosen.fit.point))
    if own is None:
        return np.ones((1 + len(rivals), len(tests)))
    variance = np.sum(own.sensitivity @ covariance(chosen.fit.gram) * own.sensitivity, axis=-1)
    changes = [2 * np.sqrt(np.abs(variance))]
    for rival in rivals:
        same = rival.problem.space is chosen.problem.space
        theirs = (probes if same else Probes(rival.problem, tests)).run(rival.fit.theta)
        changes.append(theirs.stress - own.stress if theirs else own.stress)
    return np.array([probes.difference(change, own.stress) for change in changes])


def judge(chosen: Choice, rivals: Sequence[Choice]) -> tuple[Verdict, list[float]]:
    """The verdict, and how far each rival's predictions are from the chosen law's."""
    scales, misfit = chosen.problem.space.scales, chosen.misfit
    spread, *apart = _differences(chosen, rivals, _reach(scales)).mean(axis=1).tolist()
    reasons = coverage_gaps(scales)
    if max(apart, default=0) > DIFFERENT:
        reasons.append(
            f"Other laws fit about as well, yet differ by up to {max(apart):.0%} on tests that"
            " were not run."
        )
    if spread > DIFFERENT:
        reasons.append(f"The coefficients are loose enough to move predictions by {spread:.0%}.")
    if misfit > DIFFERENT / 2:
        reasons.append(f"The law leaves a misfit of {misfit:.1%} that is not noise.")
    elif (misfit or is_patchwork(chosen.fit)) and (chosen.left_out or 1.0) > DIFFERENT:
        reasons.append("The law looks like an approximation, which left-out data do not bear out.")
    following = _next_experiments(chosen, rivals) if reasons else ()
    return Verdict(tuple(reasons), following), apart


def coverage_gaps(scales: Scales) -> list[str]:
    """Doubts that no fit can settle, because the data never go there."""
    gaps = []
    if scales.strain < STRAIN_REACH / 2:
        gaps.append(
            f"The strain never exceeds {scales.strain:.2g}, so yielding or thinning at larger"
            " strains would go unseen."
        )
    if scales.fastest < _ONE_FREQUENCY * scales.slowest:
        gaps.append(
            f"All data are at one frequency ({scales.omega:.3g} rad/s), where γ̈ = −ω²γ, so"
            " laws that differ at every other frequency fit alike."
        )
    return gaps


def _next_experiments(chosen: Choice, rivals: Sequence[Choice]) -> tuple[Cycle, ...]:
    """The oscillations on which the plausible laws differ most, among those not yet measured."""
    scales = chosen.problem.space.scales
    done = _measured(chosen.problem)
    amplitudes = np.geomspace(min(done[:, 0].min(), 0.03), max(STRAIN_REACH, scales.strain), 12)

    def most_telling(omegas: Sequence[float]) -> tuple[Cycle, float]:
        tests = [Cycle(float(f"{a:.2g}"), omega) for omega in omegas for a in amplitudes]
        apart = _differences(chosen, rivals, tests).mean(axis=0)
        # Laws can agree for want of data, and repeating a test settles little.
        novelty = np.linalg.norm(np.log(np.array(tests)[:, None] / done), axis=2).min(axis=1)
        best = int(np.argmax((apart + DIFFERENT) * np.minimum(novelty, 3.0)))
        return tests[best], float(apart[best])

    several = scales.fastest > _ONE_FREQUENCY * scales.slowest
    known, worth = most_telling([scales.slowest, scales.fastest] if several else [scales.omega])
    new, _ = most_telling([scales.slowest / FREQUENCY_REACH, scales.fastest * FREQUENCY_REACH])
    return (known, new) if worth > DIFFERENT or scales.strain < STRAIN_REACH / 2 else (new,)


def _measured(problem: Problem) -> np.ndarray:
    """The amplitude and frequency of each experiment."""
    scales = [Scales.of([record]) for record in problem.records]
    return np.array([(s.strain, s.omega) for s in scales])
