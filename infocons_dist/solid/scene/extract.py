"""Extraction of straight segments and corners from an image (Eq. 2)."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.vectors import lengths_of, unit
from infocons_dist.solid.scene.features import MAX_VIEW_FEATURES, Features
from infocons_dist.solid.scene.grey import grey_of

MIN_SEGMENT_LENGTH = 10.0  # pixels
PIXELS_PER_CORNER = 1200
_GRADIENT_NOISE = 1.4  # grey levels of noise in the gradient, of 255
_SCALE = 0.8  # the detector shrinks the image by this factor, to smooth aliased edges


class Corners(NamedTuple):
    points: Doubles
    saliences: Doubles
    tails: Doubles  # (n, 2, 2): the far ends of the two segments that meet at each


def segment(image: NDArray[Any], corners: bool = True, ordered: bool = False) -> Features:
    """The straight segments of an image, and the corners at which they meet. With `ordered`, in contour order."""
    grey = grey_of(image)
    segments = _segments(grey)
    most = min(max(grey.size // PIXELS_PER_CORNER, 100), MAX_VIEW_FEATURES // 2)
    points, saliences, tails = (column[:most] for column in corners_of(segments if corners else segments[:0]))
    if ordered:
        order = _contour_order(points[:, None], tails)
        points, saliences, segments = points[order], saliences[order], segments[_contour_order(segments, segments)]
    return Features(points, segments, grey.shape[::-1], saliences)


def _segments(grey: NDArray[np.uint8]) -> Doubles:
    """The segments (n, 2, 2) that OpenCV's line segment detector finds, the longest first."""
    found: Any = None
    if min(grey.shape) >= 4:
        found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, _SCALE, 0.6, _GRADIENT_NOISE).detect(grey)[0]
    if found is None:
        return np.empty((0, 2, 2))
    segments = found.reshape(-1, 2, 2).astype(float) + (1 / _SCALE - 1) / 2  # OpenCV scales about a pixel's corner
    longest = np.argsort(-lengths_of(segments), kind="stable")[: MAX_VIEW_FEATURES // 2]
    return np.asarray(segments[longest[lengths_of(segments[longest]) >= MIN_SEGMENT_LENGTH]])


def _meeting_ends(segments: Doubles, within: float) -> tuple[Indices, Indices]:
    """Pairs of ends of different segments, at most `within` pixels apart. End e of segment k has the index 2k + e."""
    first, second = KDTree(segments.reshape(-1, 2)).query_pairs(within, output_type="ndarray").T
    apart = first // 2 != second // 2
    return first[apart], second[apart]


def _cross_2d(a: Doubles, b: Doubles) -> Doubles:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def corners_of(segments: Doubles, reach: float = 0.4) -> Corners:
    """The corners at which two segments meet, or would if extended by the fraction `reach`, most salient first.

    A corner is salient if its segments are long, nearly perpendicular, and end close to it.
    """
    tips, outward = segments.reshape(-1, 2), unit((segments - segments[:, ::-1]).reshape(-1, 2))
    first, second = _meeting_ends(segments, 10 + 60 * reach)
    sine = _cross_2d(outward[first], outward[second])
    angled = np.abs(sine) > 0.15
    first, second, sine = first[angled], second[angled], sine[angled]
    beyond = np.array([_cross_2d(tips[second] - tips[first], outward[other]) / sine for other in (second, first)])
    arms = lengths_of(segments)[np.array([first, second]) // 2]
    saliences = (np.sqrt(arms.prod(axis=0) * np.abs(sine)) / (1 + np.abs(beyond).sum(axis=0) / 10)) ** 2.5
    order = np.argsort(-saliences, kind="stable")
    order = order[((beyond > -4) & (beyond < 6 + reach * arms))[:, order].all(axis=0)]
    corners = tips[first[order]] + beyond[0, order, None] * outward[first[order]]
    repeats = KDTree(corners).query_pairs(3, output_type="ndarray").max(axis=1)
    kept = np.delete(np.arange(len(order)), repeats)
    tails = tips[np.column_stack([first, second])[order[kept]] ^ 1]
    return Corners(corners[kept], saliences[order[kept]], tails)


def merged_collinear(segments: Doubles) -> Doubles:
    """The longer segments that result from merging two to four collinear fragments."""
    joined = _bridged(segments)
    return np.concatenate([joined, _bridged(np.concatenate([segments, joined]), len(segments))])


def _bridged(segments: Doubles, one_from: int = 0) -> Doubles:
    """The segments that join two collinear ones across a short gap, one of them at index `one_from` or later."""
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
    kink = np.maximum(*(np.abs(_cross_2d(tips[end] - tails[first], along)) for end in (first, second)))
    fits = (kink < 1.5) & (gap > -3) & (gap < (lengths[first] + lengths[second]) / 2)
    return np.stack([tails[first[fits]], tails[second[fits]]], axis=1)


def _contour_order(entries: Doubles, exits: Doubles) -> Indices:
    """An order in which each feature has one of its `entries` (n, k, 2) near an exit of the last, where possible."""
    if not len(entries):
        return np.empty(0, np.int64)
    gaps, found = KDTree(entries.reshape(-1, 2)).query(exits, 4, distance_upper_bound=8)
    gaps, found = gaps.reshape(len(exits), -1), found.reshape(len(exits), -1) // entries.shape[1]
    nearest = np.take_along_axis(found, gaps.argsort(axis=1, kind="stable"), axis=1).tolist()
    order: dict[int, None] = {}
    for start in range(len(entries)):
        feature = start
        while feature < len(entries) and feature not in order:
            order[feature] = None
            feature = next((other for other in nearest[feature] if other not in order), len(entries))
    return np.array(list(order), np.int64)
