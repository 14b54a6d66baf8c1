"""Ground truth as BOP's scene_gt.json, and which searched image each of its entries belongs to."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files import bop
from infocons_dist.files.annotations.labelled import RIGID_COLUMNS, Labelled, is_set, naming_entry
from infocons_dist.files.bop import ImageId
from infocons_dist.files.locations import beside, full_path, inside, kind_of, name_of
from infocons_dist.files.tables import read_text

_LEAST_VISIBLE = 0.1  # BOP ignores an object of which less can be seen
_TARGETS = "test_targets_bop19.json"

Targets = Mapping[ImageId, Mapping[str, int]]  # for each image that counts, how many of each class must be found


class BopImage(NamedTuple):
    id: ImageId
    cameras: str  # where its scene_camera.json would be

    @property
    def name(self) -> str:
        return "/".join(f"{number:06d}" for number in self.id if number is not None)


def is_bop_truth(text: str) -> bool:
    return re.match(r'\s*\{\s*"\d+"\s*:', text) is not None


def truth_files(folder: str) -> list[str]:
    """The scene_gt.json of a scene's folder, or of each scene in a split; none for any other folder."""
    own = inside(folder, bop.TRUTH)
    return [own] if kind_of(own) == "File" else [inside(scene, bop.TRUTH) for scene in bop.scene_folders(folder)]


def parse_bop_truth(files: Sequence[str]) -> Iterator[tuple[BopImage, list[Labelled]]]:
    """The objects in each image of one split's files. If the split has a list of targets, only those count."""
    targets = _targets_of(files[0])
    for file in files:
        if kind_of(file) != "File":
            raise InputError(f"{file}: no such file; BOP publishes no truth for some test splits")
        scene = bop.scene_number(PurePosixPath(full_path(file)).parent.name)
        info_name = name_of(file).replace("scene_gt", "scene_gt_info")
        info = bop.read_by_number(beside(file, info_name)) if info_name != name_of(file) else {}
        for number, entries in bop.read_by_number(file).items():
            image = BopImage(ImageId(scene, number), beside(file, bop.CAMERAS))
            if targets is None or image.id in targets:
                with naming_entry(f"{file}, image {number}"):
                    yield image, _objects(entries, info.get(number), targets[image.id] if targets else None)


def _targets_of(file: str) -> Targets | None:
    """The targets that lie beside a test split; None if there are none."""
    scene = PurePosixPath(full_path(file)).parent
    is_test = bop.scene_number(scene.name) is not None and scene.parent.name.startswith("test")
    if not is_test or kind_of(listed := beside(file, f"../../{_TARGETS}")) != "File":
        return None
    targets: dict[ImageId, dict[str, int]] = defaultdict(dict)
    text = read_text(listed)
    with naming_entry(listed):
        for entry in json.loads(text):
            targets[ImageId(int(entry["scene_id"]), int(entry["im_id"]))][_label(entry)] = int(entry["inst_count"])
    return targets


def _objects(entries: Sequence[Any], info: Sequence[Any] | None, wanted: Mapping[str, Any] | None) -> list[Labelled]:
    """An image's objects. Those that count are the most visible of each class in `wanted`, or all that show."""
    if info is not None and len(info) != len(entries):
        raise InputError(f"it has {len(entries)} objects, but scene_gt_info.json has {len(info)}")
    visible = [float(details.get("visib_fract", 1)) for details in info or [{}] * len(entries)]
    objects, left = list(map(_object, entries)), Counter(wanted)
    for k in sorted(range(len(objects)), key=lambda k: -visible[k]):
        left[objects[k].label] -= 1
        if visible[k] < _LEAST_VISIBLE if wanted is None else left[objects[k].label] < 0:
            objects[k] = replace(objects[k], is_ignored=True)
    return objects


def _object(entry: Mapping[str, Any]) -> Labelled:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_matrix(np.reshape(entry["cam_R_m2c"], (3, 3))).as_rotvec()
    if not np.isfinite(pose := np.append(np.array(entry["cam_t_m2c"], float), turn)).all():
        raise InputError("its pose is not finite")
    named = dict(zip(RIGID_COLUMNS, pose.tolist(), strict=True))
    return Labelled(_label(entry), None, named, is_ignored=is_set(entry, "ignore"))


def _label(entry: Mapping[str, Any]) -> str:
    """The object's label, as BOP's model files are named."""
    return f"obj_{int(entry['obj_id']):06d}"


def searched_images(images: Mapping[str, BopImage], paths: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """The name of each of the truth's images that was searched, with the searched names that have its numbers.

    A scene's number may be missing on either side only if the truth is of one scene.
    """
    by_number = defaultdict(list)
    for searched, path in paths.items():
        ids = [one for one in (bop.image_id(searched), bop.image_id(full_path(path))) if one]
        if ids:
            best = max(ids, key=lambda one: one.scene is not None)
            by_number[best.image].append((best.scene, searched))
    is_one_scene = len({image.id.scene for image in images.values()}) == 1
    for name, image in images.items():
        own = image.id.scene
        found = [
            one for scene, one in by_number[image.id.image] if scene == own or (is_one_scene and None in (scene, own))
        ]
        if found:
            yield name, found


def check_same_split(image: BopImage, path: str) -> None:
    """Raises InputError if the image at `path` is of another split, whose scenes are numbered from 1 too."""
    if not (cameras := bop.cameras_file(path)) or image.id.scene is None:
        return
    ours, theirs = (PurePosixPath(full_path(file)).parents[1].name for file in (image.cameras, cameras))
    if ours != theirs and bop.read_by_number(image.cameras) not in ({}, bop.read_by_number(cameras)):
        raise InputError(f"{path} is of the split {theirs}, and has other cameras than that scene of {ours}")
