"""Which networks a sweep trains."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn

from ..ado.departures import Departures
from ..ado.network import ACTIVATIONS, Network, require_linen
from ..ado.schedule import DEFAULT_TUNING, Tuning
from ..errors import InputError
from ..law import PAPER_LIBRARY, RICH_LIBRARY, Library
from .optimisers import LR_SCHEDULES, OPTIMISERS

MAX_MEMBERS = 100_000
MAX_SEED = 2**31 - 1
LIBRARIES = {"paper": PAPER_LIBRARY, "rich": RICH_LIBRARY}
MLP = "mlp"  # the name of `Network`

Networks = Mapping[str, nn.Module | Callable[[int, int], nn.Module]]


class Treatment(NamedTuple):
    """The values of a member on which its arrays of data depend."""

    library: str
    noise: float
    noise_seed: int
    points: int
    method: str


class Member(NamedTuple):
    """One network: a value on each axis of the `Grid`. Its key is `jax.random.key(seed)`.

    A module of your own has no `activation`, and one of fixed shape has depth and width 0.
    """

    depth: int
    width: int
    seed: int = 0
    learning_rate: float = DEFAULT_TUNING.learning_rate
    residual_weight: float = DEFAULT_TUNING.residual_weight
    sparsity: float = DEFAULT_TUNING.sparsity
    activation: str = "tanh"
    optimiser: str = "adam"
    lr_schedule: str = "constant"
    library: str = "paper"
    noise: float = 0.0
    noise_seed: int = 0
    points: int = 0
    method: str = "ours"
    network: str = MLP

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.learning_rate, self.residual_weight, self.sparsity)

    @property
    def treatment(self) -> Treatment:
        return Treatment(*(getattr(self, name) for name in Treatment._fields))

    @property
    def design(self) -> "Member":
        """The same for all members that differ only by chance."""
        return self._replace(seed=0, noise_seed=0)

    @property
    def setting(self) -> "Member":
        """The same for all designs that differ only in depth and width."""
        return self.design._replace(depth=0, width=0)

    @property
    def kind(self) -> "Member":
        """The same for all settings that differ only in arrays, and so can share a program."""
        return self.setting._replace(learning_rate=0, residual_weight=0, sparsity=0, noise=0)

    @property
    def paddable(self) -> bool:
        """Whether it can train inside the arrays of a larger network."""
        return self.network == MLP and Departures.named(self.method).first_order

    @property
    def shape(self) -> tuple[int, int]:
        """Depth and width for planning, in which a module of fixed shape counts as typical."""
        return self.depth or Network.depth, self.width or Network.width

    def module(self, networks: Networks) -> nn.Module:
        if self.network == MLP:
            return Network(self.depth, self.width, self.activation)
        given = networks[self.network]
        return given if isinstance(given, nn.Module) else given(self.depth, self.width)


@dataclass(frozen=True)
class Grid:
    """Every combination of these values. The defaults are the paper's study.

    Attributes:
        libraries: "paper" and "rich", or your own by name. By default, the study's.
        noises: Added to the training experiments, as a share of each one's standard deviation.
        points: How many samples of each experiment to train on, evenly spread. 0 is all.
        methods: Names for `Departures.named`, such as "published" or "ours-pruning".
        networks: By name, Linen modules, or functions from a depth and a width to one.
            `{"mlp": ado.Network}` is the default, which alone takes the `activations`.
    """

    depths: Sequence[int] = range(1, 11)
    widths: Sequence[int] = range(10, 101, 10)
    seeds: Sequence[int] = (0,)
    learning_rates: Sequence[float] = (DEFAULT_TUNING.learning_rate,)
    residual_weights: Sequence[float] = (DEFAULT_TUNING.residual_weight,)
    sparsities: Sequence[float] = (DEFAULT_TUNING.sparsity,)
    activations: Sequence[str] = ("tanh",)
    optimisers: Sequence[str] = ("adam",)
    lr_schedules: Sequence[str] = ("constant",)
    libraries: Sequence[str] | Mapping[str, Library] | None = None
    noises: Sequence[float] = (0.0,)
    noise_seeds: Sequence[int] = (0,)
    points: Sequence[int] = (0,)
    methods: Sequence[str] = ("ours",)
    networks: Networks = field(default_factory=lambda: {MLP: Network})

    def __post_init__(self) -> None:
        count = math.prod(map(len, self._axes("")))
        if not 0 < count <= MAX_MEMBERS:
            raise InputError(f"The grid has {count:,} networks. Ask for 1 to {MAX_MEMBERS:,}.")
        for name in ("depths", "widths", "seeds", "noise_seeds", "points"):
            if not all(0 <= x <= MAX_SEED and x == int(x) for x in getattr(self, name)):
                raise InputError(f"Give {name} as whole numbers from 0 to {MAX_SEED}.")
        for extreme in (min, max):
            Network(extreme(self.depths), extreme(self.widths))  # checks the range
        if not all(0 < x < math.inf for x in self.learning_rates):
            raise InputError("Give learning rates as finite numbers above zero.")
        for name in ("residual_weights", "sparsities", "noises"):
            if not all(0 <= x < math.inf for x in getattr(self, name)):
                raise InputError(f"Give {name} as finite numbers from zero up.")
        _require_known("activation", self.activations, ACTIVATIONS)
        _require_known("optimiser", self.optimisers, OPTIMISERS)
        _require_known("learning-rate schedule", self.lr_schedules, LR_SCHEDULES)
        for method in self.methods:
            Departures.named(method)
        if isinstance(self.libraries, Mapping):
            _require_named("libraries", self.libraries, LIBRARIES)
        else:
            _require_known("library", self.libraries or (), LIBRARIES)
        _require_named("networks", self.networks, {MLP: Network})
        for network in self.networks.values():
            if not (inspect.isroutine(network) or isinstance(network, type | partial)):
                require_linen(network)

    def _axes(self, library: str) -> list[Any]:
        libraries = [library] if self.libraries is None else self.libraries
        return list((vars(self) | {"libraries": libraries}).values())

    def members(self, library: str = "paper") -> list[Member]:
        """In increasing order, without repeats. `library` serves if the grid names none."""
        kinds = Member.__annotations__.values()
        axes = (set(map(kind, x)) for kind, x in zip(kinds, self._axes(library), strict=True))
        return sorted(set(self._distinct(map(Member._make, itertools.product(*axes)))))

    def _distinct(self, members: Iterator[Member]) -> Iterator[Member]:
        """Without the values that make no difference to a member."""
        for member in members:
            if member.network != MLP:
                member = member._replace(activation="")
            if isinstance(self.networks[member.network], nn.Module):
                member = member._replace(depth=0, width=0)
            yield member if member.noise else member._replace(noise_seed=0)


def _require_known(axis: str, names: Sequence[str], known: Mapping[str, Any]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no {axis} {unknown[0]!r}. Use one of: {', '.join(known)}.")


def _require_named(axis: str, given: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"Give {axis} as a dict, with a name for each that the table can show.")
    for name, value in given.items():
        if not re.fullmatch(r"\w[\w .-]*", name) or ours.get(name, value) != value:
            raise InputError(
                f"{name!r} cannot name one of your {axis}. Use letters and digits, and none of:"
                f" {', '.join(ours)}."
            )
