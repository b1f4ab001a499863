"""Which tests, and which rows of them, can inform a law."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError
from .experiment import Experiment
from .lab_test import LabTest, Signal
from .steady_tests import FlowCurve, SteadyTest

FEWEST_ROWS = 3  # of a steady test, or of N1


def time_series(tests: Iterable[LabTest]) -> list[Experiment]:
    """The time series among the tests, for a method that can use no others."""
    tests = list(tests)
    series = [x for x in tests if isinstance(x, Experiment)]
    if tests and not series:
        raise InputError(
            "There are only flow curves and moduli, and this needs stress and strain against time."
            " Record the waveforms, or use the default method of discover."
        )
    if other := next((x for x in series if x.flow != "shear"), None):
        raise InputError(f"Experiment {other.name!r} is not in shear, as this needs. Leave it out.")
    return series


def credible_rows(test: SteadyTest, signal: Signal) -> np.ndarray:
    """The rows whose value has the sign that a passive material gives. The rest are noise."""
    values = np.nan_to_num(test.measured[signal])
    if isinstance(test, FlowCurve):
        return values * (test.rate if signal == "stress" else test.swept) > 0
    return values > 0


def require_trainable(tests: Sequence[LabTest]) -> None:
    """Raise unless every test has a response that could inform a law."""
    if not tests:
        raise InputError("There are no experiments. Give at least one record of stress and strain.")
    for x in tests:
        if fault := why_untrainable(x):
            raise InputError(f"Experiment {x.name!r}: {fault}. Check the column, or leave it out.")


def why_untrainable(x: LabTest) -> str | None:
    """What keeps the test from informing any law, if anything does."""
    if ramp := x.temperature_ramp:
        return f"its temperature runs from {ramp[0]:.4g} to {ramp[1]:.4g} °C, and must be held"
    if isinstance(x, SteadyTest):
        if any(credible_rows(x, signal).sum() >= FEWEST_ROWS for signal in x.measured):
            return None
        return f"fewer than {FEWEST_ROWS} of its rows have a response of the right sign"
    assert isinstance(x, Experiment)
    if np.ptp(x.strain) == 0:
        relaxes = x.control == "strain" and np.ptp(x.stress) > 0
        if not (relaxes and (x.strain.any() or x.start != "rest") and x.start != "flow"):
            return "its strain is constant"
    recovers = x.control == "stress" and x.start in ("steady", "continued")
    return None if x.stress.any() or recovers else "its stress is all zero"
