"""The poses that the search works in, (x, y, angle, log scale, a, b), for many candidates at once.

(x, y) is where the centre of the object's box lands. kernels/pose_step.py defines the rest, and the perspective (g, h).
"""

import numpy as np

from infocons_dist.arrays import Doubles


def affines_of(poses: Doubles) -> Doubles:
    """(n, 2, 3) maps to the scene from template pixels, counted from the centre of the object's box."""
    x, y, angle, log_scale, a, b = poses.T
    cos, sin, c = np.exp(log_scale) * np.cos(angle), np.exp(log_scale) * np.sin(angle), np.sqrt(1 + a * a + b * b)
    rows = [cos * (c + a) + sin * b, cos * b + sin * (c - a), x, cos * b - sin * (c + a), cos * (c - a) - sin * b, y]
    return np.ascontiguousarray(np.array(rows).T).reshape(-1, 2, 3)


def poses_of(affines: Doubles) -> Doubles:
    """The inverse of `affines_of`: a polar decomposition."""
    xu, xv, x, yu, yv, y = affines.reshape(-1, 6).T
    scale, angle = np.sqrt(xu * yv - xv * yu), np.arctan2(xv - yu, xu + yv)
    cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
    a, b = (cos * (xu - yv) - sin * (yu + xv)) / 2, cos * xv - sin * yv
    return np.column_stack([x, y, angle, np.log(scale), a, b])


def homogeneous(affines: Doubles) -> Doubles:
    """The 2x3 maps as 3x3 ones."""
    return np.concatenate([affines, np.broadcast_to([0.0, 0.0, 1.0], (*affines.shape[:-2], 1, 3))], axis=-2)


def homographies_of(poses: Doubles, perspectives: Doubles) -> Doubles:
    """(n, 3, 3) maps that equal those of `affines_of` near the origin."""
    homographies = homogeneous(affines_of(poses))
    homographies[..., :2] += homographies[..., 2:] * perspectives[:, None]
    return homographies


def tangents(homographies: Doubles) -> Doubles:
    """The affine maps that equal the homographies near the origin."""
    scaled = homographies / homographies[..., 2:, 2:]
    affines = scaled[..., :2, :].copy()
    affines[..., :2] -= scaled[..., :2, 2:] * scaled[..., 2:, :2]
    return affines


def projective_poses_of(homographies: Doubles) -> tuple[Doubles, Doubles]:
    """The inverse of `homographies_of`."""
    return poses_of(tangents(homographies)), homographies[:, 2, :2] / homographies[:, 2, 2:]


def mapped(points: Doubles, matrix: Doubles) -> Doubles:
    """The (n, 2) points under a 2x3 or a 3x3 map."""
    images = points @ matrix[:, :2].T + matrix[:, 2]
    return images if len(matrix) == 2 else images[:, :2] / images[:, 2:]


def displacements(moves: Doubles) -> Doubles:
    """Displacements p, as kernels/photometric_fit.py defines them, as (n, 2, 3) maps."""
    return moves[:, [2, 3, 0, 4, 5, 1]].reshape(-1, 2, 3)


def angle_near(angles: Doubles, centre: float) -> Doubles:
    """The angles, wrapped to within half a turn of `centre`."""
    return (angles - centre + np.pi) % (2 * np.pi) + centre - np.pi
