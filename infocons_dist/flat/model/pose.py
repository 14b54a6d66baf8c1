"""The affine pose of a template, as six numbers and as a matrix (Betke and Makris, Eq. 2).

    template_from_scene = diag(1 / scale_x, 1 / scale_y) [[cos r, -sin r], [sin(r + k), cos(r + k)]]

with r the rotation and k the skew. x runs right and y down, so r is counter-clockwise on the screen.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class FlatPose(NamedTuple):
    """(x, y) is where the template's centre lands, in scene pixels. Angles are in degrees."""

    x: float
    y: float
    rotation: float
    scale_x: float
    scale_y: float
    skew: float


def centre_of(shape: tuple[int, ...]) -> NDArray[np.float64]:
    return np.array([(shape[1] - 1) / 2, (shape[0] - 1) / 2])


def matrix_of(pose: FlatPose, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """The 2x3 map to scene pixels from the pixels of a template of `shape` (height, width)."""
    first, second = np.radians([pose.rotation, pose.rotation + pose.skew])
    axes = np.array([[np.cos(second), np.sin(first)], [-np.sin(second), np.cos(first)]])
    linear = axes * [pose.scale_x, pose.scale_y] / np.cos(second - first)
    return np.column_stack([linear, [pose.x, pose.y] - linear @ centre_of(shape)])


def pose_of(matrix: NDArray[np.float64], shape: tuple[int, ...]) -> FlatPose:
    """The inverse of `matrix_of`, with angles between -180 and 180."""
    (a, b), (c, d) = matrix[:, :2]
    x, y = matrix @ [*centre_of(shape), 1]
    area = a * d - b * c
    rotation, skew = np.degrees([np.arctan2(b, d), np.arctan2(-a * b - c * d, area)])
    return FlatPose(*map(float, (x, y, rotation, area / np.hypot(b, d), area / np.hypot(a, c), skew)))


def pose_jacobians(linears: NDArray[np.float64]) -> NDArray[np.float64]:
    """The Jacobians of rotation, scale_x, scale_y and skew by the entries of (n, 2, 2) linear parts."""
    a, b, c, d = linears.reshape(-1, 4).T
    zero, area, first, second = 0 * a, a * d - b * c, a * a + c * c, b * b + d * d
    by_area = np.array([d, -c, -b, a])
    rotation, other_axis = np.array([zero, d, zero, -b]) / second, np.array([c, zero, -a, zero]) / first
    scale_x = (by_area - area * np.array([zero, b, zero, d]) / second) / np.sqrt(second)
    scale_y = (by_area - area * np.array([a, zero, c, zero]) / first) / np.sqrt(first)
    return np.array([np.degrees(rotation), scale_x, scale_y, np.degrees(other_axis - rotation)]).transpose(2, 0, 1)
