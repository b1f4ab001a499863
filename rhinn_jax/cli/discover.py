"""`rhinn discover` and `rhinn demo`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..errors import InputError
from . import inputs, results
from .running import output_folder, progress, say

if TYPE_CHECKING:
    from ..data import LabTest


def discover(
    files: inputs.Files,
    out: results.Out,
    method: Annotated[
        Literal["auto", "paper"],
        typer.Option(help="auto searches by simulation; paper is the published ADO alone."),
    ] = "auto",
    tensor: Annotated[
        bool, typer.Option("--tensor", help="Admit only frame-invariant laws.")
    ] = False,
    closure: Annotated[
        bool,
        typer.Option("--closure", help="Let a network find functions that no library part holds."),
    ] = False,
    proposers: Annotated[
        str, typer.Option(metavar="LIST", help="Networks that propose laws: ado, closure, or none.")
    ] = "ado",
    max_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most numbers that the law may have.")
    ] = None,
    states: Annotated[
        str, typer.Option(metavar="auto|N", help="Ask for equations in shear with 0 to 3 states.")
    ] = "auto",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the networks.")] = 0,
    figures: results.Figures = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
    hold_out: inputs.HoldOut = None,
) -> None:
    """Find the constitutive equation behind time series, flow curves and moduli."""
    if states != "auto" and not states.isdecimal():
        raise InputError(f"--states is {states!r}. Use auto, or a number from 0 to 3.")
    kinds = results.formats(figures)
    results.protect(out, files)
    tests, held_out = inputs.load(files, columns, units, given, only, hold_out)
    options = {"method": method, "tensor": tensor, "max_size": max_size}
    options |= {"states": "auto" if states == "auto" else int(states)}
    names = [x.strip() for x in proposers.split(",") if proposers != "none"]
    options |= {"closure": closure, "proposers": names}
    try:
        _run(tests, out, seed, kinds, held_out=held_out or ([] if only else None), **options)
    except InputError as fault:
        raise InputError(f"{', '.join(map(str, files))}: {fault}") from None


def demo(out: results.Out = Path("rhinn-demo")) -> None:
    """Run the whole job on waveforms simulated from the paper's Carbopol law."""
    from ..discovery.demo import DEMO_LAW, demo_experiments

    say(f"Simulating waveforms with 1% noise from Table 1 of the paper (C3 > 0):\n{DEMO_LAW}\n")
    _run(demo_experiments(), out, notes=("The waveforms are simulated, not measured.",))


def _run(
    tests: Sequence["LabTest"],
    out: Path,
    seed: int = 0,
    kinds: Sequence[str] = (),
    notes: tuple[str, ...] = (),
    **options: Any,
) -> None:
    import jax

    from .. import discovery

    with output_folder(out), progress() as step:
        found = discovery.discover(tests, key=jax.random.key(seed), progress=step, **options)
        found = replace(found, notes=notes + found.notes)
        step("Writing the report")
        results.write(found, out, kinds)
    results.show(found, out)
