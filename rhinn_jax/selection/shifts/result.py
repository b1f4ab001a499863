"""What is known of a law's dependence on temperature, or on another condition."""

from dataclasses import dataclass
from typing import NamedTuple

from ...data import LabTest
from ...data.levels import TEMPERATURE
from ...law import ShiftedLaw
from ..result import Estimate


class Isotherm(NamedTuple):
    """One level of the condition.

    Attributes:
        time_factor, modulus_factor: a and b of the best single shift.
        fitted_factor: The a that this level would choose by itself.
        error, left_out_error: Of the law, as fitted and when it is fitted to the other levels.
        shifted: The tests, moved to the reference by that shift.
    """

    value: float
    time_factor: float
    modulus_factor: float
    fitted_factor: float
    error: float
    left_out_error: float | None
    shifted: tuple[LabTest, ...]


class Tried(NamedTuple):
    """The best fit in one form of dependence."""

    form: str
    size: int  # how many numbers the dependence has
    error: float
    left_out_error: float | None


@dataclass(frozen=True)
class Superposition:
    """A law's dependence on a condition, and the evidence for it.

    Attributes:
        holds: Whether one shift lays all curves on a master curve, or `None` if it is unclear.
        estimates: Activation energies, WLF constants or slopes, with their intervals.
        shift: The best law with a single shift, which is `law` unless superposition fails.
    """

    law: ShiftedLaw
    chosen: Tried
    holds: bool | None
    estimates: tuple[Estimate, ...]
    isotherms: tuple[Isotherm, ...]
    tried: tuple[Tried, ...]
    shift: ShiftedLaw
    shift_error: float

    @property
    def headline(self) -> str:
        name, error = self.law.condition.label, self.shift_error
        subject = f"Time-{name} superposition"
        if self.holds is None:
            return f"{subject} cannot be judged: no form of dependence comes within {error:.0%}."
        if self.holds:
            return f"{subject} holds: the curves fall on one, to within {error:.1%}."
        return f"{subject} fails: the best single shift is {error:.1%} wrong."

    def sentences(self) -> list[str]:
        condition, (form, _, error, left_out) = self.law.condition, self.chosen
        name, count = condition.label, len(self.isotherms)
        levels = "temperatures" if condition.name == TEMPERATURE else f"values of {name}"
        tested = f"With {count} {levels}, none can be left out to test that."
        if left_out is not None:
            tested = f"Its error is {error:.1%}, and {left_out:.1%} at {levels} left out in turn."
        return [
            self.headline,
            f"From {condition.shown(*condition.measured or ())} the law has {form}. {tested}",
            f"The law's numbers are those {condition.where(condition.reference)}.",
        ]
