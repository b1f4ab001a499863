"""A law that depends on a condition, taken at one value, with what its file then says of it."""

from collections.abc import Iterable

from .assembly import AnyLaw
from .provenance import Details, is_size
from .shifted import Condition, ShiftedLaw

_MARGIN = 0.01  # of the range: a thermostat's error is no extrapolation


def fixed_at(
    law: AnyLaw | ShiftedLaw, details: Details | None, value: float | None = None
) -> tuple[AnyLaw, Details]:
    """The plain law at that value or the reference. Its details get a note, and a shifted range."""
    details = details or {}
    if not isinstance(law, ShiftedLaw):
        return law, details
    condition = law.condition
    value = condition.reference if value is None else value
    fixed, (time, stress) = law.at(value), map(float, law.factors(value))
    sentences = [f"This is the law {condition.where(value)}.", beyond(condition, [value])]
    notes = notes if isinstance(notes := details.get("notes"), list) else []
    changed = {"notes": [*(x.replace("°", "deg ") for x in sentences if x), *notes]}
    if isinstance(covered := details.get("range"), dict):
        factors = {"rate": 1 / time, "omega": 1 / time, "stress": stress}
        changed["range"] = {k: _times(x, factors.get(k, 1)) for k, x in covered.items()}  # pyright: ignore
    return fixed, {**details, **changed}


def _times(entry: object, factor: float) -> object:
    if isinstance(entry, list):
        return [x * factor if is_size(x) else x for x in entry]
    return entry * factor if is_size(entry) else entry


def beyond(condition: Condition, values: Iterable[float]) -> str | None:
    """A sentence on the values that lie outside the range that was measured, if any do."""
    if condition.measured is None:
        return None
    margin = _MARGIN * (condition.measured[1] - condition.measured[0]) * (not condition.logarithmic)
    outside = sorted({x for x in values if abs(x - condition.nearest_measured(x)) > margin})
    if not outside:
        return None
    ends = " and ".join(map(condition.shown, dict.fromkeys((outside[0], outside[-1]))))
    return (
        f"The {condition.label} reaches {ends}, outside the range that the data covered,"
        f" {condition.shown(*condition.measured)}."
    )
