"""Counts of operations and bytes, and rough times, from which a sweep is planned."""

from typing import NamedTuple

from ..ado.lbfgs import MEMORY
from ..ado.network import Network
from ..ado.problem import Problem
from ..ado.schedule import Schedule

COMPILE_SECONDS = 4.0  # of one bucket, on a CPU core

_FLOAT = 4  # bytes
# A layer makes three matrix products for a row's stress and its gradient, and six with σ̇.
_PRODUCTS_FOR_STRESS, _PRODUCTS_FOR_RATE = 3, 6
_PASSES_PER_PRODUCT = 4  # over a layer's units: the product and what follows each read and write
_COPIES_OF_WEIGHTS = 4 * MEMORY + 16  # L-BFGS's two histories, twice over while they are updated
_CORE_OPERATIONS, _CORE_BYTES = 2.5e11, 5e10  # a second, fitted on an AMD EPYC with AVX-512
_ACCELERATOR_BYTES = 1e12  # a second: an assumption, not a measurement


class Costs(NamedTuple):
    """The costs of a network of any shape, on given data and a given schedule."""

    inputs: int
    products: int  # of a layer's kernel with one row's units, in a step
    steps: int

    @classmethod
    def of(cls, problem: Problem, schedule: Schedule) -> "Costs":
        rows, inputs = problem.samples.points.inputs.shape
        products = _PRODUCTS_FOR_RATE * problem.law_points.share.size
        if problem.collocation is not None:
            products += _PRODUCTS_FOR_STRESS * rows
        return cls(inputs, products, schedule.steps)

    def operations(self, depth: int, width: int) -> int:
        """Additions and multiplications in the matrix products of a whole run."""
        return 2 * self.steps * self.products * width * (self.inputs + (depth - 1) * width + 1)

    def traffic(self, depth: int, width: int) -> int:
        """Bytes of units read and written in a whole run, if no cache keeps them."""
        return _FLOAT * _PASSES_PER_PRODUCT * self.steps * self.products * depth * width

    def memory(self, depth: int, width: int) -> int:
        """The most bytes that a member holds at once."""
        weights = _COPIES_OF_WEIGHTS * Network(depth, width).size(self.inputs)
        return _FLOAT * (weights + self.products * (depth + 2) * width + 4 * self.steps)

    def seconds(self, depth: int, width: int, accelerator: bool = False) -> float:
        """A rough time for a whole run, on one core or one accelerator."""
        if accelerator:
            return self.traffic(depth, width) / _ACCELERATOR_BYTES
        arithmetic = self.operations(depth, width) / _CORE_OPERATIONS
        return arithmetic + self.traffic(depth, width) / _CORE_BYTES
