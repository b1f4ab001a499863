"""Which entries of the dictionary are worth a fit: every shape at many scales, tried at once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..law import Part, Term
from ..law.evaluation import value
from ..law.parts import LETTERS, MODE_SLOTS
from ..selection.part_coordinates import PartPoint
from ..selection.part_space import PartSpace
from .dictionary import (
    FREE,
    VARIABLES,
    Carrier,
    Factor,
    carriers_for,
    coefficient_of,
    factors_in,
    factors_of,
    free_letters,
    new_part,
    reshaped,
    shaped,
    variables_for,
)
from .formula import parts_of, rebuilt
from .surrogate import Surrogate, projected

_SCALES, _FREE_POWERS = 9, (0.5, 1.4, 3.0)
_TAILS = 0.02, 0.995  # of the data's influence: where the scales begin and end
_LARGEST = 1e12  # value of a shape that can be of use
_NEARBY = np.geomspace(0.4, 2.5, 9)  # times a fitted scale
_SHAPEABLE = (*MODE_SLOTS, "viscous")
_ALIKE = 3  # moves that differ only in their shape


class _Table(NamedTuple):
    """Each factor of one variable at trial scales and powers, with its values at the nodes."""

    trials: list[tuple[Factor, float, float]]
    values: np.ndarray  # mode × node × trial


class _Block(NamedTuple):
    """The terms that some factors make with one carrier, and their effects on the residuals."""

    kind: Hashable
    make: Callable[[Factor], Part]
    table: _Table
    columns: np.ndarray


class _Move(NamedTuple):
    """A part that is added, perhaps in place of another."""

    score: float
    kind: Hashable
    without: Part | None
    part: Callable[[], Part]
    trial: tuple[Factor, float, float]
    coefficient: float


class Screen:
    """The dictionary at the nodes of a surrogate."""

    def __init__(self, surrogate: Surrogate) -> None:
        self.surrogate, self._known = surrogate, surrogate.known(surrogate.law)
        self._table, self._carried = cache(self._over_the_range), cache(self._carry)

    def _over_the_range(self, variable: str) -> _Table:
        x = value(Term(VARIABLES[variable].text), self._known, np)
        weights = sum(self.surrogate.influence[slot] for slot in self.surrogate.law.closures)
        x, weights = np.broadcast_arrays(x, np.sqrt(weights) * (x > 0) + 1e-300)
        low, high = np.quantile(x, _TAILS, weights=weights, method="inverted_cdf").clip(1e-12)
        return _tabulated(variable, self._known, np.geomspace(max(low, 1e-5 * high), high, _SCALES))

    def _carry(self, carrier: Carrier, variable: str) -> np.ndarray:
        space = self.surrogate.objective.space
        assert isinstance(space, PartSpace)
        creeping = space.typical["creeping_rate"]
        values = value(Term(f"1.0{carrier.text}"), {"creeping_rate": creeping} | self._known, np)
        return self.surrogate.columns(carrier.slot, values, self._table(variable).values)

    def moves(self, point: PartPoint) -> Iterator[PartPoint]:
        """The formula with a term added, swapped or times a shape, the most promising first."""
        terms = [x for x in parts_of(point) if len(x.terms) == 1 and x.fills(_SHAPEABLE)]
        moves = [*self._moves(point, None, self._added(point, None))]
        for part in terms:
            blocks = *self._added(point, part), *self._multiplied(point, part)
            moves += self._moves(point, part, blocks)
        return _in_order(point, moves)

    def reshapings(self, point: PartPoint) -> Iterator[PartPoint]:
        """The formula with another shape at about the same scale, the most promising first."""
        each = (self._moves(point, x, self._reshaped(point, x)) for x in point.distilled)
        return _in_order(point, [move for moves in each for move in moves])

    def _added(self, point: PartPoint, without: Part | None) -> Iterator[_Block]:
        law, letter = point.template, next(free_letters(parts_of(point)))
        for carrier in carriers_for(law):
            for variable in variables_for(law, carrier.slot):
                if without is None or without.fills([carrier.slot]):
                    make, columns = (
                        partial(new_part, carrier, letter=letter),
                        self._carried(carrier, variable),
                    )
                    yield _Block((carrier, variable), make, self._table(variable), columns)

    def _multiplied(self, point: PartPoint, part: Part) -> Iterator[_Block]:
        letter = part.letter or next(free_letters(parts_of(point)))
        for variable in variables_for(point.template, part.terms[0][0]):
            if variable not in [x.variable for x in factors_in(part)]:
                table, make = self._table(variable), partial(shaped, part, letter=letter)
                yield _Block(variable, make, table, self._times(point, part, table))

    def _reshaped(self, point: PartPoint, part: Part) -> Iterator[_Block]:
        for old in factors_in(part):
            name, known = (
                f"{old.variable}_scale_{part.letter}",
                self.surrogate.known(point.template),
            )
            if old.has_scale:
                table = _tabulated(old.variable, known, np.median(known[name]) * _NEARBY)
                columns = self._times(point, reshaped(part, old, None), table)
                yield _Block(old, partial(reshaped, part, old), table, columns)

    def _times(self, point: PartPoint, part: Part, table: _Table) -> np.ndarray:
        ((slot, term),) = part.terms
        own = value(term, self.surrogate.known(point.template), np, signed=False)
        return self.surrogate.columns(slot, own, table.values)

    def _moves(
        self, point: PartPoint, without: Part | None, blocks: Iterable[_Block]
    ) -> Iterator[_Move]:
        """For each factor of each block, the trial that would fit best if the fit were linear."""
        surrogate, others = self.surrogate, [x for x in parts_of(point) if x != without]
        residuals, jacobian = surrogate.linearised(point, without)
        target = -projected(residuals, jacobian)
        for kind, make, table, columns in blocks:
            columns = projected(columns, jacobian)
            coefficients = target @ columns / (np.sum(columns**2, axis=0) + 1e-300)
            squares = np.sum((target[:, None] - columns * coefficients) ** 2, axis=0)
            # The cost of one factor tells that of the others.
            example = make(first := table.trials[0][0])
            if not (
                trial := rebuilt(
                    point, [*others, example], _logs(example, (first, 1.0, 1.0), 1.0, point)
                )
            ):
                continue
            seen = set[Factor]()
            for i in np.argsort(squares).tolist():
                factor = table.trials[i][0]
                # A shipped part has no coefficient to make up for a shape of another size.
                suits = coefficient_of(example) or factor.shape.is_one_at_rest
                if factor not in seen and suits and coefficients[i] > 0:
                    seen.add(factor)
                    score = surrogate.score(squares[i], trial, factor.size - first.size)
                    part = partial(make, factor)
                    yield _Move(
                        score, (without, kind), without, part, table.trials[i], coefficients[i]
                    )


def _tabulated(variable: str, known: dict[str, np.ndarray], scales: np.ndarray) -> _Table:
    trials, values, letter = [], [], LETTERS[0]
    for factor in factors_of(variable):
        term = factor.term(letter)
        for power in _FREE_POWERS if factor.power == FREE else [factor.power]:
            for scale in scales.tolist() if factor.has_scale else [1.0]:
                found = value(term, known | factor.values(letter, scale, power), np, signed=False)
                if found.max() < _LARGEST:
                    trials.append((factor, scale, power))
                    values.append(found)
    return _Table(trials, np.moveaxis(np.stack(values), 0, -1))


def _logs(
    part: Part, trial: tuple[Factor, float, float], coefficient: float, point: PartPoint
) -> dict[str, np.ndarray]:
    """Of the parameters that a new factor brings to a part, and of its coefficient."""
    factor, scale, power = trial
    logs = {k: np.log([x]) for k, x in factor.values(part.letter or "", scale, power).items()}
    if name := coefficient_of(part):
        logs[name] = point.logs.get(name, np.zeros(1)).copy()
        logs[name][: 1 if name in point.tilted else None] += np.log(coefficient)
    return logs


def _in_order(point: PartPoint, moves: Sequence[_Move]) -> Iterator[PartPoint]:
    seen: Counter[Hashable] = Counter()
    for move in sorted(moves, key=lambda x: x.score):
        seen[move.kind] += 1
        if seen[move.kind] <= _ALIKE:
            parts = [*(x for x in parts_of(point) if x != move.without), part := move.part()]
            made = rebuilt(point, parts, _logs(part, move.trial, move.coefficient, point))
            if made and made.is_allowed:
                yield made
