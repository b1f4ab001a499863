"""What a simulated test returns."""

import enum
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Float, Int


class Status(enum.IntEnum):
    """How a simulation ended. Compare it with `Response.status`, also under `jit`."""

    OK = 0
    SINGULAR = 1
    DIVERGED = 2
    TOO_MANY_STEPS = 3
    UNSTABLE = 4
    UNSETTLED = 5
    DISCONTINUOUS = 6


_CAUSES = {
    Status.SINGULAR: "The law is singular {where}: it cannot be solved for the response there.",
    Status.DIVERGED: "The solution diverges {where}.",
    Status.TOO_MANY_STEPS: "The solver ran out of steps {where}: the response changes too often"
    " between two samples.",
    Status.UNSTABLE: "The law's cycle is unstable, so it has no steady oscillation here.",
    Status.UNSETTLED: "The law does not settle into a steady cycle or a steady flow here.",
    Status.DISCONTINUOUS: "The imposed signal jumps {where}. Build the history outside jit, vmap"
    " and grad, where its jumps can be located.",
}


class Sample(NamedTuple):
    """The signals at one time, in SI units."""

    time: Any
    strain: Any
    rate: Any
    stress: Any


class Response(eqx.Module):
    """The signals of a simulated test, in SI units. What a failure left unknown is NaN."""

    time: Float[Any, " sample"]
    strain: Float[Any, " sample"]
    rate: Float[Any, " sample"]
    stress: Float[Any, " sample"]
    states: dict[str, Float[Any, " sample"]]  # the law's hidden states, by name
    status: Int[Any, ""]
    end: Sample  # where the integration ended: after a failure, the last point that it reached
    n1: Float[Any, " sample"] | None = None  # σ_xx − σ_yy, which only an assembly gives

    @property
    def ok(self) -> Any:
        return self.status == Status.OK.value

    def failure(self) -> str | None:
        """What went wrong and where, in words. It needs concrete numbers, so not under `jit`."""
        if self.ok:
            return None
        time, strain, rate, stress = map(float, self.end)
        where = (
            f"at |rate| = {abs(rate):.3g} /s (time {time:.4g} s, strain {strain:.4g},"
            f" stress {stress:.4g} Pa)"
        )
        return _CAUSES[Status(int(self.status))].format(where=where)
