"""Solid objects as a Finder sees them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.search.errors import InputError
from infocons_dist.search.match import Query
from infocons_dist.solid.arrays import Doubles
from infocons_dist.solid.camera import Orthographic, Rig
from infocons_dist.solid.features import Features
from infocons_dist.solid.model import Solid
from infocons_dist.solid.pose import SolidPose, composed, moved
from infocons_dist.solid.problem import SolidProblem
from infocons_dist.solid.space import RigidSpace
from infocons_dist.solid.target import Target, target_of
from infocons_dist.solid.view import LONG_LENS, Picture, View, features_in, noises_of, read_picture
from infocons_dist.solid.visibility import edges_in_sight, in_sight


class Scene(NamedTuple):
    pictures: tuple[Picture, ...]  # one for each camera


class SolidFamily:
    kind = "solid"
    pose_fields: tuple[str, ...] = SolidPose._fields

    def __init__(self, solids: Sequence[Solid], space: RigidSpace, log_priors: Doubles) -> None:
        for model in solids:
            if not isinstance(model, Solid):
                raise InputError(f"a RigidSpace takes solids, not {model!r}")
        self._space, self._log_priors = space, log_priors
        self._remote = LONG_LENS * max(solid.radius for solid in solids)
        self._targets = [self._target(solid) for solid in solids]
        # An image's corners come from its segments, so they would only count the same evidence again.
        self._for_images = [t.only("lines") if len(t.sketches) == 2 else t for t in self._targets]

    def read(self, scene: Any) -> Scene:
        cameras = self._space.cameras
        scenes = scene.pictures if isinstance(scene, Scene) else scene if self._is_several(scene) else [scene]
        if len(scenes) != len(cameras):
            raise InputError(f"a scene needs one view for each camera: {len(cameras)}, not {len(scenes)}")
        pictures = tuple(map(read_picture, scenes, cameras))
        self._check_kinds(pictures)
        return Scene(pictures)

    def problem(self, scene: Scene, query: Query) -> SolidProblem:
        targets = (
            self._targets if all(isinstance(picture, Features) for picture in scene.pictures) else self._for_images
        )
        return SolidProblem(
            targets, self._space, self._log_priors, partial(self._views, scene.pictures, targets), query
        )

    def outline(self, model: int, matrix: Doubles, view: int = 0) -> list[Doubles]:
        """The edges in sight, each drawn there and back; for a model without edges, a diamond on each point."""
        solid, camera, rig = self._targets[model].solid, self._space.cameras[view], self._space.camera
        matrix = composed(rig.from_first[view], np.asarray(matrix)) if isinstance(rig, Rig) else np.asarray(matrix)
        perspective = not isinstance(camera, Orthographic)
        if len(solid.edges):
            edges = edges_in_sight(solid, matrix, perspective)
            shares = 1 - np.abs(np.linspace(-1, 1, 16, endpoint=False))[:, None]  # distortion bends them
            return list(camera.project(edges[:, :1] + shares * np.diff(edges, axis=1)))
        points = moved(solid.points, matrix)
        pixels = camera.project(points[in_sight(points, solid, matrix, perspective)])
        return list(pixels[:, None] + 3.0 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))

    def _is_several(self, scene: Any) -> bool:
        """A list of views, and not an image given as a list of rows."""
        return isinstance(scene, list | tuple) and not all(isinstance(part, list | tuple) for part in scene)

    def _target(self, solid: Solid) -> Target:
        space = self._space
        near, far = space.distance or (self._remote, self._remote)
        if far < solid.radius / 2 or (space.distance and near > 1e5 * solid.radius):
            raise InputError(
                f"distance {near:g} to {far:g} does not suit {solid.label!r}, whose radius is {solid.radius:g}; "
                "give the distance in the model's units"
            )
        target = target_of(solid, space, (max(near, solid.radius / 2), far))
        if space.features not in ("auto", *target.sketches) or not target.sketches:
            raise InputError(f"features is {space.features!r}, but {solid!r} has too few of them")
        return target if space.features == "auto" else target.only(space.features)

    def _check_kinds(self, pictures: Sequence[Picture]) -> None:
        given = [picture for picture in pictures if isinstance(picture, Features)]
        kinds = {kind for one in given for kind, some in (("points", one.points), ("lines", one.segments)) if len(some)}
        if len(given) == len(pictures) and kinds and not any(kinds & t.sketches.keys() for t in self._targets):
            raise InputError(f"the scene has only {kinds.pop()}, and no model is searched by them")

    def _views(self, scene: Sequence[Picture], targets: Sequence[Target]) -> list[View]:
        space, views = self._space, []
        corners, lines = (any(kind in target.sketches for target in targets) for kind in ("points", "lines"))
        for picture, camera in zip(scene, space.cameras, strict=True):
            found = features_in(picture, corners, ordered=space.assignment == "dependent")
            points, saliences = (found.points, found.saliences) if corners else (None, None)
            used = Features(points, found.segments if lines else None, found.size, saliences)
            focal = camera.scale * self._remote if isinstance(camera, Orthographic) else camera.focal
            views.append(View(used, camera, focal, noises_of(picture, space.noise)))
        return views
