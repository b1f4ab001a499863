"""Which entries of the dictionary are worth a fit: every shape at many scales, tried at once."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ..law import Part, Term
from ..law.evaluation import value
from ..law.parts import LETTERS, MODE_SLOTS
from ..selection.part_coordinates import PartPoint
from .dictionary import (
    FREE,
    VARIABLES,
    Carrier,
    Factor,
    carriers_for,
    coefficient_of,
    factors_of,
    free_letters,
    new_part,
    shaped,
    variables_for,
)
from .formula import parts_of, rebuilt
from .surrogate import Surrogate, projected

_SCALES, _FREE_POWERS = 9, (0.5, 1.4, 3.0)
_TAILS = 0.02, 0.995  # of the data's influence: where the scales begin and end
_LARGEST = 1e12  # value of a shape that can be of use
_ALIKE = 3  # moves that differ only in their shape


class _Table(NamedTuple):
    """Each factor of one variable at trial scales and powers, with its values at the nodes."""

    trials: list[tuple[Factor, float, float]]
    values: np.ndarray  # mode × node × trial


class _Move(NamedTuple):
    """A term that is added, perhaps in place of a part. If its carrier is a part, it is that one."""

    score: float
    without: Part | None
    carrier: Carrier | Part
    factor: Factor
    scale: float
    power: float
    coefficient: float


class Screen:
    """The dictionary at the nodes of a surrogate."""

    def __init__(self, surrogate: Surrogate) -> None:
        self.surrogate, self._known = surrogate, surrogate.known(surrogate.law)
        self._table, self._carried = cache(self._tabulate), cache(self._carry)

    def _tabulate(self, variable: str) -> _Table:
        x = value(Term(VARIABLES[variable].text), self._known, np)
        weights = sum(self.surrogate.influence[slot] for slot in self.surrogate.law.closures)
        everywhere, weights = np.broadcast_arrays(x, np.sqrt(weights) * (x > 0))
        if not weights.any():
            return _Table([], np.zeros((*x.shape, 0)))
        low, high = np.quantile(everywhere, _TAILS, weights=weights, method="inverted_cdf")
        scales = np.geomspace(max(low, 1e-5 * high), high, _SCALES)
        trials, values, letter = [], [], LETTERS[0]
        for factor in factors_of(variable):
            for power in _FREE_POWERS if factor.power == FREE else [factor.power]:
                for scale in scales.tolist() if factor.has_scale else [1.0]:
                    known = self._known | factor.values(letter, scale, power)
                    found = value(Term(factor.text(letter)), known, np, signed=False)
                    if found.max() < _LARGEST:
                        trials.append((factor, scale, power))
                        values.append(found)
        return _Table(trials, np.stack(values, axis=-1))

    def _carry(self, carrier: Carrier, variable: str) -> np.ndarray:
        known = self._known | {"creeping_rate": self.surrogate.objective.space.typical["creeping_rate"]}
        values = value(Term(f"1.0{carrier.text}"), known, np)
        return self.surrogate.columns(carrier.slot, values, self._table(variable).values)

    def moves(self, point: PartPoint) -> Iterator[PartPoint]:
        """The formula with a term added, swapped or multiplied by a shape, the most promising first."""
        single = [x for x in parts_of(point) if len(x.terms) == 1 and x.fills([*MODE_SLOTS, "viscous"])]
        moves = [move for without in (None, *single) for move in self._moves(point, without)]
        seen: Counter[Hashable] = Counter()
        for move in sorted(moves, key=lambda x: x.score):
            seen[kind := (move.without, move.carrier, move.factor.variable)] += 1
            if seen[kind] <= _ALIKE and (made := _made(point, move)) and made.is_allowed:
                yield made

    def _moves(self, point: PartPoint, without: Part | None) -> Iterator[_Move]:
        surrogate, law = self.surrogate, self.surrogate.law
        residuals, jacobian = surrogate.linearised(point, without)
        others = [x for x in parts_of(point) if x != without]
        shorter = rebuilt(point, others, {})
        blocks: list[tuple[Carrier | Part, str, np.ndarray]] = []
        if shorter and shorter.modes == point.modes:
            for carrier in carriers_for(shorter.template):
                if without is None or without.fills([carrier.slot]):
                    usable = set(variables_for(shorter.template, carrier.slot))
                    names = (x for x in variables_for(law, carrier.slot) if x in usable)
                    if "relaxation_time" in law.parameters or "relaxation_time" not in carrier.text:
                        blocks += [(carrier, x, self._carried(carrier, x)) for x in names]
        if without:
            ((slot, term),) = without.terms
            own = value(term, surrogate.known(point.template), np, signed=False)
            taken = {x.partition("_")[0] for x in without.parameters if without.letter}
            for name in (x for x in variables_for(law, slot) if x not in taken):
                blocks.append((without, name, surrogate.columns(slot, own, self._table(name).values)))
        target, policy = -projected(residuals, jacobian), point.space.policy
        discount = policy.misfit_discount if surrogate.objective.errors.misfit else 1
        for carrier, variable, columns in blocks:
            columns, is_new = projected(columns, jacobian), isinstance(carrier, Carrier)
            coefficients = target @ columns / (np.sum(columns**2, axis=0) + 1e-300)
            squares = np.sum((target[:, None] - columns * coefficients) ** 2, axis=0)
            best: dict[Factor, _Move] = {}
            for i in np.argsort(squares).tolist():
                factor, scale, power = self._table(variable).trials[i]
                # A shipped part has no coefficient to make up for a shape of another size.
                fits = is_new or coefficient_of(carrier) or factor.shape.is_one_at_rest
                if factor not in best and fits and coefficients[i] > 0:
                    cost = policy.part_penalty * (factor.size + is_new)
                    cost += policy.shape_penalty * (is_new or not carrier.letter)
                    score = surrogate.score(squares[i], is_new and shorter or point) + discount * cost
                    best[factor] = _Move(score, without, carrier, factor, scale, power, coefficients[i])
            yield from best.values()


def _made(point: PartPoint, move: _Move) -> PartPoint | None:
    others, carrier = [x for x in parts_of(point) if x != move.without], move.carrier
    letter = next(free_letters(parts_of(point)))
    if isinstance(carrier, Carrier):
        part, logs = new_part(carrier, move.factor, letter), {}
    else:
        part, logs = shaped(carrier, move.factor, letter := carrier.letter or letter), point.logs
    values = move.factor.values(letter, move.scale, move.power)
    changed = {name: np.log([x]) for name, x in values.items()}
    if name := coefficient_of(part):
        changed[name] = logs.get(name, np.zeros(1)).copy()
        changed[name][: 1 if name in point.tilted else None] += np.log(move.coefficient)
    return rebuilt(point, [*others, part], changed)
