"""An image that is read box by box, so that it need not fit in memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.decoding import LARGEST_IMAGE
from infocons_dist.files.pixels import as_array, has_colour, split_alpha

Slices = tuple[slice, slice]  # rows and columns

_SIDE = 2048  # of the boxes in which the whole image is read


class Raster(ABC):
    """What is known of the whole is worked out once, and travels with a pickle."""

    shape: tuple[int, int]  # height and width
    largest_overview = LARGEST_IMAGE  # pixels

    @abstractmethod
    def __getitem__(self, box: Slices) -> NDArray[Any]:
        """The pixels in a box, as `read_image` gives them. A box without a transparent pixel may lack alpha."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:, :], dtype, copy=copy)

    @cached_property
    def has_colour(self) -> bool:
        return split_alpha(self[:1, :1])[0].shape[2] > 1 and any(has_colour(self[box]) for box in self._boxes())

    @cached_property
    def is_all_transparent(self) -> bool:
        """Whether alpha is 0 everywhere, as programs leave it that do not use it."""
        alphas = (split_alpha(self[box])[1] for box in self._boxes())
        return not any(alpha is None or alpha.any() for alpha in alphas)

    def overview(self) -> NDArray[Any]:
        """The whole image, reduced to `largest_overview` if it is larger."""
        if (ratio := math.sqrt(self.largest_overview / math.prod(self.shape))) >= 1:
            return self[:, :]
        height, width = (max(int(side * ratio), 1) for side in self.shape)
        return self.reduced(height, width)

    def reduced(self, height: int, width: int) -> NDArray[Any]:
        """The colours, averaged to this size."""
        import cv2

        corner = split_alpha(self[:1, :1])[0]
        small = np.zeros((height, width, corner.shape[2]), np.uint8 if corner.dtype == np.uint8 else np.float32)
        for box in self._boxes():
            spans = zip(box, small.shape, self.shape, strict=False)
            out = small[*(slice(span.start * new // old, span.stop * new // old) for span, new, old in spans)]
            if out.size:
                colour, alpha = split_alpha(self[box])
                colour = colour.astype(small.dtype)
                if alpha is not None and small.dtype.kind == "f" and (alpha.any() or not self.is_all_transparent):
                    colour[alpha == 0] = np.nan  # a value that marks missing data would take up the range of greys
                out[:] = cv2.resize(colour, out.shape[1::-1], interpolation=cv2.INTER_AREA).reshape(out.shape)
        return small

    def _boxes(self) -> Iterator[Slices]:
        """Boxes that hold each pixel once, from the middle outwards: a slide or a mosaic is often blank at its rim."""
        height, width = self.shape
        corners = product(range(0, height, _SIDE), range(0, width, _SIDE))
        for top, left in sorted(corners, key=lambda at: math.dist(at, ((height - _SIDE) / 2, (width - _SIDE) / 2))):
            yield slice(top, min(top + _SIDE, height)), slice(left, min(left + _SIDE, width))


class ArrayRaster(Raster):
    def __init__(self, pixels: NDArray[Any]) -> None:
        height, width, _ = split_alpha(pixels)[0].shape
        self.shape, self._pixels = (height, width), pixels

    def __getitem__(self, box: Slices) -> NDArray[Any]:
        return self._pixels[box]


def as_raster(image: Any) -> Raster:
    """A raster, a Pillow image or an array, as a raster. An array is not copied."""
    return image if isinstance(image, Raster) else ArrayRaster(as_array(image))
