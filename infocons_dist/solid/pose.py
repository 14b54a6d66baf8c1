"""A rigid pose, as six numbers and as a matrix [R t] from the model's frame to the camera's."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.solid.arrays import Doubles


class SolidPose(NamedTuple):
    """The translation in model units, then the rotation vector in radians, as OpenCV's."""

    tx: float
    ty: float
    tz: float
    rx: float
    ry: float
    rz: float


def pose_of(matrix: Doubles) -> SolidPose:
    return SolidPose(*matrix[:, 3].tolist(), *Rotation.from_matrix(matrix[:, :3]).as_rotvec().tolist())


def matrix_of(pose: SolidPose) -> Doubles:
    return np.column_stack([Rotation.from_rotvec(pose[3:]).as_matrix(), pose[:3]])


def moved(points: Doubles, matrix: Doubles) -> Doubles:
    return points @ matrix[:, :3].T + matrix[:, 3]
