"""Reading tidy tables."""

import pandas as pd

from ..data import Experiment
from ..errors import InputError
from ..files import PathLike


def read(*sources: PathLike, both_signals: bool = True) -> list[Experiment]:
    """The experiments in tidy CSV files."""
    found = []
    for source in sources:
        table = pd.read_csv(source)
        for column in ["experiment", "time_s"] + both_signals * ["strain", "stress_pa"]:
            if column not in table:
                raise InputError(f"{source} has no column {column!r}. Add it.")
        for name, rows in table.groupby("experiment", sort=False):
            control = rows["control"].iloc[0] if "control" in rows else "strain"
            signals = rows["time_s"], rows.get("strain"), rows.get("stress_pa")
            found.append(Experiment(*signals, name=str(name), control=control))
    return found
