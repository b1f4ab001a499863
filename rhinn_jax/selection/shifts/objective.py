"""The residuals of all isotherms together: one `Objective` for each, and the priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data import Experiment, LabTest
from ...data.levels import Level
from ...law import AnyLaw, Law, ShiftedLaw
from ...rheometer.grid import Solution
from ..dataset import Dataset
from ..evidence import Errors
from ..host import on_host, threads
from ..instrument import Artefacts, Readings
from ..objective import Objective, Residuals, score_of
from ..points import LawSpace
from ..policy import Policy
from ..records import Record
from .coordinates import Directions, ShiftedPoint

_FEWEST_ROWS = 24  # of the steady tests of one isotherm, that a fit simulates


class Isotherms(NamedTuple):
    """The measurements, laid out for each level by itself."""

    values: list[float]
    datasets: list[Dataset]
    reference: int  # the place of that level

    @property
    def records(self) -> list[Record]:
        return [record for data in self.datasets for record in data.records]

    @property
    def is_closed_form(self) -> bool:
        return not any(x.runs for data in self.datasets for x in data.measurements)

    def by_level(self, each_record: np.ndarray) -> list[np.ndarray]:
        return np.split(each_record, np.cumsum([len(x.records) for x in self.datasets])[:-1])

    def by_record(self, slots: np.ndarray) -> list[np.ndarray]:
        return np.split(slots, np.cumsum([r.rows.value.size for r in self.records])[:-1])


@dataclass(frozen=True)
class JointSolution:
    """What `least_squares` asks of a `Solution`. The trajectory is that at the reference."""

    parts: list[Residuals]
    trajectory: np.ndarray

    @property
    def solutions(self) -> list[Solution]:
        return [x.solution for x in self.parts]

    @property
    def converged(self) -> np.ndarray:
        return np.array([x.ok for x in self.parts])

    @property
    def work(self) -> float:
        return sum(x.work for x in self.solutions)

    def guess(self, step: np.ndarray | None = None) -> list[np.ndarray]:
        return [x.guess(step) for x in self.solutions]


class JointObjective:
    """What `least_squares` asks of an `Objective`, for a `ShiftedPoint`."""

    def __init__(
        self, space: LawSpace, data: Isotherms, errors: Errors, artefacts: Artefacts
    ) -> None:
        self.space, self.data, self.errors, self.artefacts = space, data, errors, artefacts
        self.records, self.policy = data.records, data.datasets[0].policy
        self.parts = [
            Objective(space, x, errors._replace(noise=noise), _shown_by(x.experiments, artefacts))
            for x, noise in zip(data.datasets, data.by_level(errors.noise), strict=True)
        ]
        self.expected_chi2 = sum(x.expected_chi2 for x in self.parts)

    @classmethod
    def over(
        cls,
        space: LawSpace,
        levels: Sequence[Level],
        reference: float,
        artefacts: Artefacts,
        policy: Policy,
    ) -> "JointObjective":
        """Each level has its own values for the kinds of artefact that a search has found."""
        rows = max(policy.most_rows // len(levels), _FEWEST_ROWS)
        policy, values = replace(policy, most_rows=rows), [x.value for x in levels]
        datasets = [Dataset(_seen(x.tests, space.template), space.template, policy) for x in levels]
        data = Isotherms(values, datasets, values.index(reference))
        return cls(space, data, Errors.first_guess(data.records), artefacts)

    def under(self, errors: Errors) -> "JointObjective":
        return JointObjective(self.space, self.data, errors, self.artefacts)

    def score(self, chi2: float, point: ShiftedPoint) -> float:
        penalty = point.penalty(bool(self.errors.misfit)) + sum(x.penalty for x in self.parts)
        return score_of(chi2, self.expected_chi2, self.errors) + penalty

    def readings(self, _: np.ndarray) -> Readings:
        return Readings(np.zeros(0), None, None)

    def residuals(
        self,
        law: ShiftedLaw,
        directions: Directions,
        guess: Sequence[np.ndarray] | None = None,
        **effort: int,
    ) -> Residuals:
        @on_host
        def at_level(index: int) -> Residuals:
            value, start = self.data.values[index], guess[index] if guess else None
            changes = law.changes_at(value, directions.numbers, directions.dependence)
            return self.parts[index].residuals(law.at(value), changes, start, **effort)

        places = range(len(self.parts))
        if self.data.is_closed_form:
            found = [*map(at_level, places)]
        else:  # threads share the calls of the compiled program
            with threads(len(places)) as pool:
                found = [*pool.map(at_level, places)]
        prior = directions.prior
        return Residuals(
            np.concatenate([*(x.value for x in found), prior[:, 0]]),
            np.concatenate([*(x.jacobian for x in found), prior[:, 1:]]),
            np.concatenate([x.response for x in found]),
            JointSolution(found, found[self.data.reference].solution.trajectory),  # pyright: ignore
            np.concatenate([x.offsets for x in found]),
            prior[:0],
        )


def _seen(tests: Sequence[LabTest], template: AnyLaw) -> list[LabTest]:
    """Without their N1, if the law has none."""
    blind = isinstance(template, Law)
    return [x.replace(n1=None) if blind and "n1" in x.measured else x for x in tests]  # pyright: ignore


def _shown_by(tests: Sequence[LabTest], artefacts: Artefacts) -> Artefacts:
    series = [x for x in tests if isinstance(x, Experiment)]
    return Artefacts(
        tuple(range(len(tests))) if artefacts.loadings else (),
        artefacts.lag and bool(series),
        artefacts.inertia and any(x.control == "strain" and x.period for x in series),
    )
