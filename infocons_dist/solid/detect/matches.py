"""The conversion of a local maximum to a Match, in the model's own frame and units."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.search.match import Match
from infocons_dist.solid.detect.cells import similar_poses
from infocons_dist.solid.geometry.camera import Camera, Orthographic
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.pose import SolidPose, moved, pose_of, rotation_vector_jacobian, skew_matrix
from infocons_dist.solid.scoring.posterior import LocalMaximum
from infocons_dist.solid.scoring.prepared_model import PreparedModel, uncentred

UNDETERMINED_DEVIATION = 0.3  # radians or radii: a motion with a larger standard deviation is undetermined
EQUALLY_GOOD = 2.0  # nats


def match_of(
    prepared: PreparedModel,
    camera: Camera,
    best: LocalMaximum,
    alternatives: Sequence[LocalMaximum],
    significance: float,
) -> Match:
    """The Match for `best`. `alternatives` are the other maxima of its class on the same features."""
    order = len(prepared.symmetries) * _count_equally_good(prepared, best, alternatives)
    match = match_at(prepared.solid, camera, best.pose, best.covariance)
    return replace(match, score=best.score, significance=significance, symmetry_order=order)


def match_at(solid: Solid, camera: Camera, pose: Doubles, covariance: Doubles) -> Match:
    """A Match, as yet without a score, from a pose of the centred and scaled solid and the covariance of a step."""
    pose, covariance = pose.copy(), covariance.copy()
    if isinstance(camera, Orthographic):
        covariance[2, :] = covariance[:, 2] = 0
        covariance[2, 2], pose[2, 3] = pose[2, 3] ** 2, 0
    matrix = uncentred(pose, solid)
    numbers, jacobian = pose_of(matrix), np.zeros((6, 6))
    jacobian[:3, :3], jacobian[:3, 3:] = solid.radius * np.eye(3), skew_matrix(matrix[:, :3] @ solid.centre)
    jacobian[3:, 3:] = rotation_vector_jacobian(np.array(numbers[3:]))
    in_camera = moved(solid.vertices, matrix)
    pixels = camera.project(in_camera if isinstance(camera, Orthographic) else in_camera[in_camera[:, 2] > 0])
    left, top, right, bottom = np.ravel([pixels.min(axis=0), pixels.max(axis=0)]).tolist() if len(pixels) else [0.0] * 4
    return Match(
        solid.label,
        0.0,
        0.0,
        matrix,
        numbers,
        jacobian @ covariance @ jacobian.T,
        (left, top, right, bottom),
        undetermined=_undetermined(covariance, jacobian, pose, solid.radius),
    )


def _undetermined(covariance: Doubles, jacobian: Doubles, pose: Doubles, radius: float) -> tuple[str, ...]:
    """The names of the pose parameters that change along a motion which the features do not constrain."""
    units = np.array([1, 1, math.hypot(1, pose[2, 3]), 1, 1, 1])  # depth shows only as a change of size
    variances, motions = np.linalg.eigh(covariance / np.outer(units, units))
    unseen = (motions * np.sqrt(np.abs(variances)))[:, variances > UNDETERMINED_DEVIATION**2] * units[:, None]
    changes = np.linalg.norm(jacobian @ unseen, axis=1) / units / ([radius] * 3 + [1] * 3)
    return tuple(
        name for name, change in zip(SolidPose._fields, changes, strict=True) if change > UNDETERMINED_DEVIATION / 6
    )


def _count_equally_good(prepared: PreparedModel, best: LocalMaximum, alternatives: Sequence[LocalMaximum]) -> int:
    """The number of distinct poses that fit about as well as `best`, such as a small flat object's two tilts."""
    poses = np.array(
        [best.pose, *(r.pose for r in alternatives if r.log_posterior > best.log_posterior - EQUALLY_GOOD)]
    )
    apart = max(0.1, 4 * math.sqrt(np.trace(best.covariance[3:, 3:])))
    return int((~np.tril(similar_poses(poses, prepared.symmetries, apart), -1).any(axis=1)).sum())
