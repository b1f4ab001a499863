"""A virtual rheometer: any standard test, or any measured one, on any law."""

from . import protocols
from .band import Band
from .band_file import load_band
from .experiments import predict, predict_all, read_off, simulated_experiment
from .fourier import Harmonics, harmonics
from .grid import Grid
from .measurement import Measurement, measurements
from .protocol import Protocol
from .response import Response, Status
from .solving import simulate, solve
from .sweeps import flow_curve, moduli, steady_cycles

__all__ = [
    "Band",
    "Grid",
    "Harmonics",
    "Measurement",
    "Protocol",
    "Response",
    "Status",
    "flow_curve",
    "harmonics",
    "load_band",
    "measurements",
    "moduli",
    "predict",
    "predict_all",
    "protocols",
    "read_off",
    "simulate",
    "simulated_experiment",
    "solve",
    "steady_cycles",
]
