"""Projection of a model's features into an undistorted camera, with self-occlusion and clipping to the frame."""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel_helper, reads

Vector = tuple[float, float, float]

CUBE_SIDE = 16  # viewing directions are binned on a cube map with this many squares along each side
EDGE_SAMPLES = 24  # points along an edge at which its visibility is tabulated
MIN_DEPTH = 0.02  # in radii; what is nearer to the camera's plane is not seen

# The columns of a projected feature. Each end has x and y in pixels, and depth. VISIBLE_FROM and VISIBLE_TO are
# fractions of the edge's image.
X, Y, DEPTH = range(3)
END = 3  # columns for each end
VISIBLE_FROM, VISIBLE_TO, WEIGHT, COLUMNS = range(6, 10)


class ModelFeatures(NamedTuple):
    """A model's features about its centre, in units of its radius. Points come first, each as two equal ends."""

    ends: Doubles  # (n, 2, 3)
    points: int  # how many of the features are points
    weights: Doubles
    covariances: Doubles  # (n, 2, 3, 3), or empty if all are zero
    visibility: NDArray[np.uint8]  # (directions, n, 2): start and stop of the visible samples; empty without faces


MODEL_FEATURES = types.NamedTuple(
    [reads("f8", 3), types.int64, reads("f8"), reads("f8", 4), reads("u1", 3)], ModelFeatures
)


@kernel_helper
def direction_index(x: float, y: float, z: float) -> int:
    """The row of the visibility table for a viewing direction: its square on a cube map."""
    axis = 0
    if abs(y) > abs(x) and abs(y) >= abs(z):
        axis, x, y, z = 1, y, z, x
    elif abs(z) > abs(x):
        axis, x, y, z = 2, z, x, y
    scale = 0.4999 * CUBE_SIDE / (abs(x) + 1e-300)
    return ((2 * axis + int(x < 0)) * CUBE_SIDE + int(y * scale + CUBE_SIDE / 2)) * CUBE_SIDE + int(
        z * scale + CUBE_SIDE / 2
    )


@kernel_helper
def _column_dot(pose: Doubles, axis: int, x: float, y: float, z: float) -> float:
    return float(pose[0, axis] * x + pose[1, axis] * y + pose[2, axis] * z)


@kernel_helper
def to_model_frame(pose: Doubles, x: float, y: float, z: float) -> Vector:
    """A vector of the camera's frame, rotated into the model's."""
    return _column_dot(pose, 0, x, y, z), _column_dot(pose, 1, x, y, z), _column_dot(pose, 2, x, y, z)


@kernel_helper
def _coordinate(pose: Doubles, axis: int, point: Doubles) -> float:
    """One coordinate of a model point in the camera's frame."""
    return float(pose[axis, 0] * point[0] + pose[axis, 1] * point[1] + pose[axis, 2] * point[2] + pose[axis, 3])


@kernel_helper
def _clipped(low: float, high: float, start: float, end: float, least: float, most: float) -> tuple[float, float]:
    """The part of the fractions `low` to `high` over which a line from `start` to `end` is within bounds."""
    if start == end:
        return (low, high) if least <= start <= most else (1.0, 0.0)
    enters, leaves = (least - start) / (end - start), (most - start) / (end - start)
    return max(low, min(enters, leaves)), min(high, max(enters, leaves))


@kernel_helper
def _image_fraction(fraction: float, row: Doubles) -> float:
    """The fraction of an edge's image at which this fraction of the 3-D edge appears, under perspective."""
    far = fraction * row[END + DEPTH]
    return float(far / (far + (1 - fraction) * row[DEPTH]))


@kernel_helper
def project(
    model: ModelFeatures, pose: Doubles, focal: float, frame: Doubles, shortest: float, projected: Doubles
) -> None:
    """Fills `projected` with one row for each model feature at `pose`.

    A feature's weight is 0 if it is hidden or outside `frame`. An edge's weight fades to 0 as its visible length falls
    to about `shortest` pixels, below which the detector gives no segments.
    """
    back = to_model_frame(pose, pose[0, 3], pose[1, 3], pose[2, 3])
    for k in range(len(model.ends)):
        row, ends, low, high = projected[k], model.ends[k], 0.0, 1.0
        row[WEIGHT] = 0
        if len(model.visibility):
            x, y, z = (ends[0, 0] + ends[1, 0]) / 2, (ends[0, 1] + ends[1, 1]) / 2, (ends[0, 2] + ends[1, 2]) / 2
            run = model.visibility[direction_index(x + back[0], y + back[1], z + back[2]), k]
            low, high = run[0] / EDGE_SAMPLES, run[1] / EDGE_SAMPLES
        if low >= high:
            continue
        for end in range(2):
            depth = row[END * end + DEPTH] = _coordinate(pose, 2, ends[end])
            row[END * end + X] = _coordinate(pose, 0, ends[end]) * (focal / depth)
            row[END * end + Y] = _coordinate(pose, 1, ends[end]) * (focal / depth)
        if not (row[DEPTH] > MIN_DEPTH and row[END + DEPTH] > MIN_DEPTH):
            continue
        if high - low < 1:
            low, high = _image_fraction(low, row), _image_fraction(high, row)
        for axis in range(2):
            low, high = _clipped(low, high, row[axis], row[END + axis], frame[axis], frame[2 + axis])
        row[VISIBLE_FROM], row[VISIBLE_TO] = low, high
        if k < model.points:
            row[WEIGHT] = model.weights[k] * (low < high)
        else:
            length = (high - low) * math.sqrt((row[END + X] - row[X]) ** 2 + (row[END + Y] - row[Y]) ** 2)
            row[WEIGHT] = model.weights[k] * min(max(length / shortest - 0.75, 0), 1)
