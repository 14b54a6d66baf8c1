"""The final pose in one picture, from its edges to a fraction of a pixel, and how well they fix it.

A step of a pose is a shift in x and y, a stretch of its translation, and a turn: six numbers of like size however far
away the object is.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.solid.appearance.render import sampled
from infocons_dist.solid.appearance.view_table import Counts, unpacked_rows
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.kernels.view_points import Views
from infocons_dist.solid.locate.matcher import Matcher
from infocons_dist.solid.photo.picture import BLUR
from infocons_dist.solid.pose import cross, stepped

POLISH_SCALE = 110.0  # pixels to a radius, if the picture has as many
COUNTS = Counts(384, 384, 256)
WIDTHS = (1.5, 1.2, 1.0, 1.0, 1.0)  # pixels within which an edge is expected, at each iteration
REDRAW_ANGLE = 0.015  # radians by which the pose may turn before the mesh is drawn again
FAINT = 2.0  # levels per pixel at which an edge has half its weight
MISS = 0.5  # pixels at which a residual has half its weight
DAMPING = 0.002
MODEL_ERROR = 0.12  # pixels: the least deviation of a residual, from the rendering and the lens
CORRELATED = 30.0  # neighbouring points whose errors count as one; see tests/benchmarks/solid_appearance.py
_OFFSETS = np.arange(-7, 8) / 2


class Estimate(NamedTuple):
    pose: Doubles
    information: Doubles  # about a step


def after_step(pose: Doubles, step: Doubles) -> Doubles:
    return stepped(pose[None], (shift_and_turn(pose) @ step)[None]).reshape(3, 4)


def shift_and_turn(pose: Doubles) -> Doubles:
    """The matrix that takes a step to the shift and the turn that it makes."""
    matrix = np.eye(6)
    matrix[:3, 2] = pose[:, 3]
    return matrix


def polished(matcher: Matcher, pose: Doubles, is_whole: bool) -> Estimate:
    """The pose that puts the contours on the picture's edges. Unless `is_whole`, what is hidden is left out."""
    index = int(matcher.picture.level_for(pose[2, 3], POLISH_SCALE))
    image: Any = cv2.GaussianBlur(matcher.picture.image(index), (3, 3), BLUR)
    lens = matcher.picture.intrinsics_at(*image.shape[1::-1])
    start = pose
    for iteration, width in enumerate(WIDTHS):
        if iteration == 0 or (iteration == 2 and np.abs(pose - start)[:, :3].max() > REDRAW_ANGLE):
            view = matcher.exact_view(pose, POLISH_SCALE, COUNTS)
            shown = True if is_whole else matcher.compared(view, pose).shown[COUNTS.interior :]
        rows, misses, weights = _linearised(view, pose, image, lens, width)
        weights *= shown / (1 + (misses / (MISS * width**2)) ** 2)
        normal, scale = (rows.T * weights) @ rows, lens[0] / pose[2, 3]
        damping = (DAMPING * weights.sum() + 1e-6) * scale**2 * np.eye(6)
        pose = after_step(pose, np.linalg.solve(normal + damping, (rows.T * weights) @ misses))
    variance = (weights @ misses**2 + 1) / (weights.sum() + 1) + MODEL_ERROR**2
    crowding = max(view.silhouette / (2 * np.pi * scale), 1)  # of points on the same pixels
    return Estimate(pose, normal / (variance * CORRELATED * crowding))


def _linearised(view: Views, pose: Doubles, image: Floats, lens: Doubles, width: float) -> tuple[Doubles, ...]:
    """For each contour point: how a step moves it along its normal, how far its edge is, in pixels, and its weight."""
    table = unpacked_rows(view.contours[0])
    turned, normals = table[:, :3] @ pose[:, :3].T, unit((table[:, 4:7] @ pose[:, :3].T)[:, :2])
    depths = (turned[:, 2:] + pose[2, 3]).clip(0.05)
    plane = (turned[:, :2] + pose[:2, 3]) / depths
    planes = np.column_stack([normals, -(normals * plane).sum(axis=1)])
    rows = np.column_stack([normals, -(planes * turned).sum(axis=1), cross(turned, planes)]) * lens[0] / depths
    pixels = plane * lens[:2] + lens[2:]
    misses, weights = _nearest_edges(image, pixels, normals, width)
    is_framed = ((pixels > 0) & (pixels < np.array(image.shape[1::-1]) - 1)).all(axis=1)
    return rows, misses, weights * table[:, 7] * is_framed


def _nearest_edges(image: Floats, pixels: Doubles, normals: Doubles, width: float) -> tuple[Doubles, Doubles]:
    """The offset along each normal of the steepest slope nearby, and a weight that is 0 if there is none."""
    lines, aside = pixels[:, None] + _OFFSETS[:, None] * normals[:, None], normals[:, None, ::-1] * [1, -1]
    profiles = np.atleast_3d(np.mean([sampled(image, lines + k * aside) for k in (-1, 0, 1)], axis=0))
    slopes = norms(profiles[:, 2:] - profiles[:, :-2]) / np.sqrt(profiles.shape[2])
    is_peak = (slopes[:, 1:-1] >= slopes[:, :-2]) & (slopes[:, 1:-1] > slopes[:, 2:])
    merits = is_peak * np.sqrt(slopes[:, 1:-1]) * np.exp(-((_OFFSETS[2:-2] / width) ** 2) / 2)
    best, each = merits.argmax(axis=1), np.arange(len(pixels))
    before, peak, after = (slopes[each, best + k] for k in range(3))
    shifts = (after - before) / (4 * np.maximum(2 * peak - before - after, 1e-6))
    found = is_peak[each, best]
    return np.where(found, _OFFSETS[2:-2][best] + shifts, 0), found * peak**2 / (peak**2 + FAINT**2)
