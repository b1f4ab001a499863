"""Exported laws in OpenFOAM, against closed forms, its own model and `simulate`.

Run with `pytest -m openfoam -s`, which prints the figures in the manual. RHINN_FOUND may name a
folder with ldpe/model.json and the like. Otherwise those laws are discovered, which takes minutes.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import rhinn_jax as rj
from rhinn_jax import assemblies, protocols
from rhinn_jax.cli.commands import app
from rhinn_jax.law import read_model
from rhinn_jax.openfoam import write_openfoam
from rhinn_jax.openfoam.cases import mean_relaxation_time
from rhinn_jax.openfoam.results import field, last_time, plane_mesh, probed, stream_function
from tests.test_tensor import HOSTILE, OWN_PARTS, as_matrix

pytestmark = [
    pytest.mark.openfoam,
    pytest.mark.skipif(not shutil.which("pimpleFoam"), reason="OpenFOAM is not on the PATH"),
    pytest.mark.usefixtures("x64"),
]

OLDROYD_B = assemblies.MAXWELL(modulus=0.2, relaxation_time=5.0, solvent_viscosity=0.1)
STOCK_MODEL = "simulationType laminar; laminar { model Maxwell; nuM 1; lambda 5; }"
STOCK_FIELD = """dimensions [0 2 -2 0 0 0 0]; internalField uniform (0 0 0 0 0 0);
boundaryField { #includeEtc "caseDicts/setConstraintTypes"
walls { type zeroGradient; } }"""


def command(*words, cwd=None):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


class Solver:
    """One folder for every export, so that the model around the law is compiled only once."""

    def __init__(self, folder):
        self.folder, self.cases = folder, {}

    def load(self, law, details=None, **options):
        for name in self.cases:
            shutil.rmtree(self.folder / name)
        self.cases = {x.name: x for x in write_openfoam(law, self.folder, details, **options)}
        assert "warning:" not in command("wmake", "libso", cwd=self.folder)

    def run(self, name, **flow):
        """The case's folder and log, with those numbers in its system/flow."""
        case = self.folder / name
        with (case / "system" / "flow").open("a") as file:
            file.writelines(f"{key} {x};\n" for key, x in flow.items())
        shutil.rmtree(case / "postProcessing", ignore_errors=True)
        command("blockMesh", "-case", case)
        log = command("pimpleFoam", "-case", case)
        assert "has no solution" not in log
        return case, log


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    return Solver(tmp_path_factory.mktemp("flow"))


@pytest.fixture(scope="module")
def found(request, tmp_path_factory):
    """The law and the details of a measured material."""

    def model(name):
        if not (path := folder / name / "model.json").exists():
            train = request.getfixturevalue("shared") / "lab" / name / "train"
            rj.discover(rj.read(train), tensor=True).save(path := discovered / f"{name}.json")
        return read_model(path)

    discovered, known = tmp_path_factory.mktemp("found"), {}
    folder = Path(os.environ.get("RHINN_FOUND") or discovered)
    return lambda name: known.get(name) or known.setdefault(name, model(name))


def waters_and_king(time):
    """The centre's speed, as a cosine series whose amplitudes obey two linear equations each."""
    speed = 0
    for n in range(60):
        k = (n + 0.5) * np.pi
        change = np.array([[-0.1 * k**2, 1, 10 * (-1) ** n / k], [-0.2 * k**2, -0.2, 0], [0, 0, 0]])
        speed += expm(time[:, None, None] * change)[:, 0, 2]
    return speed


def test_oldroyd_b_follows_waters_and_king_and_equals_the_stock_model(solver):
    assert_allclose(waters_and_king(np.array([2.2, 6.67, 99])), [7.381, 0.414, 2.2727], atol=1e-3)
    solver.load(OLDROYD_B, density=1.0)
    case, _ = solver.run("channel", width=1, force=5, duration=25, timeStep=0.02)
    time, ours = probed(case, "U")
    sigma = field(last_time(case) / "sigma", 40)

    for name, text in (("constant/turbulenceProperties", STOCK_MODEL), ("0/sigma", STOCK_FIELD)):
        kind = "volSymmTensorField" if name == "0/sigma" else "dictionary"
        header = f"FoamFile {{ format ascii; class {kind}; object {Path(name).name}; }}\n"
        (case / name).write_text(header + text)
    command("foamDictionary", "-entry", "nu", "-set", "0.1", case / "constant/transportProperties")
    assert "stress model Maxwell" in solver.run("channel")[1]

    error = np.abs(ours[::10, 0] - waters_and_king(time[::10])).max() / 7.381
    difference = np.abs(ours - probed(case, "U")[1]).max() / 7.381
    print(f"\nOf the peak: {error:.2%} from Waters and King, {difference:.1e} from the stock model")
    assert error < 0.02 and difference < 1e-4
    assert_allclose(sigma, field(last_time(case) / "sigma", 40), atol=1e-4 * np.abs(sigma).max())


def couette_errors(solver, law, **flow):
    """The largest error in the shear stress, point by point, and in N1, over the peak stress."""
    case = solver.cases["couette"]
    time, stress = probed(solver.run("couette", **flow)[0], "stress")
    tests = [protocols.startup(case.rate, case.duration / x) for x in (100, 1)]
    responses = [rj.simulate(law, test) for test in tests]
    times, shear, n1 = (
        np.concatenate([getattr(x, name)[1:] for x in responses])
        for name in ("time", "stress", "n1")
    )
    normal = np.interp(times, time, stress[:, 0] - stress[:, 3]) - n1
    errors = np.interp(times, time, stress[:, 1]) / shear - 1
    return np.abs(errors).max(), np.abs(normal).max() / np.abs([shear, n1]).max()


@pytest.mark.parametrize("share", [0.01, 0.1, 1])
@pytest.mark.parametrize("name", ["ldpe", "carbopol", "silica"])
def test_couette_flow_of_a_measured_material_is_what_simulate_gives(solver, found, name, share):
    law, details = found(name)
    solver.load(law, details, rate=(rate := share * details["range"]["rate"]))
    shear, n1 = couette_errors(solver, law)
    print(f"\n{name} at {rate:.3g} /s: shear stress within {shear:.3%}, N1 within {n1:.3%}")
    assert shear < 0.01 and n1 < 0.01


def test_a_melt_passes_the_contraction_with_a_positive_conformation(solver, found, tmp_path):
    law, details = found("ldpe")
    solver.load(law, details)
    case, log = solver.run("contraction")
    mesh, time, nominal = plane_mesh(case), last_time(case), solver.cases["contraction"]
    assert float(time.name) == pytest.approx(nominal.duration)

    reports = np.array(re.findall(r"conformation (\S+), cells limited (\d+)", log), float)
    written = [field(x, len(mesh.corners)).T for x in case.glob("*/tau*")]
    assert len(reports) == nominal.steps * nominal.iterations and len(written) >= law.modes
    assert min(np.linalg.eigvalsh(as_matrix(tau)).min() for tau in written) > -1
    assert reports[:, 0].min() > 0

    # For a Maxwell mode the second is the first at the wall's rate. It needs no mean of the times.
    weissenberg = mean_relaxation_time(law) * nominal.rate
    x, y = mesh.points[mesh.corners].mean(axis=1).T / nominal.width
    xx, xy, _, yy, _, _ = field(time / "stress", len(x))[np.argmin(np.hypot(x - 6, 9 * (y - 1)))]
    limited = reports[:, 1].mean() / (len(x) * law.modes)
    print(
        f"\nWi = {weissenberg:.3g}, N1/2σ = {(xx - yy) / abs(2 * xy):.2f} at the wall, least"
        f" eigenvalue {reports[:, 0].min():.1e}, {limited:.2%} of the steps limited"
    )
    assert weissenberg >= 1 and xx - yy >= 2 * abs(xy)

    stream = stream_function(mesh, time)
    outlet = stream[np.isclose(mesh.points[:, 0] / nominal.width, 0)]
    assert np.nanmax(outlet) - np.nanmin(outlet) == pytest.approx(nominal.speed * nominal.width**2)
    app(["draw", str(case), "--figure", str(tmp_path / "flow.png")], standalone_mode=False)
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")


def test_a_bingham_plug_has_its_closed_form_and_is_drawn(solver, tmp_path):
    solver.load(assemblies.BINGHAM(yield_stress=10.0, solvent_viscosity=1.0), rate=10.0)
    case, _ = solver.run("channel")
    mesh = plane_mesh(case)
    y = mesh.points[mesh.corners, 1].mean(axis=1) / 1e-3  # the wall bears 20 Pa, so half is a plug
    exact = 1e-3 * 10 * (0.25 - np.maximum(y - 0.5, 0) ** 2)
    assert_allclose(field(last_time(case) / "U", 40)[:, 0], exact, atol=5e-3 * exact.max())
    app(["draw", str(case), "--figure", str(tmp_path / "flow.svg")], standalone_mode=False)
    assert "Speed (mm/s)" in (tmp_path / "flow.svg").read_text(encoding="utf-8")


def test_steps_far_longer_than_the_relaxation_reach_the_flow_curve(solver):
    """A step lasts up to 10⁶ relaxation times, and its strain is 500 yield strains."""
    law = rj.Assembly(
        ["power-law yielding", "plasticity"],
        {"modulus": [1e3, 1e3], "relaxation_time": [1e-6, 1e-2], "elastic_limit": 0.01}
        | {"yield_index": 2.0, "yield_strain": [1e3, 0.01]},
    )
    solver.load(law, rate=5.0)
    with (solver.folder / "couette/system/controlDict").open("a") as file:
        file.write("deltaT 1; adjustTimeStep no; functions { timeSteps { enabled no; } }")
    time, stress = probed(solver.run("couette", duration=20, timeStep=1)[0], "stress")
    assert len(time) == 20
    assert stress[-1, 1] == pytest.approx(rj.predict(law, rj.FlowCurve([5.0])).stress[0], rel=1e-4)


def test_own_parts_and_hostile_text_compile_and_run_and_the_range_is_kept(solver):
    solver.load(OWN_PARTS, HOSTILE | {"range": {"rate": 0.5}}, rate=1.0)
    assert max(couette_errors(solver, OWN_PARTS)) < 0.01
    assert "the data covered 0.5 /s" in solver.run("couette", duration=0.01)[1]
    dictionary = solver.folder / "couette/constant/turbulenceProperties"
    keys = command("foamDictionary", "-keywords", dictionary).split()
    assert keys == ["FoamFile", "simulationType", "laminar"]
