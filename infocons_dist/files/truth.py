"""Labelled boxes and poses from CSV, COCO or BOP JSON, or GTSDB text, and which scenes they belong to."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Any

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import has_feature_suffix
from infocons_dist.files.images import has_image_suffix
from infocons_dist.files.locations import Location, name_of, parse_uri
from infocons_dist.files.tables import (
    SCENE_HEADINGS,
    SEPARATORS,
    TextRow,
    number_in,
    read_text,
    rows_under_header,
    split_rows,
    with_decimal_points,
)
from infocons_dist.search.examples import Box, checked_box

RIGID_COLUMNS = ("tx", "ty", "tz", "rx", "ry", "rz")
POSE_COLUMNS = ("x", "y", "rotation", "scale_x", "scale_y", "skew", *RIGID_COLUMNS)
_SIDES = ("left", "top", "right", "bottom")
_HEADINGS = {
    "scene": SCENE_HEADINGS,
    "label": ("label", "class", "classname", "category", "classid"),
    "left": ("left", "xmin", "x1"),
    "top": ("top", "ymin", "y1"),
    "right": ("right", "xmax", "x2"),
    "bottom": ("bottom", "ymax", "y2"),
    "width": ("width", "w"),
    "height": ("height", "h"),
} | {column: (column.replace("_", ""),) for column in POSE_COLUMNS}
_NUMBERS = _HEADINGS.keys() - {"scene", "label"}

_WHOLE = "/"  # no part of a path is this
_COLUMNS_NEEDED = "a header with scene, label, left, top, right and bottom (or width and height), or tx to rz"


@dataclass(frozen=True)
class Labelled:
    label: str
    box: Box | None  # a solid needs none, if it has its pose
    pose: Mapping[str, float] = field(default_factory=dict)  # as much of it as the file gives
    is_crowd: bool = False  # COCO's region of many objects: neither to be found nor wrong to find


@dataclass(frozen=True)
class GroundTruth:
    name: str
    objects: dict[str, list[Labelled]]  # by the scene's name in the file
    names_empty_scenes: bool  # if not, a scene that is not named holds no object

    @property
    def has_boxes(self) -> bool:
        return all(one.box for some in self.objects.values() for one in some)

    @property
    def has_rigid_poses(self) -> bool:
        return all(_is_rigid(one.pose) for some in self.objects.values() for one in some)

    def for_scenes(self, scenes: Collection[str], names: Mapping[str, str] | None = None) -> dict[str, list[Labelled]]:
        """The objects in each of `scenes` that this truth covers. `names` saves a second `names_of`."""
        if not (names := names or self.names_of(scenes)):
            example = f"it has {next(iter(self.objects))!r}, they {next(iter(scenes), None)!r}"
            raise InputError(f"{self.name}: it names none of the scenes; {example}")
        covered = (scene for scene in scenes if scene in names or not self.names_empty_scenes)
        return {scene: self.objects[names[scene]] if scene in names else [] for scene in covered}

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
            if (meant := self._scene_named(name, by_end)) and names.setdefault(meant, name) != name:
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
    """The ground truth in a file: COCO or BOP if it ends in .json, CSV if it has a header, or else GTSDB text."""
    name, text = str(path), read_text(path)
    is_json = name_of(path).lower().endswith(".json")
    objects: dict[str, list[Labelled]] = {}
    for scene, labelled in _from_json(text, name) if is_json else _from_table(text, name):
        listed = objects.setdefault(scene, [])
        if labelled and labelled not in listed:  # a repeated row is no second object
            listed.append(labelled)
    if not any(objects.values()):
        raise InputError(f"{name}: it holds no labelled boxes or poses")
    boxes = [labelled.box for listed in objects.values() for labelled in listed if labelled.box]
    if boxes and max(map(max, boxes)) <= 1:
        raise InputError(f"{name}: its boxes are fractions of the image; give them in pixels")
    return GroundTruth(name, objects, is_json)


def relabelled(objects: Mapping[str, list[Labelled]], known: Collection[str]) -> dict[str, list[Labelled]]:
    labels = {label: known_label(label, known) for label in {one.label for some in objects.values() for one in some}}
    return {scene: [replace(one, label=labels[one.label]) for one in some] for scene, some in objects.items()}


def known_label(label: str, known: Iterable[str]) -> str:
    """The one of `known` that `label` means, whatever its case or leading zeros; else `label` itself."""

    def plain(text: str) -> str:
        digits = re.fullmatch(r"0*(\d+)([.,]0+)?", text)
        return digits[1] if digits else text.casefold()

    alike = [other for other in known if plain(other) == plain(label)]
    return alike[0] if len(alike) == 1 else label


def _parts(scene: str) -> tuple[tuple[str, ...], str]:
    """The folders and stem of a path, and its suffix."""
    path = uri.path if (uri := parse_uri(scene)) else scene
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")] or [path]
    is_scene = has_image_suffix(parts[-1]) or has_feature_suffix(parts[-1])
    stem, _, suffix = parts[-1].rpartition(".") if is_scene else (parts[-1], "", "")
    return (*parts[:-1], stem), suffix.lower()


def _from_json(text: str, name: str) -> Iterable[tuple[str, Labelled | None]]:
    where = "its images and categories"
    try:
        data = json.loads(text)
        if isinstance(data, dict) and data and all(key.isdecimal() for key in data):  # BOP's scene_gt.json
            for key, objects in data.items():
                where = f"image {key}"
                yield from ((key.zfill(6), one) for one in [None, *map(_bop_object, objects)])
            return
        scenes = {image["id"]: _name(image, "file_name") for image in data["images"]}
        labels = {category["id"]: _name(category, "name") for category in data["categories"]}
        yield from ((scene, None) for scene in scenes.values())
        for number, annotation in enumerate(data["annotations"], 1):
            where = f"annotation {number}"
            yield scenes[annotation["image_id"]], _coco_object(annotation, labels[annotation["category_id"]])
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: it is not JSON: {error.msg}") from None
    except InputError as error:
        raise InputError(f"{name}, {where}: {error}") from None
    except KeyError as error:
        raise InputError(f"{name}, {where}: the field or id {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}, {where}: not in COCO's or BOP's layout ({error})") from None


def _name(entry: Mapping[str, Any], key: str) -> str:
    if entry[key] is None or not (name := str(entry[key]).strip()):
        raise InputError(f"the {key} of id {entry['id']} is empty")
    return name


def _coco_object(annotation: Mapping[str, Any], label: str) -> Labelled:
    left, top, width, height = map(float, annotation["bbox"])
    box = checked_box(side - 0.5 for side in (left, top, left + width, top + height))  # COCO counts from the corner
    return Labelled(label, box, is_crowd=bool(int(annotation.get("iscrowd") or 0)))


def _bop_object(entry: Mapping[str, Any]) -> Labelled:
    """One object of BOP's ground truth, labelled as BOP's model files are named."""
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_matrix(np.reshape(entry["cam_R_m2c"], (3, 3))).as_rotvec()
    if not np.isfinite(pose := np.append(np.array(entry["cam_t_m2c"], float), turn)).all():
        raise InputError("its pose is not finite")
    return Labelled(f"obj_{int(entry['obj_id']):06d}", None, dict(zip(RIGID_COLUMNS, pose.tolist(), strict=True)))


def _from_table(text: str, name: str) -> Iterable[tuple[str, Labelled | None]]:
    rows = rows_under_header(text, _HEADINGS, name, at_least=3)
    for line, cells in with_decimal_points(list(_gtsdb_rows(text, name)) if rows is None else rows, _NUMBERS):
        if not ({"scene", "label"} <= cells.keys() and (_has_box(cells) or _is_rigid(cells))):
            raise InputError(f"{name}: it needs {_COLUMNS_NEEDED}; it has {', '.join(cells)}")
        with naming(f"{name}, line {line}"):
            if not cells["scene"]:
                raise InputError("it names no scene")
            is_empty = not any(map(cells.get, ("label", "left", "top", "tx")))
            yield cells["scene"], None if is_empty else _table_object(cells, margin=0.5 if rows is None else 0)


def _has_box(cells: Mapping[str, str]) -> bool:
    return cells.keys() >= set(_SIDES) or cells.keys() >= {"left", "top", "width", "height"}


def _is_rigid(pose: Mapping[str, Any]) -> bool:
    return pose.keys() >= set(RIGID_COLUMNS)


def _gtsdb_rows(text: str, name: str) -> Iterable[TextRow]:
    """The rows of scene;left;top;right;bottom;class, where the sides are the object's first and last pixels."""
    rows = split_rows(text, max(SEPARATORS, key=text.count), name)
    for line, cells in dropwhile(lambda row: not any(row[1][1:]) and not has_image_suffix(row[1][0]), rows):  # a title
        if len(cells) < 6 or any(cells[6:]):
            raise InputError(f"{name}, line {line}: expected scene;left;top;right;bottom;class, or {_COLUMNS_NEEDED}")
        yield TextRow(line, dict(zip(("scene", *_SIDES, "label"), cells, strict=False)))


def _table_object(cells: Mapping[str, str], margin: float) -> Labelled:
    if not cells["label"]:
        raise InputError("it has no label")
    is_solid = _is_rigid(cells) and (any(map(cells.get, RIGID_COLUMNS)) or not _has_box(cells))
    given = RIGID_COLUMNS if is_solid else filter(cells.get, POSE_COLUMNS)
    pose = {column: number_in(cells, column) for column in given}
    has_box = _has_box(cells) and (cells["left"] or not is_solid)
    return Labelled(cells["label"], _table_box(cells, margin) if has_box else None, pose)


def _table_box(cells: Mapping[str, str], margin: float) -> Box:
    left, top = number_in(cells, "left"), number_in(cells, "top")
    if {"right", "bottom"} <= cells.keys():  # then width and height are the image's
        right, bottom = number_in(cells, "right"), number_in(cells, "bottom")
    else:
        right, bottom = left + number_in(cells, "width"), top + number_in(cells, "height")
    if 0 < right - left < 1 or 0 < bottom - top < 1:
        raise InputError("its box is under a pixel wide or high; give pixels, not fractions, and no thousands marks")
    return checked_box((left - margin, top - margin, right + margin, bottom + margin))
