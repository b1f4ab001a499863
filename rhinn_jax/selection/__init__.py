"""Choosing a law by simulation: fits, searches over terms and over parts, evidence and rivals.

Everything here runs on the host in float64, around the rheometer's grid integrator.
"""

from .checks import Check
from .given import Model
from .imagined import Imagined
from .policy import DEFAULT_POLICY, Policy
from .proposals import Derivatives
from .result import (
    Allowances,
    Candidate,
    Comparison,
    Curves,
    Estimate,
    FitStats,
    FitStatus,
    Rival,
    Selection,
    Trust,
    Verdict,
)
from .scales import Scales
from .shifts import Superposition, fit_across, select_across
from .verbs import assess, compare, fit, fit_and_assess, select

__all__ = [
    "DEFAULT_POLICY",
    "Allowances",
    "Candidate",
    "Check",
    "Comparison",
    "Curves",
    "Derivatives",
    "Estimate",
    "FitStats",
    "FitStatus",
    "Imagined",
    "Model",
    "Policy",
    "Rival",
    "Scales",
    "Selection",
    "Superposition",
    "Trust",
    "Verdict",
    "assess",
    "compare",
    "fit",
    "fit_across",
    "fit_and_assess",
    "select",
    "select_across",
]
