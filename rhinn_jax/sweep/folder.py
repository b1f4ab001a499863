"""A sweep on disk: a manifest that fixes its settings and jobs, and a file for each job done."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..files import write_atomically
from .grid import Member
from .plan import Bucket, Job
from .training import Outcome

_REMEDY = "Choose another --out, or delete that folder to start again."


def _essence(name: str, setting: Any) -> Any:
    """A setting without what another release may say differently of the same sweep."""
    if name == "data":  # how each record starts is inferred, not part of the data
        return [(role, digest) for role, *_, digest in map(str.split, setting)]
    return None if name == "version" else setting


class Folder(NamedTuple):
    path: Path

    def jobs(self, settings: Mapping[str, Any], plan: Callable[[], list[Job]]) -> list[Job]:
        """The jobs of the sweep that was begun here with these settings, or else of a new one."""
        manifest = self.path / "manifest.json"
        if not manifest.exists():
            if (self.path / "results.csv").exists() or any(self.path.glob("jobs/*.json")):
                raise InputError(f"{self.path} holds results but no manifest.json. {_REMEDY}")
            write_atomically(manifest, json.dumps({"settings": settings, "jobs": plan()}))
        try:
            contents = json.loads(manifest.read_bytes())
            changed = [
                name
                for name, value in json.loads(json.dumps(settings)).items()
                if _essence(name, contents["settings"][name]) != _essence(name, value)
            ]
            jobs = [
                Job(number, Bucket(*bucket), tuple(Member(*member) for member in members))
                for number, bucket, members in contents["jobs"]
            ]
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{manifest} is damaged or is not a sweep's. {_REMEDY}") from None
        if changed:
            raise InputError(
                f"{self.path} holds a sweep that differs from this one in: {', '.join(changed)}."
                f" {_REMEDY}"
            )
        return jobs

    def _file(self, job: Job) -> Path:
        return self.path / "jobs" / f"{job.number:06d}.json"

    def save(self, job: Job, outcomes: list[Outcome]) -> None:
        write_atomically(self._file(job), json.dumps([x._asdict() for x in outcomes]))

    def load(self, job: Job) -> list[Outcome] | None:
        """The job's outcomes, or `None` if its file is missing or damaged."""
        try:
            outcomes = [Outcome(**x) for x in json.loads(self._file(job).read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return outcomes if len(outcomes) == len(job.members) else None
