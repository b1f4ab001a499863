"""From experiments to a law, with an honest word on how far the data determine it."""

from .fitting import MODELS, fit, fit_each, model_named
from .job import discover
from .result import Discovery

__all__ = ["MODELS", "Discovery", "discover", "fit", "fit_each", "model_named"]
