"""`python -m experiments.paper`, whose findings for Table 1 are known from its equation."""

import numpy as np
import pytest

from experiments.overfitting import verdict
from experiments.paper import paper
from experiments.paper_trials import Data
from rhinn_jax import Experiment, InputError
from tests.sweeps import summary_of


def cycle(amplitude, omega):
    time = np.linspace(0, 2 * np.pi / omega, 50)
    strain = amplitude * np.sin(omega * time)
    return Experiment(time, strain, 3 * strain, start="cycle")


def test_a_users_files_are_split_as_the_papers_data_were():
    cycles = [cycle(50, 0.3), cycle(1, 2.0), cycle(9, 2.01), cycle(0.1, 2.0)]
    data = Data.split(cycles)
    assert (data.training, data.unseen) == ([cycles[3], cycles[2]], cycles[:2])
    with pytest.raises(InputError, match="two steady cycles at one frequency"):
        Data.split([cycle(1, 0.3), cycle(1, 1.0), cycle(1, 3.0)])


def test_the_largest_network_is_said_to_be_worse_only_beyond_the_spread_over_seeds():
    errors = {(2, 10): [0.3, 0.1], (6, 40): [0.1, 0.11], (10, 100): [0.2, 0.21]}
    assert "than 6 × 40 of the 2 smaller" in verdict(summary_of(errors).cells("rae_law"))
    errors[10, 100] = [0.1, 0.3]
    assert "than none of" in verdict(summary_of(errors).cells("rae_law"))


@pytest.mark.slow
def test_the_figures_are_drawn_and_the_claims_tested(tmp_path):
    paper(tmp_path, preset="quick")
    assert len(list(tmp_path.glob("fig*.svg"))) == 6
    claims = (tmp_path / "claims.md").read_text(encoding="utf-8")
    for finding in ("124.2 Pa and 4.81 Pa s", "-0.93 Pa", "below 0.0015", "0.0526", "above 124.2"):
        assert finding in claims
    assert "differs by +29%" in claims  # 124.2 Pa against the gel's 96
