"""What selection hands back: plain host data that a report or a model file can hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data import Experiment
from ..law import Law
from .checks import Check
from .probes import Cycle
from .scales import Scales


class Estimate(NamedTuple):
    """A fitted number in SI units with its 95% interval."""

    name: str
    value: float
    low: float
    high: float
    unit: str


@dataclass(frozen=True)
class Candidate:
    """A fitted law. Errors are relative absolute errors, averaged over experiments."""

    law: Law
    family: str | None  # the classical model that it is, if any
    size: int  # how many numbers were fitted
    coefficients: tuple[Estimate, ...]  # in the order of `law.terms`
    parameters: tuple[Estimate, ...]  # the family's, or else the exponents and thresholds
    error: float
    score: float  # χ² plus penalties; lower is better, and only differences mean anything
    physical: bool


class Rival(NamedTuple):
    """A law that the data cannot exclude."""

    candidate: Candidate
    disagreement: float  # with the chosen law, on tests that were not run


class Waveform(NamedTuple):
    """A law's response to one experiment, at its samples, with the stress offset that fits."""

    experiment: Experiment
    stress: np.ndarray
    states: np.ndarray  # sample × state
    error: float


class Verdict(NamedTuple):
    """How far to trust a law. It is determined if there is no reason for doubt."""

    reasons: tuple[str, ...]
    next_experiments: tuple[Cycle, ...]  # the most useful first

    @property
    def determined(self) -> bool:
        return not self.reasons

    def __str__(self) -> str:
        if self.determined:
            return "The data determine this law: every law that fits them predicts alike."
        tests = " then ".join(
            f"at strain amplitude {test.amplitude:.2g} and {test.omega:.3g} rad/s"
            for test in self.next_experiments
        )
        advice = [f"Next, measure an oscillation {tests}."] if tests else []
        return " ".join(["The data do not determine this law.", *self.reasons, *advice])


class Curves(NamedTuple):
    """A law's flow curve and amplitude sweeps over the range covered. NaN marks a failure."""

    rates: np.ndarray
    flow_stress: np.ndarray  # NaN also where no steady flow is reached
    amplitudes: np.ndarray
    moduli: dict[float, np.ndarray]  # G′ + iG″ at each amplitude, by angular frequency


@dataclass(frozen=True)
class Selection:
    """The chosen law and the evidence for it."""

    chosen: Candidate
    verdict: Verdict
    covered: Scales
    checks: tuple[Check, ...]
    waveforms: tuple[Waveform, ...]
    curves: Curves
    misfit: float  # the part of the relative residual that is not noise
    left_out_error: float | None = None  # of refits that each leave experiments out
    by_size: tuple[Candidate, ...] = ()  # the best physical law of each size
    rivals: tuple[Rival, ...] = ()
    classical: tuple[Candidate, ...] = ()  # best first
    without_states: "Selection | None" = None  # the best single equation, if states were kept
