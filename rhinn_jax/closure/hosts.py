"""The law in which networks are trained, and what they are given to see."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from ..data import LabTest, require_trainable
from ..errors import InputError, NoLawFound
from ..law import PARTS, Assembly, Closure
from ..selection.given import fitted
from ..selection.host import on_host
from ..selection.least_squares import FitResult, least_squares
from ..selection.objective import Objective
from ..selection.part_coordinates import PartPoint
from ..selection.part_search import PartSearch, linear_search, linear_spectrum
from ..selection.part_space import SPECTRUM, PartSpace
from ..selection.part_starts import Menu, frequency_sweeps
from ..selection.policy import DEFAULT_POLICY, Policy
from ..selection.scales import slowest_rate
from .dictionary import VARIABLES, variables_for
from .network import PositiveNetwork

_BARE = ("Maxwell", "plasticity", "solvent")
_MOST_MODES = 4  # a broader spectrum is a melt's, whose drag and retraction no fluidity can replace


class Host(NamedTuple):
    """A fitted assembly, whose relaxation and viscosity the networks are to multiply."""

    objective: Objective
    fit: FitResult

    @classmethod
    @on_host
    def of(
        cls, tests: Sequence[LabTest], law: Assembly | None = None, policy: Policy = DEFAULT_POLICY
    ) -> "Host":
        """That law, fitted to the tests. By default, Maxwell modes with plasticity and a solvent.

        Raises:
            NoLawFound: If it cannot be integrated over the tests.
        """
        require_trainable(tests)
        if len(frequency_sweeps(tests)) == len(tests):
            raise InputError(
                "Frequency sweeps show only the linear limit, where a closure is 1. Add a flow"
                " curve, an amplitude sweep or a time series."
            )
        if law is not None:
            if not isinstance(law, Assembly):
                raise InputError("A closure is a function in an assembly, and this law is not one.")
            choice = fitted(law, tests, {}, None, policy)
            return cls(choice.objective, choice.fit)
        space = PartSpace(tests, policy, [PARTS[name] for name in _BARE])
        objective = PartSearch.over(space, tests, Menu((), ()), resolution=1).objective
        modes = linear_spectrum(tests, policy)
        modes = modes or next((x.point for x in linear_search(tests, policy).ranked()), None)
        if not (modes and (host := _bare(objective, space, modes)).fit.ok):
            raise NoLawFound("No Maxwell modes can be integrated over these experiments.")
        return host

    def closures(
        self,
        key: PRNGKeyArray,
        depth: int = PositiveNetwork.depth,
        width: int = PositiveNetwork.width,
        used: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> dict[str, Closure]:
        """By slot: untrained networks, for the slots that the law fills.

        Args:
            used: A smaller depth and width, which may be traced. See `PositiveNetwork.start`.
        """
        found, law = {}, self.fit.point.law
        for index, slot in enumerate(("relaxation", "viscous")):
            if any(part.fills([slot]) for part in law.parts):
                inputs = self._inputs(slot)
                network = PositiveNetwork(tuple(inputs.values()), depth, width)
                found[slot] = Closure(
                    network, [*inputs], network.start(jax.random.fold_in(key, index), *(used or ()))
                )
        return found

    def _inputs(self, slot: str) -> dict[str, tuple[float, float]]:
        """Each as a term, with the range in which it is likely to matter."""
        point, space = self.fit.point, self.fit.point.space
        strain, fastest = space.typical["elastic_limit"], space.scales.rate
        slowest = np.clip(
            slowest_rate(self.objective.data.experiments), 1e-5 * fastest, fastest / 30
        )
        longest = np.exp(point.logs.get("relaxation_time", np.zeros(1)).max())
        ranges = {
            "weissenberg": (0.3 * strain, np.clip(longest * fastest, 10, 1e3)),
            "rate": (slowest, fastest),
            "size": (0.3 * strain, 100 * strain),
            "trace": (0.3 * strain**2, 1e3 * strain**2),
            "alignment": (0.3 * strain, 30 * strain),
            "broken": (0.3, 1.0),
        }
        found = {VARIABLES[name].text: ranges[name] for name in variables_for(point.law, slot)}
        if slot == "relaxation":  # it tells loading from unloading, and has no jump between them
            found["rate*alignment/max(size, 1e-12)"] = ranges["rate"]
        return found


def bare_host(objective: Objective, plain: PartPoint) -> Host | None:
    """A few modes that relax at rest and in flow, and a solvent: all else is left to the networks.

    The modes are those of a frequency sweep, or else of `plain`. They are not refitted, which would
    bend them to make up for what the networks will give.
    """
    source = linear_spectrum(objective.data.experiments, plain.space.policy) or plain
    if (
        "relaxation_time" not in source.logs
        or not 0 < max(source.modes, plain.modes) <= _MOST_MODES
    ):
        return None
    return _bare(objective, plain.space, source)


def _bare(objective: Objective, space: PartSpace, source: PartPoint) -> Host:
    logs = {k: x for k, x in source.logs.items() if k in (*SPECTRUM, "solvent_viscosity")}
    start = PartPoint.of(space, frozenset(_BARE), logs)
    return Host(objective, least_squares(objective, start, steps=0))
