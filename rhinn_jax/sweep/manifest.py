"""What a sweep's folder is of: the settings that it cannot change, and its jobs so far."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..law import Library
from .grid import LIBRARIES, MLP, Member, Networks
from .plan import Bucket, Job

FORMAT = 2


class Manifest(NamedTuple):
    """The contents of manifest.json.

    Attributes:
        settings: The data, the preset and the kind of hardware.
        definitions: What each name of a library or of a user's network stands for.
    """

    settings: dict[str, Any]
    definitions: dict[str, Any]
    jobs: list[Job]

    @classmethod
    def parse(cls, text: bytes) -> "Manifest":
        """Of any format so far. Raises `ValueError`, `TypeError` or `KeyError` if it is none."""
        contents = json.loads(text)
        settings, implied = contents["settings"], {}
        if "format" not in contents:  # format 1 has one library, and only the first six axes
            implied = {"library": _name(settings["library"])}
            contents["definitions"] = {f"library {implied['library']}": settings["library"]}
        elif contents["format"] != FORMAT:
            raise ValueError(f"it has format {contents['format']!r:.20}: upgrade rhinn-jax")
        jobs = [
            Job(number, Bucket(*bucket), tuple(Member(*member, **implied) for member in members))
            for number, bucket, members in contents["jobs"]
        ]
        kept = {name: settings[name] for name in ("data", "preset", "hardware", "version")}
        return cls(kept, dict(contents["definitions"]), jobs)

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})

    def differences(self, other: "Manifest") -> list[str]:
        """The names of whatever the two say differently, so that their rows cannot be mixed."""
        ours, theirs = self._essence(), other._essence()
        return [name for name in ours if theirs.get(name, ours[name]) != ours[name]]

    def _essence(self) -> dict[str, Any]:
        """Without what another release may say differently, such as how a record starts."""
        data = [(role, digest) for role, *_, digest in map(str.split, self.settings["data"])]
        return self.settings | self.definitions | {"data": data, "version": None}


def library_name(library: Library) -> str:
    """Ours by their names, and "custom" for any other."""
    return _name(_described(library))


def definitions(
    members: Iterable[Member], libraries: Mapping[str, Library], networks: Networks
) -> dict[str, Any]:
    """Of the libraries and modules of those members."""
    found: dict[str, Any] = {}
    for member in members:
        if (name := f"library {member.library}") not in found:
            found[name] = _described(libraries[member.library])
        if member.network != MLP and member.network in networks:
            name = f"network {member.network} of depth {member.depth} and width {member.width}"
            if name not in found:
                found[name] = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(member.module(networks)))
    return found


def _described(library: Library) -> list[Any]:
    return [[str(term) for term in library.terms], repr(library.ranges)]


def _name(description: list[Any]) -> str:
    return next((name for name, x in LIBRARIES.items() if _described(x) == description), "custom")
