"""A law in simple shear as source code that needs nothing from this package.

Each form defines `derivative(variables, strain, rate, accel)`, the rate of each variable. A free
law's variables are the stress and its hidden states. An assembly's stress is no variable, so it
also defines `stresses`, with the same arguments. Variables are written as `variables[i]`, since a
state's name may be a reserved word in the other language.
"""

from typing import Any, Literal, NamedTuple

from ..errors import InputError
from .assembly import AnyLaw, Assembly
from .assembly_export import in_shear, variable_names
from .law import Law

_INTRODUCTION = [
    "The time derivative of each variable, in SI units, given the shear strain, its rate and",
    "its acceleration.",
]


class _Function(NamedTuple):
    name: str
    description: list[str]
    steps: list[tuple[Any, Any]]  # a name and its value
    results: list[Any]


def _functions(law: AnyLaw) -> list[_Function]:
    import sympy

    if not isinstance(law, Assembly):
        return [_of_a_free_law(law)]
    rates, stresses = in_shear(law := law.pruned())
    names = [f"variables[{index}] is {name}." for index, name in enumerate(variable_names(law))]
    about = {
        "derivative": ([*_INTRODUCTION, "All are zero at rest.", "", *names], rates),
        "stresses": (["The shear stress and the first normal stress difference, in Pa."], stresses),
    }
    shared: Any = sympy.cse
    return [_Function(name, text, *shared(x)) for name, (text, x) in about.items() if x]


def _of_a_free_law(law: Law) -> _Function:
    import sympy

    names, at_rest = ("stress", *law.states), [0.0, *map(float, law.initial)]
    indexed = {
        sympy.Symbol(name, real=True): sympy.Symbol(f"variables[{index}]", real=True)
        for index, name in enumerate(names)
    }
    stress, *states = (equation.rhs.xreplace(indexed) for equation in law.to_sympy())
    rate, factor = sympy.symbols("stress_rate factor", real=True)
    description = [
        *_INTRODUCTION,
        "The law is singular where `factor` is not positive.",
        "",
        *(
            f"variables[{i}] is {x!a}, which is {at_rest[i]!r} at rest."
            for i, x in enumerate(names)
        ),
    ]
    steps = [(factor, 1 - stress.diff(rate)), (rate, stress.subs(rate, 0) / factor)]
    return _Function("derivative", description, steps, [rate, *states])


def to_python(law: AnyLaw, library: Literal["numpy", "jax"] = "numpy") -> str:
    """A Python module that imports only NumPy, or only JAX. Its arguments broadcast."""
    from sympy.printing.numpy import JaxPrinter, NumPyPrinter

    if library not in ("numpy", "jax"):
        raise InputError(f"library is {library!r}. Use 'numpy' or 'jax'.")
    printer, module = (JaxPrinter(), "jax.numpy") if library == "jax" else (NumPyPrinter(), "numpy")

    def written(function: _Function) -> str:
        body = [
            '"""' + "\n    ".join(function.description).replace("\n    \n", "\n\n") + '\n    """',
            *(f"{name} = {printer.doprint(x)}" for name, x in function.steps),
            "results = []",
            *(f"results.append({printer.doprint(x)})" for x in function.results),
            f"return {module}.stack({module}.broadcast_arrays(*results))",
        ]
        lines = "".join(f"    {line}\n" for line in body)
        return f"\n\ndef {function.name}(variables, strain, rate, accel):\n{lines}"

    source = "".join(map(written, _functions(law)))
    return "".join(f"import {x}\n" for x in sorted({module, *printer.module_imports})) + source


def to_c(law: AnyLaw) -> str:
    """C99 that needs only `math.h`. Each function writes its results to a last argument."""
    from sympy.printing.c import C99CodePrinter

    printer = C99CodePrinter({"math_macros": {}})  # M_E and the like are not standard C
    arguments = "const double *variables, double strain, double rate, double accel, double *results"

    def written(function: _Function) -> str:
        body = [
            "(void)variables, (void)strain, (void)rate, (void)accel; /* a law may ignore some */",
            *(f"const double {name} = {printer.doprint(x)};" for name, x in function.steps),
            *(f"results[{i}] = {printer.doprint(x)};" for i, x in enumerate(function.results)),
        ]
        comment = "".join(f" * {line}".rstrip() + "\n" for line in function.description)
        lines = "".join(f"    {line}\n" for line in body)
        return f"\n/*\n{comment} */\nvoid {function.name}({arguments})\n{{\n{lines}}}\n"

    return "#include <math.h>\n" + "".join(map(written, _functions(law)))
