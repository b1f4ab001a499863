"""The paper's method in eager PyTorch, with the steps and points of `rhinn_jax.ado`.

    python -m benchmarks.torch_method FILE...

times the paper's schedule on those experiments, from a sample of its steps.
"""

import dataclasses
import itertools
import operator
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

import rhinn_jax as rj
from rhinn_jax import ado
from rhinn_jax.ado.lbfgs import MEMORY
from rhinn_jax.ado.schedule import DEFAULT_TUNING

from .numpy_stridge import stridge

SAMPLE = dataclasses.replace(ado.PAPER, rounds=2, adam_steps=400, lbfgs_steps=100)
_OPERATIONS = {"*": operator.mul, "**": operator.pow, "abs": torch.abs}  # of the paper's library


class Timing(NamedTuple):
    """Seconds for each step of a kind."""

    adam: float
    stridge: float
    lbfgs: float

    def total(self, schedule: ado.Schedule) -> float:
        each_round = schedule.adam_steps * self.adam + self.stridge
        return schedule.rounds * each_round + schedule.lbfgs_steps * self.lbfgs


class Model:
    """A network on one problem's points."""

    def __init__(self, problem: ado.Problem, depth: int, width: int) -> None:
        self.problem = problem
        self.samples, self.points = (
            jax.tree.map(torch.tensor, points)
            for points in (problem.samples.points, problem.law_points)
        )
        self.points.inputs.requires_grad_()
        self.measured = torch.tensor(problem.samples.stress)
        sizes = [self.points.inputs.shape[1], *[width] * depth, 1]
        layers = [torch.nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
        for layer in layers:
            torch.nn.init.xavier_uniform_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
        hidden = [part for layer in layers[:-1] for part in (layer, torch.nn.Tanh())]
        self.network = torch.nn.Sequential(*hidden, layers[-1])

    def regression(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The scaled stress, and the weighted Φ and σ̇."""
        points = self.points
        stress = self.network(points.inputs)[:, 0]
        (slopes,) = torch.autograd.grad(stress.sum(), points.inputs, create_graph=True)
        values: dict[Any, Any] = points._asdict() | {
            "stress": stress * points.stress_scale,
            "stress_rate": (slopes * points.input_rates).sum(1) * points.stress_scale,
        }
        terms = self.problem.candidates.terms
        columns = [term.interpret(lambda x: values.get(x, x), _OPERATIONS) for term in terms]
        ones = torch.ones_like(stress)
        table = torch.stack([x if torch.is_tensor(x) else ones for x in columns], 1)
        return stress, table * points.weight[:, None], values["stress_rate"] * points.weight

    def loss(self, coefficients: torch.Tensor, weight: float) -> torch.Tensor:
        stress, columns, target = self.regression()
        if self.problem.collocation is not None:
            stress = self.network(self.samples.inputs)[:, 0]
        misfit = (self.samples.share * (stress - self.measured) ** 2).sum()
        return misfit + weight * ((target - columns @ coefficients) ** 2).sum()

    def choose(self, thresholds: int) -> torch.Tensor:
        columns, target = (x.detach().double().numpy() for x in self.regression()[1:])
        norms, size = np.linalg.norm(columns, axis=0), np.linalg.norm(target)
        norms[norms == 0] = 1
        scaled = columns / norms, target / size, np.asarray(self.problem.allowed)
        chosen = stridge(*scaled, DEFAULT_TUNING.sparsity, thresholds)
        return torch.tensor(chosen * size / norms, dtype=torch.float32)


def train(
    problem: ado.Problem,
    schedule: ado.Schedule,
    depth: int = 4,
    width: int = 50,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[rj.Law, Timing]:
    """The law that ADO finds, and how long its steps took."""
    torch.manual_seed(0)
    model, seconds = Model(problem, depth, width), dict.fromkeys(Timing._fields, 0.0)
    coefficients, weight = torch.zeros(len(problem.allowed)), DEFAULT_TUNING.residual_weight
    adam = torch.optim.Adam(model.network.parameters(), DEFAULT_TUNING.learning_rate)

    def timed(stage: str, count: int, work: Callable[..., Any], *arguments: Any) -> Any:
        start, result = clock(), work(*arguments)
        seconds[stage] += (clock() - start) / count
        return result

    def descend(coefficients: torch.Tensor, weight: float) -> None:
        for _ in range(schedule.adam_steps):
            adam.zero_grad()
            model.loss(coefficients, weight).backward()
            adam.step()

    for number in range(schedule.rounds):
        steps = schedule.rounds * schedule.adam_steps
        timed("adam", steps, descend, coefficients, weight * (number > 0))
        coefficients = timed("stridge", schedule.rounds, model.choose, schedule.thresholds)

    factors = torch.ones_like(coefficients, requires_grad=True)
    unknowns = [*model.network.parameters(), factors]
    # With no tolerances it makes every evaluation, which is what the JAX version counts as a step.
    lbfgs = torch.optim.LBFGS(
        unknowns, 1, schedule.lbfgs_steps, schedule.lbfgs_steps, 0, 0, MEMORY, "strong_wolfe"
    )

    def closure() -> torch.Tensor:
        lbfgs.zero_grad()
        loss = model.loss(coefficients * factors, weight)
        loss.backward()
        return loss

    timed("lbfgs", 1, lbfgs.step, closure)
    seconds["lbfgs"] /= lbfgs.state[unknowns[0]]["func_evals"]
    law = problem.candidates.with_coefficients((coefficients * factors).detach().numpy())
    return law.pruned(), Timing(**seconds)


def paper_seconds(experiments: Sequence[rj.Experiment]) -> float:
    """Seconds for the paper's schedule, extrapolated from `SAMPLE`. Imports are not counted."""
    return train(ado.prepare(experiments), SAMPLE)[1].total(ado.PAPER)


if __name__ == "__main__":
    print(
        f"{paper_seconds(rj.read(*sys.argv[1:])):.1f} s for the paper's schedule in eager PyTorch"
        f" on {torch.get_num_threads()} threads, from {SAMPLE.rounds} rounds of"
        f" {SAMPLE.adam_steps} Adam steps and {SAMPLE.lbfgs_steps} L-BFGS steps"
    )
