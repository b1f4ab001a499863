"""A sweep on disk: its manifest, and for each job done a file of numbers and one of arrays."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from ..errors import InputError
from ..files import write_atomically
from .manifest import Manifest
from .plan import Job
from .training import Outcome, Trained

REMEDY = "Choose another --out, or delete that folder to start again."


class Folder(NamedTuple):
    path: Path

    def manifest(self) -> Manifest | None:
        """That of the sweep which was begun here, if one was."""
        file = self.path / "manifest.json"
        if not file.exists():
            if (self.path / "results.csv").exists() or any(self.path.glob("jobs/*.json")):
                raise InputError(f"{self.path} holds results but no manifest.json. {REMEDY}")
            return None
        try:
            return Manifest.parse(file.read_bytes())
        except (ValueError, TypeError, KeyError) as fault:
            raise InputError(f"{file} is damaged or is not a sweep's ({fault}). {REMEDY}") from None

    def declare(self, manifest: Manifest) -> None:
        write_atomically(self.path / "manifest.json", manifest.text())

    def _file(self, job: Job, suffix: str) -> Path:
        return self.path / "jobs" / f"{job.number:06d}{suffix}"

    def save(self, job: Job, members: list[Trained]) -> None:
        """The numbers go last, since they mark the job as done."""
        leaves = jax.tree.leaves_with_path([member.arrays for member in members])
        arrays: dict[str, Any] = {_key(path): leaf for path, leaf in leaves}
        archive = io.BytesIO()
        np.savez(archive, **arrays)
        write_atomically(self._file(job, ".npz"), archive.getvalue())
        outcomes = [member.outcome._asdict() for member in members]
        write_atomically(self._file(job, ".json"), json.dumps(outcomes))

    def load(self, job: Job) -> list[Outcome] | None:
        """The job's outcomes, or `None` if its file is missing or damaged."""
        try:
            outcomes = [Outcome(**x) for x in json.loads(self._file(job, ".json").read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return outcomes if len(outcomes) == len(job.members) else None

    def arrays(self, job: Job, index: int, name: str) -> dict[str, np.ndarray]:
        """Those kept under that name for a member of the job, by path. Reading runs no code."""
        file, prefix = self._file(job, ".npz"), f"{index}/{name}/"
        try:
            with np.load(file, allow_pickle=False) as kept:
                return {x.removeprefix(prefix): kept[x] for x in kept if x.startswith(prefix)}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(
                f"{file} is damaged. To train that job again, delete the .json beside it."
            ) from None


def filled(structure: PyTree, arrays: dict[str, np.ndarray]) -> PyTree:
    """A pytree like `structure`, with the leaves that `Folder.arrays` gave."""
    return jax.tree.map_with_path(lambda path, _: arrays[_key(path)], structure)


def _key(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
