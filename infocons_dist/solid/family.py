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
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.union import UnionProblem
from infocons_dist.solid.appearance.outline import silhouette
from infocons_dist.solid.appearance.prepared import appearance_of
from infocons_dist.solid.detect.problem import SolidProblem
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Rig
from infocons_dist.solid.locate.problem import AppearanceProblem
from infocons_dist.solid.locate.proposals import Proposals
from infocons_dist.solid.locate.scene_search import Images, SceneSearch
from infocons_dist.solid.locate.weights import fitted_weights
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.model.visibility import edges_in_sight, in_sight
from infocons_dist.solid.photo.picture import levels_of
from infocons_dist.solid.pose import SolidPose, composed, moved
from infocons_dist.solid.scene.features import Features
from infocons_dist.solid.scene.view import ORTHOGRAPHIC_DISTANCE, View, check_size, features_in, read_view_input
from infocons_dist.solid.scoring.prepared_model import PreparedModel, prepare_model

MIN_DISTANCE = 0.1  # radii: a camera may stand inside a model, such as a room, but not at its centre
MIN_APPEARANCE_DISTANCE = 2.0  # radii: from nearer, a mesh has no silhouette to speak of
FEW_EDGES = 100  # segments propose poses for a polyhedron with no more
# How well an image fits depends on its sharpness and on the model's accuracy, so each match chooses.
IMAGE_NOISES = (0.9, 0.4, 1.8)
_FEATURE_COLOUR = (210, 210, 210)
_MAX_FEATURE_IMAGE_SIDE = 8192


class SolidScene(NamedTuple):
    """A scene as the searches take it. Features are extracted once, on reading."""

    features: tuple[Features, ...]  # for each camera; empty ones if no model is searched by them
    from_images: bool
    images: tuple[NDArray[np.uint8], ...] = ()  # for each camera, if any mesh is searched by its appearance


class SolidFamily:
    """In images, meshes are searched by their appearance. All else is searched by points and lines."""

    pose_fields: tuple[str, ...] = SolidPose._fields
    matrix_columns = 4

    def __init__(
        self,
        solids: Sequence[Solid],
        space: RigidSpace,
        log_priors: Doubles,
        learned: Arrays,
        prepared: Arrays | None = None,
    ) -> None:
        for model in solids:
            if not isinstance(model, Solid):
                raise InputError(f"a RigidSpace takes solids, not {model!r}")
        self._solids, self._space, self._log_priors = solids, space, log_priors
        self._orthographic_distance = ORTHOGRAPHIC_DISTANCE * max(solid.radius for solid in solids)
        self._meshes = {
            k: appearance_of(solid, space, self._distances(solid), _with_prefix(prepared or {}, f"{k}/"))
            for k, solid in enumerate(solids)
            if self._has_appearance(solid)
        }
        self._polyhedra = [k for k in self._meshes if solids[k].is_polyhedron and len(solids[k].edges) <= FEW_EDGES]
        self._others = [k for k in range(len(solids)) if k not in self._meshes]
        self._by_features = {k: self._prepared(solids[k]) for k in self._polyhedra + self._others}

    @property
    def prepared(self) -> Arrays:
        return {f"{k}/{name}": array for k, mesh in self._meshes.items() for name, array in mesh.data.items()}

    def read(self, scene: Any) -> SolidScene:
        if isinstance(scene, SolidScene):
            return scene
        cameras, scenes = self._space.cameras, scene if _is_several(scene) else [scene]
        if len(scenes) != len(cameras):
            raise InputError(f"a scene needs one view for each camera: {len(cameras)}, not {len(scenes)}")
        view_inputs = list(map(read_view_input, scenes))
        images = [view_input for view_input in view_inputs if not isinstance(view_input, Features)]
        levels = tuple(map(levels_of, images)) if self._meshes and len(images) == len(cameras) else ()
        classes = self._polyhedra + self._others if levels else range(len(self._solids))
        kinds = {
            kind for prepared in self._prepared_for(classes, bool(images)) for kind in prepared.hypothesis_features
        }
        if not kinds:
            return SolidScene(tuple(Features(size=image.shape[1::-1]) for image in images), True, levels)
        found = [features_in(one, "points" in kinds, self._space.assignment == "dependent") for one in view_inputs]
        used = tuple(features.only(kinds) for features in found)
        if not images and any(map(len, found)) and not any(map(len, used)):
            raise InputError(f"the models are searched by their {kinds.pop()}, but the scene has none")
        return SolidScene(used, bool(images), levels)

    def problem(self, scene: SolidScene, query: Query) -> Problem[Match]:
        if query.camera is not None:
            return self.seen_by(query.camera).problem(scene, replace(query, camera=None))
        for features, camera in zip(scene.features, self._space.cameras, strict=True):
            check_size(features.size, camera)
        if query.region and (size := scene.features[0].size or self._space.cameras[0].size):
            query.region.check_scene(*size)
        if not scene.images:
            return self._feature_problem(range(len(self._solids)), scene, query)
        if not self._others:
            return self._appearance_problem(scene, query)
        shared = replace(query, false_alarms=query.false_alarms / 2)
        problems = self._appearance_problem(scene, shared), self._feature_problem(self._others, scene, shared)
        return UnionProblem(problems, query.max_matches)

    def seen_by(self, camera: Camera | Rig) -> "SolidFamily":
        family = copy(self)
        family._space = replace(self._space, camera=camera)
        if (given := family._space.view_count) != (wanted := self._space.view_count):
            raise InputError(f"the finder takes {wanted} views of a scene, and this camera gives {given}")
        return family

    def searched_sizes(self) -> str:
        camera, radii = self._space.cameras[0], [solid.radius for solid in self._solids]
        near, far = self._space.distance or (self._orthographic_distance, self._orthographic_distance)
        least, most = (2 * self._focal(camera) * ratio for ratio in (min(radii) / far, max(radii) / near))
        sizes = f"objects about {least:.0f} to {most:.0f} pixels across"
        return f"{sizes}, at distances of {near:g} to {far:g}" if self._space.distance else sizes

    def outline(self, model: int, matrix: Doubles, view: int = 0) -> list[Doubles]:
        """A curved mesh's silhouette; else the edges in sight, each there and back; else a diamond on each point."""
        solid, camera, rig = self._solids[model], self._space.cameras[view], self._space.camera
        matrix = composed(rig.from_first[view], np.asarray(matrix)) if isinstance(rig, Rig) else np.asarray(matrix)
        perspective = not isinstance(camera, Orthographic)
        if model in self._meshes and not solid.is_polyhedron:
            return silhouette(self._meshes[model].surface, matrix, camera)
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

    def _feature_problem(self, classes: Sequence[int], scene: SolidScene, query: Query) -> SolidProblem:
        models, log_priors = self._prepared_for(classes, scene.from_images), self._log_priors[list(classes)]
        return SolidProblem(models, self._space, log_priors, partial(self._views, scene), query)

    def _appearance_problem(self, scene: SolidScene, query: Query) -> AppearanceProblem:
        classes, images = list(self._meshes), Images(scene.images, self._orthographic_distance)
        search = SceneSearch(list(self._meshes.values()), self._space, images, query.region, fitted_weights())
        proposals = None
        if self._polyhedra:
            problem = self._feature_problem(self._polyhedra, scene, replace(query, min_score=None))
            proposals = Proposals(problem, list(map(classes.index, self._polyhedra)), self._polyhedra == classes)
        return AppearanceProblem(search, self._log_priors[classes], query, proposals)

    def _has_appearance(self, solid: Solid) -> bool:
        space = self._space
        is_outside = self._distances(solid)[1] >= MIN_APPEARANCE_DISTANCE * solid.radius
        return solid.is_mesh and is_outside and (space.features, space.assignment) == ("auto", "independent")

    def _prepared_for(self, classes: Sequence[int], images: bool) -> list[PreparedModel]:
        """The classes for a search by features. Those of a curved mesh are seldom wanted, and prepared only then."""
        self._by_features |= {k: self._prepared(self._solids[k]) for k in classes if k not in self._by_features}
        models = [self._by_features[k] for k in classes]
        # An image's corners come from its segments, so they would only count the same evidence again.
        return [one.only("lines") if images and len(one.hypothesis_features) == 2 else one for one in models]

    def _distances(self, solid: Solid) -> tuple[float, float]:
        space = self._space
        near, far = space.distance or (self._orthographic_distance, self._orthographic_distance)
        if far < MIN_DISTANCE * solid.radius or (space.distance and near > 1e5 * solid.radius):
            raise InputError(
                f"distance {near:g} to {far:g} does not suit {solid.label!r}, whose radius is {solid.radius:g}; "
                "give the distance in the model's units"
            )
        return max(near, MIN_DISTANCE * solid.radius), far

    def _prepared(self, solid: Solid) -> PreparedModel:
        space = self._space
        if not len(solid.weights):
            raise InputError(
                f"{solid!r} has no points or sharp edges, so it is found only in images, with the default features and "
                f"assignment, and at a distance of over {MIN_APPEARANCE_DISTANCE * solid.radius:g}"
            )
        prepared = prepare_model(solid, space, self._distances(solid))
        if space.features not in ("auto", *prepared.hypothesis_features) or not prepared.hypothesis_features:
            raise InputError(f"features is {space.features!r}, but {solid!r} has too few of them")
        return prepared if space.features == "auto" else prepared.only(space.features)

    def _views(self, scene: SolidScene) -> list[View]:
        space = self._space
        noises = (space.noise,) if space.noise else IMAGE_NOISES if scene.from_images else (1.0,)
        pairs = zip(scene.features, space.cameras, strict=True)
        return [View(features, camera, self._focal(camera), noises) for features, camera in pairs]

    def _focal(self, camera: Camera) -> float:
        return camera.scale * self._orthographic_distance if isinstance(camera, Orthographic) else camera.focal


def _with_prefix(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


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
