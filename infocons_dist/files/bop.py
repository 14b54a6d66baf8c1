"""The BOP benchmark's layout: SPLIT/000048/rgb/000007.png, with JSON files in each scene's folder, and models.

BOP calls one arrangement of objects a scene, and each of its images is what this package calls one.
"""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files.features import parse_object
from infocons_dist.files.locations import Location, beside, full_path, inside, kind_of, name_of, names_in
from infocons_dist.files.meshes import read_mesh
from infocons_dist.files.tables import read_text

CAMERAS, TRUTH, MODELS_INFO = "scene_camera.json", "scene_gt.json", "models_info.json"
PICTURE_FOLDERS = ("rgb", "gray")
_SCENE = re.compile(r"[0-9]{6}")
_MODEL = re.compile(r"(obj_([0-9]+))\.\w+")
_TURNS = math.ceil(math.pi / 0.01)  # of a continuous symmetry; between two, no vertex moves over 1 % of the diameter


class ImageId(NamedTuple):
    scene: int | None  # None if no folder gives it
    image: int


class RigidShape(NamedTuple):
    """What the errors of a solid's poses are measured with."""

    label: str
    vertices: Doubles
    centre: Doubles
    diameter: float
    symmetries: Doubles  # the motions (k, 3, 4) that leave it as it is, the identity among them


def image_id(path: str) -> ImageId | None:
    """The numbers in an image's path; None if its stem is no number."""
    image = PurePosixPath(path)
    if not re.fullmatch(r"[0-9]+", image.stem):
        return None
    scenes = (scene_number(folder) for folder in image.parts[-2:-4:-1])
    return ImageId(next((scene for scene in scenes if scene is not None), None), int(image.stem))


def scene_number(folder_name: str) -> int | None:
    return int(folder_name) if _SCENE.fullmatch(folder_name) else None


def scene_folders(split: str) -> list[str]:
    """The scenes' folders in a split, in order; none if it is no split."""
    folders = (inside(split, name) for name in sorted(names_in(split)) if _SCENE.fullmatch(name))
    return [folder for folder in folders if any(kind_of(inside(folder, name)) == "File" for name in (CAMERAS, TRUTH))]


def cameras_file(image: str) -> str | None:
    """The file that holds this image's camera; None if it is no picture of a BOP scene."""
    is_picture = PurePosixPath(full_path(image)).parent.name in PICTURE_FOLDERS
    return file if is_picture and kind_of(file := beside(image, f"../{CAMERAS}")) == "File" else None


def camera_matrix(file: Location, image: int | None = None) -> Doubles:
    """An image's matrix in a scene_camera.json; by default that of its first."""
    entries = _by_number(read_text(file), str(file))
    image = min(entries, default=0) if image is None else image
    try:
        return np.asarray_chkfinite(entries[image]["cam_K"], float).reshape(3, 3)
    except KeyError, TypeError, ValueError:
        raise InputError(f"{file}: it has no cam_K of nine numbers for image {image}") from None


def read_by_number(file: str) -> Mapping[int, Any]:
    """The entries of one of BOP's JSON files, by their image's or object's number; none if it is missing."""
    return _by_number(read_text(file), file) if kind_of(file) == "File" else {}


@lru_cache(maxsize=4)  # a file serves a thousand images
def _by_number(text: str, name: str) -> Mapping[int, Any]:
    entries = parse_object(text, name)
    if others := [key for key in entries if not key.isdecimal()]:
        raise InputError(f"{name}: its keys must be numbers, and {others[0]!r} is not")
    return {int(key): entry for key, entry in entries.items()}


def are_models(meshes: Sequence[str]) -> bool:
    """Whether all are named as BOP's models are, and have a models_info.json beside them."""
    return all(_MODEL.fullmatch(name_of(one)) and kind_of(beside(one, MODELS_INFO)) == "File" for one in meshes)


def read_model(mesh: str) -> RigidShape:
    """All the mesh's vertices, with the diameter and symmetries that models_info.json gives for it."""
    name, file = _MODEL.fullmatch(name_of(mesh)), beside(mesh, MODELS_INFO)
    assert name
    entries = read_by_number(file)
    try:
        info = entries[int(name[2])]
        diameter, symmetries = float(info["diameter"]), _symmetries(info)
    except KeyError, TypeError, ValueError:
        diameter = math.nan
    if not (diameter > 0 and np.isfinite(symmetries).all()):
        raise InputError(f"{file}: the diameter of object {int(name[2])} is missing, or its entry is not as in BOP")
    vertices = read_mesh(mesh).vertices
    return RigidShape(name[1], vertices, vertices.mean(axis=0), diameter, symmetries)


def _symmetries(info: Mapping[str, Any]) -> Doubles:
    """Each discrete symmetry, followed by each of many turns about each axis of continuous symmetry."""
    from scipy.spatial.transform import Rotation

    discrete = np.concatenate([[np.eye(4)], np.array(info.get("symmetries_discrete", []), float).reshape(-1, 4, 4)])
    turns = []
    for symmetry in info.get("symmetries_continuous", []):
        axis, offset = (np.array(symmetry[key], float).reshape(3) for key in ("axis", "offset"))
        angles = np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)
        rotations = Rotation.from_rotvec(np.outer(angles / np.linalg.norm(axis), axis)).as_matrix()
        turns.append(np.dstack([rotations, offset - rotations @ offset]))
    return np.asarray((np.concatenate(turns or [np.eye(3, 4)[None]])[:, None] @ discrete).reshape(-1, 3, 4))
