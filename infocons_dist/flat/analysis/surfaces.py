"""Autocorrelation and ambiguity surfaces (Betke and Makris, Figs. 1, 2 and 5), and the image that they are of."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import fftconvolve

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files.pixels import split_alpha
from infocons_dist.flat.model.pose import FlatPose, centre_of, matrix_of
from infocons_dist.flat.model.template import Template

MAX_ANALYSED_PIXELS = 4_000_000  # pixels of a template or scene; every one of them is held many times in float64
UPRIGHT = FlatPose(0, 0, 0, 1, 1, 0)
_BLACK_MARGIN = 4  # of black around an outline, for the pixels that a small motion reaches
_WARPED_SIDE = 96  # larger objects are reduced for the surfaces that take a warp a point


class Surface(NamedTuple):
    values: Doubles  # (len(y), len(x))
    x: Doubles
    y: Doubles


class Ambiguity(NamedTuple):
    """Filter outputs over the position of the template's centre in a scene."""

    matched: Surface  # Eq. 24, over the replica's energy
    weighted: Surface  # Eq. 25
    autocorrelation: Surface  # Eq. 25 on a scene that holds only the noiseless replica, over lags


class ObjectImage(NamedTuple):
    """The paper's q: the object on black. A template without a mask is a cut-out, and its frame is no edge."""

    values: Doubles  # (h, w, channels)
    mask: Doubles
    is_cut_out: bool

    @classmethod
    def of(cls, template: Template) -> "ObjectImage":
        check_size(template.mask.shape, f"template {template.label!r}")
        mask, pixels = template.mask.astype(np.float64), template.pixels.astype(np.float64)
        if mask.min() == 1:
            return cls(pixels, mask, True)
        if template.is_silhouette:  # black on black would be nothing
            pixels = np.full((*mask.shape, 1), np.abs(pixels).max() or 255)
        mask = np.pad(mask, _BLACK_MARGIN)
        return cls(np.pad(pixels, [(_BLACK_MARGIN,), (_BLACK_MARGIN,), (0,)]) * mask[..., None], mask, False)

    def reduced(self, side: int) -> "ObjectImage":
        factor = min(1.0, side / max(self.mask.shape))
        size = [max(2, round(length * factor)) for length in self.mask.shape[::-1]]
        values, mask = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (self.values, self.mask))
        return self._replace(values=np.atleast_3d(values).astype(np.float64), mask=mask.astype(np.float64))

    def posed(self, pose: FlatPose, shape: tuple[int, ...] | None = None) -> "ObjectImage":
        """The object turned and scaled about the centre of an image of `shape`; by default one just large enough."""
        height, width = self.mask.shape
        reach = np.abs(matrix_of(pose, self.mask.shape)[:, :2]) @ [width, height]
        shape = shape or tuple(np.ceil(reach[::-1] - 1e-9).astype(int))
        x, y = centre_of(shape)
        matrix = matrix_of(pose._replace(x=x, y=y), self.mask.shape)
        layers = np.dstack([self.values, self.mask]).astype(np.float32)
        if (shrink := min(pose.scale_x, pose.scale_y)) < 0.5:
            layers = np.asarray(cv2.GaussianBlur(layers, (0, 0), 0.3 / shrink), np.float32)
        warped = cv2.warpAffine(layers, matrix, shape[::-1]).astype(np.float64)
        return self._replace(values=warped[..., :-1], mask=warped[..., -1])

    @property
    def pattern(self) -> Doubles:
        """The object's own colours, not darkened where the mask fades."""
        return self.values / np.maximum(self.mask, 1e-6)[..., None]


def check_size(shape: tuple[int, ...], name: str) -> None:
    if shape[0] * shape[1] > MAX_ANALYSED_PIXELS:
        raise InputError(f"{name} is {shape[1]}x{shape[0]}; analysis takes {MAX_ANALYSED_PIXELS // 10**6} megapixels")


def position_autocorrelation(image: ObjectImage) -> Surface:
    """The autocorrelation over shifts of up to half the object's size, in pixels (Fig. 1)."""
    values, (height, width) = image.values, image.mask.shape
    energy = np.asarray(np.sum(values**2))
    if image.is_cut_out:  # only the overlap counts
        overlap = np.maximum(_correlate(values**2, np.ones_like(values), "full"), 1e-12 * energy)
        energy = np.sqrt(overlap * overlap[::-1, ::-1])
    x, y = np.arange(-(width // 2), width // 2 + 1), np.arange(-(height // 2), height // 2 + 1)
    surface = _correlate(values, values, "full") / energy
    return Surface(surface[np.ix_(y + height - 1, x + width - 1)], x.astype(np.float64), y.astype(np.float64))


def rotation_autocorrelation(image: ObjectImage) -> Surface:
    """The autocorrelation over rotations, in degrees. It has one row."""
    angles = np.arange(-180.0, 181.0)
    values = _autocorrelations(image, [UPRIGHT._replace(rotation=angle) for angle in angles])
    return Surface(values[None], angles, np.zeros(1))


def contraction_autocorrelation(image: ObjectImage) -> Surface:
    """The autocorrelation over scale_x and scale_y, the reciprocals of the paper's contractions (Fig. 2)."""
    scales = np.linspace(0.6, 1.4, 25)
    values = _autocorrelations(image, [UPRIGHT._replace(scale_x=x, scale_y=y) for y in scales for x in scales])
    return Surface(values.reshape(len(scales), -1), scales, scales)


def ambiguity(template: Template, scene: NDArray[Any], pose: FlatPose = UPRIGHT) -> Ambiguity:
    """Both filters at every position in `scene`, for the rotation, scales and skew of `pose` (Fig. 5)."""
    colour = split_alpha(np.asarray(scene))[0]
    check_size(colour.shape, "the scene")
    replica = searched(template).posed(pose)
    pixels = np.nan_to_num(colour.astype(np.float64), nan=float(np.nanmean(colour)))
    if pixels.shape[2] != replica.values.shape[2]:
        pixels, replica = _grey(pixels), replica._replace(values=_grey(replica.values))
    centre = centre_of(replica.mask.shape)
    y, x = (np.arange(length) - (offset % 1) for length, offset in zip(pixels.shape, centre[::-1], strict=False))
    matched = _correlate(pixels, replica.values, "same") / np.sum(replica.values**2)
    return Ambiguity(Surface(matched, x, y), Surface(weighted_filter(pixels, replica), x, y), self_ambiguity(replica))


def searched(template: Template) -> ObjectImage:
    """The image that a filter compares: a silhouette is only seen together with its surroundings."""
    image = ObjectImage.of(template)
    return image._replace(mask=np.ones_like(image.mask)) if template.is_silhouette else image


def self_ambiguity(replica: ObjectImage) -> Surface:
    """The weighted filter on the replica itself, over lags, where the two overlap."""
    height, width = replica.mask.shape
    values = weighted_filter(replica.pattern, replica, replica.mask)
    return Surface(values, np.arange(width) - width // 2.0, np.arange(height) - height // 2.0)


def weighted_filter(scene: Doubles, replica: ObjectImage, known: Doubles | None = None) -> Doubles:
    """The correlation coefficient over the replica's pixels, each channel about its own mean (Eq. 25).

    It is 0 where the scene is flat, or under half of the replica lies on its `known` pixels.
    """
    seen = np.ones((*scene.shape[:2], 1)) if known is None else known[..., None]
    weights, pattern = replica.mask[..., None], replica.pattern
    scene, pattern = scene - scene.mean(axis=(0, 1)), pattern - (replica.values.sum(axis=(0, 1)) / weights.sum())
    overlap = np.maximum(_correlate(seen, weights, "same"), 1e-9)[..., None]
    scene_sums, pattern_sums = _sums(scene * seen, weights, "same"), _sums(seen, pattern * weights, "same")

    def central(products: Doubles, first: Doubles, second: Doubles) -> Doubles:
        return np.asarray(products - np.sum(first * second / overlap, axis=2))

    covariance = central(_correlate(scene * seen, pattern * weights, "same"), scene_sums, pattern_sums)
    scene_spread = central(_correlate(_squares(scene) * seen, weights, "same"), scene_sums, scene_sums)
    pattern_spread = central(_correlate(seen, _squares(pattern) * weights, "same"), pattern_sums, pattern_sums)
    spread = scene_spread * pattern_spread
    valid = overlap[..., 0] >= weights.sum() / 2
    valid &= (scene_spread > 1e-9 * weights.sum() * scene.var()) & (pattern_spread > 1e-9 * pattern_spread.max())
    return np.asarray(np.clip(np.where(valid, covariance, 0) / np.sqrt(np.where(valid, spread, 1)), -1, 1))


def _autocorrelations(image: ObjectImage, poses: list[FlatPose]) -> Doubles:
    small = image.reduced(_WARPED_SIDE)
    side = 1.5 * max(small.mask.shape)  # room to grow and to turn
    shape = tuple(length + 2 * round((side - length) / 2) for length in small.mask.shape)  # on the same pixel grid
    own = small.posed(UPRIGHT, shape)
    return np.array([_cosine(own, small.posed(pose, shape)) for pose in poses])


def _cosine(first: ObjectImage, second: ObjectImage) -> float:
    counted = (np.minimum(first.mask, second.mask) > 0.999)[..., None] if first.is_cut_out else 1
    a, b = first.values * counted, second.values * counted
    return float(np.sum(a * b) / (np.sqrt(np.sum(a * a) * np.sum(b * b)) or 1))


def _sums(image: Doubles, kernel: Doubles, mode: str) -> Doubles:
    """The correlation of each channel. A single channel stands for all."""
    channels = np.broadcast_to(image, (*image.shape[:2], max(image.shape[2], kernel.shape[2])))
    return np.asarray(fftconvolve(channels, kernel[::-1, ::-1], mode, axes=(0, 1)))


def _correlate(image: Doubles, kernel: Doubles, mode: str) -> Doubles:
    return np.asarray(_sums(image, kernel, mode).sum(axis=2))


def _squares(image: Doubles) -> Doubles:
    return np.asarray(np.sum(image**2, axis=2, keepdims=True))


def _grey(image: Doubles) -> Doubles:
    return image if image.shape[2] == 1 else image @ np.array([[0.299], [0.587], [0.114]])
