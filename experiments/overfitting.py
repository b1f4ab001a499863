"""Whether large networks overfit: python -m experiments.overfitting FILE... --out DIR

As in the paper, the networks train on the smallest and the largest measured cycle at one frequency.
Their laws are judged on the other experiments.
"""

from typing import TYPE_CHECKING, Annotated

import typer

from rhinn_jax.cli import inputs
from rhinn_jax.files import refuse_to_overwrite, write_atomically

from .commands import Out, Preset, Seeds, main, markdown, swept

if TYPE_CHECKING:
    from rhinn_jax.sweep.summary import Cell


def overfitting(
    files: inputs.Files,
    out: Out,
    preset: Preset = "paper",
    seeds: Seeds = 2,
    depth: Annotated[list[int] | None, typer.Option(help="By default 1, 4 and 10.")] = None,
    width: Annotated[list[int] | None, typer.Option(help="By default 10, 40 and 100.")] = None,
    columns: inputs.Columns = None,
    units: inputs.Units = None,
    given: inputs.Given = None,
    only: inputs.Only = None,
) -> None:
    """Compare the largest network with smaller ones, on data that it has and has not seen."""
    import numpy as np

    from rhinn_jax import sweep
    from rhinn_jax.data import time_series
    from rhinn_jax.sweep.summary import percent

    from .paper_trials import Data

    refuse_to_overwrite([out / "results.csv", out / "overfitting.md"], files)
    data = Data.split(time_series(inputs.load(files, columns, units, given, only).experiments))
    grid = sweep.Grid(depth or (1, 4, 10), width or (10, 40, 100), range(seeds))
    rows = swept(lambda: sweep.Study(data.training, data.unseen), out, grid, preset)
    summary = sweep.Summary(rows)
    networks, laws = summary.cells("rae_network"), summary.cells("rae_law")

    def loss(cell: "Cell") -> str:
        members = (row.member for row in rows if row.member.design == cell.design)
        return f"{np.median([sweep.load_losses(out, x).lbfgs[-1] for x in members]):.2g}"

    table = (
        [a.depth, a.width, loss(a), *(f"{percent(x.least)} to {percent(x.most)}" for x in (a, b))]
        for a, b in zip(networks, laws, strict=True)
    )
    text = markdown(["Depth", "Width", "Training loss", "rae_network", "rae_law"], table)
    text += f"\nrae_network: {verdict(networks)}\nrae_law: {verdict(laws)}\n"
    write_atomically(out / "overfitting.md", text)
    print(text, end="")


def verdict(cells: "list[Cell]") -> str:
    """Which smaller networks do better than the largest, beyond their spread over seeds."""
    from rhinn_jax.sweep.summary import beats

    largest = max(cells, key=lambda cell: cell.parameters)
    if len(largest.errors) < 2:
        return "one seed cannot tell."
    better = [f"{x.depth} × {x.width}" for x in cells if beats(x.errors, largest.errors)]
    return (
        f"{largest.depth} × {largest.width} is worse, beyond the spread over seeds, than"
        f" {', '.join(better) or 'none'} of the {len(cells) - 1} smaller networks."
    )


if __name__ == "__main__":
    main(overfitting)
