"""Each class's template, from labelled boxes: the mean of its examples, aligned with its template."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from infocons_dist.arrays import Doubles, Floats, intersection_over_union
from infocons_dist.files.pixels import split_alpha
from infocons_dist.files.raster import Raster
from infocons_dist.flat.detect.coarse_to_fine import FULL, refine_band, strongest_first
from infocons_dist.flat.detect.places import refine_fully
from infocons_dist.flat.index.pose_grid import centres
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import candidates_of
from infocons_dist.flat.scoring.evidence import evidence
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.examples import Box

SIZES = np.log([0.85, 1.0])  # of an object against its box, which is often drawn a little loose
SAME_PLACE = 0.5  # the overlap of two boxes around one object
TEMPLATE_WEIGHT = 0.3  # of the original template in the mean, where an example at full resolution has 1
OTHER_CLASS_WEIGHT = 0.3  # of an example of another class, where the two templates agree

Boxes = Sequence[tuple[int, Box]]  # a model and its box


class AlignedExample(NamedTuple):
    """One example's pixels."""

    pixels: Floats  # around the object; RGB
    affine: Doubles  # to them, from its template's pixels counted from the centre of the box


def learned_templates(prepared: PreparedTemplates, examples: Iterable[tuple[Raster, Boxes]]) -> list[Template]:
    """Each class's mean template. A silhouette, or a class with no example that aligns, keeps its own."""
    aligned = defaultdict(list)
    for scene, boxes in examples:
        for model, box in boxes:
            if (example := _example(prepared, scene, model, box)) is not None:
                aligned[model].append(example)
    return [
        _mean(prepared, model, aligned) if model in aligned and not template.is_silhouette else template
        for model, template in enumerate(prepared.templates)
    ]


def _example(prepared: PreparedTemplates, scene: Raster, model: int, box: Box) -> AlignedExample | None:
    corners = np.reshape(box, (2, 2))
    margin = 0.3 * np.ptp(corners, axis=0).max() + 4
    (left, top), (right, bottom) = np.maximum(corners + np.array([[-margin], [margin]]), 0).astype(int).tolist()
    if min(min(right, scene.shape[1]) - left, min(bottom, scene.shape[0]) - top) < 4:
        return None
    if not np.isfinite(around := split_alpha(scene[top:bottom, left:right])[0]).all():
        return None
    around = np.broadcast_to(around, (*around.shape[:2], 3))
    affine = _aligned(prepared, octaves_of(around, None, prepared.channels), model, corners - (left, top))
    return None if affine is None else AlignedExample((around - np.float64(around.min())).astype(np.float32), affine)


def _aligned(prepared: PreparedTemplates, scene: Octaves, model: int, corners: Doubles) -> Doubles | None:
    """The best pose that fills the box, out of starts at all angles."""
    angles = np.radians(centres(*prepared.space.rotation, 12))
    poses = np.zeros((len(angles), 6))
    poses[:, :2], poses[:, 2] = corners.mean(axis=0), angles
    sides = [np.ptp(np.reshape(prepared.footprints.box(model, affine), (2, 2)), axis=0) for affine in affines_of(poses)]
    poses[:, 3] = np.log(np.ptp(corners, axis=0) / sides).mean(axis=1)
    signs = (1, -1) if prepared.samplers[model].negatives else (1,)
    starts = np.concatenate(
        [candidates_of(poses + size * np.eye(6)[3], model, sign) for size in SIZES for sign in signs]
    )
    refine_band(prepared, scene, starts, 0, FULL)
    best = strongest_first(prepared, starts)
    refine_fully(prepared, scene, best)
    affines = affines_of(best["pose"][np.argsort(-evidence(prepared.pyramids, best), kind="stable")])
    return next(
        (
            a
            for a in affines
            if intersection_over_union(prepared.footprints.box(model, a), corners.ravel().tolist()) >= SAME_PLACE
        ),
        None,
    )


def _mean(prepared: PreparedTemplates, model: int, aligned: dict[int, list[AlignedExample]]) -> Template:
    """The weighted mean of a class's examples, its template, and examples of classes with the same frame."""
    template, sampler = prepared.templates[model], prepared.samplers[model]
    finest = min(1 / _scale(each.affine) for each in aligned[model])
    spacing = max(sampler.finest, min(finest, sampler.side / 64))
    width, height = np.maximum(np.round(np.array(template.mask.shape[::-1]) / spacing), 1).astype(int).tolist()
    steps = np.array(template.mask.shape[::-1]) / (width, height)
    own_from_mean = np.vstack([np.column_stack([np.diag(steps), (steps - 1) / 2 - sampler.centre]), [0, 0, 1]])
    mask = np.asarray(cv2.resize(template.mask, (width, height), interpolation=cv2.INTER_AREA), np.float32)
    original = _original(prepared, model, own_from_mean, mask)
    total, weights = TEMPLATE_WEIGHT * original, np.full((*mask.shape, 1), TEMPLATE_WEIGHT)
    for other, other_from_own in [(model, np.eye(3)), *_frame_sharers(prepared, model)]:
        from_mean = other_from_own @ own_from_mean
        theirs = _original(prepared, other, from_mean, mask)
        share = 1.0 if other == model else OTHER_CLASS_WEIGHT * _agreement(original, theirs)
        for each in aligned.get(other, []):
            affine = each.affine @ from_mean
            sharpness = min(_scale(affine), 1) ** 2.0
            total = total + share * sharpness * _relit(_resampled(each.pixels, affine, mask.shape), theirs, mask)
            weights = weights + share * sharpness
    # At the template's own size, to which the space's scales refer.
    mean = cv2.resize(np.asarray(total / weights, np.float32), template.mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return Template(mean, template.mask, template.label)


def _frame_sharers(prepared: PreparedTemplates, model: int) -> Iterable[tuple[int, Doubles]]:
    """Confusions whose boxes have the same proportions, with the maps that lay this model's box on theirs."""
    extents = prepared.footprints.extents
    for other in sorted(set(prepared.confusions.models_like(model).tolist()) - {model}):
        ratio = extents[other] / extents[model]
        if ratio.max() < 1.05 * ratio.min():
            yield other, np.diag([*ratio, 1])


def _original(prepared: PreparedTemplates, model: int, from_mean: Doubles, mask: Floats) -> Floats:
    template = prepared.templates[model]
    affine = from_mean[:2] + np.column_stack([np.zeros((2, 2)), prepared.samplers[model].centre])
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
    """The pixels with the mean colour, contrast and polarity of `like`."""
    weights = mask[..., None] / mask.sum()
    mean = (like * weights).sum(axis=(0, 1))
    ours, theirs = pixels - (pixels * weights).sum(axis=(0, 1)), like - mean
    grey, like_grey = ours.mean(axis=2, keepdims=True), theirs.mean(axis=2, keepdims=True)
    gain = np.sqrt((like_grey**2 * weights).sum() / ((grey**2 * weights).sum() + 1e-12))
    return np.asarray(mean + np.copysign(gain, (ours * theirs * weights).sum()) * ours, np.float32)
