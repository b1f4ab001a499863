"""The function that a network learned, with its formula over it, and errors by architecture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..closure import Function
from .canvas import MEASURED, colour, finish, legend, line, panels

if TYPE_CHECKING:
    from ..sweep.closures import ClosureRow

_VARIABLES = {
    "weissenberg": "Weissenberg number",
    "rate": "Rate (1/s)",
    "size": "Stress over modulus",
    "trace": "Trace of the mode's strain",
    "alignment": "Strain along the flow",
    "broken": "Broken share",
}
_VALUES = {"fluidity": "Relaxation R (1/s)", "viscosity": "Viscosity η (Pa s)"}
_DECADES = 6  # that are shown, below the largest value
_WINDING = 1.2  # a curve that travels more than this times its coarse outline is a cloud
_OUTLINE = 40  # points


def caption_of(function: Function) -> str:
    return (
        f"The {function.name} at states that the tests reached, which the ticks mark. A dot is"
        " larger where the data feel that value more. Elsewhere the function is a guess."
    )


def draw_function(function: Function, axes: Axes) -> None:
    """The formula is a line, unless it depends on a second invariant too."""
    shown = np.flatnonzero(function.x > function.x.max() / 10**_DECADES)
    order = shown[np.argsort(function.x[shown], kind="stable")]
    x, network, formula, influence = (values[order] for values in function[2:])
    line(axes, x[:1], network[:1], "o", color=colour(0), markersize=2, label="Network")
    axes.scatter(
        x, network, s=2 + 30 * np.sqrt(influence), color=colour(0), alpha=0.3, linewidths=0
    )
    logs = np.log(formula + 1e-300)
    travel, outline = (np.abs(np.diff(y)).sum() for y in (logs, logs[:: logs.size // _OUTLINE + 1]))
    style = "-" if travel <= _WINDING * outline else "."
    line(axes, x, formula, style, color=colour(1), markersize=1.5, label="Formula")
    axes.scatter(
        x,
        np.full(x.size, 0.02),
        20,
        MEASURED,
        marker="|",
        linewidths=0.4,
        transform=axes.get_xaxis_transform(),
    )
    finish(axes, _VARIABLES[function.variable], _VALUES[function.name], log="xy")
    legend(axes)


def architecture_figure(rows: Sequence["ClosureRow"]) -> Figure:
    """Both errors against the width, with a curve for each depth."""
    figure, both = panels(2)
    for axes, column, title in zip(both, (4, 5), ("Training", "Held out"), strict=True):
        for index, depth in enumerate(sorted({x.depth for x in rows})):
            widths, errors = zip(
                *((x.width, 100 * x[column]) for x in rows if x.depth == depth), strict=True
            )
            line(axes, widths, errors, "o-", color=colour(index), label=f"Depth {depth}")
        finish(axes, "Width", "Error (%)", title, log="xy")
    legend(both[0])
    return figure
