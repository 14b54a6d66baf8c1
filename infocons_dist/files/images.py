"""Image files to arrays."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from infocons_dist.search.errors import InputError


def read_image(path: str | PathLike[str]) -> NDArray[Any]:
    """The picture as (h, w) grey or (h, w, c) with c = 2 (grey, alpha), 3 (RGB) or 4 (RGBA)."""
    try:
        with Image.open(path) as image:
            return pixels_of(image)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def pixels_of(image: Image.Image) -> NDArray[Any]:
    return np.asarray(image)
