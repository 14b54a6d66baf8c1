"""Mesh files to vertices, triangles and their paint."""

import re
import struct
from functools import partial
from pathlib import PurePath

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.formats.assemblies import ReadSibling, parse_assembly, parse_step
from infocons_dist.files.formats.mesh import Mesh as Mesh
from infocons_dist.files.formats.mesh import Paint as Paint
from infocons_dist.files.formats.obj import parse_obj
from infocons_dist.files.formats.ply import parse_ply
from infocons_dist.files.formats.stl import parse_stl
from infocons_dist.files.locations import Location, name_of, read_bytes
from infocons_dist.files.siblings import read_sibling

_PARSERS = {".obj": parse_obj, ".stl": parse_stl, ".ply": parse_ply, ".step": parse_step, ".stp": parse_step}
_ASSEMBLIES = (".glb", ".gltf", ".off")
_NAMES_PAINT = {".obj": re.compile(rb"(?ms)^mtllib .*^usemtl "), ".ply": re.compile(rb"(?im)^comment texturefile ")}
MESH_SUFFIXES = (*_PARSERS, *_ASSEMBLIES)
MAX_TRIANGLES = 20_000_000


def read_mesh(path: Location, colours: bool = True) -> Mesh:
    """The mesh in a file. If it has faces, vertices that belong to none are left out."""
    suffix = PurePath(name_of(path)).suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"{path}: a mesh must be one of {', '.join(MESH_SUFFIXES)}")
    data = read_bytes(path)
    with naming(path):
        _check(mesh := _parsed(data, suffix, siblings := partial(read_sibling, path)))
        paints = _paints(mesh, data, suffix, siblings) if colours else ()
    used = np.bincount(mesh.triangles.ravel(), minlength=len(mesh.vertices)) > 0
    return Mesh(mesh.vertices[used], (used.cumsum() - 1)[mesh.triangles], paints) if used.any() else mesh


def _paints(mesh: Mesh, data: bytes, suffix: str, siblings: ReadSibling) -> tuple[Paint, ...]:
    """The textures or materials in other files that the mesh names; without those, the colours in its own."""
    if suffix not in _NAMES_PAINT or not _NAMES_PAINT[suffix].search(data):
        return mesh.paints
    if suffix == ".obj" and mesh.paints:  # a scanner writes a default material beside the vertices' colours
        return mesh.paints
    with naming("its colours"):
        return parse_assembly(data, suffix[1:], siblings).paints or mesh.paints


def _parsed(data: bytes, suffix: str, siblings: ReadSibling) -> Mesh:
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused afterwards
            return parse_assembly(data, suffix[1:], siblings) if suffix in _ASSEMBLIES else _PARSERS[suffix](data)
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
