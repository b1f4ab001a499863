"""`rhinn draw`: a picture of a flow that OpenFOAM has computed."""

from pathlib import Path
from typing import Annotated

import typer

from .running import say
from .tables import require_figure_format


def draw(
    case: Annotated[Path, typer.Argument(metavar="CASE", help="A plane case that has been run.")],
    figure: Annotated[Path, typer.Option(help="The .svg, .pdf or .png to write.")],
) -> None:
    """Draw the last speed and stresses of an OpenFOAM case that used an exported law."""
    require_figure_format(figure)
    from ..openfoam.figure import flow_figure
    from ..report.canvas import save_figure

    save_figure(flow_figure(case), figure)
    say(f"Wrote {figure}")
