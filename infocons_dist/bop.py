"""The images of a BOP split as scenes, each with its own camera."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from infocons_dist.errors import InputError, naming
from infocons_dist.files import bop
from infocons_dist.files.locations import Location, beside, inside, kind_of, name_of
from infocons_dist.files.scene_refs import FileScene, SceneRef
from infocons_dist.files.scenes import list_scenes
from infocons_dist.solid.geometry.camera import Pinhole


@dataclass(frozen=True, slots=True)
class BopScene(FileScene):
    """An image, and its scene_camera.json. That is the scene's second file, so a change to it is a change of scene."""

    def open(self) -> Any:
        return self.views[0]

    @property
    def camera(self) -> Pinhole:
        if not (number := bop.image_id(name_of(self.name))):
            raise InputError(f"{self.name}: its name is no number, so {bop.CAMERAS} has no camera for it")
        return _camera(self.views[1], number.image)


def bop_scenes(sources: Location | Iterable[Location]) -> Sequence[SceneRef]:
    """The images of a BOP split, or of some of its scenes, for `Cluster.sweep`. Each has its own `camera`."""
    images = list_scenes(sources).scenes
    if not (scenes := with_cameras(images)):
        raise InputError(f"{images[0]}: it is not in the rgb/ or gray/ of a folder that has a {bop.CAMERAS}")
    return scenes


def with_cameras(images: Sequence[str]) -> Sequence[SceneRef]:
    """The images as scenes with cameras; none if none is of a BOP scene. A mixture is refused."""
    one_of_each = {posixpath.dirname(image): image for image in images}
    by_folder = {folder: bop.cameras_file(image) for folder, image in one_of_each.items()}
    files = [by_folder[posixpath.dirname(image)] for image in images]
    if any(files) and not all(files):
        raise InputError(f"{images[files.index(None)]}: unlike the other images, it has no {bop.CAMERAS}")
    return [BopScene((image, file)) for image, file in zip(images, files, strict=True) if file]


def camera_of_split(image: str) -> Pinhole | None:
    """The first camera of the image's split, whichever part of that is searched; None if it is of no split."""
    if not (own := bop.cameras_file(image)):
        return None
    files = (inside(folder, bop.CAMERAS) for folder in bop.scene_folders(beside(own, "..")))
    return _camera(next((file for file in files if kind_of(file) == "File"), own))


def _camera(file: Location, image: int | None = None) -> Pinhole:
    matrix = bop.camera_matrix(file, image)
    with naming(file):
        return Pinhole(matrix)
