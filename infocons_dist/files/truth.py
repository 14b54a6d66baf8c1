"""Labelled boxes and poses from a file or folder, and which scenes they belong to."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations import from_bop
from infocons_dist.files.annotations.folders import classes_near, label_files, stem_of
from infocons_dist.files.annotations.from_json import parse_json_truth
from infocons_dist.files.annotations.from_table import parse_table_truth
from infocons_dist.files.annotations.from_xml import parse_xml_truth
from infocons_dist.files.annotations.labelled import POSE_COLUMNS as POSE_COLUMNS
from infocons_dist.files.annotations.labelled import Annotations, ImageSize, box_from_corner, is_rigid
from infocons_dist.files.annotations.labelled import Labelled as Labelled
from infocons_dist.files.annotations.yolo import Classes, is_yolo, parse_classes, parse_yolo
from infocons_dist.files.containers.names import file_of, kind_by_suffix, readings_of
from infocons_dist.files.decoding import has_image_suffix
from infocons_dist.files.features import has_feature_suffix
from infocons_dist.files.images import read_size, read_sizes
from infocons_dist.files.locations import Location, beside, is_remote, kind_of, name_of, parse_uri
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
    sizes: Mapping[str, ImageSize] = field(default_factory=dict)  # of the images that were labelled, by name
    bop_images: Mapping[str, from_bop.BopImage] = field(default_factory=dict)  # BOP's go by their numbers, not names

    @property
    def has_boxes(self) -> bool:
        return all(one.box for some in self.objects.values() for one in some)

    @property
    def has_rigid_poses(self) -> bool:
        return all(is_rigid(one.pose) for some in self.objects.values() for one in some)

    def for_scenes(
        self,
        scenes: Collection[str],
        names: Mapping[str, str] | None = None,
        unreadable: Collection[str] = (),
        paths: Mapping[str, str] | None = None,
    ) -> dict[str, list[Labelled]]:
        """The objects in each of `scenes` that this truth covers. `names` saves a second `names_of`.

        Boxes in fractions need the image's size, so objects in `unreadable` scenes get none. `paths` says where
        scenes are, if their names may not lead to them.
        """
        if not (names := names or self.names_of(scenes, paths)):
            example = f"it has {next(iter(self.objects))!r}, they {next(iter(scenes), None)!r}"
            is_folder = {_parts(name)[0][-1] for name in self.objects} & {_parts(one)[0][-1] for one in scenes}
            advice = "; the folders differ, so rename one or take it out of the truth" if is_folder else ""
            raise InputError(f"{self.name}: it names none of the scenes; {example}{advice}")
        covered = (scene for scene in scenes if scene in names or not self.names_empty_scenes)
        objects = {scene: self.objects[names[scene]] if scene in names else [] for scene in covered}
        files = {scene: (paths or {}).get(scene, scene) for scene in names if scene not in unreadable}
        self._check_sizes(names, files)
        self._check_split(names, files)
        if not self.in_fractions:
            return objects
        needed = {scene: file for scene, file in files.items() if objects[scene]}
        sizes = _sizes_of(needed)
        with naming(f"{self.name}: its boxes need each image's size"):  # a second try names the cause
            sizes |= {scene: size_of_scene(scene, file) for scene, file in needed.items() if scene not in sizes}
        return {scene: _in_pixels(some, sizes.get(scene)) for scene, some in objects.items()}

    def _check_sizes(self, names: Mapping[str, str], files: Mapping[str, str]) -> None:
        """Raises InputError if boxes were drawn on an image of another size. Of those on a store, one is read."""
        sized = [scene for scene in files if names[scene] in self.sizes and self.objects[names[scene]]]
        remote = [scene for scene in sized if is_remote(files[scene])]
        checked = [scene for scene in sized if not is_remote(files[scene])] + remote[:1]
        for scene, (width, height) in _sizes_of({scene: files[scene] for scene in checked}).items():
            if (width, height) != (size := self.sizes[names[scene]]):
                raise InputError(
                    f"{self.name}: {names[scene]!r} was labelled at {size.width}x{size.height}, "
                    f"but {scene} is {width}x{height}; search the images that were labelled, or convert the truth"
                )

    def _check_split(self, names: Mapping[str, str], files: Mapping[str, str]) -> None:
        images = {scene: self.bop_images[names[scene]] for scene in files if self.bop_images}
        one_of_each = {(image.cameras, beside(files[scene], ".")): scene for scene, image in images.items()}
        with naming(self.name):
            for scene in one_of_each.values():
                from_bop.check_same_split(images[scene], files[scene])

    def superseded(self, paths: Mapping[str, str]) -> set[str]:
        """The scenes whose files, at `paths`, are gone, and that share their name here with one that exists."""
        fitting = [found for _, found in self._candidates(paths, paths)]
        gone: set[str] = set()
        for found in (found for found in fitting if len(found) > 1):
            if len(missing := [scene for scene in found if kind_of(file_of(paths[scene])) != "File"]) == len(found) - 1:
                gone.update(missing)
        return gone - {found[0] for found in fitting if len(found) == 1}

    def names_of(self, scenes: Iterable[str], paths: Mapping[str, str] | None = None) -> dict[str, str]:
        """What the file calls each scene that it names.

        A name stands for the scene whose path ends with it, or with which it ends. The image's suffix counts only
        where it alone tells scenes apart.
        """
        names: dict[str, str] = {}
        for name, (meant, *others) in self._candidates(scenes, paths or {}):
            if others:
                raise InputError(f"{self.name}: {name!r} could be {meant} or {others[0]}; name its folder too")
            if names.setdefault(meant, name) != name:
                raise InputError(f"{self.name}: both {names[meant]!r} and {name!r} could mean the scene {meant}")
        return names

    def _candidates(self, scenes: Iterable[str], paths: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """Each name that fits any scenes, with those."""
        if self.bop_images:
            yield from from_bop.searched_images(self.bop_images, {scene: paths.get(scene, scene) for scene in scenes})
            return
        by_end = defaultdict(list)  # under each ending of the path, and under the whole of it
        for scene in scenes:
            parts = _parts(scene)[0]
            for key in [*(parts[start:] for start in range(len(parts))), (_WHOLE, *parts)]:
                by_end[key].append(scene)
        for name in self.objects:
            if found := _scenes_named(name, by_end) or _scenes_named(self.other_names.get(name, name), by_end):
                yield name, found


def _scenes_named(name: str, by_end: Mapping[tuple[str, ...], list[str]]) -> list[str]:
    parts, suffix = _parts(name)
    keys = [(_WHOLE, *parts), parts, *((_WHOLE, *parts[start:]) for start in range(1, len(parts)))]
    found = next((by_end[key] for key in keys if key in by_end), [])
    return ([scene for scene in found if _parts(scene)[1] == suffix] or found) if len(found) > 1 else found


def read_truth(path: Location) -> GroundTruth:
    """The ground truth in a file, a folder with a file of VOC's or YOLO's for each image, or a BOP split."""
    name = os.fspath(path)
    if kind_of(name) == "Directory":
        files = from_bop.truth_files(name)
        return _from_bop(name, files) if files else _from_folder(name, label_files(name))
    text, suffix = read_text(path), name_of(path).lower().rpartition(".")[2]
    if suffix in ("yaml", "yml"):  # Ultralytics' description of a dataset
        return _from_folder(name, label_files(beside(name, ".")), parse_classes(text, name))
    if suffix == "json" and from_bop.is_bop_truth(text):
        return _from_bop(name, [name])
    if suffix == "json":
        annotations = parse_json_truth(text, name)
    elif suffix == "xml":
        annotations = parse_xml_truth(text, name, stem_of(name))
    elif suffix == "txt" and is_yolo(text):
        return replace(_from_folder(name, {stem_of(name): name}), names_empty_scenes=True)
    else:
        annotations = parse_table_truth(text, name)
    objects, sizes = _gathered(annotations, name)
    boxes = [labelled.box for listed in objects.values() for labelled in listed if labelled.box]
    if boxes and max(map(max, boxes)) <= 1:
        raise InputError(f"{name}: its boxes are fractions of the image; give them in pixels")
    return GroundTruth(name, objects, suffix in ("json", "xml"), sizes=sizes)


def _from_bop(name: str, files: Sequence[str]) -> GroundTruth:
    listed = dict(from_bop.parse_bop_truth(files))
    objects, _ = _gathered(((image.name, one) for image, some in listed.items() for one in [None, *some]), name)
    return GroundTruth(name, objects, True, bop_images={image.name: image for image in listed})


def _from_folder(name: str, files: Mapping[str, str], classes: Classes | None = None) -> GroundTruth:
    """The truth in `files`, which are keyed by their scenes' names."""
    if any(name_of(file).lower().endswith(".xml") for file in files.values()):
        return _from_xml_files(name, files)
    if files and not classes:
        classes = classes_near(next(iter(files.values())))
    objects, _ = _gathered(parse_yolo(files, classes or Classes({})), name)
    return GroundTruth(name, objects, False, in_fractions=True)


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
    objects, sizes = _gathered(chain.from_iterable(annotations), name)
    return GroundTruth(name, objects, False, other_names=others, sizes=sizes)


def _gathered(annotations: Annotations, name: str) -> tuple[dict[str, list[Labelled]], dict[str, ImageSize]]:
    objects: dict[str, list[Labelled]] = {}
    sizes, without_area = {}, []
    for scene, one in annotations:
        listed = objects.setdefault(scene, [])
        if isinstance(one, ImageSize):
            sizes[scene] = one
            continue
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
    return objects, sizes


def size_of_scene(scene: str, path: str) -> tuple[int, int]:
    """The size of the image at `path` or, if it has moved from there, of the one that its name leads to."""
    return read_size(_present_path(scene, path))


def _sizes_of(paths: Mapping[str, str]) -> dict[str, tuple[int, int]]:
    """What `size_of_scene` gives, for each scene that can be read."""
    present = {scene: _present_path(scene, path) for scene, path in paths.items()}
    sizes = read_sizes(present.values())
    return {scene: sizes[path] for scene, path in present.items() if path in sizes}


def _present_path(scene: str, path: str) -> str:
    return path if path == scene or is_remote(path) or kind_of(file_of(path)) == "File" else scene


def _in_pixels(objects: list[Labelled], size: tuple[int, int] | None) -> list[Labelled]:
    """The objects with their boxes scaled from fractions to an image of that size; without one, with no boxes."""
    if size is None:
        return [replace(one, box=None) for one in objects]
    scales = size * 2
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
    """The folders and stem of a path, and its suffix. An archive counts as a folder."""
    if "#" in scene and (readings := readings_of(scene)):
        container, member = readings[0]
        container = uri.path if (uri := parse_uri(container)) else container
        scene = container + ("/" if kind_by_suffix(container) in ("zip", "tar") else "#") + member
    path = unicodedata.normalize("NFC", uri.path if (uri := parse_uri(scene)) else scene)  # macOS splits accents off
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")] or [path]
    is_scene = has_image_suffix(parts[-1]) or has_feature_suffix(parts[-1])
    stem, _, suffix = parts[-1].rpartition(".") if is_scene else (parts[-1], "", "")
    return (*parts[:-1], stem), suffix.lower()
