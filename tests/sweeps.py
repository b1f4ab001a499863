"""A tiny study, and rows with given errors, for the tests of sweeps."""

import math

import numpy as np

import rhinn_jax as rj
from rhinn_jax import ado, sweep

TINY = ado.Schedule(2, 300, 0, thresholds=10, points=32, collocation=0)


def maxwell(amplitude, omega, points=40):
    """The closed-form steady cycle of σ̇ = 120 γ̇ − 0.8 σ."""
    time = np.arange(points) * 2 * np.pi / omega / points
    strain = amplitude * np.exp(1j * omega * time)
    return rj.Experiment(time, strain.imag, (120j * omega / (0.8 + 1j * omega) * strain).imag)


STUDY = sweep.Study(
    [maxwell(0.1, 0.5), maxwell(1.0, 2.0)],
    [maxwell(0.5, 1.0)],
    rj.Library(["stress", "rate", "rate*abs(rate)"]),
)


def prepared(study=STUDY, schedule=TINY, **axes):
    return study.prepared(schedule, study.library, sweep.Member(1, 1, **axes).treatment)


def summary_of(errors):
    """From the errors of each depth and width, one for each seed."""

    def row(shape, seed, x):
        member, size = sweep.Member(*shape, seed), math.prod(shape)
        return sweep.Row(member, "ok", x, x, x, math.nan, "training", size, {}, rj.CARBOPOL)

    return sweep.Summary([row(k, *each) for k, xs in errors.items() for each in enumerate(xs)])
