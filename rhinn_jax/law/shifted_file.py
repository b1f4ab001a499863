"""The entry "condition" of `model.json`: how a law's numbers depend on temperature or the like."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from .assembly import AnyLaw
from .law import Law
from .scaling import powers_of, scaling_of
from .shifted import Condition, Dependence, ShiftedLaw

CURVE = ("time_slope", "curvature", "modulus_slope")
_EQUATIONS = {
    "g": "z/(1 + curvature*z)",
    "a": "exp(time_slope*g)",
    "b": "exp(modulus_slope*z/(1 + modulus_curvature*z))",
    "number": "number_at_reference*a**time_power*b**modulus_power*exp(slope*g + bend*g**2)",
}
_FAULTS = (AttributeError, LookupError, OverflowError, TypeError, ValueError)


def condition_to_model(shifted: ShiftedLaw) -> dict[str, Any]:
    """The entry, for a law that is pruned."""
    law, condition, dependence = shifted.law, shifted.condition, shifted.dependence
    pascal, second = powers_of(law)
    columns = {"time_power": second, "modulus_power": pascal}
    columns |= {"slope": np.asarray(dependence.slopes), "bend": np.asarray(dependence.bends)}
    rules = [
        {key: _brief(column[row]) for key, column in columns.items()} for row in range(len(second))
    ]
    distance = "log(value/reference)" if condition.logarithmic else "value - reference"
    curve = (dependence.time, dependence.curvature, dependence.modulus)
    return {
        "name": condition.name,
        "reference": condition.reference,
        "range": condition.measured,
        "logarithmic": condition.logarithmic,
        **dict(zip(CURVE, map(float, curve), strict=True)),
        "modulus_curvature": condition.usual_curvature,
        **by_number(law, rules),
        "equations": {"z": distance} | _EQUATIONS,
    }


def _brief(values: np.ndarray) -> float | list[float]:
    return values.tolist() if np.ptp(values) else float(np.ravel(values)[0])


def by_number[T](law: AnyLaw, rows: list[T]) -> dict[str, list[T] | dict[str, T]]:
    """Rows that go with the law's `numbers`, as a file holds them."""
    count = len(law.terms) if isinstance(law, Law) else 0
    parameters = dict(zip(sorted(law.parameters), rows[count:], strict=True))
    return {"coefficients": rows[:count], "parameters": parameters}


def in_rows[T](law: AnyLaw, entry: Mapping[str, Any], absent: T) -> Iterator[T]:
    """The reverse of `by_number`. A number that was written into a term has no row in the file."""
    yield from entry["coefficients"]
    yield from (entry["parameters"].get(name, absent) for name in sorted(law.parameters))


def shifted_from_model(law: AnyLaw, entry: Mapping[str, Any]) -> ShiftedLaw:
    """The law with that entry's dependence. The powers follow from the law, and are not read."""
    shape = law.numbers().shape
    try:
        curve = [np.array(float(entry[key])) for key in CURVE]
        rules = [*in_rows(law, entry, {})]
        own = [
            np.array([np.broadcast_to(x.get(key, 0.0), shape[1:]) for x in rules], float)
            for key in ("slope", "bend")
        ]
        name, reference, logarithmic = entry["name"], entry["reference"], entry["logarithmic"]
        ends = None if entry["range"] is None else sorted(map(float, entry["range"]))
        fits = isinstance(name, str) and isinstance(logarithmic, bool) and own[0].shape == shape
        fits = fits and set(entry["parameters"]) <= set(law.parameters)
        fits = fits and all(np.isfinite(x).all() for x in (*curve, *own, ends or 0))
        low, high = ends or (0, 0)
        condition = Condition(name, float(reference), (low, high) if ends else None, logarithmic)
    except _FAULTS:
        fits = False
    if not fits:
        raise InputError(
            'Its "condition" is not that of its law. Restore it, or fit the law again.'
        )
    for value in ends or ():
        condition.require_possible(value)
    scaling_of(law)  # a law that cannot be shifted is refused now, and not in use
    return ShiftedLaw(law, Dependence(*curve, *own), condition).pruned()
