"""A mesh's surface as the search keeps it: a bounded number of triangles, each of one colour."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.files.meshes import Mesh, Paint
from infocons_dist.solid.geometry.vectors import norms, unit

MAX_FACES = 60_000
PAINTED_SIDE = 1 / 60  # of the diagonal of the mesh's box: the longest side of a triangle of one colour
MIN_SATURATION = 50  # levels between the channels of a sole colour; a greyer one is some program's default
_MAX_PAINT_SAMPLES = 300_000


def area_vectors(faces: Doubles) -> Doubles:
    """Each face's normal, times its area."""
    return np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]) / 2


def centroid_of(faces: Doubles) -> Doubles:
    return np.asarray(np.average(faces.mean(axis=1), axis=0, weights=norms(area_vectors(faces))))


def indexed(faces: Doubles) -> tuple[Doubles, Indices]:
    """The distinct corners of the faces, and each face as three indices into them."""
    corners = np.ascontiguousarray(faces.reshape(-1, 3))
    _, first, index = np.unique(corners.view("V24").ravel(), return_index=True, return_inverse=True)
    return corners[first], index.reshape(-1, 3)


def hull_of(faces: Doubles) -> Doubles:
    """The corners that lie on the convex hull."""
    corners = indexed(faces)[0]
    return corners[ConvexHull(corners - corners[0], qhull_options="QJ").vertices] if len(corners) > 4 else corners


def reduced(mesh: Mesh) -> Doubles:
    """At most MAX_FACES faces (t, 3, 3) of about the mesh's shape, by merging the vertices in each cell of a grid."""
    corners = mesh.vertices[mesh.triangles]
    normals = area_vectors(corners)
    side = math.sqrt(2.5 * norms(normals).sum() / MAX_FACES) or 1.0
    while True:
        cells = ((mesh.vertices - mesh.vertices.min(axis=0)) / side).astype(np.int64)
        cluster = np.unique(cells @ [1 << 42, 1 << 21, 1], return_inverse=True)[1]
        merged = np.sort(cluster[mesh.triangles], axis=1)
        merged = np.unique(merged[(merged[:, 1:] != merged[:, :-1]).all(axis=1)], axis=0)
        if len(merged) <= MAX_FACES:
            return _representatives(corners, normals, cluster[mesh.triangles], side)[merged]
        side *= 1.03 * math.sqrt(len(merged) / MAX_FACES)


def _representatives(corners: Doubles, normals: Doubles, clusters: Indices, side: float) -> Doubles:
    """For each cluster, the point nearest to the planes of its faces, which keeps sharp edges (Lindstrom, 2000)."""

    def summed(values: Doubles) -> Doubles:
        """The sums by cluster of values (t, 3 or 1, k), which belong to the faces' corners."""
        columns = np.moveaxis(np.broadcast_to(values, (*clusters.shape, values.shape[2])), 2, 0)
        return np.column_stack([np.bincount(clusters.ravel(), column.ravel()) for column in columns])

    means = summed(corners) / np.maximum(np.bincount(clusters.ravel()), 1)[:, None]
    directions = unit(normals)
    quadrics = summed((normals[:, :, None] * directions[:, None]).reshape(-1, 1, 9)).reshape(-1, 3, 3)
    pulls = summed(np.einsum("tck,tk->tc", corners - means[clusters], directions)[..., None] * normals[:, None])
    ridges = 0.01 * np.trace(quadrics, axis1=1, axis2=2) + 1e-9 * side**2
    shifts = np.linalg.solve(quadrics + ridges[:, None, None] * np.eye(3), pulls[..., None])[..., 0]
    return np.asarray(means + shifts.clip(-side, side))


def painted(faces: Doubles, paints: Sequence[Paint]) -> tuple[Doubles, Doubles | None]:
    """The faces, divided until one colour will do for each, and those colours; None if the paint says nothing."""
    if not paints or not len(faces):
        return faces, None
    longest = PAINTED_SIDE * float(norms(np.ptp(faces, axis=(0, 1))))
    places, colours = map(np.concatenate, zip(*(_samples_of(paint, longest / 2) for paint in paints), strict=True))
    if np.ptp(colours, axis=0).max() < 1:
        return faces, np.tile(colours[0], (len(faces), 1)) if np.ptp(colours[0]) >= MIN_SATURATION else None
    while len(small := _divided(faces, longest)) > 2 * MAX_FACES:
        longest *= 1.4
    step = math.ceil(len(places) / _MAX_PAINT_SAMPLES)
    count = min(max(round(len(places) / step / len(small)), 1), 4)
    nearest = KDTree(places[::step]).query(small.mean(axis=1), list(range(1, count + 1)))[1]
    return small, colours[::step][nearest].mean(axis=1).round()


def _samples_of(paint: Paint, longest: float) -> tuple[Doubles, Doubles]:
    """Points on the painted triangles, at most about `longest` apart, and their colours."""
    middles = _divided(np.dstack([paint.corners, paint.values]), longest).mean(axis=1)
    if paint.texture is None:
        return middles[:, :3], middles[:, 3:]
    height, width = paint.texture.shape[:2]
    columns, rows = np.floor(np.nan_to_num(middles[:, 3:]) * [width, -height]).astype(np.int64).T
    return middles[:, :3], paint.texture[rows % height, columns % width].astype(float)


def _divided(triangles: Doubles, longest: float) -> Doubles:
    """The triangles (t, 3, 3 or more), halved until no side is over `longest`. Further values are interpolated."""
    done = []
    while len(triangles):
        sides = norms(triangles[..., :3] - np.roll(triangles[..., :3], -1, axis=1))
        is_long = sides.max(axis=1) > longest
        done.append(triangles[~is_long])
        order = (sides[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[is_long], order[..., None], axis=1).swapaxes(0, 1)
        triangles = np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.concatenate(done)
