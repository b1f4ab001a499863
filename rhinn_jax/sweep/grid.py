"""Which networks a sweep trains."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..ado.network import Network
from ..ado.schedule import DEFAULT_TUNING, Tuning
from ..errors import InputError

MAX_MEMBERS = 100_000
MAX_SEED = 2**31 - 1


class Member(NamedTuple):
    """One network. Its key is `jax.random.key(seed)`."""

    depth: int
    width: int
    seed: int
    learning_rate: float
    residual_weight: float
    sparsity: float

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.learning_rate, self.residual_weight, self.sparsity)


@dataclass(frozen=True)
class Grid:
    """Every combination of these values. The defaults are the paper's study."""

    depths: Sequence[int] = range(1, 11)
    widths: Sequence[int] = range(10, 101, 10)
    seeds: Sequence[int] = (0,)
    learning_rates: Sequence[float] = (DEFAULT_TUNING.learning_rate,)
    residual_weights: Sequence[float] = (DEFAULT_TUNING.residual_weight,)
    sparsities: Sequence[float] = (DEFAULT_TUNING.sparsity,)

    def __post_init__(self) -> None:
        count = math.prod(map(len, vars(self).values()))
        if not 0 < count <= MAX_MEMBERS:
            raise InputError(f"The grid has {count:,} networks. Ask for 1 to {MAX_MEMBERS:,}.")
        for name in ("depths", "widths", "seeds"):
            if not all(0 <= x <= MAX_SEED and x == int(x) for x in getattr(self, name)):
                raise InputError(f"Give {name} as whole numbers from 0 to {MAX_SEED}.")
        for extreme in (min, max):
            Network(extreme(self.depths), extreme(self.widths))  # checks the range
        if not all(0 < x < math.inf for x in self.learning_rates):
            raise InputError("Give learning rates as finite numbers above zero.")
        if not all(0 <= x < math.inf for x in (*self.residual_weights, *self.sparsities)):
            raise InputError("Give residual weights and sparsities as finite numbers from zero up.")

    def members(self) -> list[Member]:
        """In increasing order, without repeats."""
        kinds = Member.__annotations__.values()
        axes = (
            sorted(set(map(kind, x))) for kind, x in zip(kinds, vars(self).values(), strict=True)
        )
        return [Member(*values) for values in itertools.product(*axes)]
