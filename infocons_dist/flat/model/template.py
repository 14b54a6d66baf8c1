"""A flat object's appearance."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import PurePath
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from infocons_dist.errors import InputError, naming
from infocons_dist.files.images import open_image
from infocons_dist.files.locations import name_of
from infocons_dist.files.pixels import as_array, split_alpha

SMALLEST_SIDE = 5
MIN_PIXELS = 36
MAX_SOLIDITY = 0.9  # a mask's area over that of its hull
FAINT = 0.65, 0.2  # the range of the pixels and their deviation, over their mean


class Template:
    """The picture of a flat object, and which of its pixels belong to the object.

    `pixels` is a grey, RGB or RGBA array of any real type, or a Pillow image. Alpha and `mask` both weigh the pixels,
    relative to their largest value; pixels that are not finite are left out.
    """

    def __init__(self, pixels: ArrayLike | Image.Image, mask: ArrayLike | None = None, label: str = "object") -> None:
        self.label = str(label)
        with naming(f"template {self.label!r}"):
            colour, alpha = split_alpha(as_array(pixels))
            self.mask = _weights(colour, alpha, mask)
            self.pixels = _masked(colour, self.mask)
            self._check()
        # Black, white or grey as far as its three channels tell, where one channel would tell nothing of its colour.
        self.is_neutral = colour.shape[2] > self.pixels.shape[2] and not self.is_silhouette
        self.pixels.flags.writeable = self.mask.flags.writeable = False

    @classmethod
    def load(cls, path: str | PathLike[str], box: Sequence[float] | None = None) -> Self:
        """The template in an image file. The label is the file's stem, and alpha is the mask.

        `box`, (left, top, right, bottom), cuts it out of a larger picture. Whole numbers cut as Pillow's `crop` does.
        """
        image = open_image(path)
        with naming(path):
            cut = np.s_[:, :] if box is None else _slices(box, *image.shape[:2])
        pixels = image[cut]
        with naming(path):
            return cls(pixels, label=PurePath(name_of(path)).stem)

    @classmethod
    def from_data(cls, label: str, data: Mapping[str, NDArray[Any]]) -> Self:
        return cls(data["pixels"], data["mask"], label)

    @property
    def data(self) -> dict[str, NDArray[Any]]:
        return {"pixels": np.repeat(self.pixels, 3, axis=2) if self.is_neutral else self.pixels, "mask": self.mask}

    @cached_property
    def binary_mask(self) -> NDArray[np.bool_]:
        """The pixels that are more object than background."""
        return self.mask >= 0.5

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The width and height of the object's box."""
        _, _, width, height = cv2.boundingRect(self.binary_mask.astype(np.uint8))
        return width, height

    @cached_property
    def contours(self) -> list[NDArray[np.float64]]:
        """Closed polygons along the edge of the object's pixels."""
        doubled = np.repeat(np.repeat(self.binary_mask.astype(np.uint8), 2, axis=0), 2, axis=1)
        found = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        return [np.ceil(points[:, 0] / 2) - 0.5 for points in found]

    @cached_property
    def is_silhouette(self) -> bool:
        """Whether it is known by its outline: it has one colour, or is a cut-out with a shape and little inside."""
        inside = self.pixels[self.mask >= 0.99]
        contrasts = np.array([np.ptp(inside, axis=0).max(), inside.std(axis=0).max()])
        is_faint = (contrasts < np.multiply(FAINT, inside.mean())).all()
        return bool(contrasts[0] == 0 or (is_faint and self._is_shaped_cut_out()))

    def _is_shaped_cut_out(self) -> bool:
        """Whether the mask has holes or bays. One that only hides a part of a crop runs along most of its box."""
        left, top, width, height = cv2.boundingRect(mask := self.binary_mask.astype(np.uint8))
        box = mask[top : top + height, left : left + width]
        if np.concatenate([box[0], box[-1], box[:, 0], box[:, -1]]).mean() > 0.5:
            return False
        return bool(mask.sum() < MAX_SOLIDITY * cv2.contourArea(cv2.convexHull(cv2.findNonZero(mask))))

    @cached_property
    def is_drawn(self) -> bool:
        """Whether it is free of a camera's noise: a third of its pixels equal their neighbours."""
        is_equal = (self.pixels[1:, 1:] == self.pixels[:-1, :-1]).all(axis=2)
        return bool(3 * (is_equal * self.mask[1:, 1:]).sum() > self.mask.sum())

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(str(self.pixels.shape).encode() + self.pixels.tobytes() + self.mask.tobytes()).hexdigest()

    def _check(self) -> None:
        width, height = self.extent
        if min(width, height) < SMALLEST_SIDE or self.binary_mask.sum() < MIN_PIXELS:
            needs = f"{SMALLEST_SIDE} pixels a side and {MIN_PIXELS} in all"
            raise InputError(f"it is too small at {width}x{height}: it needs {needs}")
        if self.is_silhouette and self.binary_mask.all():
            raise InputError("it is constant, so it has no pattern to find")

    def __repr__(self) -> str:
        height, width, channels = self.pixels.shape
        return f"Template({self.label!r}, {width}x{height}, {'grey' if channels == 1 else 'colour'})"


def _slices(box: Sequence[float], height: int, width: int) -> tuple[slice, slice]:
    """The rows and columns whose centres lie in the box, or on its left or top side."""
    try:
        left, top, right, bottom = (math.ceil(side) for side in box)
    except OverflowError, TypeError, ValueError:
        raise InputError(f"a box is four finite numbers: left, top, right and bottom; not {box!r}") from None
    if left >= right or top >= bottom:
        raise InputError(f"the box {tuple(box)} is empty: give left, top, right and bottom, not a width and height")
    if left < 0 or top < 0 or right > width or bottom > height:
        raise InputError(f"the box {tuple(box)} does not lie within the {width}x{height} picture")
    return slice(top, bottom), slice(left, right)


def _weights(colour: NDArray[Any], *masks: ArrayLike | None) -> NDArray[np.float32]:
    weights = np.isfinite(colour).all(axis=2).astype(np.float32)
    for mask in (np.asarray(mask, np.float32) for mask in masks if mask is not None):
        if mask.shape != weights.shape:
            raise InputError(f"its mask has shape {mask.shape}, its pixels {weights.shape}")
        if not (np.isfinite(mask).all() and mask.min() >= 0):
            raise InputError("its mask has negative or non-finite values")
        weights *= mask
    if not weights.any():
        raise InputError("its mask or alpha hides every pixel")
    return np.asarray(weights / weights.max())


def _masked(colour: NDArray[Any], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """float32 pixels, zero where hidden, and one channel if all three are the same."""
    shown = (weights > 0)[..., None]
    if colour.dtype.itemsize > 4:  # a large offset would use up float32's digits
        low, high = colour[weights > 0].min(), colour[weights > 0].max()
        colour = colour - low if abs(low) > 256 * (high - low) else colour
    pixels = np.where(shown, colour, 0).astype(np.float32)
    return pixels[..., :1].copy() if (pixels == pixels[..., :1]).all() else pixels
