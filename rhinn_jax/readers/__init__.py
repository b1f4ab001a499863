"""Reading experiments from tables and from the files that rheometers write."""

from .sources import read

__all__ = ["read"]
