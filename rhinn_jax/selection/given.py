"""Fitting a model that the user names or brings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import LabTest, require_trainable
from ..errors import InputError, NoLawFound
from ..law import PARTS, RICH_LIBRARY, Assembly, Law, Library, Part, ShiftedLaw
from ..law.assemblies import NamedAssembly
from ..law.assembly import MAX_MODES, mode_parameters, parameter_names, quantity
from ..law.families import Family
from .artefacts import Forecasts
from .choice import Choice
from .coordinates import TermPoint
from .evidence import Errors
from .least_squares import least_squares
from .limits import Limits, require_known
from .part_coordinates import PartPoint
from .part_search import PartSearch, linear_spectrum
from .part_space import SPECTRUM, PartSpace
from .part_starts import Menu
from .policy import Policy
from .scales import Scales
from .search import Search
from .space import Space
from .term_search import TermSearch

Model = Law | Family | Assembly | NamedAssembly
_STEPS = 60


def fitted(
    model: Model,
    tests: Sequence[LabTest],
    limits: Limits,
    modes: int | None,
    policy: Policy,
    moves: bool = True,
) -> Choice:
    """The model's best fit, under the errors that it leaves. Unless it `moves`, a law as it is."""
    if isinstance(model, ShiftedLaw):
        raise InputError("The law depends on a condition. Give law.at(value), or use rj.fit.")
    require_trainable(tests)
    # What a given model cannot follow is its own misfit, unless an artefact explains all of it.
    policy = replace(policy, artefact_gain=0.0)
    if isinstance(model, Law | Family) and any("n1" in x.measured for x in tests):
        tests = [x.replace(n1=None) for x in tests]  # pyright: ignore[reportAttributeAccessIssue]
    if modes is not None and not isinstance(model, NamedAssembly):
        raise InputError("Only a named assembly takes a number of modes. Leave it out.")
    if isinstance(model, NamedAssembly):
        search = _named_assembly(model, tests, limits, modes, policy)
    elif isinstance(model, Family):
        require_known(limits, model.parameters, model.parameters)
        library = Library([], **dict(RICH_LIBRARY.ranges))
        space = Space(library, Scales.of(tests), policy, reserved=[model.example], limits=limits)
        (search := TermSearch.over(space, tests)).add_families([model], spread=8)
    else:
        if isinstance(model, Law):
            search, point = _free_law(model, tests, limits, policy)
        else:
            search, point = _assembly(model, tests, limits, policy)
        search.keep(least_squares(search.objective, point, steps=_STEPS * moves))
    if not search.fits:
        raise NoLawFound("The model cannot be integrated over these experiments.")
    first = Choice.of(search, search.ranked()[0])
    errors = Errors.of(search.objective.records, first.fit.response)
    choice = first.under(errors, steps=_STEPS * moves, tolerance=1e-4)
    if moves and 0 < errors.misfit < policy.artefact_misfit:
        artefacts = Forecasts(choice.objective, [choice.fit]).called_for()
        if artefacts.size:
            objective = choice.objective.through(artefacts)
            fit = least_squares(objective, choice.fit.point, choice.fit.guess)
            errors = Errors.of(objective.records, fit.response)
            return Choice(search, objective, fit).under(errors, steps=_STEPS, tolerance=1e-4)
    return choice


def _free_law(
    law: Law, tests: Sequence[LabTest], limits: Limits, policy: Policy
) -> tuple[Search, TermPoint]:
    if not (recipe := law.recipe()).terms:
        raise NoLawFound("No term is left in the equation for stress.")
    space = Space(Library([]), Scales.of(tests), policy, reserved=[recipe], limits=limits)
    require_known(limits, map(space.name_of, sorted(space.entries(recipe))), space.parameters)
    return TermSearch.over(space, tests), TermPoint.of(space, recipe)


def _assembly(
    law: Assembly, tests: Sequence[LabTest], limits: Limits, policy: Policy
) -> tuple[Search, PartPoint]:
    law.require_formula("fit or assess")
    law = law.pruned()
    _require_parameters(
        limits, law.parts, law.modes, [k for k, x in law.parameters.items() if x.ndim]
    )
    space = PartSpace(tests, policy, law.parts, limits, known=law)
    logs = {name: np.log(np.maximum(np.ravel(x), 1e-30)) for name, x in law.parameters.items()}
    point = PartPoint.of(space, frozenset(space.parts), logs)
    return PartSearch.over(space, tests, Menu((), ()), resolution=2), point


def _named_assembly(
    model: NamedAssembly,
    tests: Sequence[LabTest],
    limits: Limits,
    modes: int | None,
    policy: Policy,
) -> Search:
    # A limit on an optional part's first parameter puts the part in or, at zero, leaves it out.
    limited = {
        x: limits[first] for x in model.optional if (first := PARTS[x].parameters[0]) in limits
    }
    off = [name for name, ends in limited.items() if ends == (0, 0)]
    limits = {
        k: x for k, x in limits.items() if k not in [PARTS[name].parameters[0] for name in off]
    }
    wanted = (*model.parts, *(name for name in limited if name not in off))
    model = NamedAssembly(model.name, wanted, tuple(x for x in model.optional if x not in limited))
    parts = [PARTS[name] for name in (*model.parts, *model.optional)]
    has_modes = "modulus" in mode_parameters(parts)
    if modes is not None and not (has_modes and 0 < modes <= MAX_MODES):
        remedy = f"Give 1 to {MAX_MODES}." if has_modes else f"{model.name} has none."
        raise InputError(f"The number of modes is {modes}. {remedy}")
    if modes is None and has_modes and limits.keys() & set(SPECTRUM):
        modes = 1  # a limit on "the" modulus or time speaks of one mode
    _require_parameters(limits, parts, modes or 0, SPECTRUM)
    menu = Menu([model], model.optional, modes, dependence=False)
    search = PartSearch.over(PartSpace(tests, policy, parts, limits), tests, menu)
    search.start(linear_spectrum(tests, policy) if has_modes else None)
    search.explore()
    return search.confirmed()


def _require_parameters(
    limits: Limits, parts: Sequence[Part], modes: int, several: Sequence[str]
) -> None:
    shared = parameter_names(parts)
    names = [*shared, *(f"{x}_{i + 1}" for x in several if x in shared for i in range(modes))]
    require_known(limits, names, names)
    for name, (low, high) in limits.items():
        _, _, least, most = quantity(name if name in shared else name.rpartition("_")[0])
        if high < least or low > most:
            raise InputError(f"{name} is physical only from {least:g} to {most:g}. Allow it that.")
