"""Flat objects as a Finder sees them."""

import math
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.files.images import read_image
from infocons_dist.files.pixels import as_array, split_alpha
from infocons_dist.flat.detect.problem import FlatProblem
from infocons_dist.flat.index.limits import check_templates
from infocons_dist.flat.learning.clutter_fit import MAX_SCENES, learned_clutter
from infocons_dist.flat.learning.mean_template import Boxes, learned_templates
from infocons_dist.flat.model.pose import FlatPose
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.search.decision import log_priors
from infocons_dist.search.examples import BoxExample, priors_from
from infocons_dist.search.family import Arrays
from infocons_dist.search.match import Query


class FlatFamily:
    pose_fields: tuple[str, ...] = FlatPose._fields
    matrix_columns = 3

    def __init__(self, templates: Sequence[Template], space: AffineSpace, priors: Doubles, learned: Arrays) -> None:
        check_templates(templates, space)
        natural = Clutter.natural(len(templates))
        clutter = Clutter.from_data(learned, len(templates)) if learned else natural
        self._colour = self._grey = PreparedTemplates(templates, space, priors, clutter, channels=3)
        if self._colour.channels > 1:  # clutter that was learned in colour says little about grey scenes
            self._grey = PreparedTemplates(templates, space, priors, natural, channels=1)

    def read(self, scene: Any) -> NDArray[Any]:
        return read_image(scene) if isinstance(scene, str | PathLike) else as_array(scene)

    def problem(self, scene: NDArray[Any], query: Query) -> FlatProblem:
        return FlatProblem(self._grey if split_alpha(scene)[0].shape[2] == 1 else self._colour, scene, query)

    def searched_sizes(self) -> str:
        space, templates = self._colour.space, self._colour.templates
        widths = [one.extent[0] * scale for one in templates for scale in space.scale_for(one.extent[0])]
        return f"objects {min(widths):.0f} to {max(widths):.0f} pixels wide; --scale or --width changes that"

    def learn(self, examples: Sequence[BoxExample]) -> tuple[Sequence[Template], Arrays]:
        old = self._colour
        templates = learned_templates(old, self._read_all([example for example in examples if example[1]]))
        labels = [template.label for template in templates]
        priors = log_priors(labels, weights := priors_from(examples, labels))
        new = PreparedTemplates(templates, old.space, priors, Clutter.natural(len(templates)), channels=3)
        surveyed = self._read_all(examples[:: math.ceil(len(examples) / MAX_SCENES)])
        in_kind = (each for each in surveyed if split_alpha(each[0])[0].shape[2] >= new.channels)
        clutter = learned_clutter(new, in_kind, np.array(list(weights.values())))
        return templates, clutter.data if clutter else {}

    def _read_all(self, examples: Sequence[BoxExample]) -> Iterator[tuple[NDArray[Any], Boxes]]:
        models = {template.label: model for model, template in enumerate(self._colour.templates)}
        return ((self.read(scene), [(models[label], box) for label, box in boxes]) for scene, boxes in examples)

    def outline(self, model: int, matrix: Doubles) -> list[Doubles]:
        matrix = np.asarray(matrix)
        return [points @ matrix[:, :2].T + matrix[:, 2] for points in self._colour.templates[model].contours]

    def overlay_image(self, scene: Any) -> NDArray[Any]:
        return self.read(scene)

    def overlay_lines(self, model: int, matrix: Doubles) -> list[Doubles]:
        """The outline without the stairs of its pixels, and a tick at the template's top."""
        outline = [_without_stairs(contour) for contour in self.outline(model, matrix)]
        return [*outline, _tick(np.vstack(self._colour.templates[model].contours), matrix)]


def _without_stairs(contour: Doubles) -> Doubles:
    return np.asarray(cv2.approxPolyDP(contour.astype(np.float32), 0.6, True)[:, 0], np.float64)


def _tick(own_outline: Doubles, scene_from_template: Doubles) -> Doubles:
    (left, top), (right, bottom) = own_outline.min(axis=0), own_outline.max(axis=0)
    ends = [((left + right) / 2, y, 1) for y in (top, top - 0.15 * (bottom - top))]
    return np.asarray(ends @ scene_from_template.T)
