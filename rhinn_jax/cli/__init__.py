"""The `rhinn` command. Modules here import JAX only inside a command, so `--help` is instant."""

import typer

from .discover import demo, discover
from .running import run

app = typer.Typer(
    help="Turn rheometer waveforms into a closed-form constitutive equation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, discover):
    app.command()(command)


def main() -> None:
    run(app)
