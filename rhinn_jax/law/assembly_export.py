"""An assembly in simple shear as assignments, from which `export` writes source code."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .assembly import COMPONENTS, FLOWS, RATES, Assembly, definitions, motion, variables
from .evaluation import symbolic
from .parts import STRUCTURE_SLOTS


def variable_names(law: Assembly) -> list[str]:
    """What each entry of `variables` is. All are zero at rest."""
    modes = [f"{name} of mode {mode + 1}" for mode in range(law.modes) for name in COMPONENTS]
    return modes + [f"broken share {share + 1}" for share in range(law.structures)]


def in_shear(law: Assembly) -> tuple[list[Any], list[Any]]:
    """SymPy's rate of each variable, and the shear stress and N1, in `variables[i]` and `rate`."""
    import sympy

    symbols = [sympy.Symbol(f"variables[{i}]", real=True) for i in range(len(variable_names(law)))]
    count, flow = len(COMPONENTS), motion(sympy.Symbol("rate", real=True), FLOWS["shear"])
    shares = symbols[count * law.modes :]

    def of_mode(mode: int, wanted: tuple[str, ...]) -> Iterator[Any]:
        numbers = {k: float(np.ravel(x)[mode % np.size(x)]) for k, x in law.parameters.items()}
        numbers.setdefault("modulus", 0.0)
        known = flow | variables(
            symbols[count * mode :][:count] if law.modes else [0] * count, shares
        )

        def found(name: str) -> Any:
            if name in known:
                return sympy.sympify(known[name])
            total = sympy.Integer(0)
            for _, term in definitions(law.parts)[name]:
                needed = {
                    sympy.Symbol(x, real=True): found(x) for x in term.names if x not in numbers
                }
                total += symbolic(term, numbers).xreplace(needed)
            return known.setdefault(name, total)

        return map(found, wanted)

    rates = [rate for mode in range(law.modes) for rate in of_mode(mode, RATES)]
    kinetics = zip(shares, law.kinetics(*of_mode(0, STRUCTURE_SLOTS)), strict=True)
    rates += [breaking * (1 - x) - healing * x for x, (breaking, healing) in kinetics]
    wanted, copies = (
        ("mode_shear", "mode_normal", "viscous_shear", "viscous_normal"),
        max(law.modes, 1),
    )
    shear, normal, *viscous = map(
        sum, zip(*(of_mode(i, wanted) for i in range(copies)), strict=True)
    )
    return rates, [shear + viscous[0] / copies, normal + viscous[1] / copies]
