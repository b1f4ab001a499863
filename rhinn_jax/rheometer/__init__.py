"""A virtual rheometer: any standard test on any law."""

from . import protocols
from .experiments import predict, predict_all, simulated_experiment
from .fourier import Harmonics, harmonics
from .protocols import Protocol
from .response import Response, Status
from .simulation import simulate
from .sweeps import flow_curve, moduli, steady_cycles

__all__ = [
    "Harmonics",
    "Protocol",
    "Response",
    "Status",
    "flow_curve",
    "harmonics",
    "moduli",
    "predict",
    "predict_all",
    "protocols",
    "simulate",
    "simulated_experiment",
    "steady_cycles",
]
