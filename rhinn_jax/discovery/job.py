"""`discover`: the network proposes, and simulation decides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .. import ado, selection
from ..data import Experiment, LabTest, require_trainable, time_series
from ..data.levels import TEMPERATURE
from ..errors import InputError, NoLawFound
from ..law import PAPER_LIBRARY, RICH_LIBRARY, Library
from ..selection import DEFAULT_POLICY, Policy
from ..selection.host import threads
from ..selection.kinds import require_state_count
from .levels import as_isotherms, plan_by_level
from .result import Discovery


def discover(
    experiments: Sequence[LabTest] | LabTest,
    *,
    key: PRNGKeyArray | None = None,
    method: Literal["auto", "paper"] = "auto",
    library: Library | None = None,
    states: int | Literal["auto"] = "auto",
    tensor: bool = False,
    max_size: int | None = None,
    condition: str = TEMPERATURE,
    held_out: Sequence[LabTest] | None = None,
    policy: Policy = DEFAULT_POLICY,
    progress: Callable[[str], None] = lambda _: None,
) -> Discovery:
    """Find the constitutive law behind some time series, flow curves and moduli.

    Call it outside `jit`.

    Args:
        key: Seeds the network. By default `jax.random.key(0)`.
        method: "auto" searches by simulation from what a short ADO run proposes. "paper" is the
            paper's library and schedule, with nothing after L-BFGS.
        library: The candidate terms. By default `RICH_LIBRARY`, or the paper's for its method.
        states: Asks for an equation in shear with that many hidden states, up to 3. With "auto" the
            data decide between such equations and assemblies.
        tensor: Admits only assemblies, which are frame-invariant.
        max_size: The most numbers that the law may have.
        condition: What the law may depend on, if the tests differ in it: their temperature, or a
            name in their `at`.
        held_out: Experiments on which to test the law. By default, part of any long amplitude
            sweep is set aside; pass `[]` to train on all of it.
        policy: The penalties and thresholds that decide the result.
        progress: Called with a description of each stage.

    Returns:
        The law with its evidence. From tests at several temperatures it is a `ShiftedLaw`.

    Raises:
        InputError: If no experiment can be trained on.
        NoLawFound: If no usable law explains the response.
    """
    if method not in ("auto", "paper"):
        raise InputError(f"The method is {method!r}. Use 'auto' or 'paper'.")
    count = None if states == "auto" else states
    require_state_count(count)
    if method == "paper" and (count or tensor or max_size):
        raise InputError("The paper's method takes no states, tensor or size. Leave one out.")
    if max_size is not None:
        if max_size < 1:
            raise InputError(f"The largest size is {max_size}. Allow at least one number.")
        policy = replace(policy, max_size=max_size)
    if library is None:
        library = PAPER_LIBRARY if method == "paper" else RICH_LIBRARY
    if isinstance(experiments, LabTest):
        experiments = [experiments]
    if held_out:
        held_out = as_isotherms(held_out)
        require_trainable(held_out)
    key = jax.random.key(0) if key is None else key
    settings = {"states": states, "tensor": tensor, "max_size": max_size}
    settings["key"] = np.asarray(jax.random.key_data(key)).tolist()
    tests = time_series(experiments) if method == "paper" else experiments
    planned, levels = plan_by_level(tests, condition, held_out is None, policy)
    options = {"states": count, "tensor": tensor, "policy": policy}
    if levels:
        if method == "paper":
            raise InputError(
                f"The tests differ in {condition}, and the paper's method has no place for that."
                " Use the default method, or pick tests with --only."
            )
        found, across = selection.select_across(
            levels, condition, library, progress=progress, **options
        )
        return Discovery.of(found, planned, held_out or (), method, settings, None, across)
    if method == "paper":
        trained = ado.fit(planned.training, key=key, library=library, progress=progress)
        found = selection.assess(trained.law, planned.training, policy=policy)
        planned.notes.extend(trained.notes())
    else:
        trained, found = _propose_and_select(planned.training, key, library, progress, options)
    return Discovery.of(
        found, planned, held_out or (), method, settings, trained and trained.losses
    )


def _propose_and_select(
    tests: Sequence[LabTest],
    key: PRNGKeyArray,
    library: Library,
    progress: Callable[[str], None],
    options: dict[str, Any],
) -> tuple[ado.Fit | None, selection.Selection]:
    """Train the network on another thread while the classical models are being fitted."""
    # It proposes only free terms, which say nothing of N1 or of extension.
    wanted = not (options["tensor"] or any(x.needs_tensor for x in tests))
    series = [x for x in tests if isinstance(x, Experiment) and wanted]

    def sketch() -> ado.Fit | None:
        try:
            return ado.sketch(series, key=key, library=library) if series else None
        except (NoLawFound, InputError):  # the search can start from smoothed data instead
            return None

    def features() -> Iterator[selection.Derivatives]:
        progress("Training the network")
        if trained := training.result():
            values = trained.features._asdict()
            yield selection.Derivatives(values, values.pop("weight"))

    with threads(1) as pool:
        training = pool.submit(sketch)
        found = selection.select(tests, library, features=features(), progress=progress, **options)
    return training.result(), found
