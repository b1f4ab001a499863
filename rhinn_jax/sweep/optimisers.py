"""The optimisers and learning-rate schedules that a sweep can name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import optax

_LAST = 0.01  # of the first learning rate, where it decays
_WARM_UP = 20  # one step in so many

# Each treats every weight by itself and leaves a zero with no gradient at zero, as padding needs.
OPTIMISERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adam": optax.adam,
    "adamw": optax.adamw,
    "nadam": optax.nadam,
    "radam": optax.radam,
    "adabelief": optax.adabelief,
    "rmsprop": optax.rmsprop,
    "lion": optax.lion,
    "sgd": partial(optax.sgd, momentum=0.9),
}
# From the number of steps in all rounds, to the share of the learning rate at each.
LR_SCHEDULES: dict[str, Callable[[int], optax.Schedule]] = {
    "constant": lambda _: optax.constant_schedule(1.0),
    "cosine": lambda steps: optax.cosine_decay_schedule(1.0, steps, _LAST),
    "exponential": lambda steps: optax.exponential_decay(1.0, steps, _LAST),
    "warmup_cosine": lambda steps: optax.warmup_cosine_decay_schedule(
        _LAST, 1.0, steps // _WARM_UP, steps, _LAST
    ),
}


def optimiser(
    name: str, lr_schedule: str, learning_rate: Any, steps: int
) -> optax.GradientTransformation:
    """The learning rate may be traced."""
    share = LR_SCHEDULES[lr_schedule](steps)
    return OPTIMISERS[name](lambda step: learning_rate * share(step))
