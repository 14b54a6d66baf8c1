"""The parts of the templates that the scan looks for.

A compact template is its own anchor. A long, thin one would need a replica for every fraction of a degree, so the scan
looks for two compact parts of it. From either, the fit grows through ever larger windows to the whole.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.template_sampler import Slices, TemplateSampler

# Elongation is length over the root of the area. A rectangle of 4 by 1 has 2.
MAX_ELONGATION, ANCHOR_ELONGATION = 2.1, 1.8
MIN_ANCHOR_LENGTH = 20  # template pixels
GROWTH = 2.5  # from one window to the next


class Anchor(NamedTuple):
    model: int
    sampler: TemplateSampler
    windows: list[TemplateSampler]  # from the anchor itself to short of the whole; none if the anchor is the whole


def anchors_of(templates: Sequence[Template], samplers: Sequence[TemplateSampler], space: AffineSpace) -> list[Anchor]:
    anchors = []
    for model, (template, whole) in enumerate(zip(templates, samplers, strict=True)):
        if whole.extent.max() <= max(MAX_ELONGATION * whole.side, 1.5 * MIN_ANCHOR_LENGTH):
            anchors.append(Anchor(model, whole, []))
            continue
        length, centres = _compact_parts(whole)
        lengths = length * GROWTH ** np.arange(max(1, round(np.log(whole.extent.max() / length) / np.log(GROWTH))))
        for centre in centres:
            windows = [TemplateSampler(template, space, whole.channels, _window(whole, centre, n)) for n in lengths]
            anchors.append(Anchor(model, windows[0], windows))
    return anchors


def _compact_parts(whole: TemplateSampler) -> tuple[int, list[Doubles]]:
    """The side of the largest squares that the object fills well enough, and the centres of the best two."""
    length = int(whole.extent.max())
    while length > MIN_ANCHOR_LENGTH and (length / ANCHOR_ELONGATION) ** 2 > _sums(whole.mask, length).max():
        length = max(int(length / 1.15), MIN_ANCHOR_LENGTH)
    merit = _cornerness(whole, length)
    size = np.minimum(whole.extent, length)
    corners = [np.array(np.unravel_index(merit.argmax(), merit.shape))]
    is_apart = np.abs(np.indices(merit.shape) - corners[0][:, None, None]).max(axis=0) >= length
    if (merit * is_apart).max() > 0.05 * merit.max():
        corners.append(np.array(np.unravel_index((merit * is_apart).argmax(), merit.shape)))
    return length, [corner[::-1] + size / 2 for corner in corners]


def _cornerness(whole: TemplateSampler, length: int) -> Doubles:
    """Shi and Tomasi's measure of each square, by its upper left corner. A little of the stronger direction counts."""
    inside = cv2.erode(whole.mask, np.ones((3, 3), np.uint8))
    inside = inside if inside.any() else whole.mask
    y, x = np.gradient(whole.pixels.astype(float), axis=(0, 1)) * inside[..., None]
    xx, xy, yy = (_sums((a * b).sum(axis=2), length) for a, b in ((x, x), (x, y), (y, y)))
    return np.asarray(xx + yy - 0.98 * np.hypot(xx - yy, 2 * xy) + 1e-30 * _sums(whole.mask, length))


def _sums(image: NDArray[Any], length: int) -> Doubles:
    """The sums over all squares of this side, cut to the image's size."""
    integral = cv2.integral(image, sdepth=cv2.CV_64F)
    down, across = min(length, integral.shape[0] - 1), min(length, integral.shape[1] - 1)
    columns = integral[down:] - integral[:-down]
    return np.asarray(columns[:, across:] - columns[:, :-across])


def _window(whole: TemplateSampler, centre: Doubles, length: float) -> Slices:
    """The square around `centre`, moved and cut to lie inside the object's box."""
    size = np.minimum(whole.extent, round(length))
    left, top = np.clip(np.round(centre - size / 2), 0, whole.extent - size).astype(int).tolist()
    return slice(top, top + int(size[1])), slice(left, left + int(size[0]))
