"""The pixels that a search reads: the whole scene, or what lies within an object's reach of the query's region."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.pixels import split_alpha
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.region import Region

ALIGNMENT = 64  # pixels; the first octaves of the frame then lie on those of the whole scene


class Frame:
    """Its methods count pixels from its own upper left one, which is at `origin` in the scene."""

    def __init__(self, width: int, height: int, region: Region | None, reach: float) -> None:
        self.scene_area, self._region, whole = width * height, region, (0, 0, width, height)
        if region:
            region.check_scene(width, height)
        self.region_area = region.area_within(whole) if region else self.scene_area
        self._bounds = np.array(region.pixels_within(whole) if region else whole)
        self.origin = np.maximum(self._bounds[:2] - math.ceil(reach), 0) // ALIGNMENT * ALIGNMENT
        self._end = np.minimum(self._bounds[2:] + math.ceil(reach), (width, height))
        self.pixels = (slice(self.origin[1], self._end[1]), slice(self.origin[0], self._end[0]))

    def around_region(self, margin: float) -> list[float]:
        """The left, top, right and bottom of the region's bounding box with this margin, within the frame."""
        first, end = (
            np.maximum(self._bounds[:2] - margin, self.origin),
            np.minimum(self._bounds[2:] + margin, self._end),
        )
        return [*(first - self.origin).tolist(), *(end - self.origin).tolist()]

    def touches_region(self, box: Sequence[float], margin: float) -> bool:
        if self._region is None:
            return True
        left, top = np.maximum(np.floor(self.origin + box[:2] - margin), 0).astype(int).tolist()
        right, bottom = np.ceil(self.origin + box[2:] + margin).astype(int).tolist()
        return self._region.area_within((left, top, right, bottom)) > 0


def octaves_from(pixels: NDArray[Any], channels: int, known: NDArray[Any] | None = None) -> Octaves:
    """The pyramid of a scene's pixels. Those that are transparent are missing, and so are those not `known`."""
    colour, alpha = split_alpha(pixels)
    weights = None if alpha is None or alpha.min() == alpha.max() else alpha / np.float32(alpha.max())
    if known is not None:
        weights = known if weights is None else weights * known
    return octaves_of(colour, weights, channels)
