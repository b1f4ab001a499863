"""Doubts that no fit can settle, because the data never go there."""

from ..data import FlowCurve
from .choice import Choice
from .part_starts import frequency_sweeps


def blind_side(choice: Choice) -> str | None:
    """What goes unseen if the tests are flow curves alone, or frequency sweeps alone."""
    scales, tests = choice.objective.space.scales, choice.objective.data.experiments
    if all(isinstance(x, FlowCurve) for x in tests):
        return (
            "Flow curves show only steady states, so elasticity and thixotropy would go unseen:"
            " the law says nothing of start-up, oscillation or creep."
        )
    if len(frequency_sweeps(tests)) == len(tests):
        return (
            "Frequency sweeps show only the linear response, so thinning or yielding would go"
            f" unseen, as would times outside {1 / scales.fastest:.2g} to"
            f" {1 / scales.slowest:.2g} s."
        )
    return None


def coverage_gaps(choice: Choice) -> list[str]:
    """A sentence on each."""
    if unseen := blind_side(choice):
        return [unseen]
    scales, policy, gaps = choice.objective.space.scales, choice.policy, []
    if scales.strain < policy.strain_reach / 2:
        gaps.append(
            f"The strain never exceeds {scales.strain:.2g}, so yielding or thinning at larger"
            " strains would go unseen."
        )
    if scales.fastest < policy.one_frequency * scales.slowest:
        gaps.append(
            f"All data are at one frequency ({scales.omega:.3g} rad/s), where γ̈ = −ω²γ, so"
            " laws that differ at every other frequency fit alike."
        )
    return gaps
