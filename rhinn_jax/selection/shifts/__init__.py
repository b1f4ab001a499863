"""One law across temperatures, or across the values of another condition.

The searches find the law's form on a master curve, or on one isotherm. Its numbers and their
dependence are then fitted to all isotherms at once, each simulated at its own temperature.
"""

from .result import Isotherm, Superposition, Tried
from .verbs import fit_across, select_across

__all__ = ["Isotherm", "Superposition", "Tried", "fit_across", "select_across"]
