"""The paper's study of depth 1 to 10 and width 10 to 100: python -m experiments.sweep --out DIR

It is `rhinn sweep`, whose defaults are that study on waveforms simulated from Table 1.
"""

from rhinn_jax.cli.sweep import sweep

from .commands import main

if __name__ == "__main__":
    main(sweep)
