"""Mesh files to vertices and triangles."""

import io
import warnings
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location, name_of, read_bytes

MESH_SUFFIXES = (".obj", ".stl", ".ply")
MAX_TRIANGLES = 200_000


class Mesh(NamedTuple):
    vertices: NDArray[np.float64]
    triangles: NDArray[np.int64]  # none in a point cloud; a polygon comes as a fan, even if it is concave


def read_mesh(path: Location) -> Mesh:
    suffix = PurePath(name_of(path)).suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"{path}: a mesh must be one of {', '.join(MESH_SUFFIXES)}")
    data = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            mesh = _decode(data, suffix[1:])
    except Exception as error:  # each parser has its own errors for a damaged file
        raise InputError(f"{path}: the mesh is damaged: {' '.join(str(error).split()) or repr(error)}") from None
    if fault := _fault(mesh):
        raise InputError(f"{path}: {fault}")
    return mesh


def _decode(data: bytes, kind: str) -> Mesh:
    import trimesh

    content = io.BytesIO(data.removeprefix(b"\xef\xbb\xbf"))
    parts: Any = trimesh.load_scene(content, file_type=kind, process=False, skip_materials=True).geometry.values()
    vertices, triangles = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    for part in parts:
        triangles.append(np.reshape(getattr(part, "faces", triangles[0]), (-1, 3)) + sum(map(len, vertices)))
        vertices.append(part.vertices)
    return Mesh(np.concatenate(vertices), np.concatenate(triangles).astype(np.int64))


def _fault(mesh: Mesh) -> str | None:
    if not len(mesh.vertices):
        return "it holds no vertices; it is empty, cut off or not a mesh"
    if not (np.abs(mesh.vertices) < 1e12).all():
        return "a vertex is not finite, or over 1e12"
    if ((mesh.triangles < 0) | (mesh.triangles >= len(mesh.vertices))).any():
        return "a face names a vertex that does not exist"
    if len(mesh.triangles) > MAX_TRIANGLES:
        return f"its {len(mesh.triangles):,} triangles are over the limit of {MAX_TRIANGLES:,}; simplify it"
    return None
