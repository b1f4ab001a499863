"""The grid integrator: fixed steps, many tests at once, and cheap sensitivities.

`spacing` places the nodes of a stage, `layout` joins stages into lanes and chains, `bdf` holds the
equations and the two compiled programs, and `solver` runs them to convergence on the host.
"""

from .layout import Grid, Placement
from .solver import GridSolver, Solution, solve_to_tolerance

__all__ = ["Grid", "GridSolver", "Placement", "Solution", "solve_to_tolerance"]
