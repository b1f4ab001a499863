"""A law as source code that needs nothing from this package.

Each form defines `derivative(variables, strain, rate, accel)`: the law solved for σ̇, followed by
the rate of each hidden state. States are written as `variables[i]`, since a state's name may be a
reserved word in the other language.
"""

from typing import Any, Literal

from ..errors import InputError
from .law import Law


def _solved(law: Law) -> tuple[Any, Any, list[Any]]:
    """SymPy's numerator and denominator of σ̇, and the rate of each state."""
    import sympy

    indexed = {
        sympy.Symbol(name, real=True): sympy.Symbol(f"variables[{index}]", real=True)
        for index, name in enumerate(("stress", *law.states))
    }
    stress, *states = (equation.rhs.xreplace(indexed) for equation in law.to_sympy())
    stress_rate = sympy.Symbol("stress_rate", real=True)
    return stress.subs(stress_rate, 0), 1 - stress.diff(stress_rate), states


def _description(law: Law) -> list[str]:
    at_rest = [0.0, *map(float, law.initial)]
    return [
        "The time derivative of each variable, in SI units, given the shear strain, its rate and",
        "its acceleration. The law is singular where `factor` is not positive.",
        "",
        *(
            f"variables[{index}] is {name!a}, which is {at_rest[index]!r} at rest."
            for index, name in enumerate(("stress", *law.states))
        ),
    ]


def to_python(law: Law, library: Literal["numpy", "jax"] = "numpy") -> str:
    """A Python module that imports only NumPy, or only JAX. Its arguments broadcast."""
    from sympy.printing.numpy import JaxPrinter, NumPyPrinter

    if library not in ("numpy", "jax"):
        raise InputError(f"library is {library!r}. Use 'numpy' or 'jax'.")
    printer, module = (JaxPrinter(), "jax.numpy") if library == "jax" else (NumPyPrinter(), "numpy")
    explicit, factor, states = _solved(law)
    body = [
        '"""' + "\n    ".join(_description(law)).replace("\n    \n", "\n\n") + '\n    """',
        f"factor = {printer.doprint(factor)}",
        f"stress_rate = ({printer.doprint(explicit)}) / factor",
        "rates = [stress_rate]",
        *(f"rates.append({printer.doprint(side)})" for side in states),
        f"return {module}.stack({module}.broadcast_arrays(*rates))",
    ]
    imports = "".join(f"import {name}\n" for name in sorted({module, *printer.module_imports}))
    lines = "".join(f"    {line}\n" for line in body)
    return f"{imports}\n\ndef derivative(variables, strain, rate, accel):\n{lines}"


def to_c(law: Law) -> str:
    """A C99 function that needs only `math.h`. It writes its result to a last argument."""
    from sympy.printing.c import C99CodePrinter

    printer = C99CodePrinter({"math_macros": {}})  # M_E and the like are not standard C
    explicit, factor, states = _solved(law)
    body = [
        "(void)variables, (void)strain, (void)rate, (void)accel; /* a law may ignore some */",
        f"const double factor = {printer.doprint(factor)};",
        f"const double stress_rate = ({printer.doprint(explicit)}) / factor;",
        "rates[0] = stress_rate;",
        *(f"rates[{i}] = {printer.doprint(side)};" for i, side in enumerate(states, start=1)),
    ]
    comment = "".join(f" * {line}".rstrip() + "\n" for line in _description(law))
    arguments = "const double *variables, double strain, double rate, double accel, double *rates"
    lines = "".join(f"    {line}\n" for line in body)
    return f"#include <math.h>\n\n/*\n{comment} */\nvoid derivative({arguments})\n{{\n{lines}}}\n"
