"""Colours as a log lightness, which a change of light shifts, and two chromas, which it leaves as they are."""

import cv2
import numpy as np

from infocons_dist.arrays import Floats

_DARK = 20.0  # levels added to the mean, so that noise in the shadows stays small
_MIDDLE = 128.0
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1.1, -1.1, 0], [0.55, 0.55, -1.1]], np.float32)


def opponent_colours(levels: Floats) -> Floats:
    """The lightness and chromas of an RGB image (h, w, 3) with levels from 0 to 255; of a grey one, the lightness."""
    mean, *differences = cv2.split(cv2.transform(levels, _OPPONENTS)) if levels.ndim == 3 else [levels]
    mean = mean + np.float32(_DARK)
    return np.asarray(cv2.merge([np.log(mean / np.float32(_MIDDLE)), *(one / mean for one in differences)]), np.float32)
