"""Turning fits into results: intervals, predicted waveforms and curves."""

import numpy as np

from ..data import relative_absolute_error
from ..law.families import unit_of
from .choice import Choice
from .fitting import Fit, Problem, covariance
from .probes import Cycle, Probes, Startup
from .result import Candidate, Curves, Estimate, Selection, Verdict, Waveform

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
    spread, (family, free) = covariance(fit.gram), fit.point.form

    def half_widths(slopes: np.ndarray) -> np.ndarray:
        return _Z95 * np.sqrt(np.abs(np.sum(slopes @ spread * slopes, axis=1)))

    def positive(name: str, value: float, log_width: float, unit: str) -> Estimate:
        factor = float(np.exp(min(log_width, _UNBOUNDED)))
        return Estimate(name, value, value / factor, value * factor, unit)

    widths = half_widths(space.directions(fit.point)).tolist()
    coefficients = []
    for (equation, term, c), unit in zip(law.entries(), law.coefficient_dimensions(), strict=True):
        width = widths[space.index(equation, term.text)]
        coefficients.append(Estimate(term.text, c, c - width, c + width, str(unit or "")))
    parameters = []
    if family:
        values = space.family_values(family, fit.point.logs)
        nudged = [
            space.family_values(family, fit.point.logs + x)
            for x in _NUDGE * np.eye(len(values), fit.point.form.size)[:, : len(values)]
        ]
        slopes = (
            np.log([[x[name] / value for x in nudged] for name, value in values.items()]) / _NUDGE
        )
        logs = half_widths(np.pad(slopes, [(0, 0), (0, len(free))]))
        parameters = [
            positive(name, x, w, unit_of(name))
            for (name, x), w in zip(values.items(), logs, strict=True)
        ]
    for index in (i for i in free if i >= space.count):
        name, value = space.parameters[index - space.count], float(fit.theta[index])
        parameters.append(positive(name, value, widths[index] / value, space.parameter_unit(name)))
    return Candidate(
        law=law,
        family=family.name if family and not free else None,
        size=fit.point.form.size,
        coefficients=tuple(coefficients),
        parameters=tuple(
            parameters if not (family and free) else parameters[len(family.parameters) :]
        ),
        error=float(np.mean([w.error for w in waveforms(choice.problem, fit)])),
        score=fit.score,
        physical=choice.search.is_physical(fit),
    )


def curves(choice: Choice) -> Curves:
    problem, theta = choice.problem, choice.fit.theta
    scales = problem.space.scales
    smallest = min(record.amplitude for record in problem.records)
    amplitudes = np.geomspace(min(smallest, scales.strain / 100), scales.strain, _POINTS)
    rates = np.geomspace(scales.rate / 1000, scales.rate, _POINTS)
    flow_stress = np.full(_POINTS, np.nan)
    periods = sorted(
        {float(f"{r.experiment.period:.3g}") for r in problem.records if r.experiment.period}
    )
    omegas = (
        [2 * np.pi / periods[i] for i in {0, len(periods) // 2, len(periods) - 1}]
        if periods
        else [scales.omega]
    )
    moduli = {omega: np.full(_POINTS, np.nan + 0j) for omega in omegas}
    for omega in omegas:
        probes = Probes(problem, [Cycle(amplitude, omega) for amplitude in amplitudes])
        if outcome := probes.run(theta):
            moduli[omega] = probes.moduli(outcome.stress)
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
