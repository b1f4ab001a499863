"""Choosing a law by simulation: fits, a search over terms, evidence and rivals.

Everything here runs on the host in float64, around the rheometer's grid integrator.
"""

from .checks import Check
from .policy import DEFAULT_POLICY, Policy
from .proposals import Derivatives
from .result import (
    Candidate,
    Curves,
    Cycle,
    Estimate,
    FitStats,
    FitStatus,
    Rival,
    Selection,
    Verdict,
    Waveform,
)
from .scales import Scales
from .verbs import assess, compare, fit, select

__all__ = [
    "DEFAULT_POLICY",
    "Candidate",
    "Check",
    "Curves",
    "Cycle",
    "Derivatives",
    "Estimate",
    "FitStats",
    "FitStatus",
    "Policy",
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
