"""Figures of simulated tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import Control
from ..rheometer import Harmonics, Response
from ..rheometer.band import Bounds
from .canvas import RATE, STRAIN, STRESS, TIME, colour, finish, label, legend, line, panels, shade

MODULI = "G′, G″ (Pa)"
AMPLITUDE, FREQUENCY = "Strain amplitude", "Angular frequency (rad/s)"
_LONGEST_KEY = 8
AXES = {"time": TIME, "strain": STRAIN, "rate": RATE, "stress": STRESS}


def response_figure(
    responses: Mapping[str, Response], control: Control = "strain", bounds: Sequence[Bounds] = ()
) -> Figure:
    """Each named response against time and against the imposed signal, then each hidden state."""
    pairs = [("time", "stress")] if control == "strain" else [("time", "strain"), ("time", "rate")]
    pairs.append(("strain", "stress"))
    states = list(next(iter(responses.values())).states)
    figure, axes = panels(len(pairs) + len(states))
    for index, response in enumerate(responses.values()):
        curves = [(getattr(response, x), getattr(response, y)) for x, y in pairs]
        curves += [(response.time, state) for state in response.states.values()]
        for panel, (x, y) in zip(axes, curves, strict=True):
            line(panel, x, y, color=colour(index))
        for panel, (x, y) in zip(axes, pairs, strict=False):
            if bounds and y in bounds[index]:
                shade(panel, getattr(response, x), bounds[index][y], colour(index))
    labels = [(AXES[x], AXES[y]) for x, y in pairs] + [(TIME, label(name)) for name in states]
    for panel, (x, y) in zip(axes, labels, strict=True):
        finish(panel, x, y)
    if 1 < len(responses) <= _LONGEST_KEY:
        legend(axes[0], list(responses))
    return figure


def draw_moduli(axes: Axes, x: Any, storage: Any, loss: Any, name: str = "", **style: Any) -> None:
    """G′ solid and G″ dashed, for logarithmic axes: a value that is not positive is left out."""
    floor = 1e-6 * np.fmax(storage, loss).clip(0)  # below this a modulus is rounding error
    for values, symbol, dashes in ((storage, "G′", "-"), (loss, "G″", "--")):
        hollow = {"markerfacecolor": "white"} if symbol == "G″" else {}
        options = {"linestyle": dashes, "label": f"{symbol} {name}".strip()} | hollow | style
        if (values > floor).any():
            line(axes, x, np.where(values > floor, values, np.nan), **options)


def mark_moduli(axes: Axes, cycles: Sequence[Harmonics], name: str = "", **style: Any) -> None:
    """The moduli of single cycles, as points against their strain amplitudes."""
    rows = [(cycle.strain_amplitude, cycle.storage, cycle.loss) for cycle in cycles]
    amplitudes, storage, loss = np.reshape(rows, (-1, 3)).T
    draw_moduli(axes, amplitudes, storage, loss, name, linestyle="", marker="o", **style)


def moduli_figure(
    sweep: Harmonics,
    against_frequency: bool = False,
    bounds: Mapping[Any, np.ndarray] | None = None,
) -> Figure:
    """The moduli of a sweep whose rows are amplitudes and whose columns are frequencies."""
    figure, (axes,) = panels()
    curves = np.broadcast_arrays(sweep.strain_amplitude, sweep.omega, sweep.storage, sweep.loss)
    rows = list(zip(*(x if against_frequency else x.T for x in curves), strict=True))
    for index, (amplitude, omega, storage, loss) in enumerate(rows):
        name = f"strain {amplitude[0]:.3g}" if against_frequency else f"{omega[0]:.3g} rad/s"
        x = omega if against_frequency else amplitude
        draw_moduli(axes, x, storage, loss, name, color=colour(index), marker="o", markersize=2.5)
        for ends in (bounds or {}).values():
            own = ends[:, index] if against_frequency else ends[:, :, index]
            shade(axes, x, own, colour(index), positive=True)
    finish(axes, FREQUENCY if against_frequency else AMPLITUDE, MODULI, log="xy")
    if 2 * len(rows) <= _LONGEST_KEY:
        legend(axes)
    return figure


def draw_flow_curve(rates: Any, stress: Any, axes: Axes) -> None:
    line(axes, np.abs(rates), np.abs(stress), color=colour(0))
    finish(axes, RATE, "Steady stress (Pa)", log="xy")


def flow_curve_figure(rates: Any, stress: Any, ends: Any = None) -> Figure:
    """Steady stress against rate, with any band between its low and high `ends`."""
    figure, (axes,) = panels()
    draw_flow_curve(rates, stress, axes)
    if ends is not None:
        shade(axes, np.abs(rates), np.sign(rates) * np.array(ends), colour(0), positive=True)
    return figure
