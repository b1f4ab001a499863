import subprocess
import sys

import pytest

from rhinn_jax.cli import inputs
from rhinn_jax.errors import InputError
from rhinn_jax.readers import read
from tests.exports import as_text, rheocompass, trios


def rhinn(*arguments):
    command = [sys.executable, "-m", "rhinn_jax", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


@pytest.fixture
def sweep(tmp_path):
    (path := tmp_path / "sweep.csv").write_bytes(as_text(rheocompass()))
    return path


def test_read_lists_experiments_says_what_it_skipped_and_writes_a_table(tmp_path):
    (tmp_path / "gel.txt").write_bytes(as_text(trios(), "\t"))
    result = rhinn("read", tmp_path / "gel.txt", "--out", tmp_path / "tidy.csv")
    _, sine, growth, curve = (" ".join(line.split()) for line in result.stdout.splitlines())
    assert sine.startswith("1 Sine Strain - 2 oscillation cycle 200% 2 rad/s (0.3183 Hz) 129 ")
    assert growth.startswith("2 Stress growth - 4 steady rate rest 0.5 /s 40 ")
    assert curve == "3 Flow sweep - 3 flow curve 0.1 to 100 /s 16"
    assert "skipped 'Amplitude sweep - 1'" in result.stderr
    assert [e.stress.size for e in read(tmp_path / "tidy.csv")] == [129, 40, 16]


def test_read_never_overwrites_its_input(sweep):
    before = sweep.read_bytes()
    result = rhinn("read", sweep, "--out", sweep)
    assert (result.returncode, sweep.read_bytes()) == (2, before)
    assert "Traceback" not in result.stderr


def test_reading_loads_no_heavy_library(sweep):
    script = (
        "import sys; from rhinn_jax.cli.read import read; read([sys.argv[1]]);"
        "assert not {'jax', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-X", "utf8", "-c", script, sweep], check=True)


@pytest.mark.parametrize(
    ("only", "hold_out", "kept", "held"),
    [
        (None, None, [1, 2, 3], []),
        (["*point*"], ["3"], [2], [3]),
        (["1,3"], None, [1, 3], []),
        (["LAOS"], ["2-3"], [1], [2, 3]),
    ],
)
def test_experiments_are_picked_by_name_pattern_or_number(sweep, only, hold_out, kept, held):
    numbers = {experiment.name: number for number, experiment in enumerate(read(sweep), 1)}
    chosen = inputs.load([sweep], only=only, hold_out=hold_out)
    assert [[numbers[e.name] for e in group] for group in chosen] == [kept, held]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["2-4"]}, "picks none"),
        ({"hold_out": ["*"]}, "Every experiment is held out"),
        ({"columns": ["stress"]}, "NAME=VALUE"),
        ({"columns": ["force=2"]}, "does not take 'force'"),
        ({"units": ["time=%"]}, "s, ms, min"),
        ({"given": ["frequency=1 Hz"]}, "not a number"),
        ({"given": ["omega=-1"]}, "positive"),
        ({"given": ["gap=1"]}, "does not take 'gap'"),
    ],
)
def test_a_wrong_option_is_explained(sweep, options, message):
    with pytest.raises(InputError, match=message):
        inputs.load([sweep], **options)
