"""The network as a closure: it stands for a fluidity or a viscosity, and is distilled to a formula.

`training` is the pure function that fits it to all the tests. `distillation` writes it in the terms
of `dictionary`, by way of `surrogate`, and `search` alternates between the two.
"""

from .hosts import Host
from .network import PositiveNetwork
from .result import Fitted, Function, Learned
from .search import learn
from .training import Problem, Schedule, Trained, train

__all__ = [
    "Fitted",
    "Function",
    "Host",
    "Learned",
    "PositiveNetwork",
    "Problem",
    "Schedule",
    "Trained",
    "learn",
    "train",
]
