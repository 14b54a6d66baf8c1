"""Lines drawn on an image."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles

_SUBPIXEL_BITS = 4
_FAR = 1e8  # pixels; more would overflow with the subpixel bits


def draw_polygons(
    canvas: NDArray[np.uint8], polygons: Iterable[Doubles], colour: tuple[int, int, int], width: float
) -> None:
    """Draws the anti-aliased outlines of closed polygons, each (n, 2), on an RGB image."""
    fixed = [np.rint(np.clip(polygon, -_FAR, _FAR) * 2**_SUBPIXEL_BITS).astype(np.int32) for polygon in polygons]
    cv2.polylines(canvas, fixed, True, colour, round(width), cv2.LINE_AA, _SUBPIXEL_BITS)
