"""For each kind of test: over what range a law can be trusted, and to what error."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from ..data import LabTest
from ..rheometer.band import Kind, kind_of
from .choice import Choice
from .coverage import blind_side
from .imagined import Imagined
from .policy import Policy
from .result import Trust
from .validation import smooth_errors

_IN_SHEAR: tuple[Kind, ...] = ("oscillation", "steady", "transient", "creep")


def measured_kinds(tests: Sequence[LabTest]) -> set[Kind]:
    return {*map(kind_of, tests), *("n1" for x in tests if "n1" in x.measured)}


def _errors_of_records(choice: Choice, validated: bool) -> np.ndarray:
    errors = smooth_errors(choice.objective.records, choice.fit.response)
    left_out = validated and choice.can_be_validated
    return np.maximum(errors, choice.left_out_errors) if left_out else errors


def expected_error(choice: Choice, trusted: Sequence[Trust], validated: bool) -> float | None:
    """The relative error in further tests like those measured.

    Leaving tests out measures just that, loose numbers and all. Where it would show only noise or
    cannot be done, the spread of the plausible laws stands in.
    """
    if choice.misfit and validated and choice.can_be_validated:
        return float(_errors_of_records(choice, validated).mean())
    errors = [x.error for x in trusted if x.measured and x.error is not None]
    return float(np.mean(errors)) if errors else None


def misfits(choice: Choice, validated: bool) -> dict[Kind, float]:
    """The relative error to expect in each kind of test, apart from rivals and intervals.

    In a kind that was measured it is the error on tests left out. In another it is how the law
    fares when whole kinds or frequencies are left out, and is assumed if nothing shows that.
    """
    policy, records = choice.policy, choice.objective.records
    kinds = np.array([x.signal if x.signal == "n1" else kind_of(x.experiment) for x in records])
    errors, unseen = np.zeros(len(records)), 0.0
    if choice.misfit:
        errors = _errors_of_records(choice, validated)
        unseen = choice.transfer_error
        if unseen is None:
            unseen = min(policy.overfit * errors.mean(), policy.unmeasured)
        unseen = max(unseen, errors.mean())
    blind = blind_side(choice)
    found: dict[Kind, float] = {x: policy.unmeasured if blind else unseen for x in _IN_SHEAR}
    found |= {"n1": policy.unmeasured, "extension": policy.unmeasured}
    found |= {kind: float(errors[kinds == kind].mean()) for kind in found if kind in kinds}
    return {kind: max(x, policy.resolution) for kind, x in found.items()}


def trust(
    apart: Mapping[Imagined, float],
    misfit: Mapping[Kind, float],
    measured: set[Kind],
    strain: float,
    policy: Policy,
) -> Iterator[Trust]:
    """The longest run of settings over which the error stays near that of the measured tests.

    Args:
        apart: By how much the plausible laws differ in some tests. NaN means no response.
        strain: The largest that the data show.
    """
    usual = max(misfit[kind] for kind in measured)
    bar = float(np.clip(2 * usual, policy.trusted, policy.useless))
    for kind in _IN_SHEAR:
        errors: dict[float, list[float]] = {}
        for test in sorted((x for x in apart if x.kind == kind), key=lambda x: x.setting):
            errors.setdefault(test.setting, []).append(np.hypot(apart[test], misfit[kind]))
        means = {setting: float(np.mean(x)) for setting, x in errors.items()}
        good = {setting: x < bar for setting, x in means.items()}
        runs = [[*run] for is_good, run in groupby(means, good.get) if is_good]
        reaches = kind != "steady" or kind in measured or strain > policy.strain_reach / 2
        run = max(runs, key=len) if runs and reaches else []
        known = [x for x in map(means.__getitem__, run or means) if np.isfinite(x)]
        error = float(np.mean(known)) if known else None
        yield Trust(kind, kind in measured, (run[0], run[-1]) if run else None, error)
    for kind in ("n1", "extension"):
        yield Trust(kind, kind in measured, None, misfit[kind] if kind in measured else None)
