"""Choosing among laws that fit alike, where left-out tests cannot tell them apart."""

from collections.abc import Collection
from itertools import islice

import numpy as np

from ..data import relative_absolute_error
from ..rheometer import Grid, protocols, solve
from .checks import Caution
from .evidence import observations
from .least_squares import FitResult
from .scales import Scales
from .search import Search
from .validation import smooth_errors

_VOTERS = 24


def consensus(search: Search, allowed: Collection[Caution]) -> FitResult:
    """The plausible law that the others contradict least, of those that need no other caution.

    Many laws fit a few waveforms and part ways between them. A very close fit earns little here,
    and whatever can switch on unseen between the amplitudes pays for one more term.
    """
    space, records, policy = search.objective.space, search.objective.records, search.policy
    count = observations(records).sum()

    def doubt(fit: FitResult) -> float:
        error = smooth_errors(records, fit.response).mean()
        cost = fit.point.penalty(misfit=True) + policy.term_penalty * fit.point.abrupt
        return float(count * np.log(error**2 + policy.unproven**2) + cost)

    def may_vote(fit: FitResult) -> bool:
        return search.is_physical(fit) and {*search.inspection(fit).cautions} <= {*allowed}

    fits = list(islice(filter(may_vote, sorted(search.ranked(), key=doubt)), _VOTERS))
    strains = filter(None, map(Scales.strain_of, search.objective.data.experiments))
    smallest = min([space.scales.strain / 10, *strains])
    amplitudes = np.geomspace(smallest, space.scales.strain, 6)
    cycles = [protocols.oscillation(x, space.scales.omega) for x in amplitudes[1:-1]]
    grid = Grid.of(cycles, space.template)
    stress = np.array([[cycle.stress for cycle in solve(x.point.template, grid)] for x in fits])
    apart = np.fmin(relative_absolute_error(stress[:, None], stress), 1).mean(axis=-1)
    excess = np.array([doubt(x) - doubt(fits[0]) for x in fits])
    # A search finds many variants of its leader. Those that predict alike share one vote.
    votes = np.exp(-excess / policy.temperature) / np.sum(apart < policy.different, axis=1).clip(1)
    dissent = apart @ votes
    return fits[int(np.argmin(np.where(excess < policy.window, dissent, np.inf)))]
