"""Laws, of free terms or of physical parts: what they mean, how they print, and their files."""

from . import assemblies, families, state_families
from .assembly import AnyLaw, Assembly
from .closure import Closure
from .families import CARBOPOL
from .law import Law
from .library import PAPER_LIBRARY, RICH_LIBRARY, Library, Parameter
from .model_file import from_model, load_law, read_model, save_law, to_model
from .parts import PARTS, Part
from .shifted import Condition, ShiftedLaw, plain
from .tensor_forms import tensor_form
from .term import Term

__all__ = [
    "CARBOPOL",
    "PAPER_LIBRARY",
    "PARTS",
    "RICH_LIBRARY",
    "AnyLaw",
    "Assembly",
    "Closure",
    "Condition",
    "Law",
    "Library",
    "Parameter",
    "Part",
    "ShiftedLaw",
    "Term",
    "assemblies",
    "families",
    "from_model",
    "load_law",
    "plain",
    "read_model",
    "save_law",
    "state_families",
    "tensor_form",
    "to_model",
]
