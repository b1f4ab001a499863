"""A picture of the last fields of a plane case."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from ..report.canvas import colour, finish, line, panels
from .results import PlaneMesh, field, last_time, plane_mesh, stream_function

_MILLIMETRES = 1e3
_WIDTH, _MARGIN, _TALLEST = 8.0, 0.75, 0.5  # inches, inches, and a map's height over its width
_STREAMLINES = np.linspace(0.05, 0.95, 10)  # as shares of the stream function's range
_WEAKEST_VORTEX = 1e-5  # likewise; less is the solver's tolerance
_IN_A_VORTEX = np.array([0.05, 0.4, 0.8])  # as shares of what lies beyond the boundary's range


def flow_figure(case: Path) -> Figure:
    """Maps of the speed and stresses, or their profiles if nothing changes along the flow."""
    time, mesh = last_time(case), plane_mesh(case)
    velocity, stress = (field(time / name, len(mesh.corners)) for name in ("U", "stress"))
    xx, xy, _, yy, _, _ = stress.T
    shown = {
        "Speed (mm/s)": _MILLIMETRES * np.linalg.norm(velocity, axis=1),
        "σxy (Pa)": xy,
        "σxx − σyy (Pa)": xx - yy,
    }
    mesh = mesh._replace(points=_MILLIMETRES * mesh.points)
    if np.unique(mesh.points[:, 0]).size == 2:
        return _profiles(mesh, shown)
    return _maps(mesh, shown, stream_function(mesh, time))


def _profiles(mesh: PlaneMesh, shown: dict[str, np.ndarray]) -> Figure:
    figure, axes = panels(len(shown))
    heights = mesh.points[mesh.corners, 1].mean(axis=1)
    for panel, (name, values) in zip(axes, shown.items(), strict=True):
        line(panel, heights, values, color=colour(0))
        panel.update_datalim([(0, 0)])  # or a level profile would show its rounding errors
        finish(panel, "y (mm)", name)
    return figure


def _maps(mesh: PlaneMesh, shown: dict[str, np.ndarray], stream: np.ndarray) -> Figure:
    length, height = np.ptp(mesh.points, axis=0)
    each = 0.8 * _WIDTH * min(height / length, _TALLEST)
    figure = Figure(figsize=(_WIDTH, len(shown) * each + _MARGIN), layout="constrained")
    axes = figure.subplots(len(shown), sharex=True)
    for panel, (name, values) in zip(axes, shown.items(), strict=True):
        cells = PolyCollection(list(mesh.points[mesh.corners]), array=values, edgecolors="face")
        if values.min() < 0:
            cells.set(cmap="RdBu_r", clim=np.abs(values).max() * np.array([-1, 1]))
        panel.add_collection(cells)
        panel.set(aspect="equal", ylabel="y (mm)", facecolor="0.8", xmargin=0, ymargin=0)
        panel.autoscale_view()
        figure.colorbar(cells, label=name, aspect=10, pad=0.02)
    axes[-1].set_xlabel("x (mm)")
    _draw_streamlines(axes[0], mesh, stream)
    return figure


def _draw_streamlines(axes: Axes, mesh: PlaneMesh, stream: np.ndarray) -> None:
    """A vortex carries next to none of the flux, so it has lines of its own."""
    faces = np.bincount(mesh.edges.ravel(), minlength=len(stream))
    on_boundary = stream[(faces > 0) & (faces < 3)]
    low, high = np.nanmin(stream), np.nanmax(stream)
    levels = [low + (high - low) * _STREAMLINES]
    for edge, extreme in ((on_boundary.min(), low), (on_boundary.max(), high)):
        if abs(extreme - edge) > _WEAKEST_VORTEX * (high - low):
            levels.append(edge + (extreme - edge) * _IN_A_VORTEX)
    triangles = np.vstack([mesh.corners[:, :3], mesh.corners[:, [0, 2, 3]]])
    x, y = mesh.points.T
    grid = Triangulation(x, y, triangles, np.isnan(stream[triangles]).any(axis=1))
    style = {"colors": "white", "linewidths": 0.6, "linestyles": "solid"}
    axes.tricontour(grid, stream, np.unique(np.concatenate(levels)), **style)
