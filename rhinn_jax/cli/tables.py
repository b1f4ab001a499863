"""Simulated responses as tidy tables, and the option that draws them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..rheometer import Response

Figure = Annotated[Path | None, typer.Option(help="Write a .svg, .pdf or .png.")]


def require_figure_format(figure: Path | None) -> None:
    """Refuse a wrong name before any work is done."""
    if figure:
        from ..report.canvas import format_of

        format_of(figure)


def heading(signal: str) -> str:
    """The tidy table's, but that a rate states its unit."""
    from ..readers.tidy import HEADINGS

    return "rate_per_s" if signal == "rate" else HEADINGS[signal]


def tidy_columns(name: str, control: str, response: "Response", flow: str) -> dict[str, Any]:
    """A response under the headings that `rhinn read` and `rhinn discover` take."""
    signals = ["time", "strain", "stress", "rate", *["n1"] * (response.n1 is not None)]
    return {
        "experiment": name,
        **{heading(signal): getattr(response, signal) for signal in signals},
        "control": control,
        **({} if flow == "shear" else {"flow": flow}),
        **{f"state_{state}": values for state, values in response.states.items()},
    }


def band_columns(
    bounds: Mapping[Any, Any], named: Callable[[str], str] = heading
) -> dict[str, Any]:
    return {
        f"{named(signal)}_{end}": values
        for signal, ends in bounds.items()
        for end, values in zip(("low", "high"), ends, strict=True)
    }


def extremes(responses: Sequence[Any]) -> dict[str, list[float]]:
    """The largest strain, rate and stress in each response or steady test that has them."""
    import numpy as np

    return {
        signal: [
            float(np.fmax.reduce(np.abs(values), axis=None))
            for response in responses
            if (values := getattr(response, signal, None)) is not None
        ]
        for signal in ("strain", "rate", "stress")
    }
