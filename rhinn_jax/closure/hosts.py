"""The law in which networks are trained, and what they are given to see."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..law import Closure
from ..selection.least_squares import FitResult, least_squares
from ..selection.objective import Objective
from ..selection.part_coordinates import PartPoint
from ..selection.part_space import SPECTRUM
from ..selection.scales import slowest_rate
from .dictionary import VARIABLES, variables_for
from .network import PositiveNetwork

_BARE = ("Maxwell", "plasticity", "solvent")
_STEPS = 8


class Host(NamedTuple):
    """A fitted assembly, whose relaxation and viscosity the networks are to multiply."""

    objective: Objective
    fit: FitResult

    def closures(self, key: PRNGKeyArray, depth: int = PositiveNetwork.depth, width: int = PositiveNetwork.width) -> dict[str, Closure]:
        """By slot: untrained networks, for the slots that the law fills."""
        found, law = {}, self.fit.point.law
        for index, slot in enumerate(("relaxation", "viscous")):
            if any(part.fills([slot]) for part in law.parts):
                inputs = self._inputs(slot)
                network = PositiveNetwork(tuple(inputs.values()), depth, width)
                found[slot] = Closure(network, [*inputs], network.start(jax.random.fold_in(key, index)))
        return found

    def _inputs(self, slot: str) -> dict[str, tuple[float, float]]:
        """Each as a term, with the range in which it is likely to matter."""
        point, space = self.fit.point, self.fit.point.space
        strain, fastest = space.typical["elastic_limit"], space.scales.rate
        slowest = np.clip(slowest_rate(self.objective.data.experiments), 1e-5 * fastest, fastest / 30)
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


def bare_host(objective: Objective, plain: PartPoint, spectrum: PartPoint | None) -> Host | None:
    """Modes that relax at rest and in flow, and a solvent: all else is left to the networks.

    Args:
        objective: Its space has all of the shipped parts.
        spectrum: Gives the modes. Without one they are those of `plain`.
    """
    source = spectrum or plain
    logs = {name: source.logs[name] for name in (*SPECTRUM, "solvent_viscosity") if name in source.logs}
    if "relaxation_time" not in logs:  # spread about the data's own time
        count = max(source.modes, 1)
        times = np.log(10) * (np.arange(count) - count / 2 + 1) - np.log(plain.space.scales.omega)
        logs["relaxation_time"] = times
    start = PartPoint.of(plain.space, frozenset(_BARE), logs)
    # The spectrum is right as it is. A fit would bend it, to make up for what the networks will give.
    fit = least_squares(objective, start, steps=0 if spectrum else _STEPS)
    return Host(objective, fit) if fit.ok else None
