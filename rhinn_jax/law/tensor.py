"""An assembly in any flow, as assignments in components. Every export is printed from these.

`assembly.EQUATIONS` are the special case that a rheometer needs, in which xz and yz stay zero.
The velocity gradient is lᵢⱼ = ∂uᵢ/∂xⱼ, and d is its symmetric part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .assembly import EQUATIONS, Assembly, definitions
from .notation import Notation
from .parts import SLOTS
from .term import Term

AXES = "xyz"
COMPONENTS = ("xx", "xy", "xz", "yy", "yz", "zz")
_GRADIENT = tuple(f"l_{i}{j}" for i in AXES for j in AXES)
_MOST_SHARES = 3


def _tau(i: str, j: str) -> str:
    return min(i, j) + max(i, j)


def _contracted(left: str, right: str) -> str:
    """The double dot product of two symmetric tensors, which are named by their prefixes."""
    return " + ".join(f"{'2*' * (i != j)}{left}{i}{j}*{right}{i}{j}" for i, j in COMPONENTS)


def _rate_of(i: str, j: str) -> str:
    """dτ/dt = l τ + τ lᵀ + 2 (1 − U) d − R τ − A τ² − P (τ + I)"""
    convected = " + ".join(f"l_{i}{k}*{_tau(k, j)} + l_{j}{k}*{_tau(k, i)}" for k in AXES)
    squared = " + ".join(f"{_tau(i, k)}*{_tau(k, j)}" for k in AXES)
    return (
        f"{convected} + 2*(1 - unbound)*d_{i}{j} - relaxation*{i}{j} - drag*({squared})"
        f" - retraction*({i}{j}{' + 1' * (i == j)})"
    )


_EQUATIONS = {
    **{f"d_{i}{j}": f"(l_{i}{j} + l_{j}{i})/2" for i, j in COMPONENTS},
    "rate": f"sqrt(2*({_contracted('d_', 'd_')}))",
    "trace": EQUATIONS["trace"],
    "stretch": EQUATIONS["stretch"],
    "size": "sqrt(((xx - yy)**2 + (yy - zz)**2 + (zz - xx)**2)/6 + xy**2 + xz**2 + yz**2)",
    "square": _contracted("", ""),
    "alignment": f"({_contracted('d_', '')})/max(rate, 1e-18)",
    "spring": "modulus*(1 + stiffening)",
    "decay": "max(relaxation + retraction + drag*size, 0)",
    **{f"{i}{j}_rate": _rate_of(i, j) for i, j in COMPONENTS},
    **{f"{x}_elastic": f"spring*{x}" for x in COMPONENTS},
    **{f"{x}_viscous": f"2*viscous*d_{x}" for x in COMPONENTS},
    **{
        f"{slot}_{j}": slot + f"/(1 + spread)**{j}" * bool(j)
        for slot in ("breaking", "healing")
        for j in range(_MOST_SHARES)
    },
}
_ARGUMENTS = {
    **{name: f"tau[{index}]" for index, name in enumerate(COMPONENTS)},
    **{name: f"gradient[{index}]" for index, name in enumerate(_GRADIENT)},
    "broken": "mean_share",
}


class Function(NamedTuple):
    """Straight-line code in some notation."""

    steps: Mapping[str, str]  # the value of each name, in the order in which they are needed
    results: Sequence[str]


def parameter_table(law: Assembly) -> dict[str, list[float]]:
    """Each parameter for each mode, under a name in ASCII. No modes are one without a modulus."""
    law.require_formula("export")
    return {
        _ascii(name): np.broadcast_to(x, max(law.modes, 1)).tolist()
        for name, x in ({"modulus": 0.0} | law.parameters).items()
    }


def kernels(law: Assembly, notation: Notation) -> dict[str, Function]:
    """All that can be asked of one mode, as functions of the same four arguments.

    These are `values`, the mode's column of `parameter_table`; `tau`, its `COMPONENTS`;
    `mean_share`, the mean of the broken shares; and `gradient`, row by row.
    """
    wanted = {
        "mode_rate": [f"{x}_rate" for x in COMPONENTS],
        "elastic_stress": [f"{x}_elastic" for x in COMPONENTS],
        "viscous_stress": [f"{x}_viscous" for x in COMPONENTS],
        "kinetics": [f"{x}_{j}" for j in range(law.structures) for x in ("breaking", "healing")],
        # A solver treats these implicitly. The decay is roughly how fast the mode loses stress.
        "viscosity": ["viscous"],
        "spring": ["spring"],
        "decay": ["decay"],
    }
    return {name: _function(law, results, notation) for name, results in wanted.items()}


def _function(law: Assembly, results: Sequence[str], notation: Notation) -> Function:
    steps: dict[str, str] = {}
    columns = list(parameter_table(law))

    def parameter(name: str) -> str:
        """The prefix keeps a user's name apart from ours, and from those of the language."""
        steps[prefixed := f"p_{_ascii(name)}"] = f"values[{columns.index(_ascii(name))}]"
        return prefixed

    def written(term: Term, parameters: Sequence[str]) -> str:
        names = {x: parameter(x) if x in parameters else defined(x) for x in term.names}
        return replace(notation, name=names.__getitem__).term(term, {})

    def defined(name: str) -> str:
        if name in _ARGUMENTS:
            steps[name] = _ARGUMENTS[name]
        elif name in SLOTS and name not in steps:
            terms = (written(x, list(law.parameters)) for _, x in definitions(law.parts)[name])
            steps[name] = " + ".join(terms) or notation.number(0)
        elif name not in steps:
            steps[name] = written(Term(_EQUATIONS[name]), ["modulus"])
        return name

    return Function(steps, list(map(defined, results)))


def _ascii(name: str) -> str:
    return name.encode("ascii", "backslashreplace").decode().replace("\\", "_")
