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
from ..selection import Candidate, Estimate, FitStatus, Selection, Waveform
from ..selection.summary import mean_error

_SLIGHT = 0.01  # of the signal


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
        return mean_error(self.held_out) if self.held_out else None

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
            interval = [f"95%: {x.low:.4g} to {x.high:.4g}"] * bool(0 < x.high - x.low < np.inf)
            lines.append(
                f"  {x.name:{width}}  {value:20} {', '.join(filter(None, [*interval, x.note]))}"
            )
        if chosen.status != FitStatus.CONVERGED and self.method != "paper":
            lines.append(f"The fit did not converge: it ended {chosen.status}.")
        errors = {
            f"the {len(selection.waveforms)} experiments fitted": chosen.error,
            "experiments left out of refits in turn, noise apart": selection.left_out_error,
            f"the {len(self.held_out)} experiments held out of training": self.held_out_error,
        }
        lines += ["", *(f"Error on {what}: {x:.1%}" for what, x in errors.items() if x is not None)]
        fitted = [
            f"  {w.experiment.name!r}: {fitted_values(w, self.law)}"
            for w in selection.waveforms
            if _matters(w)
        ]
        lines += ["The fit also allowed for these, which the errors above do not:", *fitted] * bool(
            fitted
        )
        lines += selection.cautions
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
            "cautions": selection.cautions,
            "rivals": [_described(x) | {"disagreement": apart} for x, apart in selection.rivals],
            "best_by_size": [_described(x) for x in selection.by_size],
            "classical": [_described(x) for x in selection.classical],
            "trained_on": [_fingerprint(w) for w in selection.waveforms],
            "held_out": [_fingerprint(w) for w in self.held_out],
            "notes": self.notes,
            "settings": {"method": self.method, "version": version("rhinn-jax"), **self.settings},
        }
        save_law(self.law, path, **details)


def fitted_values(waveform: Waveform, law: Law) -> str:
    """The offset and the starting values that a fit allowed a record, in words."""
    units = {"stress": "Pa", "rate": "1/s", "strain": "1"} | dict(
        zip(law.states, law.state_units, strict=True)
    )
    observable, parts = waveform.experiment.observable, []
    for name, value in waveform.fitted.items():
        unit = units[observable if name == "offset" else name]
        what = f"{observable} offset" if name == "offset" else f"starting {name}"
        parts.append(f"{what} {value:.3g}" + f" {unit}" * (unit not in ("1", None)))
    return ", ".join(parts)


def _matters(waveform: Waveform) -> bool:
    """Whether a fitted value is worth a line on the console. The report and the file have all."""
    offset = abs(waveform.fitted.get("offset", 0.0))
    return (
        bool({*waveform.fitted} - {"offset"}) or offset > _SLIGHT * np.abs(waveform.measured).max()
    )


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
        "status": candidate.status,
    }


def _estimate(x: Estimate) -> dict[str, Any]:
    noted = {"note": x.note} if x.note else {}
    return {"value": x.value, "interval": [x.low, x.high], "unit": x.unit} | noted


def _fingerprint(waveform: Waveform) -> dict[str, Any]:
    x = waveform.experiment
    digest = hashlib.sha256(np.array([x.time, x.strain, x.stress], "<f8").tobytes()).hexdigest()
    known = {"name": x.name, "start": x.start, "measured": x.observable, "error": waveform.error}
    return known | {"fitted": waveform.fitted, "sha256": digest}
