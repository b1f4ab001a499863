"""The solver for a law, and refining its grid to a tolerance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from ...law import AnyLaw, Assembly
from ..protocol import Protocol
from ..response import Response
from .layout import Grid
from .modal_solver import ModalSolver
from .solver import GridSolver
from .spacing import Curve

_RESOLUTIONS = (2, 4, 8, 16)


def solver_for(template: AnyLaw, grid: Grid) -> Any:
    """A `ModalSolver` for an assembly, or a `GridSolver` for laws with the template's terms."""
    return ModalSolver(grid) if isinstance(template, Assembly) else GridSolver(template, grid)


def solve_to_tolerance(
    law: AnyLaw, protocols: Sequence[Protocol], tolerance: float
) -> list[Response]:
    """Double the steps, with nodes where the last response bent, until it no longer changes."""

    def measured(responses: list[Response]) -> list[np.ndarray]:
        pairs = zip(protocols, responses, strict=True)
        return [x.stress if protocol.control == "strain" else x.strain for protocol, x in pairs]

    responses = solver_for(law, Grid.of(protocols, law)).run(law)
    for resolution in _RESOLUTIONS:
        last = [np.nan_to_num(x) for x in measured(responses)]
        guides = [_curve(x.time, y) for x, y in zip(responses, last, strict=True)]
        grid = Grid.of(protocols, law, resolution=resolution, guides=guides)
        responses = solver_for(law, grid).run(law)
        pairs = zip(measured(responses), last, strict=True)
        if not any(np.abs(new - old).max() > tolerance * np.abs(new).max() for new, old in pairs):
            break
    return responses


def _curve(time: np.ndarray, values: np.ndarray) -> Curve | None:
    time, first = np.unique(time, return_index=True)
    return PchipInterpolator(time, values[first]) if time.size > 1 else None
