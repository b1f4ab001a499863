"""What every kind of test has: a name, a flow, and measured signals to compare a law with."""

import abc
import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

Flow = Literal["shear", "uniaxial", "planar"]
Signal = Literal["strain", "rate", "stress", "n1", "storage", "loss"]
Geometry = Literal["plate", "cone", "cylinder", "vane"]

_ISOTHERMAL = 3.0  # K; a thermostat and viscous heating stay within this


def ramp_in(temperature: np.ndarray | None) -> tuple[float, float] | None:
    """The lowest and highest of some temperatures, unless they are about one."""
    if temperature is None or np.isnan(temperature).all():
        return None
    low, high = np.nanquantile(temperature, [0.02, 0.98])  # a few stray readings make no ramp
    ends = float(np.nanmin(temperature)), float(np.nanmax(temperature))
    return ends if high - low > _ISOTHERMAL else None


class Conditions(TypedDict, total=False):
    """The optional arguments of every kind of test.

    Attributes:
        temperature: In °C: one value, or one a row with NaN where it is unknown.
        geometry: Between parallel "plate"s the strain is that at the rim, and the stress 2M/πR³.
        inertia: Of motor and geometry, in Pa s²: the stress that a unit acceleration takes.
        at: Any other conditions by name, such as `{"concentration": 2.0}`.
    """

    temperature: ArrayLike | None
    geometry: Geometry | None
    inertia: float | None
    at: Mapping[str, float] | None


class Source(NamedTuple):
    """Where a test was read from."""

    lines: np.ndarray  # of its rows
    file: str = ""
    place: int = 0  # of that file among those read
    guessed: bool = False  # which signal was imposed was told from the shapes of the two


class LabTest(abc.ABC):
    """A time series (`Experiment`), a `FlowCurve`, or a sweep of `Moduli`."""

    source: Source | None = None

    def __init__(self, name: str, flow: Flow) -> None:
        self.name = name
        self.flow: Flow = flow
        if flow not in get_args(Flow):
            raise self._error(f"flow is {flow!r}. Use 'shear', 'uniaxial' or 'planar'.")

    def _set_conditions(
        self,
        size: int,
        temperature: ArrayLike | None = None,
        geometry: Geometry | None = None,
        inertia: float | None = None,
        at: Mapping[str, float] | None = None,
    ) -> None:
        for name, x in at.items() if isinstance(at, Mapping) else [(None, at)] * (at is not None):
            if not (isinstance(name, str) and isinstance(x, Real) and math.isfinite(x)):
                raise self._error("`at` must give a finite number for each condition, by its name.")
            if name == "temperature":
                raise self._error("`at` is for other conditions. Give temperature= instead.")
        self.at = {name: float(x) for name, x in (at or {}).items()}
        if geometry not in (None, *get_args(Geometry)):
            known = ", ".join(get_args(Geometry))
            raise self._error(f"geometry is {geometry!r}. Use one of: {known}.")
        if inertia is not None and not 0 <= inertia < np.inf:
            raise self._error(f"the inertia is {inertia}. Give it in Pa s², and not below zero.")
        if temperature is not None and np.ndim(temperature) == 0:
            temperature = np.full(size, temperature)
        self.temperature = self._optional("temperature", temperature, size)
        self.geometry: Geometry | None = geometry
        self.inertia = inertia

    def conditions(self, rows: np.ndarray | slice = np.s_[:]) -> Conditions:
        """Those under which the rows were measured."""
        temperature = None if self.temperature is None else self.temperature[rows]
        apparatus = Conditions(geometry=self.geometry, inertia=self.inertia)
        return Conditions(temperature=temperature, at=self.at or None) | apparatus

    @abc.abstractmethod
    def rescaled(self, time: float, stress: float) -> Self:
        """The test as it would be if all times and all stresses were so many times larger."""

    @property
    def held_temperature(self) -> float | None:
        """Its typical temperature, if that is known."""
        known = self.temperature is not None and np.isfinite(self.temperature).any()
        return float(np.nanmedian(np.asarray(self.temperature))) if known else None

    @property
    def temperature_ramp(self) -> tuple[float, float] | None:
        """The lowest and highest temperature, if the test was not at one."""
        return ramp_in(self.temperature)

    @property
    @abc.abstractmethod
    def measured(self) -> dict[Signal, np.ndarray]:
        """The signals that were not imposed, with NaN where a row lacks one."""

    @abc.abstractmethod
    def _error_in(self, predicted: np.ndarray, measured: np.ndarray) -> float: ...

    @property
    def file(self) -> str:
        """The name of the file that it came from, without its folder, or nothing."""
        return Path(self.source.file).name if self.source else ""

    @property
    def needs_tensor(self) -> bool:
        """Whether it shows more than the shear stress in shear."""
        return self.flow != "shear" or "n1" in self.measured

    def errors_of(self, prediction: Any) -> dict[Signal, float]:
        """The relative error in each measured signal that is not all zero, and was predicted."""
        return {
            name: self._error_in(np.asarray(predicted), measured)
            for name, measured in self.measured.items()
            if np.nan_to_num(measured).any()
            and (predicted := getattr(prediction, name)) is not None
        }

    def error_of(self, prediction: Any) -> float | None:
        """The mean of those errors, or `None` if there are none."""
        errors = [*self.errors_of(prediction).values()]
        return float(np.mean(errors)) if errors else None

    @staticmethod
    def _present(signals: Mapping[Signal, np.ndarray | None]) -> dict[Signal, np.ndarray]:
        return {name: x for name, x in signals.items() if x is not None and np.isfinite(x).any()}

    def _from_here[T: LabTest](self, copy: T, rows: np.ndarray | slice) -> T:
        copy.source = self.source and self.source._replace(lines=self.source.lines[rows])
        return copy

    def _error(self, message: str) -> InputError:
        return InputError(f"Experiment {self.name!r}: {message}")

    def _column(self, label: str, values: ArrayLike, gaps: bool = False) -> np.ndarray:
        try:
            column = np.array(values, dtype=float)
        except (TypeError, ValueError) as fault:
            raise self._error(f"{label} must hold only numbers ({fault}).") from None
        if column.ndim != 1 or not (np.isfinite(column) | (gaps & np.isnan(column))).all():
            raise self._error(f"{label} must be one row of finite numbers. Drop missing samples.")
        column.flags.writeable = False
        return column

    def _optional(self, label: str, values: ArrayLike | None, size: int) -> np.ndarray | None:
        """A column that may be absent, or have gaps."""
        if values is None:
            return None
        if (column := self._column(label, values, gaps=True)).size != size:
            raise self._error(f"{label} has {column.size} values for {size} rows. Give one a row.")
        return column
