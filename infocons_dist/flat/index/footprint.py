"""Which pixels of a scene an object covers, and which objects suppress each other by overlapping."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.flat.kernels.suppress import MASK_POINTS, MASK_SIDE, suppress
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.sampling.template_sampler import TemplateSampler


class Footprints:
    """For each model, in pixels from the centre of its box: a coarse map of its mask, points on it, and its hull."""

    def __init__(self, templates: Sequence[Template], samplers: Sequence[TemplateSampler]) -> None:
        self.extents = np.array([sampler.extent for sampler in samplers])
        self.radii = np.hypot(*self.extents.T) / np.sqrt(12)  # the root mean square distance from the centre
        self.maps = np.array([_map(*pair) for pair in zip(templates, samplers, strict=True)])
        self.points = np.array([_points(covered) for covered in self.maps]) * self.extents[:, None]
        self.areas = np.array([float(template.binary_mask.sum()) for template in templates])
        self.hulls = [_hull(template) - each.centre for template, each in zip(templates, samplers, strict=True)]

    def suppressors(self, candidates: Candidates, significance: Doubles | float = np.inf) -> NDArray[np.int64]:
        """For candidates from best to worst: the index of the one that suppresses each, or its own if none does.

        A less significant one may overlap a better one less, as the overlap could be all its evidence.
        """
        tolerated = np.interp(np.broadcast_to(significance, len(candidates)), (4, 10), (0.2, 0.6))
        suppressed_by = np.empty(len(candidates), np.int64)
        models = np.ascontiguousarray(candidates["model"])
        suppress(
            affines_of(candidates["pose"]),
            models,
            tolerated,
            self.extents,
            self.areas,
            self.maps,
            self.points,
            suppressed_by,
        )
        return suppressed_by

    def box(self, model: int, affine: Doubles) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the object in the scene."""
        outline = self.hulls[model] @ affine[:, :2].T + affine[:, 2]
        (left, top), (right, bottom) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
        return left, top, right, bottom


def _map(template: Template, sampler: TemplateSampler) -> NDArray[np.bool_]:
    size, centre = tuple(sampler.extent.astype(int).tolist()), tuple((sampler.centre + 64).tolist())
    padded = np.pad(template.binary_mask.astype(np.uint8) * 255, 64)
    coarse = cv2.resize(cv2.getRectSubPix(padded, size, centre), (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(coarse > coarse.max() // 4)


def _points(covered: NDArray[np.bool_]) -> Doubles:
    """Points spread over the mask, from the centre of the box and in units of its sides."""
    cells = np.argwhere(covered)[:, ::-1]
    spread = np.arange(MASK_POINTS) * (np.sqrt(5) - 1) / 2 % 1  # no regular stride, which could fall into one column
    return np.asarray((cells[(spread * len(cells)).astype(int)] + 0.5) / MASK_SIDE - 0.5)


def _hull(template: Template) -> Doubles:
    return cv2.convexHull(np.concatenate(template.contours).astype(np.float32))[:, 0].astype(float)
