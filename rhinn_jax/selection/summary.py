"""Turning fits into results: intervals, predicted waveforms and curves."""

import numpy as np

from ..data import relative_absolute_error
from ..law.families import Family, unit_of
from .choice import Choice
from .fitting import Fit, Problem, covariance
from .probes import Cycle, Probes, Startup
from .result import Candidate, Curves, Estimate, Selection, Verdict, Waveform
from .scales import Scales
from .typical import family_values

_Z95 = 1.96
_POINTS = 24  # on a curve
_NUDGE = 1e-6
_UNBOUNDED = 30.0  # e-folds, which keeps the ends of an interval finite


def waveforms(problem: Problem, fit: Fit) -> tuple[Waveform, ...]:
    """The fitted response at each experiment's own samples."""
    parity = np.array(problem.space.parity or [1.0])[1:, None]
    found = []
    for index, record in enumerate(problem.records):
        stress = record.sign * record.at_samples(fit.stress[:, index])
        states = np.reshape(
            [record.at_samples(x) for x in fit.trajectory[:, 1:, index].T], (-1, stress.size)
        )
        if record.track.cyclic:
            states = states * np.where(record.sign < 0, parity, 1)
        error = float(relative_absolute_error(stress, record.sign * record.stress))
        found.append(Waveform(record.experiment, stress + record.mean, states.T, error))
    return tuple(found)


def candidate(choice: Choice) -> Candidate:
    space, fit, law = choice.problem.space, choice.fit, choice.law
    family, free = fit.point.form
    widths = _half_widths(fit, space.directions(fit.point))
    coefficients = []
    for (equation, term, c), unit in zip(law.entries(), law.coefficient_dimensions(), strict=True):
        width = widths[space.index(equation, term.text)]
        coefficients.append(Estimate(term.text, c, c - width, c + width, str(unit or "")))
    if free:  # a family with added terms is no longer that model
        family, places = None, enumerate(space.parameters, space.count)
        parameters = [
            _positive(name, fit.theta[i], widths[i] / fit.theta[i], space.parameter_unit(name))
            for i, name in places
            if name in law.parameters
        ]
    else:
        parameters = _family_parameters(family, fit, space.scales) if family else []
    return Candidate(
        law=law,
        family=family.name if family else None,
        size=fit.point.form.size,
        coefficients=tuple(coefficients),
        parameters=tuple(parameters),
        error=float(np.mean([w.error for w in waveforms(choice.problem, fit)])),
        score=fit.score,
        physical=choice.search.is_physical(fit),
    )


def _half_widths(fit: Fit, slopes: np.ndarray) -> list[float]:
    """Of the intervals of quantities with these derivatives along the fit's coordinates."""
    variance = np.sum(slopes @ covariance(fit.gram) * slopes, axis=1)
    return (_Z95 * np.sqrt(np.abs(variance))).tolist()


def _positive(name: str, value: float, log_width: float, unit: str) -> Estimate:
    value, factor = float(value), float(np.exp(min(log_width, _UNBOUNDED)))
    return Estimate(name, value, value / factor, value * factor, unit)


def _family_parameters(family: Family, fit: Fit, scales: Scales) -> list[Estimate]:
    def logs_at(nudge: np.ndarray | float) -> np.ndarray:
        return np.log([*family_values(family, fit.point.logs + nudge, scales).values()])

    slopes = [(logs_at(x) - logs_at(0.0)) / _NUDGE for x in _NUDGE * np.eye(fit.point.logs.size)]
    widths = _half_widths(fit, np.transpose(slopes))
    values = family_values(family, fit.point.logs, scales).items()
    return [_positive(k, x, w, unit_of(k)) for (k, x), w in zip(values, widths, strict=True)]


def curves(choice: Choice) -> Curves:
    problem, theta = choice.problem, choice.fit.theta
    scales, records = problem.space.scales, problem.records
    smallest = min(scales.strain / 100, *(record.amplitude for record in records))
    amplitudes = np.geomspace(smallest, scales.strain, _POINTS)
    periods = {float(f"{period:.3g}") for r in records if (period := r.experiment.period)}
    omegas = sorted(2 * np.pi / period for period in periods) or [scales.omega]
    moduli = {}
    for omega in dict.fromkeys((omegas[0], omegas[len(omegas) // 2], omegas[-1])):
        probes = Probes(problem, [Cycle(amplitude, omega) for amplitude in amplitudes])
        outcome = probes.run(theta)
        moduli[omega] = probes.moduli(outcome.stress) if outcome else np.full(_POINTS, np.nan + 0j)

    rates = np.geomspace(scales.rate / 1000, scales.rate, _POINTS)
    flow_stress = np.full(_POINTS, np.nan)
    tests = [Startup(rate, 100 + 300 * rate / scales.slowest) for rate in rates]
    if outcome := Probes(problem, tests).run(theta):
        # Averaging neighbours removes the ringing of the midpoint rule at long steps.
        stress = (outcome.stress[1:] + outcome.stress[:-1]) / 2
        steady = np.abs(stress[-1] - stress[-len(stress) // 16]) <= 0.005 * np.abs(stress[-1])
        flow_stress[steady] = stress[-1, steady]
    return Curves(rates, flow_stress, amplitudes, moduli)


def summarise(choice: Choice, verdict: Verdict) -> Selection:
    """What can be said of one law without comparing it with any other."""
    return Selection(
        chosen=candidate(choice),
        verdict=verdict,
        covered=choice.problem.space.scales,
        checks=tuple(choice.search.checks(choice.fit.theta, choice.fit.trajectory)),
        waveforms=waveforms(choice.problem, choice.fit),
        curves=curves(choice),
        misfit=choice.misfit,
    )
