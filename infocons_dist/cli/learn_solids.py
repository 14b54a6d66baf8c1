"""The solid half of `infocons learn`: one class a task."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from infocons_dist.arrays import Doubles
from infocons_dist.cli import loading, options
from infocons_dist.distributed.cluster import Cluster
from infocons_dist.distributed.runtime.file_transfer import Parcel, pack
from infocons_dist.errors import InputError
from infocons_dist.files.scenes import FEATURES, IMAGES
from infocons_dist.files.truth import GroundTruth
from infocons_dist.finder import Finder
from infocons_dist.report.rigid_errors import matrix_from
from infocons_dist.report.text import counted
from infocons_dist.solid.geometry.camera import Orthographic
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.pose import moved

log = logging.getLogger(__name__)

MIN_VIEWS_FOR_RAY = 400
_LEEWAY = 1.25  # of the distances seen

Views = list[tuple[str, Doubles]]  # scenes, each with a pose


class _Lesson(NamedTuple):
    label: str
    scenes: Parcel
    poses: Sequence[Doubles]

    @property
    def nbytes(self) -> int:
        return self.scenes.nbytes


def learn_solids(
    sources: Sequence[str], truth: GroundTruth, bounds: options.Bounds, workers: int | None, address: str | None
) -> Finder:
    """With several cameras, the scenes and poses are the first one's."""
    arguments = loading.rigid_arguments(bounds)
    is_open = "distance" not in bounds and not isinstance(arguments["camera"], Orthographic)
    if is_open:
        arguments["distance"] = (1, 1)  # until the models are known
    space = RigidSpace(**arguments)
    views = _views_by_label(truth, loading.list_files(sources, "scenes", (IMAGES, FEATURES)))
    count = sum(map(len, views.values()))
    log.info("Learning %s from %s.", counted(len(views), "class"), counted(count, "view"))
    lessons = (_lesson(label, some, with_content=address is not None) for label, some in views.items())
    with Cluster(**options.placement(workers, address, len(views) == 1 or count < MIN_VIEWS_FOR_RAY)) as cluster:
        solids = cluster.map(partial(_learn, space), lessons)
    space = replace(space, distance=_distances(solids, views)) if is_open else space
    return Finder(solids, space, {label: len(some) + 1 for label, some in views.items()})


def _views_by_label(truth: GroundTruth, scenes: Sequence[str]) -> dict[str, Views]:
    if not truth.has_rigid_poses:
        raise InputError(
            f"{truth.name}: solids are learned from poses; give tx, ty, tz, rx, ry and rz for every object"
        )
    views = defaultdict(list)
    for scene, objects in truth.for_scenes(scenes).items():
        for one in objects:
            views[one.label].append((scene, matrix_from(one.pose)))
    return views


def _lesson(label: str, views: Views, with_content: bool) -> _Lesson:
    scenes, poses = zip(*views, strict=True)
    return _Lesson(label, pack(scenes, with_content), poses)


def _learn(space: RigidSpace, lesson: _Lesson) -> Solid:
    def learn(paths: Sequence[str]) -> Solid:
        return Solid.learn(zip(paths, lesson.poses, strict=True), space.cameras[0], lesson.label, space.noise or 1.0)

    return lesson.scenes.open(learn)


def _distances(solids: Sequence[Solid], views: Mapping[str, Views]) -> tuple[float, float]:
    seen = [float(norms(moved(solid.centre, pose))) for solid in solids for _, pose in views[solid.label]]
    return min(seen) / _LEEWAY, max(seen) * _LEEWAY
