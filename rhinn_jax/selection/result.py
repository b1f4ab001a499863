"""What selection hands back: plain host data that a report or a model file can hold."""

import enum
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data import Experiment, LabTest
from ..law import AnyLaw
from ..rheometer import Band
from ..rheometer.band import Kind
from .checks import Check
from .imagined import Imagined, rounded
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
        fitted: What a fit allowed for, which the response and the error do not: a "gain" and an
            "offset" on the measured signal, and each starting value of a record in mid-flow.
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


_KINDS = {  # what each is called, and the unit of its setting
    "oscillation": ("Oscillation", "rad/s"),
    "steady": ("Steady flow", "/s"),
    "transient": ("Start-up and cessation", "/s"),
    "creep": ("Creep and recovery", "Pa"),
    "n1": ("Normal stress", ""),
    "extension": ("Extension", ""),
}


def _percent(error: float) -> str:
    return f"{100 * error:.2g}%" if error < 0.995 else "100%"


class Trust(NamedTuple):
    """What to expect of a law in one kind of test.

    Attributes:
        span: The frequencies, rates or stresses between which it can be trusted, if there are any.
        error: The typical relative error there, or else throughout, if that can be told.
    """

    kind: Kind
    measured: bool
    span: tuple[float, float] | None
    error: float | None

    def __str__(self) -> str:
        name, unit = _KINDS[self.kind]
        error = "" if self.error is None else _percent(self.error)
        if not unit:
            return f"{name}: " + (f"about {error}, as measured" if self.measured else "unmeasured")
        if self.span is None:
            return f"{name}: not to be trusted" + f", at about {error}" * bool(error)
        ends = dict.fromkeys(map(rounded, self.span))
        inferred = ", inferred from other kinds of test" * (not self.measured)
        return f"{name}: about {error} at {' to '.join(ends)} {unit}{inferred}"


class Verdict(NamedTuple):
    """How far to trust a law. It is determined if there is no reason for doubt.

    Attributes:
        expected_error: The relative error to expect in further tests like those measured. `trust`
            reaches beyond them.
    """

    reasons: tuple[str, ...]
    next_experiments: tuple[Imagined, ...]  # the most useful first
    trust: tuple[Trust, ...]
    amplitude: float  # the largest strain of the oscillations that `trust` speaks of
    expected_error: float | None

    @property
    def determined(self) -> bool:
        return not self.reasons

    @property
    def summary(self) -> str:
        """All but the `expectations`."""
        if self.determined:
            sentences = ["The data determine this law: every law that fits them predicts alike."]
        else:
            sentences = ["The data do not determine this law.", *self.reasons]
        if self.next_experiments:
            sentences.append(f"Next, measure {'; then '.join(map(str, self.next_experiments))}.")
        return " ".join(sentences)

    @property
    def expectations(self) -> list[str]:
        """A line on the error in tests like those measured, and one on each kind of test."""
        alike = [] if self.expected_error is None else [_percent(self.expected_error)]
        return [*(f"Tests like those measured: about {x}" for x in alike), *map(str, self.trust)]

    def __str__(self) -> str:
        heading = (
            f"Errors to expect, in oscillations up to a strain of {self.amplitude:.2g} and others:"
        )
        return "\n  ".join([f"{self.summary}\n{heading}", *self.expectations])


class Allowances(NamedTuple):
    """What a fit took the instrument to do. None of it is in the law. Values are in SI units."""

    plates: int  # how many tests were between parallel plates
    known_inertia: float | None  # that came with the tests
    gains: tuple[float, ...]  # fitted, for each loading
    lag: float | None  # fitted, of the stress behind the strain
    inertia: float | None  # fitted, beyond any that was known
    colour: float  # by which correlation raises the variance of the noise

    def sentences(self) -> list[str]:
        found = []
        if self.plates:
            found.append(
                f"For {self.plates} of the tests, the stress was integrated over parallel plates."
            )
        if self.known_inertia:
            found.append(f"The tests' inertia of {self.known_inertia:.3g} Pa s² was allowed for.")
        if self.gains:
            found.append(
                f"The tests differ as {len(self.gains)} loadings would, with fitted gains of"
                f" {min(self.gains):.3f} to {max(self.gains):.3f}. The law is that of their mean."
            )
        if self.lag is not None:
            found.append(f"The stress lags the strain by a fitted {self.lag:.3g} s.")
        if self.inertia is not None:
            found.append(f"The stress holds a fitted inertia of {self.inertia:.3g} Pa s².")
        if self.colour > 1:
            found.append(
                f"The noise is correlated, which widens intervals {self.colour**0.5:.1f} times."
            )
        return found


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
    band: Band
    instrument: Allowances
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
