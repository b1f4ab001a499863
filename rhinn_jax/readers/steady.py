"""From a table with a steady state on each row to a flow curve or a sweep of moduli."""

from collections.abc import Callable

import numpy as np

from ..data import Moduli, Source, SteadyTest
from ..errors import InputError
from .geometry import Constant
from .hints import Hints
from .history import stated_flow
from .signals import require_numbers
from .table import Column, Table, Unusable

Note = Callable[[str], None]

_SUMMARIES = ("total", "sum", "mean", "average")
_NO_MODULI = "it holds no waveforms and no moduli. Export the test again, with one or the other."


def steady_test_of(
    table: Table, kind: type[SteadyTest], name: str, constant: Constant, hints: Hints, note: Note
) -> SteadyTest:
    """The test, without the rows that lack a setting or, if one is needed, any response."""
    if kind is Moduli:
        settings, responses = _moduli_columns(table, hints)
        valid = (settings["omega"] > 0) & ~(settings["strain"] <= 0)
    else:
        settings, responses = _flow_curve_columns(table, constant)
        valid = np.isfinite(settings["rate"])
    if hints.both_signals:
        if not responses:
            raise Unusable(_NO_MODULI if kind is Moduli else "it has no column of stress.")
        valid &= np.isfinite([*responses.values()]).any(axis=0)
    if not valid.any():
        raise Unusable("it has no valid points.")
    if not valid.all():
        count, first = np.sum(~valid), table.lines[~valid][0]
        note(f"dropped {count} of {valid.size} rows with a missing value (first: line {first}).")
    if hints.both_signals and valid.size == 1:
        if name.strip(" :").lower() in _SUMMARIES:
            raise Unusable(f"line {table.lines[0]} sums up other rows, and is no test. Delete it.")
        note(f"line {table.lines[0]} is a test by itself. If it belongs to another, mend its name.")
    columns = {label: x[valid] for label, x in (settings | responses).items()}
    test = kind(**columns, name=name, flow=stated_flow(table))  # pyright: ignore[reportAbstractUsage]
    if isinstance(test, Moduli) and table.context.exported and not test.is_swept:
        raise Unusable(
            "it holds moduli at one frequency and amplitude, against time or temperature."
        )
    test.source = Source(table.lines[valid])
    return test


def _in_si(table: Table, *quantities: str) -> np.ndarray | None:
    column: Column | None = table.column(*quantities)
    if column is not None:
        require_numbers(table, [column])
    return None if column is None else column.si


def _present(**columns: np.ndarray | None) -> dict[str, np.ndarray]:
    return {label: x for label, x in columns.items() if x is not None}


def _moduli_columns(
    table: Table, hints: Hints
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    responses = _present(
        storage=_in_si(table, "storage_modulus"), loss=_in_si(table, "loss_modulus")
    )
    size = np.hypot(*responses.values()) if len(responses) == 2 else table.values("complex_modulus")
    if (omega := _in_si(table, "omega", "frequency")) is None:
        omega = size / table.values("complex_viscosity")  # |G*| = ω|η*|
        omega = np.where(np.isfinite(omega), omega, 2 * np.pi * (hints.frequency or np.nan))
    if not np.isfinite(omega).any():
        raise Unusable("its moduli have no frequency. Add a column, or --given frequency=HZ.")
    if (strain := _in_si(table, "strain_amplitude", "strain")) is None:
        stress = _in_si(table, "stress_amplitude", "stress")
        strain = np.full(omega.size, np.nan) if stress is None else stress / size
    if np.isnan(strain).all() and np.nanmax(omega) < 1.01 * np.nanmin(omega) and omega.size > 1:
        raise Unusable("its moduli are at one frequency, and it has no column of strain amplitude.")
    return {"omega": omega, "strain": strain}, responses


def _flow_curve_columns(
    table: Table, constant: Constant
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    rate, stress = _in_si(table, "rate"), _in_si(table, "stress")
    viscosity = _in_si(table, "viscosity") if rate is None or stress is None else None
    if stress is None and (torque := _in_si(table, "torque")) is not None and viscosity is None:
        stress = torque * constant("stress_constant")
    if rate is None and stress is not None and viscosity is not None:
        rate = stress / viscosity
    if rate is None and (speed := _in_si(table, "speed")) is not None:
        rate = speed * constant("strain_constant")
    if rate is None:
        raise InputError("it is a flow curve with no column of rate. Add one.")
    if stress is None and viscosity is not None:
        stress = viscosity * rate
    return {"rate": rate}, _present(stress=stress, n1=_in_si(table, "n1"))
