"""The `rhinn` command. Modules here import JAX only inside a command, so `--help` is instant."""

import sys

from .running import run


def main() -> None:
    def command() -> None:
        from .commands import app  # here, where Ctrl-C is already answered

        app(sys.argv[1:])  # left to find them, Typer would expand --only "LAOS*" on Windows

    run(command, accelerators=sys.argv[1:2] == ["sweep"])
