"""Which signal was imposed. Where the file does not say, it is the one with the simpler shape."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..data import MIN_POINTS, Control, noise_level
from ..data.pieces import jumps
from ..data.shape import CLOSE, LARGEST_STEP
from ..errors import InputError
from .hints import Hints
from .history import adjoins
from .record import Record
from .table import Table

_CONTROLS: dict[str, Control] = {"strain": "strain", "rate": "strain", "stress": "stress"}
_HELD = 0.01  # relative misfit of a hold or a ramp that the instrument imposes
_SHARES = (0.7, 0.95)  # of the rows that must fit: all but a slow rise, and all but a few
_PURE, _NOISY = 0.02, 0.1  # misfit of the sines that it imposes: beyond the noise, and with it
_VISIBLE = 0.002  # distortion that rounding to three digits cannot cause
_EVEN, _FEWEST_SWINGS = 0.015, 6  # of a chirp
_CLEARLY = 3
_FEWEST_WITH_A_SHAPE = 4


def stated_control(table: Table, hints: Hints) -> Control | None:
    """As the user, a column or the text above the table says. A tidy table's default is strain."""
    words = {word.lower() for word in table.words("control")}
    controls: set[Control | None] = {_CONTROLS.get(word) for word in words}
    if not hints.control and (None in controls or len(controls) > 1):
        raise InputError(
            f"its control is {' and '.join(map(repr, sorted(words)[:3]))}. Write either strain or"
            " stress throughout an experiment."
        )
    stated = hints.control or next(iter(controls), None) or table.context.control
    return stated or ("strain" if table.tidy else None)


def guess_controls(records: Sequence[Record]) -> None:
    """Fill in each control that was not stated. The cycles of one sweep all have the same."""
    sweeps: dict[object, list[tuple[Record, int]]] = defaultdict(list)
    for record in (x for x in records if x.control is None):
        record.control, record.guessed = "strain", record.has_both_signals
        if record.guessed and record.time.size >= _FEWEST_WITH_A_SHAPE:
            if _stress_is_programmed(record):
                record.control = "stress"
            else:
                sweep = record.tables[0].context.sweep if record.oscillates else record
                sweeps[sweep].append((record, _vote_of_tones(record)))
    for sweep in sweeps.values():
        if sum(vote for _, vote in sweep) > 0:
            for record, _ in sweep:
                record.control = "stress"
    for place, record in enumerate(records):
        if record.guessed:
            _judge_with_neighbours(
                record, records[max(place - 1, 0)], records[place + 1 : place + 2]
            )


def _judge_with_neighbours(record: Record, before: Record, after: Sequence[Record]) -> None:
    """A load is followed by its recovery, and a step too short to show a shape goes with them."""
    follows = before is not record and adjoins(before, record)
    stress = np.quantile(np.abs(record.stress), _SHARES[0])
    loaded = follows and before.control == "stress" and not before.oscillates
    if loaded and stress < _HELD * abs(before.stress[-1]):
        record.control = "stress"
    if record.time.size < (_FEWEST_WITH_A_SHAPE if stress else MIN_POINTS):
        neighbours = [before] * follows + [x for x in after if adjoins(record, x)]
        record.control = neighbours[0].control if neighbours else record.control


def holds_stress(record: Record) -> bool:
    """Whether the stress is at one value, or at one after another, as in creep and recovery."""
    misfit = _off_holds(record.time, record.stress, CLOSE)
    return bool(np.quantile(misfit, _SHARES[0]) < CLOSE or not np.median(record.stress))


def _stress_is_programmed(record: Record) -> bool:
    """Whether the stress is held or ramped clearly better than the strain or its rate."""
    time, strain, stress = record.time, record.strain, record.stress
    if np.ptp(strain) == 0 or not stress.any():
        return bool(np.ptp(strain))
    held = _off_holds(time, stress, CLOSE)
    own = _least([held, *_off_ramps(time, stress)])
    if own.min() >= _HELD:
        return False
    shapes = [_off_a_line(time, strain)]
    shapes += [_off_holds(time, strain)] if np.abs(strain).max() <= LARGEST_STEP else []
    rate = record.columns.get("rate", record.rate)
    rates = [((time[1:] + time[:-1]) / 2, np.diff(strain) / np.diff(time))]
    for times, values in rates + ([] if rate is None else [(time, rate)]):
        shapes.append(_off_holds(times, values))
        if _least([held])[0] >= _HELD:  # or it is a creep, whose rate may well fall like a ramp
            shapes += _off_ramps(times, values)
    return bool(np.any((own < _HELD) & (_least(shapes) > np.maximum(_CLEARLY * own, _HELD))))


def _least(misfits: list[np.ndarray]) -> np.ndarray:
    """For each share of the rows, the misfit within which the best shape holds them."""
    return np.min([np.quantile(np.nan_to_num(x, posinf=1), _SHARES) for x in misfits], axis=0)


def _off_holds(time: np.ndarray, signal: np.ndarray, least: float = 0) -> np.ndarray:
    """Each row's distance from its hold, over that or over the `least` share of the largest."""
    parts = np.split(signal, jumps(time, signal) + 1)
    levels = np.repeat([np.median(part) for part in parts], [part.size for part in parts])
    scale = np.maximum(np.abs(levels), least * np.abs(levels).max() or least * np.abs(signal).max())
    return np.nan_to_num(np.abs(signal - levels) / scale, posinf=1)


def _off_ramps(time: np.ndarray, signal: np.ndarray) -> list[np.ndarray]:
    """Likewise from a linear ramp, a logarithmic one, and ramps up and down at one slope."""
    ramps = [signal, np.log(np.abs(signal))] if (signal * signal[0] > 0).all() else [signal]
    line, slopes = np.polynomial.Polynomial.fit, np.abs(np.diff(signal) / np.diff(time))
    misfits = [np.abs(x - line(time, x, 1)(time)) / x.std() for x in ramps if np.ptp(x) > 0]
    return misfits + ([np.abs(slopes / slope - 1)] if (slope := np.median(slopes)) else [])


def _off_a_line(time: np.ndarray, strain: np.ndarray) -> np.ndarray:
    """Likewise from a steady rate, beyond noise and rounding, relative to the strain so far."""
    steps = np.abs(np.diff(strain))
    rounding = np.median(steps[steps > 0]) if not steps.all() else 0
    gaps = np.abs(strain - np.interp(time, time[[0, -1]], strain[[0, -1]]))
    excess = np.maximum(gaps - 3 * noise_level(time, strain) - rounding, 0)
    return excess / np.maximum(np.abs(strain - strain[0]), gaps)


def _vote_of_tones(record: Record) -> int:
    """1 if fewer sines make up the stress than the strain, or do so better; -1 for the reverse.

    If a few sines make up neither, the one whose swings keep their height wins.
    """
    if not (record.oscillates or record.stress.min() < 0 < record.stress.max()):
        return 0
    pairs = zip(record.misfits(record.stress), record.misfits(record.strain), strict=True)
    for stress, strain in pairs:
        pure = [total < _NOISY and beyond < _PURE for total, beyond in (stress, strain)]
        if any(pure):
            better = [
                other[1] > max(_CLEARLY * own[1], _VISIBLE)
                for own, other in ((stress, strain), (strain, stress))
            ]
            return int(pure[0] and better[0]) - int(pure[1] and better[1])
    stress, strain = (_unevenness(x) for x in (record.stress, record.strain))
    return int(stress < _EVEN < strain / _CLEARLY) - int(strain < _EVEN < stress / _CLEARLY)


def _unevenness(signal: np.ndarray) -> float:
    """How far its swings are from one height, as a chirp's are not but for a taper. Or NaN."""
    centred = signal - np.median(signal)
    large = centred[np.abs(centred) > 0.2 * np.abs(centred).max()]
    starts = np.flatnonzero(np.diff(np.sign(large), prepend=0))
    if starts.size < _FEWEST_SWINGS:
        return np.nan
    peaks = np.maximum.reduceat(np.abs(large), starts)
    heights = peaks[1:] + peaks[:-1]
    return float(np.median(np.abs(heights / np.median(heights) - 1)))
