"""The grid integrator: fixed steps, many tests at once, and cheap sensitivities.

`spacing` places the nodes of a stage, and `layout` joins stages into lanes and chains. `bdf` holds
the equations and a free law's compiled programs, which `solver` runs to convergence on the host.
`modal`, `shooting` and `modal_solver` take the same steps for an assembly.
"""

from .layout import Grid, Placement
from .refinement import solve_to_tolerance, solver_for
from .solution import Solution

__all__ = ["Grid", "Placement", "Solution", "solve_to_tolerance", "solver_for"]
