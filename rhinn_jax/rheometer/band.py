"""The 90% band on a prediction.

Three things make it. The doubt in the law's numbers is carried to the prediction by its exact
sensitivities, which gives a standard deviation s. The misfit m is what the law gets wrong, relative
to the signal, in tests of that kind. Rivals are other laws that fit the data too. With d for their
differences from the prediction y, the band runs

    from  y + min(0, d) − 1.645 √(s² + m² y²)  to  y + max(0, d) + 1.645 √(s² + m² y²)

In a time series, y² there is averaged with its own mean, since a misfit does not vanish with y.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ..data import Experiment, FlowCurve, LabTest, Moduli, Signal, SteadyTest
from ..law import AnyLaw, Assembly
from ..law.templates import carried, on_template
from .grid import Grid, solver_for
from .grid.solution import sensitivity_at_samples
from .measurement import Measurement, measurements
from .protocol import Protocol, Sine
from .response import Response

Kind = Literal["oscillation", "steady", "transient", "creep", "n1", "extension"]
Bounds = dict[Signal, tuple[np.ndarray, np.ndarray]]  # the low and high end, on each row

_Z90 = 1.645
_TESTS, _ROWS = 64, 128  # time series, and rows of a steady test, on one grid
_NUDGE = 1e-7


class Spread(NamedTuple):
    """One signal of one test, and how it could differ. A failure is NaN."""

    value: np.ndarray  # row
    deviation: np.ndarray  # row; the standard deviation that the law's numbers leave
    rivals: np.ndarray  # row × rival; each less the value


@dataclass(frozen=True, eq=False)
class Band:
    """What is known of a law's errors. `Discovery.band` and `load_band` give one.

    Attributes:
        axes: The law's `numbers` × axis. Its numbers vary independently along each, by that much.
        misfit: For each kind of test, the relative error that the fit leaves.
    """

    law: AnyLaw
    axes: np.ndarray
    rivals: tuple[AnyLaw, ...]
    misfit: Mapping[Kind, float]

    @staticmethod
    def on_one_template(
        law: AnyLaw, axes: np.ndarray, rivals: Sequence[AnyLaw], misfit: Mapping[Kind, float]
    ) -> "Band":
        """The band of laws that differ in their terms or parts, to be run by one program."""
        own, *others = (on_template(x, [law, *rivals]) for x in (law, *rivals))
        return Band(own, carried(axes, law, own), tuple(others), misfit)

    def around(
        self, tests: Sequence[LabTest], predictions: Sequence[Any], steady: bool | None = None
    ) -> list[Bounds]:
        """For each test, the band on each signal that `predict` gave for it. Not under `jit`."""
        series = [x for x in tests if isinstance(x, Experiment)]
        batches = (series[first : first + _TESTS] for first in range(0, len(series), _TESTS))
        found = (spread for batch in batches for spread in self._measured(batch, steady))
        spreads = (self._of_rows(x) if isinstance(x, SteadyTest) else next(found) for x in tests)
        return list(map(self._bounds, tests, spreads, predictions))

    def around_responses(
        self, protocols: Sequence[Protocol], responses: Sequence[Response]
    ) -> list[Bounds]:
        """`around`, for what `solve` gave."""
        batches = (protocols[first : first + _TESTS] for first in range(0, len(protocols), _TESTS))
        spreads = (spread for batch in batches for spread in self.spreads(batch))
        return list(map(self._bounds, protocols, spreads, responses))

    def spreads(
        self, protocols: Sequence[Protocol], resolution: float = 1
    ) -> list[dict[Signal, Spread]]:
        """For each protocol, the spread of each signal that it does not impose."""
        tables = self._tables(protocols, resolution)
        return [{name: self._spread(x) for name, x in table.items()} for table in tables]

    def _tables(
        self, protocols: Sequence[Protocol], resolution: float = 1
    ) -> list[dict[Signal, np.ndarray]]:
        """Sample × column: the law's value, its change along each axis, and each rival's value."""
        if not protocols:
            return []
        grid = Grid.of(protocols, self.law, resolution=resolution)
        solver = solver_for(self.law, grid)
        solution = solver.solve(self.law, self.axes) if self.axes.size else None
        own = solver.responses(self.law, solution) if solution else solver.run(self.law)
        in_shear = all(x.flow == "shear" for x in protocols)
        others = [
            solver_for(x, grid).run(x) if in_shear or isinstance(x, Assembly) else own
            for x in self.rivals
        ]

        def table(index: int, signal: Signal) -> np.ndarray:
            value, *rivals = (getattr(x[index], signal) for x in (own, *others))
            slopes = [sensitivity_at_samples(grid, solution, index, signal)] if solution else []
            return np.column_stack([value, *slopes, *(value if x is None else x for x in rivals)])

        return [
            {signal: table(index, signal) for signal in _outputs(protocol, own[index])}
            for index, protocol in enumerate(protocols)
        ]

    def _spread(self, table: np.ndarray) -> Spread:
        value, slopes, rivals = np.split(table, [1, 1 + self.axes.shape[-1]], axis=1)
        return Spread(value[:, 0], np.linalg.norm(slopes, axis=1), rivals - value)

    def _measured(
        self, tests: Sequence[LabTest], steady: bool | None = None
    ) -> Iterator[dict[Signal, Spread]]:
        closed_form = all(isinstance(x, Assembly) for x in (self.law, *self.rivals))
        every = measurements(tests, steady, closed_form)
        tables = iter(self._tables([run for x in every for run in x.runs]))
        for x in every:
            runs = [next(tables) for _ in x.runs]
            signals = ("storage", "loss") if isinstance(x.experiment, Moduli) else (*runs, {})[0]
            yield {name: self._spread(self._shown(x, runs, name)) for name in signals}

    def _shown(
        self, measurement: Measurement, runs: list[dict[Signal, np.ndarray]], signal: Signal
    ) -> np.ndarray:
        """Row × column, as the instrument would show that signal."""
        x, source = measurement.experiment, "stress" if signal in ("storage", "loss") else signal
        weights, rings = measurement.rings.weights_of(source), measurement.by_ring(runs)
        total = np.tensordot(weights, [[run[source] for run in ring] for ring in rings], 1)
        if not isinstance(x, SteadyTest):
            return total[0]
        table = np.zeros((x.swept.size, 1 + self.axes.shape[-1] + len(self.rivals)))
        if isinstance(x, Moduli) and len(measurement.protocols) < x.swept.size:
            linear = self._linear_moduli(x.omega)
            table[:] = np.real(linear) if signal == "storage" else np.imag(linear)
        if runs:
            table[measurement.rows] = np.einsum("rs,rsc->rc", measurement.weights(signal), total)
        return table

    def _linear_moduli(self, omega: np.ndarray) -> np.ndarray:
        law: Any = self.law
        own = law.nudged(_NUDGE * self.axes).linear_moduli(omega[:, None])
        rivals = (x.linear_moduli(omega) for x in self.rivals if isinstance(x, Assembly))
        return np.column_stack([own[:, 0], (own[:, 1:] - own[:, :1]) / _NUDGE, *rivals])

    def _of_rows(self, test: SteadyTest) -> dict[Signal, Spread]:
        parts = (test.replace(np.s_[i : i + _ROWS]) for i in range(0, test.swept.size, _ROWS))
        found = [next(self._measured([part])) for part in parts]
        return {
            name: Spread(*map(np.concatenate, zip(*(x[name] for x in found), strict=True)))
            for name in found[0]
        }

    def _bounds(
        self, test: LabTest | Protocol, spreads: Mapping[Signal, Spread], prediction: Any
    ) -> Bounds:
        bounds: Bounds = {}
        for signal, (own, deviation, rivals) in spreads.items():
            value = np.asarray(getattr(prediction, signal))
            square = value**2
            if isinstance(prediction, Response):
                square = (square + np.nan_to_num(square).mean()) / 2
            misfit = max(self.misfit[kind_of(test)], self.misfit["n1"] * (signal == "n1"))
            # Where the grid could not follow the law, nothing is known of its error.
            variance = np.where(np.isnan(own + deviation), square, deviation**2)
            half = _Z90 * np.sqrt(variance + misfit**2 * square)
            furthest = partial(np.fmax.reduce, axis=1, initial=0)
            bounds[signal] = value - furthest(-rivals) - half, value + furthest(rivals) + half
        return bounds


def _outputs(protocol: Protocol, response: Response) -> list[Signal]:
    signals: list[Signal] = ["stress"] if protocol.control == "strain" else ["strain", "rate"]
    return signals if response.n1 is None else [*signals, "n1"]


def kind_of(test: LabTest | Protocol) -> Kind:
    """Which of a band's misfits holds for it."""
    if test.flow != "shear":
        return "extension"
    if not isinstance(test, Experiment | Protocol):
        return "steady" if isinstance(test, FlowCurve) else "oscillation"
    last = test.stages[-1] if isinstance(test, Protocol) else None
    if test.period is not None or (last and isinstance(last.signal, Sine)):
        return "oscillation"
    if last and last.settles:
        return "steady"
    return "creep" if test.control == "stress" else "transient"
