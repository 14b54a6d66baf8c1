"""From an image to straight segments and corners (Eq. 2)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from infocons_dist.search.errors import InputError
from infocons_dist.solid.arrays import Doubles, Indices, lengths_of, unit
from infocons_dist.solid.features import MOST_FEATURES, Features

SHORTEST = 10.0  # pixels
PIXELS_FOR_A_CORNER = 1200
LONGEST_SIDE = 32_000  # of an image; OpenCV's resampling ends there
_FAINTEST = 1.4  # grey levels of noise in the gradient, of 255
_SCALE = 0.8  # the detector shrinks the image to this, against staircase edges


def segment(image: NDArray[Any], corners: bool = True) -> Features:
    """The straight edges of a grey or colour image, and the corners at which they meet."""
    grey = _grey(image)
    segments = _segments(grey)
    points, saliences = corners_of(segments if corners else segments[:0])
    most = min(max(grey.size // PIXELS_FOR_A_CORNER, 100), MOST_FEATURES // 2)
    return Features(points[:most], segments, grey.shape[::-1], saliences[:most])


def check_image(image: NDArray[Any]) -> None:
    if image.dtype.kind not in "buif" or image.ndim not in (2, 3) or image.shape[2:] > (4,) or not image.size:
        raise InputError(
            "a scene must be Features, a path, or an image of real numbers with shape (height, width) or "
            f"(height, width, 1 to 4), not {image.dtype} with shape {image.shape}"
        )
    if max(image.shape) > LONGEST_SIDE:
        raise InputError(f"an image side of {max(image.shape):,} pixels is over the limit of {LONGEST_SIDE:,}")


def _grey(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Stretched over 8 bits, so that neither the type nor the exposure matters."""
    levels = image.astype(np.result_type(image.dtype, np.float32), copy=False)
    if image.ndim == 3:
        levels = levels[..., 0] if image.shape[2] < 3 else levels[..., :3] @ np.array([0.299, 0.587, 0.114], "f4")
    known = np.isfinite(levels)
    if not known.all():
        levels = np.where(known, levels, levels[known].mean() if known.any() else 0)
    low, high = levels.min(), levels.max()
    return np.ascontiguousarray((levels - low) / ((high - low) or 1) * 255 + 0.5, np.uint8)


def _segments(grey: NDArray[np.uint8]) -> Doubles:
    found: Any = None
    if min(grey.shape) >= 4:
        found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, _SCALE, 0.6, _FAINTEST).detect(grey)[0]
    if found is None:
        return np.empty((0, 2, 2))
    segments = found.reshape(-1, 2, 2).astype(float) + (1 / _SCALE - 1) / 2  # it scales about a pixel's corner
    longest = np.argsort(-lengths_of(segments), kind="stable")[: MOST_FEATURES // 2]
    return np.asarray(segments[longest[lengths_of(segments[longest]) >= SHORTEST]])


def _meeting_ends(segments: Doubles, within: float) -> tuple[Indices, Indices]:
    """Pairs of ends of different segments. End e of segment k has the number 2 k + e."""
    first, second = KDTree(segments.reshape(-1, 2)).query_pairs(within, output_type="ndarray").T
    apart = first // 2 != second // 2
    return first[apart], second[apart]


def _wedge(a: Doubles, b: Doubles) -> Doubles:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def corners_of(segments: Doubles, reach: float = 0.4) -> tuple[Doubles, Doubles]:
    """Where segments end at an angle to each other, or would if longer by the share `reach`; and their saliences.

    Long arms that meet squarely and closely make a salient corner. The most salient come first.
    """
    tips, outward = segments.reshape(-1, 2), unit((segments - segments[:, ::-1]).reshape(-1, 2))
    first, second = _meeting_ends(segments, 10 + 60 * reach)
    sine = _wedge(outward[first], outward[second])
    angled = np.abs(sine) > 0.15
    first, second, sine = first[angled], second[angled], sine[angled]
    beyond = np.array([_wedge(tips[second] - tips[first], outward[other]) / sine for other in (second, first)])
    arms = lengths_of(segments)[np.array([first, second]) // 2]
    saliences = (np.sqrt(arms.prod(axis=0) * np.abs(sine)) / (1 + np.abs(beyond).sum(axis=0) / 10)) ** 2.5
    order = np.argsort(-saliences, kind="stable")
    order = order[((beyond > -4) & (beyond < 6 + reach * arms))[:, order].all(axis=0)]
    corners = tips[first[order]] + beyond[0, order, None] * outward[first[order]]
    repeats = KDTree(corners).query_pairs(3, output_type="ndarray").max(axis=1)
    kept = np.delete(np.arange(len(order)), repeats)
    return corners[kept], saliences[order[kept]]


def mended(segments: Doubles) -> Doubles:
    """The longer segments that fragments on one line would make: of two, and of up to four."""
    joined = _bridged(segments)
    return np.concatenate([joined, _bridged(np.concatenate([segments, joined]), len(segments))])


def _bridged(segments: Doubles, one_from: int = 0) -> Doubles:
    """Joins each end to the nearest that continues it across a short gap."""
    tips, tails, lengths = segments.reshape(-1, 2), segments[:, ::-1].reshape(-1, 2), lengths_of(segments).repeat(2)
    outward, count = unit(tips - tails), 8
    # In this space an end is close to those that lie ahead of it and point back at it.
    ahead = np.column_stack([tips + 8 * outward, 100 * outward])
    found = KDTree(ahead * [1, 1, -1, -1]).query(ahead, count, distance_upper_bound=30)[1].ravel()
    first = np.arange(len(tips)).repeat(count)
    first, second = (
        column[(found < len(tips)) & (found > first) & (found >= 2 * one_from)] for column in (first, found)
    )
    along = unit(tails[second] - tails[first])
    gap = np.einsum("ij,ij->i", tips[second] - tips[first], along)
    kink = np.maximum(*(np.abs(_wedge(tips[end] - tails[first], along)) for end in (first, second)))
    fits = (kink < 1.5) & (gap > -3) & (gap < (lengths[first] + lengths[second]) / 2)
    return np.stack([tails[first[fits]], tails[second[fits]]], axis=1)


def contour_order(ends: Doubles) -> Indices:
    """An order of features (n, 2, 2) in which each starts near the end of the one before, where one does."""
    nearest = KDTree(ends[:, 0]).query(ends[:, 1], min(8, len(ends)) or 1)[1].reshape(len(ends), -1).tolist()
    order: dict[int, None] = {}
    for start in range(len(ends)):
        feature: int | None = start
        while feature is not None and feature not in order:
            order[feature] = None
            feature = next((other for other in nearest[feature] if other not in order), None)
    return np.array(list(order), np.int64)
