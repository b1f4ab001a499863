"""`solve`: from a law and protocols to responses, by either integrator."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import numpy as np

from ..data.arrays import namespace
from ..errors import InputError
from ..law import AnyLaw, ShiftedLaw, plain
from .adaptive import solve_adaptively
from .control import can_step
from .grid import Grid, solve_to_tolerance, solver_for
from .integration import default_tolerance
from .protocol import Protocol, require_shear
from .response import Response

_GRID_TOLERANCE = 5e-4

Integrator = Literal["adaptive", "grid"]


def solve(
    law: AnyLaw | ShiftedLaw,
    protocols: Sequence[Protocol] | Grid,
    *,
    integrator: Integrator = "adaptive",
    tolerance: Any = None,
) -> list[Response]:
    """The response of a law to each protocol.

    A failure to integrate raises nothing: see `Response.status` and `Response.failure`.

    Args:
        law: One that depends on a condition runs at its reference. For another value, use `law.at`.
        protocols: Or a `Grid` on which they have been laid already, to be used for many laws.
        integrator: "adaptive" holds the error to `tolerance`, at the caller's precision, and
            composes with `jit`, `vmap` and `grad`. "grid" is the one that fits use: fixed steps in
            float64 on the host, which are far cheaper to compile.
        tolerance: The adaptive relative error in a step: 1e-8 in float64 and 3e-6 in float32. A
            grid is refined until the response changes by less than this, by default 5e-4.

    Returns:
        The responses, in NumPy's arrays unless something is traced.

    Example:
        >>> from rhinn_jax import families, protocols
        >>> tests = [protocols.startup(1.0, 40.0), protocols.creep(50.0, 4.0)]
        >>> flow, creep = solve(families.MAXWELL(100.0, 2.0), tests, integrator="grid")
        >>> round(float(flow.stress[-1])), round(float(creep.strain[-1]), 2)
        (200, 1.5)
    """
    law = plain(law)
    if isinstance(protocols, Grid):
        return solver_for(law, protocols).run(law)
    require_shear(law, protocols)
    if any(x.needs_steps and x.control == "strain" for x in protocols) and not can_step(law):
        raise InputError(
            "The law is not linear in accel, so a step in rate has no meaning for it. Use a"
            " history that changes rate smoothly."
        )
    if integrator == "grid":
        return solve_to_tolerance(
            law, protocols, _GRID_TOLERANCE if tolerance is None else tolerance
        )
    if integrator != "adaptive":
        raise InputError(f"The integrator is {integrator!r}. Use 'adaptive' or 'grid'.")
    return solve_adaptively(law, protocols, default_tolerance() if tolerance is None else tolerance)


def simulate(law: AnyLaw | ShiftedLaw, protocol: Protocol, *, tolerance: Any = None) -> Response:
    """`solve` for one protocol, adaptively, with the response in JAX's arrays.

    It composes with `jit`, `vmap`, `grad` and `jacfwd`, over the law and over the protocol. The
    many weights of a `Closure` take `grad` alone.

    Example:
        >>> from rhinn_jax import families, protocols
        >>> response = simulate(families.MAXWELL(100.0, 1.0), protocols.startup(2.0, 20.0))
        >>> round(float(response.stress[-1]), 2)
        200.0
    """
    (response,) = solve(law, [protocol], tolerance=tolerance)
    return jax.device_put(response) if namespace(response) is np else response
