"""Whether any small and any large waveform will do: python -m experiments.pairs --out DIR

A 4 × 50 network trains on pairs of cycles simulated from Table 1, from the ends of the paper's
ranges, and on each cycle of its own pair alone.
"""

from functools import partial

from rhinn_jax.files import write_atomically

from .commands import Out, Preset, Seeds, main, markdown, swept

_OMEGAS, _SMALL, _LARGE = (1.0, 0.316), (0.00562, 0.1), (1.0, 10.0)
DESIGNS = [
    *(((small, large), omega) for omega in _OMEGAS for small in _SMALL for large in _LARGE),
    ((0.01,), 1.0),
    ((10.0,), 1.0),
]


def pairs(out: Out, preset: Preset = "paper", seeds: Seeds = 2) -> None:
    """Train on many pairs of waveforms, and on single ones."""
    from rhinn_jax import ado, sweep

    from .recovery import HEADER, recovery

    grid, table = sweep.Grid([ado.Network.depth], [ado.Network.width], range(seeds)), []
    for amplitudes, omega in DESIGNS:
        study = partial(sweep.table_1_study, training_cycles=[(x, omega) for x in amplitudes])
        name = " and ".join(f"{x:g}" for x in amplitudes)
        rows = swept(study, out / f"{name} at {omega:g}".replace(" ", "-"), grid, preset)
        table.append([name, f"{omega:g}", *recovery(rows)])
    text = markdown(["Strains", "rad/s", *HEADER], table)
    write_atomically(out / "pairs.md", text)
    print(text, end="")


if __name__ == "__main__":
    main(pairs)
