"""Learning several solids at once, with one class a task."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.distributed.cluster import Cluster
from infocons_dist.errors import InputError
from infocons_dist.files.scene_refs import SceneRef, opened, scene_ref
from infocons_dist.finder import Finder, SceneLike
from infocons_dist.search.examples import priors_from
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Rig
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.pose import moved

_DISTANCE_MARGIN = 1.25  # the range of distances seen is widened by this factor at each end

PosedExample = tuple[SceneLike, Iterable[tuple[str, ArrayLike]]]  # a scene, and each object's label and pose [R t]


class _ClassViews(NamedTuple):
    """The task of learning one class."""

    label: str
    views: list[tuple[Any, ArrayLike]]  # a scene, and the object's pose in it

    @property
    def stored(self) -> list[SceneRef]:
        return [scene for scene, _ in self.views if isinstance(scene, SceneRef)]

    @property
    def nbytes(self) -> int:
        return sum(scene.nbytes for scene in self.stored)

    def for_worker(self, with_content: bool) -> "_ClassViews":
        views = [(one.for_worker(with_content) if isinstance(one, SceneRef) else one, pose) for one, pose in self.views]
        return _ClassViews(self.label, views)


def learn_solids(
    examples: Iterable[PosedExample], camera: Camera | Rig, cluster: Cluster | None = None, **bounds: Any
) -> Finder:
    """A finder with a solid for each label in `[(scene, [(label, pose), ...]), ...]`, and priors from their counts.

    `bounds` are the other arguments of its `RigidSpace`. Without `distance`, the range seen is taken and widened.
    The classes are shared among the workers of `cluster`. Of a rig, scenes and poses are the first camera's.
    """
    space, listed = provisional_space(camera, **bounds), _checked(examples)
    classes = _by_label(listed)
    solids = _learn_each(classes, space, cluster or Cluster(workers=0))
    if space.distance and bounds.get("distance") is None:
        space = replace(space, distance=_distances_seen(solids, classes))
    return Finder(solids, space, priors_from(listed, classes))


def provisional_space(camera: Camera | Rig, distance: tuple[float, float] | None = None, **bounds: Any) -> RigidSpace:
    """The space of these arguments, checked. A distance that learning has yet to give is (1, 1)."""
    return RigidSpace(
        camera, (1, 1) if distance is None and not isinstance(camera, Orthographic) else distance, **bounds
    )


def _checked(examples: Iterable[PosedExample]) -> list[PosedExample]:
    try:
        listed: list[PosedExample] = [
            (scene, [(str(label), pose) for label, pose in objects]) for scene, objects in examples
        ]
    except TypeError, ValueError:
        raise InputError("an example is (scene, [(label, pose), ...]), with each pose a matrix [R t]") from None
    if not any(objects for _, objects in listed):
        raise InputError("there is no posed object to learn from")
    return listed


def _by_label(examples: Sequence[PosedExample]) -> dict[str, _ClassViews]:
    views = defaultdict(list)
    for scene, objects in examples:
        for label, pose in objects:
            views[label].append((scene_ref(scene) if isinstance(scene, str | os.PathLike) else scene, pose))
    return {label: _ClassViews(label, some) for label, some in views.items()}


def _learn_each(classes: Mapping[str, _ClassViews], space: RigidSpace, cluster: Cluster) -> list[Solid]:
    """A solid for each class. A class whose files a worker lacks is sent again, with their bytes."""
    solids: dict[str, Solid] = {}
    for with_content in (False, True):
        tasks = [task.for_worker(with_content) for label, task in classes.items() if label not in solids]
        learned = cluster.map(partial(_learn, space), tasks, repeatable=True)
        solids |= {solid.label: solid for solid in learned if solid}
    return list(solids.values())


def _learn(space: RigidSpace, task: _ClassViews) -> Solid | None:
    """The class's solid; None if this worker lacks one of its files."""
    if not all(scene.is_readable_here for scene in task.stored):
        return None
    views = [(opened(scene), pose) for scene, pose in task.views]
    return Solid.learn(views, space.cameras[0], task.label, space.noise or 1.0)


def _distances_seen(solids: Sequence[Solid], classes: Mapping[str, _ClassViews]) -> tuple[float, float]:
    centres = (moved(one.centre, np.asarray(pose, float)[:3]) for one in solids for _, pose in classes[one.label].views)
    seen = [float(norms(centre)) for centre in centres]
    return min(seen) / _DISTANCE_MARGIN, max(seen) * _DISTANCE_MARGIN
