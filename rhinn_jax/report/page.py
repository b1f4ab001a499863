"""The report: one HTML file that needs no network, with its figures saved beside it."""

import base64
import math
import re
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..discovery import Discovery
from ..discovery.result import fitted_values
from ..files import PathLike, write_atomically
from . import typesetting
from .canvas import render
from .discovery_figures import numbered, report_panels

_OWN_FIGURES = re.compile(
    r"(loop-\d+|state-\d+|residuals|gain|moduli|flow-curve|sizes|training)\.svg"
)


class _Image(NamedTuple):
    name: str
    caption: str
    source: str


def write_report(found: Discovery, folder: PathLike) -> Path:
    """Write `report.html` and `figures/*.svg` into the folder, and return the page's path.

    Figures of an earlier report that this one does not have are removed.
    """
    images: dict[str, list[_Image]] = defaultdict(list)
    files: dict[str, bytes] = {}
    for panel in report_panels(found):
        files[f"{panel.name}.svg"] = svg = render(panel.figure())
        source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
        images[panel.section].append(_Image(panel.name, panel.caption, source))
    page = _template().render(
        found=found, waveforms=numbered(found), images=images, version=version("rhinn-jax")
    )

    figures, path = Path(folder, "figures"), Path(folder, "report.html")
    for name, svg in files.items():
        write_atomically(figures / name, svg)
    write_atomically(path, page.encode(errors="backslashreplace"))
    for old in figures.iterdir():
        if old.name not in files and _OWN_FIGURES.fullmatch(old.name):
            old.unlink()
    return path


def _percent(share: float) -> str:
    return "failed" if math.isnan(share) else f"{share:.2%}" if share < 0.09995 else f"{share:.1%}"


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
        "term": typesetting.term,
        "unit": typesetting.unit,
    }
    return environment.get_template("report.html")
