"""Experiments as the scaled, padded float32 arrays on which ADO works."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from ..data import Experiment, padded_size, require_trainable
from ..errors import InputError
from ..law import PAPER_LIBRARY, Law, Library, Term
from .schedule import PAPER, Schedule

MAX_EXPERIMENTS = 256
_IDENTICAL = 0.999  # cosine between two columns; a measured sine is not quite pure
_ROUNDING = 1e-6  # a relative change of rate below this is none
_SCALE_POINTS = 512  # at which the sizes of rates are taken
_TARGET = Term("stress_rate")


class Points(NamedTuple):
    """Instants of all experiments, one a row. Padding repeats the last row with no share."""

    inputs: Float[Any, "row input"]
    input_rates: Float[Any, "row input"]  # their derivatives in time, in 1/s
    strain: Float[Any, " row"]
    rate: Float[Any, " row"]
    accel: Float[Any, " row"]
    stress_scale: Float[Any, " row"]  # the experiment's root mean square stress
    weight: Float[Any, " row"]  # of the row's residual, in s/Pa
    share: Float[Any, " row"]  # of a mean over rows in which all experiments count alike


class Samples(NamedTuple):
    """Points at which the stress was measured."""

    points: Points
    stress: Float[Any, " row"]  # in units of `points.stress_scale`


class Problem(NamedTuple):
    """Everything that `train` needs to know of the data and the library, as one pytree."""

    samples: Samples
    collocation: Points | None  # `None` where the samples serve
    candidates: Law
    allowed: Bool[Any, " term"]  # false for a column that is zero or repeats another

    @property
    def law_points(self) -> Points:
        """Where the law is imposed."""
        return self.samples.points if self.collocation is None else self.collocation

    def bootstrap(self, key: PRNGKeyArray) -> "Problem":
        """A Poisson bootstrap: each sample counts a random number of times, once on average."""
        points = self.samples.points
        share = points.share * jax.random.poisson(key, 1.0, points.share.shape).astype(jnp.float32)
        points = points._replace(share=share / share.sum())
        return self._replace(samples=self.samples._replace(points=points))


def prepare(
    experiments: Sequence[Experiment],
    library: Library = PAPER_LIBRARY,
    schedule: Schedule = PAPER,
) -> Problem:
    """Scale and pad the experiments on the host."""
    require_trainable(experiments)
    if len(experiments) > MAX_EXPERIMENTS:
        raise InputError(
            f"There are {len(experiments)} experiments. Give the network at most {MAX_EXPERIMENTS}."
        )
    collocation = None
    if schedule.collocation:
        times = [_spread(experiment, schedule.collocation) for experiment in experiments]
        collocation = _points(experiments, times)
    candidates = library.law(_middle_parameters(library, experiments))
    problem = Problem(
        samples_at(experiments, [_averaged(e, schedule.points) for e in experiments]),
        collocation,
        jax.tree.map(np.float32, candidates),
        np.ones(len(library), bool),
    )
    repeated = identical_columns(problem)
    return problem._replace(allowed=np.array([term not in repeated for term in library.terms]))


def samples_at(
    experiments: Sequence[Experiment], records: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Samples:
    """A record of elapsed times and stresses for each experiment, scaled as that experiment is."""
    times, stresses = zip(*records, strict=True)
    points = _points(experiments, times)
    return Samples(points, _padded(stresses) / points.stress_scale)


def _averaged(experiment: Experiment, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Means over neighbouring samples, taken about the smooth curve so as not to flatten peaks."""
    time, stress = experiment.elapsed, experiment.stress
    if experiment.period and experiment.start == "cycle":
        time = time % experiment.period  # every cycle is laid over the first
    if time.size <= most:
        return time, stress
    order = np.argsort(time, kind="stable")
    group = np.arange(time.size) * most // time.size
    scatter = stress - experiment.smooth_stress(time)
    time, scatter = (np.bincount(group, x[order]) / np.bincount(group) for x in (time, scatter))
    return time, experiment.smooth_stress(time) + scatter


def _spread(experiment: Experiment, count: int = _SCALE_POINTS) -> np.ndarray:
    """Times that are even over a steady cycle, and otherwise as dense as the samples."""
    shares = (np.arange(count) + 0.5) / count
    if experiment.period and experiment.start == "cycle":
        return shares * experiment.period
    return np.quantile(experiment.elapsed, shares)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _points(experiments: Sequence[Experiment], times: Sequence[np.ndarray]) -> Points:
    labels = np.eye(padded_size(len(experiments)))
    parts = [
        _points_of(experiment, time, label, share=1 / (len(experiments) * time.size))
        for experiment, time, label in zip(experiments, times, labels, strict=False)
    ]
    points = Points(*map(_padded, zip(*parts, strict=True)))
    for unused in (points.share, points.weight):
        unused[sum(time.size for time in times) :] = 0
    return points


def _padded(parts: Sequence[np.ndarray]) -> np.ndarray:
    rows = np.concatenate(parts, dtype=np.float32)
    return rows[np.minimum(np.arange(padded_size(len(rows))), len(rows) - 1)]


def _points_of(experiment: Experiment, time: np.ndarray, label: np.ndarray, share: float) -> Points:
    strain, rate, accel = (experiment.smooth_strain(time, order) for order in range(3))
    duration, zero = experiment.elapsed[-1], np.zeros_like(time)
    if np.abs(accel).max() * duration < _ROUNDING * _top_rate(experiment):
        accel = zero  # scaled to unit norm, rounding error would pass for a signal
    pairs = _inputs(experiment, time, strain, rate, accel) + [(zero + x, zero) for x in label]
    inputs, input_rates = np.transpose(pairs, (1, 2, 0))
    if experiment.oscillation and experiment.start == "cycle":
        strain = strain - experiment.oscillation.mean  # as when a law is integrated

    stress_scale = _rms(experiment.stress) or 1.0  # a recovery has none
    # In creep the stress hardly changes, and its rate alone would be no scale.
    rate_scale = max(
        _rms(experiment.smooth_stress(_spread(experiment), 1)), stress_scale / duration
    )
    scales = (zero + x for x in (stress_scale, np.sqrt(share) / rate_scale, share))
    return Points(inputs, input_rates, strain, rate, accel, *scales)


def _inputs(
    experiment: Experiment,
    time: np.ndarray,
    strain: np.ndarray,
    rate: np.ndarray,
    accel: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Time, the cosine and sine of the phase, and strain: within ±1, each with its derivative."""
    duration, zero = experiment.elapsed[-1], np.zeros_like(time)
    clock = (2 * time / duration - 1, zero + 2 / duration)
    if experiment.start == "cycle":
        clock = (zero, zero)
    if experiment.period:
        omega = 2 * np.pi / experiment.period
        cos, sin = np.cos(omega * time), np.sin(omega * time)
        phase = [(cos, -omega * sin), (sin, omega * cos)]
    else:  # the rate is to any strain what the cosine is to a sine
        top_rate = _top_rate(experiment) or 1.0
        phase = [(rate / top_rate, accel / top_rate), (zero, zero)]
    amplitude = np.ptp(experiment.strain) / 2 or 1.0  # a step strain may be constant throughout
    scaled = (strain - experiment.strain.min()) / amplitude - 1
    return [clock, *phase, (scaled, rate / amplitude)]


def _top_rate(experiment: Experiment) -> float:
    mean_rate = np.ptp(experiment.strain) / experiment.elapsed[-1]  # in case a step is missed
    return max(np.abs(experiment.smooth_strain(_spread(experiment), 1)).max(), mean_rate)


def _middle_parameters(library: Library, experiments: Sequence[Experiment]) -> dict[str, float]:
    """Each exponent and threshold in the middle of its range, in SI units."""
    stress = max(np.abs(e.stress).max() for e in experiments)
    rate = max(map(_top_rate, experiments)) or 1.0
    ranges, middle = dict(library.ranges), library.law().parameter_values()
    return {name: x * ranges[name].unit(stress, rate) for name, x in middle.items()}


def identical_columns(problem: Problem) -> dict[Term, Term | None]:
    """Terms that the imposed strain makes a multiple of another, or zero (`None`).

    The stress here is random, so what is found holds for any material. Of each pair the earlier
    term stays, but a constant gives way, and the target `stress_rate` counts as the earliest.
    """
    points = jax.tree.map(lambda x: np.asarray(x, float), problem.law_points)
    stress, stress_rate = np.random.default_rng(0).standard_normal((2, points.share.size))
    rate_scale = np.sqrt(points.share) / np.where(points.share, points.weight, 1)
    values = {
        "stress": stress * points.stress_scale,
        "stress_rate": stress_rate * rate_scale,
        "strain": points.strain,
        "rate": points.rate,
        "accel": points.accel,
    }
    with np.errstate(all="ignore"):
        columns = zip(problem.candidates.terms, problem.candidates.columns(values, np), strict=True)
    kept: dict[Term, np.ndarray] = {}
    repeated: dict[Term, Term | None] = {}
    for term, column in [
        (_TARGET, values["stress_rate"]),
        *sorted(columns, key=lambda pair: not pair[0].names),
    ]:
        if not np.all(np.abs(column) < np.finfo(np.float32).max):
            raise InputError(
                f"The term {term.text!r} is not finite in float32 at these strains and stresses."
                " Divide its signals by constants of their own size, or leave it out."
            )
        column = column * points.weight
        direction = column / (np.linalg.norm(column) or 1)
        twin = next((t for t, other in kept.items() if abs(other @ direction) > _IDENTICAL), None)
        if twin or not column.any():
            repeated[term] = twin
        else:
            kept[term] = direction
    return repeated


def removal_notes(identical: Mapping[Term, Term | None]) -> list[str]:
    """A sentence for the user on each term that `identical_columns` found."""
    return [
        f"These data cannot tell {term} from {twin}, so {term} was left out."
        if twin
        else f"{term} is zero throughout these data, so it was left out."
        for term, twin in identical.items()
    ]
