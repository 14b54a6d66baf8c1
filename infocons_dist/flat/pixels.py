"""Arrays as users bring them, and the channels that the search works on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.search.errors import InputError


def split_alpha(image: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Views of the colour, (h, w, 1 or 3), and of the alpha if there is one."""
    if image.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {image.dtype}")
    layers = image[..., None] if image.ndim == 2 else image
    if layers.ndim != 3 or layers.shape[2] > 4 or layers.size == 0:
        raise InputError(f"an image has shape (height, width) or (height, width, 1 to 4), not {image.shape}")
    return (layers, None) if layers.shape[2] % 2 else (layers[..., :-1], layers[..., -1])
