"""`discover`: the network proposes, and simulation decides."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .. import ado, selection
from ..data import Experiment, require_trainable
from ..errors import InputError, NoLawFound
from ..law import PAPER_LIBRARY, RICH_LIBRARY, Library
from ..selection import DEFAULT_POLICY, Policy
from ..selection.host import threads
from ..selection.kinds import require_state_count
from .planning import plan
from .result import Discovery


def discover(
    experiments: Sequence[Experiment] | Experiment,
    *,
    key: PRNGKeyArray | None = None,
    method: Literal["auto", "paper"] = "auto",
    library: Library | None = None,
    states: int | Literal["auto"] = "auto",
    held_out: Sequence[Experiment] | None = None,
    policy: Policy = DEFAULT_POLICY,
    progress: Callable[[str], None] = lambda _: None,
) -> Discovery:
    """Find the constitutive law behind some experiments. Call it outside `jit`.

    Args:
        key: Seeds the network. By default `jax.random.key(0)`.
        method: "auto" searches by simulation from what a short ADO run proposes. "paper" is the
            paper's library and schedule, with nothing after L-BFGS.
        library: The candidate terms. By default `RICH_LIBRARY`, or the paper's for its method.
        states: The number of hidden states, up to 3, or "auto" to let the data decide.
        held_out: Experiments on which to test the law. By default, part of any long amplitude
            sweep is set aside; pass `[]` to train on all of it.
        policy: The penalties and thresholds that decide the result.
        progress: Called with a description of each stage.

    Raises:
        InputError: If no experiment can be trained on.
        NoLawFound: If no usable law explains the response.
    """
    if method not in ("auto", "paper"):
        raise InputError(f"The method is {method!r}. Use 'auto' or 'paper'.")
    count = None if states == "auto" else states
    require_state_count(count)
    if method == "paper" and count:
        raise InputError("The paper's method has no hidden states. Leave out one of the two.")
    if library is None:
        library = PAPER_LIBRARY if method == "paper" else RICH_LIBRARY
    if isinstance(experiments, Experiment):
        experiments = [experiments]
    if held_out:
        require_trainable(held_out)
    key = jax.random.key(0) if key is None else key
    training, spare, notes = plan(experiments, hold_out=held_out is None, policy=policy)
    if method == "paper":
        trained = ado.fit(training, key=key, library=library, progress=progress)
        found = selection.assess(trained.law, training, policy=policy)
        notes += trained.notes()
    else:
        trained, found = _propose_and_select(training, key, library, count, policy, progress)
    tested = selection.compare(found.chosen.law, [*(held_out or ()), *spare])
    notes += [
        f"Held-out {w.experiment.name!r}: {w.response.failure()}"
        for w in tested
        if not w.response.ok
    ]
    settings = {"states": states, "key": np.asarray(jax.random.key_data(key)).tolist()}
    return Discovery(found, tested, tuple(notes), trained and trained.losses, method, settings)


def _propose_and_select(
    experiments: Sequence[Experiment],
    key: PRNGKeyArray,
    library: Library,
    states: int | None,
    policy: Policy,
    progress: Callable[[str], None],
) -> tuple[ado.Fit | None, selection.Selection]:
    """Train the network on another thread while the classical models are being fitted."""

    def sketch() -> ado.Fit | None:
        try:
            return ado.sketch(experiments, key=key, library=library)
        except (NoLawFound, InputError):  # the search can start from smoothed data instead
            return None

    def features() -> Iterator[selection.Derivatives]:
        progress("Training the network")
        if trained := training.result():
            values = trained.features._asdict()
            yield selection.Derivatives(values, values.pop("weight"))

    with threads(1) as pool:
        training = pool.submit(sketch)
        found = selection.select(
            experiments,
            library,
            features=features(),
            states=states,
            policy=policy,
            progress=progress,
        )
    return training.result(), found
