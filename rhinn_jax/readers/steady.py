"""From a table with a steady state on each row to a flow curve or a sweep of moduli."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..data import Moduli, Source, SteadyTest
from ..data.lab_test import ramp_in
from ..data.levels import NEW_TEMPERATURE
from ..data.steady_tests import is_held
from ..data.training import FEWEST_ROWS
from ..errors import InputError
from .conditions import apparatus_of, flow_of, normal_stress_of, temperature_of
from .flags import within_range
from .geometry import Constants
from .hints import Hints
from .kinds import steady_kind
from .steps import Step
from .table import Note, Table, Unusable, dropped

Columns = dict[str, np.ndarray]

_SUMMARIES = ("total", "sum", "mean", "average")
_NO_MODULI = (
    "it holds no waveforms and no moduli. Export the test again, with one or the other, or name"
    " them with --column storage_modulus=NAME and --column loss_modulus=NAME."
)
_STEADY_STRESS = 1.05  # largest over smallest, of an amplitude that the instrument holds


def gathered(steps: Sequence[Step], hints: Hints) -> Iterator[tuple[Step, list[Step]]]:
    """Each step, and those of a point or two that follow it and were added to its sweep."""
    runs: list[list[Step]] = []
    for step in steps:
        if runs and _extends(runs[-1], step, hints):
            runs[-1].append(step)
        else:
            runs.append([step])
    for first, *others in runs:
        if others and steady_kind(
            whole := first.table.followed_by([x.table for x in others]), hints
        ):
            yield Step(whole), others
        else:
            yield from ((step, []) for step in (first, *others))


def _extends(run: list[Step], step: Step, hints: Hints) -> bool:
    def layout(table: Table) -> list[object]:
        return [(c.heading, c.to_si, c in table.numeric and c.filled.any()) for c in table.columns]

    def is_scrap(x: Step) -> bool:
        return not x.cycle_rows and 0 < x.table.lines.size < FEWEST_ROWS

    if not (is_scrap(step) and step.table.follows(run[-1].table)):
        return False
    alike = layout(step.table) == layout(run[0].table)
    return alike and (is_scrap(run[0]) or steady_kind(run[0].table, hints) is Moduli)


def isotherms(table: Table) -> list[tuple[str, Table]]:
    """The sweeps at one temperature after another, each with an ending for its name."""
    temperature, whole = temperature_of(table), [("", table)]
    if temperature is None or (table.tidy and table.all("experiment")):
        return whole
    cuts = 1 + np.flatnonzero(np.abs(np.diff(temperature)) > NEW_TEMPERATURE)
    settings = table.used("omega", "frequency", "rate", "strain_amplitude", "strain")
    if not (ramp_in(temperature) and 0 < cuts.size < temperature.size / FEWEST_ROWS):
        return whole
    parts = np.split(np.arange(temperature.size), cuts)
    if all(is_held(np.abs(column.values[parts[0]])) for column in settings):
        return whole
    return [(f" at {np.median(temperature[rows]):.4g} °C", table.take(rows)) for rows in parts]


def steady_test_of(
    table: Table, kind: type[SteadyTest], name: str, constants: Constants, hints: Hints, note: Note
) -> SteadyTest:
    """The test, without the rows that lack a setting or, if one is needed, any response."""
    table = within_range(table, hints, note)
    if kind is Moduli:
        settings, responses = _moduli_columns(table, hints, note)
        valid = (settings["omega"] > 0) & ~(settings["strain"] <= 0)
    else:
        settings, responses = _flow_curve_columns(table, constants, note)
        valid = np.isfinite(settings["rate"])
    if hints.both_signals:
        if not responses:
            no_stress = f"{table.lacks('stress')} --column viscosity=NAME serves too."
            raise Unusable(_NO_MODULI if kind is Moduli else no_stress)
        valid &= np.isfinite(np.array([*responses.values()])).any(axis=0)
    if not valid.any():
        raise Unusable("it has no valid points.")
    if not valid.all():
        note(dropped(table.lines[~valid].tolist(), valid.size, "with a missing value"))
    if hints.both_signals and valid.size == 1:
        if name.strip(" :").lower() in _SUMMARIES:
            raise Unusable(f"line {table.lines[0]} sums up other rows, and is no test. Delete it.")
        note(f"line {table.lines[0]} is a test by itself. If it belongs to another, mend its name.")
    columns = settings | responses | _present(temperature=temperature_of(table))
    arguments = {label: x[valid] for label, x in columns.items()}
    arguments |= apparatus_of(table, hints, note)
    flow = flow_of(table, hints if kind is not Moduli else Hints())
    test = kind(**arguments, name=name, flow=flow)  # pyright: ignore
    test.source = Source(table.lines[valid])
    if hints.both_signals and valid.size > 1 and not (table.tidy or test.temperature_ramp):
        _require_a_sweep(test, table.take(valid))
    return test


def _require_a_sweep(test: SteadyTest, table: Table) -> None:
    timed = table.used("time", "step_time")
    if not isinstance(test, Moduli):
        if not (test.is_swept or timed):
            raise Unusable("it is at one rate, and has no time column. Export it with one.")
        return
    if not is_held(test.omega):
        return
    stress = np.fmax(table.values("stress_amplitude"), table.values("stress"))
    one_stress = timed and stress.max() < _STEADY_STRESS * stress.min()
    if np.isnan(test.strain).all() and not timed:
        raise Unusable("its moduli are at one frequency, and it has no column of strain amplitude.")
    if one_stress or table.context.kind == "time sweep" or not test.is_swept:
        raise Unusable(
            "it is a time sweep: moduli at one frequency and amplitude, to which no law is fitted."
        )


def _present(**columns: np.ndarray | None) -> Columns:
    return {label: x for label, x in columns.items() if x is not None}


def _moduli_columns(table: Table, hints: Hints, note: Note) -> tuple[Columns, Columns]:
    held = {**table.context.held, **hints.held}
    needed = (("omega", "frequency"), ("storage_modulus",), ("loss_modulus",))
    table.require_numbers(*filter(None, (table.column(*names) for names in needed)))
    storage, loss = table.in_si("storage_modulus"), table.in_si("loss_modulus")
    both = storage is not None and loss is not None
    size = np.hypot(storage, loss) if both else table.values("complex_modulus")  # pyright: ignore
    if (omega := table.in_si("omega", "frequency")) is None:
        omega = size / table.values("complex_viscosity")  # |G*| = ω|η*|
        stated = 2 * np.pi * hints.frequency if hints.frequency else held.get("omega", np.nan)
        if "omega" in held and not (hints.frequency or np.isfinite(omega).any()):
            note(f"the frequency is {stated:.4g} rad/s, as the text above the table states.")
        omega = np.where(np.isfinite(omega), omega, stated)
    if not np.isfinite(omega).any():
        raise Unusable(
            "its moduli have no frequency. Add a column, --given frequency=HZ or omega=RAD_PER_S."
        )
    responses = _present(storage=storage, loss=loss)
    if not both:
        size = np.where(np.isnan(size), omega * table.values("complex_viscosity"), size)
        responses = _from_phase(table, responses, size) | responses
        size = np.hypot(*responses.values()) if len(responses) == 2 else size
    if (strain := table.in_si("strain_amplitude", "strain")) is None:
        stress = table.in_si("stress_amplitude", "stress")
        strain = (held.get("stress", np.nan) if stress is None else stress) / size
        strain = np.where(np.isnan(strain), held.get("strain", np.nan), strain)
    return {"omega": omega, "strain": strain}, responses


def _from_phase(table: Table, moduli: Columns, size: np.ndarray) -> Columns:
    """Both moduli, from the phase angle or its tangent, and from one of them or |G*|."""
    phase = table.values("phase")
    phase = np.where(np.isnan(phase), np.arctan(table.values("loss_factor")), phase)
    shares = {"storage": np.cos(phase), "loss": np.sin(phase)}
    size = next((x / shares[name] for name, x in moduli.items()), size)
    found = {name: np.where(np.isinf(size), np.nan, size) * x for name, x in shares.items()}
    return {name: x for name, x in found.items() if np.isfinite(x).any()}


def _flow_curve_columns(table: Table, constants: Constants, note: Note) -> tuple[Columns, Columns]:
    needed = table.column("rate"), table.column("stress", "viscosity")
    table.require_numbers(*filter(None, needed))  # so that all the missing units are named at once
    rate, stress = table.in_si("rate"), table.in_si("stress")
    viscosity = table.in_si("viscosity") if rate is None or stress is None else None
    if stress is None and viscosity is None and (torque := table.in_si("torque")) is not None:
        stress = torque * constants("torque")[0]
    if rate is None and stress is not None and viscosity is not None:
        rate = stress / viscosity
    if rate is None and (speed := table.in_si("speed")) is not None:
        rate = speed * constants("speed")[0]
    if rate is None:
        raise InputError(table.lacks("rate"))
    if stress is None and viscosity is not None:
        stress = viscosity * rate
    return {"rate": rate}, _present(stress=stress, n1=normal_stress_of(table, note))
