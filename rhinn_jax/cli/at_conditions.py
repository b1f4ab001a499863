"""What `rhinn predict` writes and says of the temperature, if the law depends on it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .models import Model
from .running import say
from .tables import extremes

if TYPE_CHECKING:
    import numpy as np

    from ..data import LabTest, SteadyTest
    from ..rheometer import Response


def left_out(model: Model, tests: Sequence["LabTest"]) -> dict["LabTest", str]:
    """The tests that the law cannot run, each with the reason."""
    from ..rheometer.across_levels import why_unpredictable

    law = model.shifted
    return {x: why for x in tests if law and (why := why_unpredictable(x, law.condition))}


def column(test: "LabTest") -> dict[str, "np.ndarray"]:
    return {} if test.temperature is None else {"temperature_c": test.temperature}


def warn(model: Model, tests: Sequence["LabTest"]) -> None:
    """Say which tests state no condition, and whether any lie outside the range."""
    from ..data.levels import value_of
    from ..rheometer.across_levels import pieces_of

    if model.shifted is None:
        return
    condition = model.shifted.condition
    pieces = [piece for x in tests for piece in pieces_of(x, condition)]
    if unknown := [x.test.name for x in pieces if value_of(x.test, condition.name) is None]:
        others = f" and {len(unknown) - 1} more" * (len(unknown) > 1)
        say(
            f"Warning: rows of {unknown[0]!r}{others} state no {condition.label}, so they were"
            f" predicted {condition.where(condition.reference)}."
        )
    model.warn_beyond(x.value for x in pieces)


def reached(
    model: Model, tests: Sequence["LabTest"], predictions: Sequence["Response | SteadyTest"]
) -> dict[str, list[float]]:
    """The extremes and the frequencies of the predictions, shifted to the law's reference."""
    from ..data import SteadyTest
    from ..rheometer.across_levels import Piece, pieces_of

    found: dict[str, list[float]] = {}
    law = model.shifted
    for test, whole in zip(tests, predictions, strict=True):
        for value, rows, x in (
            pieces_of(test, law.condition) if law else [Piece(0, slice(None), test)]
        ):
            time, stress = map(float, law.factors(value)) if law else (1.0, 1.0)
            period = getattr(x, "period", None)
            own = extremes([whole.replace(rows) if isinstance(whole, SteadyTest) else whole])
            own["omega"] = [2 * math.pi / period] if period else list(getattr(x, "omega", ()))
            factors = {"strain": 1.0, "rate": time, "stress": 1 / stress, "omega": time}
            for name, factor in factors.items():
                found.setdefault(name, []).extend(factor * each for each in own[name])
    return found
