"""The paper's method: a network's derivatives, STRidge, and the loop that alternates them."""

from .departures import PUBLISHED, Departures
from .features import Features
from .fitting import Fit, fit, sketch
from .loop import ADO, Losses, Result
from .network import Network
from .problem import Problem, prepare
from .schedule import PAPER, QUICK, SHORT, Schedule, Tuning
from .second_order import as_integrable
from .stridge import stridge

__all__ = [
    "ADO",
    "PAPER",
    "PUBLISHED",
    "QUICK",
    "SHORT",
    "Departures",
    "Features",
    "Fit",
    "Losses",
    "Network",
    "Problem",
    "Result",
    "Schedule",
    "Tuning",
    "as_integrable",
    "fit",
    "prepare",
    "sketch",
    "stridge",
]
