"""Self-occlusion: which parts of a model's features are not hidden by its faces."""

import math

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.kernels.occlusion import mark_occluded
from infocons_dist.solid.kernels.project import CUBE_SIDE, EDGE_SAMPLES
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.pose import moved, rotations_facing

Flags = NDArray[np.bool_]

OCCLUSION_MARGIN = 0.015  # in radii: a face that is less than this in front of a feature does not hide it


def hidden(points: Doubles, triangles: Doubles) -> Flags:
    """A mask of the `points` (..., 3) that lie behind a triangle, looking along z."""
    listed = np.ascontiguousarray(points.reshape(-1, 3))
    side, flags = math.isqrt(len(listed)) + 1, np.empty(len(listed), bool)
    mark_occluded(
        listed, np.ascontiguousarray(triangles), np.empty((side, side), np.int64), np.empty(len(listed), int), flags
    )
    return flags.reshape(points.shape[:-1])


def visibility_table(ends: Doubles, faces: Doubles) -> NDArray[np.uint8]:
    """The longest visible run of each feature's samples, as start and stop, for each viewing direction.

    Each feature is looked up by its own viewing ray, so the table holds under perspective too, for a camera outside the
    model's convex hull.
    """
    if not len(faces):
        return np.empty((0, len(ends), 2), np.uint8)
    samples, corners = _edge_samples(ends, EDGE_SAMPLES).reshape(-1, 3), faces.reshape(-1, 3)
    runs = []
    for rotation in rotations_facing(_directions()):
        behind = hidden(samples @ rotation.T - [0, 0, OCCLUSION_MARGIN], (corners @ rotation.T).reshape(-1, 3, 3))
        runs.append(_longest_runs(~behind.reshape(-1, EDGE_SAMPLES)))
    return np.array(runs, np.uint8)


def edges_in_sight(solid: Solid, matrix: Doubles, perspective: bool = True) -> Doubles:
    """The visible parts (n, 2, 3) of the solid's edges at the pose `matrix`, in the camera's frame."""
    steps, edges = 100, moved(solid.edges, matrix)
    visible = in_sight(_edge_samples(edges, steps), solid, matrix, perspective)
    edge, sample = np.nonzero(np.diff(visible, prepend=False, append=False))
    ends = edges[edge, 0] + (sample / steps)[:, None] * np.diff(edges[edge], axis=1)[:, 0]
    return np.asarray(ends).reshape(-1, 2, 3)


def in_sight(points: Doubles, solid: Solid, matrix: Doubles, perspective: bool = True) -> Flags:
    """A mask of the `points` (..., 3), in the camera's frame, that the solid at the pose `matrix` does not hide."""
    faces, margin = moved(solid.faces, matrix), OCCLUSION_MARGIN * solid.radius
    if not perspective:
        return ~hidden(points - [0, 0, margin], faces)
    ahead = points[..., 2] > 2 * margin
    nearer = np.where(ahead[..., None], points - margin * unit(points), 1)
    return ahead & ~hidden(_flattened(nearer), _flattened(faces[(faces[..., 2] > margin).all(axis=1)]))


def _flattened(points: Doubles) -> Doubles:
    """The points under a projective map that makes the camera's rays parallel to z, and keeps planes flat."""
    return np.concatenate([points[..., :2], np.full_like(points[..., 2:], -1)], axis=-1) / points[..., 2:]


def _edge_samples(ends: Doubles, count: int) -> Doubles:
    """`count` evenly spaced points on each edge, as (n, count, 3)."""
    return np.asarray(ends[:, :1] + ((np.arange(count) + 0.5) / count)[:, None] * np.diff(ends, axis=1))


def _directions() -> Doubles:
    """The viewing directions of the visibility table, in the order of `direction_index`."""
    steps = (np.arange(CUBE_SIDE) + 0.5) * 2 / CUBE_SIDE - 1
    faces = np.stack(np.meshgrid([1.0, -1.0], steps, steps, indexing="ij"), axis=-1).reshape(-1, 3)
    return unit(np.concatenate([np.roll(faces, axis, axis=1) for axis in range(3)]))


def _longest_runs(visible: Flags) -> NDArray[np.int64]:
    """The start and stop of the longest run of True in each row."""
    after = np.arange(1, visible.shape[1] + 1)
    lengths = after - np.maximum.accumulate(np.where(visible, 0, after), axis=1)
    stops = lengths.argmax(axis=1) + 1
    return np.column_stack([stops - lengths.max(axis=1), stops])
