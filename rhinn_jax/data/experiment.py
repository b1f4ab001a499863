"""One record of a rheometer."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .cycles import Oscillation, fit_imposed, fit_oscillation, repeats
from .lab_test import Conditions, Flow, LabTest, Signal
from .measures import relative_absolute_error
from .pieces import Pieces, imposed_pieces, integral, response_curve
from .shape import Shape, shape_of
from .starts import Start, inferred_start, longest_lead

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

    from .history import History

Control = Literal["strain", "stress"]

MIN_POINTS = 12


class Experiment(LabTest):
    """Strain (a fraction) and stress (Pa) against time (s), and what went before.

    Args:
        time: Increasing, and not necessarily even.
        strain, stress: The one that is not controlled may be `None`, for a prediction.
        rate: In 1/s, in place of `strain`, which is then its integral.
        n1: The first normal stress difference in Pa, with NaN where it was not measured.
        name: A label. Nothing is read from it.
        flow: In "uniaxial" or "planar" extension the strain is Hencky's, and the stress tensile.
        control: Which signal the instrument imposed.
        start: "rest" until time zero, "steady" flow until time zero, a steady "cycle", or "flow"
            if the sample's state is unknown. By default it is found from the data.
        before: The imposed rate or stress of that steady flow.
        previous: The record that this one follows without a pause. Its start is then "continued".
        period: Of an oscillation, if known. By default it is found from the data.
        conditions: The `temperature`, `geometry`, `inertia` and `at` of `Conditions`.
    """

    def __init__(
        self,
        time: ArrayLike,
        strain: ArrayLike | None = None,
        stress: ArrayLike | None = None,
        *,
        rate: ArrayLike | None = None,
        n1: ArrayLike | None = None,
        name: str = "experiment",
        flow: Flow = "shear",
        control: Control = "strain",
        start: Start | None = None,
        before: float | None = None,
        previous: Experiment | None = None,
        period: float | None = None,
        **conditions: Unpack[Conditions],
    ) -> None:
        super().__init__(name, flow)
        self.control: Control = control
        self.time = self._column("time", time)
        given: dict[Signal, ArrayLike | None] = {"strain": strain, "rate": rate, "stress": stress}
        # The signals that were recorded, as against those that follow from them.
        self.samples: dict[Signal, np.ndarray] = {
            label: self._column(label, x) for label, x in given.items() if x is not None
        }
        self.n1 = self._optional("n1", n1, self.time.size)
        self._set_conditions(self.time.size, **conditions)
        self.before, self.previous = before, previous
        implied = "continued" if previous is not None else None if before is None else "steady"
        self._start: Start | None = start or implied
        self._period = period
        self._validate()

    def replace(self, rows: np.ndarray | slice = np.s_[:], **changes: Any) -> Experiment:
        """Those rows, with the arguments that this experiment was given unless they are changed."""
        arguments: dict[str, Any] = {label: x[rows] for label, x in self.samples.items()}
        arguments |= {"name": self.name, "control": self.control, "start": self._start}
        arguments |= {"before": self.before, "previous": self.previous, "period": self._period}
        arguments |= {"n1": None if self.n1 is None else self.n1[rows], "flow": self.flow}
        arguments |= {"time": self.time[rows], **self.conditions(rows)}
        return self._from_here(Experiment(**arguments | changes), rows)

    def rescaled(
        self, time: float, stress: float, previous: Experiment | None = None
    ) -> Experiment:
        """As for any test. `previous` is the record that it continues, rescaled likewise."""
        factors = {"strain": 1.0, "rate": 1 / time, "stress": stress}
        return self.replace(
            np.s_[:],
            **{signal: factors[signal] * x for signal, x in self.samples.items()},
            time=time * self.time,
            n1=None if self.n1 is None else stress * self.n1,
            before=self.before and self.before * (stress if self.control == "stress" else 1 / time),
            previous=previous,
            period=self._period and time * self._period,
            inertia=self.inertia and self.inertia * stress * time**2,
        )

    def _lacks(self, signal: Control) -> InputError:
        columns = "strain or of rate" if signal == "strain" else "stress"
        return self._error(f"it has no {signal}. Add a column of {columns}.")

    def _validate(self) -> None:
        if self.control not in get_args(Control):
            raise self._error(f"control is {self.control!r}. Use 'strain' or 'stress'.")
        if self._start not in (None, *get_args(Start)):
            raise self._error(f"start is {self._start!r}. Use 'rest', 'steady', 'cycle' or 'flow'.")
        if (self._start == "steady") != (self.before is not None and np.isfinite(self.before)):
            raise self._error(
                "start 'steady' and a value for 'before' go together. That value is the rate, or"
                " under stress control the stress, of the steady flow until time zero."
            )
        if (self._start == "continued") != (self.previous is not None):
            raise self._error(
                "it continues another record only if it names one, and no other start."
            )
        if self.previous is not None and self.previous.start == "cycle":
            raise self._error(
                f"it cannot continue {self.previous.name!r}, which is a steady cycle."
            )
        if self.previous is not None and self.previous.flow != self.flow:
            raise self._error(f"it cannot continue {self.previous.name!r}, in another flow.")
        if {"strain", "rate"} <= set(self.samples):
            raise self._error("it has both a strain and a rate. Give the one that was recorded.")
        if self._period is not None and not 0 < self._period < np.inf:
            raise self._error(f"the period is {self._period}. Give a positive time in seconds.")
        if any(x.size != self.time.size for x in self.samples.values()):
            raise self._error("time, strain and stress differ in length. Give one value a sample.")
        if not self.has(self.control):
            raise self._lacks(self.control)
        if self.time.size < MIN_POINTS:
            raise self._error(
                f"too few points ({self.time.size}). Record at least {MIN_POINTS} per experiment."
            )
        if (late := np.flatnonzero(np.diff(self.time) <= 0)).size:
            before, after = self.time[late[0] : late[0] + 2]
            raise self._error(
                f"time {'repeats' if after == before else 'runs backwards'} at sample"
                f" {late[0] + 2} ({before:g} s, then {after:g} s). Sort the rows by time, or give"
                " each record its own experiment name."
            )

    def __repr__(self) -> str:
        return f"Experiment({self.name!r}, {self.time.size} points, {self.control} control)"

    def has(self, signal: Control) -> bool:
        """Whether that signal is known. A rate gives the strain."""
        return signal in self.samples or (signal == "strain" and "rate" in self.samples)

    @cached_property
    def strain(self) -> np.ndarray:
        if not self.has("strain"):
            raise self._lacks("strain")
        if (rate := self.samples.get("rate")) is None:
            return self.samples["strain"]
        strain = integral(self.time, rate)
        return strain + (-strain.mean() if self._start == "cycle" else rate[0] * self.lead)

    @property
    def stress(self) -> np.ndarray:
        if not self.has("stress"):
            raise self._lacks("stress")
        return self.samples["stress"]

    @property
    def imposed(self) -> np.ndarray:
        """The controlled signal."""
        return self.strain if self.control == "strain" else self.stress

    @property
    def observable(self) -> Signal:
        """The signal that was measured, not imposed. Laws are fitted to it and scored on it."""
        if self.control == "strain":
            return "stress"
        return "rate" if "rate" in self.samples else "strain"

    @property
    def measured(self) -> dict[Signal, np.ndarray]:
        return self._present({self.observable: self.samples.get(self.observable), "n1": self.n1})

    def _error_in(self, predicted: np.ndarray, measured: np.ndarray) -> float:
        known = np.isfinite(measured)
        return float(relative_absolute_error(predicted[known], measured[known]))

    @cached_property
    def elapsed(self) -> np.ndarray:
        """Time since the first sample, which is the time of every smooth curve."""
        return self.time - self.time[0]

    @cached_property
    def lead(self) -> float:
        """How long the test had run at its first sample: since time zero or the previous record."""
        first = float(self.time[0])
        if self.previous is not None and first >= self.previous.time[-1]:  # one clock for both
            return first - float(self.previous.time[-1])
        if self._start is None:
            return first if 0 < first <= longest_lead(self.time) else 0.0
        return 0.0 if self._start in ("cycle", "flow") else max(first, 0.0)

    @cached_property
    def oscillation(self) -> Oscillation | None:
        """The harmonics of the controlled signal, if it goes through at least one whole cycle."""
        if np.ptp(self.imposed) == 0:
            return None
        declared = self._start == "cycle" or self._period is not None
        fit = fit_imposed(self.elapsed, self.imposed, self._period, declared)
        whole = self.elapsed[-1] + 1.5 * np.diff(self.time).max() >= 0.995 * fit.period
        return fit if whole and (declared or repeats(self.elapsed, self.imposed, fit)) else None

    @property
    def period(self) -> float | None:
        """The period of the controlled signal, whether or not the response has settled."""
        return self.oscillation.period if self.oscillation else None

    @property
    def span(self) -> float:
        """The elapsed time that the smooth curves span: one period of a steady cycle, or all."""
        return self.period if self.period and self.start == "cycle" else float(self.elapsed[-1])

    @cached_property
    def shape(self) -> tuple[Shape, float]:
        """Which standard test it is, and its amplitude."""
        return shape_of(self)

    @cached_property
    def start(self) -> Start:
        """The sample's state when the test began: as stated, or else as the data show."""
        if self._start == "cycle" and self.oscillation is None:
            raise self._error("it holds less than one cycle. Leave out start='cycle'.")
        return self._start or inferred_start(self)

    @cached_property
    def drive(self) -> Pieces:
        """The imposed strain or stress without its noise, against elapsed time."""
        if self.control == "stress" or "rate" not in self.samples:
            return imposed_pieces(self.elapsed, self.imposed, self.oscillation)
        rate = imposed_pieces(self.elapsed, self.samples["rate"])
        strain = rate.curve.antiderivative()
        strain.c[-1] += self.strain[0]
        return rate._replace(curve=strain)

    def _smoothed(self, signal: Control) -> PPoly:
        values = self.strain if signal == "strain" else self.stress
        if (wave := self.oscillation) and self.start == "cycle":
            if signal != self.control:
                wave = fit_oscillation(self.elapsed, values, wave.period, odd=wave.is_odd)
            return wave.curve()
        if signal == self.control:
            return self.drive.curve
        return response_curve(self.elapsed, values, self.drive.breaks)

    @cached_property
    def smooth_strain(self) -> PPoly:
        """Strain against elapsed time, for use on the host. `curve(t, 1)` is the rate."""
        return self._smoothed("strain")

    @cached_property
    def smooth_stress(self) -> PPoly:
        """Stress against elapsed time, likewise."""
        return self._smoothed("stress")

    @property
    def history(self) -> History:
        """The smooth strain as a pytree that JAX can differentiate."""
        from .history import History

        return History.of(self.smooth_strain)
