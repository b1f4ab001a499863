"""Several laws written on one template, so that one compiled program runs them all."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from .assembly import AnyLaw, Assembly
from .law import Law, Recipe
from .term import Term


def union(recipes: Sequence[Recipe], parameters: Iterable[str] = ()) -> Law:
    """A law with the terms of them all. Each coefficient is zero, and each parameter one."""
    terms: dict[str, dict[Term, float]] = {}
    states, values = {}, dict.fromkeys(parameters, 1.0)
    for recipe in recipes:
        values |= dict.fromkeys(recipe.parameters or (), 1.0)
        states |= recipe.states or {}
        for equation, side in recipe.sides().items():
            terms.setdefault(equation, {}).update({Term(str(term)): 0.0 for term in side})
    states = {name: {**state, "terms": terms[name]} for name, state in states.items()}
    return Law(terms["stress"], values, states)


def on_template(law: AnyLaw, others: Sequence[AnyLaw]) -> AnyLaw:
    """The law with the terms or parts of all the others of its kind too, but unused."""
    if isinstance(law, Law):
        template = union([x.recipe() for x in others if isinstance(x, Law)])
        numbers = carried(law.numbers(), law, template, template.numbers())
        return template.with_numbers(*np.split(numbers, [len(template.terms)]))
    assemblies = [x for x in others if isinstance(x, Assembly)]
    parts = tuple(dict.fromkeys(part for x in assemblies for part in x.parts))
    values = {name: np.mean(value) for x in assemblies for name, value in x.parameters.items()}
    values |= {"modulus": 0.0} if "modulus" in values else {}
    values = {k: np.full(max(law.modes, 1), x) for k, x in (values | law.parameters).items()}
    return Assembly.switched(parts, values, np.array([float(x in law.parts) for x in parts]))


def carried(
    rows: np.ndarray, source: AnyLaw, target: AnyLaw, absent: np.ndarray | None = None
) -> np.ndarray:
    """Rows that go with the `numbers` of one law, arranged for another. New ones are zero."""
    known, labels = dict(zip(_labels(source), rows, strict=True)), _labels(target)
    absent = np.zeros((len(labels), *rows.shape[1:])) if absent is None else absent
    return np.array([known.get(label, x) for label, x in zip(labels, absent, strict=True)])


def _labels(law: AnyLaw) -> list[Hashable]:
    terms = zip(law.equations, law.terms, strict=True) if isinstance(law, Law) else ()
    return [*terms, *sorted(law.parameters)]
