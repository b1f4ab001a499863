"""A band in `model.json`."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..law import AnyLaw, Law, from_model, read_model
from ..law.templates import carried, on_template
from .band import Band, Kind

MAX_AXES, MAX_RIVALS = 256, 12


def band_to_model(band: Band) -> dict[str, Any]:
    """The entry "band". Its rivals are those of the entry "rivals"."""
    law = band.law.pruned()
    rows, count = carried(band.axes, band.law, law).tolist(), _term_count(law)
    parameters = dict(zip(sorted(law.parameters), rows[count:], strict=True))
    return {"misfit": dict(band.misfit), "coefficients": rows[:count], "parameters": parameters}


def band_from_model(law: AnyLaw, model: Mapping[str, Any]) -> Band | None:
    """The band in the contents of a model file, if it has one."""
    if (entry := model.get("band")) is None:
        return None
    try:
        misfit = {kind: float(entry["misfit"][kind]) for kind in get_args(Kind)}
        still = np.zeros_like([*entry["coefficients"], *entry["parameters"].values()][0], float)
        parameters = (entry["parameters"].get(name, still) for name in sorted(law.parameters))
        axes = np.array([*entry["coefficients"], *parameters], float)
        rivals = [from_model(x) for x in model.get("rivals", [])[:MAX_RIVALS]]
        fits = axes.shape[:-1] == law.numbers().shape and axes.shape[-1] <= MAX_AXES
        fits = fits and np.isfinite(axes).all() and all(0 <= x < np.inf for x in misfit.values())
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError, InputError):
        fits = False
    if not fits:
        raise InputError('Its "band" is not that of its law. Fit the law again, or delete "band".')
    own, *others = (on_template(x, [law, *rivals]) for x in (law, *rivals))
    return Band(own, carried(axes, law, own), tuple(others), misfit)


def load_band(path: PathLike) -> Band | None:
    """The band in a model file, or `None` if it has none. Reading runs no code."""
    law, model = read_model(path)
    try:
        return band_from_model(law, model)
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None


def _term_count(law: AnyLaw) -> int:
    return len(law.terms) if isinstance(law, Law) else 0
