"""Data association: the terms of the model density (Eq. 3) that are not negligible.

A correspondence pairs an observed feature k with a model feature l. Its ratio is w_l p(o_k | l, R, t) / clutter(o_k).
With independent assignments and a Poisson number of features, the log likelihood ratio against clutter alone is

    sum_k log(1 + sum_l ratio_kl) - sum_l w_l.

A point is Gaussian about its projection. A segment's two ends are jointly Gaussian across the projected edge. Along it,
each is either near an end of the edge or anywhere on it, since edges come in fragments.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, larger, load, splat
from infocons_dist.compiled.simd_mask import bits_below, first_bits, lowest_bit
from infocons_dist.solid.kernels.project import (
    DEPTH,
    END,
    MODEL_FEATURES,
    VISIBLE_FROM,
    VISIBLE_TO,
    WEIGHT,
    ModelFeatures,
    X,
    Y,
    project,
    to_model_frame,
)

POINT_GATE, EDGE_GATE = 20.0, 28.0  # squared Mahalanobis distances
MIN_RATIO = 0.01
AT_END = 0.5  # the chance that a segment ends where its edge does
OVERHANG = 0.06  # how far a segment typically overshoots its edge, as a fraction of the edge's length


class Observed(NamedTuple):
    """One view's features, in undistorted pixels. Points come first, each stored as two equal ends."""

    ends: Doubles  # (m, 4)
    points: int  # how many of the features are points
    planes: NDArray[np.float32]  # the four columns of `ends`, one after the other, and padding
    inverse_clutter: Doubles  # 1 / the intensity of clutter at each
    frame: Doubles  # left, top, right, bottom
    focal: float
    noise: float
    end_noise: float  # of a segment's end, along the segment
    shortest: float  # the least length of a segment that the detector gives
    fisheye: bool  # whether undistortion has stretched the noise away from the axis


class Correspondences(NamedTuple):
    """The output of `associate`: the projected model, and one entry in the other arrays per correspondence."""

    projected: Doubles
    pairs: Indices  # observed feature, model feature
    ratios: Doubles
    rows: Doubles  # (n, 4, 5): a whitened residual, then its prediction's derivatives by x and y of both ends


OBSERVED = types.NamedTuple(
    [reads("f8", 2), types.int64, reads("f4"), reads("f8"), reads("f8"), *[types.float64] * 4, types.boolean], Observed
)
CORRESPONDENCES = types.NamedTuple([writes("f8", 2), writes("i8", 2), writes("f8"), writes("f8", 3)], Correspondences)


@kernel_helper
def _in_pixels(covariance: Doubles, pose: Doubles, focal: float, end: Doubles) -> tuple[float, float, float]:
    """The xx, xy and yy of a model feature's 3-D covariance, projected into the image to first order."""
    a = to_model_frame(pose, focal / end[DEPTH], 0.0, -end[X] / end[DEPTH])
    b = to_model_frame(pose, 0.0, focal / end[DEPTH], -end[Y] / end[DEPTH])
    xx = xy = yy = 0.0
    for i in range(3):
        for j in range(3):
            xx += a[i] * covariance[i, j] * a[j]
            xy += a[i] * covariance[i, j] * b[j]
            yy += b[i] * covariance[i, j] * b[j]
    return xx, xy, yy


@kernel_helper
def _write_row(row: Doubles, residual: float, first: float, second: float, x: float, y: float) -> None:
    """Writes a residual and its derivatives: `first` and `second` times the direction (x, y), for the two ends."""
    row[0], row[1], row[2], row[3], row[4] = residual, first * x, first * y, second * x, second * y


@kernel_helper
def is_full(correspondences: Correspondences, count: int) -> bool:
    """Whether `count` correspondences leave no room, so that the caller must try again with larger arrays."""
    return count + 1 >= len(correspondences.ratios)


@kernel_helper
def _append(correspondences: Correspondences, count: int, feature: int, index: int, ratio: float) -> int:
    """The new count after storing a correspondence, unless it is negligible. The count stops at `is_full`."""
    correspondences.pairs[count, 0], correspondences.pairs[count, 1], correspondences.ratios[count] = (
        feature,
        index,
        ratio,
    )
    return count + int(ratio > MIN_RATIO and not is_full(correspondences, count))


@kernel_helper
def _associate_point(
    seen: Observed, index: int, covariance: tuple[float, float, float], correspondences: Correspondences, count: int
) -> int:
    """The new count after appending the correspondences of model point `index`."""
    row, total = correspondences.projected[index], len(seen.ends)
    xx, xy, yy = covariance[0] + seen.noise**2, covariance[1], covariance[2] + seen.noise**2
    slope = xy / xx
    first, second = 1 / math.sqrt(xx), 1 / math.sqrt(yy - slope * xy)
    peak, reach = row[WEIGHT] * first * second / (2 * math.pi), splat(POINT_GATE * (max(xx, yy) + abs(xy)))
    for start in range(0, seen.points, LANES):
        across, down = load(seen.planes, start) - row[X], load(seen.planes, total + start) - row[Y]
        near = bits_below(across * across + down * down, reach) & first_bits(seen.points - start)
        while near:
            k = start + lowest_bit(near)
            near &= near - 1
            x, y = seen.ends[k, 0] - row[X], seen.ends[k, 1] - row[Y]
            a, b = first * x, second * (y - slope * x)
            _write_row(correspondences.rows[count, 0], a, first, 0.0, 1.0, 0.0)
            _write_row(correspondences.rows[count, 1], b, second, 0.0, -slope, 1.0)
            count = _append(
                correspondences, count, k, index, peak * seen.inverse_clutter[k] * math.exp(-(a * a + b * b) / 2)
            )
    return count


@kernel_helper
def _end_density(gap: float, deviation: float, length: float) -> tuple[float, float]:
    """The density of a segment's end `gap` short of its edge's end, and the probability that it is that end."""
    same = AT_END * math.exp(-((gap / deviation) ** 2) / 2) / (math.sqrt(2 * math.pi) * deviation)
    excess = min(gap, 0) / (deviation + OVERHANG * length)
    broken = (1 - AT_END) * math.sqrt(2) / (length + 4 * deviation) / (1 + excess * excess) ** 2
    return same + broken, same / (same + broken)


@kernel_helper
def _variance(covariance: tuple[float, float, float], x: float, y: float) -> float:
    """The variance along the unit vector (x, y) of a covariance given as xx, xy and yy."""
    return covariance[0] * x * x + 2 * covariance[1] * x * y + covariance[2] * y * y


@kernel_helper
def _associate_edge(
    seen: Observed,
    index: int,
    covariances: tuple[tuple[float, float, float], tuple[float, float, float]],
    correspondences: Correspondences,
    count: int,
) -> int:
    """The new count after appending the correspondences of model edge `index`. `covariances` are of its ends."""
    row, total, noise = correspondences.projected[index], len(seen.ends), seen.noise**2
    length = math.sqrt((row[END + X] - row[X]) ** 2 + (row[END + Y] - row[Y]) ** 2)
    cos, sin = (row[END + X] - row[X]) / length, (row[END + Y] - row[Y]) / length
    low, high = row[VISIBLE_FROM] * length, row[VISIBLE_TO] * length
    first, second = _variance(covariances[0], -sin, cos), _variance(covariances[1], -sin, cos)
    # Where a face or the frame cuts an edge, its end is known less well and says nothing of the pose.
    whole_low, whole_high = row[VISIBLE_FROM] == 0, row[VISIBLE_TO] == 1
    cut = (0.04 * length) ** 2
    at_low = math.sqrt(seen.end_noise**2 + _variance(covariances[0], cos, sin) + cut * (not whole_low))
    at_high = math.sqrt(seen.end_noise**2 + _variance(covariances[1], cos, sin) + cut * (not whole_high))
    wide, long = 1 / (EDGE_GATE * (noise + max(first, second))), 1 / (high - low + at_low + at_high) ** 2
    for start in range(seen.points, total, LANES):
        x1, y1 = load(seen.planes, start) - row[X], load(seen.planes, total + start) - row[Y]
        x2, y2 = load(seen.planes, 2 * total + start) - row[X], load(seen.planes, 3 * total + start) - row[Y]
        off1, off2, middle = y1 * cos - x1 * sin, y2 * cos - x2 * sin, (x1 + x2) * cos + (y1 + y2) * sin - (low + high)
        misfit = larger((off1 * off1 + off2 * off2) * wide, middle * middle * long)
        near = bits_below(misfit, splat(1)) & first_bits(total - start)
        while near:
            k = start + lowest_bit(near)
            near &= near - 1
            ax, ay = seen.ends[k, 0] - row[X], seen.ends[k, 1] - row[Y]
            bx, by = seen.ends[k, 2] - row[X], seen.ends[k, 3] - row[Y]
            a, b, off_a, off_b = ax * cos + ay * sin, bx * cos + by * sin, ay * cos - ax * sin, by * cos - bx * sin
            if a > b:
                a, b, off_a, off_b = b, a, off_b, off_a
            u, v = a / length, b / length
            aa = noise + (1 - u) ** 2 * first + u * u * second
            slope = ((1 - u) * (1 - v) * first + u * v * second) / aa
            scale_a, scale_b = aa**-0.5, (noise + (1 - v) ** 2 * first + v * v * second - slope * slope * aa) ** -0.5
            residual_a, residual_b = scale_a * off_a, scale_b * (off_b - slope * off_a)
            if residual_a**2 + residual_b**2 > EDGE_GATE:
                continue
            along_a, same_a = _end_density(a - low, at_low, high - low)
            along_b, same_b = _end_density(high - b, at_high, high - low)
            weight_a, weight_b = whole_low * math.sqrt(same_a) / at_low, whole_high * math.sqrt(same_b) / at_high
            rows = correspondences.rows[count]
            _write_row(rows[0], residual_a, scale_a * (1 - u), scale_a * u, -sin, cos)
            _write_row(rows[1], residual_b, scale_b * (1 - v - slope * (1 - u)), scale_b * (v - slope * u), -sin, cos)
            _write_row(rows[2], weight_a * (a - low), weight_a, 0.0, cos, sin)
            _write_row(rows[3], weight_b * (b - high), 0.0, weight_b, cos, sin)
            across = scale_a * scale_b / (2 * math.pi) * math.exp(-(residual_a**2 + residual_b**2) / 2)
            count = _append(
                correspondences, count, k, index, row[WEIGHT] * across * along_a * along_b * seen.inverse_clutter[k]
            )
    return count


@kernel_helper
def _fisheye_stretch(seen: Observed, end: Doubles) -> tuple[float, float, float]:
    """The xx, xy and yy that the noise gains at this place when an equidistant fisheye's image is undistorted."""
    x, y = end[X] / seen.focal, end[Y] / seen.focal
    square = x * x + y * y + 1e-12
    around, outward = square / math.atan(math.sqrt(square)) ** 2, (1 + square) ** 2
    even, radial = seen.noise**2 * (around - 1), seen.noise**2 * (outward - around) / square
    return even + radial * x * x, radial * x * y, even + radial * y * y


@kernel_helper
def _image_covariance(
    model: ModelFeatures, index: int, end: int, pose: Doubles, seen: Observed, blur_variance: float, projected: Doubles
) -> tuple[float, float, float]:
    """The xx, xy and yy of one end of a model feature in the image, with the blur added."""
    xx, xy, yy = blur_variance, 0.0, blur_variance
    if len(model.covariances):
        own = _in_pixels(model.covariances[index, end], pose, seen.focal, projected[index, END * end :])
        xx, xy, yy = xx + own[0], xy + own[1], yy + own[2]
    if seen.fisheye:
        gained = _fisheye_stretch(seen, projected[index, END * end :])
        xx, xy, yy = xx + gained[0], xy + gained[1], yy + gained[2]
    return xx, xy, yy


@kernel(MODEL_FEATURES, OBSERVED, reads("f8", 2), types.float64, CORRESPONDENCES)
def associate(
    model: ModelFeatures, seen: Observed, pose: Doubles, blur_variance: float, correspondences: Correspondences
) -> tuple[int, float]:
    """The number of correspondences at `pose`, and the expected number of features: the sum of visible weights.

    It fills `correspondences` in the order of the model's features. `blur_variance`, in square pixels, is added to
    every model feature. If the view has no points, or no segments, the model's are left out too.
    """
    project(model, pose, seen.focal, seen.frame, seen.shortest, correspondences.projected)
    count, expected = 0, 0.0
    first = 0 if seen.points else model.points
    for index in range(first, len(model.ends) if len(seen.ends) > seen.points else model.points):
        if correspondences.projected[index, WEIGHT] > 0:
            expected += correspondences.projected[index, WEIGHT]
            covariance = _image_covariance(model, index, 0, pose, seen, blur_variance, correspondences.projected)
            if index < model.points:
                count = _associate_point(seen, index, covariance, correspondences, count)
            else:
                other = _image_covariance(model, index, 1, pose, seen, blur_variance, correspondences.projected)
                count = _associate_edge(seen, index, (covariance, other), correspondences, count)
    return count, expected
