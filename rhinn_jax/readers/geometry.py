"""The constants that turn torque into stress, and angle into strain."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .hints import Hints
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


Constant = Callable[[str], float]  # gives the stress or the strain constant by its name


class Geometry:
    """The constants of one file, worked out when a step first needs them."""

    def __init__(self, tables: Sequence[Table], hints: Hints) -> None:
        self._tables, self._hints = tables, hints
        self._found: dict[tuple[str, Table], float | None] = {}

    def constant(self, name: str, table: Table) -> float:
        """From the user, else that table's rows, the other tables' rows or the file's header."""
        if (name, table) not in self._found:
            self._found[name, table] = next(filter(None, self._estimates(name, table)), None)
        if constant := self._found[name, table]:
            return constant
        signal, raw, unit = {
            "stress_constant": ("stress", "torque", "Pa/(N m)"),
            "strain_constant": ("strain", "angle or speed", "1/rad"),
        }[name]
        raise Unusable(
            f"it has {raw} but no {signal}, and the file does not give the geometry's constant."
            f" Add --given {name}=VALUE, in {unit}."
        )

    def _estimates(self, name: str, table: Table) -> Iterator[float | None]:
        samples, amplitudes = _RATIOS[name]
        yield getattr(self._hints, name)
        yield _shown_by([table], name, samples)
        yield _shown_by(self._tables, name, samples)
        yield table.context.constants.get(name)
        yield _shown_by(self._tables, name, amplitudes)


def _shown_by(tables: Sequence[Table], name: str, pairs: list[tuple[str, str]]) -> float | None:
    """The one ratio that all the tables show, if there is one."""
    found = []
    for table in tables:
        for part in (table.only(waveform=False), table.only(waveform=True)):
            ratios = [part.values(name)] + [_ratio(part, *pair) for pair in pairs]
            found += list(filter(None, map(_common_value, ratios)))[:1]
    return float(np.median(found)) if found and np.ptp(found) <= _TOLERANCE * found[0] else None


def _ratio(table: Table, above: str, below: str) -> np.ndarray:
    # rSpace puts the amplitudes of torque and angle into the columns of their samples.
    raw = below if table.used(below) else _AMPLITUDE_OF.get(below, below)
    return table.values(above) / table.values(raw)


def _common_value(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values) & (values != 0)]
    middle = float(np.median(values)) if values.size else 0.0
    agree = middle > 0 and np.mean(np.abs(values - middle) <= _TOLERANCE * middle) >= _SHARE
    return middle if agree else None
