"""What selection hands back: plain host data that a report or a model file can hold."""

import enum
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data import Experiment, LabTest
from ..law import AnyLaw
from .checks import Check
from .scales import Scales


class FitStatus(enum.StrEnum):
    """Why a fit ended."""

    CONVERGED = "converged"
    STALLED = "stalled"  # no step lowered χ², although the gradient promised that one would
    OUT_OF_STEPS = "out of steps"
    ABANDONED = "abandoned"  # by a search, which had a better law
    NOT_INTEGRABLE = "not integrable"


class FitStats(NamedTuple):
    trials: int  # steps of Levenberg-Marquardt
    accepted: int  # those that lowered χ²
    chi2: float
    expected_chi2: float  # of a law that leaves only the errors allowed for


class Cycle(NamedTuple):
    """A steady oscillation."""

    amplitude: float
    omega: float


class Estimate(NamedTuple):
    """A number in SI units with its 95% interval.

    `note` says if it is "at a bound" of its range, "fixed" by the user, "fixed by the model", or
    "held, to set the state's scale". The data cannot tell the last, so its interval is unbounded.
    """

    name: str
    value: float
    low: float
    high: float
    unit: str
    note: str = ""


@dataclass(frozen=True)
class Candidate:
    """A fitted law. `error` is its relative absolute error as `predict` runs it, on average."""

    law: AnyLaw
    family: str | None  # the classical model that it is, if any
    size: int  # how many numbers were fitted
    nonlinear_size: int  # those besides a linear spectrum
    coefficients: tuple[Estimate, ...]  # of a free law, in the order of its terms
    parameters: tuple[
        Estimate, ...
    ]  # an assembly's, a family's, or else the exponents and thresholds
    error: float
    score: float  # χ² plus penalties; lower is better, and only differences mean anything
    physical: bool
    status: FitStatus
    stats: FitStats


class Rival(NamedTuple):
    """A law that the data cannot exclude."""

    candidate: Candidate
    disagreement: float  # with the chosen law, on tests that were not run


class Comparison(NamedTuple):
    """A law's response to one test, as `predict` gives it.

    Attributes:
        error: The relative error, on average over the measured signals, or NaN after a failure.
        fitted: What a fit allowed for, which the response and the error do not: an "offset" on the
            measured signal, and the starting value of each variable of a record in mid-flow.
    """

    experiment: LabTest
    response: Any  # a `Response`, or for a steady test another of its class
    error: float
    fitted: dict[str, float]

    @property
    def predicted(self) -> np.ndarray:
        """The first signal that the test measured."""
        return getattr(self.response, next(iter(self.experiment.measured)))

    @property
    def measured(self) -> np.ndarray:
        return next(iter(self.experiment.measured.values()))

    @property
    def stress(self) -> np.ndarray:
        return self.response.stress

    @property
    def states(self) -> np.ndarray:
        """Sample × state."""
        return np.reshape([*self.response.states.values()], (-1, self.measured.size)).T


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
    cautions: tuple[str, ...]  # on what the law does that the data demand, but few materials do
    comparisons: tuple[Comparison, ...]  # with each test
    quantities: tuple[Estimate, ...]  # those that a rheologist quotes
    curves: Curves
    misfit: float  # the part of the relative residual that is not noise
    left_out_error: float | None = None  # of refits that each leave experiments out
    by_size: tuple[Candidate, ...] = ()  # the best physical law of each size
    rivals: tuple[Rival, ...] = ()
    classical: tuple[Candidate, ...] = ()  # best first
    without_states: "Selection | None" = None  # the best single equation, if states were kept

    @property
    def waveforms(self) -> tuple[Comparison, ...]:
        """The comparisons with time series."""
        return tuple(x for x in self.comparisons if isinstance(x.experiment, Experiment))

    def doubting(self, *reasons: str) -> "Selection":
        """The same, with further reasons against the law's being determined."""
        return replace(self, verdict=self.verdict._replace(reasons=self.verdict.reasons + reasons))
