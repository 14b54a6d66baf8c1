"""The images on which kernels are compared with their twins, and the patch that is taken from them."""

import cv2
import numpy as np
import pytest

from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, scene_field
from infocons_dist.imaging.kernels.sample import as_image, grid_of, new_work
from infocons_dist.imaging.pyramid import octaves_of
from tests.flat.scenery import texture

IMAGES = {
    "texture": texture(60, 70),
    "flat": np.full((60, 70), 200, np.uint8),
    "extreme": 255 * np.random.default_rng(0).integers(0, 2, (60, 70), np.uint8),
    "colour": texture(60, 70, channels=(3,)),
}
each_image = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
GRID = grid_of(45, 38)
UPRIGHT = np.array([[[1, 0, 32.0], [0, 1, 28.5]]])  # the grid's samples are the image's pixels from (10, 10) on


def planes_of(image):
    """Luminance, and chroma if there is any: (channels, height, width)."""
    return 1.0 * (image[None] if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb).transpose(2, 0, 1))


def octaves(image):
    return octaves_of(np.atleast_3d(image), None, len(planes_of(image)))


def field_of(image):
    """The scene's gradient field as the kernels hold it, and as (channels, height, width, 2) integers."""
    channels = len(planes_of(image))
    work, field = new_work(GRID), new_work(GRID, channels).view(np.int32)
    scene_field(octaves(image), UPRIGHT[0], FIELD_PARAMS._replace(channels=channels), GRID, work, new_work(GRID), field)
    return field, np.ascontiguousarray(as_image(field, GRID)).view(np.int16).reshape(-1, 38, 45, 2).astype(np.int64)
