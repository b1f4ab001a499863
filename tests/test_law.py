import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax.law import families, from_model, state_families, to_model

FAMILIES = [*families.ONE_EQUATION, *state_families.WITH_STATES]


def random_law(family, rng):
    return family(*rng.uniform(0.4, 0.9, len(family.parameters)))


def test_table_1_is_solved_for_the_stress_rate(x64):
    stress, rate, accel = 30.0, -2.0, 0.7
    top = -3.576 * 2 * stress + 444 * rate - accel + 17.2 * rate * 2 + 19 * accel * 2
    slope = rj.CARBOPOL.derivative(jnp.array([stress]), 0.0, rate, accel)
    assert_allclose(slope, [top / (1 + 0.481 * 2)], rtol=1e-12)


def test_table_1_has_the_papers_units():
    units = [str(unit) for unit in rj.CARBOPOL.coefficient_dimensions()]
    assert units == ["1", "Pa", "Pa s", "Pa s", "Pa s^2", "s"]


def test_no_term_is_hidden_by_rounding():
    small = rj.Law({"rate": 1e9, "stress**3": -2.5e-21})
    assert str(small) == "σ̇ = 1e+09 γ̇ − 2.5e-21 σ^3"
    assert r"- 2.5\times 10^{-21}\,\sigma^{3}" in small.latex()[0]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_law_means_the_same_in_its_file_and_in_sympy(family):
    rng = np.random.default_rng(0)
    original = random_law(family, rng)
    names = ["stress", "stress_rate", "strain", "rate", "accel", *original.states]
    values = dict(zip(names, rng.normal(0, 2, len(names)), strict=True))
    expected = original.right_sides(values, np)
    loaded = from_model(json.loads(json.dumps(to_model(original))))
    assert_allclose(loaded.right_sides(values, np), expected, rtol=1e-12)
    symbols = {sympy.Symbol(name, real=True): x for name, x in values.items()}
    assert_allclose([float(e.rhs.subs(symbols)) for e in original.to_sympy()], expected, rtol=1e-12)


def test_giesekus_with_solvent_is_the_textbook_model():
    modulus, relax, mobility, solvent, rate, accel = 3.0, 0.5, 0.3, 0.4, 1.3, -0.6
    xy, xx, yy = 0.8, 0.5, -0.2
    drag = mobility * relax / modulus
    expected = [
        (modulus + yy) * rate - relax * xy - drag * xy * (xx + yy) + solvent * accel,
        2 * rate * xy - relax * xx - drag * (xx**2 + xy**2),
        -relax * yy - drag * (yy**2 + xy**2),
    ]
    model = state_families.GIESEKUS_SOLVENT(modulus, 1 / relax, mobility, solvent)
    values = model.named([xy + solvent * rate, xx, yy], 0.0, rate, accel)
    assert_allclose(model.right_sides(values, np), expected)


def test_new_numbers_compile_nothing():
    traces = []

    @jax.jit
    def slope(model):
        traces.append(1)
        return model.derivative(jnp.ones(1), 0.0, 2.0, 0.0)

    for n in (0.3, 0.47):
        result = slope(from_model({"terms": {f"stress*abs(rate)**{n}": -n}}))
        assert_allclose(result, [-n * 2**n], rtol=1e-6)
    assert len(traces) == 1


def test_a_fractional_power_has_finite_gradients_at_rest():
    def slope(n, rate):
        return families.KDR(4.0, 1.0, 0.3, n, 0.2).derivative(jnp.ones(1), 0.0, rate, 1.0)[0]

    assert np.isfinite(jax.jit(jax.grad(slope, (0, 1)))(0.5, 0.0)).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"terms": {"__import__(\'os\').getcwd()": 1}}', "may hold only"),
        ('{"terms": {"stress.real": 1}}', "may hold only"),
        ('{"terms": {"strian": 1}}', "names 'strian'"),
        ('{"terms": {"stress_rate**2": 1}}', "plain factor"),
        ('{"terms": {"rate/stress_rate": 1}}', "plain factor"),
        ('{"terms": {"abs(rate)**-0.5": 1}}', "not finite at rest"),
        ('{"terms": {"9**9**9**9": 1}}', "not finite at rest"),
        ('{"terms": {"' + "abs(" * 60 + "rate" + ")" * 60 + '": 1}}', "nested"),
        ('{"terms": {"' + "-" * 5000 + 'rate": 1}}', "longer than"),
        ('{"terms": {"rate": NaN}}', "finite number"),
        ('{"terms": {"rate": "1"}}', "finite number"),
        ('{"terms": {"rate": 1, "rate": 2}}', "twice"),
        ('{"terms": {"rate": 1}, "states": {"abs": {"initial": 0, "terms": {}}}}', "cannot name"),
        ('{"format": 3, "terms": {"rate": 1}}', "Upgrade"),
        ('{"terms": {"rate": 1', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "JSON object"),
    ],
    ids=lambda x: x[:30],
)
def test_a_bad_model_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(rj.InputError, match=rf"bad\.json.*{cause}"):
        rj.load_law(tmp_path / "bad.json")


def test_numbers_that_happen_to_be_equal_are_not_tied_on_loading():
    law = from_model({"terms": {"stress*abs(rate)**0.5": -1, "max(stress - 0.5, 0)": -2}})
    assert len(law.parameters) == 2


def test_parameters_keep_their_names_and_their_ties_through_a_file():
    law = rj.Law({"stress*abs(rate)**n": -1.0, "rate*abs(rate)**n": 2.0}, {"n": 0.5})
    assert from_model(to_model(law)).parameter_values() == {"n": 0.5}


@pytest.mark.parametrize("coefficients", [[1.0], [1.0, 2.0, 3.0], 1.0])
def test_coefficients_of_the_wrong_length_are_refused(coefficients):
    with pytest.raises(rj.InputError, match="2 terms"):
        rj.families.MAXWELL(1.0, 1.0).with_coefficients(coefficients)
