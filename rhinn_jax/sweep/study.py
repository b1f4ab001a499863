"""The data of a sweep: what the networks train on, and what judges them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.integrate import cumulative_trapezoid

from ..ado.departures import Departures
from ..ado.problem import prepare, samples_at
from ..ado.schedule import Schedule
from ..data import Control, Experiment, LabTest, require_trainable, spare, time_series
from ..data.experiment import MIN_POINTS
from ..errors import InputError
from ..law import CARBOPOL, PAPER_LIBRARY, Library
from ..rheometer import protocols, simulated_experiment
from ..selection.host import cpu
from .grid import Treatment
from .training import Prepared

_UNSEEN = 5  # one sample in so many judges the network
_MOST_UNSEEN = 1024  # of each experiment

_TRAINING_CYCLES = ((0.01, 1.0), (10.0, 1.0))  # amplitude, and frequency in rad/s
_HELD_OUT_CYCLES = tuple((a, omega) for omega in (0.316, 0.562) for a in (0.1, 1.0, 10.0))
_SIMULATED_POINTS = 640  # which leaves 512 to train on
_THINNING = 5


@dataclass(frozen=True)
class Study:
    """Experiments to train on, and others on which each network's law is integrated.

    With none held out, the law is judged on the training experiments, and the results say so.
    """

    training: Sequence[Experiment]
    held_out: Sequence[Experiment] = ()
    library: Library = PAPER_LIBRARY

    def __post_init__(self) -> None:
        require_trainable(self.training)
        require_trainable(self.judges)
        for experiment in self.training:
            unseen = experiment.stress[_unseen_rows(experiment)]
            if experiment.time.size - unseen.size < MIN_POINTS or not unseen.any():
                raise InputError(
                    f"Experiment {experiment.name!r} has too few points with a stress to keep a"
                    f" fifth of them back. Record at least {MIN_POINTS * _UNSEEN // (_UNSEEN - 1)},"
                    " or leave it out."
                )

    @classmethod
    def split(cls, experiments: Sequence[LabTest], library: Library = PAPER_LIBRARY) -> Self:
        """Hold out every fourth experiment by size of strain, but neither of the extremes."""
        require_trainable(experiments := time_series(experiments))
        held_out = spare(experiments)
        return cls([e for e in experiments if e not in held_out], held_out, library)

    @property
    def judges(self) -> Sequence[Experiment]:
        """The experiments on which laws are integrated."""
        return self.held_out or self.training

    def prepared(self, schedule: Schedule, library: Library, treatment: Treatment) -> Prepared:
        """The arrays to train on, with every fifth sample kept back even from the smoothing.

        Those samples are the same under every treatment, and get no added noise.
        """
        seen, unseen = zip(*map(_keep_back, self.training), strict=True)
        if treatment.noise:
            rng = np.random.default_rng(treatment.noise_seed)
            seen = [_noisier(experiment, treatment.noise, rng) for experiment in seen]
        if treatment.points:
            seen = [_thinned(experiment, treatment.points) for experiment in seen]
            schedule = replace(schedule, points=treatment.points)
        departures = Departures.named(treatment.method)
        problem = prepare(seen, library, schedule, departures)
        sizes = tuple(time.size for time, _ in unseen)
        return Prepared(problem, samples_at(seen, unseen, departures), sizes)

    def digest(self) -> list[str]:
        """A hash of each experiment's numbers, in the precision of training."""
        return [
            f"{role} {e.control} {e.start} {_hash(e)}"
            for role, experiments in (("training", self.training), ("held-out", self.held_out))
            for e in experiments
        ]


def _hash(experiment: Experiment) -> str:
    """As format 1 of the folder defines it, where a rate counts as its plain integral."""
    strain = experiment.strain
    if (rate := experiment.samples.get("rate")) is not None:
        strain = cumulative_trapezoid(rate, experiment.time, initial=0)
        strain -= strain.mean() * (experiment.start == "cycle")
    signals = np.array([experiment.elapsed, strain, experiment.stress], np.float32)
    return hashlib.sha256(signals.data).hexdigest()


def rebuilt(experiment: Experiment, rows: np.ndarray | slice, control: Control) -> Experiment:
    """Those rows of the experiment, under that control, with the same period and kind of start."""
    known = {"control": control, "period": experiment.period}
    if experiment.start == "cycle":
        return experiment.replace(rows, start="cycle", **known)
    if control == experiment.control:
        return experiment.replace(rows, **known)
    return experiment.replace(rows, start="flow", before=None, previous=None, **known)


def _unseen_rows(experiment: Experiment) -> np.ndarray:
    """Every fifth, but never an end, so that what is left has the same span."""
    return np.arange(_UNSEEN // 2, experiment.time.size - 1, _UNSEEN)


def _keep_back(experiment: Experiment) -> tuple[Experiment, tuple[np.ndarray, np.ndarray]]:
    size, unseen = experiment.time.size, _unseen_rows(experiment)
    seen = rebuilt(experiment, np.delete(np.arange(size), unseen), experiment.control)
    unseen = np.sort(np.random.default_rng(0).permutation(unseen)[:_MOST_UNSEEN])
    return seen, (experiment.elapsed[unseen], experiment.stress[unseen])


def _noisier(experiment: Experiment, noise: float, rng: np.random.Generator) -> Experiment:
    """With white noise on the signal that was measured, as a share of its standard deviation."""
    measured = experiment.samples[experiment.observable]
    noisy = measured + rng.normal(0, noise * measured.std(), measured.size)
    return experiment.replace(start=experiment.start, **{experiment.observable: noisy})


def _thinned(experiment: Experiment, points: int) -> Experiment:
    size = experiment.time.size
    if not MIN_POINTS <= points <= size:
        raise InputError(
            f"Experiment {experiment.name!r} cannot give {points} points to train on. Ask for"
            f" {MIN_POINTS} to {size}, since a fifth of its samples are kept back."
        )
    rows = np.rint(np.linspace(0, size - 1, points)).astype(int)
    return rebuilt(experiment, rows, experiment.control)


def table_1_study(
    noise: float = 0.01, training_cycles: Sequence[tuple[float, float]] = _TRAINING_CYCLES
) -> Study:
    """The paper's design, simulated from its Table 1: one small and one large cycle at 1 rad/s.

    `noise` is on the training stress. Six cycles at the paper's other frequencies, without noise,
    are held out. `training_cycles` may give other amplitudes and frequencies, in rad/s.
    """

    def cycles(settings: Sequence[tuple[float, float]], noise: float) -> list[Experiment]:
        return [
            simulated_experiment(
                CARBOPOL,
                protocols.oscillation(amplitude, omega, points=_SIMULATED_POINTS),
                noise=noise,
                seed=seed,
                name=f"simulated strain {amplitude:g} at {omega:g} rad/s",
            )
            for seed, (amplitude, omega) in enumerate(settings)
        ]

    with cpu():
        training, held_out = cycles(training_cycles, noise), cycles(_HELD_OUT_CYCLES, 0.0)
    # Thinning them afterwards spares a second compilation.
    return Study(training, [rebuilt(e, np.s_[::_THINNING], "strain") for e in held_out])
