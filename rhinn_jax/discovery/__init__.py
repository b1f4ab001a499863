"""From experiments to a law, with an honest word on how far the data determine it."""

from .job import discover
from .result import Discovery

__all__ = ["Discovery", "discover"]
