"""The paper's figures and claims: python -m experiments.paper --out DIR [FILE...]

Each is worked out for Table 1 as printed, for the law that the paper's method finds again from two
waveforms, and for Table 1 with a physical C3. The waveforms are simulated unless files are given.
"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rhinn_jax.cli import inputs
from rhinn_jax.cli.running import output_folder, progress, say
from rhinn_jax.files import refuse_to_overwrite, write_atomically

from .commands import Preset, main


def paper(
    out: Annotated[Path, typer.Option(help="Folder for the figures, claims.md and model.json.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Your own waveforms.")
    ] = None,
    preset: Preset = "paper",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Of network and noise.")] = 0,
    figures: Annotated[Literal["svg", "pdf", "png"], typer.Option(help="Their format.")] = "svg",
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """Draw the paper's Figs. 2 to 4 and S1 to S3, and test its claims."""
    import jax

    from rhinn_jax import CARBOPOL, ado, report, save_law
    from rhinn_jax.data import time_series
    from rhinn_jax.discovery.demo import DEMO_LAW

    from . import paper_claims, paper_figures, paper_trials

    refuse_to_overwrite([out / "model.json", out / "claims.md"], files or [])
    loaded = (
        time_series(inputs.load(files, columns, units, given, only).experiments) if files else None
    )
    with output_folder(out), progress() as step, jax.enable_x64():
        data = paper_trials.Data.split(loaded) if loaded else paper_trials.Data.simulated(seed)
        schedule = ado.PAPER if preset == "paper" else ado.QUICK
        fit = ado.fit(data.training, key=jax.random.key(seed), schedule=schedule, progress=step)
        save_law(fit.law, out / "model.json", determined=False)
        laws = {}
        tested = {"Table 1": CARBOPOL, "Rediscovered": fit.law, "Table 1 with C3 = +1": DEMO_LAW}
        for name, law in tested.items():
            step(f"Testing the law: {name}")
            laws[name] = paper_trials.examine(law, data)
        step("Fitting Saramito's model, and drawing")
        saramito = paper_trials.saramito(data)
        for name, figure in paper_figures.draw(laws, saramito, data).items():
            report.save_figure(figure, out / f"{name}.{figures}")
        text = paper_claims.summary(laws, saramito, data)
        write_atomically(out / "claims.md", text)
    for note in fit.notes():
        say(note)
    print(text, end="")
    say(f"Wrote the figures, claims.md and model.json to {out}")


if __name__ == "__main__":
    main(paper, accelerators=False)
