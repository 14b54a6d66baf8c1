"""Each class's appearance, from labelled boxes: the mean of its examples, aligned with its template."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.candidates import candidates_of
from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.evidence import evidence
from infocons_dist.flat.geometry import Doubles, affines_of
from infocons_dist.flat.halving import CAREFUL, best_of, climb_band, polish
from infocons_dist.flat.kernels.patch import Floats, Octaves
from infocons_dist.flat.lattice import centres
from infocons_dist.flat.pixels import split_alpha
from infocons_dist.flat.pyramid import octaves_of
from infocons_dist.flat.template import Template
from infocons_dist.search.examples import Box

SIZES = np.log([0.85, 1.0])  # of an object against its box, which is often drawn a little loose
SAME_PLACE = 0.5  # the overlap of two boxes around one object
ORIGINAL = 0.3  # what the template itself counts for, in sharp examples
SHARED = 0.3  # and an example of another class, where the two templates agree

Boxes = Sequence[tuple[int, Box]]  # a model and its box


class Sighting(NamedTuple):
    """One example's pixels."""

    pixels: Floats  # around the object; RGB
    affine: Doubles  # to them, from its template's pixels counted from the centre of the box


def overlap(a: Sequence[float], b: Sequence[float]) -> float:
    """Intersection over union."""
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def learned_templates(catalogue: Catalogue, examples: Iterable[tuple[NDArray[Any], Boxes]]) -> list[Template]:
    """A class with no example that could be aligned keeps its template, and so does a silhouette."""
    sightings = defaultdict(list)
    for scene, boxes in examples:
        for model, box in boxes:
            if (sighting := _sighting(catalogue, split_alpha(scene)[0], model, box)) is not None:
                sightings[model].append(sighting)
    return [
        _mean(catalogue, model, sightings) if model in sightings and not template.is_silhouette else template
        for model, template in enumerate(catalogue.templates)
    ]


def _sighting(catalogue: Catalogue, scene: NDArray[Any], model: int, box: Box) -> Sighting | None:
    corners = np.reshape(box, (2, 2))
    margin = 0.3 * np.ptp(corners, axis=0).max() + 4
    (left, top), (right, bottom) = np.maximum(corners + np.array([[-margin], [margin]]), 0).astype(int).tolist()
    around = scene[top:bottom, left:right]
    if min(around.shape[:2]) < 4 or not np.isfinite(around).all():
        return None
    around = np.broadcast_to(around, (*around.shape[:2], 3))
    affine = _aligned(catalogue, octaves_of(around, None, catalogue.channels), model, corners - (left, top))
    return None if affine is None else Sighting((around - np.float64(around.min())).astype(np.float32), affine)


def _aligned(catalogue: Catalogue, scene: Octaves, model: int, corners: Doubles) -> Doubles | None:
    """The best pose that fills the box, out of starts at all angles."""
    angles = np.radians(centres(*catalogue.space.rotation, 12))
    poses = np.zeros((len(angles), 6))
    poses[:, :2], poses[:, 2] = corners.mean(axis=0), angles
    sides = [
        np.ptp(np.reshape(catalogue.footprints.box(model, affine), (2, 2)), axis=0) for affine in affines_of(poses)
    ]
    poses[:, 3] = np.log(np.ptp(corners, axis=0) / sides).mean(axis=1)
    signs = (1, -1) if catalogue.appearances[model].negatives else (1,)
    starts = np.concatenate(
        [candidates_of(poses + size * np.eye(6)[3], model, sign) for size in SIZES for sign in signs]
    )
    climb_band(catalogue, scene, starts, 0, CAREFUL)
    best = best_of(catalogue, starts, 4)
    best = polish(catalogue, scene, best, np.zeros(len(best), bool))
    affines = affines_of(best["pose"][np.argsort(-evidence(catalogue.ladders, best), kind="stable")])
    return next(
        (a for a in affines if overlap(catalogue.footprints.box(model, a), corners.ravel().tolist()) >= SAME_PLACE),
        None,
    )


def _mean(catalogue: Catalogue, model: int, sightings: dict[int, list[Sighting]]) -> Template:
    """Classes that share a frame or a background lend each other their examples of it."""
    template, appearance = catalogue.templates[model], catalogue.appearances[model]
    finest = min(1 / _scale(each.affine) for each in sightings[model])
    spacing = max(appearance.finest, min(finest, appearance.side / 64))
    width, height = np.maximum(np.round(np.array(template.mask.shape[::-1]) / spacing), 1).astype(int).tolist()
    steps = np.array(template.mask.shape[::-1]) / (width, height)
    own_from_mean = np.vstack([np.column_stack([np.diag(steps), (steps - 1) / 2 - appearance.centre]), [0, 0, 1]])
    mask = np.asarray(cv2.resize(template.mask, (width, height), interpolation=cv2.INTER_AREA), np.float32)
    original = _original(catalogue, model, own_from_mean, mask)
    total, weights = ORIGINAL * original, np.full((*mask.shape, 1), ORIGINAL)
    for other, other_from_own in [(model, np.eye(3)), *_lenders(catalogue, model)]:
        from_mean = other_from_own @ own_from_mean
        theirs = _original(catalogue, other, from_mean, mask)
        share = 1.0 if other == model else SHARED * _agreement(original, theirs)
        for each in sightings.get(other, []):
            affine = each.affine @ from_mean
            sharpness = min(_scale(affine), 1) ** 2.0
            total = total + share * sharpness * _relit(_resampled(each.pixels, affine, mask.shape), theirs, mask)
            weights = weights + share * sharpness
    # At the template's own size, to which the space's scales refer.
    mean = cv2.resize(np.asarray(total / weights, np.float32), template.mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return Template(mean, template.mask, template.label)


def _lenders(catalogue: Catalogue, model: int) -> Iterable[tuple[int, Doubles]]:
    """Lookalikes whose boxes have the same proportions, with the maps that lay this model's box on theirs."""
    extents = catalogue.footprints.extents
    for other in sorted(set(catalogue.lookalikes[model].models.tolist()) - {model}):
        ratio = extents[other] / extents[model]
        if ratio.max() < 1.05 * ratio.min():
            yield other, np.diag([*ratio, 1])


def _original(catalogue: Catalogue, model: int, from_mean: Doubles, mask: Floats) -> Floats:
    template = catalogue.templates[model]
    affine = from_mean[:2] + np.column_stack([np.zeros((2, 2)), catalogue.appearances[model].centre])
    weight = template.mask[..., None]
    layers = np.concatenate([np.broadcast_to(template.pixels, (*template.mask.shape, 3)) * weight, weight], axis=2)
    layers = _resampled(layers, affine, mask.shape)
    return np.asarray(layers[..., :3] / (layers[..., 3:] + 1e-6))


def _agreement(ours: Floats, theirs: Floats) -> Floats:
    """1 where two templates are the same, falling to 0 near any difference."""
    difference = cv2.GaussianBlur(np.square(ours - theirs).mean(axis=2), (0, 0), len(ours) / 30)
    return np.asarray(np.exp(-difference / (0.05 * ours.var() + 1e-12))[..., None])


def _scale(affine: Doubles) -> float:
    return float(np.sqrt(np.linalg.det(affine[:, :2])))


def _resampled(pixels: Floats, affine: Doubles, shape: tuple[int, ...]) -> Floats:
    if (scale := _scale(affine)) > 1.2:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 0.4 * np.sqrt(scale**2 - 1)))
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if scale > 1.2 else cv2.INTER_CUBIC)
    return np.asarray(cv2.warpAffine(pixels, affine, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _relit(pixels: Floats, like: Floats, mask: Floats) -> Floats:
    """With the mean colour and the contrast of `like`, and its polarity."""
    weights = mask[..., None] / mask.sum()
    mean = (like * weights).sum(axis=(0, 1))
    ours, theirs = pixels - (pixels * weights).sum(axis=(0, 1)), like - mean
    grey, like_grey = ours.mean(axis=2, keepdims=True), theirs.mean(axis=2, keepdims=True)
    gain = np.sqrt((like_grey**2 * weights).sum() / ((grey**2 * weights).sum() + 1e-12))
    return np.asarray(mean + np.copysign(gain, (ours * theirs * weights).sum()) * ours, np.float32)
