"""Images of any real type as float32 levels, with about the contrast of an 8-bit picture.

Offset and scale come from the pixels that hold detail, so a hot pixel or a no-data value does not enter them.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Floats

SPAN = 200  # levels between the 2nd and the 98th percentile of the detail
_SAMPLES = 1 << 16
_FAR = 4 * SPAN  # levels from the middle of the detail
_MAX_MARKERS = 4
_MAX_LEVEL = 1e7  # its fourth power fits into float32


def as_levels(colour: NDArray[Any], weights: NDArray[Any] | None) -> tuple[Floats, NDArray[Any] | None, float]:
    """The levels of an (h, w, c) image, its weights with 0 where it is not finite, and the value of one level."""
    low, high = _range_of_detail(colour)
    middle, unit = np.float64(low / 2 + high / 2), (high / SPAN - low / SPAN) or 1.0
    levels = np.empty(colour.shape, np.float32)
    for row in range(0, len(colour), 64):  # float64 keeps the detail beside a large offset, but takes memory
        with np.errstate(over="ignore"):
            levels[row : row + 64] = ((colour[row : row + 64] - middle) / unit).clip(-_MAX_LEVEL, _MAX_LEVEL)
    if colour.dtype.kind == "f" and not (finite := np.isfinite(colour)).all():
        weights = finite.all(axis=2) * (np.float32(1) if weights is None else weights)
        levels[~finite] = 0
    _clip_markers(levels)
    return levels, weights, unit


def _range_of_detail(colour: NDArray[Any]) -> tuple[float, float]:
    """Percentiles of the values that differ from both their neighbours; the whole range if there are too few."""
    rows = colour[:: math.ceil(colour.size / _SAMPLES)]
    inner = rows[:, 1:-1]
    detail = inner[(inner != rows[:, :-2]) & (inner != rows[:, 2:]) & np.isfinite(inner)]
    if len(detail) >= 100 and (ends := np.percentile(detail.astype(float), [2, 98]))[0] < ends[1]:
        return float(ends[0]), float(ends[1])
    finite = colour[np.isfinite(colour)]
    if not finite.size:
        return 0.0, 0.0
    low, high = finite.min(), finite.max()
    inner = finite[(low < finite) & (finite < high)]  # either end may be a marker
    low, high = (inner.min(), inner.max()) if inner.size and inner.min() < inner.max() else (low, high)
    return float(low), float(high)


def _clip_markers(levels: Floats) -> None:
    """Bring in what lies far outside the detail, if it has only a few values: hot, saturated and no-data pixels.

    Stars or glints lie as far out, but have many values, and are left as they are.
    """
    if max(levels.max(), -levels.min()) > _FAR:
        far = levels[np.abs(levels) > _FAR]
        if len(np.unique(far[:: math.ceil(len(far) / _SAMPLES)])) <= _MAX_MARKERS:
            levels[np.abs(levels) > _FAR] = (
                np.sign(far) * np.abs(levels[np.abs(levels) <= _FAR]).max(initial=SPAN) * 1.5
            )
