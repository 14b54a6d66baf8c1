"""Flat objects as a Finder sees them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.files.images import open_image
from infocons_dist.files.raster import Raster, as_raster
from infocons_dist.flat.detect.problem import FlatProblem
from infocons_dist.flat.detect.residual import residual
from infocons_dist.flat.index.limits import check_templates
from infocons_dist.flat.learning.clutter_fit import MAX_SCENES, learned_clutter
from infocons_dist.flat.learning.mean_template import Boxes, learned_templates
from infocons_dist.flat.model.polar_pose import mapped
from infocons_dist.flat.model.pose import FlatPose
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.search.decision import log_priors
from infocons_dist.search.examples import BoxExample, priors_from
from infocons_dist.search.family import Arrays
from infocons_dist.search.match import Match, Query


class FlatFamily:
    pose_fields: tuple[str, ...] = FlatPose._fields
    matrix_columns = 3

    def __init__(self, templates: Sequence[Template], space: AffineSpace, priors: Doubles, learned: Arrays) -> None:
        check_templates(templates, space)
        clutter = Clutter.from_data(learned, len(templates)) if learned else Clutter.natural(templates)
        self._colour = PreparedTemplates(templates, space, priors, clutter, channels=3)

    @cached_property
    def _grey(self) -> PreparedTemplates:
        """The templates for grey scenes, about which clutter that was learned in colour says little."""
        if (colour := self._colour).channels == 1:
            return colour
        clutter = Clutter.natural(colour.templates)
        return PreparedTemplates(colour.templates, colour.space, colour.log_priors, clutter, channels=1)

    def __getstate__(self) -> dict[str, Any]:
        """All is prepared before it goes to the workers, so that they hold the same to the last bit."""
        return vars(self) | {"_grey": self._grey}

    def read(self, scene: Any) -> Raster:
        return as_raster(open_image(scene) if isinstance(scene, str | PathLike) else scene)

    def problem(self, scene: Any, query: Query) -> FlatProblem:
        scene = as_raster(scene)
        return FlatProblem(self._colour if self._colour.channels == 1 or scene.has_colour else self._grey, scene, query)

    def residual(self, scene: Raster, model: int, match: Match) -> NDArray[Any]:
        scene_from_template = match.matrix if match.homography is None else match.homography
        return residual(self._colour.templates[model], scene, np.asarray(scene_from_template, float))

    def searched_sizes(self) -> str:
        pairs = zip(self._colour.templates, self._colour.samplers, strict=True)
        widths = [template.extent[0] * scale for template, sampler in pairs for scale in sampler.scale]
        return f"objects {min(widths):.0f} to {max(widths):.0f} pixels wide; --scale or --width changes that"

    def learn(self, examples: Sequence[BoxExample]) -> tuple[Sequence[Template], Arrays]:
        old = self._colour
        templates = learned_templates(old, self._read_all([example for example in examples if example[1]]))
        labels = [template.label for template in templates]
        priors = log_priors(labels, weights := priors_from(examples, labels))
        new = PreparedTemplates(templates, old.space, priors, Clutter.natural(templates), channels=3)
        surveyed = self._read_all(examples[:: math.ceil(len(examples) / MAX_SCENES)])
        in_kind = (each for each in surveyed if new.channels == 1 or each[0].has_colour)
        clutter = learned_clutter(new, in_kind, np.array(list(weights.values())))
        return templates, clutter.data if clutter else {}

    def _read_all(self, examples: Sequence[BoxExample]) -> Iterator[tuple[Raster, Boxes]]:
        models = {template.label: model for model, template in enumerate(self._colour.templates)}
        return ((self.read(scene), [(models[label], box) for label, box in boxes]) for scene, boxes in examples)

    def outline(self, model: int, matrix: Doubles) -> list[Doubles]:
        return [mapped(points, np.asarray(matrix)) for points in self._colour.templates[model].contours]

    def overlay_image(self, scene: Any) -> Raster:
        return self.read(scene)

    def overlay_lines(self, model: int, matrix: Doubles) -> list[Doubles]:
        """The outline without the stairs of its pixels, and a tick at the template's top."""
        outline = [_without_stairs(contour) for contour in self.outline(model, matrix)]
        return [*outline, _tick(np.vstack(self._colour.templates[model].contours), matrix)]


def _without_stairs(contour: Doubles) -> Doubles:
    return np.asarray(cv2.approxPolyDP(contour.astype(np.float32), 0.6, True)[:, 0], np.float64)


def _tick(own_outline: Doubles, scene_from_template: Doubles) -> Doubles:
    (left, top), (right, bottom) = own_outline.min(axis=0), own_outline.max(axis=0)
    return mapped(np.array([((left + right) / 2, y) for y in (top, top - 0.15 * (bottom - top))]), scene_from_template)
