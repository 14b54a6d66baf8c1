"""How precisely a template can be located, and whether it is a poor one, before any search."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.linalg import eigvalsh

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.flat.analysis import surfaces
from infocons_dist.flat.analysis.fisher import CONTRACTION, POSITION, ROTATION, Information
from infocons_dist.flat.analysis.surfaces import UPRIGHT, Ambiguity, ObjectImage, Surface
from infocons_dist.flat.index.symmetry import symmetry_of
from infocons_dist.flat.model.pose import FlatPose, centre_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.flat.scoring.evidence import pixel_terms
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.flat.synthetic import clutter
from infocons_dist.search.match import Query

EDGE_SLOPE = 0.25  # a pixel is on an edge if its gradient is this share of the steepest
POOR_CHANCE_SCORE = 0.8
BAND_LLR_OF_A_COPY = 0.5  # what the bands usually show of one that correlates at 0.95
POOR_PRECISION = 0.5  # pixels
REPEAT_CORRELATION = 0.95  # with a shifted copy, for a pattern to count as repeating
_CHECKED_SIDE = 96


class Edges(NamedTuple):
    information: float  # their share of the trace of the positional Fisher matrix; the rest is in the interior
    area: float  # their share of the object's pixels


@dataclass(frozen=True, eq=False)
class Analysis:
    """One template, upright at its own size, under white noise of standard deviation `noise` in each channel."""

    template: Template
    noise: float

    @cached_property
    def total(self) -> Information:
        """The information in the paper's case: all six parameters unknown, brightness known, a black background."""
        image = self._image
        order = self._order if image.is_cut_out else _symmetry_order(Template(image.values))  # the outline counts too
        return _information(image.values, image.mask, self.noise, is_round=order == 0)

    @property
    def position(self) -> Information:
        return self.total.about(*POSITION)

    @property
    def rotation(self) -> Information:
        return self.total.about(*ROTATION)

    @property
    def contraction(self) -> Information:
        return self.total.about(*CONTRACTION)

    @cached_property
    def in_clutter(self) -> Information:
        """The information when gain, offset and background are unknown too, so that an outline tells nothing."""
        image = surfaces.searched(self.template)
        nearest = ndimage.distance_transform_edt(image.mask == 0, return_distances=False, return_indices=True)
        return _information(image.pattern[tuple(nearest)], image.mask, self.noise, self._order == 0, in_clutter=True)

    @cached_property
    def edges(self) -> Edges:
        """The shares of information and area that an edge-based method keeps (section 6)."""
        channels = np.moveaxis(self._image.values, 2, 0)
        steepness = np.sum([np.sum(_gradient(channel) ** 2, axis=0) for channel in channels], axis=0)
        on_edge = steepness >= EDGE_SLOPE**2 * steepness.max()
        on_object = on_edge | (self._image.mask > 0)
        return Edges(float(steepness[on_edge].sum() / steepness.sum()), float(on_edge.sum() / on_object.sum()))

    @cached_property
    def chance_score(self) -> float:
        """The best score, over position alone, in a fixed cluttered image that does not hold the object."""
        return float(surfaces.weighted_filter(_clutter(self._small.values.shape[2]), self._small).max())

    @cached_property
    def warnings(self) -> list[str]:
        """Why this is a poor template; none for a good one."""
        bounds, undetermined = self.in_clutter.bounds, self.in_clutter.undetermined
        precision = max(bounds["x"], bounds["y"])
        found = [f"its pattern leaves {', '.join(undetermined)} undetermined"] if undetermined else []
        if POOR_PRECISION < precision < math.inf:
            found.append(f"at this noise its position is uncertain by {precision:.2g} pixels")
        if self.chance_score > POOR_CHANCE_SCORE:
            found.append(f"it is so simple that clutter scores {self.chance_score:.2f}")
        if self._is_too_plain():
            found.append("it is so plain that only a near-exact copy clears the default threshold; narrow the search")
        if "rotation" not in undetermined and self._order > 1:
            found.append(f"it looks nearly the same turned by {360 / self._order:.3g} degrees")
        if not {"x", "y"} & set(undetermined) and self._repeats_when_shifted():
            found.append("its pattern repeats, so a shifted copy looks the same")
        return found

    def autocorrelations(self) -> dict[str, Surface]:
        """The autocorrelations over position, rotation and contraction (Figs. 1 and 2)."""
        return {
            "position": surfaces.position_autocorrelation(self._image),
            "rotation": surfaces.rotation_autocorrelation(self._image),
            "contraction": surfaces.contraction_autocorrelation(self._image),
        }

    def ambiguity(self, scene: NDArray[Any], pose: FlatPose = UPRIGHT) -> Ambiguity:
        """The matched and the weighted filter over `scene` (Fig. 5)."""
        return surfaces.ambiguity(self.template, scene, pose)

    def as_dict(self) -> dict[str, Any]:
        """Every figure as JSON data, with null for infinity."""
        parts = ("total", "position", "rotation", "contraction", "in_clutter")
        return {
            "label": self.template.label,
            "noise": self.noise,
            "energy": self.total.energy,
            "area": self.total.area,
            **{part: _figures(getattr(self, part)) for part in parts},
            "edges": self.edges._asdict(),
            "chance_score": self.chance_score,
            "warnings": self.warnings,
        }

    @cached_property
    def _image(self) -> ObjectImage:
        return ObjectImage.of(self.template)

    @cached_property
    def _small(self) -> ObjectImage:
        return surfaces.searched(self.template).reduced(_CHECKED_SIDE)

    @cached_property
    def _order(self) -> int:
        return _symmetry_order(self.template)

    def _is_too_plain(self) -> bool:
        """Whether a copy that correlates at 0.95 would go unreported by a default search of a 640x480 scene."""
        prepared = PreparedTemplates(
            [self.template], AffineSpace(), np.zeros(1), Clutter.natural([self.template]), channels=3
        )
        model, bands = np.zeros(1, np.int64), BAND_LLR_OF_A_COPY * prepared.pyramids.dof[0].ravel()
        terms = np.append(bands, pixel_terms(prepared.pyramids, model, np.array([1 - 0.95**2]), np.ones(1)))
        return bool(
            prepared.clutter.log_expected(terms, model, prepared.trials_in(640 * 480))[0]
            > math.log(Query().false_alarms)
        )

    def _repeats_when_shifted(self) -> bool:
        peaks: int = ndimage.label(surfaces.self_ambiguity(self._small).values > REPEAT_CORRELATION, np.ones((3, 3)))[1]
        return peaks > 1


def analyze(template: Template, noise: float | None = None, width: float | None = None) -> Analysis:
    """The template's analysis. `noise` is in its own units, by default 1 % of its brightest value.

    `width` first resamples the object to the width, in pixels, that it will have in the scenes.
    """
    template = template if width is None else _resampled(template, width)
    brightest = float(np.abs(ObjectImage.of(template).values).max())
    if noise is not None and not 1e-9 * brightest < noise < 1e9 * brightest:
        raise InputError(f"noise must be above 0, and in the units of pixels that reach {brightest:g}, not {noise:g}")
    return Analysis(template, float(noise or 0.01 * brightest))


def rank(analyses: Iterable[Analysis]) -> list[Analysis]:
    """The analyses, most complex first (Fig. 3). A round object's total complexity is 0; then position decides."""
    return sorted(analyses, key=lambda one: (-one.total.complexity, -one.position.complexity, one.template.label))


def _resampled(template: Template, width: float) -> Template:
    if not 0 < width < math.inf:
        raise InputError(f"width must be above 0, not {width:g}")
    factor = width / cv2.boundingRect(template.binary_mask.astype(np.uint8))[2]
    shape = tuple(max(1, round(length * factor)) for length in template.mask.shape)
    surfaces.check_size(shape, f"at this width, template {template.label!r}")
    layers = np.dstack([template.pixels * template.mask[..., None], template.mask])
    resized = cv2.resize(layers, shape[::-1], interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)
    mask = resized[..., -1].round(5)  # so that a full mask stays full
    pixels = resized[..., :-1] / np.maximum(resized[..., -1:], 1e-6)
    return Template(
        np.full_like(mask, template.pixels.max()) if template.is_silhouette else pixels, mask, template.label
    )


def _information(values: Doubles, mask: Doubles, noise: float, is_round: bool, in_clutter: bool = False) -> Information:
    weights, counted = (mask, mask) if in_clutter else (None, np.ones_like(mask))
    if in_clutter:
        values = values - np.tensordot(mask, values, 2) / mask.sum()
    flows = _flows(mask.shape)
    motion = np.tensordot(flows * mask, flows, ([1, 2, 3], [1, 2, 3])) / mask.sum()
    fisher = _fisher(values, flows, weights)
    visibility = fisher / eigvalsh(fisher, motion)[-1]
    if is_round:
        visibility[2, :] = visibility[:, 2] = 0  # all that would tell its rotation is the pixel grid
    energy = float(np.sum(values**2 * counted[..., None]))
    return Information(fisher / noise**2, energy, float(mask.sum()), noise, visibility, motion)


def _symmetry_order(template: Template) -> int:
    """The order of rotational symmetry that a search finds in the template; 0 if it is round."""
    return symmetry_of(TemplateSampler(template, AffineSpace(scale=(1, 1)), channels=3)).order


def _flows(shape: tuple[int, ...]) -> Doubles:
    """How each pose parameter moves the template's coordinates under each pixel, at the upright pose: (6, 2, h, w)."""
    y, x = np.indices(shape) - centre_of(shape)[::-1, None, None]
    one, zero, degree = np.ones(shape), np.zeros(shape), math.radians(1)
    return np.array([(-one, zero), (zero, -one), (-degree * y, degree * x), (-x, zero), (zero, -y), (zero, degree * x)])


def _gradient(values: Doubles) -> Doubles:
    """The derivatives along x and y, from a cubic spline. Central differences would flatten edges."""
    knots = {axis: np.arange(values.shape[axis]) for axis in (1, 0)}
    return np.array([CubicSpline(at, values, axis)(at, 1) for axis, at in knots.items()])


def _fisher(values: Doubles, flows: Doubles, weights: Doubles | None) -> Doubles:
    """The Fisher matrix (Eq. 6) in unit noise. Given `weights`, over those pixels, with gain and offsets unknown."""
    joint = np.zeros((7, 7))  # the pose, then the gain
    for channel in np.moveaxis(values, 2, 0):
        rows = np.concatenate([np.einsum("pahw,ahw->phw", flows, _gradient(channel)), channel[None]]).reshape(7, -1)
        if weights is not None:
            rows -= rows @ weights.reshape(-1, 1) / weights.sum()
            rows *= np.sqrt(weights.ravel())
        joint += rows @ rows.T
    return joint[:6, :6] - (0 if weights is None else np.outer(joint[6, :6], joint[6, :6]) / joint[6, 6])


@cache
def _clutter(channels: int) -> Doubles:
    image = clutter((240, 320), np.random.default_rng(0)).astype(np.float64)
    return image if channels == 3 else image.mean(axis=2, keepdims=True)


def _figures(information: Information) -> dict[str, Any]:
    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    return {
        "fisher": information.fisher.tolist(),
        "bandwidth": information.bandwidth.tolist(),
        "bounds": {name: finite(value) for name, value in information.bounds.items()},
        "coherence_scales": {name: finite(value) for name, value in information.coherence_scales.items()},
        "coherence_volume": finite(information.coherence_volume),
        "recognisability": information.recognisability,
        "complexity": information.complexity,
    }
