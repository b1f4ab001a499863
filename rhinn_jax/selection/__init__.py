"""Choosing a law by simulation: fits, searches over terms and over parts, evidence and rivals.

Everything here runs on the host in float64, around the rheometer's grid integrator.
"""

from .checks import Check
from .given import Model
from .policy import DEFAULT_POLICY, Policy
from .proposals import Derivatives
from .result import (
    Candidate,
    Comparison,
    Curves,
    Cycle,
    Estimate,
    FitStats,
    FitStatus,
    Rival,
    Selection,
    Verdict,
)
from .scales import Scales
from .verbs import assess, compare, fit, fit_and_assess, select

__all__ = [
    "DEFAULT_POLICY",
    "Candidate",
    "Check",
    "Comparison",
    "Curves",
    "Cycle",
    "Derivatives",
    "Estimate",
    "FitStats",
    "FitStatus",
    "Model",
    "Policy",
    "Rival",
    "Scales",
    "Selection",
    "Verdict",
    "assess",
    "compare",
    "fit",
    "fit_and_assess",
    "select",
]
