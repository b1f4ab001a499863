"""What the user knows and the file does not say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..data import Control, Flow, Geometry
from ..errors import InputError
from .units import to_si

# The quantities that an option may name, each with units to suggest.
USUAL_UNITS = {
    "time": ("s", "ms", "min"),
    "strain": ("1", "%"),
    "stress": ("Pa", "kPa", "MPa", "mPa"),
    "rate": ("1/s",),
    "torque": ("Nm", "mNm", "uNm"),
    "angle": ("rad", "mrad", "deg"),
    "speed": ("rad/s", "rpm"),
    "omega": ("rad/s",),
    "frequency": ("Hz",),
    "storage_modulus": ("Pa", "kPa", "MPa"),
    "loss_modulus": ("Pa", "kPa", "MPa"),
    "strain_amplitude": ("1", "%"),
    "stress_amplitude": ("Pa", "kPa"),
    "viscosity": ("Pa.s", "mPa.s"),
    "n1": ("Pa", "kPa"),
    "complex_modulus": ("Pa", "kPa", "MPa"),
    "relaxation_modulus": ("Pa", "kPa", "MPa"),
    "compliance": ("1/Pa", "1/kPa", "1/MPa"),
    "temperature": ("C", "K"),
}
# The facts that are words, with their choices.
CHOICES = {
    "control": ("strain", "stress"),
    "decimal": ("point", "comma"),
    "kind": ("series", "curve"),
    "flagged": ("drop", "keep"),
    "flow": get_args(Flow),
    "geometry": get_args(Geometry),
}
HELD = ("rate", "stress", "strain")


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The keyword arguments of `read`.

    Attributes:
        columns: For a quantity, the heading of its column or its number, counting from 1.
        units: For a quantity, the unit of a column that states none.
        frequency: In Hz, of waveforms that have neither a time nor a frequency column.
        stress_constant: Stress over torque, in Pa/(N m).
        strain_constant: Strain over angle, in 1/rad.
        rate, stress, strain: The value, in 1/s, Pa or as a fraction, at which a signal that has no
            column was held. For moduli, a stress or strain is the amplitude.
        flow: Of a table that does not state it.
        geometry, inertia: As in `Conditions`. They replace what a file says.
        kind: Whether a table of time, rate and stress is a time "series" or a flow "curve".
        flagged: Whether to "keep" the points that the instrument flags as out of range.
        sheet: The sheets of a workbook to read: a name, a pattern or a number, counting from 1.
        control: The signal that the instrument imposed.
        decimal: The decimal mark, for a file in which 1,234 could be read both ways.
        both_signals: Whether the response must be there too. A prediction does without it.
    """

    columns: Mapping[str, str | int] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    frequency: float | None = None
    stress_constant: float | None = None
    strain_constant: float | None = None
    rate: float | None = None
    stress: float | None = None
    strain: float | None = None
    flow: Flow | None = None
    geometry: Geometry | None = None
    inertia: float | None = None
    kind: Literal["series", "curve"] | None = None
    flagged: Literal["drop", "keep"] = "drop"
    sheet: str | int | None = None
    control: Control | None = None
    decimal: Literal["point", "comma"] | None = None
    both_signals: bool = True

    def __post_init__(self) -> None:
        for quantity in self.columns:
            _require_among("--column", quantity, (*USUAL_UNITS, "experiment"))
        for quantity, unit in self.units.items():
            _require_among("--unit", quantity, tuple(USUAL_UNITS))
            if to_si(quantity, unit) is None:
                _require_among(f"--unit {quantity}", unit, USUAL_UNITS[quantity])
        for fact, choices in CHOICES.items():
            if getattr(self, fact) is not None:
                _require_among(f"--given {fact}", getattr(self, fact), choices)
        for fact in ("frequency", "stress_constant", "strain_constant"):
            if (value := getattr(self, fact)) is not None and not 0 < value < math.inf:
                raise InputError(f"The {fact} is given as {value:g}. Give a positive number.")
        if not 0 <= (self.inertia or 0) < math.inf:
            raise InputError(f"The inertia is given as {self.inertia:g}. Give zero or more.")
        if len(self.held) > 1:
            raise InputError(
                f"Both {' and '.join(self.held)} are given. Give the one that was held."
            )
        for fact, value in self.held.items():
            if not math.isfinite(value):
                raise InputError(f"The {fact} is given as {value:g}. Give a finite number.")

    @property
    def held(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in HELD if getattr(self, name) is not None}


def _require_among(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option} does not take {value!r}. Use one of: {', '.join(choices)}.")
