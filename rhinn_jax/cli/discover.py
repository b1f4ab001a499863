"""`rhinn discover` and `rhinn demo`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..errors import InputError
from ..files import refuse_to_overwrite
from . import inputs
from .running import output_folder, progress, say

if TYPE_CHECKING:
    from ..data import Experiment

Out = Annotated[Path, typer.Option(help="Folder for model.json, report.html and the figures.")]
Method = Literal["auto", "paper"]


def discover(
    files: inputs.Files,
    out: Out,
    method: Annotated[
        Method, typer.Option(help="auto searches by simulation; paper is the published ADO alone.")
    ] = "auto",
    states: Annotated[
        str, typer.Option(metavar="auto|N", help="Hidden states: auto, or 0 to 3.")
    ] = "auto",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the network.")] = 0,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
    hold_out: inputs.HoldOut = None,
) -> None:
    """Find the constitutive equation behind measured waveforms."""
    if states != "auto" and not states.isdecimal():
        raise InputError(f"--states is {states!r}. Use auto, or a number from 0 to 3.")
    refuse_to_overwrite([out / "model.json", out / "report.html"], files)
    experiments, held_out = inputs.load(files, columns, units, given, only, hold_out)
    count = "auto" if states == "auto" else int(states)
    try:
        _run(experiments, out, held_out or ([] if only else None), method, count, seed)
    except InputError as fault:
        raise InputError(f"{', '.join(map(str, files))}: {fault}") from None


def demo(out: Out = Path("rhinn-demo")) -> None:
    """Run the whole job on waveforms simulated from the paper's Carbopol law."""
    from ..discovery.demo import DEMO_LAW, demo_experiments

    say(f"Simulating waveforms with 1% noise from Table 1 of the paper (C3 > 0):\n{DEMO_LAW}\n")
    _run(demo_experiments(), out, notes=("The waveforms are simulated, not measured.",))


def _run(
    experiments: Sequence["Experiment"],
    out: Path,
    held_out: Sequence["Experiment"] | None = None,
    method: Method = "auto",
    states: int | Literal["auto"] = "auto",
    seed: int = 0,
    notes: tuple[str, ...] = (),
) -> None:
    import jax

    from .. import discovery, report

    with output_folder(out), progress() as step:
        key = jax.random.key(seed)
        found = discovery.discover(
            experiments, key=key, method=method, states=states, held_out=held_out, progress=step
        )
        found = replace(found, notes=notes + found.notes)
        step("Writing the report")
        report.write_report(found, out)
        found.save(out / "model.json")  # last, so that any fault leaves the earlier model
    for note in found.notes:
        say(note)
    print(found)
    say(f"Wrote {out / 'model.json'} and {out / 'report.html'}")
