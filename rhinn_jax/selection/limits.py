"""Parameters that the user fixes or bounds."""

import math
from collections.abc import Iterable, Mapping

from ..errors import InputError

Limits = Mapping[str, tuple[float, float]]  # by name; a parameter with equal limits is fixed


def limits_of(
    fix: Mapping[str, float] | None, bounds: Mapping[str, tuple[float, float]] | None
) -> Limits:
    fix, bounds = fix or {}, bounds or {}
    if both := fix.keys() & bounds.keys():
        raise InputError(f"{min(both)} is both fixed and bounded. Keep one of the two.")
    for name, x in fix.items():
        if not math.isfinite(x):
            raise InputError(f"{name} is fixed at {x}. Give a finite number.")
    for name, (low, high) in bounds.items():
        if not low < high:
            raise InputError(
                f"The bounds on {name} are {low:g} and {high:g}. Give the lower first."
            )
    return {name: (float(x), float(x)) for name, x in fix.items()} | dict(bounds)


def require_known(limits: Limits, names: Iterable[str], positive: Iterable[str]) -> None:
    """Raise unless each limit is on one of the names, and leaves room if that is `positive`."""
    names = list(dict.fromkeys(names))
    if unknown := limits.keys() - set(names):
        raise InputError(
            f"The model has no parameter {min(unknown)!r:.60}. Use one of: {', '.join(names)}."
        )
    for name in limits.keys() & set(positive):
        if limits[name][1] <= 0:
            raise InputError(f"{name} must be positive. Allow it a value above zero.")
