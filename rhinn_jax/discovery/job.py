"""`discover`: the network proposes, and simulation decides."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .. import ado, selection
from ..closure import Learned, learn
from ..data import Experiment, LabTest, require_trainable, time_series
from ..data.levels import TEMPERATURE
from ..errors import InputError, NoLawFound
from ..law import PAPER_LIBRARY, RICH_LIBRARY, Library
from ..selection import DEFAULT_POLICY, Policy
from ..selection.choice import Choice
from ..selection.kinds import require_state_count
from ..selection.part_starts import frequency_sweeps
from .levels import as_isotherms, plan_by_level
from .result import Discovery

Proposer = Literal["ado", "closure"]
DEFAULT_PROPOSERS: tuple[Proposer, ...] = ("ado",)


def discover(
    experiments: Sequence[LabTest] | LabTest,
    *,
    key: PRNGKeyArray | None = None,
    method: Literal["auto", "paper"] = "auto",
    library: Library | None = None,
    states: int | Literal["auto"] = "auto",
    tensor: bool = False,
    closure: bool = False,
    proposers: Collection[Proposer] = DEFAULT_PROPOSERS,
    max_size: int | None = None,
    condition: str = TEMPERATURE,
    held_out: Sequence[LabTest] | None = None,
    policy: Policy = DEFAULT_POLICY,
    progress: Callable[[str], None] = lambda _: None,
) -> Discovery:
    """Find the constitutive law behind some time series, flow curves and moduli.

    Call it outside `jit`.

    Args:
        key: Seeds the networks. By default `jax.random.key(0)`.
        method: "auto" searches by simulation from what a short ADO run proposes. "paper" is the
            paper's library and schedule, with nothing after L-BFGS.
        library: The candidate terms. By default `RICH_LIBRARY`, or the paper's for its method.
        states: Asks for an equation in shear with that many hidden states, up to 3. With "auto" the
            data decide between such equations and assemblies.
        tensor: Admits only assemblies, which are frame-invariant.
        closure: Adds "closure" to the proposers.
        proposers: The networks that propose laws to the search. "ado" smooths the stress, for
            regression on its derivatives. "closure" stands for an assembly's fluidity and
            viscosity, and is distilled into a formula. With none, no network is trained.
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

    Example:
        >>> from rhinn_jax import Moduli
        >>> omega = np.geomspace(0.01, 100, 25)
        >>> modulus = 300 * 2j * omega / (1 + 2j * omega)
        >>> found = discover(Moduli(omega, modulus.real, modulus.imag))
        >>> found.law.modes, np.round(found.law.parameters["relaxation_time"], 2).item()
        (1, 2.0)
        >>> found.determined  # a frequency sweep says nothing of large strains
        False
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
    networks = _networks(proposers, closure, method, count, library)
    if isinstance(experiments, LabTest):
        experiments = [experiments]
    if held_out:
        held_out = as_isotherms(held_out)
        require_trainable(held_out)
    key = jax.random.key(0) if key is None else key
    settings = {"states": states, "tensor": tensor, "max_size": max_size, "proposers": networks}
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
        if "closure" in networks:
            raise InputError(
                f"The tests differ in {condition}, and a closure is trained at only one. Pick tests"
                " with --only, or give a master curve."
            )
        found, across = selection.select_across(
            levels, condition, library, progress=progress, **options
        )
        return Discovery.of(found, planned, held_out or (), method, settings, None, across)
    learned = None
    if method == "paper":
        trained = ado.fit(planned.training, key=key, library=library, progress=progress)
        found = selection.assess(trained.law, planned.training, policy=policy)
        planned.notes.extend(trained.notes())
    else:
        trained, learned, found = _propose_and_select(
            planned.training, networks, key, library, progress, options
        )
    if "closure" in networks and not learned:
        planned.notes.append(
            "No closure was trained. That needs a test beyond the linear limit, and an assembly"
            " that can be integrated over all of the tests."
        )
    result = Discovery.of(
        found, planned, held_out or (), method, settings, trained and trained.losses
    )
    return replace(result, closure=learned)


def _networks(
    proposers: Collection[str], closure: bool, method: str, states: int | None, library: Library
) -> list[str]:
    """The proposers that were asked for, if they go with the other options."""
    known = get_args(Proposer)
    if isinstance(proposers, str) or set(proposers) - set(known):
        raise InputError(f"The proposers are {proposers!r:.60}. List any of: {', '.join(known)}.")
    networks = sorted({*proposers, *["closure"] * closure})
    if method == "paper" and networks != ["ado"]:
        raise InputError("The paper's method is ADO alone, with no other proposer. Leave one out.")
    if "closure" in networks and (
        states is not None or not {*library.terms} >= {*RICH_LIBRARY.terms}
    ):
        raise InputError(
            "A closure is a function in an assembly of parts, but a number of states or a library"
            " of your own asks for an equation in shear. Leave out one of the two."
        )
    return networks


def _propose_and_select(
    tests: Sequence[LabTest],
    networks: Collection[str],
    key: PRNGKeyArray,
    library: Library,
    progress: Callable[[str], None],
    options: dict[str, Any],
) -> tuple[ado.Fit | None, Learned | None, selection.Selection]:
    """The search, with what each network gave if the search had a use for it."""
    series = [x for x in tests if isinstance(x, Experiment)]
    trained = learned = None

    def sketch() -> Iterator[selection.Derivatives]:
        nonlocal trained
        try:
            trained = ado.sketch(series, key=key, library=library)
        except (NoLawFound, InputError):  # the search can start from smoothed data instead
            return
        values = trained.features._asdict()
        yield selection.Derivatives(values, values.pop("weight"))

    def distilled(assembled: Choice, winner: Choice) -> Choice | None:
        nonlocal learned
        formula, learned = learn(assembled, winner, key, progress=progress)
        return formula

    if "closure" in networks and len(frequency_sweeps(tests)) < len(tests):
        options = options | {"parts": distilled}
    features = sketch() if "ado" in networks and series else ()
    found = selection.select(tests, library, features=features, progress=progress, **options)
    return trained, learned, found
