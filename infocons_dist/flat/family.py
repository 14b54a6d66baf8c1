"""Flat objects as a Finder sees them."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.images import read_image
from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.pixels import as_array, split_alpha
from infocons_dist.flat.pose import FlatPose
from infocons_dist.flat.problem import FlatProblem
from infocons_dist.flat.space import AffineSpace
from infocons_dist.flat.template import Template
from infocons_dist.search.errors import InputError
from infocons_dist.search.match import Query


class FlatFamily:
    kind = "flat"
    pose_fields: tuple[str, ...] = FlatPose._fields

    def __init__(self, templates: Sequence[Template], space: AffineSpace, log_priors: Doubles) -> None:
        for model in templates:
            if not isinstance(model, Template):
                raise InputError(f"an AffineSpace takes templates, not {model!r}")
        self._colour = Catalogue(templates, space, log_priors, channels=3)
        self._grey = self._colour if self._colour.channels == 1 else Catalogue(templates, space, log_priors, channels=1)

    def read(self, scene: Any) -> NDArray[Any]:
        return read_image(scene) if isinstance(scene, str | PathLike) else as_array(scene)

    def problem(self, scene: NDArray[Any], query: Query) -> FlatProblem:
        return FlatProblem(self._grey if split_alpha(scene)[0].shape[2] == 1 else self._colour, scene, query)

    def outline(self, model: int, matrix: Doubles) -> list[Doubles]:
        matrix = np.asarray(matrix)
        return [points @ matrix[:, :2].T + matrix[:, 2] for points in self._colour.templates[model].contours]
