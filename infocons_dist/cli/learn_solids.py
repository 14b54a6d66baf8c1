"""The half of `infocons learn` that learns solids."""

import logging
from collections.abc import Sequence

from infocons_dist.cli import loading, options
from infocons_dist.distributed.cluster import Cluster
from infocons_dist.errors import InputError
from infocons_dist.files.scenes import FEATURES, IMAGES
from infocons_dist.files.truth import GroundTruth
from infocons_dist.finder import Finder
from infocons_dist.learning import learn_solids, provisional_space
from infocons_dist.report.rigid_errors import matrix_from
from infocons_dist.report.text import counted
from infocons_dist.solid.model.space import RigidSpace

log = logging.getLogger(__name__)

MIN_VIEWS_FOR_RAY = 400


def learn_from_poses(
    sources: Sequence[str], truth: GroundTruth, bounds: options.Bounds, workers: int | None, address: str | None
) -> Finder:
    """A finder with a solid for each label in `truth`."""
    arguments = loading.space_arguments(RigidSpace, bounds)
    provisional_space(**arguments)  # refuses bad values before Ray starts
    scenes = loading.list_files(sources, "scenes", (IMAGES, FEATURES))
    if not truth.has_rigid_poses:
        raise InputError(
            f"{truth.name}: solids are learned from poses; give tx, ty, tz, rx, ry and rz for every object"
        )
    objects = {scene: [one for one in some if one.counts] for scene, some in truth.for_scenes(scenes).items()}
    examples = [(scene, [(one.label, matrix_from(one.pose)) for one in some]) for scene, some in objects.items()]
    labels = [one.label for some in objects.values() for one in some]
    log.info("Learning %s from %s.", counted(len(set(labels)), "class"), counted(len(labels), "view"))
    is_small = len(set(labels)) == 1 or len(labels) < MIN_VIEWS_FOR_RAY
    with Cluster(**options.placement(workers, address, is_small)) as cluster:
        return learn_solids(examples, cluster=cluster, **arguments)
