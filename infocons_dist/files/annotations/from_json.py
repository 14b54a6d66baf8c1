"""Ground truth as COCO's JSON."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from infocons_dist.errors import InputError
from infocons_dist.files.annotations.labelled import (
    Annotations,
    Labelled,
    box_from_corner,
    is_set,
    naming_entry,
    sides_after_turn,
    sides_around,
    size_in,
)

_CORNERS, _SIZED = 0, 1  # Detectron2's bbox_mode: XYXY_ABS, XYWH_ABS


def parse_json_truth(text: str, name: str) -> Annotations:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: it is not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: it is not JSON: {error}") from None
    if not (isinstance(data, dict) and "images" in data):
        raise InputError(f"{name}: it has no 'images', so it is not in COCO's or BOP's layout; export it as COCO")
    with naming_entry(f"{name}, its images and categories"):
        scenes, labels = _names_by_id(data["images"], "file_name"), _names_by_id(data["categories"], "name")
        yield from ((scenes[_id(image["id"])], size_in(image)) for image in data["images"])
        annotations = list(data["annotations"])
    for number, annotation in enumerate(annotations, 1):
        with naming_entry(f"{name}, annotation {number}"):
            yield scenes[_id(annotation["image_id"])], _coco_object(annotation, labels[_id(annotation["category_id"])])


def _id(value: Any) -> Any:
    """The id, as a number if it spells one: tools write 7 in one place and "7" in another."""
    return int(value) if isinstance(value, str) and value.isdecimal() and str(int(value)) == value else value


def _names_by_id(entries: Iterable[Mapping[str, Any]], key: str) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for entry in entries:
        if (first := names.setdefault(_id(entry["id"]), name := _name(entry, key))) != name:
            raise InputError(f"both {first!r} and {name!r} have the id {entry['id']}")
    return names


def _name(entry: Mapping[str, Any], key: str) -> str:
    if entry[key] is None or not (name := str(entry[key]).strip()):
        raise InputError(f"the {key} of id {entry['id']} is empty")
    return name


def _coco_object(annotation: Mapping[str, Any], label: str) -> Labelled:
    if annotation.get("bbox") or not annotation.get("segmentation"):
        left, top, width, height = map(float, annotation["bbox"])
        if (mode := _id(annotation.get("bbox_mode", _SIZED))) not in (_CORNERS, _SIZED):
            raise InputError(f"its bbox_mode is {mode!r}; give {_CORNERS} for two corners, or {_SIZED} for COCO's box")
        width, height = (width - left, height - top) if mode == _CORNERS else (width, height)
        attributes = annotation.get("attributes")  # CVAT gives a box as it was before its rotation
        is_rotated = isinstance(attributes, dict) and not annotation.get("segmentation")
        degrees = attributes.get("rotation") if is_rotated and attributes else 0
        sides = left, top, left + width, top + height
        sides = sides_after_turn(sides, degrees) if isinstance(degrees, int | float) else sides
    else:
        sides = sides_around(list(map(float, chain.from_iterable(annotation["segmentation"]))))
    is_crowd, is_ignored = is_set(annotation, "iscrowd"), is_set(annotation, "ignore")
    return Labelled(label, box_from_corner(*sides), is_crowd=is_crowd, is_ignored=is_ignored)
