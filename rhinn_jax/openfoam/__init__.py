"""An assembly as a laminar model for OpenFOAM, with cases that run it, and their results."""

from .cases import Case, cases_for
from .folder import COMMANDS, write_openfoam

__all__ = ["COMMANDS", "Case", "cases_for", "write_openfoam"]
