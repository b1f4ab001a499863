"""What a model file says about its law, as lines that travel with every export."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from .assembly import AnyLaw, Assembly

Details = Mapping[str, Any]  # the contents of a model file, which anyone may have edited
_LONGEST_TEXT, _MOST_NOTES = 500, 20
_UNMEASURED = {
    "extension": "Extension was not measured: the law's response to it is an extrapolation.",
    "n1": "Normal stresses were not measured: the law's are an extrapolation.",
}


def quoted(text: object) -> str:
    """A user's text on one line of ASCII, where it can neither end a comment nor prolong one."""
    text = str(text)
    return json.dumps(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")


def largest_rate(details: Details) -> float | None:
    """In the data, in 1/s, if the file says."""
    rate = _covered(details).get("rate")
    return rate if is_size(rate) else None


def remarks(law: AnyLaw, details: Details) -> list[str]:
    """What the law is and how far it can be trusted, in lines that are safe in any comment."""
    notes = details.get("notes") or []
    named = [f"{x.title()}: {quoted(details[x])}" for x in ("name", "family") if details.get(x)]
    if isinstance(law, Assembly):
        named.append(f"Parts: {', '.join(quoted(part.name) for part in law.parts)}")
    listed = notes[:_MOST_NOTES] if isinstance(notes, list) else [notes]
    return [*named, *limits(law, details), *(f"Note: {quoted(note)}" for note in listed)]


def limits(law: AnyLaw, details: Details) -> Iterator[str]:
    """What the data covered, and what they did not."""
    if rate := largest_rate(details):
        yield f"The data covered rates up to {rate:.4g} /s."
    else:
        yield "The rates that the data covered are not known."
    match _covered(details).get("omega"):
        case [low, high] if is_size(low) and is_size(high):
            yield f"They covered frequencies from {low:.4g} to {high:.4g} rad/s."
    if isinstance(law, Assembly):
        if isinstance(unmeasured := details.get("unmeasured"), list):
            yield from (line for name, line in _UNMEASURED.items() if name in unmeasured)
        else:
            yield "It is not known whether extension or normal stresses were measured."
    if details.get("determined") is False:
        yield "The data did not determine this law. Others fit as well and may differ."


def _covered(details: Details) -> Details:
    return covered if isinstance(covered := details.get("range"), dict) else {}


def is_size(x: Any) -> TypeGuard[float]:
    return type(x) in (int, float) and 0 < x < 1e300
