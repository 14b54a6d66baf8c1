"""An image from an ideal pinhole camera, at resolutions a factor of root two apart. Each is made when first needed."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import frozen
from infocons_dist.files.pixels import has_colour, split_alpha
from infocons_dist.imaging.opponent_colour import opponent_colours
from infocons_dist.memo import Memo
from infocons_dist.solid.kernels.view_points import UNIT, Level
from infocons_dist.solid.photo.colours import bins_of, histogram_of, object_odds
from infocons_dist.solid.scene.grey import grey_of

BLUR = 0.6  # pixels
_WHITE = 0.995  # the quantile of a colour image's levels that is taken for white
_ODDS = 3  # the channel of a level that holds the probability of the object's colour
_MAX_COLOURED_LEVELS = 24


def levels_of(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Any image as 8-bit grey (h, w) or RGB, exposed over its own range. What is transparent or not finite is black."""
    if not has_colour(image):
        return grey_of(image)
    colour, alpha = split_alpha(image)
    colour = np.nan_to_num(colour.astype(np.float32), posinf=0, neginf=0, copy=False)
    if alpha is not None and alpha.min() < alpha.max():
        colour *= (np.nan_to_num(alpha) / np.nanmax(alpha))[..., None]
    step = max(round(np.sqrt(colour.size / 50_000)), 1)
    white = float(np.quantile(colour[::step, ::step], _WHITE))
    return np.asarray((colour * np.float32(255 / white if white > 0 else 1) + np.float32(0.5)).clip(0, 255), np.uint8)


class Picture:
    """The `levels_of` an image, and the fx, fy, cx and cy of its camera."""

    def __init__(self, image: NDArray[np.uint8], intrinsics: Doubles) -> None:
        self._image, self.intrinsics = image, intrinsics
        self.height, self.width = image.shape[:2]
        self.focal, self.has_colour = float(intrinsics[0]), image.ndim == 3
        self._memo, self._coloured = Memo(), Memo(_MAX_COLOURED_LEVELS)

    def level_for(self, depths: Doubles, scale: float) -> NDArray[np.int64]:
        """The index of the level at which an object so many radii deep has about `scale` pixels to a radius."""
        return np.asarray(np.rint(2 * np.log2(np.maximum(self.focal / np.maximum(depths, 0.5) / scale, 1))), np.int64)

    def level(self, index: int, histogram: Floats | None = None) -> Level:
        """The fields that the kernels read, for a mesh with this histogram of colours, or with none."""
        plain = self._memo.get(("level", index), lambda: self._plain_level(index))
        if histogram is None or not self.has_colour:
            return plain
        return self._coloured.get((index, id(histogram)), lambda: self._with_odds(plain, index, histogram))

    def image(self, index: int) -> Floats:
        """The image at a level, before any blur."""
        return self._memo.get(("image", index), lambda: self._shrunk(index))

    def intrinsics_at(self, width: int, height: int) -> Doubles:
        """The fx, fy, cx and cy of the picture, resized."""
        ratios = np.array([width / self.width, height / self.height])
        return np.concatenate([self.intrinsics[:2] * ratios, (self.intrinsics[2:] + 0.5) * ratios - 0.5])

    def _shrunk(self, index: int) -> Floats:
        if not index:
            return self._image.astype(np.float32)
        size = [max(round(side / 2 ** (index / 2)), 2) for side in (self.width, self.height)]
        return np.asarray(cv2.resize(self.image(max(index - 2, 0)), size, interpolation=cv2.INTER_AREA), np.float32)

    def _plain_level(self, index: int) -> Level:
        logs: Any = cv2.GaussianBlur(opponent_colours(self.image(index)), (3, 3), BLUR)
        planes: Any = cv2.split(logs)
        slopes: Any = [[cv2.Sobel(plane, -1, 1 - k, k, scale=1 / 8) for k in (0, 1)] for plane in planes]
        even, nothing = np.full_like(planes[0], 0.5), np.zeros_like(planes[0])
        channels = [*_orientations(slopes), planes[0], even, *(planes[1:] or (nothing, nothing)), *slopes[0]]
        halves: Any = cv2.merge([(channel * np.float32(1 / UNIT)).astype(np.int16) for channel in channels])
        return frozen(Level(halves.view(np.int32), *self.intrinsics_at(*even.shape[::-1]).tolist()))

    def _with_odds(self, plain: Level, index: int, histogram: Floats) -> Level:
        bins = self._memo.get(("bins", index), lambda: bins_of(self.image(index)))
        scene = self._memo.get("histogram", lambda: histogram_of(bins_of(self._image[::2, ::2])))
        odds = cv2.GaussianBlur((object_odds(histogram, scene) / np.float32(UNIT)).take(bins), (3, 3), BLUR)
        pixels = plain.pixels.copy()
        pixels.view(np.int16)[..., _ODDS] = odds
        return frozen(plain._replace(pixels=pixels))


def _orientations(slopes: list[list[Floats]]) -> tuple[Floats, Floats]:
    """The doubled angle of the colour structure tensor, as a vector whose length is the edge's local prominence."""
    xx, yy, xy = (sum((pair[i] * pair[j] for pair in slopes[1:]), slopes[0][i] * slopes[0][j]) for i, j in _PRODUCTS)
    magnitude = np.sqrt(xx + yy + np.float32(1e-9))
    around: Any = cv2.blur(cv2.blur(magnitude, (7, 7)), (7, 7))
    gain = 1 / (magnitude * (0.5 * magnitude + 0.7 * around + np.float32(0.015)))
    return (xx - yy) * gain, 2 * xy * gain


_PRODUCTS = ((0, 0), (1, 1), (0, 1))
