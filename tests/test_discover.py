import json
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from filelock import FileLock

import rhinn_jax as rj
from rhinn_jax.discovery.planning import plan
from rhinn_jax.files import write_atomically
from rhinn_jax.readers import write_tidy
from tests.materials import coefficients, cycles, maxwell

MAXWELL = maxwell(120.0, 2.0)


def rhinn(*arguments):
    command = [sys.executable, "-m", "rhinn_jax", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def table(tmp_path):
    write_tidy(tmp_path / "in.csv", cycles(MAXWELL))
    return tmp_path / "in.csv"


@pytest.mark.slow
def test_discover_gives_the_same_law_twice_and_leaves_jax_as_it_was(tmp_path):
    experiments = cycles(MAXWELL)
    first, second = (rj.discover(experiments, key=jax.random.key(3)) for _ in range(2))
    assert not jax.config.jax_enable_x64
    assert coefficients(first.law) == coefficients(second.law)
    assert coefficients(first.law) == pytest.approx({"rate": 120, "stress": -0.5}, rel=0.005)
    first.save(tmp_path / "model.json")
    model = json.loads((tmp_path / "model.json").read_text())
    assert model["terms"] == coefficients(first.law) and model["determined"] is True
    assert model["range"]["rate"] == pytest.approx(8.0, rel=1e-3)
    assert model["parameters"]["relaxation_time"]["unit"] == "s"
    assert all(low < model["terms"][t] < high for t, (low, high) in model["intervals"].items())


@pytest.mark.slow
def test_held_out_experiments_get_their_own_error():
    stiffer = cycles(maxwell(150.0, 2.0), noise=0)
    found = rj.discover(cycles(MAXWELL), held_out=stiffer)
    assert found.held_out_error == pytest.approx(0.2, abs=0.003)


def test_an_amplitude_sweep_is_thinned_and_what_is_useless_is_left_out():
    sweep = cycles(MAXWELL, design=[(a, 1.0) for a in np.geomspace(0.01, 3, 12)])
    noisy = cycles(MAXWELL, noise=0.4, design=[(1e-4, 1.0)])
    time = np.arange(1.0, 60)
    pre_shear = rj.Experiment(time, 300 * time, 70 + 0.01 * time, name="first")
    rest = rj.Experiment(time, 0 * time, 0 * time, name="second")
    training, held_out, notes, *_ = plan([pre_shear, rest, *noisy, *sweep], hold_out=True)
    assert {*training, *held_out} == {*sweep} and len(held_out) == 4
    assert training[0] is sweep[0] and training[-1] is sweep[-1]
    for words in ("'first': pre-shear", "'second': its strain is constant", "lost in noise"):
        assert words in " ".join(notes)


def test_a_long_oscillation_becomes_its_transient_and_its_steady_cycle():
    time = np.linspace(0, 80 * np.pi, 8000)
    steady = MAXWELL(1.0, 1.0, time)
    record = rj.Experiment(time, np.sin(time), steady - steady[0] * np.exp(-time / 2))
    parts = plan([record], hold_out=True).training
    assert [x.start for x in parts] == ["rest", "cycle"]
    assert sum(x.time.size for x in parts) == time.size


def test_the_demo_recovers_the_five_large_terms_of_table_1(tmp_path):
    done = rhinn("demo", "--out", tmp_path)
    assert done.returncode == 0 and "σ̇" in done.stdout
    terms = json.loads((tmp_path / "model.json").read_text())["terms"]
    assert terms.pop("accel") > 0
    large = {term: c for term, c in coefficients(rj.CARBOPOL).items() if term != "accel"}
    assert terms == pytest.approx(large, rel=0.02)
    assert (tmp_path / "report.html").stat().st_size > 10_000


def test_noise_exits_with_status_1_and_keeps_the_earlier_model(tmp_path):
    write_tidy(tmp_path / "noise.csv", cycles(MAXWELL, noise=50))
    (tmp_path / "model.json").write_text("earlier")
    done = rhinn("discover", tmp_path / "noise.csv", "--out", tmp_path)
    assert done.returncode == 1 and "No law found" in done.stderr
    assert (tmp_path / "model.json").read_text() == "earlier"


def test_a_folder_that_is_busy_or_cannot_be_made_is_refused(table, tmp_path):
    with FileLock(tmp_path / ".lock"):
        busy = rhinn("discover", table, "--out", tmp_path)
    assert busy.returncode == 2 and "Another run" in busy.stderr
    blocked = rhinn("discover", table, "--out", table / "inside")
    assert blocked.returncode == 2 and "inside" in blocked.stderr


def test_an_input_is_never_overwritten(table, tmp_path):
    model = table.rename(tmp_path / "model.json")
    done = rhinn("discover", model, "--out", tmp_path)
    assert done.returncode == 2 and "would be overwritten" in done.stderr


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "result", "old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*result"):
        write_atomically(tmp_path / "result", "new")
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("result", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_with_a_message(table, tmp_path):
    # A test run in the background ignores SIGINT, and its children would too.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = f"{listen}; from rhinn_jax.cli import main; main()"
    command = [sys.executable, "-c", program, "discover", table, "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert "Fitting" in run.stderr.readline()
        run.send_signal(signal.SIGINT)
        message = run.stderr.read()
    assert run.returncode == 130 and "Interrupted" in message and "Traceback" not in message
    assert not (tmp_path / "model.json").exists()


def test_importing_changes_no_setting_and_loads_no_plotting_or_table_library():
    program = (
        "import sys, rhinn_jax as rj, rhinn_jax.cli; assert 'jax' not in sys.modules;"
        "rj.discover, rj.simulate, rj.read; import jax; assert not jax.config.jax_enable_x64;"
        "assert not {'matplotlib', 'pandas', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
def test_measured_carbopol_is_predicted_between_its_amplitudes(shared):
    train, test = (rj.read(shared / f"measured/carbopol-four/{x}.csv") for x in ("train", "test"))
    found = rj.discover(train, held_out=test)
    assert found.held_out_error < 0.04 and not found.determined
