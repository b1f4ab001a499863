"""Assemblies against closed forms, against the tensor equations in SciPy, and as files."""

import ctypes
import json
import runpy
import shutil
import subprocess

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import rhinn_jax as rj
from rhinn_jax import assemblies, protocols
from rhinn_jax.law import PARTS, from_model, to_model
from rhinn_jax.law.assembly import FLOWS, RATES, motion, parameter_names, quantity, variables
from rhinn_jax.law.parts import why_incompatible
from rhinn_jax.rheometer.protocol import hold

pytestmark = pytest.mark.usefixtures("x64")

MODULI, TIMES = np.array([900.0, 200.0]), np.array([0.1, 2.0])
GIESEKUS = assemblies.GIESEKUS(
    modulus=MODULI, relaxation_time=TIMES, mobility=0.3, solvent_viscosity=5.0
)


def giesekus_in_scipy(gradient, time):
    """The stress tensor in start-up, from the equation as Giesekus wrote it."""
    rate = (gradient + gradient.T) / 2

    def field(_, y):
        stress = y.reshape(2, 3, 3)
        modulus, relaxation = MODULI[:, None, None], TIMES[:, None, None]
        convected = gradient @ stress + stress @ gradient.T + 2 * modulus * rate
        return (convected - (stress + 0.3 / modulus * stress @ stress) / relaxation).ravel()

    path = solve_ivp(field, (0, time[-1]), np.zeros(18), t_eval=time, rtol=1e-10, atol=1e-10).y
    return path.T.reshape(-1, 2, 3, 3).sum(axis=1) + 10.0 * rate


def test_giesekus_in_shear_and_in_extension_matches_scipy():
    tests = [protocols.startup(3.0, 4.0, flow=flow, points=30) for flow in ("shear", "uniaxial")]
    shear, stretch = rj.solve(GIESEKUS, tests)
    exact = giesekus_in_scipy(3.0 * np.eye(3, k=1) * [[1], [0], [0]], shear.time)
    assert_allclose(shear.stress, exact[:, 0, 1], rtol=1e-6)
    assert_allclose(shear.n1, exact[:, 0, 0] - exact[:, 1, 1], rtol=1e-5, atol=1e-6)
    exact = giesekus_in_scipy(np.diag([3.0, -1.5, -1.5]), stretch.time)
    assert_allclose(stretch.stress, exact[:, 0, 0] - exact[:, 1, 1], rtol=1e-6)


def test_steady_tests_of_giesekus_have_their_closed_forms():
    rates, omega = np.geomspace(0.01, 100, 9), np.geomspace(0.1, 100, 7)
    deborah, a = rates[:, None] * TIMES, 0.3
    b = a * (1 - a) * deborah**2
    chi = np.sqrt((np.sqrt(1 + 16 * b) - 1) / (8 * b))
    f = (1 - chi) / (1 + (1 - 2 * a) * chi)
    curve = rj.predict(GIESEKUS, rj.FlowCurve(rates))
    stress = (MODULI * deborah * (1 - f) ** 2 / (1 + (1 - 2 * a) * f)).sum(axis=1) + 5 * rates
    assert_allclose(curve.stress, stress, rtol=1e-6)
    assert_allclose(curve.n1, (2 * MODULI * f * (1 - a * f) / (a * (1 - f))).sum(axis=1), rtol=1e-5)

    spin = 1j * omega[:, None] * TIMES
    exact = (MODULI * spin / (1 + spin)).sum(axis=1) + 5j * omega
    for strain, tolerance in ((None, 1e-12), (1e-3, 2e-4)):
        moduli = rj.predict(GIESEKUS, rj.Moduli(omega, strain=strain))
        assert_allclose(moduli.storage + 1j * moduli.loss, exact, rtol=tolerance)


def test_a_power_law_liquid_holds_no_stress_at_rest_and_creeps_at_its_rate():
    law = assemblies.POWER_LAW(consistency=10.0, n=0.4)
    stopped, crept = rj.solve(law, [protocols.cessation(2.0, 1, 1), protocols.recovery(0.3, 5, 5)])
    assert_allclose(stopped.stress, np.where(stopped.time <= 1, 10 * 2**0.4, 0), atol=1e-9)
    assert_allclose(crept.strain, 0.03**2.5 * np.minimum(crept.time, 5), rtol=1e-6, atol=1e-12)


def test_herschel_bulkley_creeps_only_above_its_yield_stress():
    law = assemblies.HERSCHEL_BULKLEY(consistency=10.0, n=0.5, yield_stress=20.0)
    below, above = rj.solve(law, [protocols.recovery(stress, 5, 5) for stress in (19.0, 50.0)])
    assert_allclose(below.strain, 0, atol=1e-8)
    assert_allclose(above.strain, 9 * np.minimum(above.time, 5), rtol=1e-6)


@pytest.mark.slow
def test_an_assembly_is_a_pytree_under_jit_vmap_and_grad():
    def stress(times):
        law = assemblies.MAXWELL(modulus=MODULI, relaxation_time=times)
        return rj.simulate(law, protocols.startup(2.0, 1.0, points=8)).stress[-1]

    batch = np.array([TIMES, 3 * TIMES])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(stress)))(batch)
    grown = -np.expm1(-1 / batch)
    assert_allclose(values, (2 * MODULI * batch * grown).sum(axis=1), rtol=1e-6)
    assert_allclose(slopes, 2 * MODULI * (grown - np.exp(-1 / batch) / batch), rtol=1e-5)


def test_slip_and_release_follow_their_closed_forms_through_a_reversal():
    """At strains so small that N1 does not count, τ′ = 1 − τ/γ_s out, and −1 − τ/γ_r back."""
    values = {"modulus": 1.0, "slip_strain": 1e-4, "slip_sharpness": 0.0, "release_strain": 5e-5}
    strain = np.linspace(1e-5, 2e-4, 20)
    test = rj.Protocol((hold(1.0, strain), hold(-1.0, strain)))
    stress = rj.simulate(rj.Assembly(["slip", "release"], values), test).stress
    out = -1e-4 * np.expm1(-strain / 1e-4)
    zero = 5e-5 * np.log1p(out[-1] / 5e-5)  # where the old stress is gone, and slip takes over
    back = np.where(
        strain < zero,
        5e-5 * np.expm1((zero - strain) / 5e-5),
        1e-4 * np.expm1((zero - strain) / 1e-4),
    )
    assert_allclose(stress, np.r_[out, back], atol=1e-9)


def random_assembly(rng, including=None):
    """Compatible parts, with two modes if there are any, and values within the physical limits."""
    while True:
        parts = [x for x in PARTS.values() if rng.random() < 0.2 or x.name == including]
        if not why_incompatible(parts):
            break
    values = {}
    for name in parameter_names(parts):
        _, _, low, high = quantity(name)
        size = 2 if name in ("modulus", "relaxation_time") else None
        values[name] = np.minimum(low + rng.uniform(0.2, 1.0, size) * (1 + 2 * (high > 1)), high)
    return rj.Assembly(parts, values)


@pytest.mark.parametrize("part", PARTS)
def test_every_part_dissipates(part):
    """The free energy of a mode, ½ (tr c − ln det c), never rises at rest."""
    rng = np.random.default_rng(0)
    law = random_assembly(rng, part)
    xx, yy, zz = np.exp(rng.normal(0.3, 0.8, (3, 500, 1)))
    xy = np.sqrt(xx * yy) * rng.uniform(-0.95, 0.95, (500, 1))
    determinant, speed = xx * yy - xy**2, np.abs(rng.normal(0, 2, (500, 1)))
    known = variables([xx - 1, xy, yy - 1, zz - 1], [rng.random((500, 1))])
    known |= motion(0.0, FLOWS["shear"]) | {"rate": speed}
    if "transient network" in [x.name for x in law.parts]:
        known["broken"] = 0.0  # only then is τ + I its conformation
    viscous, *rates = law.evaluate(("viscous", *RATES), known, np)
    slopes = 1 - yy / determinant, 2 * xy / determinant, 1 - xx / determinant, 1 - 1 / zz
    assert np.all(sum(slope * rate for slope, rate in zip(slopes, rates, strict=True)) <= 1e-12)
    assert np.all(np.asarray(viscous) >= 0)


@pytest.mark.parametrize("seed", range(8))
def test_an_assembly_is_printed_and_survives_its_file(seed):
    law = random_assembly(np.random.default_rng(seed))
    again = from_model(json.loads(json.dumps(to_model(law))))
    assert again.parts == law.parts and str(again) == str(law) and str(law).startswith("σ = ")
    assert jax.tree.all(jax.tree.map(np.array_equal, again, law))
    assert [part.does for part in again.parts] == [part.does for part in law.parts]


def test_a_model_file_is_enough_to_integrate_the_law():
    model = json.loads(json.dumps(to_model(GIESEKUS)))
    texts = {slot: "0" for slot in ("retraction", "stiffening", "unbound")} | model["equations"]
    texts |= {slot: term for part in model["parts"].values() for slot, term in part.items()}

    class Names(dict):
        def __missing__(self, name):
            return eval(texts[name], {}, self)

    def names(y):
        values = {name: np.array(x) for name, x in model["values"].items()}
        flow = {"shear": 3.0, "pull_x": 0, "pull_y": 0, "pull_z": 0}
        return Names(
            values | flow | dict(zip(("xx", "xy", "yy", "zz"), y.reshape(4, 2), strict=True))
        )

    def field(_, y):
        return np.ravel([names(y)[f"{x}_rate"] for x in ("xx", "xy", "yy", "zz")])

    end = names(solve_ivp(field, (0, 2), np.zeros(8), rtol=1e-10, atol=1e-12).y[:, -1])
    exact = giesekus_in_scipy(3.0 * np.eye(3, k=1) * [[1], [0], [0]], np.array([2.0]))[0, 0, 1]
    assert end["mode_shear"].sum() + end["viscous_shear"] == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize(
    ("parts", "values", "message"),
    [
        (["Maxwel"], {}, "no part"),
        (["anisotropic drag"], {}, "needs"),
        (["Maxwell", "FENE"], {}, "exclude"),
        (["solvent", "breakdown"], {}, "acts through"),
        (["solvent"], {"viscosity": 1.0}, "solvent_viscosity"),
        (["solvent"], {"solvent_viscosity": -1.0}, "not physical"),
        (["solvent"], {"solvent_viscosity": [1.0, 2.0]}, "shape"),
        (["Maxwell"], {"modulus": [1.0, 2.0], "relaxation_time": [1.0] * 3}, "shape"),
        (["Maxwell"], {"modulus": 1.0, "relaxation_time": 0.0}, "not finite at rest"),
        (["Maxwell"], {"modulus": [1.0] * 65, "relaxation_time": 1.0}, "1 to 64"),
    ],
)
def test_what_is_no_assembly_is_refused(parts, values, message):
    with pytest.raises(rj.InputError, match=message):
        rj.Assembly(parts, values)


@pytest.mark.parametrize(
    "change",
    [
        {"parts": {"x": {"viscous": "__import__('os')"}}},
        {"parts": {"x": {"nowhere": "k"}}},
        {"parts": {"x": {"viscous": "xx"}}, "values": {"xx": 1}},
        {"parts": []},
        {"values": {"modulus": "1"}},
        {"equations": {"xx_rate": "0"}},
        {"format": 3},
    ],
)
def test_a_spoilt_model_file_is_refused(change):
    with pytest.raises(rj.InputError):
        from_model(to_model(GIESEKUS) | change)


def test_a_scalar_law_says_that_it_knows_no_extension():
    with pytest.raises(rj.InputError, match="--tensor"):
        rj.simulate(rj.CARBOPOL, protocols.startup(1.0, 1.0, flow="uniaxial"))


@pytest.mark.parametrize("seed", range(3))
def test_exported_source_computes_the_assembly(seed, tmp_path):
    rng = np.random.default_rng(seed)
    law = random_assembly(rng, ["three structures", "pom-pom", "contacts"][seed])
    tensor, shares = rng.uniform(0.1, 0.5, (4, law.modes)), rng.random(law.structures)
    known = variables(tensor, list(shares)) | motion(-1.7, FLOWS["shear"])
    kinetics = law.kinetics(*law.evaluate(("breaking", "healing", "spread"), known, np))
    rates = np.transpose(law.evaluate(RATES, known, np)).ravel()[: 4 * law.modes]
    rates = [
        *rates,
        *(up * (1 - x) - down * x for x, (up, down) in zip(shares, kinetics, strict=True)),
    ]
    shear, _, viscous, _ = law.stresses(known, np)
    state = np.r_[tensor.T.ravel(), shares]

    (tmp_path / "law.py").write_text(rj.to_python(law))
    exported = runpy.run_path(str(tmp_path / "law.py"))
    assert_allclose(exported["derivative"](state, 0, -1.7, 0), rates, rtol=1e-9)
    assert exported["stresses"](state, 0, -1.7, 0)[0] == pytest.approx(
        shear.sum() + np.mean(viscous)
    )
    if shutil.which("cc"):
        (tmp_path / "law.c").write_text(rj.to_c(law))
        flags = "-std=c99 -Wall -Wextra -pedantic -Werror -shared -fPIC law.c -o law.so -lm"
        subprocess.run(["cc", *flags.split()], cwd=tmp_path, check=True)
        found, motions = (ctypes.c_double * state.size)(), map(ctypes.c_double, (0, -1.7, 0))
        library = ctypes.CDLL(str(tmp_path / "law.so"))
        library.derivative((ctypes.c_double * state.size)(*state), *motions, found)
        assert_allclose(list(found), rates, rtol=1e-9)
