"""Which pixels of a scene an object covers, and which objects suppress each other by overlapping."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.flat.kernels.block_moments import ACROSS
from infocons_dist.flat.kernels.suppress import MASK_POINTS, MASK_SIDE, Shapes, deduplicate, mark_covered, suppress
from infocons_dist.flat.model.polar_pose import affines_of, mapped
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.candidates import Candidates, runs_of
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

MAX_OVERLAP = 0.62  # a little over the documented 60 %, as it is measured on a sample of points


class Footprints:
    """For each model, in pixels from the centre of its box: a coarse map of its mask, points on it, and its hull."""

    def __init__(self, templates: Sequence[Template], samplers: Sequence[TemplateSampler]) -> None:
        self.extents = np.array([sampler.extent for sampler in samplers])
        self.radii = np.hypot(*self.extents.T) / np.sqrt(12)  # the root mean square distance from the centre
        masks = np.array([_map(*pair) for pair in zip(templates, samplers, strict=True)])
        points = np.array([_points(covered) for covered in masks]) * self.extents[:, None]
        areas = np.array([float(template.binary_mask.sum()) for template in templates])
        self.shapes = Shapes(self.extents.copy(), areas, masks, points)
        self.hulls = [_hull(template) - each.centre for template, each in zip(templates, samplers, strict=True)]

    def suppressors(self, candidates: Candidates, tolerated: Doubles | float = MAX_OVERLAP) -> Indices:
        """For candidates from best to worst: the index of the one that suppresses each, or its own if none does.

        `tolerated` is the share of each that may lie under a better one.
        """
        affines, models = affines_of(candidates["pose"]), np.ascontiguousarray(candidates["model"])
        shares, suppressed_by = np.full(len(models), tolerated), np.empty(len(models), np.int64)
        suppress(
            affines, models, *_by_x(candidates), self.radii_of(candidates), shares, frozen(self.shapes), suppressed_by
        )
        return suppressed_by

    def areas_of(self, candidates: Candidates) -> Doubles:
        """In scene pixels."""
        return np.asarray(self.shapes.areas[candidates["model"]] * np.exp(2 * candidates["pose"][:, 3]))

    def radii_of(self, candidates: Candidates) -> Doubles:
        """Those of circles around the candidates' boxes, in scene pixels."""
        poses = candidates["pose"]
        longest = np.exp(poses[:, 3] + np.arcsinh(np.hypot(poses[:, 4], poses[:, 5])))
        return np.asarray(longest * np.sqrt(3) * self.radii[candidates["model"]])

    def overlaps(self, candidates: Candidates, lower: Indices, upper: Indices) -> tuple[Indices, Flags]:
        """The pairs of one `lower` and one `upper` candidate that overlap, and which of the lower's blocks do."""
        centres, radii = candidates["pose"][:, :2], self.radii_of(candidates)
        upper, reach = upper[np.argsort(centres[upper, 0])], radii[lower] + radii[upper].max(initial=0)
        firsts, ends = np.searchsorted(centres[upper, 0], centres[lower, 0] + [-reach, reach])
        origins, rows = runs_of(firsts, ends)
        pairs = np.column_stack([lower[origins], upper[rows]])
        distances = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
        pairs = pairs[(distances < radii[pairs].sum(axis=1)) & (pairs[:, 0] != pairs[:, 1])]
        blocks, models = np.zeros((len(pairs), ACROSS, ACROSS), bool), np.ascontiguousarray(candidates["model"])
        mark_covered(affines_of(candidates["pose"]), models, pairs, frozen(self.shapes), blocks)
        return pairs[touch := blocks.any(axis=(1, 2))], blocks[touch].reshape(-1, ACROSS**2)

    def are_distinct(self, candidates: Candidates, reach: Doubles) -> Flags:
        """Which candidates have none of their model before them within that model's `reach`, in its pixels."""
        first = np.empty(len(candidates), bool)
        deduplicate(candidates, *_by_x(candidates), reach, self.radii, first)
        return first

    def box(self, model: int, homography: Doubles) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the object in the scene, under a 2x3 or a 3x3 map."""
        outline = mapped(self.hulls[model], homography)
        (left, top), (right, bottom) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
        return left, top, right, bottom


def _by_x(candidates: Candidates) -> tuple[Indices, Doubles]:
    order = np.argsort(candidates["pose"][:, 0])
    return order, candidates["pose"][order, 0]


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
