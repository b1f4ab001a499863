"""Experiments, and the smooth histories fitted to them."""

from .experiment import Control, Experiment, Start, require_trainable
from .history import History, kinematics
from .measures import noise_level, padded_size, relative_absolute_error

__all__ = [
    "Control",
    "Experiment",
    "History",
    "Start",
    "kinematics",
    "noise_level",
    "padded_size",
    "relative_absolute_error",
    "require_trainable",
]
