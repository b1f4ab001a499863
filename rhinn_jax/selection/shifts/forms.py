"""The ways in which a law may depend on a condition, from the simplest on."""

from typing import Literal, NamedTuple

from ...data.levels import TEMPERATURE
from ...law import Condition


class ShiftForm(NamedTuple):
    """Which numbers of a `Dependence` are fitted.

    Attributes:
        own: Which of the law's numbers have a slope of their own: those with a time in their
            unit, or all. With "bent" they all have a bend too.
    """

    time: bool = True
    curved: bool = False
    modulus: bool = False
    own: Literal["", "times", "all", "bent"] = ""

    @property
    def fewest_levels(self) -> int:
        """That fix it. With one more, it can be tested on one that is left out."""
        return 1 + self.time + self.curved + (self.own == "bent")

    def name(self, condition: Condition) -> str:
        if not self.time:
            return "no dependence"
        straight = "power-law" if condition.logarithmic else "exponential"
        names = ("Arrhenius", "WLF") if condition.name == TEMPERATURE else (straight, "curved")
        curve = names[self.curved]
        return {
            "": f"one {curve} shift of all times" + ", and one of the modulus" * self.modulus,
            "times": f"{curve} shifts, one for each time and viscosity",
            "all": f"{curve} shifts, one for each parameter",
            "bent": f"{curve} shifts, one for each parameter and each with its own curvature",
        }[self.own]


NONE = ShiftForm(time=False)
SHIFTS = tuple(
    ShiftForm(True, curved, modulus) for curved in (False, True) for modulus in (False, True)
)
OWN = tuple(
    ShiftForm(True, curved, True, own)
    for own in ("times", "all", "bent")
    for curved in (False, True)
)
FORMS = (NONE, *SHIFTS, *OWN)
