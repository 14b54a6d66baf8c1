"""The hypothesis scan, which scores poses for 64 anchors at a time.

An anchor is an observed segment or pair of points. A base is a model edge or pair of points, seen from one viewpoint.
Matching a base to an anchor fixes a pose. In stereographic coordinates, the map from the base's view to the image is
nearly a similarity. So the scene is rasterised once in each anchor's own frame, into a gain table: the log likelihood
ratio of a model feature at each position and orientation. The anchors are the table's last axis, so a sum of its rows
scores one base against all of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, floor, larger, load, smaller, splat, where_above
from infocons_dist.compiled.simd_mask import bits_below, first_bits, lowest_bit, store_whole
from infocons_dist.solid.kernels.add_rows import ANCHORS, add_rows
from infocons_dist.solid.kernels.project import (
    DEPTH,
    END,
    MODEL_FEATURES,
    VISIBLE_FROM,
    WEIGHT,
    ModelFeatures,
    X,
    Y,
    project,
)

Bytes = NDArray[np.uint8]
Rows = NDArray[np.int32]

TABLE_REACH = 2.0  # a table spans this many anchor lengths each way
LEVELS_PER_NAT = 16  # gains are stored in bytes, as whole levels
MISS_COST = 19  # the cost of a sample with no observed feature nearby: -log(1 - 0.7), in levels
MAX_GAIN = 72  # from one sample, so that a few on a rare long line do not outweigh the rest
MAX_SCAN_SAMPLES = 960
MAX_ROWS = 400  # sums must fit 16 bits


class Tolerance(NamedTuple):
    """The standard deviations of a feature's position (in anchor lengths) and orientation under a hypothesis."""

    near: float  # at the anchor
    growth: float  # for each anchor length away
    angle: float  # in radians
    noise: float  # in pixels


class Viewpoints(NamedTuple):
    """The poses from which the model is viewed in a scan, and the bases that are tried in each."""

    poses: Doubles
    spans: Doubles  # (viewpoints, 2): the least and greatest length of an anchor, over that of its base
    bases: Indices  # a base runs from the first end of one model feature to the second end of another
    shortest: float  # the least apparent length of a base, in radii
    spacing: float  # of an edge's samples, in radii
    focal: float


class BestHypotheses(NamedTuple):
    """The best hypothesis so far, for each group of bases and each anchor."""

    scores: NDArray[np.int16]
    viewpoints: Indices
    bases: Doubles  # (groups, anchors, 2, 3), in the viewpoint's frame


class ScanScratch(NamedTuple):
    """Working arrays for the model's samples from one viewpoint."""

    projected: Doubles
    ends: Doubles  # (n, 2, 5): x, y and z of each visible end, then its stereographic coordinates
    stereographic: Floats  # (3, MAX_SCAN_SAMPLES): x, y and orientation
    rows: Rows  # (2, MAX_SCAN_SAMPLES): for a base and for its reverse
    sums: NDArray[np.int16]
    frame: Doubles  # unbounded, so that no feature is clipped


TOLERANCE = types.NamedUniTuple(types.float64, 4, Tolerance)
VIEWPOINTS = types.NamedTuple([reads("f8", 3), reads("f8", 2), reads("i8", 2), *[types.float64] * 3], Viewpoints)
BEST_HYPOTHESES = types.NamedTuple([writes("i2", 2), writes("i8", 2), writes("f8", 4)], BestHypotheses)
SCAN_SCRATCH = types.NamedTuple(
    [writes("f8", 2), writes("f8", 3), writes("f4", 2), writes("i4", 2), writes("i2"), reads("f8")], ScanScratch
)


@kernel_helper
def _stamp(plane: Bytes, anchor: int, ends: tuple[float, float, float, float], width: float, gain: float) -> None:
    """Raises one anchor's plane to a log Gaussian of height `gain` about a segment or point, given in squares."""
    x1, y1, x2, y2 = ends
    fall, last = LEVELS_PER_NAT / (2 * width * width), len(plane) - 2
    reach, dx, dy = math.sqrt(gain / fall), x2 - x1, y2 - y1
    inverse = 1 / (dx * dx + dy * dy + 1e-9)
    for row in range(int(max(min(y1, y2) - reach + 0.5, 1)), int(min(max(y1, y2) + reach - 0.5, last)) + 1):
        y, low, high = row + 0.5 - y1, 0.0, 1.0
        if abs(dy) > 1:
            low, high = min(max((y - reach) / dy, 0), 1), min(max((y + reach) / dy, 0), 1)
        left, right = x1 + min(low * dx, high * dx) - reach, x1 + max(low * dx, high * dx) + reach
        for column in range(int(max(left + 0.5, 1)), int(min(right - 0.5, last)) + 1):
            x = column + 0.5 - x1
            fraction = min(max((x * dx + y * dy) * inverse, 0), 1)
            level = gain - fall * ((x - fraction * dx) ** 2 + (y - fraction * dy) ** 2)
            plane[row, column, anchor] = max(plane[row, column, anchor], int(max(level, 0)))


@kernel(reads("f8", 2), reads("f8", 2), reads("f8"), TOLERANCE, writes("u1", 4))
def fill_gain_table(
    anchors: Doubles, features: Doubles, intensity: Doubles, tolerance: Tolerance, table: Bytes
) -> None:
    """Rasterises `features` into `table` (orientation bins, side, side, anchors). Points have one bin.

    `intensity` is that of the clutter at each feature: points per square pixel, or length per square pixel and radian.
    """
    bins, side = table.shape[:2]
    cells = side / (2 * TABLE_REACH)
    for anchor in range(len(anchors)):
        ax, ay, bx, by = anchors[anchor, 0], anchors[anchor, 1], anchors[anchor, 2], anchors[anchor, 3]
        length = math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
        cos, sin, x0, y0 = (bx - ax) / length**2, (by - ay) / length**2, (ax + bx) / 2, (ay + by) / 2
        for k in range(len(features)):
            x1, y1, x2, y2 = features[k, 0] - x0, features[k, 1] - y0, features[k, 2] - x0, features[k, 3] - y0
            x1, y1, x2, y2 = x1 * cos + y1 * sin, y1 * cos - x1 * sin, x2 * cos + y2 * sin, y2 * cos - x2 * sin
            if max(min(x1, x2), min(y1, y2), -max(x1, x2), -max(y1, y2)) > TABLE_REACH:
                continue
            if bins > 1 and (x2 - x1) ** 2 + (y2 - y1) ** 2 < 0.02:
                continue
            away = min(((x1 + x2) ** 2 + (y1 + y2) ** 2) / 4, TABLE_REACH**2)
            width = math.sqrt(
                tolerance.near**2 + tolerance.growth**2 * away + (tolerance.noise / length) ** 2 * (1 + 2 * away)
            )
            window = 2 * math.pi * width * length * (tolerance.angle if bins > 1 else width * length)
            gain = min(
                LEVELS_PER_NAT * math.log1p(math.expm1(MISS_COST / LEVELS_PER_NAT) / (window * intensity[k])), MAX_GAIN
            )
            ends = (
                (x1 + TABLE_REACH) * cells,
                (y1 + TABLE_REACH) * cells,
                (x2 + TABLE_REACH) * cells,
                (y2 + TABLE_REACH) * cells,
            )
            orientation_bin = (math.atan2(y2 - y1, x2 - x1) / math.pi + 2) * bins if bins > 1 else 0.5
            for at in range(int(orientation_bin) - 2, int(orientation_bin) + 3):
                level = (
                    gain - LEVELS_PER_NAT / 2 * ((at + 0.5 - orientation_bin) * math.pi / bins / tolerance.angle) ** 2
                )
                if level > 4:
                    _stamp(table[at % bins], anchor, ends, width * cells, level)


@kernel_helper
def _is_repeat(scratch: ScanScratch, k: int, within: float) -> bool:
    """Whether edge k projects onto a longer one. Many do in an edge-on view, and would be counted many times."""
    ends = scratch.ends[k]
    for other in range(k if k < 64 else 0):  # among hundreds of edges, a few repeats do no harm
        x, y = scratch.ends[other, 0, 3], scratch.ends[other, 0, 4]
        dx, dy = scratch.ends[other, 1, 3] - x, scratch.ends[other, 1, 4] - y
        x1, y1, x2, y2 = ends[0, 3] - x, ends[0, 4] - y, ends[1, 3] - x, ends[1, 4] - y
        squared, off = dx * dx + dy * dy, max(abs(x1 * dy - y1 * dx), abs(x2 * dy - y2 * dx))
        beside = off * off < within * within * squared and 0 < (x1 + x2) * dx + (y1 + y2) * dy < 2 * squared
        if beside and scratch.projected[other, WEIGHT] > 0:
            return True
    return False


@kernel_helper
def _sample(model: ModelFeatures, viewpoints: Viewpoints, viewpoint: int, bins: int, scratch: ScanScratch) -> int:
    """The number of samples of the model's visible features from one viewpoint, which it writes to `scratch`."""
    focal, pose, count = viewpoints.focal, viewpoints.poses[viewpoint], 0
    project(model, pose, focal, scratch.frame, 1e-9, scratch.projected)
    for k in range(len(model.ends)):
        row, ends = scratch.projected[k], scratch.ends[k]
        if row[WEIGHT] == 0:
            continue
        for end in range(2):
            fraction = row[VISIBLE_FROM + end]
            x, y = row[X] + fraction * (row[END + X] - row[X]), row[Y] + fraction * (row[END + Y] - row[Y])
            depth = 1 / ((1 - fraction) / row[DEPTH] + fraction / row[END + DEPTH])
            shrink = 2 * focal / (focal + math.sqrt(focal * focal + x * x + y * y))
            ends[end, 0], ends[end, 1], ends[end, 2] = x * depth / focal, y * depth / focal, depth
            ends[end, 3], ends[end, 4] = x * shrink, y * shrink
        dx, dy, pieces, orientation_bin = ends[1, 3] - ends[0, 3], ends[1, 4] - ends[0, 4], 1, 0.0
        if bins > 1:
            spacing = viewpoints.spacing * focal / pose[2, 3]
            pieces = 0 if _is_repeat(scratch, k, spacing / 5) else int(2 * ((dx * dx + dy * dy) / spacing**2) ** 0.25)
            orientation_bin = math.atan2(dy, dx) / math.pi % 1 * bins
        for piece in range(min(pieces, MAX_SCAN_SAMPLES - count)):
            fraction = (piece + 0.5) / pieces
            scratch.stereographic[0, count], scratch.stereographic[1, count] = (
                ends[0, 3] + fraction * dx,
                ends[0, 4] + fraction * dy,
            )
            scratch.stereographic[2, count] = orientation_bin
            count += 1
    return count


@kernel_helper
def _locate(
    stereographic: Floats, rows: Rows, count: int, base: tuple[float, float, float, float], bins: int, side: int
) -> int:
    """The number of samples kept, after writing their table `rows` in the frames of a base and of its reverse.

    Edge samples outside the table are dropped. For a large model, that is most of them.
    """
    x0, y0, dx, dy = base
    scale, last, kept = side / (2 * TABLE_REACH) / (dx * dx + dy * dy), side - 1, 0
    cos, sin, orientation_bin = dx * scale, dy * scale, math.atan2(dy, dx) / math.pi % 1 * bins if bins > 1 else 0.0
    for start in range(0, count, LANES):
        x, y = load(stereographic, start) - (x0 + dx / 2), load(stereographic, MAX_SCAN_SAMPLES + start) - (y0 + dy / 2)
        x, y = x * cos + y * sin, y * cos - x * sin
        column, row = smaller(larger(x + side / 2, 0), last), smaller(larger(y + side / 2, 0), last)
        square, plane = floor(row) * side + floor(column), splat(0)
        if bins > 1:
            orientation = load(stereographic, 2 * MAX_SCAN_SAMPLES + start) - orientation_bin
            plane = floor(smaller(orientation + where_above(0, orientation, bins, 0), bins - 1)) * (side * side)
        store_whole(rows, start, plane + square)
        store_whole(rows, MAX_SCAN_SAMPLES + start, plane + (side * side - 1) - square)
        if bins > 1:
            inside = bits_below(larger(x * x, y * y), splat((side / 2 - 1) ** 2)) & first_bits(count - start)
            while inside:
                k = start + lowest_bit(inside)
                inside &= inside - 1
                rows[0, kept], rows[1, kept] = rows[0, k], rows[1, k]
                kept += 1
    return min(kept, MAX_ROWS) if bins > 1 else count


@kernel_helper
def _between(lengths: Floats, least: float, most: float) -> int:
    """A mask with bit k set where the length of anchor k is between `least` and `most`."""
    mask = 0
    for start in range(0, ANCHORS, LANES):
        some = load(lengths, start)
        mask |= (bits_below(splat(least), some) & bits_below(some, splat(most))) << start
    return mask


@kernel(MODEL_FEATURES, VIEWPOINTS, reads("f4"), reads("u1", 4), BEST_HYPOTHESES, SCAN_SCRATCH)
def score_hypotheses(
    model: ModelFeatures,
    viewpoints: Viewpoints,
    lengths: Floats,
    table: Bytes,
    best: BestHypotheses,
    scratch: ScanScratch,
) -> None:
    """Updates `best` with every base, in both directions, on each anchor whose length gives an allowed distance."""
    bins, side = table.shape[:2]
    for viewpoint in range(len(viewpoints.poses)):
        count = _sample(model, viewpoints, viewpoint, bins, scratch)
        shortest = viewpoints.shortest * viewpoints.focal / viewpoints.poses[viewpoint, 2, 3]
        for base in range(len(viewpoints.bases)):
            first, second, group = viewpoints.bases[base, 0], viewpoints.bases[base, 1], base % len(best.scores)
            if scratch.projected[first, WEIGHT] == 0 or scratch.projected[second, WEIGHT] == 0:
                continue
            start, end = scratch.ends[first, 0], scratch.ends[second, 1]
            length = math.sqrt((end[3] - start[3]) ** 2 + (end[4] - start[4]) ** 2)
            if length < shortest:
                continue
            fitting = _between(
                lengths, length * viewpoints.spans[viewpoint, 0], length * viewpoints.spans[viewpoint, 1]
            )
            if not fitting:
                continue
            line = (start[3], start[4], end[3] - start[3], end[4] - start[4])
            inside = _locate(scratch.stereographic, scratch.rows, count, line, bins, side)
            for way in range(2):
                better = fitting & add_rows(
                    table, scratch.rows[way, :inside], -MISS_COST * inside, best.scores[group], scratch.sums
                )
                while better:
                    anchor = lowest_bit(better)
                    better &= better - 1
                    best.scores[group, anchor], best.viewpoints[group, anchor] = scratch.sums[anchor], viewpoint
                    for axis in range(3):
                        best.bases[group, anchor, way, axis] = start[axis]
                        best.bases[group, anchor, 1 - way, axis] = end[axis]
