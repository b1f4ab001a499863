"""The samples of a time series, before it is settled which experiment they belong to."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ..data import Control, noise_level
from ..data.cycles import tone_misfits
from ..data.pieces import integral
from .table import Table

_MOST_TONES = 4
_MOST_SAMPLES = 4096
_WAVY = 0.6  # of a signal's spread, at most, is left by its strongest sine


@dataclass(eq=False)
class Record:
    """One step, or several that were joined. It may be too short to be an experiment."""

    name: str
    tables: tuple[Table, ...]  # of its steps
    time: np.ndarray
    columns: dict[str, np.ndarray]  # arguments of `Experiment` that have a value on each row
    facts: dict[str, Any]  # its other arguments
    lines: np.ndarray
    control: Control | None  # `None` until it is stated or guessed
    restarts: bool = False  # its clock is known to count from the start of the step
    rate: np.ndarray | None = None  # as recorded beside a strain
    guessed: bool = False

    @cached_property
    def strain(self) -> np.ndarray:
        rate = self.columns.get("rate")
        if rate is None:
            return self.columns["strain"]
        return integral(self.time, rate)

    @property
    def stress(self) -> np.ndarray:
        return self.columns["stress"]

    @property
    def has_both_signals(self) -> bool:
        return "stress" in self.columns and bool({"strain", "rate"} & set(self.columns))

    def misfits(self, signal: np.ndarray, count: int = _MOST_TONES) -> list[tuple[float, float]]:
        """What 1, 2, ... sines leave of the signal's spread: in all, and beyond its noise."""
        kept = slice(None, None, 1 + self.time.size // _MOST_SAMPLES)
        spread, noise = signal[kept].std(), 1.5 * noise_level(self.time, signal)
        left = islice(tone_misfits(self.time[kept], signal[kept]), count) if spread > 0 else ()
        found = [(x / spread, np.sqrt(max(x**2 - noise**2, 0)) / spread) for x in left]
        return found + [(1.0, 1.0)] * (count - len(found))

    @cached_property
    def oscillates(self) -> bool:
        """Whether it is a cycle, or the strain or the stress is mostly one sine."""
        if self.facts.get("start") == "cycle":
            return True
        signals = (self.columns[x] for x in ("strain", "rate", "stress") if x in self.columns)
        return any(self.misfits(signal, 1)[0][0] < _WAVY for signal in signals)
