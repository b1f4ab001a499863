"""What a fit needs of a law and its coordinates, whether it has free terms or physical parts."""

import abc
from functools import cached_property
from typing import NamedTuple, Protocol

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


class Point(abc.ABC):
    """Values for a `form`, which is a `Form`."""

    @cached_property
    @abc.abstractmethod
    def template(self) -> AnyLaw:
        """The law with all that its space offers, most of it unused. It compiles nothing new."""

    @cached_property
    @abc.abstractmethod
    def law(self) -> AnyLaw: ...

    @property
    @abc.abstractmethod
    def directions(self) -> np.ndarray:
        """The derivative of the template's numbers along each coordinate, the last axis."""

    def as_printed(self) -> tuple[AnyLaw, np.ndarray]:
        """The template and the directions, with any modes in the order of `law`."""
        return self.template, self.directions

    @cached_property
    @abc.abstractmethod
    def room(self) -> Room: ...

    @abc.abstractmethod
    def penalty(self, misfit: bool) -> float:
        """What it pays, in χ², for its freedom, where the residual has a misfit or is noise."""

    @property
    @abc.abstractmethod
    def nonlinear_size(self) -> int:
        """How many numbers it fits besides a linear spectrum."""

    @property
    @abc.abstractmethod
    def abrupt(self) -> int:
        """How many of its terms or parts can switch on between two amplitudes."""

    @abc.abstractmethod
    def moved(self, step: np.ndarray) -> "Point": ...
