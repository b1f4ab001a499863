"""What each of our departures from the paper is worth: python -m experiments.ablation --out DIR

A 4 × 50 network trains on waveforms simulated from Table 1: with all the departures, without each
in turn, and with none.
"""

from rhinn_jax.files import write_atomically

from .commands import Out, Preset, Seeds, main, markdown, swept


def ablation(out: Out, preset: Preset = "paper", seeds: Seeds = 3) -> None:
    """Switch off each departure from the published method."""
    from rhinn_jax import ado, sweep
    from rhinn_jax.ado.departures import SWITCHES

    from .recovery import HEADER, recovery

    methods = ["ours", *(f"ours-{switch}" for switch in SWITCHES), "published"]
    grid = sweep.Grid([ado.Network.depth], [ado.Network.width], range(seeds), methods=methods)
    rows = swept(sweep.table_1_study, out, grid, preset)
    table = ([x, *recovery([row for row in rows if row.member.method == x])] for x in methods)
    text = markdown(["Method", *HEADER], table)
    write_atomically(out / "ablation.md", text)
    print(text, end="")


if __name__ == "__main__":
    main(ablation)
