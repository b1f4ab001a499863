"""Writing results so that a reader sees the old file or the new one, never a part."""

import csv
import io
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from .errors import InputError

PathLike = str | os.PathLike[str]
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts with these


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Replace `path` with `content` in one step, creating its folder if need be."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as fault:
        raise OSError(fault.errno, fault.strerror, str(path)) from fault
    finally:
        draft.unlink(missing_ok=True)


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would take for a formula gains an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    write_atomically(path, text.getvalue())


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_MARKS) else cell


def refuse_to_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise if an output is one of the inputs, under any name or inside an input folder."""
    sources = [Path(source) for source in inputs if Path(source).exists()]
    for output in filter(Path.exists, map(Path, outputs)):
        if any(source.samefile(output) or source.samefile(output.parent) for source in sources):
            raise InputError(
                f"{output} is an input and would be overwritten. Choose another --out."
            )
