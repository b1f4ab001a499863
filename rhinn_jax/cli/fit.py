"""`rhinn fit`: a classical model, or the user's own, fitted to their tests."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, NoLawFound
from ..files import refuse_to_overwrite
from . import inputs, results
from .models import open_model
from .running import output_folder, progress, say

if TYPE_CHECKING:
    from ..data import LabTest
    from ..law import ShiftedLaw
    from ..selection import Model

_TABLE = "parameters.csv"


def fit(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A model.json, or a name such as maxwell or giesekus."
        ),
    ],
    files: inputs.Files,
    out: results.Out,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a parameter, in SI units.")
    ] = None,
    bound: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW:HIGH", help="Limit a parameter. Either may be left out."),
    ] = None,
    modes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default, as many as the data need.")
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help=f"Fit each file by itself, and write {_TABLE}.")
    ] = False,
    figures: results.Figures = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
    hold_out: inputs.HoldOut = None,
) -> None:
    """Fit one model to all the tests, with intervals, checks and a report."""
    from .. import discovery

    kinds, (start, sources) = results.formats(figures), _model(model)
    options: dict[str, Any] = {
        "fix": {name: _number("--fix", x) for name, x in inputs.pairs("--fix", fix, True).items()},
        "bounds": {name: _ends(x) for name, x in inputs.pairs("--bound", bound, True).items()},
        "modes": modes,
    }
    if each and hold_out:
        raise InputError("--each fits every test of each file. Leave out --hold-out.")
    tests, held_out = inputs.load(files, columns, units, given, only, hold_out)
    if each:
        return _fit_each(start, _by_file(tests), out, kinds, [*files, *sources], options)
    results.protect(out, [*files, *sources])
    with output_folder(out), progress() as step:
        step(f"Fitting {model}")
        found = discovery.fit(start, tests, held_out=held_out, **options)
        step("Writing the report")
        results.write(found, out, kinds)
    results.show(found, out)


def _model(name: str) -> tuple["Model | ShiftedLaw", list[Path]]:
    """A classical model by its name, or the law in a file. `./maxwell` names a file."""
    from ..discovery import model_named

    if name == "carbopol" or Path(name).suffix or Path(name).name != name:
        opened = open_model(name)
        return opened.shifted or opened.law, opened.files
    return model_named(name), []


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"{option} has {text!r} for a number. Write it in SI units, with a decimal point."
        ) from None


def _ends(text: str) -> tuple[float, float]:
    low, colon, high = (part.strip() for part in text.partition(":"))
    if not colon:
        raise InputError(f"--bound has {text!r} for its limits. Write NAME=LOW:HIGH.")
    return _number("--bound", low) if low else -math.inf, _number(
        "--bound", high
    ) if high else math.inf


def _by_file(tests: Sequence["LabTest"]) -> dict[str, list["LabTest"]]:
    """Each file's tests, under a name that suits a folder and is no other's."""
    files: dict[str, list[LabTest]] = {}
    for test in sorted(tests, key=lambda x: x.source.place if x.source else 0):
        files.setdefault(test.source.file if test.source else "", []).append(test)
    samples, seen = {}, Counter[str]([_TABLE])
    for file, own in files.items():
        name = stem = Path(file).stem.strip(". ") or "sample"
        while seen[name.casefold()]:
            seen[stem.casefold()] += 1
            name = f"{stem} ({seen[stem.casefold()]})"
        seen[name.casefold()] += 1
        samples[name] = own
    return samples


def _fit_each(
    model: "Model | ShiftedLaw",
    samples: dict[str, list["LabTest"]],
    out: Path,
    kinds: Sequence[str],
    sources: Sequence[Path],
    options: dict[str, Any],
) -> None:
    from ..discovery import fit_each

    refuse_to_overwrite([out / _TABLE], sources)
    for name in samples:
        results.protect(out / name, sources)
    with output_folder(out), progress() as step:
        fits = fit_each(model, samples, table=out / _TABLE, progress=step, **options)
        step("Writing the reports")
        for name, found in fits.items():
            if not isinstance(found, NoLawFound):
                results.write(found, out / name, kinds)
    for name, found in fits.items():
        if isinstance(found, NoLawFound):
            print(f"{name!r}: {found}")
        else:
            print(f"{name!r}: error {found.selection.chosen.error:.1%}")
    say(f"Wrote {out / _TABLE}, and a folder for each sample")
    if any(isinstance(found, NoLawFound) for found in fits.values()):
        raise typer.Exit(1)
