from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.selection import assess, compare, fit, select
from rhinn_jax.selection.subsets import best_subsets
from tests.materials import DESIGN, coefficients, cycles, integrated, kdr, linear, maxwell

PAIR = [(0.01, 1.0), (8.0, 1.0)]


def values(candidate):
    return {x.name: x.value for x in candidate.parameters}


@pytest.mark.slow
def test_kdr_is_found_named_and_determined():
    found = select(cycles(kdr()))
    assert found.chosen.family == "Kamani-Donley-Rogers"
    truth = {"modulus": 400, "yield_stress": 100, "consistency": 30, "n": 0.5}
    assert values(found.chosen) == pytest.approx(truth | {"solvent_viscosity": 20}, rel=0.05)
    assert found.verdict.determined
    assert all(check.passed for check in found.checks)
    assert found.classical[0].family == found.chosen.family
    assert found.by_size[0].size == 1 and found.by_size[0].error > 10 * found.chosen.error
    # KDR flows as Herschel-Bulkley.
    curves = found.curves
    assert_allclose(curves.flow_stress, 100 + 30 * curves.rates**0.5, rtol=0.02)


@pytest.mark.parametrize("noise", [0.0, 0.02])
@pytest.mark.parametrize(
    ("response", "family", "parameters"),
    [
        (linear(lambda w: 3j * w), "Newtonian liquid", {"viscosity": 3.0}),
        (linear(lambda w: 2e6), "Hookean solid", {"modulus": 2e6}),
    ],
)
def test_the_simplest_materials_come_out_as_what_they_are(response, family, parameters, noise):
    chosen = select(cycles(response, noise)).chosen
    assert chosen.family == family
    assert values(chosen) == pytest.approx(parameters, rel=0.005)


@pytest.mark.slow
def test_a_law_that_is_no_classical_model_is_found_term_by_term():
    response = integrated(lambda y, rate, _: 50 * rate - 0.5 * y - 0.2 * y * rate**2)
    chosen = select(cycles(response)).chosen
    truth = {"rate": 50, "stress": -0.5, "stress*rate**2": -0.2}
    assert coefficients(chosen.law) == pytest.approx(truth, rel=0.02)


@pytest.mark.slow
def test_other_units_give_the_same_law_rescaled():
    experiments = cycles(kdr(), seed=1)
    scaled = [rj.Experiment(1e-3 * x.time, x.strain, 1e6 * x.stress) for x in experiments]
    before, after = values(select(experiments).chosen), values(select(scaled).chosen)
    factors = {"modulus": 1e6, "yield_stress": 1e6, "n": 1, "solvent_viscosity": 1e3}
    factors["consistency"] = 1e6 * 1e-3 ** before["n"]
    assert after == pytest.approx({name: x * factors[name] for name, x in before.items()}, rel=1e-4)


@pytest.mark.slow
def test_an_offset_on_stress_and_a_drift_in_strain_change_nothing():
    spoiled = [
        rj.Experiment(
            x.time,
            x.strain + 0.02 * x.strain.max() * x.time / x.time[-1],
            x.stress + 0.3 * x.stress.max(),
        )
        for x in cycles(maxwell(120.0, 2.0))
    ]
    chosen = select(spoiled).chosen
    assert values(chosen) == pytest.approx({"modulus": 120, "relaxation_time": 2}, rel=0.01)


@pytest.mark.slow
def test_intervals_hold_the_truth_as_often_as_they_claim():
    inside = []
    for seed in range(60):
        found = fit(rj.families.MAXWELL, cycles(maxwell(120.0, 2.0), 0.05, seed, points=32))
        inside += [x.low < c < x.high for x, c in zip(found.coefficients, (120, -0.5), strict=True)]
    assert 0.88 < np.mean(inside) < 1


def test_one_frequency_is_undetermined_and_asks_for_another():
    verdict = select(cycles(maxwell(120.0, 2.0), design=[(a, 1.0) for a, _ in DESIGN])).verdict
    assert not verdict.determined and "one frequency" in str(verdict)
    assert any(abs(np.log(test.omega or 1)) > 1 for test in verdict.next_experiments)


@pytest.mark.slow
def test_amplitudes_far_below_yield_are_undetermined_and_ask_for_a_larger_one():
    verdict = select(cycles(kdr(), design=[(a / 4000, omega) for a, omega in DESIGN])).verdict
    assert not verdict.determined
    assert verdict.next_experiments[0].amplitude > 0.25  # the yield strain


@pytest.mark.parametrize(
    "response",
    [
        lambda a, omega, time: np.random.default_rng(1).standard_normal(time.size),
        lambda a, omega, time: np.sin(4 * omega * time + a),
        lambda a, omega, time: np.full(time.size, 5.0),
        pytest.param(
            lambda a, omega, time: -maxwell(120.0, 2.0)(a, omega, time), marks=pytest.mark.slow
        ),
    ],
    ids=["noise", "another frequency", "constant", "yields work"],
)
def test_stress_that_does_not_follow_the_strain_gives_no_law(response):
    with pytest.raises(rj.NoLawFound, match="does not follow"):
        select(cycles(response, noise=0))


@pytest.mark.slow
def test_an_active_material_gets_the_nearest_passive_law():
    # G″ is negative at the higher frequency, which only a negative viscosity can give.
    found = select(cycles(linear(lambda w: 100 - 2j * w)), states=0)
    assert all(check.passed for check in found.checks)
    assert coefficients(found.chosen.law).get("accel", 0) >= 0


@pytest.mark.parametrize(
    ("terms", "failure"),
    [
        ({"accel": -5.0}, "net work"),
        ({"stress_rate*abs(rate)": 0.115}, "factor"),
        ({"stress_rate*strain": 0.1245}, "factor"),
        ({"stress": 0.01}, "grow at rest"),
        ({"strain": -9.0}, "storage modulus"),
        ({}, None),
    ],
)
def test_each_physical_check_catches_its_fault(terms, failure):
    sound = {"rate": 120.0, "stress": -0.5, "accel": 1.0, "strain": 1.0}
    law = rj.Law(sound | {"stress_rate*abs(rate)": -0.01} | terms)
    failed = [c.name for c in assess(law, cycles(maxwell(120.0, 2.0))).checks if not c.passed]
    assert any(failure in name for name in failed) if failure else not failed


@pytest.mark.slow
def test_the_fixed_grid_agrees_with_diffrax(x64):
    law = rj.families.KDR(400.0, 100.0, 30.0, 0.5, 20.0)
    exact = [rj.simulated_experiment(law, rj.protocols.oscillation(*x), noise=0) for x in DESIGN]
    assert max(waveform.error for waveform in compare(law, exact)) < 2e-4


def test_records_from_rest_and_from_mid_flow_at_uneven_times():
    rng = np.random.default_rng(0)
    time = np.r_[0, np.sort(rng.uniform(0, 12, 299))]
    start_up = 120 * 2 * 0.4 * -np.expm1(-time / 2)
    cycle = maxwell(120.0, 2.0)(2.0, 0.3, time + 2)
    records = [(0.4 * time, start_up), (2 * np.sin(0.3 * (time + 2)), cycle)]
    experiments = [rj.Experiment(time, x, y + 0.3 * rng.standard_normal(300)) for x, y in records]
    assert [x.start for x in experiments] == ["rest", "flow"]
    found = values(fit(rj.families.MAXWELL, experiments))
    assert found == pytest.approx({"modulus": 120, "relaxation_time": 2}, rel=0.005)


@pytest.mark.slow
def test_a_users_term_and_its_parameter_take_part():
    response = integrated(lambda y, rate, _: 50 * rate - 4 * np.sinh(y / 9))
    mine = rj.Library(["sinh(stress/s0)"], s0=rj.Parameter(0.05, 2.0, per="stress"))
    chosen = select(cycles(response, noise=0.003), rj.RICH_LIBRARY + mine, states=0).chosen
    assert coefficients(chosen.law) == pytest.approx({"rate": 50, "sinh(stress/s0)": -4}, rel=0.02)
    assert values(chosen) == pytest.approx({"s0": 9}, rel=0.01)


def thixotropic(y, rate, _):
    stress, broken = y
    return [100 * rate - stress * (0.2 + 4 * broken), 0.3 * (1 - broken) * abs(rate) - 0.5 * broken]


def test_a_family_with_a_periodic_hidden_state_is_fitted():
    found = fit(rj.state_families.THIXOTROPIC_MAXWELL, cycles(integrated(thixotropic, 2)))
    truth = {"rate": 100, "stress": -0.2, "stress*broken": -4}
    assert coefficients(found.law) == pytest.approx(truth, rel=0.04)
    assert values(found)["recovery_time"] == pytest.approx(2, rel=0.04)


@pytest.mark.slow
def test_no_state_is_invented_to_mimic_the_negative_c3_of_table_1(x64):
    tests = [rj.protocols.oscillation(a, omega) for a in (0.03, 0.5, 10) for omega in (0.316, 1)]
    found = select([rj.simulated_experiment(rj.CARBOPOL, test, noise=0) for test in tests])
    assert found.chosen.law.states == () and all(check.passed for check in found.checks)


@pytest.mark.slow
def test_a_structure_is_discovered_among_the_parts():
    found = select(cycles(integrated(thixotropic, 2))).chosen
    assert found.law.states == ("broken",) and found.size <= 5 and found.error < 0.015


@pytest.mark.slow
def test_a_hidden_structure_is_discovered():
    found = select(cycles(integrated(thixotropic, 2)), states=1)
    assert found.chosen.family == "Thixotropic Maxwell"
    assert found.without_states.chosen.law.states == ()
    assert found.left_out_error < 0.5 * found.without_states.left_out_error
    assert all(w.states.min() >= 0 and w.states.max() <= 1 for w in found.waveforms)


@pytest.mark.slow
def test_states_can_be_forbidden_or_demanded():
    assert select(cycles(integrated(thixotropic, 2)), states=0).chosen.law.states == ()
    forced = select(cycles(maxwell(120.0, 2.0)), states=1)
    assert len(forced.chosen.law.states) == 1 and "do not call for" in str(forced.verdict)


@pytest.mark.slow
def test_two_waveforms_of_a_law_outside_the_library_ask_for_an_amplitude_between():
    verdict = select(cycles(integrated(thixotropic, 2), design=PAIR)).verdict
    assert 0.05 < verdict.next_experiments[0].amplitude < 3


@pytest.mark.parametrize("seed", range(5))
def test_beam_search_finds_the_subsets_that_brute_force_does(seed):
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((40, 9)) @ rng.standard_normal((9, 9))

    def left(columns):
        return np.linalg.lstsq(table[:, columns], table[:, -1])[1][0]

    for size, subset in enumerate(best_subsets(table.T @ table, 4, keep=1), 1):
        assert subset.columns == min(combinations(range(8), size), key=left)
        assert subset.residual == pytest.approx(left(subset.columns))


def test_creep_that_the_first_sample_finds_already_loaded():
    time = np.linspace(0, 10, 200)
    tests = [(load / 50 * -np.expm1(-time / 2), np.full(200, load)) for load in (5.0, 20.0, 90.0)]
    found = fit(
        rj.families.KELVIN_VOIGT, [rj.Experiment(time, *x, control="stress") for x in tests]
    )
    assert values(found) == pytest.approx({"modulus": 50, "viscosity": 100}, rel=0.005)


def test_relaxation_that_is_recorded_only_after_the_step():
    rng, time = np.random.default_rng(0), np.linspace(0.01, 3, 300)
    tests = [
        (x + 1e-6 * rng.standard_normal(300), 120 * x * np.exp(-time / 2)) for x in (0.02, 0.1, 1)
    ]
    found = select([rj.Experiment(time, *x) for x in tests], states=0)
    assert values(found.chosen) == pytest.approx({"modulus": 120, "relaxation_time": 2}, rel=0.005)
    assert found.covered.fastest < 1 / 0.01 and "one frequency" not in str(found.verdict)


@pytest.mark.slow
def test_strain_gathered_before_a_record_is_no_deformation():
    whole = cycles(linear(lambda w: 3j * w), design=[(0.01, w) for w in (0.3, 1, 3)])
    found = select([rj.Experiment(x.time[9:99], 5 + x.strain[9:99], x.stress[9:99]) for x in whole])
    assert found.covered.strain < 0.021 and not found.verdict.determined


@pytest.mark.slow
def test_a_law_is_made_of_the_library_that_was_given():
    library = rj.Library(["rate", "abs(rate)*stress"])
    response = integrated(lambda y, rate, _: 50 * rate - 0.002 * y - 3 * y * abs(rate))
    assert select(cycles(response), library, states=0).chosen.law.terms == library.terms


def test_an_even_term_that_does_no_work_is_not_taken_for_a_source():
    law = rj.Law({"rate": 120.0, "stress": -0.5, "rate**2": -1.0})
    assert all(check.passed for check in assess(law, cycles(maxwell(120.0, 2.0))).checks)


@pytest.mark.slow
def test_a_term_that_overflows_spoils_no_other():
    steep = rj.Library(["sinh(stress/s0)"], s0=rj.Parameter(1e-3, 0.1))
    found = select(cycles(maxwell(120.0, 2.0)), rj.RICH_LIBRARY + steep)
    assert found.chosen.family == "Maxwell"
