"""The Hough transform for a model's translation, once its rotation and its depth are given."""

import math

from numba import types

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel, reads, writes

SHORTEST, LONGEST = 0.15, 3.0  # a segment's length over that of its edge
NEAREST = 0.05  # radii in front of the camera


@kernel(reads("f8", 2), reads("f8", 2), types.float64, reads("f8"), writes("f4", 2))
def vote_shifts(edges: Doubles, segments: Doubles, depth: float, grid: Doubles, votes: Floats) -> None:
    """Adds to `votes` the shifts (x, y) under which each segment lies along its edge. `grid` is x0, y0 and the step.

    A row of `edges` is two turned ends, and one of `segments` two ends on the plane z = 1, in the same order. Either
    may be a part of the other, so the shifts form a line: from where the first ends meet, to where the second do.
    """
    height, width = votes.shape
    for k in range(len(edges)):
        edge, seen = edges[k], segments[k]
        first, second = edge[2] + depth, edge[5] + depth
        if min(first, second) < NEAREST:
            continue
        x, y = (seen[0] * first - edge[0] - grid[0]) / grid[2], (seen[1] * first - edge[1] - grid[1]) / grid[2]
        dx = (seen[2] * second - edge[3] - grid[0]) / grid[2] - x
        dy = (seen[3] * second - edge[4] - grid[1]) / grid[2] - y
        across, down = seen[2] - seen[0], seen[3] - seen[1]
        length = math.sqrt(across * across + down * down)
        own = length * (first + second) / 2 / grid[2]
        whole = own - (dx * across + dy * down) / length
        if not SHORTEST * whole < own < LONGEST * whole:
            continue
        steps, weight = int(max(abs(dx), abs(dy))) + 1, min(own, whole) / math.sqrt(max(own, whole))
        for step in range(steps):
            column, row = x + dx * (step + 0.5) / steps, y + dy * (step + 0.5) / steps
            if 0 <= column < width and 0 <= row < height:
                votes[int(row), int(column)] += weight
