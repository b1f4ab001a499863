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
from .departures import OURS, Departures
from .schedule import PAPER, Schedule
from .second_order import STRESS_ACCEL, with_stress_accel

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
    input_accels: Float[Any, "row input"] | None = None  # in 1/s², where σ̈ is a candidate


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
    departures: Departures = OURS,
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
        collocation = _points(experiments, times, departures)
    candidates = library.law(_middle_parameters(library, experiments))
    if not departures.first_order:
        candidates = with_stress_accel(candidates)
    problem = Problem(
        samples_at(experiments, [_averaged(e, schedule.points) for e in experiments], departures),
        collocation,
        jax.tree.map(np.float32, candidates),
        np.ones(len(candidates.terms), bool),
    )
    repeated = identical_columns(problem)
    if not departures.distinct_columns:
        return problem
    return problem._replace(allowed=np.array([term not in repeated for term in candidates.terms]))


def samples_at(
    experiments: Sequence[Experiment],
    records: Sequence[tuple[np.ndarray, np.ndarray]],
    departures: Departures = OURS,
) -> Samples:
    """A record of elapsed times and stresses for each experiment, scaled as that experiment is."""
    times, stresses = zip(*records, strict=True)
    points = _points(experiments, times, departures)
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


class _Scales(NamedTuple):
    stress: float
    stress_rate: float
    least_strain: float
    amplitude: float

    @classmethod
    def of(cls, *experiments: Experiment) -> "_Scales":
        """Those of the largest experiment, over the strains of all."""
        stress = max(_rms(e.stress) for e in experiments) or 1.0  # a recovery has none
        # In creep the stress hardly changes, and its rate alone would be no scale.
        stress_rate = max(
            max(_rms(e.smooth_stress(_spread(e), 1)), stress / e.elapsed[-1]) for e in experiments
        )
        strain = np.concatenate([e.strain for e in experiments])
        amplitude = np.ptp(strain) / 2 or 1.0  # a step strain may be constant throughout
        return cls(stress, stress_rate, strain.min(), amplitude)


def _points(
    experiments: Sequence[Experiment], times: Sequence[np.ndarray], departures: Departures
) -> Points:
    count = len(experiments)
    labels = np.eye(count, padded_size(count) if departures.experiment_input else 0)
    common = None if departures.own_scales else _Scales.of(*experiments)
    parts = [
        _points_of(e, time, label, 1 / (count * time.size), common or _Scales.of(e), departures)
        for e, time, label in zip(experiments, times, labels, strict=True)
    ]
    points = jax.tree.map(lambda *rows: _padded(rows), *parts)
    for unused in (points.share, points.weight):
        unused[sum(time.size for time in times) :] = 0
    return points


def _padded(parts: Sequence[np.ndarray]) -> np.ndarray:
    rows = np.concatenate(parts, dtype=np.float32)
    return rows[np.minimum(np.arange(padded_size(len(rows))), len(rows) - 1)]


def _points_of(
    experiment: Experiment,
    time: np.ndarray,
    label: np.ndarray,
    share: float,
    scales: _Scales,
    departures: Departures,
) -> Points:
    strain, rate, accel, jerk = (experiment.smooth_strain(time, order) for order in range(4))
    zero = np.zeros_like(time)
    if np.abs(accel).max() * experiment.elapsed[-1] < _ROUNDING * _top_rate(experiment):
        accel = jerk = zero  # scaled to unit norm, rounding error would pass for a signal
    # Each input is within ±1, and comes with its first two derivatives.
    scaled = np.array([strain - scales.least_strain, rate, accel]) / scales.amplitude
    scaled[0] -= 1
    clock = [_clock(experiment, time)]
    if departures.phase_inputs:
        clock = [np.zeros_like(scaled)] if experiment.start == "cycle" else clock
        clock += _phase(experiment, time, np.array([rate, accel, jerk]))
    labels = [np.array([zero + x, zero, zero]) for x in label]
    inputs, input_rates, input_accels = np.transpose([*clock, scaled, *labels], (1, 2, 0))
    if experiment.oscillation and experiment.start == "cycle":
        strain = strain - experiment.oscillation.mean  # as when a law is integrated
    sizes = (zero + x for x in (scales.stress, np.sqrt(share) / scales.stress_rate, share))
    points = Points(inputs, input_rates, strain, rate, accel, *sizes)
    return points if departures.first_order else points._replace(input_accels=input_accels)


def _clock(experiment: Experiment, time: np.ndarray) -> Float[np.ndarray, "3 row"]:
    span, zero = experiment.span, np.zeros_like(time)
    time = time % span if experiment.start == "cycle" else time
    return np.array([2 * time / span - 1, zero + 2 / span, zero])


def _phase(
    experiment: Experiment, time: np.ndarray, rates: Float[np.ndarray, "3 row"]
) -> list[Float[np.ndarray, "3 row"]]:
    """The cosine and sine of the phase."""
    if not experiment.period:  # the rate is to any strain what the cosine is to a sine
        return [rates / (_top_rate(experiment) or 1.0), np.zeros_like(rates)]
    omega = 2 * np.pi / experiment.period
    cos, sin = np.cos(omega * time), np.sin(omega * time)
    return [
        np.array([cos, -omega * sin, -(omega**2) * cos]),
        np.array([sin, omega * cos, -(omega**2) * sin]),
    ]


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
    noise = np.random.default_rng(0).standard_normal((3, points.share.size))
    rate_scale = np.sqrt(points.share) / np.where(points.share, points.weight, 1)
    values = {
        "stress": noise[0] * points.stress_scale,
        "stress_rate": noise[1] * rate_scale,
        STRESS_ACCEL: noise[2] * rate_scale,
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


def removed_terms(problem: Problem) -> dict[Term, Term | None]:
    """Those of `identical_columns` that the problem does not allow."""
    allowed = dict(zip(problem.candidates.terms, problem.allowed, strict=True))
    return {term: twin for term, twin in identical_columns(problem).items() if not allowed[term]}


def removal_notes(identical: Mapping[Term, Term | None]) -> list[str]:
    """A sentence for the user on each of the `removed_terms`."""
    return [
        f"These data cannot tell {term} from {twin}, so {term} was left out."
        if twin
        else f"{term} is zero throughout these data, so it was left out."
        for term, twin in identical.items()
    ]
