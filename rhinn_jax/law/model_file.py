"""`model.json`: a law in SI units that can be integrated without this package."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, write_atomically
from .assembly import EQUATIONS, AnyLaw, Assembly
from .evaluation import LARGEST_WHOLE_POWER
from .law import STATE_UNITS, Law
from .notation import PYTHON
from .parts import Part
from .shifted import ShiftedLaw
from .shifted_file import condition_to_model, shifted_from_model
from .term import Term

FREE_FORMAT, FULL_FORMAT = 1, 2  # the first holds only a plain equation in shear
MAX_BYTES, MAX_TERMS, MAX_STATES = 5_000_000, 200, 12
_TYPED_DIGITS = 8


def to_model(law: AnyLaw | ShiftedLaw) -> dict[str, Any]:
    """The law as the contents of a model file."""
    law = law.pruned()
    if isinstance(law, ShiftedLaw):
        return to_model(law.law) | {"format": FULL_FORMAT, "condition": condition_to_model(law)}
    return _assembly_model(law) if isinstance(law, Assembly) else _free_model(law)


def from_model(model: Any) -> AnyLaw | ShiftedLaw:
    """The law in the contents of a model file."""
    if not isinstance(model, dict):
        raise InputError('It must be a JSON object with "terms" or "parts".')
    if (version := model.get("format", FREE_FORMAT)) not in (FREE_FORMAT, FULL_FORMAT):
        raise InputError(f"It has format {version!r:.20}, not 1 or 2. Upgrade rhinn-jax.")
    if version == FREE_FORMAT:
        return _free_law(model)
    if (entry := model.get("condition")) is None:
        return _assembly(model)
    return shifted_from_model(_free_law(model) if "terms" in model else _assembly(model), entry)


def _assembly_model(law: Assembly) -> dict[str, Any]:
    law.require_formula("save")
    return {
        "format": FULL_FORMAT,
        "parts": {part.name: {slot: term.text for slot, term in part.terms} for part in law.parts},
        "values": {name: np.asarray(x).tolist() for name, x in law.parameters.items()},
        "equations": EQUATIONS,
    }


def _assembly(model: Mapping[str, Any]) -> Assembly:
    parts, values = model.get("parts"), model.get("values")
    if not isinstance(parts, dict) or not all(isinstance(x, dict) for x in parts.values()):
        raise InputError('"parts" must give each part its terms by slot, like {"viscous": "k"}.')
    if not isinstance(values, dict):
        raise InputError('"values" must give each parameter a number, or a list for the modes.')
    if sum(map(len, parts.values())) > MAX_TERMS:
        raise InputError(f"A law may have at most {MAX_TERMS} terms.")
    if model.get("equations", EQUATIONS) != EQUATIONS:
        raise InputError('"equations" are those of the format. Restore them, and edit "parts".')

    def numbers(name: str, x: Any) -> float | list[float]:
        label = f"{name!r:.60}"
        return [_number(each, label) for each in x] if isinstance(x, list) else _number(x, label)

    return Assembly(
        [Part(k, tuple((s, Term(str(t))) for s, t in terms.items())) for k, terms in parts.items()],
        {name: numbers(name, x) for name, x in values.items()},
    )


def _free_model(law: Law) -> dict[str, Any]:
    """Its parameters are written into the terms."""
    sides: dict[str, dict[str, float]] = {name: {} for name in ("stress", *law.states)}
    for equation, term, coefficient in law.entries():
        text = PYTHON.term(term, law.parameter_values())
        sides[equation][text] = sides[equation].get(text, 0.0) + coefficient
    states = {
        name: {"initial": float(initial), "terms": sides[name]} | ({"unit": unit} if unit else {})
        for name, initial, unit in zip(law.states, law.initial, law.state_units, strict=True)
    }
    model = {"format": FREE_FORMAT, "terms": sides["stress"]} | (
        {"states": states} if states else {}
    )
    values = law.parameter_values()
    named = {PYTHON.term(t, values): t.text for t in law.terms if set(t.names) & set(values)}
    return model | ({"named": {"terms": named, "values": values}} if named else {})


def _free_law(model: Mapping[str, Any]) -> Law:
    """The numbers in its terms become parameters."""
    states = model.get("states") or {}
    if not isinstance(states, dict) or not all(isinstance(s, dict) for s in states.values()):
        raise InputError('"states" must give each state an object with "initial" and "terms".')
    sides = [model.get("terms"), *(state.get("terms") for state in states.values())]
    if not all(isinstance(side, dict) for side in sides) or not sides[0]:
        raise InputError('"terms" must map each term to its coefficient, like {"rate": 444.0}.')
    if len(states) > MAX_STATES or sum(len(side or ()) for side in sides) > MAX_TERMS:
        raise InputError(f"A law may have at most {MAX_TERMS} terms and {MAX_STATES} states.")

    named, parameters = _named_terms(model.get("named"), states)
    prefix = "_" * max(map(len, [*states, *parameters]), default=0) + "p"  # clashes with no name
    fitted: dict[float, str] = {}

    def lift(x: float) -> str:
        if isinstance(x, int) or (x.is_integer() and x <= LARGEST_WHOLE_POWER):
            return str(int(x))
        # Two numbers are one parameter only if they agree to more digits than chance allows.
        name = f"{prefix}{len(parameters)}"
        name = name if float(f"{x:.{_TYPED_DIGITS}g}") == x else fitted.setdefault(x, name)
        parameters[name] = x
        return name

    lifting = replace(PYTHON, number=lift)

    def equation(side: Mapping[str, Any]) -> dict[Term, float]:
        merged: dict[Term, float] = {}
        for text, coefficient in side.items():
            Law({text: 0.0}, states={name: {"terms": {}} for name in states})  # checks the names
            term = named.get(text) or Term(lifting.term(Term(text), {}))
            merged[term] = merged.get(term, 0.0) + _number(coefficient, f"{text!r:.60}")
        return merged

    terms = equation(model["terms"])
    states = {
        name: {
            "terms": equation(state["terms"]),
            "initial": _number(state.get("initial"), f'"initial" of {name!r:.60}'),
            "unit": state["unit"] if state.get("unit") in list(STATE_UNITS) else None,
        }
        for name, state in states.items()
    }
    law = Law(terms, parameters, states)
    law.require_finite_at_rest()
    return law


def _named_terms(entry: Any, states: Mapping[str, Any]) -> tuple[dict[str, Term], dict[str, float]]:
    """The terms with their parameters named. One that was edited since is taken as it stands."""
    if entry is None:
        return {}, {}
    parts = [entry.get(key) for key in ("terms", "values")] if isinstance(entry, dict) else [None]
    if not all(isinstance(part, dict) and len(part) <= MAX_TERMS for part in parts):
        raise InputError('"named" must have "terms" and "values". Restore it, or delete it.')
    values = {name: _number(x, f"{name!r:.60}") for name, x in entry["values"].items()}
    Law({}, values, {name: {"terms": {}} for name in states})  # checks the names
    terms = {text: Term(str(named)) for text, named in entry["terms"].items()}
    return {text: t for text, t in terms.items() if PYTHON.term(t, values) == text}, values


def _number(x: Any, label: str) -> float:
    if type(x) not in (int, float) or not (abs(x) < 1e300 and math.isfinite(x)):
        raise InputError(f"The value for {label} is {x!r:.30}. Give a finite number.")
    return float(x)


def read_model(path: PathLike) -> tuple[AnyLaw | ShiftedLaw, dict[str, Any]]:
    """The law in a model file, and the file's whole contents. Reading runs no code."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"It is larger than {MAX_BYTES:,} bytes, which no model file is.")
        model = json.loads(content, object_pairs_hook=_without_repeats)
        return from_model(model), model
    except OSError as fault:
        raise InputError(f"{path}: {fault.strerror}. Give the path of a model.json.") from None
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None
    except (ValueError, RecursionError) as fault:
        raise InputError(
            f"{path} is not valid JSON ({fault}). Restore it, or run discover again."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    contents: dict[str, Any] = {}
    for key, item in pairs:
        if key in contents:
            raise InputError(f"{key!r:.60} appears twice. Keep one of them.")
        contents[key] = item
    return contents


def load_law(path: PathLike) -> AnyLaw | ShiftedLaw:
    """The law in a model file, of any format. Reading runs no code.

    Raises:
        InputError: If the file holds no law. The message names the file and the cause.

    Example:
        >>> from rhinn_jax import families
        >>> save_law(families.MAXWELL(100.0, 2.0), "maxwell.json")
        >>> print(load_law("maxwell.json"))
        σ̇ = 100 γ̇ − 0.5 σ
    """
    return read_model(path)[0]


def save_law(law: AnyLaw | ShiftedLaw, path: PathLike, **details: Any) -> None:
    """Write a model file atomically. `details` become further keys, with null for NaN."""
    details = json.loads(json.dumps(details), parse_constant=lambda _: None)
    text = json.dumps(to_model(law) | details, indent=1, ensure_ascii=True, allow_nan=False)
    write_atomically(path, text + "\n")
