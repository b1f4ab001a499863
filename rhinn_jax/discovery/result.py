"""What `discover` returns, as text and as a model file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from ..ado import Losses
from ..closure import Learned
from ..data import Experiment, LabTest
from ..files import PathLike
from ..law import AnyLaw, Law, ShiftedLaw, save_law, to_model
from ..law.notation import PYTHON
from ..readers.tidy import signals_of
from ..rheometer import Band
from ..rheometer.band_file import band_to_model
from ..selection import (
    Candidate,
    Comparison,
    Estimate,
    FitStatus,
    Selection,
    Superposition,
    compare,
)
from ..selection.summary import mean_error
from .planning import Plan

_SLIGHT = 0.01  # of the signal


@dataclass(frozen=True)
class Discovery:
    """A law, the evidence for it, and what was done with each experiment."""

    selection: Selection
    held_out: tuple[Comparison, ...]  # experiments that took no part in finding the law
    notes: tuple[str, ...]  # sentences on what was used, left out or merged
    losses: Losses | None  # of the network; `None` if there was none, or its training diverged
    method: str
    settings: dict[str, Any]
    overruled: tuple[Comparison, ...] = ()  # tests that others contradict
    contradictions: tuple[str, ...] = ()
    superposition: Superposition | None = None  # if the tests differ in temperature or the like
    closure: Learned | None = None  # if one was trained

    @classmethod
    def of(
        cls,
        found: Selection,
        planned: Plan,
        held_out: Sequence[LabTest],
        method: str,
        settings: dict[str, Any],
        losses: Losses | None = None,
        superposition: Superposition | None = None,
    ) -> "Discovery":
        """With the law tried on the tests that it was not fitted to."""
        law = superposition.law if superposition else found.chosen.law
        tested = compare(law, [*held_out, *planned.held_out])
        failed = (x for x in tested if not x.response.ok)
        notes = [f"Held-out {x.experiment.name!r}: {x.response.failure()}" for x in failed]
        return cls(
            found.doubting(*["Some tests contradict each other."] * bool(planned.contradictions)),
            tested,
            (*planned.notes, *notes),
            losses,
            method,
            settings,
            compare(law, planned.overruled),
            tuple(planned.contradictions),
            superposition,
        )

    @property
    def estimates(self) -> list[Estimate]:
        """The law's numbers, and then what a rheologist quotes of it."""
        chosen, law = self.selection.chosen, self.selection.chosen.law
        found = list(chosen.parameters)
        if isinstance(law, Law) and not chosen.family:
            pairs = zip(law.equations, chosen.coefficients, strict=True)
            found[:0] = [
                x if e == "stress" else x._replace(name=f"{e}: {x.name}") for e, x in pairs
            ]
        names = [x.name for x in found]
        found += [x for x in self.selection.quantities if x.name not in names]
        return found + list(self.superposition.estimates if self.superposition else ())

    @property
    def sources(self) -> list[str]:
        """The names of the files that the tests came from."""
        every = (*self.selection.comparisons, *self.held_out, *self.overruled)
        return list(dict.fromkeys(filter(None, (x.experiment.file for x in every))))

    @property
    def law(self) -> AnyLaw | ShiftedLaw:
        return self.superposition.law if self.superposition else self.selection.chosen.law

    @property
    def band(self) -> Band:
        return self.selection.band

    @property
    def determined(self) -> bool:
        return self.selection.verdict.determined

    @property
    def held_out_error(self) -> float | None:
        return mean_error(self.held_out) if self.held_out else None

    def __str__(self) -> str:
        selection, chosen = self.selection, self.selection.chosen
        law, estimates = chosen.law, self.estimates
        if isinstance(law, Law):
            lines = [str(law), "(stress in Pa, time in s)", ""]
        else:
            lines = [str(law), "", *(f"{part.name}: {part.does}" for part in law.parts), ""]
        if chosen.family:
            lines.append(f"Classical model: {chosen.family}")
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
            f"the {len(selection.comparisons)} experiments fitted": chosen.error,
            "experiments left out of refits in turn, noise apart": selection.left_out_error,
            f"the {len(self.held_out)} experiments held out of training": self.held_out_error,
        }
        lines += ["", *(f"Error on {what}: {x:.1%}" for what, x in errors.items() if x is not None)]
        fitted = [
            f"  {w.experiment.name!r}: {fitted_values(w, law)}"
            for w in selection.comparisons
            if _matters(w)
        ]
        lines += ["The fit also allowed for these, which the errors above do not:", *fitted] * bool(
            fitted
        )
        lines += self.superposition.sentences() if self.superposition else ()
        lines += [str(self.closure)] * bool(self.closure)
        lines += (*selection.instrument.sentences(), *selection.cautions, *self.contradictions)
        lines += [f"Failed physical check: {c.name}" for c in selection.checks if not c.passed]
        return "\n".join([*lines, "", str(selection.verdict)])

    def save(self, path: PathLike) -> None:
        """Write `model.json`: the law, then all that is known about it."""
        selection, covered, verdict = self.selection, self.selection.covered, self.selection.verdict
        details = _described(selection.chosen) | {
            "determined": self.determined,
            "verdict": str(verdict),
            "expected_error": verdict.expected_error,
            "trust": {x.kind: _filled(x._asdict() | {"kind": None}) for x in verdict.trust},
            "unmeasured": [x.kind for x in verdict.trust[-2:] if not x.measured],
            "next_experiments": [_filled(x._asdict()) for x in verdict.next_experiments],
            "instrument": _filled(selection.instrument._asdict()),
            "range": {name: getattr(covered, name) for name in ("strain", "rate", "stress")}
            | {"omega": [covered.slowest, covered.fastest]},
            "quantities": {x.name: _estimate(x) for x in selection.quantities},
            "misfit": selection.misfit,
            "left_out_error": selection.left_out_error,
            "held_out_error": self.held_out_error,
            "checks": dict(selection.checks),
            "cautions": selection.cautions,
            "rivals": [_described(x) | {"disagreement": apart} for x, apart in selection.rivals],
            "band": band_to_model(self.band),
            "best_by_size": [_described(x) for x in selection.by_size],
            "classical": [_described(x) for x in selection.classical],
            "trained_on": [_fingerprint(w) for w in selection.comparisons],
            "held_out": [_fingerprint(w) for w in self.held_out],
            "overruled": [_fingerprint(w) for w in self.overruled],
            "contradictions": self.contradictions,
            "notes": self.notes,
            "settings": {"method": self.method, "version": version("rhinn-jax"), **self.settings},
        }
        if self.closure:
            details["closure"] = _learned(self.closure)
        if self.superposition:  # the law is then in another format than the one at the reference
            details |= to_model(self.law) | {"superposition": _evidence(self.superposition)}
        save_law(self.law, path, **details)


def _evidence(found: Superposition) -> dict[str, Any]:
    return {
        "holds": found.holds,
        "summary": " ".join(found.sentences()),
        **found.chosen._asdict(),
        "single_shift_error": found.shift_error,
        "parameters": {x.name: _estimate(x) for x in found.estimates},
        "levels": [_filled(x._asdict() | {"shifted": None}) for x in found.isotherms],
        "tried": [x._asdict() for x in found.tried],
    }


def _learned(found: Learned) -> dict[str, Any]:
    """The network's weights are left out: the file holds formulas alone."""
    entries = {
        name: {"error": x.error, "misfit": x.misfit}
        | (to_model(x.law) if name != "network" else {})
        for name, x in found.contenders.items()
    }
    return entries | {"conclusion": found.conclusion}


def _filled(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in entries.items() if x is not None}


def fitted_values(comparison: Comparison, law: AnyLaw) -> str:
    """The gain, offset and starting values that a fit allowed a record, in words."""
    units = {"stress": "Pa", "rate": "1/s", "strain": "1"} | dict(
        zip(law.states, law.state_units, strict=True)
    )
    observable, parts = next(iter(comparison.experiment.measured)), []
    for name, value in comparison.fitted.items():
        if name == "gain":
            parts.append(f"gain {value:.3f}")
            continue
        unit = units[observable if name == "offset" else name]
        what = f"{observable} offset" if name == "offset" else f"starting {name}"
        parts.append(f"{what} {value:.3g}" + f" {unit}" * (unit not in ("1", None)))
    return ", ".join(parts)


def _matters(comparison: Comparison) -> bool:
    """Whether a fitted value is worth a line on the console. The report and the file have all."""
    offset = abs(comparison.fitted.get("offset", 0.0))
    return (
        bool({*comparison.fitted} - {"offset"})
        or offset > _SLIGHT * np.abs(comparison.measured).max()
    )


def _intervals(law: Law, coefficients: Sequence[Estimate]) -> dict[str, Any]:
    intervals: dict[str, dict[str, list[float]]] = {name: {} for name in ("stress", *law.states)}
    for (equation, term, _), x in zip(law.entries(), coefficients, strict=True):
        intervals[equation][PYTHON.term(term, law.parameter_values())] = [x.low, x.high]
    stress = intervals.pop("stress")
    return {"intervals": stress} | ({"state_intervals": intervals} if intervals else {})


def _described(candidate: Candidate) -> dict[str, Any]:
    law = candidate.law
    return to_model(law) | {
        **(_intervals(law, candidate.coefficients) if isinstance(law, Law) else {}),
        "family": candidate.family,
        "parameters": {x.name: _estimate(x) for x in candidate.parameters},
        "size": candidate.size,
        "nonlinear_size": candidate.nonlinear_size,
        "error": candidate.error,
        "score": candidate.score,
        "physical": candidate.physical,
        "status": candidate.status,
    }


def _estimate(x: Estimate) -> dict[str, Any]:
    noted = {"note": x.note} if x.note else {}
    return {"value": x.value, "interval": [x.low, x.high], "unit": x.unit} | noted


def _fingerprint(comparison: Comparison) -> dict[str, Any]:
    x = comparison.experiment
    known, columns = {"name": x.name, "file": x.file}, [*signals_of(x).values()]
    if isinstance(x, Experiment):
        known, columns = known | {"start": x.start}, [x.time, x.strain, x.stress]
    return known | {
        "measured": [*x.measured],
        "error": comparison.error,
        "fitted": comparison.fitted,
        "sha256": hashlib.sha256(np.array(columns, "<f8").tobytes()).hexdigest(),
    }
