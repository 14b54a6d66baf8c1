"""Stored views of a mesh, a level of a picture, and the points of the one projected into the other.

Both hold 16-bit fixed-point numbers, two to a word. The mesh is centred and has radius 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Ints
from infocons_dist.compiled.jit import kernel_helper, reads
from infocons_dist.compiled.simd_float import Lanes, floor, gather_pairs, larger, smaller, sqrt, where_above
from infocons_dist.compiled.simd_int import halves, load_words

UNIT = 1 / 4096
# The rows of words of a view's contour points, and of its interior points. Both start with the position and the part.
XY, Z_PART, NORMAL_XY, NORMAL_Z_STRENGTH = range(4)
NORMAL_Z_ALBEDO, CHROMA, SLOPES, ALLOWANCE = 3, 4, 5, 9
# The words of a pixel.
ORIENTATION, LIGHTNESS_ODDS, PIXEL_CHROMA, GRADIENT = range(4)
# The columns of `Views.summaries`, after the view's x axis in the model's frame.
ROOT_AREA, THINNESS, MEAN_A, MEAN_B, STRAIGHTNESS, SUMMARY_COLUMNS = range(3, 9)


class Views(NamedTuple):
    """What a mesh shows from each of some directions."""

    contours: Ints  # (views, 4, points): on the silhouette, then on inner edges; normals are in the model's frame
    interiors: Ints  # (views, 10, points); normals and slopes are in the view's frame
    summaries: Doubles
    lookup: NDArray[np.int16]  # a cube of viewing directions, each with the nearest view
    silhouette: int  # how many of the contour points lie on it
    scale: float  # pixels to a radius, at which slopes were taken


class Level(NamedTuple):
    """A picture at one resolution, and its ideal pinhole camera."""

    pixels: Ints  # (height, width, 4)
    fx: float
    fy: float
    cx: float
    cy: float


VIEWS = types.NamedTuple(
    [reads("i4", 3), reads("i4", 3), reads("f8", 2), reads("i2", 3), types.int64, types.float64], Views
)
LEVEL = types.NamedTuple([reads("i4", 3), *[types.float64] * 4], Level)


@kernel_helper
def distance_of(pose: Doubles) -> float:
    return math.sqrt(pose[0, 3] * pose[0, 3] + pose[1, 3] * pose[1, 3] + pose[2, 3] * pose[2, 3])


@kernel_helper
def _lookup_index(pose: Doubles, axis: int, side: int) -> int:
    along = (pose[0, axis] * pose[0, 3] + pose[1, axis] * pose[1, 3] + pose[2, axis] * pose[2, 3]) / distance_of(pose)
    return min(max(int((along + 1) * side / 2), 0), side - 1)


@kernel_helper
def nearest_view(views: Views, pose: Doubles) -> int:
    side = len(views.lookup)
    return int(views.lookup[_lookup_index(pose, 0, side), _lookup_index(pose, 1, side), _lookup_index(pose, 2, side)])


@kernel_helper
def unpacked(words: Lanes) -> tuple[Lanes, Lanes]:
    low, high = halves(words)
    return low * UNIT, high * UNIT


@kernel_helper
def stored(table: Ints, view: int, row: int, at: int) -> tuple[Lanes, Lanes]:
    """The two values in one row of a view's table, for the points from `at` on."""
    return unpacked(load_words(table, (view * table.shape[1] + row) * table.shape[2] + at))


@kernel_helper
def _along(pose: Doubles, row: int, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return x * pose[row, 0] + y * pose[row, 1] + z * pose[row, 2]


@kernel_helper
def turned_points(table: Ints, view: int, at: int, pose: Doubles) -> tuple[Lanes, Lanes, Lanes]:
    """The points from `at` on, in the camera's axes and about the model's centre."""
    (x, y), z = stored(table, view, XY, at), stored(table, view, Z_PART, at)[0]
    return _along(pose, 0, x, y, z), _along(pose, 1, x, y, z), _along(pose, 2, x, y, z)


@kernel_helper
def on_plane(pose: Doubles, x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, Lanes]:
    """Where turned points project to at a focal length of 1."""
    depth = larger(z + pose[2, 3], 0.05)
    return (x + pose[0, 3]) / depth, (y + pose[1, 3]) / depth


@kernel_helper
def contour_normals(views: Views, view: int, at: int, pose: Doubles) -> tuple[Lanes, Lanes, Lanes]:
    """The contour's unit normals in the image, outward on the silhouette, and its strength."""
    x, y = stored(views.contours, view, NORMAL_XY, at)
    z, strength = stored(views.contours, view, NORMAL_Z_STRENGTH, at)
    across, down = _along(pose, 0, x, y, z), _along(pose, 1, x, y, z)
    length = sqrt(across * across + down * down + 1e-9)
    return across / length, down / length, strength


@kernel_helper
def in_frame(level: Level, u: Lanes, v: Lanes) -> Lanes:
    """1 for the pixels in the picture, and 0 for the others."""
    room = smaller(smaller(u, level.pixels.shape[1] - 1 - u), smaller(v, level.pixels.shape[0] - 1 - v))
    return where_above(room, 0.0, 1.0, 0.0)


@kernel_helper
def nearest_pixels(level: Level, word: int, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The four values from this word on, at the pixels that (u, v) truncate to, or at the nearest in the picture."""
    height, width = level.pixels.shape[0], level.pixels.shape[1]
    columns, rows = floor(smaller(larger(u, 0.0), width - 1)), smaller(larger(v, 0.0), height - 1)
    first, second = gather_pairs(level.pixels, word, 4 * width, rows, columns * 4.0)
    (a, b), (c, d) = unpacked(first), unpacked(second)
    return a, b, c, d


@kernel_helper
def _between_columns(level: Level, word: int, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    (a, b, c, d), (e, f, g, h) = nearest_pixels(level, word, u, v), nearest_pixels(level, word, u + 1.0, v)
    share = u - floor(u)
    return a + (e - a) * share, b + (f - b) * share, c + (g - c) * share, d + (h - d) * share


@kernel_helper
def interpolated(level: Level, word: int, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The four values from this word on, interpolated at (u, v)."""
    (a, b, c, d), (e, f, g, h) = _between_columns(level, word, u, v), _between_columns(level, word, u, v + 1.0)
    share = v - floor(v)
    return a + (e - a) * share, b + (f - b) * share, c + (g - c) * share, d + (h - d) * share


@kernel_helper
def edge_along(c: Lanes, s: Lanes, nx: Lanes, ny: Lanes) -> tuple[Lanes, Lanes]:
    """How far the orientation field (c, s) shows an edge with this normal: signed, and rectified and sharpened."""
    signed = c * (nx * nx - ny * ny) + s * (nx * ny * 2.0)
    positive = larger(signed, 0.0)
    return signed, positive * positive / (sqrt(c * c + s * s) + 0.02)
