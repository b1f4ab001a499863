"""A function inside a law: against closed forms, finite differences, and the other integrator."""

import json
import runpy
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rhinn_jax as rj
from rhinn_jax import protocols
from rhinn_jax.closure import Host, PositiveNetwork, Problem, Schedule, dictionary, train
from rhinn_jax.closure.dictionary import FREE, VARIABLES, factors_of
from rhinn_jax.law import from_model, to_model
from rhinn_jax.law.evaluation import value
from rhinn_jax.readers import write_tidy
from rhinn_jax.rheometer import Grid, reverse
from rhinn_jax.rheometer.grid import solver_for
from rhinn_jax.rheometer.grid.course import Course
from rhinn_jax.rheometer.grid.linearised import linearise, probed, slots_at, starts_of
from rhinn_jax.selection import Policy

pytestmark = pytest.mark.usefixtures("x64")

MODULUS, TIME, SOLVENT = 100.0, 2.0, 4.0
JEFFREYS = rj.assemblies.MAXWELL(modulus=MODULUS, relaxation_time=TIME, solvent_viscosity=SOLVENT)
TWO_MODES = rj.assemblies.MAXWELL(
    modulus=[100.0, 30.0], relaxation_time=[0.3, 2.0], solvent_viscosity=SOLVENT
)
WEIGHTS = np.random.default_rng(0).normal(0, 0.03, 100)


def waves(weights, x):
    return jnp.exp(jnp.sin(x[:, :1] * np.linspace(0.1, 2, weights.size)) @ weights)


def start_up(fluidity, rate, time):
    """The shear stress, if the fluidity depends on the Weissenberg number alone."""
    return (
        MODULUS * TIME * rate / fluidity * (1 - jnp.exp(-fluidity * time / TIME)) + SOLVENT * rate
    )


def laboratory(fluidity, noise=0.005):
    """A frequency sweep, a flow curve and four start-ups, each in closed form."""
    rng = np.random.default_rng(1)

    def noisy(x):
        return np.asarray(x) * (1 + noise * rng.standard_normal(np.shape(x)))

    omega, rates, time = (
        np.geomspace(0.01, 30, 16),
        np.geomspace(0.01, 30, 24),
        np.arange(1, 81) / 20,
    )
    moduli = 1j * omega * (MODULUS * TIME / (1 + 1j * omega * TIME) + SOLVENT)
    return [
        rj.Moduli(omega, noisy(moduli.real), noisy(moduli.imag), name="moduli"),
        rj.FlowCurve(rates, noisy(start_up(fluidity(TIME * rates), rates, np.inf)), name="flow"),
        *(
            rj.Experiment(
                time,
                x * time,
                noisy(start_up(fluidity(TIME * x), x, time)),
                start="rest",
                name=f"{x}",
            )
            for x in (0.2, 0.7, 2.0, 6.0)
        ),
    ]


def test_a_closure_and_its_reverse_gradient_match_the_closed_form():
    protocol = protocols.startup(1.5, 4.0, points=12)

    def simulated(weights):
        law = JEFFREYS.with_closures(fluidity=rj.Closure(waves, ["relaxation_time*rate"], weights))
        return rj.simulate(law, protocol).stress.sum()

    def exact(weights):
        return start_up(waves(weights, jnp.array([[1.5 * TIME]]))[0], 1.5, protocol.time).sum()

    found, expected = (jax.jit(jax.value_and_grad(f))(WEIGHTS) for f in (simulated, exact))
    assert_allclose(found[0], expected[0], rtol=1e-7)
    assert_allclose(found[1], expected[1], rtol=1e-5, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["start-up", "creep"])
def test_the_reverse_gradient_retraces_more_steps_than_it_remembers(monkeypatch, kind):
    monkeypatch.setattr(reverse, "_REMEMBERED", 5)
    jax.clear_caches()
    closure = rj.Closure(waves, ["size"], WEIGHTS)
    law = TWO_MODES.with_closures(
        fluidity=closure, viscosity=rj.Closure(lambda x: 1 + x**2, ["rate"])
    )
    make = protocols.startup if kind == "start-up" else protocols.creep
    protocol = make(3.0 if kind == "start-up" else 80.0, 5.0, points=3)

    @jax.jit
    def loss(law):
        response = rj.simulate(law, protocol, tolerance=1e-10)
        return response.stress.sum() + 100 * response.strain.sum()

    rng = np.random.default_rng(0)
    nudge = jax.tree.map(lambda x: 1e-4 * x * rng.normal(size=np.shape(x)), law)
    ahead, behind = (jax.tree.map(lambda x, dx, s=s: x + s * dx, law, nudge) for s in (1, -1))
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, jax.grad(loss)(law), nudge)))
    assert_allclose(slope, (loss(ahead) - loss(behind)) / 2, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("control", ["strain", "stress"])
def test_the_linearised_grid_is_the_grid_and_its_derivative(control):
    parts = ["Maxwell", "solvent", "breakdown", "structural relaxation"]
    values = {"breakdown_strain": 3.0, "recovery_time": 2.0, "softening": 2.0}
    law = rj.Assembly(parts, TWO_MODES.parameters | values)
    law = law.with_parameters({k: np.full(2, x) for k, x in law.parameters.items()})
    second = protocols.startup(2.0, 3.0) if control == "strain" else protocols.creep(60.0, 3.0)
    grid = Grid.of([protocols.oscillation(1.5, 1.0), second], law)

    def closed(k):
        return law.with_closures(fluidity=rj.Closure(lambda k, x: 1 + k * x**2, ["size"], k))

    def on_the_host(k):
        solver = solver_for(law, grid)
        return solver.solve(closed(k), guess=solver.solve(closed(k)).guess())

    course, middle = Course.of(grid), on_the_host(1.0)
    at = jax.jit(linearise)(closed(1.0), course, starts_of(law, course, middle.guess()), 1.0)
    columns = [0, 1, -2] if course.coupled else [0, 1]
    found = course.trajectory(at.outputs)[..., columns]
    assert_allclose(found, middle.trajectory[..., columns], rtol=1e-4, atol=1e-3)
    change = at.response(slots_at(closed(1.001), probed(law), at.visited, jnp) - at.slots)[0]
    expected = (on_the_host(1.001).trajectory - on_the_host(0.999).trajectory)[:, 1:, columns] / 2
    found = change.transpose(2, 0, 1)[..., columns]
    assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_a_network_is_positive_is_one_at_rest_and_hides_a_smaller_one():
    ranges, key = [(0.1, 10.0)] * 2, jax.random.key(3)
    small, large = PositiveNetwork(ranges, 2, 3), PositiveNetwork(ranges, 3, 5)
    inputs = np.array([[0.0, 0.0], [1e6, -1e6], [0.3, 2.0]])

    @jax.jit
    def both():
        def trained(variables):
            weights = variables["params"]["weights"]
            return variables | {
                "params": {"weights": weights._replace(readout=5 * weights.first[:, 0])}
            }

        starts = (small, small.start(key)), (large, large.start(key, 2, 3))
        return [network.apply(trained(variables), inputs) for network, variables in starts]

    own, padded = both()
    assert own[0] == 1 and own.min() > 0 and abs(own[2] - 1) > 0.01
    assert_allclose(padded, own, rtol=1e-6)


def test_no_shape_is_negative_and_each_is_read_back_from_its_term():
    x, carrier = np.r_[0, np.geomspace(1e-9, 1e3, 50)], dictionary.carriers_for(JEFFREYS)[0]
    for factor in (each for variable in VARIABLES for each in factors_of(variable)):
        known = dict.fromkeys(("rate", "size", "trace", "alignment", "broken"), x)
        known |= {"relaxation_time": 1.0} | factor.values("a", 2.0, 0.7)
        with np.errstate(divide="ignore"):
            found = value(factor.term("a"), known, np, signed=False)
        assert found.min() >= 0 and np.isfinite(found).all()
        assert found[0] == factor.shape.is_one_at_rest
        read = dictionary.factors_in(dictionary.new_part(carrier, factor, "a"))
        assert read == [factor] * bool(factor.size)


def test_a_distilled_part_stands_in_for_its_origin_in_files_and_exports(tmp_path):
    falling = next(
        x for x in factors_of("size") if x.shape.text == "1/(1 + {u})" and x.power == FREE
    )
    parts = [dictionary.shaped(rj.PARTS["Maxwell"], falling, "b"), "anisotropic drag"]
    values = {"modulus": MODULUS, "relaxation_time": TIME, "mobility": 0.0}
    law = from_model(
        json.loads(json.dumps(to_model(rj.Assembly(parts, values | falling.values("b", 0.5, 1.5)))))
    )
    assert "R = 1/λ/(1 + (|τ|/s_b)^k_b)" in str(law)
    (tmp_path / "law.py").write_text(rj.to_python(law))
    derivative = runpy.run_path(str(tmp_path / "law.py"))["tensor_derivative"]
    rates = derivative(np.array([0, 0.4, 0, 0, 0, 0]), np.zeros((3, 3)))
    assert_allclose(np.ravel(rates)[1], -0.4 / TIME / (1 + 0.8**1.5))
    with pytest.raises(rj.InputError, match="exclude each other"):
        rj.Assembly([*parts, "Maxwell"], law.parameters)


@pytest.mark.parametrize(
    ("function", "inputs", "message"),
    [
        (lambda x: x[:, 0], ["size"], "at rest. Make it positive"),
        (lambda x: jnp.ones(3), ["size"], "one number for each row"),
        (lambda x: 1 + x, ["stress"], "cannot take 'stress'"),
        (lambda x: 1 + x, "size", "as a list"),
        (PositiveNetwork([(0.1, 1.0)]), ["size"], "needs its variables"),
    ],
)
def test_a_bad_closure_is_refused(function, inputs, message):
    with pytest.raises(rj.InputError, match=message):
        JEFFREYS.with_closures(fluidity=rj.Closure(function, inputs))


def test_a_closure_is_never_silently_dropped(tmp_path):
    closure, tests = rj.Closure(lambda x: 1 + x, ["rate"]), laboratory(np.ones_like)
    law = JEFFREYS.with_closures(fluidity=closure)
    for door in (
        lambda: rj.save_law(law, tmp_path / "m"),
        lambda: rj.to_c(law),
        lambda: rj.fit(law, tests),
    ):
        with pytest.raises(rj.InputError, match="has no formula"):
            door()
    with pytest.raises(rj.InputError, match="no relaxation term"):
        rj.assemblies.NEWTONIAN(solvent_viscosity=1.0).with_closures(fluidity=closure)
    for options in ({"states": 1}, {"method": "paper"}, {"proposers": ["oracle"]}):
        with pytest.raises(rj.InputError, match=r"Leave|List any of"):
            rj.discover(tests, closure=True, **options)


def arctangent(weissenberg):
    """A shape that the dictionary does not hold."""
    return 1 + 5 * np.arctan(weissenberg**1.5 / 4)


def rhinn(*arguments):
    return subprocess.run([sys.executable, "-m", "rhinn_jax", *map(str, arguments)], check=True)


@pytest.mark.slow
def test_a_shape_that_no_list_holds_becomes_a_formula_that_every_command_takes(tmp_path):
    tests = laboratory(arctangent)
    found = rj.discover(tests, closure=True, tensor=True, policy=Policy(effort=4))
    assert any(part.letter for part in found.law.parts)
    assert found.selection.chosen.nonlinear_size <= 6
    assert found.closure.formula.error < found.closure.plain.error
    assert all(check.passed for check in found.selection.checks)
    found.save(model := tmp_path / "model.json")
    rates = np.array([0.13, 1.1, 3.7, 17.0])
    exact = start_up(arctangent(TIME * rates), rates, np.inf)
    for law in (rj.load_law(model), found.closure.network.law):
        assert_allclose(rj.predict(law, rj.FlowCurve(rates)).stress, exact, rtol=0.015)
    page = rj.report.write_report(found, tmp_path).read_text(encoding="utf-8")
    assert 'id="closure-fluidity"' in page and "The plain search" in page

    write_tidy(source := tmp_path / "flow.csv", tests[1:2])
    rhinn("predict", model, source, "--out", predicted := tmp_path / "predicted.csv")
    assert "stress_pa_low" in predicted.read_text()
    rhinn("export", model, "--to", "openfoam", "--out", tmp_path / "foam")
    assert rj.fit(rj.load_law(model), tests).selection.chosen.error < 0.006


@pytest.mark.slow
def test_a_classical_material_stays_classical():
    tests = laboratory(lambda weissenberg: 1 + (0.8 * weissenberg) ** 0.6)
    found = rj.discover(tests, closure=True, tensor=True, policy=Policy(effort=4))
    assert found.selection.chosen.family == "White-Metzner"
    assert found.closure.formula.law is found.law
    assert "leaves the network nothing" in found.closure.conclusion


@pytest.mark.slow
def test_training_maps_over_seeds_and_architectures():
    host = Host.of(laboratory(arctangent))
    problem, schedule = Problem.of(*host), Schedule(rounds=6)

    def losses(seed, depth, width):
        return train(problem, host.closures(jax.random.key(seed), 2, 8, (depth, width)), schedule)[
            1
        ]

    found = jax.jit(jax.vmap(losses))(*np.array([[0, 1, 0], [2, 2, 1], [8, 8, 1]]))
    assert_allclose(found[:, 0], host.fit.chi2, rtol=1e-3)  # each starts as the host's law
    assert found[0, -1] != found[1, -1]
    assert found[:2, -1].max() < min(found[2, -1], host.fit.chi2 / 50)


@pytest.mark.slow
def test_the_sweep_gives_each_architecture_its_errors(tmp_path):
    write_tidy(source := tmp_path / "tests.csv", laboratory(arctangent))
    rhinn("sweep", source, "--closure", "--out", tmp_path, "--depths", 2, "--widths", "1,8")
    table = np.genfromtxt(tmp_path / "closures.csv", delimiter=",", names=True)
    assert table["parameters"].tolist() == [8 + 7, 120 + 112]  # for four inputs, and for three
    assert table["rae_training"][1] < min(table["rae_training"][0], 0.01)
    assert 0 < table["rae_held_out"][1] < 0.05
    assert (tmp_path / "closures.svg").exists()


@pytest.mark.slow
def test_a_liquid_with_no_modes_has_only_a_viscosity_to_learn():
    rates, noise = np.geomspace(0.01, 100, 30), np.random.default_rng(0).normal(1, 0.005, 30)
    curve = rj.FlowCurve(rates, 5 * rates * (1 + (3 * rates) ** 2) ** -0.3 * noise)
    found = rj.discover([curve], closure=True, policy=Policy(effort=4))
    assert found.selection.chosen.family == "Carreau"
    assert [x.name for x in found.closure.functions] == ["viscosity"]
