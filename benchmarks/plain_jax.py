"""The sweep as one would first write it: one `jit` for each architecture, and jaxopt's L-BFGS."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rhinn_jax import ado
from rhinn_jax.ado.lbfgs import MEMORY
from rhinn_jax.ado.loop import jit_wide

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jaxopt


class JaxoptADO(ado.ADO):
    def minimise(self, loss: Callable[[Any], jax.Array], start: Any) -> tuple[Any, jax.Array]:
        steps = self.schedule.lbfgs_steps
        solver = jaxopt.LBFGS(loss, maxiter=steps, tol=0, history_size=MEMORY, implicit_diff=False)
        found, state = solver.run(start)
        return found, jnp.atleast_1d(state.value)


def seconds(
    problem: ado.Problem,
    schedule: ado.Schedule,
    depth: int,
    width: int,
    rounds: int,
    clock: Callable[[], float],
) -> tuple[float, float]:
    """To compile and to run the schedule, from that many of its rounds and as much of L-BFGS."""
    share = rounds / schedule.rounds
    steps = round(share * schedule.lbfgs_steps)
    sample = dataclasses.replace(schedule, rounds=rounds, lbfgs_steps=steps)
    method, key = JaxoptADO(ado.Network(depth, width), sample), jax.random.key(0)
    start = clock()
    program = jit_wide(method.train).lower(problem, key).compile()
    compiled = clock()
    jax.block_until_ready(program(problem, key))
    return compiled - start, (clock() - compiled) / share
