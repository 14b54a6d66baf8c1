"""Wavefront OBJ."""

import re

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.formats.mesh import Mesh, as_levels, mesh_of_polygons, plain_text, with_colours

_FACES = (b"f", b"fo")  # the second is the older name
_CONTINUED = re.compile(rb"(?<=[\d\s])\\[ \t]*\n(?![ \t]*[a-z#])")  # not a Windows path that ends a name


def parse_obj(data: bytes) -> Mesh:
    """The vertices and faces of all objects and groups. A negative index counts back from the latest vertex."""
    text = _CONTINUED.sub(b" ", b"\n".join((whole := plain_text(data)).splitlines()))
    vertices: list[tuple[float, float, float]] = []
    colours: list[list[float]] = []
    corners: list[int] = []
    sizes = []
    for line in text.split(b"\n"):
        keyword, *values = line.partition(b"#")[0].split() or [b""]
        try:
            if keyword == b"v":
                x, y, z = map(float, values[:3])
                vertices.append((x, y, z))
                colours += [list(map(float, values[3:6]))] if len(values) >= 6 else []
            elif keyword in _FACES:
                indices = [int(value.partition(b"/")[0]) for value in values]
                corners += [index + len(vertices) if index < 0 else index - 1 for index in indices]
                sizes.append(len(indices))
        except ValueError:
            raise InputError(f"the mesh is damaged at {line[:60].decode(errors='replace')!r}") from None
        if keyword == b"surf":
            raise InputError("it holds free-form surfaces; export it as a polygon mesh")
    if sizes and not whole.endswith((b"\n", b"\r")) and _is_unfinished(text.rpartition(b"\n")[2]):
        raise InputError("the mesh is cut off: it ends within a face, or with vertices that have none")
    mesh = mesh_of_polygons(vertices, corners, sizes)
    if colours and len(colours) == len(vertices):
        return with_colours(mesh, as_levels(np.array(colours)).take(mesh.triangles, axis=0, mode="clip"))
    return mesh


def _is_unfinished(last_line: bytes) -> bool:
    """Whether a mesh with faces cannot end with this line. Nothing else shows a cut, since OBJ has no end mark."""
    keyword, *values = last_line.partition(b"#")[0].split() or [b""]
    if keyword in _FACES:
        return len(values) < 3 or values[-1].count(b"/") < values[0].count(b"/")
    return keyword in (b"v", b"vn", b"vt")
