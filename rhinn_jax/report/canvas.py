"""The look that every figure shares, and how one is saved.

Margins are fixed and tick labels are plain text, because matplotlib's layout engines and its
mathematics parser would take most of the time that a report costs.
"""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ..errors import InputError
from ..files import PathLike, write_atomically

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MEASURED = "#a9aeb6"
FORMATS = ("svg", "pdf", "png")
STRAIN, STRESS, RATE, TIME = "Strain", "Stress (Pa)", "Shear rate (1/s)", "Time (s)"

_FONT_SIZE = 9
_PANEL = (3.6, 2.9)  # inches, margins included: about one column of a journal
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.78, 0.16, 0.5, 0.3  # inches
_LONGEST_LABEL = 36
_MOST_POINTS = 2000
_LETTER = 0.017, 0.048  # the width and height of a small letter, as shares of a panel
_LEAST_SPAN = 3.0  # of a logarithmic axis
_ABOVE = {"loc": "center", "bbox_to_anchor": (0.5, 1.06), "handlelength": 1.2, "columnspacing": 0.8}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def panels(count: int = 1, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels, filled row by row."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    width, height = _PANEL
    figure = Figure(figsize=(columns * width, rows * height))
    boxes = [
        (
            (index % columns + _LEFT / width) / columns,
            (rows - 1 - index // columns + _BOTTOM / height) / rows,
            (1 - (_LEFT + _RIGHT) / width) / columns,
            (1 - (_BOTTOM + _TOP) / height) / rows,
        )
        for index in range(count)
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def label(text: str) -> str:
    """A user's text as a short label: one line, of characters that XML allows."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = _LONGEST_LABEL // 2  # names tend to differ at their ends
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line(axes: Axes, x: Any, y: Any, *style: str, **options: Any) -> None:
    """Plot a curve or its points. A long record keeps the extremes of each stretch."""
    x, y = np.asarray(x), np.asarray(y)
    if x.size > _MOST_POINTS:
        stride = math.ceil(2 * x.size / _MOST_POINTS)
        rows = np.pad(y, (0, -y.size % stride), "edge").reshape(-1, stride)
        kept = np.unique(np.array([rows.argmin(1), rows.argmax(1)]) + stride * np.arange(len(rows)))
        x, y = x[kept], y[kept]
    axes.plot(x, y, *style, **{"linewidth": 1.4, "markersize": 4} | options)


def shade(axes: Axes, x: Any, ends: Any, tint: str, positive: bool = False) -> None:
    """Fill a band between its low and high `ends`, without widening the panel to hold it."""
    x, ends = np.asarray(x), np.asarray(ends)
    kept = np.s_[:: math.ceil(x.size / _MOST_POINTS)]
    low, high = ends[:, kept].clip(1e-300) if positive else ends[:, kept]
    points = np.c_[x[kept], low], np.c_[x[kept], high]
    strips = np.stack([points[0][:-1], points[0][1:], points[1][1:], points[1][:-1]], axis=1)
    strips = strips[np.isfinite(strips).all(axis=(1, 2))]
    # A loop doubles back, so each of its runs in one direction is filled by itself.
    turns = np.flatnonzero(np.diff(np.sign(strips[:, 1, 0] - strips[:, 0, 0]))) + 1
    runs = [run for run in np.split(strips, turns) if run.size]
    outlines = [np.concatenate([run[:, 0], run[-1, 1:3], run[::-1, 3]]) for run in runs]
    axes.add_collection(PolyCollection(outlines, color=tint, alpha=0.2, lw=0), autolim=False)


def finish(
    axes: Axes, x: str, y: str, title: str = "", *, log: str = "", whole_x: bool = False
) -> None:
    """Label a panel once its curves are drawn. `log` names the logarithmic axes: "x", "y", "xy"."""
    log = log if _has_a_point(axes, log) else ""
    for name, axis, text in (("x", axes.xaxis, x), ("y", axes.yaxis, y)):
        axis.set_label_text(text, fontsize=_FONT_SIZE, parse_math=False)
        if name in log:
            axes.set(**{f"{name}scale": "log"})
            low, high = sorted(axis.get_view_interval())
            if high < _LEAST_SPAN * low:  # or a flat curve would show its rounding errors
                low, high = np.sqrt(low * high) * _LEAST_SPAN ** np.array([-0.5, 0.5])
                axes.set(**{f"{name}lim": (low, high)})
            subs = (1,) if high > 100 * low else (1, 3) if high > 10 * low else (1, 2, 3, 5, 7)
            axis.set_major_locator(LogLocator(subs=subs, numticks=6 if subs == (1,) else 15))
        else:
            whole = whole_x and name == "x"
            ticks = MaxNLocator(
                8 if whole else 5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1
            )
            axis.set_major_locator(ticks)
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_tick))
    width, height = _PANEL[0] - _LEFT - _RIGHT, _PANEL[1] - _BOTTOM - _TOP
    axes.xaxis.set_label_coords(0.5, -0.28 / height)
    axes.yaxis.set_label_coords(-0.6 / width, 0.5)
    axes.set_title(title, fontsize=_FONT_SIZE, y=1.0, parse_math=False)
    axes.tick_params(labelsize=_FONT_SIZE - 1, length=3, pad=2)
    axes.spines[["top", "right"]].set_visible(False)


def _has_a_point(axes: Axes, log: str) -> bool:
    """Whether anything could be seen with those axes logarithmic. If not, matplotlib raises."""
    floors = [0 if name in log else -np.inf for name in "xy"]
    curves = (np.asarray(curve.get_xydata()) for curve in axes.lines)
    return any(((points > floors) & (points < np.inf)).all(axis=1).any() for points in curves)


def legend(axes: Axes, names: Sequence[str] | None = None, above: bool = False) -> None:
    """A key to the labelled curves, or with `names` to all of them in order."""
    curves = [curve for curve in axes.lines if names or not str(curve.get_label()).startswith("_")]
    names = names or [str(curve.get_label()) for curve in curves]
    placing = _ABOVE | {"ncols": min(len(curves), 6)} if above else {"loc": "best"}
    key = axes.legend(
        curves, [""] * len(curves), fontsize=_FONT_SIZE - 1, labelspacing=0.2, **placing
    )
    key.get_frame().set(linewidth=0, alpha=0.7)
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=label(name), parse_math=False)


def name_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Name the points of a finished panel, in a column of labels where they would overlap."""
    axes.autoscale_view()
    to_panel = axes.transScale + axes.transLimits
    placed: list[tuple[float, float, float]] = []  # the left, right and height of each label
    for x, y, name in sorted((p for p in points if 0 < p[1] < np.inf), key=lambda p: p[1]):
        across, up = to_panel.transform((x, y))
        width = _LETTER[0] * len(name)
        left = across + 0.03 if across + width < 1 else across - 0.03 - width
        heights = up + _LETTER[1] * np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6])
        taken = [h for a, b, h in placed if a < left + width and left < b]
        free = (
            h for h in heights if 0 < h < 1 and all(abs(h - t) > 0.99 * _LETTER[1] for t in taken)
        )
        placed.append((left, left + width, height := next(free, up)))
        side = ("left", left) if left > across else ("right", left + width)
        pointer = {"arrowstyle": "-", "linewidth": 0.4, "color": MEASURED, "shrinkA": 0}
        style = {"fontsize": _FONT_SIZE - 3, "va": "center", "ha": side[0], "parse_math": False}
        axes.annotate(
            name, (x, y), (side[1], height), textcoords="axes fraction", arrowprops=pointer, **style
        )


def _tick(value: float, _: object) -> str:
    value = float(f"{value:.6g}")
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value:g}".replace("-", "−")
    digits, exponent = f"{value:e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return f"{float(digits):g}×{power}".replace("-", "−").replace("1×", "", abs(float(digits)) == 1)


def render(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as the contents of a file. Text stays text, and the same figure the same bytes."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "rhinn", "pdf.fonttype": 42}
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    content = io.BytesIO()
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        figure.savefig(content, format=kind, dpi=200, metadata=undated)
    return content.getvalue()


def format_of(path: PathLike) -> str:
    """The format that a file's name asks for."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"{path} is no kind of figure. End its name in .svg, .pdf or .png.")
    return kind


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure atomically, as SVG, PDF or PNG."""
    write_atomically(path, render(figure, format_of(path)))
