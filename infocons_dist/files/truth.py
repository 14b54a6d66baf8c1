"""Labelled boxes and poses from a file or folder, and which scenes they belong to."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations.folders import beside, classes_near, kind_of, label_files, stem_of
from infocons_dist.files.annotations.from_json import parse_json_truth
from infocons_dist.files.annotations.from_table import parse_table_truth
from infocons_dist.files.annotations.from_xml import parse_xml_truth
from infocons_dist.files.annotations.labelled import POSE_COLUMNS as POSE_COLUMNS
from infocons_dist.files.annotations.labelled import Annotations, box_from_corner, is_rigid
from infocons_dist.files.annotations.labelled import Labelled as Labelled
from infocons_dist.files.annotations.yolo import Classes, is_yolo, parse_classes, parse_yolo
from infocons_dist.files.features import has_feature_suffix, parse_object
from infocons_dist.files.images import has_image_suffix, read_image
from infocons_dist.files.locations import Location, name_of, parse_uri
from infocons_dist.files.tables import read_text

log = logging.getLogger(__name__)

_WHOLE = "/"  # no part of a path is this


@dataclass(frozen=True)
class GroundTruth:
    name: str
    objects: dict[str, list[Labelled]]  # by the scene's name in the file
    names_empty_scenes: bool  # if not, a scene that is not named holds no object
    in_fractions: bool = False  # YOLO's boxes, which `for_scenes` turns into pixels
    other_names: Mapping[str, str] = field(default_factory=dict)  # tried for a name that fits no scene

    @property
    def has_boxes(self) -> bool:
        return all(one.box for some in self.objects.values() for one in some)

    @property
    def has_rigid_poses(self) -> bool:
        return all(is_rigid(one.pose) for some in self.objects.values() for one in some)

    def for_scenes(
        self, scenes: Collection[str], names: Mapping[str, str] | None = None, unreadable: Collection[str] = ()
    ) -> dict[str, list[Labelled]]:
        """The objects in each of `scenes` that this truth covers. `names` saves a second `names_of`.

        Boxes in fractions need the image's size, so objects in `unreadable` scenes get none.
        """
        if not (names := names or self.names_of(scenes)):
            example = f"it has {next(iter(self.objects))!r}, they {next(iter(scenes), None)!r}"
            raise InputError(f"{self.name}: it names none of the scenes; {example}")
        covered = (scene for scene in scenes if scene in names or not self.names_empty_scenes)
        objects = {scene: self.objects[names[scene]] if scene in names else [] for scene in covered}
        if not self.in_fractions:
            return objects
        with naming(f"{self.name}: its boxes need each image's size"):
            return {scene: _in_pixels(some, None if scene in unreadable else scene) for scene, some in objects.items()}

    def names_of(self, scenes: Iterable[str]) -> dict[str, str]:
        """What the file calls each scene that it names.

        A name stands for the scene whose path ends with it, or with which it ends. The image's suffix counts only
        where it alone tells scenes apart.
        """
        by_end = defaultdict(list)  # under each ending of the path, and under the whole of it
        for scene in scenes:
            parts = _parts(scene)[0]
            for key in [*(parts[start:] for start in range(len(parts))), (_WHOLE, *parts)]:
                by_end[key].append(scene)
        names: dict[str, str] = {}
        for name in self.objects:
            meant = self._scene_named(name, by_end) or self._scene_named(self.other_names.get(name, name), by_end)
            if meant and names.setdefault(meant, name) != name:
                raise InputError(f"{self.name}: both {names[meant]!r} and {name!r} could mean the scene {meant}")
        return names

    def _scene_named(self, name: str, by_end: Mapping[tuple[str, ...], list[str]]) -> str | None:
        parts, suffix = _parts(name)
        keys = [(_WHOLE, *parts), parts, *((_WHOLE, *parts[start:]) for start in range(1, len(parts)))]
        found = next((by_end[key] for key in keys if key in by_end), [])
        if len(found) > 1:
            found = [scene for scene in found if _parts(scene)[1] == suffix] or found
        if len(found) > 1:
            raise InputError(f"{self.name}: {name!r} could be {found[0]} or {found[1]}; name its folder too")
        return found[0] if found else None


def read_truth(path: Location) -> GroundTruth:
    """The ground truth in a file, or in a folder that has a file of VOC's or YOLO's for each image."""
    name = os.fspath(path)
    if kind_of(name) == "Directory":
        return _from_folder(name, label_files(name))
    text, suffix = read_text(path), name_of(path).lower().rpartition(".")[2]
    if suffix in ("yaml", "yml"):  # Ultralytics' description of a dataset
        return _from_folder(name, label_files(beside(name, ".")), parse_classes(text, name))
    if suffix == "json":
        info = beside(name, name_of(name).replace("scene_gt", "scene_gt_info"))
        has_info = "scene_gt" in name_of(name) and kind_of(info) == "File"
        annotations = parse_json_truth(text, name, parse_object(read_text(info), info) if has_info else {})
    elif suffix == "xml":
        annotations = parse_xml_truth(text, name, stem_of(name))
    elif suffix == "txt" and is_yolo(text):
        return replace(_from_folder(name, {stem_of(name): name}), names_empty_scenes=True)
    else:
        annotations = parse_table_truth(text, name)
    objects = _gathered(annotations, name)
    boxes = [labelled.box for listed in objects.values() for labelled in listed if labelled.box]
    if boxes and max(map(max, boxes)) <= 1:
        raise InputError(f"{name}: its boxes are fractions of the image; give them in pixels")
    return GroundTruth(name, objects, suffix in ("json", "xml"))


def _from_folder(name: str, files: Mapping[str, str], classes: Classes | None = None) -> GroundTruth:
    """The truth in `files`, which are keyed by their scenes' names."""
    if any(name_of(file).lower().endswith(".xml") for file in files.values()):
        return _from_xml_files(name, files)
    if files and not classes:
        classes = classes_near(next(iter(files.values())))
    annotations = (
        (scene, one)
        for scene, file in files.items()
        for one in [None, *parse_yolo(read_text(file), file, classes or Classes({}))]
    )
    return GroundTruth(name, _gathered(annotations, name), False, in_fractions=True)


def _from_xml_files(name: str, files: Mapping[str, str]) -> GroundTruth:
    """A VOC file belongs to the image of its own stem: the name inside it goes stale when both are renamed."""
    annotations: list[Annotations] = []
    inner_names = {}
    for scene, file in files.items():
        found = list(parse_xml_truth(read_text(file), file, scene))
        if len({inner for inner, _ in found}) == 1:
            inner_names[scene], found = found[0][0], [(scene, one) for _, one in found]
        annotations.append(found)
    uses = Counter(_parts(one)[0] for one in [*files, *inner_names.values()])
    others = {scene: inner for scene, inner in inner_names.items() if uses[_parts(inner)[0]] == 1}
    return GroundTruth(name, _gathered(chain.from_iterable(annotations), name), False, other_names=others)


def _gathered(annotations: Annotations, name: str) -> dict[str, list[Labelled]]:
    objects: dict[str, list[Labelled]] = {}
    without_area = []
    for scene, one in annotations:
        listed = objects.setdefault(scene, [])
        if one and one.box and (one.box[0] == one.box[2] or one.box[1] == one.box[3]):
            without_area.append(scene)
            one = replace(one, box=None) if is_rigid(one.pose) else None
        if one and one not in listed:  # a repeated row is no second object
            listed.append(one)
    if without_area:
        log.warning(
            "%s: left out boxes of no width or height: %d, the first in %s", name, len(without_area), without_area[0]
        )
    if not any(objects.values()):
        raise InputError(f"{name}: it holds no labelled boxes or poses")
    return objects


def _in_pixels(objects: list[Labelled], scene: str | None) -> list[Labelled]:
    """The objects with their boxes scaled from fractions to the image `scene`; without one, with no boxes."""
    if scene is None or not objects:
        return [replace(one, box=None) for one in objects]
    scales = read_image(scene).shape[1::-1] * 2
    sides = ([side * scale for side, scale in zip(one.box or (), scales, strict=True)] for one in objects)
    return [replace(one, box=box_from_corner(*box)) for one, box in zip(objects, sides, strict=True)]


def relabelled(objects: Mapping[str, list[Labelled]], known: Collection[str]) -> dict[str, list[Labelled]]:
    labels = {label: known_label(label, known) for label in {one.label for some in objects.values() for one in some}}
    return {scene: [replace(one, label=labels[one.label]) for one in some] for scene, some in objects.items()}


def known_label(label: str, known: Iterable[str]) -> str:
    """The one of `known` that `label` means, whatever its case, leading zeros or BOP's obj_; else `label` itself."""

    def plain(text: str) -> str:
        digits = re.fullmatch(r"(?:obj_)?0*(\d+)([.,]0+)?", text)
        return digits[1] if digits else unicodedata.normalize("NFKC", text).casefold()

    alike = [other for other in known if plain(other) == plain(label)]
    return alike[0] if len(alike) == 1 else label


def _parts(scene: str) -> tuple[tuple[str, ...], str]:
    """The folders and stem of a path, and its suffix."""
    path = unicodedata.normalize("NFC", uri.path if (uri := parse_uri(scene)) else scene)  # macOS splits accents off
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")] or [path]
    is_scene = has_image_suffix(parts[-1]) or has_feature_suffix(parts[-1])
    stem, _, suffix = parts[-1].rpartition(".") if is_scene else (parts[-1], "", "")
    return (*parts[:-1], stem), suffix.lower()
