"""Turning fits into results: errors, predicted waveforms and curves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..data import Experiment, LabTest, Moduli, by_frequency
from ..data.inertia import felt_inertia
from ..law import Law
from ..rheometer import Grid, Protocol, harmonics, protocols, read_off, solve
from ..rheometer.plates import UNIFORM
from ..rheometer.protocol import steady_flow
from .checks import inspect
from .choice import Choice
from .estimates import estimates
from .quantities import quantities
from .result import Allowances, Candidate, Comparison, Curves, Selection
from .verdict import Judgement

_POINTS = 24  # on a curve


def comparisons(tests: Sequence[LabTest], responses: Sequence[Any]) -> tuple[Comparison, ...]:
    errors = ((x, r, x.error_of(r)) for x, r in zip(tests, responses, strict=True))
    return tuple(Comparison(x, r, np.nan if error is None else error, {}) for x, r, error in errors)


def mean_error(comparisons: Sequence[Comparison]) -> float:
    """Over tests. One that cannot be integrated counts as wholly wrong."""
    return float(np.mean(np.nan_to_num([x.error for x in comparisons], nan=1.0)))


def grid_comparisons(choice: Choice) -> tuple[Comparison, ...]:
    """The law from the same starts as `predict` takes, but by the integrator that fitted it."""
    data, solver, law = choice.objective.data, choice.objective.solver, choice.template
    responses = (
        replace(x, states={name: x.states[name] for name in choice.law.states})  # the rest are idle
        for x in solver.responses(law, solver.solve(law, guess=choice.fit.guess))
    )
    found = [read_off(law, x, [*islice(responses, len(x.runs))]) for x in data.measurements]
    return comparisons([x.experiment for x in data.measurements], found)


def with_fitted_values(choice: Choice, found: Sequence[Comparison]) -> tuple[Comparison, ...]:
    """The comparisons, each with the gain, offset and start that the fit allowed its record."""
    data, fit, names = choice.objective.data, choice.fit, choice.template.states
    values: dict[LabTest, dict[str, float]] = {}
    for index, record in data.series.items():
        offset = record.offset + float(fit.offsets[index])
        values[record.experiment] = fitted = {"offset": offset} if offset else {}
        if record.series.start == "flow" and isinstance(choice.law, Law):
            first = fit.trajectory[data.grid.chains[data.grid.chain_of(record.placement)].first, 0]
            name, index = ("stress", 0) if record.series.control == "strain" else ("rate", -1)
            fitted[name] = float(first[index])
            fitted |= {x: float(first[1 + names.index(x)]) for x in choice.law.states}
    for test, loading in zip(data.experiments, choice.objective.artefacts.loadings, strict=False):
        values.setdefault(test, {})["gain"] = 1 + float(fit.readings.gains[loading])
    return tuple(x._replace(fitted=values.get(x.experiment, {})) for x in found)


def candidate(choice: Choice, found: Sequence[Comparison] | None = None) -> Candidate:
    fit, (low, high, _) = choice.fit, choice.fit.point.room
    size = choice.size - int(np.sum(low == high))
    return Candidate(
        choice.law,
        fit.point.form.classical,
        size,
        min(fit.point.nonlinear_size, size),
        *estimates(fit),
        error=mean_error(found or grid_comparisons(choice)),
        score=fit.score,
        physical=choice.search.passes(fit) or choice.search.inspection(fit).passed,
        status=fit.status,
        stats=fit.stats,
    )


def curves(choice: Choice) -> Curves:
    scales, law, tests = (
        choice.objective.space.scales,
        choice.template,
        choice.objective.data.experiments,
    )
    sweeps = by_frequency(tests)
    measured = [np.ptp(sweep[0].strain) / 2 for sweep in sweeps.values()]
    amplitudes = np.geomspace(min([scales.strain / 100, *measured]), scales.strain, _POINTS)
    omegas, moduli = sorted(sweeps) or [scales.omega], {}
    drawn = any(isinstance(x, Moduli) and x.sweeps_amplitude for x in tests)  # with its own data
    for omega in dict.fromkeys((omegas[0], omegas[len(omegas) // 2], omegas[-1]) * (not drawn)):
        cycles = [protocols.oscillation(amplitude, omega, points=64) for amplitude in amplitudes]
        found = solve(law, Grid.of(cycles, law, resolution=0.5))
        moduli[omega] = np.array([harmonics(x, omega, highest=1).moduli[0] for x in found])
    rates = np.geomspace(scales.rate / 1000, scales.rate, _POINTS)
    flows = solve(law, Grid.of([Protocol((steady_flow(rate),)) for rate in rates], law))
    return Curves(rates, np.array([x.stress[-1] for x in flows]), amplitudes, moduli)


def _instrument(choice: Choice) -> Allowances:
    tests, (gains, lag, inertia) = choice.objective.data.experiments, choice.fit.readings
    known = [felt_inertia(x) for x in tests if isinstance(x, Experiment)]
    return Allowances(
        plates=sum(x.rings is not UNIFORM for x in choice.objective.data.measurements),
        known_inertia=max(known, default=0) or None,
        gains=tuple((1 + gains).tolist()),
        lag=lag,
        inertia=inertia,
        colour=choice.errors.colour,
    )


def summarise(choice: Choice, judgement: Judgement, found: Sequence[Comparison]) -> Selection:
    """What can be said of one law without comparing it with any other."""
    space = choice.objective.space
    inspection = inspect(space, choice.template, choice.fit.trajectory, thorough=True)
    return Selection(
        chosen=candidate(choice, found),
        verdict=judgement.verdict,
        band=judgement.band,
        instrument=_instrument(choice),
        covered=space.scales,
        checks=inspection.checks,
        cautions=tuple(map(str, inspection.cautions)),
        comparisons=with_fitted_values(choice, found),
        quantities=tuple(quantities(choice)),
        curves=curves(choice),
        misfit=choice.misfit,
    )
