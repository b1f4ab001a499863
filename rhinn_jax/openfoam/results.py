"""Reading what OpenFOAM wrote in ASCII: probes, fields, and the mesh of a plane case."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..errors import InputError


class PlaneMesh(NamedTuple):
    """A mesh that is one cell deep in z, as seen from behind."""

    points: Float[np.ndarray, "point 2"]
    corners: Int[np.ndarray, "cell 4"]  # the points around each cell
    edges: Int[np.ndarray, "face 2"]  # the ends of each inner face, in the order of its flux


def probed(
    case: Path, field: str
) -> tuple[Float[np.ndarray, " time"], Float[np.ndarray, "time _"]]:
    """The times of a run from zero, and the field's components at the probes."""
    lines = _text(case / "postProcessing" / "probes" / "0" / field).splitlines()
    table = np.array([_numbers(line) for line in lines if not line.startswith("#")])
    return table[:, 0], table[:, 1:]


def last_time(case: Path) -> Path:
    """The folder of the latest fields."""
    folders = [x for x in case.glob("*") if re.fullmatch(r"\d+\.?\d*(e[-+]\d+)?", x.name)]
    last = max(folders, key=lambda x: float(x.name), default=None)
    if last is None or not float(last.name):
        raise InputError(f"{case} holds no results. Run blockMesh and pimpleFoam in a case first.")
    return last


def field(path: Path, size: int) -> Float[np.ndarray, "size component"]:
    """The values in each of that many cells, or on as many inner faces."""
    found = re.search(
        r"^internalField\s+(?:uniform|nonuniform\s+\S+\s+(\d+))([^;]*);", _text(path), re.M
    )
    if found is None or int(found[1] or size) != size:
        raise InputError(f"{path} is no field of this mesh. Run the case again.")
    values = _numbers(found[2]).reshape(size if found[1] else 1, -1)
    return np.broadcast_to(values, (size, values.shape[1]))


def plane_mesh(case: Path) -> PlaneMesh:
    folder, names = case / "constant" / "polyMesh", ("points", "faces", "owner", "neighbour")
    points, faces, owners, neighbours = (_numbers(_list_in(folder / name)) for name in names)
    points = points.reshape(-1, 3)
    if faces.size == 5 * owners.size:  # each is its number of corners, and then those
        corners = faces.reshape(-1, 5)[:, 1:].astype(int)
        behind = points[corners, 2] < points[:, 2].mean()
        backs = behind.all(axis=1)
        starts = (behind & np.roll(behind, -1, axis=1))[: neighbours.size]
        if backs.sum() == owners.max() + 1 and (starts.sum(axis=1) == 1).all():
            ends = [np.roll(corners, -i, axis=1)[: neighbours.size][starts] for i in (0, 1)]
            cells = corners[backs][np.argsort(owners[backs])]
            return PlaneMesh(points[:, :2], cells, np.transpose(ends))
    raise InputError(f"{case} is not one layer of hexahedra in the xy plane. Open it in ParaView.")


def stream_function(mesh: PlaneMesh, time: Path) -> Float[np.ndarray, " point"]:
    """It differs between the ends of a face by its flux. It is NaN where no inner face ends."""
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import lsqr

    each = csr_array(eye_array(len(mesh.points)))
    differences = each[mesh.edges[:, 1]] - each[mesh.edges[:, 0]]
    flux = field(time / "phi", len(mesh.edges))[:, 0]
    values = lsqr(differences, flux, atol=1e-12, btol=1e-12)[0]
    return np.where(np.isin(np.arange(len(values)), mesh.edges), values, np.nan)


def _text(path: Path) -> str:
    text = path.read_text("ascii", "replace")
    if re.search(r"^\s*format\s+binary;", text, re.M):
        raise InputError(f"{path} is binary. Set writeFormat to ascii, and run foamFormatConvert.")
    return text


def _list_in(path: Path) -> str:
    found = re.search(r"^\d+\s*\((.*)\)", _text(path), re.M | re.S)
    if found is None:
        raise InputError(f"{path} holds no list. Run blockMesh again.")
    return found[1]


def _numbers(text: str) -> np.ndarray:
    return np.array(re.sub("[()]", " ", text).split(), float)
