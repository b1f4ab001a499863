"""One test with a law's prediction on it, on the axes that the field uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..rheometer.band import Bounds
from .canvas import MEASURED, colour, finish, label, legend, line, panels, shade
from .protocol_figures import AMPLITUDE, AXES, FREQUENCY, MODULI, draw_moduli

MOST_TESTS = 200  # in one report or figure
_CROWDED = 10  # time is logarithmic if half of the samples lie in so small a part of the record
_DOTS = {"markersize": 4.5, "markeredgewidth": 0, "color": MEASURED}
_NORMAL = {"markersize": 3.5, "markerfacecolor": "white", "color": MEASURED}


def tests_figure(
    tests: Sequence[LabTest], predictions: Sequence[Any], bounds: Sequence[Bounds] = ()
) -> Figure:
    """A panel for each of the first 200 tests, with what `predict` gave and any band on that."""
    figure, axes = panels(min(len(tests), MOST_TESTS), columns=3 if len(tests) < 25 else 6)
    for index, (panel, test, prediction) in enumerate(zip(axes, tests, predictions, strict=False)):
        band = bounds[index] if bounds else {}
        draw_test(panel, test, prediction, band, label(test.name), with_key=index == 0)
    return figure


def draw_test(
    axes: Axes,
    test: LabTest,
    prediction: Any,
    band: Bounds,
    title: str,
    with_key: bool,
    simpler: Any = None,
) -> None:
    """Points are measured, lines predicted, and the band shaded.

    `simpler` is a single equation's prediction.
    """
    if isinstance(test, Moduli):
        _moduli(axes, test, prediction, band, title)
    elif isinstance(test, FlowCurve):
        order = np.argsort(test.swept)
        _stresses(axes, test.swept[order], test, prediction, band, order, np.abs)
        finish(
            axes,
            _axis("rate", test),
            "Steady " + _axis("stress", test).lower().replace("(pa", "(Pa"),
            title,
            log="xy",
        )
    else:
        assert isinstance(test, Experiment)
        _series(axes, test, prediction, band, simpler, title)
    if with_key or isinstance(test, Moduli) or "n1" in test.measured:
        legend(axes)


def _axis(signal: str, test: LabTest) -> str:
    stretched = {
        "rate": "Hencky rate (1/s)",
        "strain": "Hencky strain",
        "stress": "Tensile stress (Pa)",
    }
    return (stretched if test.flow != "shear" else {}).get(signal) or AXES[signal]


def _moduli(axes: Axes, test: Moduli, prediction: Moduli, band: Bounds, title: str) -> None:
    order = np.argsort(test.swept)
    unknown = np.full(order.size, np.nan)
    for source, name, style in (
        (test, "data", {"linestyle": "", "marker": "o", "color": MEASURED}),
        (prediction, "law", {"color": colour(0), "linewidth": 1.1}),
    ):
        moduli = (source.measured.get(signal, unknown)[order] for signal in ("storage", "loss"))
        draw_moduli(axes, test.swept[order], *moduli, name, **style)  # pyright: ignore[reportCallIssue]
    for ends in band.values():
        shade(axes, test.swept[order], np.array(ends)[:, order], colour(0), positive=True)
    finish(axes, AMPLITUDE if test.sweeps_amplitude else FREQUENCY, MODULI, title, log="xy")


def _stresses(
    axes: Axes, x: Any, test: LabTest, prediction: Any, band: Bounds, rows: Any, shown: Any
) -> None:
    """The stress, and N1 if that was measured, each as `shown` makes it."""
    for signal, name, dots, dashes in (("stress", "", _DOTS, "-"), ("n1", "N1 ", _NORMAL, "--")):
        if signal in test.measured:
            line(axes, x, shown(test.measured[signal][rows]), "o", label=f"{name}data", **dots)
        predicted = getattr(prediction, signal)
        if predicted is not None and (signal == "stress" or signal in test.measured):
            style = {"color": colour(signal == "n1"), "linewidth": 1.1, "label": f"{name}law"}
            line(axes, x, shown(predicted[rows]), dashes, **style)
            if signal in band:
                # An end of the band that has crossed zero must not be folded back.
                factor = shown(np.sign(predicted[rows])) * np.sign(predicted[rows])
                shade(axes, x, factor * np.array(band[signal])[:, rows], style["color"])


def _series(
    axes: Axes, test: Experiment, prediction: Any, band: Bounds, simpler: Any, title: str
) -> None:
    time, (shape, size) = test.time, test.shape
    crowded = bool(0 <= time[0] <= np.median(time) < time[-1] / _CROWDED)
    starts_up = shape == "steady rate" and test.start == "rest"
    if (
        test.control == "strain"
        and (test.needs_tensor or (starts_up and crowded))
        and not test.period
    ):
        # Start-up is drawn as a viscosity, which puts every rate on one linear envelope.
        growth = starts_up and "n1" not in test.measured
        _stresses(
            axes,
            time,
            test,
            prediction,
            band,
            np.s_[:],
            lambda x: np.abs(x) / size if growth else x,
        )
        name = "η⁺ (Pa s)" if test.flow == "shear" else "Extensional η⁺ (Pa s)"
        log = "xy" if starts_up else "x" * crowded
        return finish(axes, AXES["time"], name if growth else _axis("stress", test), title, log=log)

    across, up = ("strain", "stress") if test.period else ("time", test.observable)
    if test.observable == "rate" and test.period:
        across = "rate"
    known = {"time": time, **test.samples} | ({"strain": test.strain} if test.has("strain") else {})
    is_open = test.start == "cycle" and test.elapsed[-1] < (test.period or 0)
    loop = np.arange(time.size + is_open) % time.size  # back to the first

    def draw(response: Any, *style: str, **options: Any) -> None:
        signals = known | {test.observable: getattr(response, test.observable)}
        line(axes, signals[across][loop], signals[up][loop], *style, **options)

    if test.observable in test.measured:
        line(axes, known[across], known[up], "o", label="data", **_DOTS)
    if simpler is not None:
        draw(simpler, "--", color=colour(1), linewidth=1, label="single equation")
    draw(prediction, color=colour(0), linewidth=1.1, label="law")
    if up in band and up == test.observable:
        shade(axes, known[across][loop], np.array(band[up])[:, loop], colour(0))
    relaxes = shape == "step strain" and crowded
    log = "xy" if relaxes else "x" * (crowded and across == "time")
    finish(axes, _axis(across, test), _axis(up, test), title, log=log)
