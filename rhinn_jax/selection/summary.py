"""Turning fits into results: errors, predicted waveforms and curves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Experiment, by_frequency
from ..rheometer import Grid, Protocol, Response, harmonics, protocols, solve
from ..rheometer.protocol import steady_flow
from .checks import inspect
from .choice import Choice
from .estimates import estimates
from .result import Candidate, Curves, Selection, Verdict, Waveform

_POINTS = 24  # on a curve


def waveforms(
    experiments: Sequence[Experiment], responses: Sequence[Response]
) -> tuple[Waveform, ...]:
    errors = ((x, r, x.error_of(r)) for x, r in zip(experiments, responses, strict=True))
    return tuple(Waveform(x, r, np.nan if error is None else error, {}) for x, r, error in errors)


def mean_error(waveforms: Sequence[Waveform]) -> float:
    """Over experiments. One that cannot be integrated counts as wholly wrong."""
    return float(np.mean(np.nan_to_num([w.error for w in waveforms], nan=1.0)))


def grid_waveforms(choice: Choice) -> tuple[Waveform, ...]:
    """The law from the same starts as `predict` takes, but by the integrator that fitted it."""
    data, solver = choice.objective.data, choice.objective.solver
    solution = solver.solve(choice.fit.theta, guess=choice.fit.trajectory)
    found = waveforms(data.experiments, solver.responses(solution.trajectory, solution.converged))
    states = choice.law.states  # the template has more
    return tuple(
        w._replace(response=replace(w.response, states={x: w.response.states[x] for x in states}))
        for w in found
    )


def with_fitted_values(choice: Choice, waveforms: Sequence[Waveform]) -> tuple[Waveform, ...]:
    """The waveforms, each with the offset and the start that the fit allowed its record."""
    data, fit, names = choice.objective.data, choice.fit, choice.template.states
    found = []
    for waveform, record, offset in zip(waveforms, data.records, fit.offsets, strict=True):
        fitted = {"offset": record.offset + float(offset)} if record.offset or offset else {}
        if record.experiment.start == "flow":
            first = fit.trajectory[data.grid.chains[data.grid.chain_of(record.placement)].first, 0]
            name, index = ("stress", 0) if record.experiment.control == "strain" else ("rate", -1)
            fitted[name] = float(first[index])
            fitted |= {x: float(first[1 + names.index(x)]) for x in choice.law.states}
        found.append(waveform._replace(fitted=fitted))
    return tuple(found)


def candidate(choice: Choice, waveforms: Sequence[Waveform] | None = None) -> Candidate:
    fit, (family, free) = choice.fit, choice.fit.point.form
    return Candidate(
        choice.law,
        family.name if family and not free else None,  # with added terms it is another model
        fit.point.form.size,
        *estimates(choice),
        error=mean_error(waveforms or grid_waveforms(choice)),
        score=fit.score,
        physical=choice.search.inspection(fit).passed,
        status=fit.status,
        stats=fit.stats,
    )


def curves(choice: Choice) -> Curves:
    scales, law = choice.objective.space.scales, choice.template
    sweeps = by_frequency(choice.objective.data.experiments)
    measured = [np.ptp(sweep[0].strain) / 2 for sweep in sweeps.values()]
    amplitudes = np.geomspace(min([scales.strain / 100, *measured]), scales.strain, _POINTS)
    omegas, moduli = sorted(sweeps) or [scales.omega], {}
    for omega in dict.fromkeys((omegas[0], omegas[len(omegas) // 2], omegas[-1])):
        tests = [protocols.oscillation(amplitude, omega, points=64) for amplitude in amplitudes]
        cycles = solve(law, Grid.of(tests, law))
        moduli[omega] = np.array([harmonics(x, omega, highest=1).moduli[0] for x in cycles])
    rates = np.geomspace(scales.rate / 1000, scales.rate, _POINTS)
    flows = solve(law, Grid.of([Protocol((steady_flow(rate),)) for rate in rates], law))
    return Curves(rates, np.array([x.stress[-1] for x in flows]), amplitudes, moduli)


def summarise(choice: Choice, verdict: Verdict, waveforms: Sequence[Waveform]) -> Selection:
    """What can be said of one law without comparing it with any other."""
    space, fit = choice.objective.space, choice.fit
    inspection = inspect(space, fit.theta, fit.trajectory, thorough=True)
    return Selection(
        chosen=candidate(choice, waveforms),
        verdict=verdict,
        covered=space.scales,
        checks=inspection.checks,
        cautions=tuple(map(str, inspection.cautions)),
        waveforms=with_fitted_values(choice, waveforms),
        curves=curves(choice),
        misfit=choice.misfit,
    )
