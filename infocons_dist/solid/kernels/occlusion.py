"""Occlusion of points by triangles, in parallel projection along z."""

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes


@kernel_helper
def _bucket(value: float, low: float, high: float, side: int) -> int:
    """The index of `value` among `side` equal intervals from `low` to `high`."""
    return int(min(max((value - low) / (high - low + 1e-300) * side, 0), side - 1))


@kernel_helper
def _covers(corners: Doubles, x: float, y: float, z: float) -> bool:
    """Whether the triangle `corners` contains (x, y) and lies in front of z there."""
    ax, ay, bx, by = corners[0, 0] - x, corners[0, 1] - y, corners[1, 0] - x, corners[1, 1] - y
    cx, cy = corners[2, 0] - x, corners[2, 1] - y
    a, b, c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
    a, b, c = a / (a + b + c), b / (a + b + c), c / (a + b + c)
    inside = a >= -1e-9 and b >= -1e-9 and c >= -1e-9
    return bool(inside and a * corners[0, 2] + b * corners[1, 2] + c * corners[2, 2] < z)


@kernel(reads("f8", 2), reads("f8", 3), writes("i8", 2), writes("i8"), writes("?"))
def mark_occluded(
    points: Doubles, triangles: Doubles, heads: Indices, chain: Indices, hidden: NDArray[np.bool_]
) -> None:
    """Sets `hidden` for each point that has a triangle in front of it, at lower z.

    `heads` and `chain` are scratch space: a linked list of the points in each square of a grid.
    """
    side, left, right, top, bottom = len(heads), np.inf, -np.inf, np.inf, -np.inf
    for k in range(len(points)):
        left, right = min(left, points[k, 0]), max(right, points[k, 0])
        top, bottom = min(top, points[k, 1]), max(bottom, points[k, 1])
    for square in range(side * side):
        heads[square // side, square % side] = -1
    for k in range(len(points)):
        row, column = _bucket(points[k, 1], top, bottom, side), _bucket(points[k, 0], left, right, side)
        chain[k], heads[row, column], hidden[k] = heads[row, column], k, False
    for t in range(len(triangles)):
        corners = triangles[t]
        xs, ys = (corners[0, 0], corners[1, 0], corners[2, 0]), (corners[0, 1], corners[1, 1], corners[2, 1])
        for row in range(_bucket(min(ys), top, bottom, side), _bucket(max(ys), top, bottom, side) + 1):
            for column in range(_bucket(min(xs), left, right, side), _bucket(max(xs), left, right, side) + 1):
                k = heads[row, column]
                while k >= 0:
                    hidden[k] = hidden[k] or _covers(corners, points[k, 0], points[k, 1], points[k, 2])
                    k = chain[k]
