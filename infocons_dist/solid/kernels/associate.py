"""The terms of the model density (Eq. 3) that are not negligible.

A link joins an observed feature k to a model feature l. Its ratio is w_l p(o_k | l, R, t) / clutter(o_k). With
independent assignments and a Poisson number of features, the log likelihood ratio against clutter alone is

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
    FROM_SHARE,
    SHAPE,
    TO_SHARE,
    WEIGHT,
    Shape,
    X,
    Y,
    place,
    unturned,
)

POINT_GATE, EDGE_GATE = 20.0, 28.0  # squared Mahalanobis distances
NEGLIGIBLE = 0.01
AT_END = 0.5  # the chance that a segment ends where its edge does
OVERHANG = 0.06  # of an edge's length: the scale of a segment's excess


class Observed(NamedTuple):
    """One view's features in a straightened camera. Points come first, each as two equal ends."""

    ends: Doubles  # (m, 4)
    points: int
    planes: NDArray[np.float32]  # the four columns of `ends`, one after the other, and padding
    sparsity: Doubles  # 1 / the intensity of clutter at each
    frame: Doubles  # left, top, right, bottom
    focal: float
    noise: float
    end_noise: float  # of a segment's end, along the segment
    shortest: float  # of the segments that the detector gives


class Links(NamedTuple):
    placed: Doubles
    pairs: Indices  # observed feature, model feature
    ratios: Doubles
    rows: Doubles  # (links, 4, 5): a whitened residual, then its weights on x and y of the model feature's two ends


OBSERVED = types.NamedTuple(
    [reads("f8", 2), types.int64, reads("f4"), reads("f8"), reads("f8"), *[types.float64] * 4], Observed
)
LINKS = types.NamedTuple([writes("f8", 2), writes("i8", 2), writes("f8"), writes("f8", 3)], Links)


@kernel_helper
def _in_pixels(covariance: Doubles, pose: Doubles, focal: float, end: Doubles) -> tuple[float, float, float]:
    """The xx, xy and yy of a model feature's covariance, carried through the camera."""
    a = unturned(pose, focal / end[DEPTH], 0.0, -end[X] / end[DEPTH])
    b = unturned(pose, 0.0, focal / end[DEPTH], -end[Y] / end[DEPTH])
    xx = xy = yy = 0.0
    for i in range(3):
        for j in range(3):
            xx += a[i] * covariance[i, j] * a[j]
            xy += a[i] * covariance[i, j] * b[j]
            yy += b[i] * covariance[i, j] * b[j]
    return xx, xy, yy


@kernel_helper
def _write(row: Doubles, residual: float, first: float, second: float, x: float, y: float) -> None:
    row[0], row[1], row[2], row[3], row[4] = residual, first * x, first * y, second * x, second * y


@kernel_helper
def _kept(links: Links, count: int, feature: int, model: int, ratio: float) -> int:
    links.pairs[count, 0], links.pairs[count, 1], links.ratios[count] = feature, model, ratio
    return count + int(ratio > NEGLIGIBLE and count + 1 < len(links.ratios))


@kernel_helper
def _link_point(seen: Observed, model: int, spread: tuple[float, float, float], links: Links, count: int) -> int:
    row, total = links.placed[model], len(seen.ends)
    xx, xy, yy = spread[0] + seen.noise**2, spread[1], spread[2] + seen.noise**2
    lean = xy / xx
    first, second = 1 / math.sqrt(xx), 1 / math.sqrt(yy - lean * xy)
    peak, reach = row[WEIGHT] * first * second / (2 * math.pi), splat(POINT_GATE * (max(xx, yy) + abs(xy)))
    for start in range(0, seen.points, LANES):
        across, down = load(seen.planes, start) - row[X], load(seen.planes, total + start) - row[Y]
        near = bits_below(across * across + down * down, reach) & first_bits(seen.points - start)
        while near:
            k = start + lowest_bit(near)
            near &= near - 1
            x, y = seen.ends[k, 0] - row[X], seen.ends[k, 1] - row[Y]
            a, b = first * x, second * (y - lean * x)
            _write(links.rows[count, 0], a, first, 0.0, 1.0, 0.0)
            _write(links.rows[count, 1], b, second, 0.0, -lean, 1.0)
            count = _kept(links, count, k, model, peak * seen.sparsity[k] * math.exp(-(a * a + b * b) / 2))
    return count


@kernel_helper
def _end_density(gap: float, deviation: float, length: float) -> tuple[float, float]:
    """Of a segment that stops `gap` short of its edge's end; and the chance that the two are the same."""
    same = AT_END * math.exp(-((gap / deviation) ** 2) / 2) / (math.sqrt(2 * math.pi) * deviation)
    excess = min(gap, 0) / (deviation + OVERHANG * length)
    broken = (1 - AT_END) * math.sqrt(2) / (length + 4 * deviation) / (1 + excess * excess) ** 2
    return same + broken, same / (same + broken)


@kernel_helper
def _variance(spread: tuple[float, float, float], x: float, y: float) -> float:
    return spread[0] * x * x + 2 * spread[1] * x * y + spread[2] * y * y


@kernel_helper
def _link_edge(
    seen: Observed,
    model: int,
    spreads: tuple[tuple[float, float, float], tuple[float, float, float]],
    links: Links,
    count: int,
) -> int:
    row, total, noise = links.placed[model], len(seen.ends), seen.noise**2
    length = math.sqrt((row[END + X] - row[X]) ** 2 + (row[END + Y] - row[Y]) ** 2)
    cos, sin = (row[END + X] - row[X]) / length, (row[END + Y] - row[Y]) / length
    low, high = row[FROM_SHARE] * length, row[TO_SHARE] * length
    first, second = _variance(spreads[0], -sin, cos), _variance(spreads[1], -sin, cos)
    # Where a face or the frame cuts an edge, its end is known less well and says nothing of the pose.
    whole_low, whole_high = row[FROM_SHARE] == 0, row[TO_SHARE] == 1
    cut = (0.04 * length) ** 2
    at_low = math.sqrt(seen.end_noise**2 + _variance(spreads[0], cos, sin) + cut * (not whole_low))
    at_high = math.sqrt(seen.end_noise**2 + _variance(spreads[1], cos, sin) + cut * (not whole_high))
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
            lean = ((1 - u) * (1 - v) * first + u * v * second) / aa
            sure_a, sure_b = aa**-0.5, (noise + (1 - v) ** 2 * first + v * v * second - lean * lean * aa) ** -0.5
            miss_a, miss_b = sure_a * off_a, sure_b * (off_b - lean * off_a)
            if miss_a**2 + miss_b**2 > EDGE_GATE:
                continue
            along_a, same_a = _end_density(a - low, at_low, high - low)
            along_b, same_b = _end_density(high - b, at_high, high - low)
            pull_a, pull_b = whole_low * math.sqrt(same_a) / at_low, whole_high * math.sqrt(same_b) / at_high
            rows = links.rows[count]
            _write(rows[0], miss_a, sure_a * (1 - u), sure_a * u, -sin, cos)
            _write(rows[1], miss_b, sure_b * (1 - v - lean * (1 - u)), sure_b * (v - lean * u), -sin, cos)
            _write(rows[2], pull_a * (a - low), pull_a, 0.0, cos, sin)
            _write(rows[3], pull_b * (b - high), 0.0, pull_b, cos, sin)
            across = sure_a * sure_b / (2 * math.pi) * math.exp(-(miss_a**2 + miss_b**2) / 2)
            count = _kept(links, count, k, model, row[WEIGHT] * across * along_a * along_b * seen.sparsity[k])
    return count


@kernel_helper
def _spread(
    shape: Shape, model: int, end: int, pose: Doubles, focal: float, blur: float, placed: Doubles
) -> tuple[float, float, float]:
    if not len(shape.covariances):
        return blur, 0.0, blur
    xx, xy, yy = _in_pixels(shape.covariances[model, end], pose, focal, placed[model, END * end :])
    return xx + blur, xy, yy + blur


@kernel(SHAPE, OBSERVED, reads("f8", 2), types.float64, LINKS)
def link(shape: Shape, seen: Observed, pose: Doubles, blur: float, links: Links) -> tuple[int, float]:
    """The number of links, in the order of the model's features, and the sum of the weights in sight.

    `blur` is a variance in pixels that is added to every model feature. A kind that the view lacks is left out.
    """
    place(shape, pose, seen.focal, seen.frame, seen.shortest, links.placed)
    count, expected = 0, 0.0
    first = 0 if seen.points else shape.points
    for model in range(first, len(shape.ends) if len(seen.ends) > seen.points else shape.points):
        if links.placed[model, WEIGHT] > 0:
            expected += links.placed[model, WEIGHT]
            spread = _spread(shape, model, 0, pose, seen.focal, blur, links.placed)
            if model < shape.points:
                count = _link_point(seen, model, spread, links, count)
            else:
                other = _spread(shape, model, 1, pose, seen.focal, blur, links.placed)
                count = _link_edge(seen, model, (spread, other), links, count)
    return count, expected
