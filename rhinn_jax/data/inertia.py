"""The inertia I of motor and geometry, in Pa s². The instrument shows σ + I γ̈ for the stress."""

from collections.abc import Sequence

import numpy as np

from .experiment import Experiment
from .lab_test import LabTest
from .starts import counted_from
from .steady_tests import FlowCurve
from .training import credible_rows

_NEGLIGIBLE = 0.01  # of the largest stress
_WINDOWS = (8, 12, 16, 24, 32, 48, 64, 128, 256)  # rows
_FREE = 1.5  # the least power of time that a free motor's strain grows as; ideally 2
_CLEAR = 10.0  # times the scatter, for a row to count
_SURE = 0.05  # relative standard error


def felt_inertia(x: Experiment) -> float:
    """The test's inertia, or zero if its own samples show that the motion never felt it.

    Any ringing was then over before the first sample, and a fit could not tell what damped it.
    """
    if not (x.inertia and x.has("strain") and x.has("stress")):
        return x.inertia or 0.0
    time, rate = (x.elapsed[1:] + x.elapsed[:-1]) / 2, np.diff(x.strain) / np.diff(x.time)
    accel, stress = np.abs(np.diff(rate) / np.diff(time)).max(), np.abs(x.stress).max()
    return x.inertia * bool(coasted(x) or x.inertia * accel > _NEGLIGIBLE * stress > 0)


def coasted(x: Experiment) -> float:
    """How far a recovery ends beyond where it began, in the direction of the load before it."""
    before = x.previous
    if not (x.shape[0] == "recovery" and before and before.has("stress") and x.has("strain")):
        return 0.0
    origin = counted_from(float(before.strain[-1]), x.strain, unloaded=True)
    return max(float((x.strain[-1] - origin) * np.sign(before.stress[-1])), 0.0)


def evident_inertia(tests: Sequence[LabTest]) -> float | None:
    """The inertia that tests under stress control show whatever the law, if any do."""
    loaded = [
        x for x in tests if isinstance(x, Experiment) and x.control == "stress" and x.has("strain")
    ]
    curves = [x for x in tests if isinstance(x, FlowCurve) and "stress" in x.measured]
    found = [*map(_from_loading, loaded), *(_from_coasting(x, y) for x in loaded for y in curves)]
    return float(np.median(values)) if (values := [*filter(None, found)]) else None


def _from_loading(x: Experiment) -> float | None:
    """From the first moments of a creep, before the sample has taken up the load.

    Any material is then nearly a Jeffreys liquid, for which γ = ∬σ/I + a∭σ + b∫γ + c∬γ.
    """
    from scipy.interpolate import CubicSpline

    if x.shape[0] != "creep" or x.start != "rest":
        return None
    rows = np.s_[: _WINDOWS[-1]]
    time, strain, stress = x.lead + x.elapsed[rows], x.strain[rows], x.stress[rows]
    if x.lead:
        time, strain, stress = np.r_[0, time], np.r_[0, strain], np.r_[stress[0], stress]
    signals = CubicSpline(time, np.c_[stress, strain])
    once, twice, thrice = (signals.antiderivative(order)(time) for order in (1, 2, 3))
    columns, found = np.c_[twice[:, 0], thrice[:, 0], once[:, 1], twice[:, 1]], []
    for size in (size for size in _WINDOWS if size <= time.size):
        norms = np.linalg.norm(columns[:size], axis=0) + 1e-300
        inverse = np.linalg.pinv(columns[:size] / norms) / norms[:, None]
        fitted = inverse @ strain[:size]
        scatter = np.linalg.norm(columns[:size] @ fitted - strain[:size]) / np.sqrt(size - 4)
        error = scatter * np.linalg.norm(inverse[0])
        clear = np.flatnonzero(np.abs(strain[:size]) > _CLEAR * scatter)
        if 0 < error < _SURE * fitted[0] and _accelerates(time[clear], strain[clear]):
            found.append((error / fitted[0], 1 / fitted[0]))
    return min(found)[1] if found else None


def _accelerates(time: np.ndarray, strain: np.ndarray) -> bool:
    """Whether the strain grows from its first row as only an inertia makes it."""
    if not time.size or (later := np.searchsorted(time, 2 * time[0])) == time.size:
        return False
    return bool(time[0] > 0 and strain[later] / strain[0] > (time[later] / time[0]) ** _FREE)


def _from_coasting(x: Experiment, curve: FlowCurve) -> float | None:
    """From the strain I ∫ γ̇/σ dγ̇ over which the sample's own stress brings fast flow to rest."""
    before, rows = x.previous, credible_rows(curve, "stress")
    if not (before and coasted(x) > 1 and before.shape[0] == "steady rate" and rows.any()):
        return None
    rates, order = before.shape[1] * np.linspace(0.005, 0.995, 100), np.argsort(curve.swept[rows])
    logs = np.log(np.abs([curve.rate[rows], curve.measured["stress"][rows]]))[:, order]
    if logs[0, -1] < np.log(rates[-1] / 2):
        return None
    stress = np.exp(np.interp(np.log(rates), *logs))
    stress *= abs(before.stress[-1]) / stress[-1]
    return coasted(x) / float(before.shape[1] * np.mean(rates / stress))
