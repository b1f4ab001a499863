"""Writing experiments as the tidy table that reads back to the same ones."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

from ..data import Experiment
from ..files import PathLike, write_csv

_SIGNALS = {"strain": "strain", "rate": "rate", "stress": "stress_pa"}
_OPTIONAL = ("control", "start", "period_s", "before", "previous")


def write_tidy(path: PathLike, experiments: Sequence[Experiment]) -> None:
    """An optional column is written only where reading would not restore what it says."""
    stated = [_stated(x, experiments) for x in experiments]
    signals = [name for name in _SIGNALS if any(name in x.samples for x in experiments)]
    optional = [heading for heading in _OPTIONAL if any(heading in facts for facts in stated)]

    def rows() -> Iterator[tuple[object, ...]]:
        for x, facts in zip(experiments, stated, strict=True):
            columns: list[Iterable[object]] = [repeat(x.name), x.time.tolist()]
            columns += [x.samples[s].tolist() if s in x.samples else repeat("") for s in signals]
            columns += [repeat(({"control": x.control} | facts).get(h, "")) for h in optional]
            yield from zip(*columns, strict=False)

    write_csv(
        path, ["experiment", "time_s", *map(_SIGNALS.__getitem__, signals), *optional], rows()
    )


def _stated(x: Experiment, written: Sequence[Experiment]) -> dict[str, object]:
    """What the samples alone do not give."""
    facts: dict[str, object] = {"control": x.control} if x.control == "stress" else {}
    bare = x.replace(start=None, before=None, previous=None, period=None)
    if not math.isclose(bare.period or 0, x.period or 0, rel_tol=1e-6) and x.period:
        facts["period_s"] = float(x.period)
    if x.previous is not None:
        return facts | ({"previous": x.previous.name} if x.previous in written else {})
    if "period_s" in facts or bare.start != x.start or (x.start == "rest" and bare.lead != x.lead):
        facts["start"] = x.start
    return facts | ({} if x.before is None else {"before": x.before})
