"""One record of a rheometer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .cycles import Oscillation, fit_oscillation, repeats, unsettled_by
from .measures import noise_level
from .smoothing import smooth

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

    from .history import History

Control = Literal["strain", "stress"]
Start = Literal["rest", "flow", "cycle"]

MIN_POINTS = 12
_SETTLED = 0.05  # of the amplitude; measured cycles seldom close better
_STRAIN_AT_REST, _STRESS_AT_REST = 0.02, 0.15  # of the largest value; stress may have an offset


class Experiment:
    """Strain (a fraction) and stress (Pa) against time (s).

    Args:
        time: Increasing, and not necessarily even.
        strain, stress: The one that is not controlled may be `None`, for a prediction.
        name: A label. Nothing is read from it.
        control: Which signal the instrument imposed.
        start: "rest", "flow" (the sample's state is unknown) or "cycle" (a steady oscillation).
            By default it is found from the data.
        period: Of an oscillation, if known. By default it is found from the data.
    """

    def __init__(
        self,
        time: ArrayLike,
        strain: ArrayLike | None,
        stress: ArrayLike | None = None,
        *,
        name: str = "experiment",
        control: Control = "strain",
        start: Start | None = None,
        period: float | None = None,
    ) -> None:
        self.name = name
        self.control: Control = control
        self.time = self._column("time", time)
        self._strain = None if strain is None else self._column("strain", strain)
        self._stress = None if stress is None else self._column("stress", stress)
        self._start: Start | None = start
        self._period = period
        self._validate()

    def _error(self, message: str) -> InputError:
        return InputError(f"Experiment {self.name!r}: {message}")

    def _column(self, label: str, values: ArrayLike) -> np.ndarray:
        try:
            column = np.array(values, dtype=float)
        except (TypeError, ValueError) as fault:
            raise self._error(f"{label} must hold only numbers ({fault}).") from None
        if column.ndim != 1 or not np.isfinite(column).all():
            raise self._error(f"{label} must be one row of finite numbers. Drop missing samples.")
        column.flags.writeable = False
        return column

    def _validate(self) -> None:
        if self.control not in get_args(Control):
            raise self._error(f"control is {self.control!r}. Use 'strain' or 'stress'.")
        if self._start not in (None, *get_args(Start)):
            raise self._error(f"start is {self._start!r}. Use 'rest', 'flow' or 'cycle'.")
        if self._period is not None and not 0 < self._period < np.inf:
            raise self._error(f"the period is {self._period}. Give a positive time in seconds.")
        if any(x is not None and x.size != self.time.size for x in (self._strain, self._stress)):
            raise self._error("time, strain and stress differ in length. Give one value a sample.")
        if self.imposed.size < MIN_POINTS:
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
        """Whether that signal was recorded."""
        return (self._strain if signal == "strain" else self._stress) is not None

    @property
    def strain(self) -> np.ndarray:
        if self._strain is None:
            raise self._error("it has no strain. Add a column of strain or of rate.")
        return self._strain

    @property
    def stress(self) -> np.ndarray:
        if self._stress is None:
            raise self._error("it has no stress. Add a column of stress.")
        return self._stress

    @property
    def imposed(self) -> np.ndarray:
        """The controlled signal."""
        return self.strain if self.control == "strain" else self.stress

    @cached_property
    def elapsed(self) -> np.ndarray:
        """Time since the first sample, which is the time of every smooth curve."""
        return self.time - self.time[0]

    @cached_property
    def oscillation(self) -> Oscillation | None:
        """The harmonics of the controlled signal, if it goes through at least one whole cycle."""
        fit = fit_oscillation(self.elapsed, self.imposed, self._period)
        declared = self._start == "cycle" or self._period is not None
        whole = self.elapsed[-1] + 1.5 * np.diff(self.time).max() >= 0.995 * fit.period
        return fit if whole and (declared or repeats(self.elapsed, self.imposed, fit)) else None

    @property
    def period(self) -> float | None:
        """The period of the controlled signal, whether or not the response has settled."""
        return self.oscillation.period if self.oscillation else None

    @cached_property
    def start(self) -> Start:
        """Whether the record starts at rest, in mid-flow or on a steady cycle."""
        if self._start == "cycle" and self.oscillation is None:
            raise self._error("it holds less than one cycle. Leave out start='cycle'.")
        if self._start is not None:
            return self._start
        limits = ((self._strain, _STRAIN_AT_REST), (self._stress, _STRESS_AT_REST))
        signals = [(x, limit) for x, limit in limits if x is not None]
        at_rest = all(
            abs(x[0]) <= limit * np.abs(x).max() + 3 * noise_level(self.time, x)
            for x, limit in signals
        )
        if fit := self.oscillation:
            gap = max(unsettled_by(self.elapsed, x, fit.period) for x, _ in signals)
            one_sided = abs(fit.mean) > 0.5 * abs(fit.amplitudes[0])
            stress_gap = self.has("stress") and unsettled_by(self.elapsed, self.stress, fit.period)
            leaves_rest = at_rest and (one_sided or (stress_gap or 0) > 0.002)
            loaded = one_sided and self.control == "stress"  # an imposed mean is no offset
            if gap <= _SETTLED and not leaves_rest and not loaded:
                return "cycle"
        return "rest" if at_rest else "flow"

    def _smoothed(self, signal: Control) -> PPoly:
        values = self.strain if signal == "strain" else self.stress
        if self.oscillation and self.start == "cycle":
            if signal == self.control:
                return self.oscillation.curve()
            return fit_oscillation(self.elapsed, values, self.period).curve()
        return smooth(self.elapsed, values)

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


def require_trainable(experiments: Sequence[Experiment]) -> None:
    """Raise unless every experiment has a strain that changes and a stress that responds."""
    if not experiments:
        raise InputError("There are no experiments. Give at least one record of stress and strain.")
    for experiment in experiments:
        if np.ptp(experiment.strain) == 0:
            raise experiment._error("its strain is constant. Check the column, or leave it out.")
        if not experiment.stress.any():
            raise experiment._error("its stress is all zero. Check the column, or leave it out.")
