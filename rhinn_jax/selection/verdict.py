"""Whether the data leave room for a law that predicts differently."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..rheometer import Band
from .advice import next_experiments
from .choice import Choice
from .coverage import coverage_gaps
from .estimates import axes_of
from .imagined import Imagined, creeps, differences
from .result import Verdict
from .trust import expected_error, measured_kinds, misfits, trust

_LONG_STRAIN = 10.0
_WIDE = 30.0  # a ratio of frequencies. Data that span it are not asked to reach further
_SLOW_FLOW = 5.0  # times slower than the slowest oscillation
_SETTINGS = 5
_ALIKE = 3  # times the resolution


class Judgement(NamedTuple):
    verdict: Verdict
    band: Band
    rivals: list[tuple[Choice, float]]  # each with how far its predictions are from the law's


def judge(chosen: Choice, rivals: Sequence[Choice] | None) -> Judgement:
    """The verdict on a law. With `None` for its rivals, none were looked for."""
    policy, tests = chosen.policy, chosen.objective.data.experiments
    band = _band(chosen, rivals)
    reach = _reach(chosen, band)
    table = differences(band, reach)
    counts = [x.kind != "steady" for x in reach]  # any slow mode too faint to see would sway that
    decisive = np.nan_to_num(table[:, counts], nan=1.0)
    (spread, *apart), worst = decisive.mean(axis=1).tolist(), decisive.max(axis=1)

    reasons = ["It was not compared with rival laws."] * (rivals is None) + coverage_gaps(chosen)
    if max(apart, default=0) > policy.different or worst[1:].max(initial=0) > policy.far_apart:
        test = [x for x, on in zip(reach, counts, strict=True) if on][decisive[1:].max(0).argmax()]
        reasons.append(
            f"Other laws fit about as well, yet differ by {max(apart):.0%} on tests that were not"
            f" run, and by {worst[1:].max():.0%} in {test}."
        )
    if spread > policy.different or worst[0] > policy.far_apart:
        reasons.append(f"Its numbers are loose enough to move predictions by up to {worst[0]:.0%}.")
    if chosen.misfit > policy.tolerable_misfit:
        reasons.append(f"The law leaves a misfit of {chosen.misfit:.1%} that is not noise.")
    elif (
        rivals is not None and (chosen.misfit or chosen.is_patchwork) and not _is_borne_out(chosen)
    ):
        reasons.append("The law looks like an approximation, which left-out data do not bear out.")

    # The first row is two standard deviations, and each rival is as likely as the law itself.
    typical = np.hypot(table[0] / 2, np.sqrt(np.sum(table[1:] ** 2, axis=0) / len(table)))
    by_test = dict(zip(reach, typical.tolist(), strict=True))
    strain = chosen.objective.space.scales.strain
    trusted = tuple(trust(by_test, band.misfit, measured_kinds(tests), strain, policy))
    known = dict(zip(reach, np.nan_to_num(table).mean(axis=0).tolist(), strict=True))
    following = (
        next_experiments(band, tests, known, policy) if reasons and rivals is not None else ()
    )
    largest = max(x.amplitude or 0 for x in reach)
    # One that predicts alike throughout is the same law in other words.
    differs = np.fmax.reduce(table[1:], axis=1) > _ALIKE * policy.resolution
    distinct = [*compress(zip(rivals or (), apart, strict=True), differs)]
    band = replace(band, rivals=tuple(rival.template for rival, _ in distinct))
    expected = expected_error(chosen, trusted, validated=rivals is not None)
    return Judgement(Verdict(tuple(reasons), following, trusted, largest, expected), band, distinct)


def _band(chosen: Choice, rivals: Sequence[Choice] | None) -> Band:
    law, directions = chosen.fit.point.as_printed()
    axes = directions @ axes_of(chosen.fit)
    laws = tuple(x.template for x in rivals or ())
    return Band(law, axes, laws, misfits(chosen, validated=rivals is not None))


def _is_borne_out(chosen: Choice) -> bool:
    return max(chosen.left_out or 1.0, chosen.transfer_error or 0) <= chosen.policy.different


def _reach(chosen: Choice, band: Band) -> list[Imagined]:
    """Tests that span the conditions under which a law is to be trusted."""
    scales, policy = chosen.objective.space.scales, chosen.policy
    span = scales.fastest / scales.slowest
    factor = float(np.clip(np.sqrt(_WIDE / span), 1, policy.frequency_reach))
    omegas = np.geomspace(scales.slowest / factor, scales.fastest * factor, _SETTINGS).tolist()
    amplitude, strain = (
        min(policy.strain_reach, 2 * scales.strain),
        min(_LONG_STRAIN, 4 * scales.strain),
    )
    slowest = scales.slowest * min(1, scales.strain) / (factor * _SLOW_FLOW if factor > 1 else 1)
    rates = np.geomspace(slowest, max(scales.rate, 10 * slowest), _SETTINGS).tolist()
    rest = policy.frequency_reach / scales.slowest
    return [
        *(
            Imagined("oscillation", amplitude * x, omega)
            for omega in omegas
            for x in (0.01, 0.1, 1)
        ),
        *(Imagined("steady", rate=rate) for rate in rates),
        *(Imagined("transient", rate=x, duration=strain / x, rest=rest) for x in rates),
        *creeps(band, (amplitude * np.array([0.01, 0.1, 1])).tolist(), rest),
    ]
