"""The units that a column may have, in their usual spellings."""

import math
import re
import unicodedata

_TURN = 2 * math.pi
_GRAM_CENTIMETRE = 9.80665e-5  # N m


def _spelled(factors: dict[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in factors.items() for word in words.split()}


# Spellings are as `_plain` leaves them; factors lead to SI units, and to a fraction for strain.
_TIME = _spelled(
    {
        "s sec secs second seconds sek sekunden seconde secondes": 1,
        "ms msec millisecond milliseconds": 1e-3,
        "us usec": 1e-6,
        "min mins minute minutes minuten": 60,
        "h hr hrs hour hours std": 3600,
    }
)
_STRAIN = _spelled(
    {
        "1 - -- frac fraction unitless dimensionless strainunits mm/mm m/m": 1,
        "% pct pc percent percentage prozent pourcent": 1e-2,
        "‰": 1e-3,
    }
)
_PER_SECOND = "1/s /s s-1 1s s1 pers 1pers invs 1/sec sec-1 persec persecond"
_RATE = _spelled({_PER_SECOND: 1, "%/s": 1e-2, "1/min min-1 permin": 1 / 60})
_STRESS = _spelled(
    {
        "pa pascal pascals n/m2": 1,
        "millipa": 1e-3,
        "hpa mbar": 1e2,
        "kpa kn/m2": 1e3,
        "bar": 1e5,
        "megapa n/mm2": 1e6,
        "gpa": 1e9,
        "dyn/cm2 dyne/cm2 dynes/cm2": 0.1,
        "psi": 6894.757,
    }
)
_TORQUE = _spelled(
    {
        "nm": 1,
        "ncm": 1e-2,
        "mnm nmm millinm": 1e-3,
        "unm micronm": 1e-6,
        "nnm": 1e-9,
        "gcm gfcm": _GRAM_CENTIMETRE,
        "dyncm dynecm": 1e-7,
    }
)
_VISCOSITY = _spelled({"pas": 1, "millipas cp cps": 1e-3, "kpas": 1e3, "p poise": 0.1})
_ANGLE = _spelled({"rad": 1, "mrad": 1e-3, "urad": 1e-6, "° deg degrees": _TURN / 360})
_SPEED = _spelled({"rad/s": 1, "mrad/s": 1e-3, "rpm 1/min min-1 u/min": _TURN / 60, "1/s": _TURN})
_OMEGA = _spelled({"rad/s rads rads-1 rad/sec radpers": 1, "hz": _TURN})  # all to rad/s
_INERTIA = _spelled({"kgm2 nms2": 1, "mnms2": 1e-3, "unms2": 1e-6, "gcm2": 1e-7})
# What a degree is in kelvins, and the reading at 0 °C.
_DEGREES = {
    word: scale
    for words, scale in {
        "°c oc c degc celsius": (1, 0),
        "k kelvin": (1, 273.15),
        "°f degf": (5 / 9, 32),
    }.items()
    for word in words.split()
}

UNITS: dict[str, dict[str, float]] = {
    "time": _TIME,
    "step_time": _TIME,
    "period": _TIME,
    "strain": _STRAIN,
    "strain_amplitude": _STRAIN,
    "rate": _RATE,
    "stress": _STRESS,
    "stress_amplitude": _STRESS,
    "storage_modulus": _STRESS,
    "loss_modulus": _STRESS,
    "complex_modulus": _STRESS,
    "n1": _STRESS,
    "normal_stress": _STRESS,
    "relaxation_modulus": _STRESS,
    "compliance": {
        spelling: 1 / factor
        for stress, factor in _STRESS.items()
        for spelling in (f"1/{stress}", f"{stress}-1", f"per{stress}")
    }
    | {"m2/n": 1, "cm2/dyn": 10},
    "loss_factor": {"1": 1, "-": 1},
    "phase": _ANGLE,
    "temperature": {word: degree for word, (degree, _) in _DEGREES.items()},
    "inertia": {"pas2": 1},
    "geometry_inertia": _INERTIA,
    "instrument_inertia": _INERTIA,
    "viscosity": _VISCOSITY,
    "complex_viscosity": _VISCOSITY,
    "torque": _TORQUE,
    "torque_amplitude": _TORQUE,
    "angle": _ANGLE,
    "angle_amplitude": _ANGLE,
    "speed": _SPEED,
    "frequency": _OMEGA | _spelled({_PER_SECOND: _TURN}),
    "omega": _OMEGA | _spelled({_PER_SECOND: 1}),
    "stress_constant": {
        f"{stress}/{torque}": _STRESS[stress] / _TORQUE[torque]
        for stress in _STRESS
        for torque in _TORQUE
    },
    "strain_constant": {"1/rad": 1, "1/s/rad/s": 1},
}


def _plain(unit: str) -> str:
    """One spelling for many. Only case tells mPa from MPa, so "mpa" stays unknown."""
    unit = unicodedata.normalize("NFKC", unit).replace("mPa", "millipa").replace("MPa", "megapa")
    unit = re.sub("[−–—]", "-", unit.casefold()).replace("μ", "u")
    return re.sub(r"[\s·⋅•.*_^()\[\]{}#]|(?<=[a-z])-(?=[a-z])", "", unit)


def to_si(quantity: str, unit: str | None) -> float | None:
    """The factor from `unit` to SI, or `None` if that is no unit of the quantity."""
    return None if unit is None else UNITS.get(quantity, {}).get(_plain(str(unit)))


def reading_at_zero(quantity: str, unit: str | None) -> float:
    """What the unit's scale shows at zero, which for a temperature is 0 °C."""
    return _DEGREES.get(_plain(unit or ""), (1, 0))[1] if quantity == "temperature" else 0


def is_unit(text: str) -> bool:
    """Whether the text can only be a unit. A bare "1" or "-" could be a value."""
    spelling = _plain(text)
    telling = "[" in text or spelling not in ("1", "-", "--")
    return telling and any(spelling in units for units in UNITS.values())
