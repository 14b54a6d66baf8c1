"""The part of a scene in which a match's centre must lie: a box, or a mask of the scene's size."""

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles, Flags
from infocons_dist.errors import InputError

PixelRange = tuple[int, int, int, int]  # the first column and row, and those past the last


class Region:
    def __init__(self, region: ArrayLike) -> None:
        """`region` is (left, top, right, bottom), or an image that is not 0 where a centre may lie."""
        try:
            values = np.asarray(region)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "buif" or not (values.shape == (4,) or values.ndim == 2):
            raise InputError("region must be (left, top, right, bottom), or a mask with the scene's height and width")
        self._mask = np.nan_to_num(values) != 0 if values.ndim == 2 else None
        if self._mask is None:
            self._box = values.astype(float).tolist()
            if not (np.isfinite(values).all() and values[0] < values[2] and values[1] < values[3]):
                raise InputError(f"region {tuple(self._box)} is no box: right and bottom must lie beyond left and top")
        else:
            columns, rows = (np.flatnonzero(self._mask.any(axis=axis)).tolist() or [0, -1] for axis in (0, 1))
            self._box = [columns[0] - 0.5, rows[0] - 0.5, columns[-1] + 0.5, rows[-1] + 0.5]

    @property
    def description(self) -> Any:
        """The box, or a fingerprint of the mask, as JSON data."""
        if self._mask is None:
            return self._box
        return f"mask of {self._size()}, {hashlib.sha256(np.packbits(self._mask).tobytes()).hexdigest()[:16]}"

    def check_scene(self, width: int, height: int) -> None:
        """Raises InputError unless the region can belong to a scene of this size."""
        if self._mask is not None and self._mask.shape != (height, width):
            raise InputError(f"the region's mask is {self._size()}, but the scene {width}x{height}")
        if self._mask is None and not self.area_within((0, 0, width, height)):
            raise InputError(f"region {tuple(self._box)} lies outside the {width}x{height} scene")

    def pixels_within(self, frame: PixelRange) -> PixelRange:
        """The pixels of `frame` that the region's bounding box touches."""
        left, top = (max(math.floor(self._box[k] + 0.5), frame[k]) for k in (0, 1))
        right, bottom = (min(math.ceil(self._box[k] + 0.5), frame[k]) for k in (2, 3))
        return left, top, max(left, right), max(top, bottom)

    def area_within(self, frame: PixelRange) -> int:
        """How many of the pixels of `frame` the region touches."""
        left, top, right, bottom = self.pixels_within(frame)
        if self._mask is None:
            return (right - left) * (bottom - top)
        return int(np.count_nonzero(self._mask[top:bottom, left:right]))

    def contains(self, points: Doubles) -> Flags:
        """Which of the (n, 2) points lie in the region."""
        inside = ((points >= self._box[:2]) & (points <= self._box[2:])).all(axis=1)
        if self._mask is not None:
            columns, rows = np.clip(np.rint(points[inside]), 0, np.array(self._mask.shape[::-1]) - 1).astype(int).T
            inside[inside] = self._mask[rows, columns]
        return np.asarray(inside)

    def _size(self) -> str:
        assert self._mask is not None
        return "{1}x{0}".format(*self._mask.shape)
