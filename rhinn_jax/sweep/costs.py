"""Counts of operations and bytes, and rough times, from which a sweep is planned."""

from typing import NamedTuple

from ..ado.lbfgs import MEMORY
from ..ado.network import Network
from ..ado.problem import Problem
from ..ado.schedule import Schedule

COMPILE_SECONDS = 6.0  # of one program, on a CPU core

_FLOAT = 4  # bytes
_PRODUCTS = 3  # in a layer: forwards, and backwards to its units and to its kernel
_PASSES_PER_PRODUCT = 4  # over a layer's units: the product and what follows each read and write
_COPIES_OF_WEIGHTS = 4 * MEMORY + 16  # L-BFGS's two histories, twice over while they are updated
_CORE_OPERATIONS, _CORE_BYTES = 8e10, 3e10  # a second, fitted on an AMD EPYC with AVX-512
# Assumptions, not measurements: bytes a second, and the seconds to launch a layer's kernels.
_ACCELERATOR_BYTES, _LAUNCH_SECONDS = 1e12, 2e-5


class Costs(NamedTuple):
    """The costs of a network of any shape, on given data and a given schedule."""

    inputs: int
    rows: int  # that a step takes through the layers, counting each derivative as one more
    steps: int

    @classmethod
    def of(cls, problem: Problem, schedule: Schedule) -> "Costs":
        samples, inputs = problem.samples.points.inputs.shape
        points = problem.law_points
        rows = points.share.size * (2 if points.input_accels is None else 4)
        return cls(inputs, rows + samples * (problem.collocation is not None), schedule.steps)

    def operations(self, depth: int, width: int) -> int:
        """Additions and multiplications in the matrix products of a whole run."""
        per_row = _PRODUCTS * width * ((depth - 1) * width + 1)
        per_row += (_PRODUCTS - 1) * width * self.inputs  # the inputs need no gradient
        return 2 * self.steps * self.rows * per_row

    def traffic(self, depth: int, width: int) -> int:
        """Bytes of units read and written in a whole run, if no cache keeps them."""
        return _FLOAT * _PASSES_PER_PRODUCT * _PRODUCTS * self.steps * self.rows * depth * width

    def memory(self, depth: int, width: int) -> int:
        """The most bytes that a member holds at once."""
        weights = _COPIES_OF_WEIGHTS * Network(depth, width).size(self.inputs)
        return _FLOAT * (weights + _PRODUCTS * self.rows * (depth + 2) * width + 4 * self.steps)

    def core_seconds(self, depth: int, width: int) -> float:
        """A rough time for a whole run on one core."""
        arithmetic = self.operations(depth, width) / _CORE_OPERATIONS
        return arithmetic + self.traffic(depth, width) / _CORE_BYTES

    def device_seconds(self, depths: list[int], width: int) -> float:
        """The same for networks side by side on an accelerator."""
        launching = self.steps * max(depths) * _LAUNCH_SECONDS
        return max(launching, self.traffic(sum(depths), width) / _ACCELERATOR_BYTES)
