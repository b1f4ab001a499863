"""Choosing a law by simulation: fits, a search over terms, evidence and rivals.

Everything here runs on the host in float64, around one compiled kernel (`midpoint`).
"""

from .checks import Check
from .probes import Cycle
from .proposals import Features
from .result import Candidate, Curves, Estimate, Rival, Selection, Verdict, Waveform
from .scales import Scales
from .verbs import assess, compare, fit, select

__all__ = [
    "Candidate",
    "Check",
    "Curves",
    "Cycle",
    "Estimate",
    "Features",
    "Rival",
    "Scales",
    "Selection",
    "Verdict",
    "Waveform",
    "assess",
    "compare",
    "fit",
    "select",
]
