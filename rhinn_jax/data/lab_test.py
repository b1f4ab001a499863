"""What every kind of test has: a name, a flow, and measured signals to compare a law with."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

Flow = Literal["shear", "uniaxial"]
Signal = Literal["strain", "rate", "stress", "n1", "storage", "loss"]
T = TypeVar("T", bound="LabTest")


class Source(NamedTuple):
    """Where a test was read from."""

    lines: np.ndarray  # of its rows
    file: str = ""
    place: int = 0  # of that file among those read


class LabTest(abc.ABC):
    """A time series (`Experiment`), a `FlowCurve`, or a sweep of `Moduli`."""

    source: Source | None = None

    def __init__(self, name: str, flow: Flow) -> None:
        self.name = name
        self.flow: Flow = flow
        if flow not in get_args(Flow):
            raise self._error(f"flow is {flow!r}. Use 'shear' or 'uniaxial'.")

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

    def _from_here(self, copy: T, rows: np.ndarray | slice) -> T:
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
