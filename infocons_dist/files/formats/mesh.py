"""What the parsers of meshes return."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infocons_dist.errors import InputError


class Mesh(NamedTuple):
    vertices: NDArray[np.float64]
    triangles: NDArray[np.int64]  # none in a point cloud; a polygon comes as a fan, even if it is concave


def mesh_of_polygons(vertices: ArrayLike, corners: ArrayLike, sizes: ArrayLike) -> Mesh:
    """The mesh whose polygons have `sizes` corners each. `corners` lists the vertex indices of all, in order."""
    corners, sizes = np.asarray(corners, np.int64), np.asarray(sizes, np.int64)
    firsts = np.repeat(sizes.cumsum() - sizes, sizes)
    lasts = np.flatnonzero(np.arange(len(corners)) - firsts >= 2)
    triangles = corners[np.column_stack([firsts[lasts], lasts - 1, lasts])]
    return Mesh(np.asarray(vertices, float).reshape(-1, 3), triangles)


def plain_text(data: bytes) -> bytes:
    """The text in lower case, with decimal points. It is not decoded: names and comments may have any encoding."""
    if b"\0" in data.rstrip(b"\0"):
        raise InputError("it is cut off, or it is text that is not UTF-8; save it again")
    text = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0\x1a").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return text.lower().replace(b",", b".")
