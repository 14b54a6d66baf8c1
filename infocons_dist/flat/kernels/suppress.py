"""Deduplication and non-maximum suppression of candidates, which come sorted from best to worst.

Both are also given the candidates' order from left to right, so that each is compared only with those near it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.flat.kernels.records import CANDIDATE

MASK_SIDE, MASK_POINTS = 32, 128
ENCLOSED = 0.85  # of a better match's points
INSET_AREA = 0.2  # an object of another class that is this much smaller may lie on top, like a logo on a box


class Shapes(NamedTuple):
    """A row for each model, in its pixels from the centre of its box."""

    extents: Doubles
    areas: Doubles
    masks: Flags  # MASK_SIDE squared, over the box
    points: Doubles  # spread over the mask


SHAPES = types.NamedTuple([reads("f8", 2), reads("f8"), reads("?", 3), reads("f8", 3)], Shapes)


@kernel_helper
def _near(lefts: Doubles, x: float, reach: float) -> Any:
    """The range of the sorted `lefts` that lie within `reach` of x."""
    return range(np.searchsorted(lefts, x - reach), np.searchsorted(lefts, x + reach))


@kernel(reads(CANDIDATE), reads("i8"), reads("f8"), reads("f8"), reads("f8"), writes("?"))
def deduplicate(
    candidates: NDArray[Any], by_x: Indices, sorted_x: Doubles, reach: Doubles, radius: Doubles, first: Flags
) -> None:
    """Set `first` for each candidate that is no duplicate of a better one that is kept.

    A duplicate has the same model, and its centre and its points at `radius` lie within `reach` template pixels.
    """
    for i in range(len(candidates)):
        own, model = candidates[i].pose, candidates[i].model
        near, first[i] = reach[model] * math.exp(own[3]), True
        for place in _near(sorted_x, own[0], near):
            j = by_x[place]
            other = candidates[j].pose
            if j < i and abs(own[1] - other[1]) < near and first[j] and candidates[j].model == model:
                shape = ((own[2] - other[2] + math.pi) % (2 * math.pi) - math.pi) ** 2
                for k in range(3, 6):
                    shape += (own[k] - other[k]) ** 2
                first[i] &= shape * radius[model] ** 2 > reach[model] ** 2


@kernel_helper
def _area(affine: Doubles) -> float:
    return float(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0])


@kernel_helper
def _lands(affine: Doubles, u: float, v: float, upper: Doubles, extent: Doubles, mask: Flags) -> tuple[bool, bool]:
    """Whether a point of one object falls on the `mask` of the object at `upper`, and whether into its box."""
    x = affine[0, 0] * u + affine[0, 1] * v + affine[0, 2] - upper[0, 2]
    y = affine[1, 0] * u + affine[1, 1] * v + affine[1, 2] - upper[1, 2]
    column = (upper[1, 1] * x - upper[0, 1] * y) * (MASK_SIDE / (_area(upper) * extent[0])) + MASK_SIDE / 2
    row = (upper[0, 0] * y - upper[1, 0] * x) * (MASK_SIDE / (_area(upper) * extent[1])) + MASK_SIDE / 2
    in_box = 0 <= column < MASK_SIDE and 0 <= row < MASK_SIDE
    return in_box and mask[int(row), int(column)], in_box


@kernel_helper
def _shares_covered(affine: Doubles, points: Doubles, upper: Doubles, extent: Doubles, mask: Flags) -> Any:
    """The shares of one object's `points` that fall on the `mask` of the object at `upper`, and into its box."""
    on_mask = in_box = 0
    for k in range(MASK_POINTS):
        is_on, is_in = _lands(affine, points[k, 0], points[k, 1], upper, extent, mask)
        on_mask, in_box = on_mask + is_on, in_box + is_in
    return on_mask / MASK_POINTS, in_box / MASK_POINTS


@kernel(reads("f8", 3), reads("i8"), reads("i8", 2), SHAPES, writes("?", 3))
def mark_covered(affines: Doubles, models: Indices, pairs: Indices, shapes: Shapes, out: Flags) -> None:
    """For each pair (lower, upper), set the blocks of the lower's box in which one of four points is on the upper."""
    steps = 2 * out.shape[1]
    for k in range(len(pairs)):
        own, upper, other = affines[pairs[k, 0]], affines[pairs[k, 1]], models[pairs[k, 1]]
        size, extent, mask = shapes.extents[models[pairs[k, 0]]], shapes.extents[other], shapes.masks[other]
        for row in range(steps):
            for column in range(steps):
                u, v = ((column + 0.5) / steps - 0.5) * size[0], ((row + 0.5) / steps - 0.5) * size[1]
                out[k, row // 2, column // 2] |= _lands(own, u, v, upper, extent, mask)[0]


@kernel_helper
def _suppresses(upper: Doubles, other: int, own: Doubles, model: int, tolerated: float, shapes: Shapes) -> bool:
    """Whether more than the `tolerated` share is covered, it encloses the upper one, or they are concentric."""
    extents, areas = shapes.extents, shapes.areas
    if model != other and _area(own) * areas[model] < INSET_AREA * _area(upper) * areas[other]:
        return False
    is_larger = INSET_AREA * _area(own) * areas[model] < _area(upper) * areas[other] < _area(own) * areas[model]
    if (
        is_larger
        and _shares_covered(upper, shapes.points[other], own, extents[model], shapes.masks[model])[0] > ENCLOSED
    ):
        return True
    on_mask, in_box = _shares_covered(own, shapes.points[model], upper, extents[other], shapes.masks[other])
    box = _area(own) * extents[model, 0] * extents[model, 1]
    upper_box = _area(upper) * extents[other, 0] * extents[other, 1]
    apart = (own[0, 2] - upper[0, 2]) ** 2 + (own[1, 2] - upper[1, 2]) ** 2
    return bool(on_mask > tolerated or (apart < 0.04 * box and box < 2 * upper_box < 4 * box and in_box > 0.4))


@kernel(reads("f8", 3), reads("i8"), reads("i8"), reads("f8"), reads("f8"), reads("f8"), SHAPES, writes("i8"))
def suppress(
    affines: Doubles,
    models: Indices,
    by_x: Indices,
    sorted_x: Doubles,
    radii: Doubles,
    tolerated: Doubles,
    shapes: Shapes,
    suppressed_by: Indices,
) -> None:
    """Set `suppressed_by` to the index of the best match that suppresses each, or to its own.

    `radii` are those of the circles around the matches in the scene.
    """
    widest = 0.0
    for i in range(len(models)):
        suppressed_by[i], own = i, affines[i]
        for place in _near(sorted_x, own[0, 2], radii[i] + widest):
            j = by_x[place]
            if (
                j >= suppressed_by[i]
                or suppressed_by[j] != j
                or abs(own[1, 2] - affines[j, 1, 2]) > radii[i] + radii[j]
            ):
                continue
            if _suppresses(affines[j], models[j], own, models[i], tolerated[i], shapes):
                suppressed_by[i] = j
        widest = max(widest, radii[i]) if suppressed_by[i] == i else widest
