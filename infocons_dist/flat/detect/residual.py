"""What differs between a template and the scene at a match."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.files.pixels import split_alpha
from infocons_dist.files.raster import Raster
from infocons_dist.flat.model.polar_pose import homogeneous, mapped
from infocons_dist.flat.model.template import Template

_ROUNDS = 8
_LUMINANCE = np.array([[0.299], [0.587], [0.114]])


def residual(template: Template, scene: Raster, scene_from_template: Doubles) -> Floats:
    """The scene less the template, in the template's frame and values, once brightness, contrast and blur are matched.

    It is 0 where the template has no weight or the scene no pixel. A silhouette counts as 1 on a ground of 0.
    """
    own, weight = template.pixels.astype(float), template.binary_mask
    if template.is_silhouette:
        own, weight = template.mask[..., None].astype(float), np.ones_like(weight)
    seen, is_shown = _rectified(scene, scene_from_template, weight.shape)
    if not (scene.has_colour and (own.shape[2] > 1 or template.is_neutral)):
        own, seen = (each @ _LUMINANCE if each.shape[2] > 1 else each for each in (own, seen))
    counted, differences = weight & is_shown, np.zeros(seen.shape, np.float32)
    if counted.any():
        laplacian = cv2.Laplacian(own, cv2.CV_64F, borderType=cv2.BORDER_REPLICATE).reshape(own.shape)
        laplacian[cv2.erode(weight.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0] = 0
        terms = [np.broadcast_to(each, seen.shape)[counted] for each in (own, laplacian)]
        differences[counted] = _robust_residuals(seen[counted], *terms)
    return differences[..., 0] if seen.shape[2] == 1 else differences


def _rectified(scene: Raster, matrix: Doubles, shape: tuple[int, ...]) -> tuple[Doubles, NDArray[np.bool_]]:
    """The scene's colour at each of the template's pixels, and where it has one."""
    homography = matrix if len(matrix) == 3 else homogeneous(matrix)
    corners = mapped(np.array([(0, 0), (shape[1], 0), shape[::-1], (0, shape[0])]) - 0.5, homography)
    scale = math.sqrt(cv2.contourArea(corners.astype(np.float32)) / math.prod(shape))
    left, top = np.maximum(corners.min(axis=0) - 3 * scale - 3, 0).astype(int).tolist()
    right, bottom = np.maximum(corners.max(axis=0) + 3 * scale + 4, 0).astype(int).tolist()
    left, top = min(left, scene.shape[1] - 1), min(top, scene.shape[0] - 1)  # one pixel is read, wherever the match is
    colour, alpha = split_alpha(scene[top : max(bottom, top + 1), left : max(right, left + 1)])
    around = colour.astype(float)
    known = np.isfinite(around).all(axis=2) & (alpha is None or scene.is_all_transparent or alpha > 0)
    if not known.any():
        return np.zeros((*shape, colour.shape[2])), np.zeros(shape, bool)
    around = np.where(known[..., None], around - np.median(around[known]), 0).astype(np.float32)
    if scale > 1.2:
        around = cv2.GaussianBlur(around, (0, 0), 0.4 * math.sqrt(scale**2 - 1))
    local, size = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography, shape[::-1]
    seen = cv2.warpPerspective(around, local, size, None, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    shown = cv2.warpPerspective(known.astype(np.float32), local, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return seen.reshape(*shape, -1).astype(float), shown > 0.9


def _robust_residuals(seen: Doubles, own: Doubles, laplacian: Doubles) -> Doubles:
    """Those of seen = gain * own + blur * laplacian + offsets, over the gain. All are (pixels, channels).

    Cauchy weights keep a defect from drawing the fit toward itself. Their scale has a floor, or a plain ground that
    fits at any gain would outvote the figure.
    """
    weights, floor = np.ones((len(seen), 1)), 0.01 * seen.var(axis=0).mean() + 1e-30
    for _ in range(_ROUNDS):
        target, *columns = (each - (each * weights).sum(axis=0) / weights.sum() for each in (seen, own, laplacian))
        design = np.stack(columns, axis=-1)
        weighted = (design * weights[..., None]).reshape(-1, 2).T
        gain, blur = np.linalg.lstsq(weighted @ design.reshape(-1, 2), weighted @ target.ravel())[0]
        left = target - design @ (gain, blur)
        squares = np.square(left).mean(axis=1, keepdims=True)
        weights = 1 / (1 + squares / (9 * np.median(squares) + floor))
    return np.asarray(left / (gain or 1))
