"""Tests that have a steady state on each row: flow curves, and sweeps of moduli."""

import abc
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .lab_test import Conditions, Flow, LabTest, Signal

MAX_ROWS = 10_000
_HELD = 1.2  # a setting whose largest value is within this factor of its smallest is not swept


def is_held(setting: np.ndarray) -> bool:
    """Whether a positive setting has about one value. One with NaN has not."""
    return bool(setting.max() < _HELD * setting.min())


class SteadyTest(LabTest):
    """A prediction is a test of the same class, with the measured signals filled in."""

    @property
    @abc.abstractmethod
    def kind(self) -> str: ...

    @property
    @abc.abstractmethod
    def swept(self) -> np.ndarray:
        """The setting that changes from row to row."""

    @abc.abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    def replace(self, rows: np.ndarray | slice = np.s_[:], **changes: Any) -> Self:
        """Those rows, with the arguments that this test was given unless they are changed."""
        columns = {label: None if x is None else x[rows] for label, x in self._columns().items()}
        arguments: dict[str, Any] = {"name": self.name, "flow": self.flow, **self.conditions(rows)}
        arguments |= columns | changes
        return self._from_here(type(self)(**arguments), rows)

    def rescaled(self, time: float, stress: float) -> Self:
        factors = {"rate": 1 / time, "omega": 1 / time, "strain": 1.0}
        columns = ((name, x) for name, x in self._columns().items() if x is not None)
        return self.replace(np.s_[:], **{k: factors.get(k, stress) * x for k, x in columns})

    @property
    def is_swept(self) -> bool:
        """Whether any setting changes. If none does, time or temperature was swept."""
        return not is_held(self.swept)

    def _error_in(self, predicted: np.ndarray, measured: np.ndarray) -> float:
        """Its values span decades, so each point has its own relative error, up to 1."""
        known = np.nan_to_num(measured) != 0
        return float(np.fmin(np.abs(predicted[known] / measured[known] - 1), 1).mean())

    def _setting(self, label: str, values: ArrayLike) -> np.ndarray:
        column = self._column(label, np.atleast_1d(values))
        if not 0 < column.size <= MAX_ROWS:
            raise self._error(f"it has {column.size} rows. Give 1 to {MAX_ROWS:,}.")
        return column

    @property
    def ok(self) -> bool:
        """Of a prediction: whether the law has a steady state on every row."""
        return self.failure() is None

    def failure(self) -> str | None:
        first = next(iter(self.measured.values()), np.full(self.swept.size, np.nan))
        if not (lost := int(np.isnan(first).sum())):
            return None
        return f"The law has no steady state on {lost} of the {first.size} rows."

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.swept.size} points)"


class FlowCurve(SteadyTest):
    """The steady stress and N1, in Pa, at each rate in 1/s. NaN marks what was not measured."""

    def __init__(
        self,
        rate: ArrayLike,
        stress: ArrayLike | None = None,
        *,
        n1: ArrayLike | None = None,
        name: str = "flow curve",
        flow: Flow = "shear",
        **conditions: Unpack[Conditions],
    ) -> None:
        super().__init__(name, flow)
        self.rate = self._setting("rate", rate)
        self.stress = self._optional("stress", stress, self.rate.size)
        self.n1 = self._optional("n1", n1, self.rate.size)
        self._set_conditions(self.rate.size, **conditions)

    @property
    def kind(self) -> str:
        return "flow curve"

    @property
    def swept(self) -> np.ndarray:
        return np.abs(self.rate)

    @property
    def measured(self) -> dict[Signal, np.ndarray]:
        return self._present({"stress": self.stress, "n1": self.n1})

    def _columns(self) -> dict[str, Any]:
        return {"rate": self.rate, "stress": self.stress, "n1": self.n1}


class Moduli(SteadyTest):
    """G′ and G″ of the first harmonic, in Pa, at each angular frequency and strain amplitude.

    Args:
        omega: In rad/s. It and `strain` broadcast.
        strain: The amplitude, as a fraction. NaN or `None` stands for the linear limit.
    """

    def __init__(
        self,
        omega: ArrayLike,
        storage: ArrayLike | None = None,
        loss: ArrayLike | None = None,
        *,
        strain: ArrayLike | None = None,
        name: str = "moduli",
        flow: Flow = "shear",
        **conditions: Unpack[Conditions],
    ) -> None:
        super().__init__(name, flow)
        amplitudes = self._column(
            "strain", np.atleast_1d(np.nan if strain is None else strain), True
        )
        omegas = self._setting("omega", omega)
        size = max(omegas.size, amplitudes.size)
        if {omegas.size, amplitudes.size} - {1, size}:
            raise self._error("omega and strain differ in length. Give one value, or one a row.")
        self.omega = self._setting("omega", np.broadcast_to(omegas, size))
        self.strain = np.broadcast_to(amplitudes, size)
        if (self.omega <= 0).any() or (self.strain <= 0).any():
            raise self._error("omega and the strain amplitude must be positive. Drop other rows.")
        if flow != "shear":
            raise self._error("moduli are those of shear. Leave its flow out.")
        self.storage = self._optional("storage", storage, size)
        self.loss = self._optional("loss", loss, size)
        self._set_conditions(size, **conditions)

    @property
    def sweeps_amplitude(self) -> bool:
        return is_held(self.omega) and bool(np.isfinite(self.strain).all())

    @property
    def kind(self) -> str:
        return "amplitude sweep" if self.sweeps_amplitude else "frequency sweep"

    @property
    def swept(self) -> np.ndarray:
        return self.strain if self.sweeps_amplitude else self.omega

    @property
    def measured(self) -> dict[Signal, np.ndarray]:
        return self._present({"storage": self.storage, "loss": self.loss})

    @property
    def magnitude(self) -> np.ndarray:
        """|G*|, from whichever moduli a row has."""
        return np.sqrt(np.nansum(np.square([*self.measured.values()]), axis=0))

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("omega", "strain", "storage", "loss")}
