"""`fit`: a model that the user names or brings, with all that `discover` says of a law."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import selection
from ..data import LabTest
from ..data.levels import TEMPERATURE, Level, levels_of
from ..errors import InputError, NoLawFound
from ..files import PathLike, write_csv
from ..law import AnyLaw, ShiftedLaw, assemblies, families, state_families
from ..selection import DEFAULT_POLICY, Model, Policy
from ..selection.shifts.search import condition_of
from .levels import plan_by_level
from .result import Discovery


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def _by_name() -> dict[str, Model]:
    """An equation in shear that shares its name with an assembly is called `scalar-...`."""
    found: dict[str, Model] = {}
    for module in (assemblies, families, state_families):
        for constant, model in vars(module).items():
            if isinstance(model, assemblies.NamedAssembly | families.Family):
                found["scalar-" * (_key(constant) in found) + _key(constant)] = model
    return found


MODELS: Mapping[str, Model] = _by_name()


def model_named(name: str) -> Model:
    """One of `MODELS`, in any case, and with spaces or underscores for its hyphens."""
    if _key(name) not in MODELS:
        raise InputError(f"{name!r:.60} names no model. Use one of: {', '.join(MODELS)}.")
    return MODELS[_key(name)]


def fit(
    model: Model | ShiftedLaw | str,
    experiments: Sequence[LabTest] | LabTest,
    *,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    modes: int | None = None,
    condition: str | None = None,
    held_out: Sequence[LabTest] = (),
    policy: Policy = DEFAULT_POLICY,
) -> Discovery:
    """Fit one model to all the tests at once. Call it outside `jit`.

    Args:
        model: The name of a classical model, such as "giesekus", the model itself, or a law to
            start from.
        fix: Values, in SI units, for the parameters that are not to be fitted.
        bounds: The lowest and highest value for others.
        modes: Of a classical assembly. By default it has as many as the data call for.
        condition: What the law may depend on, if the tests differ in it. By default that is what
            the model depends on, or else temperature. The limits hold at the reference.
        held_out: Tests on which to try the fitted law.

    Returns:
        The fitted `law`, its `estimates` with 95% intervals, its errors and its physical checks.

    Raises:
        InputError: If the model has no such parameter, or no test can be trained on.
        NoLawFound: If the model cannot be integrated over the tests.

    Example:
        >>> import numpy as np
        >>> from rhinn_jax import FlowCurve
        >>> rate = np.geomspace(0.01, 100, 20)
        >>> found = fit("herschel-bulkley", FlowCurve(rate, 12 + 5 * rate**0.4))
        >>> [round(float(found.law.parameters[x]), 1) for x in ("yield_stress", "consistency", "n")]
        [12.0, 5.0, 0.4]
    """
    model = model_named(model) if isinstance(model, str) else model
    tests = [experiments] if isinstance(experiments, LabTest) else experiments
    if condition is None:
        condition = model.condition.name if isinstance(model, ShiftedLaw) else TEMPERATURE
    planned, levels = plan_by_level(tests, condition, False, policy)
    if isinstance(model, ShiftedLaw):
        model = _start_from(model, levels or levels_of(planned.training, condition), condition)
    options = {"fix": fix, "bounds": bounds, "modes": modes, "policy": policy}
    if levels:
        found, across = selection.fit_across(model, levels, condition, **options)
    else:
        found, across = selection.fit_and_assess(model, planned.training, **options), None
    settings = {"fix": dict(fix or {}), "bounds": dict(bounds or {}), "modes": modes}
    return Discovery.of(found, planned, held_out, "fit", settings, None, across)


def _start_from(law: ShiftedLaw, levels: Sequence[Level], condition: str) -> AnyLaw:
    """The law where the new tests have their reference, if they state that."""
    known = levels and condition == law.condition.name
    return law.at(condition_of(levels, condition).reference) if known else law.law


def fit_each(
    model: Model | ShiftedLaw | str,
    samples: Mapping[str, Sequence[LabTest]],
    *,
    table: PathLike | None = None,
    progress: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> dict[str, Discovery | NoLawFound]:
    """`fit` for each sample by itself. One that cannot be fitted gets the reason instead.

    Args:
        samples: Each sample's tests, by its name.
        table: Where to write a row for each sample, with its parameters and their intervals.
        options: Those of `fit`.
    """
    fits: dict[str, Discovery | NoLawFound] = {}
    for name, tests in samples.items():
        progress(f"Fitting {name!r}")
        try:
            fits[name] = fit(model, tests, **options)
        except NoLawFound as fault:
            fits[name] = fault
        except InputError as fault:
            raise InputError(f"{name}: {fault}") from None
    if table is not None:
        rows = [{"sample": name} | _row(found) for name, found in fits.items()]
        header = list(dict.fromkeys(heading for row in rows for heading in row))
        write_csv(table, header, ([row.get(heading, "") for heading in header] for row in rows))
    return fits


def _row(found: Discovery | NoLawFound) -> dict[str, Any]:
    if isinstance(found, NoLawFound):
        return {"status": str(found)}
    chosen = found.selection.chosen
    row: dict[str, Any] = {"status": str(chosen.status), "error": chosen.error, "size": chosen.size}
    for x in found.estimates:
        row |= {x.name: x.value, f"{x.name}_low": x.low, f"{x.name}_high": x.high}
    return row
