"""A law as source code that needs nothing from this package.

Every law defines `derivative(variables, strain, rate, accel)`, the rate of each variable in simple
shear. An assembly also defines `stresses` there and, for any flow, `tensor_derivative` and
`tensor_stress`. The files in `export_templates/` describe each to its reader.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import jinja2

from ..errors import InputError
from .assembly import AnyLaw, Assembly
from .fixing import fixed_at
from .law import Law
from .notation import NUMPY, C, Notation
from .provenance import Details, quoted, remarks
from .shifted import ShiftedLaw
from .tensor import Function, kernels, parameter_table

_MODULES = {"numpy": "numpy", "jax": "jax.numpy"}


def to_python(
    law: AnyLaw | ShiftedLaw,
    library: Literal["numpy", "jax"] = "numpy",
    details: Details | None = None,
) -> str:
    """A Python module that imports only NumPy, or only JAX. Its arguments broadcast.

    Args:
        law: One that depends on a condition is written at its reference. See `ShiftedLaw.at`.
        details: The contents of the law's model file, whose name, range and notes become comments.

    Example:
        >>> from rhinn_jax import families
        >>> module = {}
        >>> exec(to_python(families.MAXWELL(100.0, 2.0)), module)
        >>> float(module["derivative"]([50.0], strain=0.0, rate=1.0, accel=0.0)[0])
        75.0
    """
    if library not in _MODULES:
        raise InputError(f"library is {library!r}. Use 'numpy' or 'jax'.")
    return _source(*fixed_at(law, details), "py", NUMPY, module=_MODULES[library])


def to_c(law: AnyLaw | ShiftedLaw, details: Details | None = None) -> str:
    """C99 that needs only `math.h`. Each function writes its results to a last argument."""
    return _source(*fixed_at(law, details), "c", C)


def templates(*folders: Path) -> jinja2.Environment:
    """This module's, and those in the folders. They are for source code: nothing is escaped."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("export_templates")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


_TEMPLATES = templates()


def _source(law: AnyLaw, details: Details, suffix: str, notation: Notation, **fields: Any) -> str:
    if isinstance(law, Assembly):
        law, kind = law.pruned(), "assembly"
        fields |= {"law": law, "table": parameter_table(law), "kernels": kernels(law, notation)}
    else:
        kind, names = "equation", map(quoted, ("stress", *law.states))
        at_rest = zip(names, [0.0, *map(float, law.initial)], strict=True)
        fields |= {"variables": list(at_rest), "derivative": _solved_for_stress_rate(law, notation)}
    template = _TEMPLATES.get_template(f"{kind}.{suffix}.jinja")
    return template.render(fields, remarks=remarks(law, details))


def _solved_for_stress_rate(law: Law, notation: Notation) -> Function:
    """Variables go by their index, since a state's name may be a reserved word."""
    names, values = ("stress", *law.states), law.parameter_values()
    indexed = {name: f"variables[{index}]" for index, name in enumerate(names)}
    notation = replace(notation, name=lambda name: indexed.get(name, name))
    stress, *states = (
        [(term, c) for equation, term, c in law.entries() if equation == name and c]
        for name in names
    )
    explicit = [(term, c) for term, c in stress if "stress_rate" not in term.names]
    implicit = [(term, c) for term, c in stress if "stress_rate" in term.names]
    steps = {
        "factor": f"1.0 - ({notation.sum(implicit, values | {'stress_rate': 1.0})})",
        "stress_rate": f"({notation.sum(explicit, values)})/factor",
    }
    return Function(steps, ["stress_rate", *(notation.sum(side, values) for side in states)])
