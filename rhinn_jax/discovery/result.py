"""What `discover` returns, as text and as a model file."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from ..ado import Losses
from ..files import PathLike
from ..law import Law, save_law, to_model
from ..law.notation import PYTHON
from ..selection import Candidate, Estimate, Selection, Waveform


@dataclass(frozen=True)
class Discovery:
    """A law, the evidence for it, and what was done with each experiment."""

    selection: Selection
    held_out: tuple[Waveform, ...]  # experiments that took no part in finding the law
    notes: tuple[str, ...]  # sentences on what was used, left out or merged
    losses: Losses | None  # of the network; `None` if its training diverged
    method: str
    settings: dict[str, Any]

    @property
    def law(self) -> Law:
        return self.selection.chosen.law

    @property
    def determined(self) -> bool:
        return self.selection.verdict.determined

    @property
    def held_out_error(self) -> float | None:
        return float(np.mean([w.error for w in self.held_out])) if self.held_out else None

    def __str__(self) -> str:
        selection, chosen = self.selection, self.selection.chosen
        lines = [str(self.law), "(stress in Pa, time in s)", ""]
        if chosen.family:
            lines.append(f"Classical model: {chosen.family}")
        estimates = list(chosen.parameters)
        if not chosen.family:
            pairs = zip(self.law.equations, chosen.coefficients, strict=True)
            estimates[:0] = [
                x if e == "stress" else x._replace(name=f"{e}: {x.name}") for e, x in pairs
            ]
        width = max(len(x.name) for x in estimates)
        for x in estimates:
            value = f"{x.value:.4g} {'' if x.unit == '1' else x.unit}"
            lines.append(f"  {x.name:{width}}  {value:20} 95%: {x.low:.4g} to {x.high:.4g}")
        errors = {
            f"the {len(selection.waveforms)} experiments fitted": chosen.error,
            "experiments left out in turn, noise apart": selection.left_out_error,
            f"the {len(self.held_out)} experiments held out of training": self.held_out_error,
        }
        lines += ["", *(f"Error on {what}: {x:.1%}" for what, x in errors.items() if x is not None)]
        lines += [f"Failed physical check: {c.name}" for c in selection.checks if not c.passed]
        return "\n".join([*lines, "", str(selection.verdict)])

    def save(self, path: PathLike) -> None:
        """Write `model.json`: the law, then all that is known about it."""
        selection, covered = self.selection, self.selection.covered
        details = _described(selection.chosen) | {
            "determined": self.determined,
            "verdict": str(selection.verdict),
            "next_experiments": [x._asdict() for x in selection.verdict.next_experiments],
            "range": {name: getattr(covered, name) for name in ("strain", "rate", "stress")}
            | {"omega": [covered.slowest, covered.fastest]},
            "misfit": selection.misfit,
            "left_out_error": selection.left_out_error,
            "held_out_error": self.held_out_error,
            "checks": dict(selection.checks),
            "rivals": [_described(x) | {"disagreement": apart} for x, apart in selection.rivals],
            "best_by_size": [_described(x) for x in selection.by_size],
            "classical": [_described(x) for x in selection.classical],
            "trained_on": [_fingerprint(w) for w in selection.waveforms],
            "held_out": [_fingerprint(w) for w in self.held_out],
            "notes": self.notes,
            "settings": {"method": self.method, "version": version("rhinn-jax"), **self.settings},
        }
        save_law(self.law, path, **details)


def _described(candidate: Candidate) -> dict[str, Any]:
    law = candidate.law
    intervals: dict[str, dict[str, list[float]]] = {name: {} for name in ("stress", *law.states)}
    for (equation, term, _), x in zip(law.entries(), candidate.coefficients, strict=True):
        intervals[equation][PYTHON.term(term, law.parameter_values())] = [x.low, x.high]
    return to_model(law) | {
        "intervals": intervals.pop("stress"),
        **({"state_intervals": intervals} if intervals else {}),
        "family": candidate.family,
        "parameters": {x.name: _estimate(x) for x in candidate.parameters},
        "size": candidate.size,
        "error": candidate.error,
        "score": candidate.score,
        "physical": candidate.physical,
    }


def _estimate(x: Estimate) -> dict[str, Any]:
    return {"value": x.value, "interval": [x.low, x.high], "unit": x.unit}


def _fingerprint(waveform: Waveform) -> dict[str, Any]:
    x = waveform.experiment
    digest = hashlib.sha256(np.array([x.time, x.strain, x.stress], "<f8").tobytes()).hexdigest()
    return {"name": x.name, "start": x.start, "error": waveform.error, "sha256": digest}
