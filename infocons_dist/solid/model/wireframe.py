"""Extraction of a mesh's corners and sharp edges, and of the faces that hide them.

Nothing here depends on the way that faces wind, so open shells and careless exports work too.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.files.meshes import Mesh
from infocons_dist.solid.geometry.vectors import norms, unit

SHARP_COSINE = np.cos(np.radians(25))  # a smaller bend makes no edge between faces, and no corner between edges
STRAIGHT_COSINE = np.cos(np.radians(0.5))
MAX_WIREFRAME_TRIANGLES = 200_000
MAX_OPEN_SIDES = 20_000  # with more, T-junctions are not looked for
WELD_TOLERANCE = 1e-5  # of the mesh's size


class Wireframe(NamedTuple):
    corners: Doubles
    edges: Doubles
    faces: Doubles


class _Sides(NamedTuple):
    """The triangles' sides."""

    ends: Indices  # (n, 2) vertices, the lower first
    triangle: Indices
    inward: Doubles  # unit vectors across the side, into its triangle


def wireframe_of(mesh: Mesh) -> Wireframe:
    """The corners (n, 3), sharp edges (m, 2, 3) and faces (t, 3, 3) of a mesh."""
    tolerance = WELD_TOLERANCE * float(np.ptp(mesh.vertices, axis=0).max())
    vertices, triangles = _welded(mesh, tolerance)
    sides = _split_at_junctions(_sides_of(vertices, triangles), vertices, tolerance)
    ends, first, second = _paired(sides.ends)
    bend = np.where(second < 0, 0, np.einsum("ij,ij->i", sides.inward[first], sides.inward[second]))
    hinges = np.column_stack([sides.triangle[first], sides.triangle[second]])
    faces = _without_folds(vertices, triangles, hinges[np.abs(bend) > 0.999], hinges[bend > 0.999, 0])
    corners, edges = _joined(vertices, ends[(bend > -SHARP_COSINE) & (bend <= 0.999)])
    return Wireframe(vertices[corners], vertices[edges], faces)


def _groups(count: int, pairs: Indices) -> Indices:
    """The connected component of each of `count` nodes, in the graph whose edges are `pairs`."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _welded(mesh: Mesh, tolerance: float) -> tuple[Doubles, Indices]:
    """The vertices with close ones merged, and the triangles without duplicates or degenerate ones."""
    vertices, index = np.unique(mesh.vertices, axis=0, return_inverse=True)
    nearest = KDTree(vertices).query(vertices, k=8, distance_upper_bound=tolerance)[1]
    close = np.argwhere(nearest < len(vertices))
    group = _groups(len(vertices), np.column_stack([close[:, 0], nearest[tuple(close.T)]]))
    vertices = vertices[np.unique(group, return_index=True)[1]]
    triangles = np.unique(np.sort(group[index.ravel()][mesh.triangles], axis=1), axis=0)
    sides = vertices[triangles] - vertices[np.roll(triangles, 1, axis=1)]
    return vertices, triangles[norms(np.cross(sides[:, 0], sides[:, 1])) > tolerance * norms(sides).max(axis=1)]


def _sides_of(vertices: Doubles, triangles: Indices) -> _Sides:
    start, end, apex = triangles[:, [[0, 1, 2], [1, 2, 0], [0, 2, 1]]].reshape(-1, 3).T
    along, across = unit(vertices[end] - vertices[start]), vertices[apex] - vertices[start]
    inward = unit(across - along * np.einsum("ij,ij->i", across, along)[:, None])
    return _Sides(np.column_stack([start, end]), np.arange(len(start)) // 3, inward)


def _paired(ends: Indices) -> tuple[Indices, Indices, Indices]:
    """The distinct rows, the index of each one's first occurrence, and of its second if it has just two (else -1)."""
    distinct, first, index, count = np.unique(ends, axis=0, return_index=True, return_inverse=True, return_counts=True)
    last = np.zeros_like(first)
    np.maximum.at(last, index.ravel(), np.arange(len(ends)))
    return distinct, first, np.where(count == 2, last, -1)


def _split_at_junctions(sides: _Sides, vertices: Doubles, tolerance: float) -> _Sides:
    """The sides, with each unpaired one split at its T-junctions so that the pieces can be paired."""
    _, first, second = _paired(sides.ends)
    lone = first[second < 0]
    if len(lone) > MAX_OPEN_SIDES:
        return sides
    corners, spans = np.unique(sides.ends[lone]), vertices[sides.ends[lone]]
    tree, whole = KDTree(vertices[corners]), np.ones(len(sides.ends), bool)
    pieces, parents = [np.empty((0, 2), np.int64)], []
    for side, (start, end) in zip(lone, spans, strict=True):
        near = corners[tree.query_ball_point((start + end) / 2, norms(end - start) / 2 + tolerance)]
        offsets, along = vertices[near] - start, unit(end - start)
        if len(near) > 2 and (on := norms(np.cross(offsets, along)) <= 2 * tolerance).sum() > 2:
            stops = near[on][np.argsort(offsets[on] @ along)]
            pieces.append(np.sort(np.column_stack([stops[:-1], stops[1:]]), axis=1))
            parents += [side] * (len(stops) - 1)
            whole[side] = False
    source = np.concatenate([np.flatnonzero(whole), np.array(parents, np.int64)])
    return _Sides(np.concatenate([sides.ends[whole], *pieces]), sides.triangle[source], sides.inward[source])


def _without_folds(vertices: Doubles, triangles: Indices, flat_hinges: Indices, folded: Indices) -> Doubles:
    """The faces (t, 3, 3), with each planar polygon whose triangles overlap triangulated anew.

    A triangle fan over a concave polygon folds over itself, and would cover the notch.
    """
    group = _groups(len(triangles), flat_hinges)
    faces = [vertices[triangles[~np.isin(group, group[folded])]]]
    for fan in np.unique(group[folded]):
        sides = triangles[group == fan][:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2)
        distinct, count = np.unique(sides, axis=0, return_counts=True)
        faces.append(_filled(vertices[distinct[count % 2 == 1]]))
    return np.concatenate(faces)


def _filled(outline: Doubles) -> Doubles:
    """Triangles inside a flat outline (n, 2, 3), by the even-odd rule, in strips between its vertices."""
    corners = outline.reshape(-1, 3)
    across, up = np.linalg.svd(corners - corners.mean(axis=0), full_matrices=False)[2][:2]
    x = (outline * across).sum(axis=2)
    triangles = [np.empty((0, 3, 3))]
    for left, right in pairwise(np.unique(x)):
        spanning = (x.min(axis=1) <= left) & (x.max(axis=1) >= right)
        shares = ([left, right] - x[spanning, :1]) / np.diff(x[spanning])
        cuts = outline[spanning, :1] + shares[..., None] * np.diff(outline[spanning], axis=1)
        quads = cuts[np.argsort(cuts.sum(axis=1) @ up)].reshape(-1, 4, 3)
        triangles += [quads[:, :3], quads[:, 1:]]
    return np.concatenate(triangles)


def _joined(vertices: Doubles, edges: Indices) -> tuple[Indices, Indices]:
    """The vertex indices of the corners, and of the edges after collinear neighbours are merged."""
    ends = edges.ravel()
    outward = unit(vertices[edges[:, ::-1].ravel()] - vertices[ends])
    at, first, second = _paired(ends[:, None])
    bend = np.where(second < 0, 1, np.einsum("ij,ij->i", outward[first], outward[second]))
    through = np.column_stack([first, second])[bend < -STRAIGHT_COSINE]
    chain = _groups(len(edges), through // 2)
    tips = np.setdiff1d(np.arange(len(ends)), through)
    return at[bend > -SHARP_COSINE, 0], ends[tips[np.argsort(chain[tips // 2], kind="stable")]].reshape(-1, 2)
