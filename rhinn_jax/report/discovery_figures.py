"""Figures of a discovery. They draw what the result holds."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..ado import Losses
from ..data import Experiment, by_frequency
from ..discovery import Discovery
from ..errors import InputError
from ..rheometer import harmonics
from ..rheometer.band import Bounds
from ..selection import Comparison, Selection
from .canvas import MEASURED, colour, finish, label, legend, line, name_points, panels
from .closure_figures import caption_of, draw_function
from .comparison_figures import MOST_TESTS, draw_test
from .protocol_figures import AMPLITUDE, MODULI, draw_flow_curve, draw_moduli, mark_moduli
from .shift_figures import shift_drawings

_MOST_TRACES = 12  # in one panel
_PROGRESS = "Share of the record"
_ERROR = "Error (%)"


class Numbered(NamedTuple):
    """A comparison with its number in the report."""

    number: int
    comparison: Comparison
    use: str  # "fitted", "held out" or "overruled"


class Panel(NamedTuple):
    """One figure of the report."""

    name: str  # of its file
    section: str
    caption: str
    draw: Callable[[Axes], None]

    def figure(self) -> Figure:
        figure, (axes,) = panels()
        self.draw(axes)
        return figure


def numbered(found: Discovery) -> list[Numbered]:
    uses = {
        "fitted": found.selection.comparisons,
        "held out": found.held_out,
        "overruled": found.overruled,
    }
    pairs = ((x, use) for use, comparisons in uses.items() for x in comparisons)
    return [Numbered(number, *pair) for number, pair in enumerate(pairs, 1)]


def _drawn(every: list[Numbered], most: int) -> list[Numbered]:
    """At most that many: an even choice that always holds the worst."""
    if len(every) <= most:
        return every
    worst = int(np.argmax([x.comparison.error for x in every]))
    spaced = np.linspace(0, len(every) - 1, most - 1).round().astype(int).tolist()
    return [every[index] for index in sorted({worst, *spaced})]


def _bands(found: Discovery, drawn: Sequence[Numbered]) -> list[Bounds]:
    tests, responses, *_ = zip(*(x.comparison for x in drawn), strict=True)
    try:
        return found.band.around(tests, responses)
    except InputError:  # a held-out record can be too long for the grid
        return [{}] * len(drawn)


def report_panels(found: Discovery, most: int = MOST_TESTS) -> Iterator[Panel]:
    """Each figure for which the discovery has something to show."""
    selection, drawn = found.selection, _drawn(numbered(found), most)
    simpler = selection.without_states
    single = {x.experiment: x.response for x in simpler.comparisons} if simpler else {}
    for index, (x, band) in enumerate(zip(drawn, _bands(found, drawn), strict=True)):
        outcome = x.comparison.response.failure() or f"Error {x.comparison.error:.2%}."
        test, response, *_ = x.comparison
        title, simple = f"{x.number}. {label(test.name)}", single.get(test)
        options = {"title": title, "with_key": index == 0, "simpler": simple, "band": band}
        draw = partial(draw_test, test=test, prediction=response, **options)
        yield Panel(f"loop-{x.number:02}", "loops", f"{x.use.capitalize()}. {outcome}", draw)
    for name, caption, draw in shift_drawings(found.superposition) if found.superposition else ():
        yield Panel(name, "shifts", caption, draw)
    series = [x for x in drawn if isinstance(x.comparison.experiment, Experiment)]
    drawn = _drawn(series, _MOST_TRACES)
    caption = (
        "Each row is a time series, labelled with its largest residual over its peak signal."
        " A pattern, not scatter, is what the law misses."
    )
    if drawn:
        yield Panel("residuals", "residuals", caption, partial(_residuals, drawn))
    for index, state in enumerate(found.selection.chosen.law.states if drawn else ()):
        caption = f"The state {state} through each experiment."
        yield Panel(f"state-{index + 1}", "states", caption, partial(_state, found, drawn, index))
    if simpler:
        caption = "The error on each experiment, with states and with the best single equation."
        yield Panel("gain", "states", caption, partial(_gain, selection, simpler))
    if any(np.isfinite(moduli).any() for moduli in selection.curves.moduli.values()):
        caption = "First-harmonic moduli. Lines are the law's. Points are measured steady cycles."
        yield Panel("moduli", "predictions", caption, partial(_moduli, found))
    if np.isfinite(selection.curves.flow_stress).any():
        caption = "The law's steady flow, over the rates that the data cover."
        draw = partial(draw_flow_curve, selection.curves.rates, selection.curves.flow_stress)
        yield Panel("flow-curve", "predictions", caption, draw)
    for x in found.closure.functions if found.closure else ():
        yield Panel(f"closure-{x.name}", "closure", caption_of(x), partial(draw_function, x))
    if selection.by_size:
        caption = "The error of the best law found of each size, and of the classical models."
        yield Panel("sizes", "sizes", caption, partial(_sizes, selection))
    if found.losses is not None:
        caption = "Mean squares relative to the signal. The law is updated between rounds of Adam."
        yield Panel("training", "training", caption, partial(_training, found.losses))


def report_figures(found: Discovery) -> dict[str, Figure]:
    """The figures of the report, by the names of their files."""
    return {panel.name: panel.figure() for panel in report_panels(found)}


def overview_figure(found: Discovery, waveforms: int = 6) -> Figure:
    """One figure: that many loops, the moduli, the flow curve and the error against size."""
    sections = ("loops", "predictions", "sizes")
    chosen = [panel for panel in report_panels(found, waveforms) if panel.section in sections]
    figure, axes = panels(len(chosen))
    for panel, place in zip(chosen, axes, strict=True):
        panel.draw(place)
    return figure


def _progress(comparison: Comparison) -> np.ndarray:
    time = comparison.response.time
    return (time - time[0]) / (time[-1] - time[0])


def _residuals(drawn: Sequence[Numbered], axes: Axes) -> None:
    rows, scales = -np.arange(len(drawn)), []
    axes.hlines(rows, 0, 1, color=MEASURED, linewidth=0.5)
    for row, x in zip(rows, drawn, strict=True):
        measured = x.comparison.measured
        residual = 100 * (np.nan_to_num(measured - x.comparison.predicted)) / np.abs(measured).max()
        largest = np.abs(residual).max() or 1.0
        style = {"color": colour(x.use != "fitted"), "linewidth": 0.7}
        line(axes, _progress(x.comparison), row + 0.45 * residual / largest, **style)
        scales.append(f"{x.number}: {max(float(f'{largest:.2g}'), 0.01):g}%")
    finish(axes, _PROGRESS, "", "Measured less predicted")
    axes.set_yticks(rows, scales)


def _state(found: Discovery, drawn: Sequence[Numbered], index: int, axes: Axes) -> None:
    for order, x in enumerate(drawn):
        style = {
            "color": colour(order),
            "linewidth": 1,
            "linestyle": "-" if x.use == "fitted" else "--",
        }
        line(
            axes,
            _progress(x.comparison),
            x.comparison.states[:, index],
            label=str(x.number),
            **style,
        )
    unit = " (Pa)" if found.selection.chosen.law.state_units[index] == "Pa" else ""
    finish(axes, _PROGRESS, label(found.selection.chosen.law.states[index]) + unit)
    legend(axes, above=True)


def _gain(selection: Selection, simpler: Selection, axes: Axes) -> None:
    for index, (name, x) in enumerate(
        {"with states": selection, "single equation": simpler}.items()
    ):
        errors = [100 * each.error for each in x.comparisons]
        line(axes, np.arange(len(errors)) + 1, errors, "o", color=colour(index), label=name)
    finish(axes, "Experiment", _ERROR, whole_x=True)
    axes.set_ylim(bottom=0)
    legend(axes, above=True)


def _moduli(found: Discovery, axes: Axes) -> None:
    curves = found.selection.curves
    tests = [x.comparison.experiment for x in numbered(found)]
    if found.superposition:  # the curves are those at the reference
        tests = [x for level in found.superposition.isotherms for x in level.shifted]
    sweeps = by_frequency(tests)
    for index, (omega, moduli) in enumerate(curves.moduli.items()):
        name, style = f"{omega:.3g} rad/s", {"color": colour(index)}
        draw_moduli(axes, curves.amplitudes, np.real(moduli), np.imag(moduli), name, **style)
        mark_moduli(
            axes, [harmonics(x, highest=1) for x in sweeps.get(omega, [])], label="_", **style
        )
    finish(axes, AMPLITUDE, MODULI, log="xy")
    legend(axes)


def _sizes(selection: Selection, axes: Axes) -> None:
    for name, laws, style, options in (
        ("classical", selection.classical, "x", {"color": MEASURED}),
        ("best law", selection.by_size, "o-", {"color": colour(0)}),
        ("chosen", [selection.chosen], "o", {"color": colour(1), "markersize": 9, "mfc": "none"}),
    ):
        if laws:
            errors = [100 * x.error for x in laws]
            line(axes, [x.size for x in laws], errors, style, label=name, **options)
    finish(axes, "Fitted numbers", _ERROR, log="y", whole_x=True)
    name_points(axes, [(x.size, 100 * x.error, str(x.family)) for x in selection.classical])
    legend(axes, above=True)


def _training(losses: Losses, axes: Axes) -> None:
    stages = ("data misfit", losses.misfit, 0), ("law residual", losses.residual, 0)
    for index, (name, loss, first) in enumerate(
        (*stages, ("L-BFGS", losses.lbfgs, len(losses.misfit)))
    ):
        if len(loss):
            line(
                axes,
                first + np.arange(len(loss)),
                loss,
                color=colour(index),
                linewidth=0.8,
                label=name,
            )
    finish(axes, "Step", "Loss", log="y")
    legend(axes, above=True)
