"""Tests that measured one condition and disagree, found with no law.

No law can pass through both, and one that tried would be bent everywhere else.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..data import Experiment, FlowCurve, LabTest, Moduli
from ..data.groups import SAME_FREQUENCY
from ..data.training import credible_rows
from ..rheometer import harmonics

_STEADY_STRAIN, _LEVEL = 100.0, 0.03  # after which a stress that changes by less has settled
_SAME_RATE = 0.03  # relative difference
_SAME_PHASE = 0.06  # radians; moduli that differ only in size come from another loading
_NEAR_LINEAR = 0.25  # the most by which a modulus is followed towards smaller strains
_SMALL_STRAIN = 1e-9  # stands for the linear limit


class _Curve(NamedTuple):
    """The logarithm of the steady stress against rate, or of G* against frequency or strain."""

    tests: tuple[LabTest, ...]
    against: str  # "rate", "omega" or "strain"
    x: np.ndarray  # increasing
    logs: np.ndarray
    other: np.ndarray  # the other setting of an oscillation

    def at(self, x: float | np.ndarray) -> np.ndarray:
        return np.interp(np.log(x), np.log(self.x), self.logs)

    def spans(self, x: float | np.ndarray) -> np.ndarray:
        return (self.x[0] * (1 - _SAME_RATE) <= x) & (x <= self.x[-1] * (1 + _SAME_RATE))


class _Meeting(NamedTuple):
    """Two curves at the condition where they differ most."""

    first: _Curve
    second: _Curve
    where: str
    logs: tuple[complex, complex]
    slack: float = 0.0  # by which following a curve to that condition may have erred

    @property
    def gap(self) -> float:
        return abs(self.logs[0] - self.logs[1]) - self.slack


class Resolution(NamedTuple):
    consistent: list[LabTest]  # some may be scaled copies
    overruled: list[LabTest]
    notes: list[str]


def resolve(tests: Sequence[LabTest], tolerance: float) -> Resolution:
    """Set aside, one after another, the tests that the most others contradict."""
    curves = list(_curves(tests))
    meetings = [x for pair in combinations(curves, 2) if (x := _meeting(*pair))]
    kept, overruled, notes = dict(zip(tests, tests, strict=True)), [], []
    while clashes := [x for x in meetings if x.gap > np.log1p(tolerance)]:

        def doubt(curve: _Curve, meetings: list[_Meeting] = meetings) -> tuple[int, ...]:
            own = [x.gap > np.log1p(tolerance) for x in meetings if any(y is curve for y in x[:2])]
            # Failing a majority, waveforms outrank a sweep, and the later test the earlier.
            is_sweep = not isinstance(curve.tests[0], Experiment)
            rank = is_sweep * (1 + (curve.against == "strain"))
            return 2 * sum(own) - len(own), rank, -tests.index(curve.tests[0])

        loser = max((curve for x in clashes for curve in (x.first, x.second)), key=doubt)
        clash = max((x for x in clashes if any(y is loser for y in x[:2])), key=lambda x: x.gap)
        if clash.second is loser:
            clash = clash._replace(first=loser, second=clash.first, logs=clash.logs[::-1])
        ratio, test = clash.logs[1] - clash.logs[0], loser.tests[0]
        remedy = f"The law was fitted without {_named(loser)}."
        for x in loser.tests:
            overruled.append(x)
            del kept[x]
        both_sweeps = isinstance(test, Moduli) and isinstance(clash.second.tests[0], Moduli)
        if both_sweeps and loser.against != clash.second.against and abs(ratio.imag) < _SAME_PHASE:
            assert isinstance(test, Moduli)
            gain = np.exp(ratio.real)
            scaled = {signal: gain * x for signal, x in test.measured.items()}
            kept[test] = test.replace(name=f"{test.name} × {gain:.3g}", **scaled)
            remedy = f"The fit scaled {_named(loser)} by {gain:.3g}, as for another loading."
        notes.append(f"{_described(clash)} {remedy}")
        meetings = [x for x in meetings if all(y is not loser for y in x[:2])]
    return Resolution([kept[x] for x in tests if x in kept], overruled, notes)


def _named(curve: _Curve) -> str:
    return repr(curve.tests[0].name) + f" and {len(curve.tests) - 1} more" * (len(curve.tests) > 1)


def _described(clash: _Meeting) -> str:
    first, second = np.exp(clash.logs)
    values = f"a stress of {first.real:.3g} Pa, and {_named(clash.second)} {second.real:.3g} Pa"
    if clash.first.against != "rate":
        pairs = [f"G′ = {x.real:.3g} and G″ = {x.imag:.3g} Pa" for x in (first, second)]
        values = f"{pairs[0]}, and {_named(clash.second)} {pairs[1]}"
    sources = {x.tests[0].source and x.tests[0].source.file for x in (clash.first, clash.second)}
    repeated = clash.first.against == clash.second.against and len(sources) == 1 and all(sources)
    lead = "The sample changed between tests" if repeated else "Tests contradict each other"
    return f"{lead}: {clash.where}, {_named(clash.first)} gives {values}."


def _curves(tests: Sequence[LabTest]) -> Iterator[_Curve]:
    waves: dict[float, list[tuple[Experiment, float, complex]]] = {}
    for x in tests:
        if x.flow != "shear":
            continue
        if isinstance(x, FlowCurve) and "stress" in x.measured:
            rows = credible_rows(x, "stress")
            yield from _curve((x,), "rate", x.swept[rows], np.abs(x.measured["stress"][rows]), 0.0)
        elif isinstance(x, Moduli) and len(x.measured) == 2:
            rows = credible_rows(x, "storage") & credible_rows(x, "loss")
            strain = np.nan_to_num(x.strain, nan=_SMALL_STRAIN)
            against, other = ("strain", x.omega) if x.sweeps_amplitude else ("omega", strain)
            moduli = x.measured["storage"] + 1j * x.measured["loss"]
            yield from _curve((x,), against, x.swept[rows], moduli[rows], other[rows])
        elif isinstance(x, Experiment) and x.shape[0] == "steady rate":
            late = np.abs(x.stress[x.elapsed > x.elapsed[-1] / 2])
            halves = [np.median(half) for half in np.array_split(late, 2) if half.size]
            if np.ptp(x.strain) > _STEADY_STRAIN and np.ptp(halves) < _LEVEL * halves[-1]:
                yield from _curve((x,), "rate", np.array([x.shape[1]]), np.array(halves[-1:]), 0.0)
        elif isinstance(x, Experiment) and x.period and (wave := _last_cycle(x)):
            omega = 2 * np.pi / x.period
            same = (known for known in waves if abs(known / omega - 1) < SAME_FREQUENCY)
            waves.setdefault(next(same, omega), []).append((x, *wave))
    for omega, group in waves.items():
        series, strains, moduli = zip(*group, strict=True)
        yield from _curve(series, "strain", np.array(strains), np.array(moduli), omega)


def _last_cycle(x: Experiment) -> tuple[float, complex] | None:
    """The strain amplitude and G*, if the record is steady or has had three cycles to settle."""
    assert x.period
    if x.start != "cycle":
        if x.elapsed[-1] < 2.9 * x.period:
            return None
        rows = x.elapsed > x.elapsed[-1] - 1.001 * x.period - np.diff(x.time).max()
        if rows.sum() < 16:
            return None
        x = Experiment(x.time[rows], x.strain[rows], x.stress[rows], period=x.period)
    found = harmonics(x, 2 * np.pi / (x.period or 1), highest=1)
    modulus = complex(found.moduli[0])
    return (float(found.strain_amplitude), modulus) if modulus.real > 0 else None


def _curve(
    tests: tuple[LabTest, ...],
    against: str,
    x: np.ndarray,
    y: np.ndarray,
    other: np.ndarray | float,
) -> Iterator[_Curve]:
    order = np.argsort(x, kind="stable")
    if order.size:
        logs = np.log(y.astype(complex))
        yield _Curve(tests, against, x[order], logs[order], np.broadcast_to(other, x.shape)[order])


def _meeting(a: _Curve, b: _Curve) -> _Meeting | None:
    if a.against == b.against:
        return _overlap(*sorted((a, b), key=lambda curve: curve.x.size))
    if {a.against, b.against} == {"omega", "strain"}:
        return _crossing(*sorted((a, b), key=lambda curve: curve.against))
    return None


def _overlap(a: _Curve, b: _Curve) -> _Meeting | None:
    """Two curves of one kind. The slow half of a flow curve is seldom steady, and is skipped."""
    rows = np.flatnonzero(b.spans(a.x))
    if a.against != "rate":
        other = np.exp(np.interp(np.log(a.x), np.log(b.x), np.log(b.other)))
        limit = SAME_FREQUENCY if a.against == "strain" else 0.5
        rows = rows[np.abs(np.log(a.other / other))[rows] < limit]
    if not rows.size:
        return None
    gaps = np.abs(a.logs - b.at(a.x))
    row = rows[np.argsort(gaps[rows])[rows.size // 2]]
    if a.against == "rate" and (rows := rows[rows.size // 2 :]).size > 2:
        runs = np.lib.stride_tricks.sliding_window_view(rows, 3)  # so that no lone point decides
        row = (run := runs[gaps[runs].min(axis=1).argmax()])[gaps[run].argmin()]
    unit = {"rate": "at %.3g /s", "omega": "at %.3g rad/s", "strain": "at a strain of %.3g"}
    return _Meeting(
        a, b, unit[a.against] % a.x[row], (complex(a.logs[row]), complex(b.at(a.x[row])))
    )


def _crossing(frequencies: _Curve, amplitudes: _Curve) -> _Meeting | None:
    """A frequency sweep, and moduli against strain at one of its frequencies."""
    omega = float(np.median(amplitudes.other))
    strain = np.exp(np.interp(np.log(omega), np.log(frequencies.x), np.log(frequencies.other)))
    if not frequencies.spans(omega) or strain > amplitudes.x[-1]:
        return None
    slack, smallest = 0.0, amplitudes.x[0]
    if not amplitudes.spans(strain):  # it would change no faster towards smaller strains
        further = min(2 * smallest, amplitudes.x[-1])
        change = abs(amplitudes.at(further) - amplitudes.logs[0])
        slack = (
            change * (smallest - strain) / (further - smallest) if further > smallest else np.inf
        )
    logs = complex(frequencies.at(omega)), complex(amplitudes.at(strain))
    meeting = _Meeting(frequencies, amplitudes, f"at {omega:.3g} rad/s", logs, slack)
    return meeting if slack < _NEAR_LINEAR else None
