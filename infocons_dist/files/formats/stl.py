"""STL, binary or text."""

import re

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.formats.mesh import Mesh, mesh_of_polygons, plain_text

_HEADER = 84  # bytes, of which the last four count the facets
_PADDING = re.compile(rb"[\0\s\x1a]*(end ?solid[^\0\n]*[\0\s]*)?")
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def parse_stl(data: bytes) -> Mesh:
    """The facets of all solids in the file."""
    count, room = int.from_bytes(data[_HEADER - 4 : _HEADER], "little"), (len(data) - _HEADER) // _FACET.itemsize
    if count > room:  # so it is for any text; "solid" tells nothing, since many binary files start with it too
        return _from_text(plain_text(data))
    count = count or room  # some exporters leave it at 0
    rest = data[_HEADER + count * _FACET.itemsize :]
    if len(rest) >= _FACET.itemsize and not _PADDING.fullmatch(rest):
        raise InputError(
            f"the mesh is damaged: {len(rest):,} bytes follow the {count:,} facets that its header counts; "
            "export it again, and do not join binary files"
        )
    corners = np.frombuffer(data, _FACET, count, _HEADER)["corners"]
    return mesh_of_polygons(corners, np.arange(3 * len(corners)), np.full(len(corners), 3))


def _from_text(text: bytes) -> Mesh:
    loops = re.findall(rb"(?s)\bouter\s+loop\b(.*?)\bend\s*loop\b", text)
    if loops and not re.search(rb"end\s*solid", text[text.rfind(b"endfacet") + 1 :]):
        raise InputError("the mesh is cut off: it does not end with endsolid")
    polygons = [[list(map(float, vertex.split())) for vertex in loop.split(b"vertex")[1:]] for loop in loops]
    vertices = [(x, y, z) for polygon in polygons for x, y, z in polygon]
    return mesh_of_polygons(vertices, np.arange(len(vertices)), list(map(len, polygons)))
