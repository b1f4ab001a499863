"""Reading experiments from tables and from the files that rheometers write.

A file becomes rows of cells (`sheets`), then tables (`layout`) whose columns are recognised by a
vocabulary, then steps (`steps`), each of one kind (`kinds`). A step is a steady test (`steady`) or
a record (`signals`). `collection` joins records, and cuts them, into experiments.
"""

from .hints import Hints
from .sources import Reading, ReadingWarning, read, survey
from .tidy import write_tidy

__all__ = ["Hints", "Reading", "ReadingWarning", "read", "survey", "write_tidy"]
