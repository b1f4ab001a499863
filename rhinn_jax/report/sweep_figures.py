"""Heat maps of a sweep's errors over depth and width, and the terms that its networks chose."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..files import PathLike
from ..sweep.summary import ERRORS, Cell, Summary
from .canvas import COLOURS, label, save_figure

_PANEL = (5.2, 4.4)  # inches
_MOST_LABELS = 14  # along an axis; with more cells the numbers would overlap
# Of the colours' ends: trifles must not look large, nor one wild error make the rest look alike.
_LEAST_RATIO, _MOST_RATIO = 3, 100


def heat_maps(summary: Summary) -> Figure:
    """The median of each error and, with several seeds, its range over them, in percent.

    Where other axes were swept, they have the values of the design whose law is lowest.
    """
    lowest = summary.lowest("rae_choice") or summary.cells("rae_network")[0]
    shown = {
        error: [x for x in summary.cells(error) if x.design.setting == lowest.design.setting]
        for error in ERRORS
    }
    seeds = max(len(cell.errors) for cell in shown["rae_network"])
    count = 1 if seeds == 1 else 2
    figure = Figure(figsize=(2 * _PANEL[0], count * _PANEL[1]))
    margins = {"left": 0.06, "right": 0.99, "bottom": 0.2 / count, "top": 1 - 0.08 / count}
    grid = figure.subplots(count, 2, squeeze=False, gridspec_kw=margins | {"wspace": 0.14})
    for column, error, name in zip(grid.T, ERRORS, ("Network", "Law"), strict=True):
        cells = shown[error]
        marks = {"solid": summary.best(error), "dotted": summary.smallest(error)}
        _heat_map(column[0], {cell: cell.median for cell in cells}, marks)
        title = f"{name} on {summary.subject(error)}: {'median ' * (seeds > 1)}RAE (%)"
        column[0].set_title(title, fontsize=10)
        if seeds > 1:
            _heat_map(column[1], {cell: cell.most - cell.least for cell in cells}, {})
            column[1].set_title(f"Its range over {seeds} seeds (%)", fontsize=10)
    key = "Solid frame: the best, if one stands out. Dotted: the smallest as good. ×: failed."
    caption = "\n".join([", ".join(summary.values(lowest.design)), key])
    figure.text(0.5, 0.015 / count, caption, ha="center", fontsize=9, parse_math=False)
    return figure


def _heat_map(axes: Axes, values: Mapping[Cell, float], marks: Mapping[str, Cell | None]) -> None:
    depths, widths = sorted({c.depth for c in values}), sorted({c.width for c in values})
    places = {cell: (depths.index(cell.depth), widths.index(cell.width)) for cell in values}
    table = np.full((len(depths), len(widths)), np.nan)
    for cell, value in values.items():
        table[places[cell]] = 100 * value
    shown = table[np.isfinite(table) & (table > 0)]
    low = shown.min() if shown.size else 1.0
    norm = LogNorm(
        low, np.clip(shown.max(initial=0), _LEAST_RATIO * low, _MOST_RATIO * low), clip=True
    )
    colours = colormaps["viridis_r"].with_extremes(bad="#dddddd")
    image = axes.imshow(np.maximum(table, low), colours, norm, aspect="auto", origin="lower")
    if max(table.shape) > _MOST_LABELS:
        axes.figure.colorbar(image, ax=axes)
    else:
        for row, column in sorted(places.values()):
            x = table[row, column]
            text = "×" if not np.isfinite(x) else f"{x:.2f}" if x < 10 else f"{x:.3g}"
            ink = "white" if np.isfinite(x) and norm(max(x, low)) > 0.5 else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=ink)
    for style, cell in marks.items():
        if cell and cell in places:
            corner = places[cell][1] - 0.5, places[cell][0] - 0.5
            frame = Rectangle(corner, 1, 1, fill=False, color=COLOURS[1], linestyle=style, lw=2)
            axes.add_patch(frame).set_clip_on(False)
    for axis, ticks, name in ((axes.xaxis, widths, "Width"), (axes.yaxis, depths, "Depth")):
        stride = math.ceil(len(ticks) / _MOST_LABELS)
        axis.set_ticks(range(0, len(ticks), stride), map(str, ticks[::stride]), fontsize=8)
        axis.set_label_text(name, fontsize=9)


def term_shares(summary: Summary) -> Figure:
    """How often each term was chosen."""
    shares = summary.term_shares()
    height = 0.8 + 0.25 * max(len(shares), 1)
    figure = Figure(figsize=(_PANEL[0], height))
    axes = figure.add_axes((0.4, 0.6 / height, 0.55, 1 - 0.8 / height))
    places = -np.arange(len(shares))
    axes.barh(places, [100 * share for share in shares.values()], color=COLOURS[0])
    axes.set_yticks(places, map(label, shares), parse_math=False)
    axes.set_xlim(0, 100)
    axes.set_xlabel("Networks that chose the term (%)", fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def write_figures(summary: Summary, folder: PathLike) -> list[str]:
    """Save both figures in the folder, and return their names."""
    figures = {"heatmap.png": heat_maps(summary), "terms.png": term_shares(summary)}
    for name, figure in figures.items():
        save_figure(figure, Path(folder) / name)
    return list(figures)
