"""Scores starting hypotheses, 64 at a time.

An anchor is a segment, or a pair of observed points. A base is a model edge, or a pair of model points, seen from one
viewpoint. Taking one for the other fixes a pose. In a stereographic chart of the image that is nearly a similarity, so
the scene is drawn once in each anchor's own frame, as log gains. With the anchors as the table's last axis, a sum of
rows then scores one base against them all.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, floor, larger, load, smaller, splat, where_above
from infocons_dist.compiled.simd_mask import ANCHORS, add_rows, bits_below, first_bits, lowest_bit, store_whole
from infocons_dist.solid.kernels.project import DEPTH, END, FROM_SHARE, SHAPE, WEIGHT, Shape, X, Y, place

Bytes = NDArray[np.uint8]
Rows = NDArray[np.int32]

REACH = 2.0  # a table spans this many anchor lengths each way
LEVELS = 16  # of a byte, for one nat
MISS = 19  # what a sample costs that finds nothing: -log(1 - 0.7), in levels
MAX_GAIN = 72  # from one sample, so that a few on a rare long line do not outweigh the rest
MAX_SAMPLES = 960
MAX_ROWS = 400  # sums must fit 16 bits


class Blur(NamedTuple):
    """How far a hypothesis may put a feature from its place, in anchor lengths."""

    near: float  # at the anchor
    growth: float  # for each anchor length away
    angle: float  # in radians
    noise: float  # in pixels


class Sight(NamedTuple):
    """The viewpoints of a scan."""

    poses: Doubles
    spans: Doubles  # (viewpoints, 2): the least and greatest length of an anchor, over that of its base
    bases: Indices  # a base runs from the first end of one model feature to the second end of another
    shortest: float  # base, in radii
    spacing: float  # of an edge's samples, in radii
    focal: float


class Best(NamedTuple):
    """For each group of bases and each anchor."""

    scores: NDArray[np.int16]
    viewpoints: Indices
    bases: Doubles  # (groups, anchors, 2, 3), in the viewpoint's frame


class Samples(NamedTuple):
    placed: Doubles
    ends: Doubles  # (n, 2, 5): x, y and z of each end in sight, then its place in the chart
    chart: Floats  # (3, MAX_SAMPLES): x, y and orientation
    rows: Rows  # (2, MAX_SAMPLES): for a base and for its reverse
    sums: NDArray[np.int16]
    everywhere: Doubles  # a frame without bounds


BLUR = types.NamedUniTuple(types.float64, 4, Blur)
SIGHT = types.NamedTuple([reads("f8", 3), reads("f8", 2), reads("i8", 2), *[types.float64] * 3], Sight)
BEST = types.NamedTuple([writes("i2", 2), writes("i8", 2), writes("f8", 4)], Best)
SAMPLES = types.NamedTuple(
    [writes("f8", 2), writes("f8", 3), writes("f4", 2), writes("i4", 2), writes("i2"), reads("f8")], Samples
)


@kernel_helper
def _stamp(plane: Bytes, anchor: int, ends: tuple[float, float, float, float], width: float, gain: float) -> None:
    """A ridge along a segment, or a peak at a point, in cells: the log of a Gaussian, down to zero."""
    x1, y1, x2, y2 = ends
    fall, last = LEVELS / (2 * width * width), len(plane) - 2
    reach, dx, dy = math.sqrt(gain / fall), x2 - x1, y2 - y1
    inverse = 1 / (dx * dx + dy * dy + 1e-9)
    for row in range(int(max(min(y1, y2) - reach + 0.5, 1)), int(min(max(y1, y2) + reach - 0.5, last)) + 1):
        y, low, high = row + 0.5 - y1, 0.0, 1.0
        if abs(dy) > 1:
            low, high = min(max((y - reach) / dy, 0), 1), min(max((y + reach) / dy, 0), 1)
        left, right = x1 + min(low * dx, high * dx) - reach, x1 + max(low * dx, high * dx) + reach
        for column in range(int(max(left + 0.5, 1)), int(min(right - 0.5, last)) + 1):
            x = column + 0.5 - x1
            share = min(max((x * dx + y * dy) * inverse, 0), 1)
            level = gain - fall * ((x - share * dx) ** 2 + (y - share * dy) ** 2)
            plane[row, column, anchor] = max(plane[row, column, anchor], int(max(level, 0)))


@kernel(reads("f8", 2), reads("f8", 2), reads("f8"), BLUR, writes("u1", 4))
def draw(anchors: Doubles, features: Doubles, crowding: Doubles, blur: Blur, table: Bytes) -> None:
    """Fills `table` (orientations, side, side, anchors); points have one orientation.

    `crowding` is the clutter near each feature: points for each pixel, or length for each pixel and radian.
    """
    turns, side = table.shape[:2]
    cells = side / (2 * REACH)
    for anchor in range(len(anchors)):
        ax, ay, bx, by = anchors[anchor, 0], anchors[anchor, 1], anchors[anchor, 2], anchors[anchor, 3]
        length = math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
        cos, sin, x0, y0 = (bx - ax) / length**2, (by - ay) / length**2, (ax + bx) / 2, (ay + by) / 2
        for k in range(len(features)):
            x1, y1, x2, y2 = features[k, 0] - x0, features[k, 1] - y0, features[k, 2] - x0, features[k, 3] - y0
            x1, y1, x2, y2 = x1 * cos + y1 * sin, y1 * cos - x1 * sin, x2 * cos + y2 * sin, y2 * cos - x2 * sin
            if max(min(x1, x2), min(y1, y2), -max(x1, x2), -max(y1, y2)) > REACH:
                continue
            if turns > 1 and (x2 - x1) ** 2 + (y2 - y1) ** 2 < 0.02:
                continue
            away = min(((x1 + x2) ** 2 + (y1 + y2) ** 2) / 4, REACH**2)
            width = math.sqrt(blur.near**2 + blur.growth**2 * away + (blur.noise / length) ** 2 * (1 + 2 * away))
            window = 2 * math.pi * width * length * (blur.angle if turns > 1 else width * length)
            gain = min(LEVELS * math.log1p(math.expm1(MISS / LEVELS) / (window * crowding[k])), MAX_GAIN)
            ends = ((x1 + REACH) * cells, (y1 + REACH) * cells, (x2 + REACH) * cells, (y2 + REACH) * cells)
            turn = (math.atan2(y2 - y1, x2 - x1) / math.pi + 2) * turns if turns > 1 else 0.5
            for at in range(int(turn) - 2, int(turn) + 3):
                level = gain - LEVELS / 2 * ((at + 0.5 - turn) * math.pi / turns / blur.angle) ** 2
                if level > 4:
                    _stamp(table[at % turns], anchor, ends, width * cells, level)


@kernel_helper
def _is_repeat(samples: Samples, k: int, within: float) -> bool:
    """Whether an edge lies along a longer one. Many do in an edge-on view, and would count many times."""
    ends = samples.ends[k]
    for other in range(k if k < 64 else 0):  # among hundreds of edges, a few repeats do no harm
        x, y = samples.ends[other, 0, 3], samples.ends[other, 0, 4]
        dx, dy = samples.ends[other, 1, 3] - x, samples.ends[other, 1, 4] - y
        x1, y1, x2, y2 = ends[0, 3] - x, ends[0, 4] - y, ends[1, 3] - x, ends[1, 4] - y
        squared, off = dx * dx + dy * dy, max(abs(x1 * dy - y1 * dx), abs(x2 * dy - y2 * dx))
        beside = off * off < within * within * squared and 0 < (x1 + x2) * dx + (y1 + y2) * dy < 2 * squared
        if beside and samples.placed[other, WEIGHT] > 0:
            return True
    return False


@kernel_helper
def _sample(shape: Shape, sight: Sight, viewpoint: int, turns: int, samples: Samples) -> int:
    """Charts the model from one viewpoint, and returns the number of samples."""
    focal, pose, count = sight.focal, sight.poses[viewpoint], 0
    place(shape, pose, focal, samples.everywhere, 1e-9, samples.placed)
    for k in range(len(shape.ends)):
        row, ends = samples.placed[k], samples.ends[k]
        if row[WEIGHT] == 0:
            continue
        for end in range(2):
            share = row[FROM_SHARE + end]
            x, y = row[X] + share * (row[END + X] - row[X]), row[Y] + share * (row[END + Y] - row[Y])
            depth = 1 / ((1 - share) / row[DEPTH] + share / row[END + DEPTH])
            shrink = 2 * focal / (focal + math.sqrt(focal * focal + x * x + y * y))
            ends[end, 0], ends[end, 1], ends[end, 2] = x * depth / focal, y * depth / focal, depth
            ends[end, 3], ends[end, 4] = x * shrink, y * shrink
        dx, dy, pieces, turn = ends[1, 3] - ends[0, 3], ends[1, 4] - ends[0, 4], 1, 0.0
        if turns > 1:
            spacing = sight.spacing * focal / pose[2, 3]
            pieces = 0 if _is_repeat(samples, k, spacing / 5) else int(2 * ((dx * dx + dy * dy) / spacing**2) ** 0.25)
            turn = math.atan2(dy, dx) / math.pi % 1 * turns
        for piece in range(min(pieces, MAX_SAMPLES - count)):
            share = (piece + 0.5) / pieces
            samples.chart[0, count], samples.chart[1, count] = ends[0, 3] + share * dx, ends[0, 4] + share * dy
            samples.chart[2, count] = turn
            count += 1
    return count


@kernel_helper
def _locate(
    chart: Floats, rows: Rows, count: int, base: tuple[float, float, float, float], turns: int, side: int
) -> int:
    """The table's row for each sample, in the frame of a base and in that of its reverse. Returns their number.

    Samples of edges that fall off the table are dropped; they are most of a large model's.
    """
    x0, y0, dx, dy = base
    scale, last, kept = side / (2 * REACH) / (dx * dx + dy * dy), side - 1, 0
    cos, sin, turn = dx * scale, dy * scale, math.atan2(dy, dx) / math.pi % 1 * turns if turns > 1 else 0.0
    for start in range(0, count, LANES):
        x, y = load(chart, start) - (x0 + dx / 2), load(chart, MAX_SAMPLES + start) - (y0 + dy / 2)
        x, y = x * cos + y * sin, y * cos - x * sin
        column, row = smaller(larger(x + side / 2, 0), last), smaller(larger(y + side / 2, 0), last)
        square, plane = floor(row) * side + floor(column), splat(0)
        if turns > 1:
            orientation = load(chart, 2 * MAX_SAMPLES + start) - turn
            plane = floor(smaller(orientation + where_above(0, orientation, turns, 0), turns - 1)) * (side * side)
        store_whole(rows, start, plane + square)
        store_whole(rows, MAX_SAMPLES + start, plane + (side * side - 1) - square)
        if turns > 1:
            inside = bits_below(larger(x * x, y * y), splat((side / 2 - 1) ** 2)) & first_bits(count - start)
            while inside:
                k = start + lowest_bit(inside)
                inside &= inside - 1
                rows[0, kept], rows[1, kept] = rows[0, k], rows[1, k]
                kept += 1
    return min(kept, MAX_ROWS) if turns > 1 else count


@kernel_helper
def _between(lengths: Floats, least: float, most: float) -> int:
    mask = 0
    for start in range(0, ANCHORS, LANES):
        some = load(lengths, start)
        mask |= (bits_below(splat(least), some) & bits_below(some, splat(most))) << start
    return mask


@kernel(SHAPE, SIGHT, reads("f4"), reads("u1", 4), BEST, SAMPLES)
def scan(shape: Shape, sight: Sight, lengths: Floats, table: Bytes, best: Best, samples: Samples) -> None:
    """Tries every base, both ways round, on each anchor whose length puts it at an allowed distance."""
    turns, side = table.shape[:2]
    for viewpoint in range(len(sight.poses)):
        count = _sample(shape, sight, viewpoint, turns, samples)
        shortest = sight.shortest * sight.focal / sight.poses[viewpoint, 2, 3]
        for base in range(len(sight.bases)):
            first, second, group = sight.bases[base, 0], sight.bases[base, 1], base % len(best.scores)
            if samples.placed[first, WEIGHT] == 0 or samples.placed[second, WEIGHT] == 0:
                continue
            start, end = samples.ends[first, 0], samples.ends[second, 1]
            length = math.sqrt((end[3] - start[3]) ** 2 + (end[4] - start[4]) ** 2)
            if length < shortest:
                continue
            fitting = _between(lengths, length * sight.spans[viewpoint, 0], length * sight.spans[viewpoint, 1])
            if not fitting:
                continue
            line = (start[3], start[4], end[3] - start[3], end[4] - start[4])
            inside = _locate(samples.chart, samples.rows, count, line, turns, side)
            for way in range(2):
                better = fitting & add_rows(
                    table, samples.rows[way, :inside], -MISS * inside, best.scores[group], samples.sums
                )
                while better:
                    anchor = lowest_bit(better)
                    better &= better - 1
                    best.scores[group, anchor], best.viewpoints[group, anchor] = samples.sums[anchor], viewpoint
                    for axis in range(3):
                        best.bases[group, anchor, way, axis] = start[axis]
                        best.bases[group, anchor, 1 - way, axis] = end[axis]
