"""Small pictures whose truth is known."""

import cv2
import numpy as np

import infocons_dist as ic
from infocons_dist.flat.model.pose import FlatPose, matrix_of

RIGID = ic.AffineSpace(scale=(1, 1), stretch=1)
SHIFTS = ic.AffineSpace(rotation=(0, 0), scale=(1, 1), stretch=1)


def texture(height, width, seed=0, blur=2.0, channels=()):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(height, width, *channels)), (0, 0), blur)
    return (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def disc(side, radius, softness=1.0):
    distance = np.hypot(*(np.indices((side, side)) - (side - 1) / 2))
    return np.clip((radius - distance) / softness + 0.5, 0, 1)


def pose(x, y, rotation=0, scale_x=1, scale_y=None, skew=0):
    return FlatPose(x, y, rotation, scale_x, scale_y or scale_x, skew)


def pasted(scene, pixels, where, mask=None):
    matrix, size = matrix_of(where, pixels.shape), scene.shape[1::-1]
    alpha = cv2.warpAffine(np.ones(pixels.shape[:2]) if mask is None else mask.astype(float), matrix, size)
    drawn = cv2.warpAffine(pixels.astype(float), matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    alpha = alpha[..., None] if scene.ndim == 3 else alpha
    return (scene * (1 - alpha) + drawn * alpha).round().clip(0, 255).astype(np.uint8)


def blobs(side, seed=0):
    """A formula for an object's brightness at any point (x, y), so that it can be drawn with no resampling."""
    rng = np.random.default_rng(seed)
    count = side * side // 60
    centres, widths, heights = rng.uniform(-6, side + 6, (count, 2)), rng.uniform(2, 5, count), rng.normal(0, 30, count)
    return lambda at: 128 + np.exp(-((at[..., None, :] - centres) ** 2).sum(-1) / (2 * widths**2)) @ heights


def points(height, width, matrix=None):
    """Each pixel's (x, y), or where it lies in a template that `matrix` maps here."""
    at = np.indices((height, width))[::-1].transpose(1, 2, 0).astype(float)
    return at if matrix is None else (at - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


def error(match, where, shape):
    """The farthest that a corner lies from its true place."""
    corners = np.array([[0, shape[1], shape[1], 0], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]])
    return np.linalg.norm((match.matrix - matrix_of(where, shape)) @ corners, axis=0).max()


def find(pixels, scene, space=RIGID, mask=None, **options):
    return ic.Finder([ic.Template(pixels, mask)], space).find(scene, **options)
