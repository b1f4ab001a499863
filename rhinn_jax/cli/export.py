"""`rhinn export`: a law as source code."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..files import refuse_to_overwrite, write_atomically
from .models import ModelName, open_model
from .running import say

Form = Literal["numpy", "jax", "c", "latex"]
_BY_SUFFIX: dict[str, Form] = {".c": "c", ".h": "c", ".tex": "latex"}


def export(
    model: ModelName,
    to: Annotated[
        Form | None, typer.Option(help="By default it follows the name of --out, or is numpy.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A file to write, in place of printing.")] = None,
) -> None:
    """Write a law as a self-contained Python or C function, or as LaTeX."""
    from ..law.export import to_c, to_python

    opened = open_model(model)
    form = to or _BY_SUFFIX.get(out.suffix if out else "", "numpy")
    if form == "latex":
        source = "".join(f"\\[ {equation} \\]\n" for equation in opened.law.latex())
    else:
        source = to_c(opened.law) if form == "c" else to_python(opened.law, form)
    if out is None:
        print(source, end="")
        return
    refuse_to_overwrite([out], opened.files)
    write_atomically(out, source)
    say(f"Wrote {out}")
