"""Every Python snippet in the manual runs, and every example in a docstring holds."""

import doctest
import importlib
import re
from pathlib import Path

import pandas as pd
import pytest

import rhinn_jax as rj
from rhinn_jax.readers import write_tidy
from tests.materials import cycles, maxwell

ROOT = Path(__file__).parent.parent
PAGES = [
    x
    for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in x.read_text(encoding="utf-8")
]
WITH_EXAMPLES = [
    ".".join(x.relative_to(ROOT).with_suffix("").parts)
    for x in sorted(ROOT.glob("rhinn_jax/**/*.py"))
    if ">>> " in x.read_text(encoding="utf-8")
]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=() if ".law." in x or ".data." in x else pytest.mark.slow)
        for x in WITH_EXAMPLES
    ],
)
def test_the_examples_in_docstrings_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tests = cycles(maxwell(120.0, 2.0))
    for name in ("export.csv", "gel.csv", "sweep.csv", "waveforms.csv", "more_runs/run.csv"):
        write_tidy(name, tests)
    columns = {"time": tests[0].time, "strain": tests[0].strain, "stress": tests[0].stress}
    raw = {
        "Strain (1)": tests[0].strain,
        "Stress (Pa)": tests[0].stress,
        "n": 1,
        "clock": tests[0].time,
    }
    pd.DataFrame(raw).to_csv("raw.txt", index=False)
    text = page.read_text(encoding="utf-8")
    names = columns | {"data_frame": pd.DataFrame(columns), "rj": rj}
    if "rj.report." in text:
        names["found"] = rj.discover(tests)
    snippets = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    for snippet in snippets:
        exec(snippet, names)
    assert len(snippets) == text.count("```python")
