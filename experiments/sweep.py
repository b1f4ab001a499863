"""The paper's study of depth 1 to 10 and width 10 to 100: python -m experiments.sweep --out DIR

It is `rhinn sweep`, whose defaults are that study on waveforms simulated from Table 1.
"""

import typer

from rhinn_jax.cli.running import run
from rhinn_jax.cli.sweep import sweep

if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(sweep)
    run(app)
