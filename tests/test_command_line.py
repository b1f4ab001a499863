"""What every command shares: its help, its arguments and its cache."""

import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from rhinn_jax.cache import trim
from rhinn_jax.cli.commands import app


@pytest.mark.parametrize("command", [[], *([x.callback.__name__] for x in app.registered_commands)])
def test_help_shows_no_python_type(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).output
    assert "Usage" in shown
    assert not re.findall(r"<\w[^>\s]*>|\{[A-Za-z.]+\}", shown)


def test_ctrl_c_while_typer_loads_prints_no_traceback():
    program = """
import sys
class Interrupt:
    def find_spec(name, *_):
        if name == "typer":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt)
from rhinn_jax.cli import main
main()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (130, "Interrupted. No file is left half written.\n")


def test_the_cache_keeps_its_newest_entries_and_any_other_file(tmp_path):
    for age, name in enumerate(["new-cache", "middle-cache", "old-cache", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    trim(tmp_path, 250)
    assert {x.name for x in tmp_path.iterdir()} == {"new-cache", "middle-cache", "notes.txt"}


def test_an_entry_that_was_cut_short_is_replaced_in_silence(tmp_path):
    program = "import rhinn_jax.cache as c; c.use_cache(); import jax; print(jax.jit(abs)(-2.0))"
    environment = {k: x for k, x in os.environ.items() if not k.startswith("JAX_")}

    def run():
        options = {"env": environment | {"XDG_CACHE_HOME": str(tmp_path)}, "text": True}
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, **options)
        assert done.stdout == "2.0\n" and "cache" not in done.stderr

    run()
    (entry,) = tmp_path.glob("rhinn-jax/jit_abs-*")
    entry.write_bytes(entry.read_bytes()[:40])
    run()
    assert entry.stat().st_size > 40
