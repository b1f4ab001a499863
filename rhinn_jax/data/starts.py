"""How a record starts, where neither the file nor the user says."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from .cycles import Oscillation, unsettled_by
from .measures import noise_level
from .shape import LARGEST_STEP

if TYPE_CHECKING:
    from .experiment import Experiment

Start = Literal["rest", "steady", "cycle", "flow", "continued"]

_SETTLED = 0.05  # of the amplitude; measured cycles seldom close better
_STRAIN_AT_REST, _STRESS_AT_REST = 0.02, 0.15  # of the largest value; stress may have an offset
# A first row that is later than both of these is on the clock of a longer programme.
_LONGEST_LEAD, _LONGEST_LEAD_SHARE = 10, 0.05  # sampling intervals; of the record
_MOST_RECOIL = 20.0  # the strain that the most elastic liquid springs back by
_FORGOTTEN = 1.0  # a strain after which little is left of how shear began


def longest_lead(time: np.ndarray) -> float:
    """The latest that the first row can be, on a clock that began with the test."""
    return max(_LONGEST_LEAD * (time[1] - time[0]), _LONGEST_LEAD_SHARE * (time[-1] - time[0]))


def counted_from(last: float, strain: np.ndarray, unloaded: bool) -> float:
    """What a record's strain showed as it began: the `last` of the record before, or zero."""
    first = strain[0]
    if unloaded and abs(last - first) <= _MOST_RECOIL:  # it can give back nearly all, but no more
        return last if first * last > 0 and strain[-1] / first > -1 else 0.0
    return last if abs(first - last) < abs(first) else 0.0


def inferred_start(experiment: Experiment) -> Start:
    """A steady cycle if the response repeats, rest if the record shows it, and otherwise flow."""
    if not (experiment.has("strain") and experiment.has("stress")):
        return "rest"  # nothing shows an earlier flow
    at_rest = first_row_is_at_rest(experiment)
    if (wave := experiment.oscillation) and _has_settled(experiment, wave, at_rest):
        return "cycle"
    return "rest" if at_rest or _left_rest_before_the_first_row(experiment) else "flow"


def first_row_is_at_rest(experiment: Experiment) -> bool:
    limits = (experiment.strain, _STRAIN_AT_REST), (experiment.stress, _STRESS_AT_REST)
    return all(
        abs(x[0]) <= limit * np.abs(x).max() + 3 * noise_level(experiment.time, x)
        for x, limit in limits
    )


def _has_settled(experiment: Experiment, wave: Oscillation, at_rest: bool) -> bool:
    time, signals = experiment.elapsed, (experiment.strain, experiment.stress)
    strain_gap, stress_gap = (unsettled_by(time, x, wave.period) for x in signals)
    response_gap = stress_gap if experiment.control == "strain" else strain_gap
    one_sided = abs(wave.mean) > 0.5 * abs(wave.amplitudes[0])
    leaves_rest = at_rest and (one_sided or response_gap > 0.002)
    loaded = one_sided and experiment.control == "stress"  # an imposed mean is no offset
    return max(strain_gap, stress_gap) <= _SETTLED and not leaves_rest and not loaded


def _left_rest_before_the_first_row(experiment: Experiment) -> bool:
    """Whether it is a relaxation, a creep or a start-up whose first row follows the step."""
    (shape, _), lead = experiment.shape, experiment.lead
    time, strain, stress = experiment.elapsed, experiment.strain, experiment.stress
    if shape == "creep":
        return abs(strain[0]) <= max(LARGEST_STEP, np.ptp(strain))
    if shape == "step strain":
        # A slight motion on top of a large earlier strain looks alike, but does not relax.
        early, late = (np.median(x) for x in np.array_split(np.sign(strain[-1]) * stress, 2))
        return bool(early > 0 and -0.1 * early < late < 1.1 * early)
    few = slice(max(3, int(np.searchsorted(time, min(lead, time[-1] / 10)))))
    (rate, moved), (rise, borne) = (np.polyfit(time[few], x[few], 1) for x in (strain, stress))
    if not (shape.endswith("rate") and 0 <= moved * rate <= 1.2 * rate**2 * lead):
        return False  # the strain was not counted from time zero
    return abs(moved) > _FORGOTTEN or abs(borne - rise * lead) < 0.5 * abs(borne)
