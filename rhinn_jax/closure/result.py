"""What the networks learned, beside the formula and the plain search: host data for a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..law import AnyLaw, Assembly, Term
from ..law.closure import FACTOR_OF
from ..law.evaluation import value
from ..rheometer.grid.linearised import slots_at
from ..selection.evidence import Errors
from ..selection.records import Record
from ..selection.validation import smooth_errors
from .dictionary import VARIABLES, variables_for
from .surrogate import Surrogate

_SHOWN, _STRONGEST = 1200, 300  # nodes: evenly picked, and those that the data feel most
_FAINT = 1e-3  # of the largest influence: the data do not feel a value with less
_CLOSER = 0.8  # of the formula's misfit: a network that leaves less has found something more


class Fitted(NamedTuple):
    """A law, and how it meets the tests that it was fitted to, through the fitted instrument.

    Attributes:
        error: The mean relative error, with the noise of time series smoothed away.
        misfit: The part of the relative residual that is not noise.
    """

    law: AnyLaw
    error: float
    misfit: float

    @classmethod
    def of(cls, law: AnyLaw, records: Sequence[Record], response: Sequence[np.ndarray]) -> "Fitted":
        error = float(smooth_errors(records, response).mean())
        return cls(law, error, Errors.of(records, response).misfit)


class Function(NamedTuple):
    """A relaxation in 1/s or a viscosity in Pa s, at states that one mode passed through.

    Attributes:
        name: "fluidity" or "viscosity".
        variable: The one in `VARIABLES` that the function follows most closely, with values `x`.
        influence: How much the data care about each value, up to 1.
    """

    name: str
    variable: str
    x: np.ndarray
    network: np.ndarray
    formula: np.ndarray
    influence: np.ndarray


@dataclass(frozen=True)
class Learned:
    """The outcome of `discover` with a closure.

    Attributes:
        network: Its law holds the trained closures. It can be simulated, but not saved.
        formula: The best closed form for it. If it needs no new part, that is the plain assembly.
        plain: The law that the search gives with no closure.
    """

    network: Fitted
    formula: Fitted
    plain: Fitted
    functions: tuple[Function, ...]

    @property
    def contenders(self) -> dict[str, Fitted]:
        return {"network": self.network, "formula": self.formula, "plain": self.plain}

    @property
    def conclusion(self) -> str:
        """Whether the formula leaves anything that the network explains."""
        if not self.formula.misfit:
            return "The formula reaches the noise, so it leaves the network nothing to explain."
        if self.network.misfit < _CLOSER * self.formula.misfit:
            return (
                "The network fits more closely than the formula. The rest may be a function that no"
                " short formula holds, or the network's many weights following these tests' quirks."
            )
        return (
            "The network fits little better, so no other fluidity or viscosity would mend this law."
        )

    def __str__(self) -> str:
        errors = (f"{x.error:.1%}" for x in self.contenders.values())
        line = "Error of the network: {}; of its formula: {}; of the plain search: {}.".format(
            *errors
        )
        return f"{line}\n{self.conclusion}"


def functions(surrogate: Surrogate, formula: Assembly) -> tuple[Function, ...]:
    """Each closure of the surrogate's law, for the mode in which the data feel it most."""
    law, found = surrogate.law, []
    for name, slot in FACTOR_OF.items():
        if slot not in law.closures:
            continue
        influence, learned = surrogate.influence[slot], surrogate.learned[slot]
        mode = int(influence.sum(axis=1).argmax())
        felt = np.flatnonzero(influence[mode] > _FAINT * influence[mode].max())
        strongest = felt[np.argsort(-influence[mode, felt])[:_STRONGEST]]
        nodes = np.union1d(strongest, felt[:: felt.size // _SHOWN + 1])
        own = {k: x[min(mode, len(x) - 1), None] for k, x in surrogate.known(law).items()}
        visited = {k: own[k][:, nodes] for k in surrogate.visited}
        xs = {
            x: value(Term(VARIABLES[x].text), own | visited, np)[0]
            for x in variables_for(law, slot)
        }
        network = learned[mode, nodes]
        written = np.asarray(slots_at(_counterpart(formula, own), (slot,), visited, np)[0, 0])
        if nodes.size:
            variable = min(xs, key=lambda x: _roughness(xs[x], written, network))
            weights = influence[mode, nodes] / influence[mode].max()
            found.append(Function(name, variable, xs[variable], network, written, weights))
    return tuple(found)


def _counterpart(formula: Assembly, mode: dict[str, np.ndarray]) -> Assembly:
    """The mode of the formula that is nearest in time, or else in modulus."""
    key = next(
        (x for x in ("relaxation_time", "modulus") if x in mode and x in formula.parameters), None
    )
    index = np.abs(np.log(formula.parameters[key] / mode[key][0])).argmin() if key else 0
    each = {k: np.broadcast_to(x, max(formula.modes, 1)) for k, x in formula.parameters.items()}
    return formula.with_parameters({name: x[index, None] for name, x in each.items()})


def _roughness(x: np.ndarray, *values: np.ndarray) -> tuple[float, ...]:
    """How far each of the functions travels, when its values are taken in order of x."""
    order = np.argsort(x, kind="stable")
    return tuple(round(np.abs(np.diff(np.log(y[order] + 1e-300))).sum(), 6) for y in values)
