"""A solid's found pose against its true one, allowing for the model's symmetry."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.files.bop import RigidShape
from infocons_dist.files.dataset import Row
from infocons_dist.files.truth import Labelled
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.pose import SolidPose, matrix_of, moved

_FEW_VERTICES = 64
_MANY_VERTICES = 1000


class ByPose:
    """A match is on an object if no vertex is off by more than `tolerance` times the model's diameter.

    That is BOP's maximum symmetry-aware surface distance (MSSD). Another class need only lie within its radius.
    """

    def __init__(self, models: Iterable[Solid | RigidShape], tolerance: float) -> None:
        self.shapes = {model.label: model if isinstance(model, RigidShape) else _shape_of(model) for model in models}
        self._tolerance = tolerance

    def closeness(self, true: Labelled, match: Row) -> float:
        if not {true.label, match["label"]} <= self.shapes.keys():
            return -1.0
        shape = self.shapes[true.label]
        if true.label == match["label"]:
            distance, _ = largest_distance(shape, true, match, limit=2 * self._tolerance * shape.diameter)
            return self._tolerance - distance / shape.diameter
        return 0.5 - self._centres_apart(true, match) / shape.diameter

    def errors(self, true: Labelled, match: Row) -> dict[str, float]:
        """The pose's errors in degrees and model units, from the equivalent true pose that is nearest."""
        shape, found = self.shapes[true.label], matrix_from(match)
        distance, nearest = largest_distance(shape, true, match)
        return {
            "angle": float(np.degrees(Rotation.from_matrix(nearest[:, :3].T @ found[:, :3]).magnitude())),
            "position": self._centres_apart(true, match),
            "mean_distance": float(norms(moved(shape.vertices, nearest - found)).mean()),
            "largest_distance": distance,
        }

    def _centres_apart(self, true: Labelled, match: Row) -> float:
        wanted = moved(self.shapes[true.label].centre, matrix_from(true.pose))
        return float(norms(moved(self.shapes[match["label"]].centre, matrix_from(match)) - wanted))


def largest_distance(
    shape: RigidShape,
    true: Labelled,
    match: Row,
    project: Callable[[Doubles], Doubles] = lambda points: points,
    limit: float = math.inf,
) -> tuple[float, Doubles]:
    """How far the worst vertex is off under the best symmetry, or `limit` if that is less; and that true pose.

    That is BOP's MSSD, or its MSPD if `project` gives pixels. A few vertices give each symmetry a lower bound, so that
    only the likely ones are tried on all.
    """
    poses = matrix_from(true.pose) @ np.insert(shape.symmetries, 3, [0, 0, 0, 1], axis=1)

    def worst(some: Doubles, vertices: Doubles) -> Doubles:
        wanted = project(vertices @ some[..., :3].mT + some[..., None, :, 3])
        return np.asarray(norms(wanted - project(moved(vertices, matrix_from(match)))).max(axis=-1))

    bounds = worst(poses, shape.vertices[:: math.ceil(len(shape.vertices) / _FEW_VERTICES)])
    least, nearest = limit, poses[0]
    for k in np.argsort(bounds, kind="stable"):
        if bounds[k] >= least:
            break
        if (distance := float(worst(poses[k], shape.vertices))) < least:
            least, nearest = distance, poses[k]
    return least, nearest


def matrix_from(pose: Mapping[str, Any]) -> Doubles:
    return matrix_of(SolidPose(*(pose[name] for name in SolidPose._fields)))


def _shape_of(solid: Solid) -> RigidShape:
    vertices = np.unique(solid.vertices, axis=0)
    outer = vertices[ConvexHull(vertices, qhull_options="QJ").vertices] if len(vertices) > _MANY_VERTICES else vertices
    diameter = max(cdist(outer[k : k + _MANY_VERTICES], outer).max() for k in range(0, len(outer), _MANY_VERTICES))
    return RigidShape(solid.label, vertices, solid.centre, float(diameter), solid.equivalent_poses(np.eye(3, 4)))
