"""Mesh files to vertices and triangles."""

import struct
from pathlib import PurePath

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.formats.mesh import Mesh as Mesh
from infocons_dist.files.formats.obj import parse_obj
from infocons_dist.files.formats.ply import parse_ply
from infocons_dist.files.formats.stl import parse_stl
from infocons_dist.files.locations import Location, name_of, read_bytes

_PARSERS = {".obj": parse_obj, ".stl": parse_stl, ".ply": parse_ply}
MESH_SUFFIXES = tuple(_PARSERS)
MAX_TRIANGLES = 200_000


def read_mesh(path: Location) -> Mesh:
    """The mesh in a file. If it has faces, vertices that belong to none are left out."""
    suffix = PurePath(name_of(path)).suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"{path}: a mesh must be one of {', '.join(MESH_SUFFIXES)}")
    data = read_bytes(path)
    with naming(path):
        _check(mesh := _parsed(data, suffix))
    used, indices = np.unique(mesh.triangles, return_inverse=True)
    return Mesh(mesh.vertices[used], indices.reshape(-1, 3)) if len(used) else mesh


def _parsed(data: bytes, suffix: str) -> Mesh:
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused afterwards
            return _PARSERS[suffix](data)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"the mesh is damaged: {error} is missing or unknown") from None
    except (ValueError, IndexError, OverflowError, struct.error) as error:
        raise InputError(f"the mesh is damaged: {str(error)[:100]}") from None


def _check(mesh: Mesh) -> None:
    if not len(mesh.vertices):
        raise InputError("it holds no vertices; it is empty, cut off or not a mesh")
    if not (np.abs(mesh.vertices) < 1e12).all():
        raise InputError("a vertex is not finite, or over 1e12")
    if ((mesh.triangles < 0) | (mesh.triangles >= len(mesh.vertices))).any():
        raise InputError("a face names a vertex that does not exist")
    if len(mesh.triangles) > MAX_TRIANGLES:
        raise InputError(f"its {len(mesh.triangles):,} triangles are over the limit of {MAX_TRIANGLES:,}; simplify it")
