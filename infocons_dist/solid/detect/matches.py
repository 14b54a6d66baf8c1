"""A maximum as users see it: in the model's own frame and units, with what is unsure about it."""

import math
from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.search.match import Match
from infocons_dist.solid.detect.cells import alike
from infocons_dist.solid.geometry.camera import Camera, Orthographic
from infocons_dist.solid.pose import SolidPose, crossing, moved, pose_of, turn_slopes
from infocons_dist.solid.scoring.posterior import Maximum
from infocons_dist.solid.scoring.prepared_model import Target, uncentred

OPEN = 0.3  # radians or radii: a pose that can move this far without harm is undetermined
EQUALLY_GOOD = 2.0  # nats


def match_of(target: Target, camera: Camera, best: Maximum, rivals: Sequence[Maximum], significance: float) -> Match:
    """`rivals` are the other maxima of this class at this place."""
    solid, pose, spread = target.solid, best.pose.copy(), best.covariance.copy()
    if isinstance(camera, Orthographic):
        pose[2, 3] = spread[2, :] = spread[:, 2] = 0
        spread[2, 2] = target.far**2
    matrix = uncentred(pose, solid)
    numbers, slopes = pose_of(matrix), np.zeros((6, 6))
    slopes[:3, :3], slopes[:3, 3:] = solid.radius * np.eye(3), crossing(matrix[:, :3] @ solid.centre)
    slopes[3:, 3:] = turn_slopes(np.array(numbers[3:]))
    in_camera = moved(solid.vertices, matrix)
    pixels = camera.project(in_camera if isinstance(camera, Orthographic) else in_camera[in_camera[:, 2] > 0])
    left, top, right, bottom = np.ravel([pixels.min(axis=0), pixels.max(axis=0)]).tolist() if len(pixels) else [0.0] * 4
    return Match(
        solid.label,
        best.score,
        significance,
        matrix,
        numbers,
        slopes @ spread @ slopes.T,
        (left, top, right, bottom),
        undetermined=_undetermined(spread, slopes, pose, solid.radius),
        symmetry_order=len(target.symmetries) * _equals(target, best, rivals),
    )


def _undetermined(spread: Doubles, slopes: Doubles, pose: Doubles, radius: float) -> tuple[str, ...]:
    """The parameters that change along a motion which the features do not see."""
    units = np.array([1, 1, math.hypot(1, pose[2, 3]), 1, 1, 1])  # depth shows only as a change of size
    variances, motions = np.linalg.eigh(spread / np.outer(units, units))
    unseen = (motions * np.sqrt(np.abs(variances)))[:, variances > OPEN**2] * units[:, None]
    changes = np.linalg.norm(slopes @ unseen, axis=1) / units / ([radius] * 3 + [1] * 3)
    return tuple(name for name, change in zip(SolidPose._fields, changes, strict=True) if change > OPEN / 6)


def _equals(target: Target, best: Maximum, rivals: Sequence[Maximum]) -> int:
    """How many clearly different poses fit about as well, as the two tilts of a small flat object do."""
    poses = np.array([best.pose, *(r.pose for r in rivals if r.log_posterior > best.log_posterior - EQUALLY_GOOD)])
    apart = max(0.1, 4 * math.sqrt(np.trace(best.covariance[3:, 3:])))
    return int((~np.tril(alike(poses, target.symmetries, apart), -1).any(axis=1)).sum())
