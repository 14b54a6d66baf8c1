"""Poses as a results file of the BOP benchmark: scene_id, im_id, obj_id, score, R, t, time."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.bop import image_id
from infocons_dist.files.dataset import Row
from infocons_dist.files.locations import full_path

log = logging.getLogger(__name__)


def bop_csv(rows: Iterable[Row], images: Mapping[str, tuple[int, int]], labels: Sequence[str]) -> bytes:
    """The file's content. Its score is the significance, which compares across classes; t is in model units."""
    objects = _object_ids(labels)
    matches = (row for row in rows if row["status"] == "match" and row["scene"] in images)
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for row in sorted(matches, key=lambda row: (images[row["scene"]], row["rank"])):
        matrix = np.reshape(row["matrix"], (3, 4))
        rotation, translation = (" ".join(map(str, part.ravel())) for part in (matrix[:, :3], matrix[:, 3]))
        ids = (*images[row["scene"]], objects[row["label"]])
        lines.append(",".join(map(str, (*ids, row["significance"], rotation, translation, row["seconds"]))))
    return "\n".join([*lines, ""]).encode()


def image_ids(scenes: Mapping[str, str]) -> dict[str, tuple[int, int]]:
    """BOP's scene and image number for each name, from its location: 000048/rgb/000001.png gives (48, 1).

    Images in BOP's own layout are never numbered anew, so two with the same numbers are refused.
    """
    names: dict[tuple[int, int], str] = {}
    for name, location in scenes.items():
        scene, image = image_id(full_path(location)) or (None, 0)
        if scene is not None and (first := names.setdefault((scene, image), name)) != name:
            raise InputError(f"both {first} and {name} are image {image} of scene {scene}; --bop takes one split")
    paths = {name: PurePosixPath(name) for name in scenes}
    ids = {
        name: (max(0, _last_number(path.parent.parent.name)), _last_number(path.stem)) for name, path in paths.items()
    }
    ids |= {name: pair for pair, name in names.items()}
    if len({pair for pair in ids.values() if pair[1] >= 0}) == len(ids):
        return ids
    if names:
        other = min(scenes.keys() - names.values())
        raise InputError(f"{other}: --bop needs a number of its own in its name, as the images of the split have")
    log.info("The scenes' names hold no distinct numbers, so im_id counts them from 0, in the order given.")
    return {scene: (0, place) for place, scene in enumerate(scenes)}


def _object_ids(labels: Sequence[str]) -> dict[str, int]:
    """BOP's object number for each label: obj_000005 gives 5."""
    ids = {label: _last_number(label) for label in labels}
    if len(set(ids.values()) - {-1}) < len(ids):
        ids = {label: place for place, label in enumerate(labels, 1)}
        log.info("obj_id: %s.", ", ".join(f"{place} is {label}" for label, place in ids.items()))
    return ids


def _last_number(name: str) -> int:
    return int([-1, *re.findall(r"[0-9]+", name)][-1])
