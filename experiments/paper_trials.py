"""The simulated tests behind the paper's figures and claims."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np

import rhinn_jax as rj
from rhinn_jax import Experiment, Harmonics, Law, Protocol, Response, protocols, selection
from rhinn_jax.data import by_frequency, require_trainable
from rhinn_jax.law import AnyLaw
from rhinn_jax.rheometer.control import can_step

OMEGAS = (1.0, 0.562, 0.316)  # the paper's, in rad/s
STARTUP_RATES = (0.001, 0.01, 0.1)
RISE_TIMES = (1.0, 0.01)  # in s, of a step strain of 0.1
SMALL_AMPLITUDES = np.geomspace(1e-4, 10, 101)
_CREEP_TIMES = np.append(0, np.geomspace(1e-3, 1e4, 255))
_CREEP_STRESSES = (0.4, 0.8, 0.98, 1.02, 1.2)  # over the yield stress
_FAST_START = 5.0  # 1/s
_FLOWING = 1e-4  # 1/s, at the end of creep
_BISECTIONS = 16


class Data(NamedTuple):
    training: list[Experiment]
    unseen: list[Experiment]
    source: str

    @classmethod
    def simulated(cls, seed: int) -> Self:
        """Table 1 with 1% noise: one small and one large cycle, then the paper's three sweeps."""
        cases = [(0.01, 1.0), (10.0, 1.0)]
        cases += [(a, omega) for omega in OMEGAS for a in (0.00562, 0.1, 0.316, 1.0, 3.16, 5.62)]
        cycles = [
            rj.simulated_experiment(
                rj.CARBOPOL,
                protocols.oscillation(amplitude, omega, points=512),
                noise=0.01,
                seed=seed * len(cases) + index,
                name=f"strain {amplitude:g} at {omega:g} rad/s",
            )
            for index, (amplitude, omega) in enumerate(cases)
        ]
        return cls(cycles[:2], cycles[2:], "simulated")

    @classmethod
    def split(cls, experiments: Sequence[Experiment]) -> Self:
        """As the paper does, train on the smallest and largest cycle at one frequency."""
        require_trainable(experiments)
        sweep = max(by_frequency(experiments).values(), key=len, default=[])
        if len(sweep) < 2 or len(experiments) < 3:
            raise rj.InputError(
                "The paper's design needs two steady cycles at one frequency to train on, and one"
                " more experiment to test on. Give an amplitude sweep, or use rhinn discover."
            )
        training = [sweep[0], sweep[-1]]
        return cls(training, [x for x in experiments if x not in training], "measured")

    @property
    def omega(self) -> float:
        """The frequency of training."""
        return next(iter(by_frequency(self.training)))

    @property
    def sweeps(self) -> dict[float, list[Experiment]]:
        """All steady cycles, at up to three frequencies with that of training first."""
        return dict(list(by_frequency(self.training + self.unseen).items())[: len(OMEGAS)])


class Comparison(NamedTuple):
    """A law beside the data. It has no waveforms if it cannot be integrated over them."""

    stress: dict[Experiment, np.ndarray]
    unseen_error: float

    @classmethod
    def of(cls, law: AnyLaw, data: Data) -> Self:
        waveforms = selection.compare(law, data.training + data.unseen)
        if not all(w.response.ok for w in waveforms):
            return cls({}, np.nan)
        errors = [w.error for w in waveforms[len(data.training) :]]
        return cls(
            dict(zip(data.training + data.unseen, (w.stress for w in waveforms), strict=True)),
            float(np.mean(errors)),
        )


class Flow(NamedTuple):
    """The straight line through the flow curve from 0.1 to 10 /s."""

    yield_stress: float
    viscosity: float
    deviation: float  # the largest, relative


class Steps(NamedTuple):
    """The tests that begin with a step."""

    startups: dict[float, Response]  # by rate
    step_strains: dict[float, Response]  # by rise time
    reversal: Response
    creep: dict[float, Response]  # by stress, from a fast start
    creep_from_rest: Response  # above the yield stress
    bifurcation: float  # the least stress that keeps a fast start flowing


class Findings(NamedTuple):
    law: Law
    comparison: Comparison
    flow: Flow
    moduli: Harmonics  # rows of SMALL_AMPLITUDES, columns of frequency
    steps: Steps | None  # None if the law has no yield stress or is not linear in γ̈
    without: dict[str, float]  # the unseen error once each term is removed and the rest refitted
    twin_gaps: tuple[float, ...]  # between the law and its twin in γ, at ω and at 0.316 ω


def examine(law: Law, data: Data) -> Findings:
    flow = _flow(law)
    moduli = rj.moduli(law, SMALL_AMPLITUDES[:, None], np.array(list(data.sweeps)))
    steps = _steps(law, flow.yield_stress) if can_step(law) and flow.yield_stress > 0 else None
    without = {
        term.text: _refitted(law.with_coefficients(law.coefficients * kept), data).unseen_error
        for term, kept in zip(law.terms, 1 - np.eye(len(law.terms)), strict=True)
    }
    gaps = _twin_gaps(law, data.omega)
    return Findings(law, Comparison.of(law, data), flow, moduli, steps, without, gaps)


def saramito(data: Data) -> Comparison:
    return _refitted(rj.families.SARAMITO, data)


def _refitted(model: Law | rj.families.Family, data: Data) -> Comparison:
    try:
        return Comparison.of(selection.fit(model, data.training).law, data)
    except rj.NoLawFound:
        return Comparison({}, np.nan)


def _flow(law: Law) -> Flow:
    rates = np.geomspace(0.1, 10, 9)
    stress = np.asarray(rj.flow_curve(law, rates))
    if not np.isfinite(stress).all():
        return Flow(np.nan, np.nan, np.nan)
    viscosity, yield_stress = np.polyfit(rates, stress, 1)
    return Flow(
        yield_stress, viscosity, np.abs((yield_stress + viscosity * rates) / stress - 1).max()
    )


def _run(law: Law, protocol: Protocol) -> Response:
    return jax.device_get(rj.simulate(law, protocol))


def _creep(law: Law, stress: float, initial_rate: float | None = _FAST_START) -> Response:
    protocol = protocols.creep(stress, _CREEP_TIMES[-1], initial_rate=initial_rate)
    stage = dataclasses.replace(protocol.stages[0], time=_CREEP_TIMES)
    return _run(law, dataclasses.replace(protocol, stages=(stage,)))


def _steps(law: Law, yield_stress: float) -> Steps:
    low, high = 0.0, 2 * yield_stress
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if _creep(law, middle).rate[-1] > _FLOWING else (middle, high)
    stresses = yield_stress * np.array(_CREEP_STRESSES)
    return Steps(
        {rate: _run(law, protocols.startup(rate, 3 / rate)) for rate in STARTUP_RATES},
        {rise: _run(law, protocols.step_strain(0.1, rise, 100.0)) for rise in RISE_TIMES},
        _run(law, protocols.reversal(0.1, 20.0)),
        {stress: _creep(law, stress) for stress in stresses},
        _creep(law, stresses[-1], None),
        high if high < 2 * yield_stress else np.nan,
    )


def _twin_gaps(law: Law, omega: float) -> tuple[float, ...]:
    """How far the law is, at a strain of 10, from the same with −ω²γ in place of γ̈."""
    if not law.uses("accel"):
        return ()
    terms = law.recipe().terms.items()
    twin = Law({term.replace("accel", "(-w2*strain)"): c for term, c in terms}, {"w2": omega**2})
    cycles = [protocols.oscillation(10.0, share * omega) for share in (1.0, OMEGAS[-1])]
    return tuple(
        rj.relative_absolute_error(_run(twin, x).stress, _run(law, x).stress) for x in cycles
    )
