"""A rigid pose, as six numbers and as a matrix [R t] from the model's frame to the camera's."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.arrays import composed as composed  # users import it from here
from infocons_dist.solid.geometry.vectors import unit

_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


class SolidPose(NamedTuple):
    """A translation in model units and a rotation vector in radians, as OpenCV's tvec and rvec."""

    tx: float
    ty: float
    tz: float
    rx: float
    ry: float
    rz: float


def pose_of(matrix: Doubles) -> SolidPose:
    """The six parameters of a matrix [R t]."""
    return SolidPose(*matrix[:, 3].tolist(), *Rotation.from_matrix(matrix[:, :3]).as_rotvec().tolist())


def matrix_of(pose: SolidPose) -> Doubles:
    """The matrix [R t] of a pose."""
    return np.column_stack([Rotation.from_rotvec(pose[3:]).as_matrix(), pose[:3]])


def moved(points: Doubles, matrix: Doubles) -> Doubles:
    """The points (..., 3) transformed by a matrix [R t]."""
    return points @ matrix[:, :3].T + matrix[:, 3]


def rotations_facing(directions: Doubles, towards: Doubles | None = None) -> Doubles:
    """Rotations (n, 3, 3) that take `directions` to the z axis, and `towards` into the xz plane at positive x."""
    z = unit(directions)
    y = unit(cross(z, np.eye(3)[np.abs(z).argmin(axis=1)] if towards is None else towards))
    return np.stack([cross(y, z), y, z], axis=1)


def cross(a: Doubles, b: Doubles) -> Doubles:
    """The cross product, as `np.cross` but with less overhead."""
    return a[..., _NEXT] * b[..., _PREVIOUS] - a[..., _PREVIOUS] * b[..., _NEXT]


def skew_matrix(vector: Doubles) -> Doubles:
    """The skew-symmetric matrix that takes v to `vector` x v."""
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def inverted(matrix: Doubles) -> Doubles:
    """The inverse of a rigid motion [R t]."""
    return np.column_stack([matrix[:, :3].T, -matrix[:, 3] @ matrix[:, :3]])


def stepped(poses: Doubles, steps: Doubles) -> Doubles:
    """The poses after `steps` (n, 6): a shift and a rotation vector about the model's origin, in camera axes."""
    return np.dstack([Rotation.from_rotvec(steps[:, 3:]).as_matrix() @ poses[..., :3], poses[..., 3] + steps[:, :3]])


def step_between(start: Doubles, end: Doubles) -> Doubles:
    """The step with which `stepped` takes the pose `start` to `end`."""
    turn = cv2.Rodrigues(end[:, :3] @ start[:, :3].T)[0].ravel()
    return np.concatenate([end[:, 3] - start[:, 3], turn])


def rotation_vector_jacobian(rotation_vector: Doubles) -> Doubles:
    """The derivative of a rotation vector by a small rotation after it: the inverse of SO(3)'s left Jacobian."""
    angle, skew = max(float(np.linalg.norm(rotation_vector)), 1e-4), skew_matrix(rotation_vector)
    return np.asarray(np.eye(3) - skew / 2 + (1 - angle / 2 / np.tan(angle / 2)) / angle**2 * skew @ skew)
