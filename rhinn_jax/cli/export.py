"""`rhinn export`: a law as source code, or as a model for a flow solver."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite, write_atomically
from .models import Model, ModelName, Temperature, open_model
from .running import say

Form = Literal["numpy", "jax", "c", "latex", "openfoam"]
_BY_SUFFIX: dict[str, Form] = {".c": "c", ".h": "c", ".tex": "latex"}


def _of_the_cases(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="OpenFOAM's cases")


def export(
    model: ModelName,
    to: Annotated[
        Form | None, typer.Option(help="By default it follows the name of --out, or is numpy.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A file to write, in place of printing. OpenFOAM's folder.")
    ] = None,
    tensor: Annotated[
        bool, typer.Option("--tensor", help="Export a classical equation in its tensor form.")
    ] = False,
    temperature: Temperature = None,
    rate: Annotated[
        float | None, _of_the_cases("In 1/s. By default a tenth of the largest in the data.")
    ] = None,
    density: Annotated[float | None, _of_the_cases("In kg/m³. By default 1000.")] = None,
) -> None:
    """Write a law as self-contained Python or C, as LaTeX, or as a model for OpenFOAM."""
    form = to or _BY_SUFFIX.get(out.suffix if out else "", "numpy")
    options = {name: x for name, x in (("rate", rate), ("density", density)) if x is not None}
    if options and form != "openfoam":
        raise InputError(f"--{min(options)} applies only to --to openfoam. Leave it out.")
    opened = open_model(model).at(temperature)
    opened = _as_tensor(opened) if tensor else opened
    if form == "openfoam":
        _to_openfoam(opened, out, options)
    elif out is None:
        print(_source(opened, form), end="")
    else:
        refuse_to_overwrite([out], opened.files)
        write_atomically(out, _source(opened, form))
        say(f"Wrote {out}")


def _as_tensor(model: Model) -> Model:
    from ..law import Assembly
    from ..law.tensor_forms import tensor_form, why_only_shear

    if isinstance(model.law, Assembly):
        return model
    if (form := tensor_form(model.law)) is None:
        raise InputError(f"No classical tensor form is known. {why_only_shear(model.law)}")
    say(f"This is the upper-convected form of {form.family!r}. It gives {form.agreement}.")
    details = {**model.details, "family": form.family, "unmeasured": ["n1", "extension"]}
    return model._replace(law=form.law, details=details)


def _source(model: Model, form: Literal["numpy", "jax", "c", "latex"]) -> str:
    from ..law import Assembly
    from ..law.export import to_c, to_python
    from ..law.tensor_forms import why_only_shear

    law, details = model.law, model.details
    if form == "latex":
        return "".join(f"\\[ {equation} \\]\n" for equation in law.latex())
    if not isinstance(law, Assembly):
        say(why_only_shear(law))
    return to_c(law, details) if form == "c" else to_python(law, form, details)


def _to_openfoam(model: Model, out: Path | None, options: dict[str, float]) -> None:
    from ..law.provenance import limits
    from ..openfoam import COMMANDS, write_openfoam

    if out is None:
        raise InputError("--to openfoam writes a folder. Name it with --out.")
    channel, *_ = write_openfoam(model.law, out, model.details, **options)
    say("\n".join(limits(model.law, model.details)))
    say(f"Wrote {out}, for a rate of {channel.rate:g} /s and {channel.density:g} kg/m³. Run there:")
    say("\n".join(f"    {command}" for command in COMMANDS))
