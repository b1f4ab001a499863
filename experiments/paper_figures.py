"""The paper's figures, with a row or a panel for each law."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rhinn_jax import Experiment, Term, harmonics
from rhinn_jax.law.notation import TEXT
from rhinn_jax.report import canvas
from rhinn_jax.report.canvas import colour, finish, legend, line, panels
from rhinn_jax.report.protocol_figures import AMPLITUDE, MODULI, draw_moduli, mark_moduli

from .paper_trials import SMALL_AMPLITUDES, Comparison, Data, Findings

Laws = Mapping[str, Findings]
_SLOWEST, _FASTEST = 1e-5, 1e3  # the rates of creep that are shown, in 1/s


def draw(laws: Laws, saramito: Comparison, data: Data) -> dict[str, Figure]:
    """Every figure, by the name of its file."""
    comparisons = {name: found.comparison for name, found in laws.items()}
    first_sweep = dict([next(iter(data.sweeps.items()))])
    return {
        "fig2-loops": _loops(comparisons, data.sweeps),
        "fig3-startup": _startup(laws),
        "fig4-creep": _creep(laws),
        "figS1-moduli": _moduli(laws, data),
        "figS2-saramito": _loops(comparisons | {"Saramito": saramito}, first_sweep),
        "figS3-terms": _removals(laws),
    }


def _loops(laws: Mapping[str, Comparison], sweeps: Mapping[float, Sequence[Experiment]]) -> Figure:
    figure, axes = panels(len(laws) * len(sweeps), len(sweeps if len(sweeps) > 1 else laws))
    cases = itertools.product(laws.items(), sweeps.items())
    for panel, ((name, comparison), (omega, sweep)) in zip(axes, cases, strict=True):
        for index, x in enumerate(sweep):
            line(panel, x.strain, x.stress, ".", color=canvas.MEASURED, zorder=1)
            if x in comparison.stress:
                line(panel, x.strain, comparison.stress[x], color=colour(index), linewidth=1)
        finish(panel, canvas.STRAIN, canvas.STRESS, f"{name}, {omega:.3g} rad/s")
    return figure


def _moduli(laws: Laws, data: Data) -> Figure:
    figure, axes = panels(len(laws) * len(data.sweeps), len(data.sweeps))
    cases = itertools.product(laws.items(), enumerate(data.sweeps.items()))
    for panel, ((name, found), (column, (omega, sweep))) in zip(axes, cases, strict=True):
        cycles = [harmonics(x) for x in sweep]
        shown = cycles[0].strain_amplitude / 2 <= SMALL_AMPLITUDES
        moduli = found.moduli.moduli[shown, column, 0]
        draw_moduli(panel, SMALL_AMPLITUDES[shown], moduli.real, moduli.imag, color=colour(0))
        mark_moduli(panel, cycles, data.source, color=colour(1))
        finish(panel, AMPLITUDE, MODULI, f"{name}, {omega:.3g} rad/s", log="xy")
    legend(axes[0])
    return figure


def _finish_steps(panel: Axes, name: str, found: Findings, x: str, y: str, log: str = "") -> None:
    finish(panel, x, y, name if found.steps else f"{name}: not tested", log=log)
    if found.steps:
        legend(panel)


def _startup(laws: Laws) -> Figure:
    figure, axes = panels(len(laws))
    for panel, (name, found) in zip(axes, laws.items(), strict=True):
        for index, (rate, x) in enumerate(found.steps.startups.items() if found.steps else ()):
            line(panel, x.time[1:], x.stress[1:], color=colour(index), label=f"{rate:g} /s")
        _finish_steps(panel, name, found, canvas.TIME, canvas.STRESS, log="x")
    return figure


def _creep(laws: Laws) -> Figure:
    figure, axes = panels(len(laws))
    for panel, (name, found) in zip(axes, laws.items(), strict=True):
        for index, (stress, x) in enumerate(found.steps.creep.items() if found.steps else ()):
            time, rate = np.append(x.time[1:], x.end.time), np.append(x.rate[1:], x.end.rate)
            shown, style = (rate > _SLOWEST) & (rate < _FASTEST), {"color": colour(index)}
            line(panel, time[shown], rate[shown], label=f"{stress:.4g} Pa", **style)
            if not x.ok and shown[-1]:
                line(panel, [x.end.time], [abs(x.end.rate)], "x", markersize=7, **style)
        failed = found.steps and not all(x.ok for x in found.steps.creep.values())
        _finish_steps(
            panel,
            name + (" (×: stops)" if failed else ""),
            found,
            canvas.TIME,
            canvas.RATE,
            log="xy",
        )
    return figure


def _removals(laws: Laws) -> Figure:
    figure, axes = panels(len(laws))
    for panel, (name, found) in zip(axes, laws.items(), strict=True):
        terms = ["none", *(TEXT.term(Term(term), {}) for term in found.without)]
        errors = 100 * np.array([found.comparison.unseen_error, *found.without.values()])
        rows = -np.arange(len(terms))
        bars = panel.barh(rows, np.nan_to_num(errors), color=colour(0))
        labels = [f"{x:.3g}" if np.isfinite(x) else "diverges" for x in errors]
        panel.bar_label(bars, labels, padding=2, fontsize=8)
        panel.margins(x=0.15)
        finish(panel, "Unseen error after a refit (%)", "Term removed", name)
        panel.set_yticks(rows, terms)
    return figure
