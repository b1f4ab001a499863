"""A band in `model.json`."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..law import AnyLaw, ShiftedLaw, from_model, plain, read_model
from ..law.shifted import Dependence
from ..law.shifted_file import CURVE, by_number, in_rows
from ..law.templates import carried
from .band import Band, Kind
from .shifted_band import ShiftedBand

MAX_AXES, MAX_RIVALS = 256, 12


def band_to_model(band: Band) -> dict[str, Any]:
    """The entry "band". Its rivals are those of the entry "rivals"."""
    law = band.law.pruned()
    entry = {"misfit": dict(band.misfit)} | by_number(
        law, carried(band.axes, band.law, law).tolist()
    )
    if not isinstance(band, ShiftedBand):
        return entry
    changes = band.dependence
    curve = (x.tolist() for x in (changes.time, changes.curvature, changes.modulus))
    own = {"slope": changes.slopes, "bend": changes.bends}
    own = {key: by_number(law, x.tolist()) for key, x in own.items() if x.any()}
    return entry | {"condition": dict(zip(CURVE, curve, strict=True)) | own}


def band_from_model(whole: AnyLaw | ShiftedLaw, model: Mapping[str, Any]) -> Band | None:
    """The band in the contents of a model file, if it has one."""
    if (entry := model.get("band")) is None:
        return None
    law, changes = plain(whole), []
    try:
        misfit = {kind: float(entry["misfit"][kind]) for kind in get_args(Kind)}
        still = np.zeros_like([*entry["coefficients"], *entry["parameters"].values()][0], float)
        axes = np.array([*in_rows(law, entry, still)], float)
        if isinstance(whole, ShiftedLaw):
            given = entry["condition"]
            changes = [np.array(given[key], float).reshape(axes.shape[-1]) for key in CURVE]
            for rows in map(given.get, ("slope", "bend")):
                own = np.array([*in_rows(law, rows, still)], float) if rows else 0 * axes
                changes.append(own.reshape(axes.shape))
        rivals = [plain(from_model(x)) for x in model.get("rivals", [])[:MAX_RIVALS]]
        fits = axes.shape[:-1] == law.numbers().shape and axes.shape[-1] <= MAX_AXES
        fits = fits and all(np.isfinite(x).all() for x in (axes, *changes))
        fits = fits and all(0 <= x < np.inf for x in misfit.values())
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError, InputError):
        fits = False
    if not fits:
        raise InputError('Its "band" is not that of its law. Fit the law again, or delete "band".')
    if isinstance(whole, ShiftedLaw):
        return ShiftedBand(law, axes, tuple(rivals), misfit, whole, Dependence(*changes))
    return Band.on_one_template(law, axes, rivals, misfit)


def load_band(path: PathLike) -> Band | None:
    """The band in a model file, or `None` if it has none. Reading runs no code."""
    law, model = read_model(path)
    try:
        return band_from_model(law, model)
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None
