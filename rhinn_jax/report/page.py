"""The report: one HTML file that needs no network, with its figures saved beside it."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..discovery import Discovery
from ..discovery.result import fitted_values
from ..files import PathLike, write_atomically
from ..law import Assembly
from ..law.assembly_notation import varying
from ..selection import Candidate, Estimate
from . import typesetting
from .canvas import format_of, render
from .discovery_figures import numbered, report_panels

_OWN_FIGURES = re.compile(
    r"((loop|state|master-curve)-\d+|residuals|gain|moduli|flow-curve|shift-factors|sizes|training"
    r"|closure-\w+)\.(svg|pdf|png)"
)


class _Image(NamedTuple):
    name: str
    caption: str
    source: str


def write_report(found: Discovery, folder: PathLike, formats: Sequence[str] = ()) -> Path:
    """Write `report.html` and `figures/*.svg` into the folder, and return the page's path.

    Figures of an earlier report that this one does not have are removed.

    Args:
        formats: "png" or "pdf", to have each figure in those too.
    """
    images: dict[str, list[_Image]] = defaultdict(list)
    files: dict[str, bytes] = {}
    for panel in report_panels(found):
        figure = panel.figure()
        for name in (f"{panel.name}.{kind}" for kind in {"svg", *formats}):
            files[name] = render(figure, format_of(name))
        svg = files[f"{panel.name}.svg"]
        source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
        images[panel.section].append(_Image(panel.name, panel.caption, source))
    page = _template().render(
        found=found,
        tests=numbered(found),
        images=images,
        is_assembly=isinstance(found.selection.chosen.law, Assembly),
        version=version("rhinn-jax"),
    )

    figures, path = Path(folder, "figures"), Path(folder, "report.html")
    for name, content in files.items():
        write_atomically(figures / name, content)
    write_atomically(path, page.encode(errors="backslashreplace"))
    for old in figures.iterdir():
        if old.name not in files and _OWN_FIGURES.fullmatch(old.name):
            old.unlink()
    return path


def _percent(share: float) -> str:
    return "failed" if math.isnan(share) else f"{share:.2%}" if share < 0.09995 else f"{share:.1%}"


def _modes(chosen: Candidate) -> dict[str, list[Estimate]]:
    """The columns of an assembly's table of modes."""
    law, by_name = chosen.law, {x.name: x for x in chosen.parameters}
    names = varying(law) if isinstance(law, Assembly) else []
    return {
        name: [
            x for key, x in by_name.items() if key.rpartition("_")[0] == name and key[-1].isdigit()
        ]
        for name in names
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rhinn_jax.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "equations": typesetting.equations,
        "number": typesetting.number,
        "percent": _percent,
        "fitted_values": fitted_values,
        "glossary": typesetting.glossary,
        "modes": _modes,
        "symbol": typesetting.symbol,
        "term": typesetting.term,
        "unit": typesetting.unit,
    }
    return environment.get_template("report.html")
