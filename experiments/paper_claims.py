"""Each claim of the paper beside what a law gives. Every finding is computed."""

from collections.abc import Callable, Mapping

import numpy as np

from rhinn_jax import Response, Status, Term
from rhinn_jax.law.notation import TEXT

from .commands import markdown
from .paper_trials import RISE_TIMES, SMALL_AMPLITUDES, Comparison, Data, Findings, Steps

Finding = Callable[[Findings], str]
_MEASURED_BIFURCATION = 96.0  # Pa, of the paper's gel in creep


def _percent(error: float) -> str:
    return f"{error:.1%}" if np.isfinite(error) else "diverges"


def _stopped(response: Response) -> str:
    if response.status == Status.SINGULAR:
        return f"singular at |γ̇| = {abs(response.end.rate):.3g} /s"
    return Status(int(response.status)).name.lower().replace("_", " ")


def _with_steps(finding: Callable[[Steps], str]) -> Finding:
    untested = "not tested: the law has no yield stress, or is not linear in γ̈"
    return lambda found: finding(found.steps) if found.steps else untested


def _bingham(found: Findings) -> str:
    if np.isnan(found.flow.deviation):
        return "no steady flow"
    return "{:.1f} Pa and {:.2f} Pa s, straight within {:.1%}".format(*found.flow)


def _step_strain(rise_time: float) -> Finding:
    def finding(steps: Steps) -> str:
        response = steps.step_strains[rise_time]
        if not response.ok:
            return _stopped(response)
        held = response.stress[response.time > rise_time]
        return f"{held[0]:.1f} Pa, and {held[-1]:.1f} Pa after 100 s"

    return _with_steps(finding)


def _reversal(steps: Steps) -> str:
    if not steps.reversal.ok:
        return _stopped(steps.reversal)
    work = np.trapezoid(steps.reversal.stress, steps.reversal.strain)
    return f"{work:.0f} J/m³ of work goes into a strain of 2 and back at 0.1 /s"


def _small_cycles(found: Findings) -> str:
    loss = found.moduli.loss[:, 0]
    if np.isnan(loss[0]):
        return "no steady cycle"
    text = f"G″ = {loss[0]:.2g} Pa at a strain of {SMALL_AMPLITUDES[0]:g}"
    if loss[0] < 0 and (rise := int(np.argmax(loss > 0))):
        around = slice(rise - 1, rise + 1)
        text += f", negative below {np.interp(0, loss[around], SMALL_AMPLITUDES[around]):.2g}"
    return text


def _startup(steps: Steps) -> str:
    responses = list(steps.startups.values())
    if failed := [x for x in responses if not x.ok]:
        return _stopped(failed[0])
    overshoot = max(x.stress.max() / x.stress[-1] - 1 for x in responses)
    low, high = responses[0].stress[-1], responses[-1].stress[-1]
    return f"{low:.1f} to {high:.1f} Pa at a strain of 3, with {overshoot:.1%} overshoot"


def _bifurcation(steps: Steps) -> str:
    if np.isnan(steps.bifurcation):
        return "no bifurcation found"
    stress, below = list(steps.creep.items())[1]
    fate = f"slows to {abs(below.rate[-1]):.4f} /s" if below.ok else _stopped(below)
    return (
        f"a fast start keeps flowing above {steps.bifurcation:.1f} Pa; at {stress:.0f} Pa, {fate}"
    )


def _against_the_gel(steps: Steps) -> str:
    if np.isnan(steps.bifurcation):
        return "no bifurcation found"
    return f"the law's stress differs by {steps.bifurcation / _MEASURED_BIFURCATION - 1:+.0%}"


def _creep_from_rest(steps: Steps) -> str:
    response = steps.creep_from_rest
    return f"flows at {response.rate[-1]:.3g} /s" if response.ok else _stopped(response)


def _removals(found: Findings) -> str:
    worst_first = sorted(found.without.items(), key=lambda x: -np.nan_to_num(x[1], nan=np.inf))
    return ", ".join(f"{TEXT.term(Term(term), {})} {_percent(x)}" for term, x in worst_first)


def _twin(found: Findings) -> str:
    if not found.twin_gaps:
        return "the law has no γ̈"
    gaps = map(_percent, found.twin_gaps)
    return "with −ω²γ for γ̈, a strain of 10 differs by {} at ω and {} at 0.316 ω".format(*gaps)


def _claims(saramito: Comparison) -> dict[str, Finding]:
    def unseen(found: Findings) -> str:
        return _percent(found.comparison.unseen_error)

    return {
        "Figs. 2, S1: two waveforms predict the others": lambda found: f"error {unseen(found)}",
        "Eq. 7: steady flow is Bingham": _bingham,
        "Stress does not relax after a step strain (0.1 in 1 s)": _step_strain(RISE_TIMES[0]),
        "The same in 0.01 s": _step_strain(RISE_TIMES[1]),
        "Flow reversal respects the second law": _with_steps(_reversal),
        "So should a small oscillation": _small_cycles,
        "Fig. 3: start-up at 0.001 to 0.1 /s": _with_steps(_startup),
        "Fig. 4: creep bifurcates at 126 Pa": _with_steps(_bifurcation),
        "Fig. 4: the gel itself did so at 96 Pa": _with_steps(_against_the_gel),
        "Creep from rest, at 1.2 times the yield stress": _with_steps(_creep_from_rest),
        "Fig. S2: the law beats Saramito's model": lambda found: (
            f"error {unseen(found)} against {_percent(saramito.unseen_error)}"
        ),
        "Fig. S3: removing any term loses accuracy, γ̈ |γ̇| above all": _removals,
        "Two waveforms at one frequency ω fix the law": _twin,
    }


def summary(laws: Mapping[str, Findings], saramito: Comparison, data: Data) -> str:
    """The laws and the table of claims, as Markdown."""
    rows = [[claim, *map(finding, laws.values())] for claim, finding in _claims(saramito).items()]
    lines = [
        f"Trained on 2 {data.source} cycles at {data.omega:.3g} rad/s. Errors are on the other"
        f" {len(data.unseen)} experiments, noise included.",
        "",
        *(f"- {name}: `{found.law}`" for name, found in laws.items()),
        "",
        markdown(["The paper's claim", *laws], rows),
    ]
    return "\n".join(lines)
