"""How much work a run of ADO does, and the numbers that steer it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import InputError


@dataclass(frozen=True)
class Schedule:
    """The counts that fix the shapes of a run. Changing one compiles anew.

    Attributes:
        rounds: Of Adam followed by STRidge.
        adam_steps: In each round.
        lbfgs_steps: At the end, each one evaluation of the loss. With 0 none is compiled.
        thresholds: STRidge's trials in each round.
        points: The most samples of each experiment. Longer records are averaged down.
        collocation: Points of each experiment at which the law is imposed. With 0 the samples
            serve.
    """

    rounds: int = 8
    adam_steps: int = 5000
    lbfgs_steps: int = 1000
    thresholds: int = 100
    points: int = 512
    collocation: int = 512

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            least = 0 if name in ("lbfgs_steps", "collocation") else 1
            if not isinstance(count, int) or count < least:
                raise InputError(f"{name} is {count!r}. Give a whole number of at least {least}.")

    @property
    def steps(self) -> int:
        return self.rounds * self.adam_steps + self.lbfgs_steps


PAPER = Schedule()
QUICK = Schedule(rounds=4, adam_steps=750, lbfgs_steps=200, points=128, collocation=0)
SHORT = Schedule(rounds=2, adam_steps=600, lbfgs_steps=0, thresholds=32, points=96, collocation=0)


class Tuning(NamedTuple):
    """Array leaves, so that a new value compiles nothing and `vmap` can sweep them.

    Attributes:
        learning_rate: Adam's. An optimiser of your own ignores it.
        residual_weight: Of the law's residual against the misfit to the data.
        sparsity: STRidge's penalty for each term, in residuals of the dense fit.
    """

    learning_rate: Any = 1e-3
    residual_weight: Any = 1e-2
    sparsity: Any = 0.25


DEFAULT_TUNING = Tuning()
