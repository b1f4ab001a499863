"""Terms, libraries and laws: what they mean, how they print, and how they are stored."""

from . import families, state_families
from .families import CARBOPOL
from .law import Law
from .library import PAPER_LIBRARY, RICH_LIBRARY, Library, Parameter
from .model_file import from_model, load_law, read_model, save_law, to_model
from .term import Term

__all__ = [
    "CARBOPOL",
    "PAPER_LIBRARY",
    "RICH_LIBRARY",
    "Law",
    "Library",
    "Parameter",
    "Term",
    "families",
    "from_model",
    "load_law",
    "read_model",
    "save_law",
    "state_families",
    "to_model",
]
