"""A solid's found pose against its true one, allowing for the model's symmetry."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.files.dataset import Row
from infocons_dist.files.truth import Labelled
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.pose import SolidPose, matrix_of, moved


class ByPose:
    """A match is on an object if no vertex is off by more than `tolerance` times the model's diameter.

    That is BOP's maximum symmetry-aware surface distance (MSSD). Another class need only lie within its radius.
    """

    def __init__(self, solids: Iterable[Solid], tolerance: float) -> None:
        self._solids = {solid.label: solid for solid in solids}
        self._vertices = {label: np.unique(solid.vertices, axis=0) for label, solid in self._solids.items()}
        self._diameters = {label: float(pdist(vertices).max()) for label, vertices in self._vertices.items()}
        self._tolerance = tolerance

    def closeness(self, true: Labelled, match: Row) -> float:
        if not {true.label, match["label"]} <= self._solids.keys():
            return -1.0
        if true.label == match["label"]:
            return self._tolerance - self.errors(true, match)["largest_distance"] / self._diameters[true.label]
        return 0.5 - self._centres_apart(true, match) / self._diameters[true.label]

    def errors(self, true: Labelled, match: Row) -> dict[str, float]:
        """The pose's errors in degrees and model units, from the equivalent true pose that is nearest."""
        vertices, found = self._vertices[true.label], matrix_from(match)
        poses = self._solids[true.label].equivalent_poses(matrix_from(true.pose))
        distances = np.array([norms(moved(vertices, pose - found)) for pose in poses])
        nearest = distances.max(axis=1).argmin()
        return {
            "angle": float(np.degrees(Rotation.from_matrix(poses[nearest, :, :3].T @ found[:, :3]).magnitude())),
            "position": self._centres_apart(true, match),
            "mean_distance": float(distances[nearest].mean()),
            "largest_distance": float(distances[nearest].max()),
        }

    def _centres_apart(self, true: Labelled, match: Row) -> float:
        wanted = moved(self._solids[true.label].centre, matrix_from(true.pose))
        return float(norms(moved(self._solids[match["label"]].centre, matrix_from(match)) - wanted))


def matrix_from(pose: Mapping[str, Any]) -> Doubles:
    return matrix_of(SolidPose(*(pose[name] for name in SolidPose._fields)))
