"""Ground truth as COCO's JSON, or as BOP's scene_gt.json."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.annotations.labelled import (
    RIGID_COLUMNS,
    Annotations,
    Labelled,
    box_from_corner,
    sides_after_turn,
    sides_around,
    size_in,
)

_LEAST_VISIBLE = 0.1  # BOP ignores an object of which less can be seen


def parse_json_truth(text: str, name: str, bop_info: Mapping[str, Any]) -> Annotations:
    """The annotations in the file `name`. `bop_info` is the content of BOP's scene_gt_info.json, if there is one."""
    where = "its images and categories"
    try:
        data = json.loads(text)
        if isinstance(data, dict) and data and all(key.isdecimal() for key in data):  # BOP's scene_gt.json
            for key, objects in data.items():
                where = f"image {key}"
                details: Iterable[Any] = chain(bop_info.get(key, []), repeat({}))
                yield from ((key.zfill(6), one) for one in [None, *map(_bop_object, objects, details)])
            return
        scenes, labels = _names_by_id(data["images"], "file_name"), _names_by_id(data["categories"], "name")
        yield from ((scenes[_id(image["id"])], size_in(image)) for image in data["images"])
        for number, annotation in enumerate(data["annotations"], 1):
            where = f"annotation {number}"
            yield scenes[_id(annotation["image_id"])], _coco_object(annotation, labels[_id(annotation["category_id"])])
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: it is not JSON: {error.msg}") from None
    except InputError as error:
        raise InputError(f"{name}, {where}: {error}") from None
    except KeyError as error:
        raise InputError(f"{name}, {where}: the field or id {error} is missing") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{name}, {where}: not in COCO's or BOP's layout ({error})") from None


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
        attributes = annotation.get("attributes")  # CVAT gives a box as it was before its rotation
        is_rotated = isinstance(attributes, dict) and not annotation.get("segmentation")
        degrees = attributes.get("rotation") if is_rotated and attributes else 0
        sides = left, top, left + width, top + height
        sides = sides_after_turn(sides, degrees) if isinstance(degrees, int | float) else sides
    else:
        sides = sides_around(list(map(float, chain.from_iterable(annotation["segmentation"]))))
    is_crowd, is_ignored = _is_set(annotation, "iscrowd"), _is_set(annotation, "ignore")
    return Labelled(label, box_from_corner(*sides), is_crowd=is_crowd, is_ignored=is_ignored)


def _is_set(entry: Mapping[str, Any], flag: str) -> bool:
    return str(entry.get(flag)).lower() in ("1", "1.0", "true")


def _bop_object(entry: Mapping[str, Any], details: Mapping[str, Any]) -> Labelled:
    """One object of BOP's ground truth, labelled as BOP's model files are named."""
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_matrix(np.reshape(entry["cam_R_m2c"], (3, 3))).as_rotvec()
    if not np.isfinite(pose := np.append(np.array(entry["cam_t_m2c"], float), turn)).all():
        raise InputError("its pose is not finite")
    is_ignored = _is_set(entry, "ignore") or details.get("visib_fract", 1) < _LEAST_VISIBLE
    named = dict(zip(RIGID_COLUMNS, pose.tolist(), strict=True))
    return Labelled(f"obj_{int(entry['obj_id']):06d}", None, named, is_ignored=is_ignored)
