"""The `rhinn` command. Modules here import JAX only inside a command, so `--help` is instant."""

import sys

import typer

from .discover import demo, discover
from .draw import draw
from .export import export
from .fit import fit
from .predict import predict
from .read import read
from .running import run
from .simulate import simulate
from .sweep import sweep

app = typer.Typer(
    help="Turn a rheometer's files into a closed-form constitutive equation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, discover, fit, predict, simulate, export, draw, read, sweep):
    app.command()(command)


def main() -> None:
    run(app, accelerators=sys.argv[1:2] == ["sweep"])
