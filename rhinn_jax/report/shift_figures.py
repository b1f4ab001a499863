"""Figures of a law that depends on temperature: master curves and shift factors."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..data.levels import TEMPERATURE
from ..selection import Superposition
from .canvas import colour, finish, label, legend, line

Curves = list[tuple[np.ndarray, np.ndarray]]

_MOST_NAMED = 7  # levels in a key
_AXES = {
    "frequency sweep": ("a ω (rad/s)", "G′/b and, hollow, G″/b (Pa)", "xy"),
    "flow curve": ("a × rate (1/s)", "Steady stress / b (Pa)", "xy"),
    "transient": ("Time / a (s)", "Stress / b (Pa)", "xy"),
    "creep": ("Time / a (s)", "Strain", "xy"),
    "oscillation": ("Strain", "Stress / b (Pa)", ""),
    "amplitude sweep": ("Strain amplitude", "G′/b and, hollow, G″/b (Pa)", "xy"),
}


def shift_drawings(found: Superposition) -> Iterator[tuple[str, str, Callable[[Axes], None]]]:
    """The name and caption of each figure, and what draws it."""
    condition = found.law.condition
    kinds = {_curves(x)[0] for level in found.isotherms for x in level.shifted}
    for number, kind in enumerate((x for x in _AXES if x in kinds), 1):
        caption = (
            f"Master curve: each {kind}, moved to {condition.shown(condition.reference)} by the"
            " best single shift. Only tests that then impose the same can coincide."
        )
        yield f"master-curve-{number}", caption, partial(_master_curve, found, kind)
    caption = "Shift factors. Lines are the best single shift, and points each level's own a."
    yield "shift-factors", caption, partial(_factors, found)


def _curves(test: LabTest) -> tuple[str, Curves]:
    """The kind of test, and its points. Any second curve is drawn hollow."""
    if isinstance(test, Moduli | FlowCurve):
        signals = ("storage", "loss") if isinstance(test, Moduli) else ("stress", "n1")
        absent = np.full(test.swept.size, np.nan)
        return test.kind, [(test.swept, np.abs(test.measured.get(x, absent))) for x in signals]
    assert isinstance(test, Experiment)
    if test.period:
        return "oscillation", [(test.strain, test.stress)]
    time = test.elapsed + test.lead
    if test.control == "stress":
        return "creep", [(time, np.abs(test.strain))]
    return "transient", [(time, np.abs(test.stress))]


def _master_curve(found: Superposition, kind: str, axes: Axes) -> None:
    count, (across, up, log) = len(found.isotherms), _AXES[kind]
    named = np.linspace(0, count - 1, _MOST_NAMED).round()
    for index, level in enumerate(found.isotherms):
        tint = colormaps["plasma"](0.85 * index / (count - 1))
        name = found.law.condition.shown(level.value) if index in named else "_"
        for curves in (x for own, x in map(_curves, level.shifted) if own == kind):
            for (x, y), face in zip(curves, (tint, "white"), strict=False):
                shown = (x > 0) & (y > 0) if log else np.isfinite(y)
                size = 3 if x.size < 100 else 1
                style = {"color": tint, "markerfacecolor": face, "markersize": size, "label": name}
                line(axes, x[shown], y[shown], "o", **style)
                name = "_"
    finish(axes, across, up, log=log)
    legend(axes)


def _factors(found: Superposition, axes: Axes) -> None:
    condition, values = found.law.condition, [x.value for x in found.isotherms]
    places = (np.geomspace if condition.logarithmic else np.linspace)(values[0], values[-1], 100)
    time, modulus = found.shift.factors(places)
    line(axes, places, time, color=colour(0), label="a, of time")
    line(axes, values, [x.fitted_factor for x in found.isotherms], "o", color=colour(0))
    if np.ptp(modulus):
        line(axes, places, modulus, "--", color=colour(1), label="b, of modulus")
    name = "Temperature (°C)" if condition.name == TEMPERATURE else label(condition.name)
    finish(axes, name, "Shift factor", log="xy" if condition.logarithmic else "y")
    legend(axes)
