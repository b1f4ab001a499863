"""The band on a law that depends on a condition.

At each value it is a plain band. Its axes carry the doubt in the dependence too, and beyond the
range that was measured its misfit grows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import LabTest, SteadyTest
from ..law import ShiftedLaw
from ..law.shifted import Dependence
from ..law.templates import carried
from .across_levels import Piece, at_each_value, joined, pieces_of
from .band import Band, Bounds
from .response import Response

_SHIFT_DOUBT = 0.1  # of the logarithm of the shift beyond the range
_DRIFT = 0.03  # the least misfit that is added, half a range beyond it


@dataclass(frozen=True, eq=False)
class ShiftedBand(Band):
    """The band at the reference, which `at` takes to another value.

    Attributes:
        dependence: The change in that of `shifted` along each of the `axes`.
    """

    shifted: ShiftedLaw
    dependence: Dependence

    def at(self, value: float) -> Band:
        """The band on `shifted.at(value)`."""
        shifted, extra = self.shifted, self._beyond(value)
        axes = shifted.changes_at(value, carried(self.axes, self.law, shifted.law), self.dependence)
        rivals = [shifted.with_law(x.pruned()).at(value) for x in self.rivals]
        misfit = {kind: math.hypot(x, extra) for kind, x in self.misfit.items()}
        return Band.on_one_template(shifted.at(value), axes, rivals, misfit)  # pyright: ignore

    def _beyond(self, value: float) -> float:
        """The relative error that going outside the range may add."""
        condition = self.shifted.condition
        if condition.measured is None:
            return 0.0
        ends = np.array([condition.nearest_measured(value), value])
        reach = np.ptp(condition.distance(np.array(condition.measured))) / 2
        further = np.ptp(condition.distance(ends)) / (reach or np.inf)
        shift = np.ptp(np.log(self.shifted.factors(ends)[0]))
        return math.hypot(
            _SHIFT_DOUBT * shift, max(_DRIFT, 2 * min(self.misfit.values())) * further
        )

    def around(
        self,
        tests: Sequence[LabTest],
        predictions: Sequence[Response | SteadyTest],
        steady: bool | None = None,
    ) -> list[Bounds]:
        """As `Band.around`, with each test at its own value of the condition."""

        def run(value: float, group: list[tuple[int, Piece]]) -> list[Bounds]:
            own = [
                x.replace(piece.rows) if isinstance(x := predictions[index], SteadyTest) else x
                for index, piece in group
            ]
            return self.at(value).around([piece.test for _, piece in group], own, steady)

        def whole(own: list[Piece], found: list[Bounds]) -> Bounds:
            if len(own) == 1:
                return found[0]
            ends = joined(own, [{k: np.array(x) for k, x in each.items()} for each in found])
            return {signal: (low, high) for signal, (low, high) in ends.items()}

        pieces = [pieces_of(x, self.shifted.condition) for x in tests]
        return list(map(whole, pieces, at_each_value(pieces, run)))
