"""The constants that turn torque into stress, and angle into strain."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from ..data import MIN_POINTS
from ..data.cycles import fit_oscillation
from .hints import Hints
from .steps import steps_of
from .table import Table, Unusable

_TOLERANCE = 0.01  # exports have as few as three digits
_SHARE = 0.8  # of the rows that must agree

# Amplitudes are the last resort, since the instrument corrects some of them for inertia.
_RATIOS = {
    "stress_constant": ([("stress", "torque")], [("stress_amplitude", "torque_amplitude")]),
    "strain_constant": (
        [("strain", "angle"), ("rate", "speed")],
        [("strain_amplitude", "angle_amplitude")],
    ),
}
_AMPLITUDE_OF = {"torque_amplitude": "torque", "angle_amplitude": "angle"}
_NEEDS = {"torque": "stress_constant", "angle": "strain_constant", "speed": "strain_constant"}
_WORDS = {
    "stress_constant": ("stress", "torque", "Pa/(N m)"),
    "strain_constant": ("strain", "angle", "1/rad"),
}

Constants = Callable[..., list[float]]  # `Geometry.factors` for one step


class Geometry:
    """The constants of one file, worked out when a step first needs them."""

    def __init__(self, tables: Sequence[Table], hints: Hints) -> None:
        self._tables, self._hints = tables, hints
        self._by_sweep: dict[tuple[str, str], list[Table]] = {}
        for table in tables:
            self._by_sweep.setdefault((table.context.parent, table.context.name), []).append(table)
        self._shown_by, self._shown_by_cycles = cache(self._shown_by), cache(self._shown_by_cycles)

    def factors(self, step: Table, *quantities: str) -> list[float]:
        """What turns each quantity into a stress, a strain or a rate. It is 1 for one of those."""
        names = [_NEEDS.get(quantity) for quantity in quantities]
        found = [next(filter(None, self._estimates(x, step)), None) if x else 1.0 for x in names]
        if missing := {
            x: _WORDS[x] for x, value in zip(names, found, strict=True) if x and not value
        }:
            lacks = " and ".join(f"{raw} but no {signal}" for signal, raw, _ in missing.values())
            options = " and ".join(f"--given {x}=VALUE, in {missing[x][2]}" for x in missing)
            raise Unusable(
                f"it has {lacks}, and the file does not give the geometry's constants. Add"
                f" {options}."
            )
        return [value for value in found if value]

    def _estimates(self, name: str, step: Table) -> Iterator[float | None]:
        """From the user, else the rows of the step's table, of the others, or the file's header."""
        yield getattr(self._hints, name)
        yield self._shown_by(step.context.sweep, name, False)
        yield self._shown_by(None, name, False)
        yield step.context.constants.get(name)
        yield self._shown_by(None, name, True)
        yield self._shown_by_cycles(step.context.sweep, name)

    def _shown_by(self, sweep: tuple[str, str] | None, name: str, amplitudes: bool) -> float | None:
        """The one ratio that the tables of a sweep, or all the tables, show, if there is one."""
        found = []
        for table in self._tables if sweep is None else self._by_sweep[sweep]:
            for part in (table.only(waveform=False), table.only(waveform=True)):
                ratios = [_ratio(part, *pair) for pair in _RATIOS[name][amplitudes]]
                found += list(filter(None, map(_common_value, [part.values(name), *ratios])))[:1]
        return float(np.median(found)) if found and np.ptp(found) <= _TOLERANCE * found[0] else None

    def _shown_by_cycles(self, sweep: tuple[str, str], name: str) -> float | None:
        """The amplitude that is stated for each cycle, over the first harmonic of its waveform."""
        signal, raw, _ = _WORDS[name]
        ratios = []
        for step in (step for table in self._by_sweep[sweep] for step in steps_of(table)):
            wave = step.table.only(waveform=True).values(raw)
            if step.cycle_rows and wave.size >= MIN_POINTS and np.isfinite(wave).all():
                fit = fit_oscillation(np.arange(wave.size, dtype=float), wave, None)
                summary = step.table.only(waveform=False)
                stated = np.fmax(summary.values(signal), summary.values(f"{signal}_amplitude"))
                ratios.append(stated[0] / abs(fit.amplitudes[0]))
        return _common_value(np.array(ratios))


def _ratio(table: Table, above: str, below: str) -> np.ndarray:
    # rSpace puts the amplitudes of torque and angle into the columns of their samples.
    raw = below if table.used(below) else _AMPLITUDE_OF.get(below, below)
    return table.values(above) / table.values(raw)


def _common_value(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values) & (values != 0)]
    middle = float(np.median(values)) if values.size else 0.0
    agree = middle > 0 and np.mean(np.abs(values - middle) <= _TOLERANCE * middle) >= _SHARE
    return middle if agree else None
