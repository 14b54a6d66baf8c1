"""Ground truth as COCO's JSON, or as BOP's scene_gt.json."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.annotations.labelled import RIGID_COLUMNS, Annotations, Labelled, box_from_corner, sides_around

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
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{name}, {where}: not in COCO's or BOP's layout ({error})") from None


def _name(entry: Mapping[str, Any], key: str) -> str:
    if entry[key] is None or not (name := str(entry[key]).strip()):
        raise InputError(f"the {key} of id {entry['id']} is empty")
    return name


def _coco_object(annotation: Mapping[str, Any], label: str) -> Labelled:
    if annotation.get("bbox") or not annotation.get("segmentation"):
        left, top, width, height = map(float, annotation["bbox"])
        sides = left, top, left + width, top + height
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
