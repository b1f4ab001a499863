"""Writing experiments as the tidy table that reads back to the same ones."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from ..data import Experiment
from ..files import PathLike, write_csv

_COLUMNS = ("experiment", "time_s", "strain", "stress_pa", "control", "start", "period_s")


def write_tidy(path: PathLike, experiments: Sequence[Experiment]) -> None:
    """The last three columns are written only if reading would not restore what they say."""
    if not all(map(_speaks_for_itself, experiments)):
        width = len(_COLUMNS)
    else:
        width = _COLUMNS.index("control") + any(e.control == "stress" for e in experiments)
    write_csv(path, _COLUMNS[:width], chain.from_iterable(_rows(e, width) for e in experiments))


def _speaks_for_itself(experiment: Experiment) -> bool:
    """Whether the samples alone give its start and period."""
    strain = experiment.strain if experiment.has("strain") else None
    stress = experiment.stress if experiment.has("stress") else None
    bare = Experiment(experiment.time, strain, stress, control=experiment.control)
    same_period = math.isclose(bare.period or 0, experiment.period or 0, rel_tol=1e-6)
    return same_period and bare.start == experiment.start


def _rows(experiment: Experiment, width: int) -> Iterator[tuple[object, ...]]:
    columns = (
        repeat(experiment.name),
        experiment.time.tolist(),
        experiment.strain.tolist() if experiment.has("strain") else repeat(""),
        experiment.stress.tolist() if experiment.has("stress") else repeat(""),
        repeat(experiment.control),
        repeat(experiment.start),
        repeat(experiment.period and float(experiment.period)),
    )
    return zip(*columns[:width], strict=False)
