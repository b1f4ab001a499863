import runpy
from pathlib import Path

import numpy as np
import pytest

import rhinn_jax as rj

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.slow
def test_the_circuit_is_identified():
    found = runpy.run_path(str(EXAMPLES / "circuit.py"))
    assert len(found["found"]) == 3
    values = [found[name] for name in ("farads", "ohms", "varistor")]
    assert values == pytest.approx([2e-6, 5e3, 4e-6], rel=0.02)


def test_gradients_and_maps_match_maxwells_closed_form():
    found = runpy.run_path(str(EXAMPLES / "gradients.py"))
    deborah = 2.0 * np.array([0.05, 0.5, 5.0])
    peaks = 10 * deborah / np.hypot(1, deborah)
    np.testing.assert_allclose(found["peaks"], peaks, rtol=1e-3)
    assert found["by_term"]["rate"] == pytest.approx(peaks[1] / 100, rel=1e-3)


@pytest.mark.slow
def test_the_tutorials_liquid_is_found_with_no_network():
    found = rj.discover(rj.read(EXAMPLES / "liquid"))
    assert (found.selection.chosen.family, found.determined, found.losses) == (
        "Giesekus",
        True,
        None,
    )
    truth = {"modulus": [120, 35], "relaxation_time": [0.08, 1.5], "mobility": 0.3}
    for name, values in truth.items():
        np.testing.assert_allclose(found.law.parameters[name], values, rtol=0.02)
