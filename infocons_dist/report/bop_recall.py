"""The average recalls of BOP's task of localisation, by its errors MSSD and MSPD, as its toolkit computes them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files import bop
from infocons_dist.files.annotations.from_bop import BopImage
from infocons_dist.files.bop import RigidShape
from infocons_dist.files.dataset import Row
from infocons_dist.files.truth import Labelled, size_of_scene
from infocons_dist.report.rigid_errors import largest_distance

log = logging.getLogger(__name__)

MSSD_THRESHOLDS = np.arange(1, 11) / 20  # diameters
MSPD_THRESHOLDS = np.arange(1, 11) * 5.0  # pixels, of an image scaled to the following width
_WIDTH = 640


class Searched(NamedTuple):
    """An image of the truth, and what a run found in it."""

    image: BopImage
    name: str
    path: str
    objects: Sequence[Labelled]
    matches: Sequence[Row]


def bop_recall(images: Sequence[Searched], shapes: Mapping[str, RigidShape]) -> dict[str, float | None]:
    """The share of the objects that are found, averaged over ten thresholds, by "mssd" and by "mspd".

    MSPD needs each image's camera and width, and is None without them.
    """
    objects = sum(one.counts for image in images for one in image.objects)
    mssd = [found for image in images for found in _found(image, shapes, _by_surface)]
    recalls: dict[str, float | None] = {"mssd": sum(mssd) / objects, "mspd": None}
    try:
        widths: dict[str, int] = {}
        mspd = 0.0
        for image in (image for image in images if image.matches):
            if (cameras := image.image.cameras) not in widths:  # one sensor took all of a scene's images
                widths[cameras] = size_of_scene(image.name, image.path)[0]
            matrix = bop.camera_matrix(cameras, image.image.id.image)
            mspd += sum(_found(image, shapes, partial(_by_projection, matrix, widths[cameras])))
    except InputError as error:
        log.warning("MSPD is left out, since it needs each image's camera and width: %s", error)
        return recalls
    return recalls | {"mspd": mspd / objects}


class _Measure(NamedTuple):
    project: Callable[[Doubles], Doubles]
    thresholds: Doubles


def _by_surface(shape: RigidShape) -> _Measure:
    return _Measure(lambda points: points, MSSD_THRESHOLDS * shape.diameter)


def _by_projection(matrix: Doubles, width: int, _: RigidShape) -> _Measure:
    return _Measure(lambda points: points @ matrix[:2].T / points[..., 2:], MSPD_THRESHOLDS * width / _WIDTH)


def _found(
    image: Searched, shapes: Mapping[str, RigidShape], measure_for: Callable[[RigidShape], _Measure]
) -> Iterator[float]:
    """How many objects of each class are found, on average over the thresholds.

    Only as many of a class's best matches count as it has objects.
    """
    ranked = sorted(image.matches, key=lambda match: match["rank"])
    for label in sorted({match["label"] for match in ranked}):
        objects = [one for one in image.objects if one.counts and one.label == label]
        matches = [match for match in ranked if match["label"] == label][: len(objects)]
        project, thresholds = measure_for(shape := shapes[label])
        errors = [[largest_distance(shape, one, row, project, thresholds[-1])[0] for one in objects] for row in matches]
        yield float(np.mean([_paired(errors, threshold) for threshold in thresholds]))


def _paired(errors: Sequence[Sequence[float]], threshold: float) -> int:
    """How many matches get an object, if each in turn takes the nearest free one that is under the threshold."""
    taken: set[int] = set()
    for row in errors:
        if near := [(error, k) for k, error in enumerate(row) if error < threshold and k not in taken]:
            taken.add(min(near)[1])
    return len(taken)
