"""Image intake for both families: from what users pass to arrays of colour and alpha."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.decoding import pixels_of


def as_array(image: ArrayLike | Image.Image) -> NDArray[Any]:
    """The pixels of a Pillow image, or of anything that NumPy can convert. An array is not copied."""
    if isinstance(image, Image.Image):
        return pixels_of(image)
    try:
        return np.asarray(image)
    except InputError:
        raise
    except ValueError:
        raise InputError("the rows of an image must all have one length") from None


def split_alpha(image: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Views of the colour, (h, w, 1 or 3), and of the alpha or None. Raises InputError if this is no image."""
    if image.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {image.dtype}")
    layers = image[..., None] if image.ndim == 2 else image
    if layers.ndim != 3 or layers.shape[2] > 4 or layers.size == 0:
        raise InputError(f"an image has shape (height, width) or (height, width, 1 to 4), not {image.shape}")
    return (layers, None) if layers.shape[2] % 2 else (layers[..., :-1], layers[..., -1])


def has_colour(image: NDArray[Any]) -> bool:
    """False for a grey image, also one that is stored with three equal channels."""
    colour = split_alpha(image)[0]
    return colour.shape[2] > 1 and not all(
        np.array_equal(rows[..., :2], rows[..., 1:], equal_nan=colour.dtype.kind == "f")
        for rows in (colour[::31, ::31], colour)  # a few pixels settle it for most
    )
