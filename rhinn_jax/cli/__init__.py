"""The `rhinn` command. Modules here import JAX only inside a command, so `--help` is instant."""

import typer

from .running import run

app = typer.Typer(
    help="Turn rheometer waveforms into a closed-form constitutive equation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    run(app)
