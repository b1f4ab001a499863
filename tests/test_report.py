"""The report holds what was found, works offline, and keeps a user's text as text."""

import base64
import dataclasses
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from rhinn_jax import Discovery, Experiment, Law, report, selection
from rhinn_jax.ado import Losses
from rhinn_jax.report import canvas, typesetting
from rhinn_jax.report.discovery_figures import report_panels

NAMES = ["<script>alert(1)</script>", "$x_{$", "=1+1", "$\\frac$ \x00 凝胶"]
MODES = ((60.0, 2.0), (40.0, 0.1))  # modulus and relaxation rate
LAW = Law(
    {"rate": 100.0, "stress": -2.0, "mode": 1.9},
    states={"mode": {"terms": {"rate": 40.0, "mode": -0.1}, "unit": "Pa"}},
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def cycle(name, omega):
    time = np.linspace(0, 2 * np.pi / omega, 64, endpoint=False)
    wave = 0.1 * np.exp(1j * omega * time)
    modulus = sum(g / (1 + rate / (1j * omega)) for g, rate in MODES)
    noise = np.random.default_rng(0).normal(0, 0.02, time.size)
    return Experiment(time, wave.imag, (modulus * wave).imag + noise, name=name, start="cycle")


@pytest.fixture(scope="module")
def plain():
    """What the paper's method leaves: one law, compared with no other."""
    experiments = [cycle(name, omega) for name, omega in zip(NAMES, (0.1, 0.5, 2, 8), strict=True)]
    return Discovery(selection.assess(LAW, experiments), (), (), None, "paper", {})


@pytest.fixture(scope="module")
def full(plain):
    chosen = plain.selection.chosen
    worse = dataclasses.replace(chosen, family="Worse & co", error=0.25, size=2)
    evidence = dataclasses.replace(
        plain.selection,
        comparisons=plain.selection.waveforms[:3],
        by_size=(worse, chosen),
        classical=(worse,),
        rivals=(selection.Rival(worse, 0.5),),
        checks=(selection.Check("No cycle yields net work", False),),
        without_states=dataclasses.replace(plain.selection, chosen=worse),
    )
    losses = Losses(*np.geomspace(1, 1e-4, 15_000).reshape(3, -1))
    held_out, notes = plain.selection.waveforms[3:], (f"Left out {NAMES[0]}.",)
    return Discovery(evidence, held_out, notes, losses, "auto", {})


def test_the_page_is_one_file_with_every_figure_and_a_verdict(full, tmp_path):
    page = Page(report.write_report(full, tmp_path))
    assert all(link.startswith("data:") for link in page.links)
    saved = {path.stem: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    others = {"residuals", "state-1", "gain", "moduli", "flow-curve", "sizes", "training"}
    assert set(saved) == {f"loop-0{n}" for n in range(1, 5)} | others
    inline = {base64.b64decode(link.split(",")[1]) for link in page.links if "svg" in link}
    assert inline == set(saved.values())
    for phrase in ("do not determine", "fails 1 of", "from 25.0% to", "Worse & co", "held out"):
        assert phrase in page.text
    assert all(equation in page.text for equation in LAW.latex())


def test_names_stay_text_in_the_page_and_the_figures(full, tmp_path):
    page = Page(report.write_report(full, tmp_path))
    assert "script" not in page.tags
    for number, name in enumerate(NAMES, start=1):
        assert name in page.text
        figure = ElementTree.parse(tmp_path / "figures" / f"loop-0{number}.svg").getroot()
        assert f"{number}. {name.replace(chr(0), ' ')}" in figure.itertext()
    report.save_figure(report.overview_figure(full), tmp_path / "overview.png")
    assert (tmp_path / "overview.png").read_bytes().startswith(b"\x89PNG")


def test_a_second_report_removes_only_its_own_stale_figures(plain, tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ("loop-09.svg", "training.svg", "mine.svg"):
        (tmp_path / "figures" / name).touch()
    assert "compares the law with no other" in Page(report.write_report(plain, tmp_path)).text
    left = {path.name for path in (tmp_path / "figures").iterdir()}
    assert "mine.svg" in left and not left & {"loop-09.svg", "training.svg"}


def test_of_many_experiments_the_worst_is_always_drawn(plain):
    waveforms = [plain.selection.waveforms[0]] * 1000
    waveforms[41] = waveforms[41]._replace(error=0.9)
    many = dataclasses.replace(plain.selection, comparisons=tuple(waveforms))
    names = [panel.name for panel in report_panels(dataclasses.replace(plain, selection=many))]
    assert "loop-42" in names and 198 < sum(name.startswith("loop") for name in names) <= 200


def test_a_long_record_is_thinned_but_keeps_its_spikes():
    values = np.sin(np.arange(100_003) / 1e4)
    values[[777, -1]] = 9, -9
    _, (axes,) = canvas.panels()
    canvas.line(axes, np.arange(values.size), values)
    drawn = np.asarray(axes.lines[0].get_ydata())
    assert drawn.size <= 2000 and (drawn.min(), drawn.max()) == (-9, 9)


@pytest.mark.parametrize("stress", [[np.nan, np.nan], [0.0, 0.0], [5.0, 5.0], [np.nan, 5.0]])
def test_logarithmic_axes_take_curves_that_are_empty_or_flat(stress):
    figure = report.flow_curve_figure([1.0, 2.0], stress)
    assert b"Steady stress" in canvas.render(figure)
    assert (figure.axes[0].get_yscale() == "log") == (5.0 in stress)


def test_numbers_and_units_are_typeset():
    assert typesetting.number(-1.23456e-7) == "−1.235×10<sup>−7</sup>"
    assert typesetting.unit("Pa s^0.5") == "Pa s<sup>0.5</sup>"
