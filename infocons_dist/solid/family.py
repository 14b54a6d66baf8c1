"""Solid objects as a Finder sees them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files.images import read_image
from infocons_dist.files.pixels import as_array
from infocons_dist.files.scenes import FEATURES
from infocons_dist.imaging.drawing import draw_polygons
from infocons_dist.search.family import Arrays
from infocons_dist.search.match import Query
from infocons_dist.solid.detect.problem import SolidProblem
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Rig
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.model.visibility import edges_in_sight, in_sight
from infocons_dist.solid.pose import SolidPose, composed, moved
from infocons_dist.solid.scene.features import Features
from infocons_dist.solid.scene.view import ORTHOGRAPHIC_DISTANCE, View, check_size, features_in, read_view_input
from infocons_dist.solid.scoring.prepared_model import PreparedModel, prepare_model

MIN_DISTANCE = 0.1  # radii: a camera may stand inside a model, such as a room, but not at its centre
# How well an image fits depends on its sharpness and on the model's accuracy, so each match chooses.
IMAGE_NOISES = (0.9, 0.4, 1.8)
_FEATURE_COLOUR = (210, 210, 210)
_MAX_FEATURE_IMAGE_SIDE = 8192


class SceneFeatures(NamedTuple):
    """A scene's features. They are extracted once, on reading, so that workers need no image."""

    features: tuple[Features, ...]  # for each camera
    from_images: bool


class SolidFamily:
    pose_fields: tuple[str, ...] = SolidPose._fields
    matrix_columns = 4

    def __init__(self, solids: Sequence[Solid], space: RigidSpace, log_priors: Doubles, learned: Arrays) -> None:
        for model in solids:
            if not isinstance(model, Solid):
                raise InputError(f"a RigidSpace takes solids, not {model!r}")
        self._space, self._log_priors = space, log_priors
        self._orthographic_distance = ORTHOGRAPHIC_DISTANCE * max(solid.radius for solid in solids)
        self._prepared_models = [self._prepared(solid) for solid in solids]
        # An image's corners come from its segments, so they would only count the same evidence again.
        self._for_images = [t.only("lines") if len(t.hypothesis_features) == 2 else t for t in self._prepared_models]

    def read(self, scene: Any) -> SceneFeatures:
        if isinstance(scene, SceneFeatures):
            return scene
        cameras, scenes = self._space.cameras, scene if _is_several(scene) else [scene]
        if len(scenes) != len(cameras):
            raise InputError(f"a scene needs one view for each camera: {len(cameras)}, not {len(scenes)}")
        view_inputs = list(map(read_view_input, scenes))
        from_images = not all(isinstance(view_input, Features) for view_input in view_inputs)
        kinds = {kind for prepared in self._prepared_for(from_images) for kind in prepared.hypothesis_features}
        found = [features_in(one, "points" in kinds, self._space.assignment == "dependent") for one in view_inputs]
        used = tuple(features.only(kinds) for features in found)
        if not from_images and any(map(len, found)) and not any(map(len, used)):
            raise InputError(f"the models are searched by their {kinds.pop()}, but the scene has none")
        return SceneFeatures(used, from_images)

    def problem(self, scene: SceneFeatures, query: Query) -> SolidProblem:
        if query.camera is not None:
            return self.seen_by(query.camera).problem(scene, replace(query, camera=None))
        for features, camera in zip(scene.features, self._space.cameras, strict=True):
            check_size(features.size, camera)
        if query.region and (size := scene.features[0].size or self._space.cameras[0].size):
            query.region.check_scene(*size)
        prepared_models = self._prepared_for(scene.from_images)
        return SolidProblem(prepared_models, self._space, self._log_priors, partial(self._views, scene), query)

    def seen_by(self, camera: Camera | Rig) -> "SolidFamily":
        family = copy(self)
        family._space = replace(self._space, camera=camera)
        if (given := family._space.view_count) != (wanted := self._space.view_count):
            raise InputError(f"the finder takes {wanted} views of a scene, and this camera gives {given}")
        return family

    def searched_sizes(self) -> str:
        camera, radii = self._space.cameras[0], [prepared.solid.radius for prepared in self._prepared_models]
        near, far = self._space.distance or (self._orthographic_distance, self._orthographic_distance)
        least, most = (2 * self._focal(camera) * ratio for ratio in (min(radii) / far, max(radii) / near))
        sizes = f"objects about {least:.0f} to {most:.0f} pixels across"
        return f"{sizes}, at distances of {near:g} to {far:g}" if self._space.distance else sizes

    def outline(self, model: int, matrix: Doubles, view: int = 0) -> list[Doubles]:
        """The edges in sight, each drawn there and back; for a model without edges, a diamond on each point."""
        solid, camera, rig = self._prepared_models[model].solid, self._space.cameras[view], self._space.camera
        matrix = composed(rig.from_first[view], np.asarray(matrix)) if isinstance(rig, Rig) else np.asarray(matrix)
        perspective = not isinstance(camera, Orthographic)
        if len(solid.edges):
            edges = edges_in_sight(solid, matrix, perspective)
            shares = 1 - np.abs(np.linspace(-1, 1, 16, endpoint=False))[:, None]  # distortion bends them
            return list(camera.project(edges[:, :1] + shares * np.diff(edges, axis=1)))
        points = moved(solid.points, matrix)
        pixels = camera.project(points[in_sight(points, solid, matrix, perspective)])
        return list(pixels[:, None] + 3.0 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))

    def overlay_image(self, scene: Any) -> NDArray[Any]:
        """The first view: its image, or its features drawn on black."""
        view = scene[0] if _is_several(scene) else scene
        if isinstance(view, str | PathLike):
            view = Features.load(view) if FEATURES.has(str(view)) else read_image(view)
        return _drawn(view) if isinstance(view, Features) else as_array(view)

    def overlay_lines(self, model: int, matrix: Doubles) -> list[Doubles]:
        return self.outline(model, matrix)

    def _prepared_for(self, images: bool) -> list[PreparedModel]:
        return self._for_images if images else self._prepared_models

    def _prepared(self, solid: Solid) -> PreparedModel:
        space = self._space
        near, far = space.distance or (self._orthographic_distance, self._orthographic_distance)
        if far < MIN_DISTANCE * solid.radius or (space.distance and near > 1e5 * solid.radius):
            raise InputError(
                f"distance {near:g} to {far:g} does not suit {solid.label!r}, whose radius is {solid.radius:g}; "
                "give the distance in the model's units"
            )
        prepared = prepare_model(solid, space, (max(near, MIN_DISTANCE * solid.radius), far))
        if space.features not in ("auto", *prepared.hypothesis_features) or not prepared.hypothesis_features:
            raise InputError(f"features is {space.features!r}, but {solid!r} has too few of them")
        return prepared if space.features == "auto" else prepared.only(space.features)

    def _views(self, scene: SceneFeatures) -> list[View]:
        space = self._space
        noises = (space.noise,) if space.noise else IMAGE_NOISES if scene.from_images else (1.0,)
        pairs = zip(scene.features, space.cameras, strict=True)
        return [View(features, camera, self._focal(camera), noises) for features, camera in pairs]

    def _focal(self, camera: Camera) -> float:
        return camera.scale * self._orthographic_distance if isinstance(camera, Orthographic) else camera.focal


def _is_several(scene: Any) -> bool:
    """Whether `scene` is a list of views, and not an image given as a list of rows."""
    return isinstance(scene, list | tuple) and not all(isinstance(part, list | tuple) for part in scene)


def _drawn(features: Features) -> NDArray[np.uint8]:
    reach = np.vstack([features.points, features.segments.reshape(-1, 2)]).max(axis=0, initial=0) + 20
    width, height = np.clip(features.size or reach, 1, _MAX_FEATURE_IMAGE_SIDE).astype(int)
    canvas = np.zeros((height, width, 3), np.uint8)
    draw_polygons(canvas, features.segments, _FEATURE_COLOUR, 1)
    draw_polygons(canvas, np.stack([features.points] * 2, axis=1), _FEATURE_COLOUR, 3)
    return canvas
