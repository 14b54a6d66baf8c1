"""A scene cut into sections, each of which is read and prepared alone.

A section's core holds the centres that are its own. Its pixels reach as far around the core as an object can. The cut
follows from the scene's size, the region and the objects' reach, so every worker makes the same.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.errors import InputError
from infocons_dist.files.images import LARGEST_IMAGE
from infocons_dist.files.pixels import split_alpha
from infocons_dist.files.raster import Raster, Slices
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.region import PixelRange, Region

ALIGNMENT = 64  # pixels; the first octaves of a section then lie on those of the whole scene
CLUSTER_TASKS = 96  # of a stage
LEAST_SIDE, SIDE_IN_REACHES = 1024, 5  # of a core; around a smaller one, most of the pixels would be prepared twice


class Sections:
    """The sections that hold the query's region, or the whole scene. They are numbered row by row."""

    def __init__(self, width: int, height: int, region: Region | None, reach: float) -> None:
        self.size, self.region, self.reach = (width, height), region, math.ceil(reach)
        if region:
            region.check_scene(width, height)
        whole = (0, 0, width, height)
        self.bounds = region.pixels_within(whole) if region else whole
        self.region_area = region.area_within(whole) if region else width * height
        side = max(LEAST_SIDE, SIDE_IN_REACHES * reach)
        self._seams = [_seams(self.bounds[axis], self.bounds[axis + 2], side) for axis in (0, 1)]
        spans = [pairwise([0, *seams, end]) for seams, end in zip(self._seams, self.size, strict=True)]
        self._cores = [(left, top, right, bottom) for (top, bottom), (left, right) in product(spans[1], spans[0])]
        self.largest = math.prod(
            min(math.ceil((end - first) / (len(seams) + 1)) + 2 * self.reach, length)
            for first, end, seams, length in zip(self.bounds, self.bounds[2:], self._seams, self.size, strict=False)
        )
        if self.largest > LARGEST_IMAGE:
            raise InputError(
                f"objects of up to {reach:.0f} pixels need over {LARGEST_IMAGE // 10**6} megapixels of the scene at "
                "once; allow only smaller ones, give a region, or reduce the scene"
            )

    def __len__(self) -> int:
        return len(self._cores)

    def __getitem__(self, number: int) -> "Section":
        return Section(self, self._cores[number])

    def task_size(self, count: int, usual: int) -> int:
        """How many of so many items make a task. A large scene is worth the cost of enough for a cluster."""
        return usual if len(self) == 1 else min(max(count // CLUSTER_TASKS, usual // 8, 2), usual)

    def numbers_at(self, centres: Doubles) -> Indices:
        """The section in whose core each of these (n, 2) points lies, or the nearest."""
        columns, rows = (np.searchsorted(seams, centres[:, axis], "right") for axis, seams in enumerate(self._seams))
        return np.asarray(rows * (len(self._seams[0]) + 1) + columns)


def _seams(first: int, end: int, side: float) -> list[int]:
    count = round((end - first) / side)
    return [first + (end - first) * k // count for k in range(1, count)]


class Section:
    """Its methods count pixels from its own upper left one, which is at `origin` in the scene."""

    def __init__(self, sections: Sections, core: PixelRange) -> None:
        self._region, self._bounds, self._core = sections.region, sections.bounds, core
        self.scene_area, reach = math.prod(sections.size), sections.reach
        left, top, right, bottom = _shared(core, self._bounds, 0)
        self.origin = [max(first - reach, 0) // ALIGNMENT * ALIGNMENT for first in (left, top)]
        self._end = [min(last + reach, length) for last, length in zip((right, bottom), sections.size, strict=True)]
        self.pixels = (slice(self.origin[1], self._end[1]), slice(self.origin[0], self._end[0]))

    def around_region(self, margin: float) -> list[float]:
        """The left, top, right and bottom of the part of the core that is within this margin of the region's box."""
        box = _shared(_shared(self._core, self._bounds, margin), [*self.origin, *self._end], 0)
        return [side - start for side, start in zip(box, self.origin * 2, strict=True)]

    def touches_region(self, box: Sequence[float], margin: float) -> bool:
        if self._region is None:
            return True
        left, top = (max(math.floor(self.origin[axis] + box[axis] - margin), 0) for axis in (0, 1))
        right, bottom = (math.ceil(self.origin[axis] + box[axis + 2] + margin) for axis in (0, 1))
        return self._region.area_within((left, top, right, bottom)) > 0


def _shared(box: Sequence[Any], other: Sequence[Any], margin: float) -> list[Any]:
    """The part of a box that is within this margin of another."""
    return [*(max(box[k], other[k] - margin) for k in (0, 1)), *(min(box[k], other[k] + margin) for k in (2, 3))]


def octaves_in(scene: Raster, box: Slices, channels: int, known: NDArray[Any] | None = None) -> Octaves:
    """The pyramid of a box of the scene. Pixels that are transparent are missing, and so are those not `known`."""
    colour, alpha = split_alpha(scene[box])
    weights = None
    if alpha is not None and (most := alpha.max()) > alpha.min():
        weights = alpha / np.float32(most)
    elif alpha is not None and not most and not scene.is_all_transparent:
        weights = np.zeros(alpha.shape, np.float32)
    if known is not None:
        weights = known if weights is None else weights * known
    return octaves_of(colour, weights, channels)
