"""The exported tensor equations: against matrix algebra, the simulators and a rotating frame."""

import ctypes
import shutil
import subprocess
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import rhinn_jax as rj
from rhinn_jax import PARTS, Part, assemblies, families, state_families
from rhinn_jax.law.assembly import MOTION, RATES, mode_parameters, variables
from rhinn_jax.law.parts import MODE_SLOTS, STRUCTURE_SLOTS
from rhinn_jax.law.tensor_forms import tensor_form
from tests.test_assemblies import random_assembly

pytestmark = pytest.mark.usefixtures("x64")
needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

UPPER = np.triu_indices(3)
ATTACK = '*/ """ \'\'\' "; }\n#error injected\r#include "/missing"\u2028raise SystemExit ??/'
HOSTILE = {
    "name": f"# coding: utf-7 {ATTACK}",
    "family": f"{{{{ 7*7 }}}} $missing #eval{{ 1/0 }} /* {ATTACK}",
    "notes": [ATTACK, "a line that goes on \\", {"not": "text"}, "\0\ud800"],
}
# Its parameters are named after a C keyword, a component, an argument and a letter not in ASCII.
OWN_PARTS = rj.Assembly(
    [
        Part.of(ATTACK, relaxation="1/λ + sign(rate)*sinh(size)/double + log(1 + square)*1/2"),
        Part.of("feels", viscous="xz*(1 + tanh(abs(alignment)))*stretch**-values"),
        *("breakdown", "three structures", "structural viscosity"),
    ],
    {"modulus": [3.0, 1.0], "λ": [0.1, 2.0], "double": 4.0, "xz": 0.2, "values": 0.5}
    | {"breakdown_strain": 2.0, "recovery_time": 3.0, "slowing": 1.0, "structure_viscosity": 0.4},
)
THIXOTROPIC_LIQUID = rj.Assembly(
    ["Carreau", "breakdown", "structural yield stress"],
    {"viscosity": 2.0, "thinning_time": 1.0, "n": 0.5, "breakdown_strain": 2.0}
    | {"recovery_time": 3.0, "structure_stress": 1.0, "creeping_rate": 1e-9},
)
SPECIAL = {
    "own parts": OWN_PARTS,
    "no modes": THIXOTROPIC_LIQUID,
    "no state": assemblies.HERSCHEL_BULKLEY(consistency=2.0, n=0.5, yield_stress=3.0),
}
EVERY = [*PARTS, *SPECIAL]


def example(name):
    """A law with that part, whose modes differ in all that they may, and its random numbers."""
    rng = np.random.default_rng(EVERY.index(name))
    if name in SPECIAL:
        return SPECIAL[name], rng
    law = random_assembly(rng, name)
    apart = {k: law.parameters[k] * rng.uniform(1, 1.2, 2) for k in mode_parameters(law.parts)}
    apart |= {k: np.minimum(apart[k], 1) for k in ("mobility", "network_share") if k in apart}
    if "extension_limit" in apart:  # a random state must lie within it
        apart["extension_limit"] += 10
    return rj.Assembly(law.parts, law.parameters | apart), rng


def as_matrix(components):
    """From xx, xy, xz, yy, yz and zz along the first axis, to 3 by 3 along the last two."""
    return np.moveaxis(
        np.asarray(components)[np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])], (0, 1), (-2, -1)
    )


def as_state(tau, shares):
    return np.r_[tau[:, *UPPER].ravel(), shares]


def random_point(law, rng):
    """Positive conformations, broken shares, and a velocity gradient with no divergence."""
    root, gradient = np.eye(3) + rng.normal(0, 0.4, (law.modes, 3, 3)), rng.normal(0, 1, (3, 3))
    gradient -= np.trace(gradient) / 3 * np.eye(3)
    return root @ root.mT - np.eye(3), rng.random(law.structures), gradient


def in_python(law, library="numpy", details=None):
    exec(compile(rj.to_python(law, library, details).encode(), "law.py", "exec"), names := {})
    return SimpleNamespace(**names)


def in_c(law, folder, details=None):
    (folder / "law.c").write_text(rj.to_c(law, details))
    flags = "-std=c99 -Wall -Wextra -pedantic -Werror -shared -fPIC law.c -o law.so -lm"
    subprocess.run(["cc", *flags.split()], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "law.so"))

    def wrapped(function, size):
        def call(state, gradient):
            arrays = [np.array(x, float, order="C") for x in (state, gradient, np.zeros(size))]
            function(*(x.ctypes for x in arrays))
            return arrays[-1]

        return call

    return SimpleNamespace(
        tensor_derivative=wrapped(library.tensor_derivative, 6 * law.modes + law.structures),
        tensor_stress=wrapped(library.tensor_stress, 6),
    )


def share_rates(law, known, shares):
    kinetics = law.kinetics(*law.evaluate(STRUCTURE_SLOTS, known, np))
    return [up * (1 - x) - down * x for x, (up, down) in zip(shares, kinetics, strict=True)]


def by_matrices(law, tau, shares, gradient):
    """The manual's equations and invariants, with the slots as the package evaluates them."""
    tau, unit, d = tau if law.modes else np.zeros((1, 3, 3)), np.eye(3), (gradient + gradient.T) / 2
    trace, rate = np.einsum("mii", tau), np.sqrt(2 * np.sum(d * d))
    deviator = tau - trace[:, None, None] / 3 * unit
    known = {
        "rate": rate,
        "trace": trace.clip(0),
        "stretch": np.sqrt(1 + trace / 3),
        "size": np.sqrt(np.sum(deviator**2, axis=(1, 2)) / 2),
        "square": np.sum(tau**2, axis=(1, 2)),
        "alignment": np.sum(tau * d, axis=(1, 2)) / rate,
        "broken": shares.mean() if law.structures else 0.0,
    }
    slots = law.evaluate((*MODE_SLOTS, "viscous", "modulus"), known, np)
    r, a, p, s, u, eta, g = (np.reshape(x, (-1, 1, 1)) for x in slots)
    rates = gradient @ tau + tau @ gradient.T + 2 * (1 - u) * d
    rates -= r * tau + a * tau @ tau + p * (tau + unit)
    stress = np.sum(g * (1 + s) * tau, axis=0) + 2 * eta.mean() * d
    return as_state(rates[: law.modes], share_rates(law, known, shares)), stress[UPPER]


def difference(found, expected):
    """Relative to the largest component."""
    assert np.shape(found) == np.shape(expected)
    return np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=1e-300)


def error_in_any_flow(law, source, rng):
    tau, shares, gradient = random_point(law, rng)
    rates, stress = by_matrices(law, tau, shares, gradient)
    arguments = as_state(tau, shares), gradient
    return max(
        difference(source.tensor_derivative(*arguments), rates),
        difference(source.tensor_stress(*arguments), stress),
    )


def error_from_the_simulators(law, source, rng):
    """In shear and extension at once, which is the most that their four components can hold."""
    tau, shares, gradient = random_point(law, rng)
    tau = tau * [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    gradient = gradient * [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    in_plane = [0, 0, 1, 2], [0, 1, 1, 2]
    known = variables(tau[:, *in_plane].T if law.modes else np.zeros((4, 1)), list(shares))
    known |= dict(zip(MOTION, [gradient[0, 1], *np.diag(gradient)], strict=True))
    rates = np.zeros_like(tau)
    rates[:, *in_plane] = np.transpose(law.evaluate(RATES, known, np))[: law.modes]
    shear, normal, *viscous = law.stresses(known, np)
    stresses = np.array([shear.sum() + np.mean(viscous[0]), normal.sum() + np.mean(viscous[1])])
    xx, xy, _, yy, _, _ = source.tensor_stress(as_state(tau, shares), gradient)
    found = source.tensor_derivative(as_state(tau, shares), gradient)
    return max(
        difference(found, as_state(rates, share_rates(law, known, shares))),
        difference(np.array([xy, xx - yy]), stresses),
    )


def error_in_a_rotating_frame(law, source, rng):
    """A frame at the angle Q, and spinning at Ω = Q̇ Qᵀ, sees Q τ Qᵀ and Q L Qᵀ + Ω."""
    tau, shares, gradient = random_point(law, rng)
    turn, spin = Rotation.random(rng=rng).as_matrix(), np.cross(rng.normal(0, 3, 3), np.eye(3))
    still = as_state(tau, shares), gradient
    seen = turn @ tau @ turn.T
    turning = as_state(seen, shares), turn @ gradient @ turn.T + spin
    rates, of_shares = np.split(source.tensor_derivative(*still), [6 * law.modes])
    rates = turn @ as_matrix(rates.reshape(-1, 6).T) @ turn.T + spin @ seen - seen @ spin
    stress = turn @ as_matrix(source.tensor_stress(*still)) @ turn.T
    return max(
        difference(source.tensor_derivative(*turning), as_state(rates, of_shares)),
        difference(source.tensor_stress(*turning), stress[UPPER]),
    )


CHECKS = error_in_any_flow, error_from_the_simulators, error_in_a_rotating_frame


@pytest.mark.parametrize("name", EVERY)
def test_every_part_is_frame_invariant_and_has_the_simulators_as_a_special_case(name):
    law, rng = example(name)
    source = in_python(law)
    for check in CHECKS:
        assert check(law, source, rng) < 1e-10, check.__name__


@needs_c
@pytest.mark.parametrize(
    "name", [x if x in SPECIAL else pytest.param(x, marks=pytest.mark.slow) for x in EVERY]
)
def test_c_agrees_with_the_package_and_a_user_s_text_stays_text(name, tmp_path):
    law, rng = example(name)
    source = in_c(law, tmp_path, HOSTILE)
    for check in CHECKS:
        assert max(check(law, source, rng) for _ in range(10)) < 1e-10, check.__name__


@pytest.mark.parametrize("law", [OWN_PARTS, rj.CARBOPOL], ids=["assembly", "equation"])
def test_a_user_s_text_changes_only_comments(law):
    for write, mark in ((rj.to_python, "#"), (rj.to_c, "//")):
        plain, hostile = write(law), write(law, details=HOSTILE)
        added = set(hostile.splitlines()) - set(plain.splitlines())
        assert hostile.isascii() and len(added) == 6 and "{{ 7*7 }}" in hostile
        assert all(line.startswith(mark) and line.endswith('"') for line in added)
    assert in_python(law, details=HOSTILE).derivative


def test_python_broadcasts_over_cells():
    law, rng = example("own parts")
    points = [random_point(law, rng) for _ in range(4)]
    states = np.stack([as_state(*x[:2]) for x in points], axis=-1)
    found = in_python(law).tensor_stress(states, np.stack([x[2] for x in points], axis=-1))
    assert_allclose(found.T, [by_matrices(law, *x)[1] for x in points], rtol=1e-10)


def test_jax_is_compiled_and_differentiated_even_at_rest():
    values = {"modulus": 2.0, "relaxation_time": 4.0, "thinning_factor": 1.0, "thinning_index": 0.5}
    source = in_python(assemblies.WHITE_METZNER(**values), "jax")
    slopes = jax.jit(jax.jacfwd(source.tensor_derivative, (0, 1)))(np.zeros(6), np.zeros((3, 3)))
    assert_allclose(slopes[0], -np.eye(6) / 4)
    assert_allclose(slopes[1][1], [[0, 1, 0], [1, 0, 0], [0, 0, 0]])


def test_planar_and_uniaxial_extension_of_oldroyd_b_have_their_closed_forms():
    law = assemblies.MAXWELL(modulus=2.0, relaxation_time=1.0, solvent_viscosity=0.5)
    for flow, squeeze in (("planar", -1), ("uniaxial", -0.5)):
        response = rj.simulate(law, rj.protocols.startup(0.3, 5.0, flow=flow))
        rates = 0.3 * np.array([[1], [squeeze]])
        xx, yy = -4 * rates * np.expm1((2 * rates - 1) * response.time) / (1 - 2 * rates) + rates
        assert_allclose(response.stress[1:], (xx - yy)[1:], rtol=1e-6)


WITHOUT_A_FORM = {
    *(families.BOUC_WEN, families.KDR, families.RHINN),
    *(state_families.THIXOTROPIC_SARAMITO, state_families.KINEMATIC_HARDENING),
}
CLASSICAL = [*families.ONE_EQUATION, *state_families.WITH_STATES]
QUICK = families.JEFFREYS, families.SARAMITO, families.KDR


@pytest.mark.parametrize(
    "family",
    [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CLASSICAL],
    ids=lambda x: x.name,
)
def test_a_tensor_form_has_the_shear_stress_of_its_equation(family):
    """Both are integrated from their exports, through a reversal that begins smoothly."""
    from scipy.integrate import solve_ivp

    rng = np.random.default_rng(CLASSICAL.index(family))
    values = {name: rng.uniform(0.3, 0.9) for name in family.parameters}
    values |= {"relaxation_time_2": 2.0} if "relaxation_time_2" in values else {}
    limits = {"yield_stress", "thinning_stress"} & {*values}
    if limits:  # a stiff spring keeps the elastic strain small
        values["modulus"] *= 300
    form = tensor_form(equation := family(**values))
    assert (form is None) == (family in WITHOUT_A_FORM)
    if form is None:
        return

    def path(source, size):
        def rates(t, y):
            return source.derivative(y, 1 - np.cos(t), np.sin(t), np.cos(t))

        return solve_ivp(rates, (0, 4), np.zeros(size), "LSODA", [1, 3, 4], rtol=1e-7, atol=1e-9).y

    source = in_python(form.law)
    states = path(source, 4 * form.law.modes + form.law.structures) if form.law.modes else []
    expected = path(in_python(equation), 1 + len(equation.states))[0]
    assert form.family == family.name and form.exact == (not limits)
    stress = source.stresses(states, 0, np.sin([1, 3, 4]), 0)[0]
    assert difference(stress, expected) < (1e-5 if form.exact else 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_classical_equation_is_known_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    pascal, second = 10 ** rng.uniform(-2, 6), 10 ** rng.uniform(-3, 3)
    scales = {"Pa": pascal, "s": second, "Pa s": pascal * second, "Pa s^n": pascal, "1": 1}
    for family in set(CLASSICAL) - WITHOUT_A_FORM:
        shares = np.sort(10 ** np.random.default_rng(seed).uniform(-1.5, 0, len(family.parameters)))
        values = {
            k: x * scales[families.unit_of(k)]
            for k, x in zip(sorted(family.parameters), shares, strict=True)
        }
        assert tensor_form(family(**values)).family == family.name


def test_an_equation_that_only_has_a_model_s_terms_has_no_tensor_form():
    assert tensor_form(rj.Law({"rate": 2.0, "stress": 0.5})) is None
    assert tensor_form(rj.Law({"rate": 2.0, "stress": -0.5, "stress**5": -1.0})) is None
