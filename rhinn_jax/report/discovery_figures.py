"""Figures of a discovery. They draw what the result holds, and simulate nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..ado import Losses
from ..data import by_frequency
from ..discovery import Discovery
from ..rheometer import harmonics
from ..selection import Selection, Waveform
from .canvas import MEASURED, colour, finish, label, legend, line, panels
from .protocol_figures import AMPLITUDE, AXES, MODULI, draw_flow_curve, draw_moduli, mark_moduli

MOST_WAVEFORMS = 12
_CROWDED = 10  # time is logarithmic if half of the samples lie in so small a part of the record
_PROGRESS = "Share of the record"
_ERROR = "Error (%)"


class Numbered(NamedTuple):
    """A waveform with its number in the report."""

    number: int
    waveform: Waveform
    held_out: bool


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
    fitted = found.selection.waveforms
    return [Numbered(i + 1, w, i >= len(fitted)) for i, w in enumerate(fitted + found.held_out)]


def _drawn(found: Discovery, most: int) -> list[Numbered]:
    """At most that many waveforms: an even choice that always holds the worst."""
    every = numbered(found)
    if len(every) <= most:
        return every
    worst = int(np.argmax([x.waveform.error for x in every]))
    spaced = np.linspace(0, len(every) - 1, most - 1).round().astype(int).tolist()
    return [every[index] for index in sorted({worst, *spaced})]


def report_panels(found: Discovery, most: int = MOST_WAVEFORMS) -> Iterator[Panel]:
    """Each figure for which the discovery has something to show."""
    selection, drawn = found.selection, _drawn(found, most)
    simpler = selection.without_states
    single = {w.experiment: w for w in simpler.waveforms} if simpler else {}
    for index, x in enumerate(drawn):
        outcome = x.waveform.response.failure() or f"Error {x.waveform.error:.2%}."
        caption = f"{'Held out' if x.held_out else 'Fitted'}. {outcome}"
        draw = partial(_loop, x, single.get(x.waveform.experiment), index == 0)
        yield Panel(f"loop-{x.number:02}", "loops", caption, draw)
    caption = (
        "Each row is an experiment, labelled with its largest residual over its peak signal."
        " A pattern, not scatter, is what the law misses."
    )
    yield Panel("residuals", "residuals", caption, partial(_residuals, drawn))
    for index, state in enumerate(found.law.states):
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


def _loop(x: Numbered, single: Waveform | None, with_key: bool, axes: Axes) -> None:
    experiment = x.waveform.experiment
    across, up = ("strain", "stress") if experiment.period else ("time", experiment.observable)
    if experiment.observable == "rate" and experiment.period:
        across = "rate"
    measured = {"time": experiment.time, "strain": experiment.strain, **experiment.samples}
    is_open = experiment.start == "cycle" and experiment.elapsed[-1] < (experiment.period or 0)
    loop = np.arange(experiment.time.size + is_open) % experiment.time.size  # back to the first

    def draw(waveform: Waveform, *style: str, **options: Any) -> None:
        signals = measured | {experiment.observable: waveform.predicted}
        line(axes, signals[across][loop], signals[up][loop], *style, **options)

    dots = {"markersize": 4.5, "markeredgewidth": 0, "color": MEASURED}
    line(axes, measured[across], measured[up], "o", label="data", **dots)
    if single:
        draw(single, "--", color=colour(1), linewidth=1, label="single equation")
    draw(x.waveform, color=colour(0), linewidth=1.1, label="law")
    crowded = (
        across == "time"
        and 0 <= experiment.time[0] <= np.median(experiment.time) < experiment.time[-1] / _CROWDED
    )
    finish(
        axes,
        AXES[across],
        AXES[up],
        f"{x.number}. {label(experiment.name)}",
        log="x" * bool(crowded),
    )
    if with_key:
        legend(axes)


def _progress(waveform: Waveform) -> np.ndarray:
    return waveform.experiment.elapsed / waveform.experiment.elapsed[-1]


def _residuals(drawn: Sequence[Numbered], axes: Axes) -> None:
    rows, scales = -np.arange(len(drawn)), []
    axes.hlines(rows, 0, 1, color=MEASURED, linewidth=0.5)
    for row, x in zip(rows, drawn, strict=True):
        measured = x.waveform.measured
        residual = 100 * (np.nan_to_num(measured - x.waveform.predicted)) / np.abs(measured).max()
        largest = np.abs(residual).max() or 1.0
        style = {"color": colour(x.held_out), "linewidth": 0.7}
        line(axes, _progress(x.waveform), row + 0.45 * residual / largest, **style)
        scales.append(f"{x.number}: {max(float(f'{largest:.2g}'), 0.01):g}%")
    finish(axes, _PROGRESS, "", "Measured less predicted")
    axes.set_yticks(rows, scales)


def _state(found: Discovery, drawn: Sequence[Numbered], index: int, axes: Axes) -> None:
    for order, x in enumerate(drawn):
        style = {"color": colour(order), "linewidth": 1, "linestyle": "--" if x.held_out else "-"}
        line(axes, _progress(x.waveform), x.waveform.states[:, index], label=str(x.number), **style)
    unit = " (Pa)" if found.law.state_units[index] == "Pa" else ""
    finish(axes, _PROGRESS, label(found.law.states[index]) + unit)
    legend(axes, above=True)


def _gain(selection: Selection, simpler: Selection, axes: Axes) -> None:
    for index, (name, x) in enumerate(
        {"with states": selection, "single equation": simpler}.items()
    ):
        errors = [100 * waveform.error for waveform in x.waveforms]
        line(axes, np.arange(len(errors)) + 1, errors, "o", color=colour(index), label=name)
    finish(axes, "Experiment", _ERROR, whole_x=True)
    axes.set_ylim(bottom=0)
    legend(axes, above=True)


def _moduli(found: Discovery, axes: Axes) -> None:
    curves = found.selection.curves
    sweeps = by_frequency([x.waveform.experiment for x in numbered(found)])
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
        ("classical models", selection.classical, "x", {"color": MEASURED}),
        ("best law", selection.by_size, "o-", {"color": colour(0)}),
        ("chosen", [selection.chosen], "o", {"color": colour(1), "markersize": 9, "mfc": "none"}),
    ):
        if laws:
            errors = [100 * x.error for x in laws]
            line(axes, [x.size for x in laws], errors, style, label=name, **options)
    finish(axes, "Fitted numbers", _ERROR, log="y", whole_x=True)
    legend(axes)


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
