"""Deduplication and non-maximum suppression of candidates, which come sorted from best to worst."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.flat.kernels.gauss_newton import CANDIDATE

MASK_SIDE, MASK_POINTS = 32, 64
INSET_AREA = 0.2  # an object of another class that is this much smaller may lie on top, like a logo on a box


@kernel(reads(CANDIDATE), reads("f8"), reads("f8"), writes("?"))
def deduplicate(candidates: NDArray[Any], reach: Doubles, radius: Doubles, first: NDArray[np.bool_]) -> None:
    """Set `first` for each candidate that is no duplicate of a better one that is kept.

    A duplicate has the same model, and its centre and its points at `radius` lie within `reach` template pixels.
    """
    for i in range(len(candidates)):
        own, model = candidates[i].pose, candidates[i].model
        near, first[i] = reach[model] * math.exp(own[3]), True
        for j in range(i):
            other = candidates[j].pose
            if (
                abs(own[0] - other[0]) < near
                and abs(own[1] - other[1]) < near
                and first[j]
                and candidates[j].model == model
            ):
                shape = ((own[2] - other[2] + math.pi) % (2 * math.pi) - math.pi) ** 2
                for k in range(3, 6):
                    shape += (own[k] - other[k]) ** 2
                first[i] &= shape * radius[model] ** 2 > reach[model] ** 2


@kernel_helper
def _share_covered(
    affine: Doubles, points: Doubles, upper: Doubles, extent: Doubles, covered: NDArray[np.bool_]
) -> float:
    """The share of one object's `points` that fall on the mask `covered` of the object at `upper`."""
    count, area = 0, upper[0, 0] * upper[1, 1] - upper[0, 1] * upper[1, 0]
    for k in range(MASK_POINTS):
        x = affine[0, 0] * points[k, 0] + affine[0, 1] * points[k, 1] + affine[0, 2] - upper[0, 2]
        y = affine[1, 0] * points[k, 0] + affine[1, 1] * points[k, 1] + affine[1, 2] - upper[1, 2]
        u = ((upper[1, 1] * x - upper[0, 1] * y) / area / extent[0] + 0.5) * MASK_SIDE
        v = ((upper[0, 0] * y - upper[1, 0] * x) / area / extent[1] + 0.5) * MASK_SIDE
        count += 0 <= u < MASK_SIDE and 0 <= v < MASK_SIDE and covered[int(v), int(u)]
    return count / MASK_POINTS


@kernel_helper
def _area(affine: Doubles) -> float:
    return float(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0])


@kernel(
    reads("f8", 3), reads("i8"), reads("f8"), reads("f8", 2), reads("f8"), reads("?", 3), reads("f8", 3), writes("i8")
)
def suppress(
    affines: Doubles,
    models: NDArray[np.int64],
    tolerated: Doubles,
    extents: Doubles,
    areas: Doubles,
    maps: NDArray[np.bool_],
    points: Doubles,
    suppressed_by: NDArray[np.int64],
) -> None:
    """Set `suppressed_by` to the index of the first better match that suppresses each, or to its own.

    A match is suppressed if more than its `tolerated` share is covered, or the two are concentric and of like size.
    """
    for i in range(len(models)):
        suppressed_by[i], own, model = i, affines[i], models[i]
        for j in range(i):
            upper, other = affines[j], models[j]
            apart = (own[0, 2] - upper[0, 2]) ** 2 + (own[1, 2] - upper[1, 2]) ** 2
            box, upper_box = (
                _area(own) * extents[model, 0] * extents[model, 1],
                _area(upper) * extents[other, 0] * extents[other, 1],
            )
            if suppressed_by[j] != j or apart > 16 * (box + upper_box):
                continue
            if model != other and _area(own) * areas[model] < INSET_AREA * _area(upper) * areas[other]:
                continue
            concentric = apart < 0.04 * box and box < 2 * upper_box < 4 * box
            if concentric or _share_covered(own, points[model], upper, extents[other], maps[other]) > tolerated[i]:
                suppressed_by[i] = j
                break
