"""The folder that OpenFOAM compiles and runs: its files, and when they may replace others."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..files import PathLike, write_atomically
from ..law import AnyLaw, Assembly, ShiftedLaw
from ..law.export import templates
from ..law.fixing import fixed_at
from ..law.notation import C
from ..law.provenance import Details, largest_rate, remarks
from ..law.tensor import kernels, parameter_table
from ..law.tensor_forms import why_only_shear
from .cases import DENSITY, Case, cases_for, typical_rate

COMMANDS = ("wmake libso", "blockMesh -case channel", "pimpleFoam -case channel")
_RECORD = ".rhinn-export"  # the digest of every file that an export has put in the folder
_TEMPLATES = templates(Path(__file__).with_name("templates"))


def write_openfoam(
    law: AnyLaw | ShiftedLaw,
    folder: PathLike,
    details: Details | None = None,
    *,
    rate: float | None = None,
    density: float = DENSITY,
) -> list[Case]:
    """Write the source of a laminar model, and cases that run it.

    An earlier export in the folder is updated, so that only the law need be compiled again.

    Args:
        law: An assembly, or a shifted one at its reference. An equation raises `InputError`.
        details: The contents of the law's model file, for its name, range and notes.
        rate: The nominal rate of the cases, in 1/s. By default a tenth of the data's largest.
        density: In kg/m³.

    Returns:
        The cases, each of which is in a folder of its name.
    """
    law, details = fixed_at(law, details)
    if not isinstance(law, Assembly):
        raise InputError(why_only_shear(law))
    law, folder = law.pruned(), Path(folder)
    ours = _earlier_digests(folder)
    cases = cases_for(law, typical_rate(law, details) if rate is None else rate, density)
    _update(folder, dict(_files(law, details, cases)), ours)
    return cases


def _files(law: Assembly, details: Details, cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    """The path and the text of each."""
    fields = {
        "law": law,
        "table": parameter_table(law),
        "remarks": remarks(law, details),
        "largest_rate": largest_rate(details),
    }

    def rendered(source: str, **further: object) -> Iterator[tuple[str, str]]:
        for name in _TEMPLATES.list_templates(filter_func=lambda x: x.startswith(source)):
            text = _TEMPLATES.get_template(name).render(fields | further)
            yield name.removeprefix(source).removesuffix(".jinja"), text

    yield from rendered("library/", kernels=kernels(law, C), cases=cases, commands=COMMANDS)
    for case in cases:
        yield from ((f"{case.name}/{path}", text) for path, text in rendered("case/", case=case))


def _earlier_digests(folder: Path) -> set[str]:
    if (folder / _RECORD).is_file():
        return set((folder / _RECORD).read_text("ascii", "replace").split())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} exists, and is neither an empty folder nor an earlier export. Choose"
            " another --out."
        )
    return set()


def _update(folder: Path, files: Mapping[str, str], ours: set[str]) -> None:
    """Write what differs. Nothing is written if that would lose an edit or misattribute a run."""
    wanted = {folder / name: text.encode() for name, text in files.items()}
    present = {path: path.read_bytes() for path in wanted if path.exists()}
    changed = {path: x for path, x in wanted.items() if present.get(path) != x}
    if edited := [x for x in changed if x in present and _digest(present[x]) not in ours]:
        raise InputError(
            f"{edited[0]} was edited since it was exported. Delete it, or choose another --out."
        )
    runs = sorted(x.parent for x in folder.glob("*/postProcessing"))
    if runs and not changed.keys().isdisjoint(present):
        raise InputError(
            f"{runs[0]} holds the results of an earlier export. Move or delete that case, or choose"
            " another --out."
        )
    # The record goes first, so that an interrupted export can be repeated.
    write_atomically(folder / _RECORD, "\n".join(sorted(ours | {*map(_digest, wanted.values())})))
    for path, content in changed.items():
        write_atomically(path, content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
