"""Any image as the 8-bit grey that the segment detector takes."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.files.pixels import split_alpha

_TAIL = 0.01  # the share of the pixels, at each end of the range, that may be outliers
_SAMPLES = 50_000
_NOISE_SPAN = 64  # deviations of the noise that a tail may span; any fewer would magnify a plain background's noise
_DARKEST_OPAQUE = 64  # above the black of transparency, so that a cut-out object has its outline
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def grey_of(image: NDArray[Any]) -> NDArray[np.uint8]:
    """The image in grey, stretched so that neither pixel type nor exposure matters. What is transparent is black."""
    colour, alpha = split_alpha(image.astype(np.result_type(image.dtype, np.float32), copy=False))
    levels = colour[..., 0] if colour.shape[2] == 1 else colour @ np.array([0.299, 0.587, 0.114], "f4")
    opacity = None if alpha is None else _opacity(alpha)
    finite = np.isfinite(levels)
    known = finite if opacity is None else finite & (opacity >= 0.5)
    if not known.any():
        return np.zeros(levels.shape, np.uint8)
    usual = np.median(_sample(levels[known]))
    knots, shares = _tone_curve(levels if known.all() else np.where(known, levels, usual), known)
    grey = np.interp(levels if finite.all() else np.where(finite, levels, usual), knots, 255 * shares)
    if opacity is not None:
        grey = opacity * (_DARKEST_OPAQUE + grey * (1 - _DARKEST_OPAQUE / 255))
    return np.ascontiguousarray(grey + 0.5, np.uint8)


def _opacity(alpha: NDArray[Any]) -> NDArray[Any] | None:
    """The alpha from 0 to 1; None if it is the same everywhere, and so says nothing."""
    alpha = np.nan_to_num(alpha).clip(min=0)
    return None if alpha.min() == alpha.max() else alpha / alpha.max()


def _tone_curve(levels: NDArray[Any], known: NDArray[np.bool_]) -> tuple[Doubles, Doubles]:
    """The knots of a piecewise linear map from `levels` to the range 0 to 1.

    It is one straight line, unless a tail of the histogram (a glint, a bad column, a value that marks missing data)
    spans more than all the rest. Such a tail is compressed rather than cut off, since it may be a small object.
    """
    low, high = _extremes(levels)
    pairs = known[:, 1:] & known[:, :-1] & (levels[:, 1:] > low) & (levels[:, 1:] < high)
    if not pairs.any():
        return np.array([low, high]), np.array([0.0, 1.0])
    inner, beside = (_sample(part[pairs]).astype(float) for part in (levels[:, 1:], levels[:, :-1]))
    knots = np.array([low, *np.quantile(inner, [_TAIL, 1 - _TAIL]), high])
    noise = np.median(np.abs(inner - beside))  # 0.95 deviations, for Gaussian noise
    spans = np.diff(knots).clip(max=max(knots[2] - knots[1], _NOISE_SPAN * noise) or np.inf)
    return knots, np.append(0, spans.cumsum() / spans.sum())


def _extremes(levels: NDArray[Any]) -> tuple[float, float]:
    """The least and greatest level, without hot and dead pixels: those far beyond what any two neighbours reach."""
    least, most = float(levels.min()), float(levels.max())
    low = float(np.maximum(levels, cv2.erode(levels, _NEIGHBOURS)).min())
    high = float(np.minimum(levels, cv2.dilate(levels, _NEIGHBOURS)).max())
    reach = (high - low) / 4 if low < high else np.inf
    return least if low - least <= reach else low, most if most - high <= reach else high


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _SAMPLES | 1]
