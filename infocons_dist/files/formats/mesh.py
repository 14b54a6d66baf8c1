"""What the parsers of meshes return."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infocons_dist.errors import InputError


class Paint(NamedTuple):
    """The colours of some triangles. `values` holds each corner's RGB from 0 to 255, or its (u, v) in the texture."""

    corners: NDArray[np.float64]  # (t, 3, 3)
    values: NDArray[np.float64]
    texture: NDArray[np.uint8] | None = None  # RGB; v runs upwards


class Mesh(NamedTuple):
    vertices: NDArray[np.float64]
    triangles: NDArray[np.int64]  # none in a point cloud; a polygon comes as a fan, even if it is concave
    paints: tuple[Paint, ...] = ()


def mesh_of_polygons(vertices: ArrayLike, corners: ArrayLike, sizes: ArrayLike) -> Mesh:
    """The mesh whose polygons have `sizes` corners each. `corners` lists the vertex indices of all, in order."""
    corners, sizes = np.asarray(corners, np.int64), np.asarray(sizes, np.int64)
    firsts = np.repeat(sizes.cumsum() - sizes, sizes)
    lasts = np.flatnonzero(np.arange(len(corners)) - firsts >= 2)
    triangles = corners[np.column_stack([firsts[lasts], lasts - 1, lasts])]
    return Mesh(np.asarray(vertices, float).reshape(-1, 3), triangles)


def with_colours(mesh: Mesh, colours: NDArray[np.float64]) -> Mesh:
    """The mesh with these colours (t, 3, 3) at its triangles' corners."""
    corners = mesh.vertices.take(mesh.triangles, axis=0, mode="clip")  # a wrong index is refused afterwards
    return mesh._replace(paints=(Paint(corners, np.nan_to_num(colours).clip(0, 255)),))


def as_levels(colours: NDArray[np.float64]) -> NDArray[np.float64]:
    """Colours from 0 to 255, from real numbers that run to 1 or to 255."""
    return colours * (255 if np.nanmax(colours) <= 1 else 1)


def plain_text(data: bytes) -> bytes:
    """The text in lower case, with decimal points. It is not decoded: names and comments may have any encoding."""
    if b"\0" in data.rstrip(b"\0"):
        raise InputError("it is cut off, or it is text that is not UTF-8; save it again")
    text = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0\x1a").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return text.lower().replace(b",", b".")
