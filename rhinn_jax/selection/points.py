"""What a fit needs of a law and its coordinates, whether it has free terms or physical parts."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from ..law import AnyLaw
from .policy import Policy
from .scales import Scales
from .trials import Trials


class Room(NamedTuple):
    """For each coordinate: how far it may move down and up, and whether it is a logarithm."""

    low: np.ndarray
    high: np.ndarray
    logarithmic: np.ndarray


class LawSpace(Protocol):
    """The laws that one compiled program can express, and the range over which they are judged."""

    scales: Scales
    policy: Policy
    trials: Trials

    @property
    def template(self) -> AnyLaw: ...


class Form(Protocol):
    """What is fitted, without its values. It is hashable."""

    @property
    def size(self) -> int:
        """How many numbers."""
        ...

    @property
    def classical(self) -> str | None:
        """The name of the model that it is, with nothing added."""
        ...

    @property
    def picked(self) -> int:
        """How many of its numbers were picked freely from a library."""
        ...


class Point(Protocol):
    """A form with values."""

    @property
    def form(self) -> Form: ...

    @property
    def template(self) -> AnyLaw:
        """The law with all that its space offers, most of it unused. It compiles nothing new."""
        ...

    @property
    def law(self) -> AnyLaw: ...

    @property
    def directions(self) -> np.ndarray:
        """The derivative of the template's numbers along each coordinate, the last axis."""
        ...

    @property
    def room(self) -> Room: ...

    @property
    def penalty(self) -> float:
        """What it pays, in χ², for its freedom."""
        ...

    @property
    def nonlinear_size(self) -> int:
        """How many numbers it fits besides a linear spectrum."""
        ...

    def moved(self, step: np.ndarray) -> Self: ...
