"""What a test imposes on a sample, and what the sample went through before it."""

from collections.abc import Iterable
from typing import Any, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from ..data import Control, Flow
from ..data.arrays import namespace
from ..errors import InputError
from ..law import AnyLaw, Assembly
from .response import Sample

REST = Sample(*np.zeros(4))
# A steady flow is reached by this strain or, under imposed stress, by this many times the duration
# of the test that follows. Steps lengthen as the flow settles, so that is cheap.
STEADY_STRAIN, STEADY_TIMES = 1e8, 1e6
_APPROACH = np.geomspace(1e-10, 1, 21)  # shares of that time at which the flow is looked at
_SETTLED = 1e-4  # the change over the last of those intervals


class Stage(eqx.Module):
    """A stretch of a test in which strain, or stress, is one smooth function of time.

    The rate, or the stress, steps to its new value as the stage begins. The strain carries on from
    where it was, whatever the signal's first value.

    With an `inertia` I, in Pa s², the signal is the motor's stress σ + I γ̈. A response still has
    the sample's own stress σ.
    """

    signal: PyTree  # a callable of the time since the stage began
    time: Float[Any, " sample"]  # a sample at zero is taken just after the step
    duration: Float[Any, ""]
    control: Control = eqx.field(static=True)
    settles: bool = eqx.field(static=True, default=False)  # it must end in steady flow
    inertia: Float[Any, ""] | None = None  # only under stress control

    def __check_init__(self) -> None:
        if self.control not in get_args(Control):
            raise InputError(f"control is {self.control!r}. Use 'strain' or 'stress'.")


class Protocol(eqx.Module):
    """A test, as a pytree.

    Attributes:
        stages: Those that are recorded.
        history: Those that lead up to them.
        before: The signals before the first of all stages. Hidden states start as at rest.
        origin: The strain that is shown as the recording begins, or about which a cycle swings.
        clock: The time that is shown then.
        period: Set for a steady cycle, which has one stage and no history.
        mirrored: Whether that cycle's signal reverses every half period.
        needs_steps: Whether a law to which a step in rate means nothing is refused.
        loaded: Whether `before` has a stress, which an assembly's modes must then share.
        flow: In extension the strain is Hencky's, and the stress is the tensile one.
    """

    stages: tuple[Stage, ...]
    history: tuple[Stage, ...] = ()
    before: Sample = REST
    origin: Float[Any, ""] = 0.0
    clock: Float[Any, ""] = 0.0
    period: Float[Any, ""] | None = None
    mirrored: bool = eqx.field(static=True, default=True)
    needs_steps: bool = eqx.field(static=True, default=False)
    loaded: bool = eqx.field(static=True, default=False)
    flow: Flow = eqx.field(static=True, default="shear")

    def __check_init__(self) -> None:
        if self.flow not in get_args(Flow):
            raise InputError(f"flow is {self.flow!r}. Use 'shear', 'uniaxial' or 'planar'.")

    @property
    def control(self) -> Control:
        return self.stages[-1].control

    @property
    def time(self) -> Float[Any, " sample"]:
        """The time of each sample."""
        clock, times = self.clock, []
        for stage in self.stages:
            times.append(clock + stage.time)
            clock = clock + stage.duration
        return namespace(times).concatenate(times)


def require_shear(law: AnyLaw, protocols: Iterable[Protocol]) -> None:
    """Raise if a law that knows only shear is to be stretched."""
    if not isinstance(law, Assembly) and any(x.flow != "shear" for x in protocols):
        raise InputError(
            "The law is an equation for shear alone, so it says nothing of extension. Find a"
            " frame-invariant one with discover --tensor."
        )


class Line(eqx.Module):
    start: Float[Any, ""]
    slope: Float[Any, ""]

    def __call__(self, time: Any) -> Any:
        return self.start + self.slope * time

    def times(self, factor: float) -> "Line":
        return Line(factor * self.start, factor * self.slope)


class Sine(eqx.Module):
    amplitude: Float[Any, ""]
    omega: Float[Any, ""]

    def __call__(self, time: Any) -> Any:
        return self.amplitude * namespace(self, time).sin(self.omega * time)

    def times(self, factor: float) -> "Sine":
        return Sine(factor * self.amplitude, self.omega)


class Function(eqx.Module):
    """A user's function from the time `start` on, and only up to `end`, after which it may jump."""

    function: PyTree
    start: Float[Any, ""]
    end: Float[Any, ""]

    def __call__(self, time: Any) -> Any:
        time = self.start + time
        time = time + jax.lax.stop_gradient(jnp.minimum(time, self.end) - time)
        return jnp.vectorize(self.function_of_time)(time)

    def function_of_time(self, time: Any) -> Any:
        return jnp.asarray(self.function(time), float)


def hold(level: Any, time: Any, control: Control = "strain", duration: Any = None) -> Stage:
    """A constant rate or stress, which lasts until its last sample unless told otherwise."""
    signal = Line(0.0, level) if control == "strain" else Line(level, 0.0)
    return Stage(signal, time, time[-1] if duration is None else duration, control)


def steady_flow(level: Any, control: Control = "strain", time_scale: Any = 1.0) -> Stage:
    """A constant rate or stress, for so long that the flow no longer changes."""
    duration = STEADY_TIMES * time_scale
    if control == "strain":
        duration = STEADY_STRAIN / namespace(level).where(level == 0, 1, abs(level))
    stage = hold(level, duration * _APPROACH, control)
    return Stage(stage.signal, stage.time, stage.duration, control, settles=True)


def has_settled(stage: Stage, samples: Sample) -> Any:
    """Whether the samples of a `steady_flow` show that the response has stopped changing."""
    if stage.control == "strain":
        return abs(samples.stress[-1] - samples.stress[-2]) <= _SETTLED * abs(samples.stress[-1])
    # A solid comes to rest, where all that is left of its rate is rounding.
    mean_rate = abs(samples.strain[-1] - samples.strain[0]) / stage.duration
    change = abs(samples.rate[-1] - samples.rate[-2])
    return change <= _SETTLED * (abs(samples.rate[-1]) + mean_rate + 1 / stage.duration)
