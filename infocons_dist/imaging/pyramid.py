"""An image as octaves of luminance and chroma, in the layout that the kernels sample."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Floats
from infocons_dist.compiled.jit import frozen
from infocons_dist.imaging.intensity import as_levels
from infocons_dist.imaging.kernels.sample import Octaves

_BORDER = cv2.BORDER_REFLECT  # a repeated edge would turn a thin outline into a wide band
_NO_BYTES = np.empty(0, np.uint8)


def octaves_of(colour: NDArray[Any], weights: NDArray[Any] | None, channels: int, skip: int = 0) -> Octaves:
    """The Gaussian pyramid of an (h, w, 1 or 3) image. Pixels that are not finite or have no weight are missing.

    Pixel i of an octave lies on pixel 2i of the one before. The first `skip` octaves are left out.
    """
    unit = 1.0
    if colour.dtype != np.uint8:
        colour, weights, unit = as_levels(colour, weights)
    planes = _planes(np.ascontiguousarray(colour), channels)
    if weights is not None:
        known = np.asarray(weights, np.float32)
        planes = [*(plane * known for plane in planes), known]
    for _ in range(skip):
        planes = [cv2.pyrDown(np.asarray(plane, np.float32), borderType=_BORDER) for plane in planes]
    first, floats, layout, octaves = _allocate(planes)
    _halve(planes, octaves)
    if weights is not None:
        _fill_gaps(octaves)
    return frozen(Octaves(first.view(), floats, layout, -1 if weights is None else channels, unit))


def _planes(colour: NDArray[Any], channels: int) -> list[NDArray[Any]]:
    if colour.shape[2] == 1:
        return [colour[..., 0]]
    if channels == 1:
        return [cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)]
    return list(cv2.split(cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb)))


def _allocate(planes: list[NDArray[Any]]) -> tuple[NDArray[np.uint8], Floats, NDArray[np.int64], list[NDArray[Any]]]:
    """The buffers, their layout, and each octave as a (planes, h, w) view, the first filled in.

    An 8-bit image stays in bytes: converting a large one would cost more than many a search.
    """
    sizes = [planes[0].shape]
    while min(sizes[-1]) >= 3:
        sizes.append(((sizes[-1][0] + 1) // 2, (sizes[-1][1] + 1) // 2))
    in_bytes = planes[0].dtype == np.uint8
    counts = [len(planes) * height * width for height, width in sizes]
    ends = np.cumsum([0, 0 if in_bytes else counts[0], *counts[1:]])
    floats = np.empty(ends[-1], np.float32)
    octaves: list[NDArray[Any]] = [
        floats[start:end].reshape(-1, *size) for start, end, size in zip(ends, ends[1:], sizes, strict=False)
    ]
    if in_bytes:
        octaves[0] = planes[0][None] if len(planes) == 1 else np.stack(planes)
    else:
        np.stack(planes, out=octaves[0])
    layout = np.column_stack([ends[:-1], np.fliplr(sizes)])
    return octaves[0].ravel() if in_bytes else _NO_BYTES, floats, np.ascontiguousarray(layout), octaves


def _halve(planes: list[NDArray[Any]], octaves: list[NDArray[Any]]) -> None:
    """Fill in every octave after the first."""
    for index, plane in enumerate(planes):
        for octave in octaves[1:]:
            if plane.dtype == np.uint8:
                octave[index] = cv2.pyrDown(plane, borderType=_BORDER)
            else:
                cv2.pyrDown(plane, octave[index], borderType=_BORDER)
            plane = octave[index]


def _fill_gaps(octaves: list[Floats]) -> None:
    """Divide each octave by its weights, and fill in missing pixels from the next coarser octave."""
    trace = np.float32(1e-4)
    for octave, above in zip(octaves[::-1], [None, *octaves[:0:-1]], strict=True):
        share = 1 / (octave[-1] + trace)
        for index, plane in enumerate(octave[:-1]):
            if above is not None:
                plane += trace * cv2.resize(above[index], plane.shape[::-1])
            plane *= share
