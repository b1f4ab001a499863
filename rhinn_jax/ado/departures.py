"""Where our method differs from the published one, with a switch for each difference."""

import re
from dataclasses import dataclass, fields

from ..errors import InputError


@dataclass(frozen=True)
class Departures:
    """Each is on by default. With it off, the method does what the paper or its source does.

    Attributes:
        experiment_input: The network has a one-hot input for the experiment.
        phase_inputs: It has the cosine and sine of the phase, and not only time and strain.
        own_scales: Each experiment is scaled by its own size, and not by the largest one's.
        distinct_columns: Of two identical columns, one is removed.
        averaged_weights: A round hands on a running mean of its weights, and not the last ones.
        threshold_grid: STRidge's thresholds lie on a grid, and are not searched one by one.
        current_penalty: The penalty for a term is `sparsity` times the residual of this round's
            dense fit, and not the whole residual of the first round's.
        pruning: The winner loses any term that does not earn its penalty.
        first_order: σ̈ is not a candidate.
    """

    experiment_input: bool = True
    phase_inputs: bool = True
    own_scales: bool = True
    distinct_columns: bool = True
    averaged_weights: bool = True
    threshold_grid: bool = True
    current_penalty: bool = True
    pruning: bool = True
    first_order: bool = True

    @classmethod
    def named(cls, method: str) -> "Departures":
        """From "ours" or "published" and any switches, such as "ours-pruning"."""
        base, *changes = re.split(r"(?=[+-])", method)
        if base not in ("ours", "published") or any(x[1:] not in SWITCHES for x in changes):
            raise InputError(
                f"There is no method {method!r}. Write ours or published, and then -NAME or +NAME"
                f" to switch off or on any of: {', '.join(SWITCHES)}."
            )
        switched = {change[1:]: change[0] == "+" for change in changes}
        return cls(**dict.fromkeys(SWITCHES, base == "ours") | switched)


SWITCHES = tuple(field.name for field in fields(Departures))
OURS, PUBLISHED = Departures(), Departures.named("published")
