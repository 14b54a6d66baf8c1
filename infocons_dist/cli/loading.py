"""From the paths and bounds of a command line to models, spaces and scenes."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from infocons_dist.cli.options import Bounds, Box
from infocons_dist.errors import InputError
from infocons_dist.families import (
    DEFAULT_FAMILY,
    FAMILIES,
    MODEL_FILES,
    Registration,
    family_for_file,
    family_for_options,
)
from infocons_dist.files.containers.names import split_name
from infocons_dist.files.member_refs import expanded
from infocons_dist.files.saved import is_saved
from infocons_dist.files.scene_refs import SceneRef, distinct
from infocons_dist.files.scenes import CONTAINERS, IMAGES, FileType, SceneList, list_scenes
from infocons_dist.finder import FinderArguments, check_count, read_arguments, scenes_for
from infocons_dist.report.text import counted
from infocons_dist.search.family import Space

if TYPE_CHECKING:
    from infocons_dist.flat.model.template import Template

log = logging.getLogger(__name__)


def finder_arguments(sources: Sequence[str], bounds: Bounds) -> FinderArguments:
    """The arguments of the finder that a command line names. `bounds` replace those of a saved finder.

    No kernel is loaded, so that a bad call is refused at once.
    """
    bounds = dict(bounds)
    crop = bounds.pop("crop", None)
    family = family_for_options(bounds)
    is_default = family is DEFAULT_FAMILY  # then another family's models are listed too, to say what they need
    paths = list_files(sources, "models", MODEL_FILES if is_default else family.model_files)
    check_count(len(paths))
    _check_crop(crop, paths)
    if saved := _saved_among(paths):
        return saved._replace(space=replace(saved.space, **space_arguments(type(saved.space), bounds)))
    for path in paths if is_default else ():
        if (other := family_for_file(path)) is not family:
            needed = " and ".join(f"--{name}" for name in other.needed_options)
            raise InputError(f"{path}: a {other.kind} model needs {needed}")
    models = [_load(family, path, crop) for path in paths]
    return FinderArguments(models, family.space_class(**space_arguments(family.space_class, bounds)))


def load_models(sources: Sequence[str], crop: Box = None) -> Sequence[Any]:
    """The models in `sources`, of any family, for a command that makes no search."""
    paths = list_files(sources, "models", MODEL_FILES)
    _check_crop(crop, paths)
    if saved := _saved_among(paths):
        return saved.models
    return [_load(family_for_file(path), path, crop) for path in paths]


def load_templates(sources: Sequence[str], crop: Box = None) -> list["Template"]:
    paths = list_files(sources, "models")
    _check_crop(crop, paths)
    return [_load(DEFAULT_FAMILY, path, crop) for path in paths]


def _check_crop(crop: Box, paths: Sequence[str]) -> None:
    if crop is None:
        return
    if len(paths) > 1:
        raise InputError(f"--crop cuts a template out of one image, but --model names {len(paths):,} files")
    if _is_saved(paths[0]):
        raise InputError(f"{paths[0]}: --crop cuts a template out of an image, and this is a saved finder")
    if (family := family_for_file(paths[0])) is not DEFAULT_FAMILY:
        raise InputError(f"{paths[0]}: --crop cuts a template out of an image, and this is a {family.kind} model")


def _load(family: Registration, path: str, crop: Box) -> Any:
    if crop is None:
        return family.model_class.load(path)
    if family is not DEFAULT_FAMILY:
        raise _misplaced("crop", family.kind)
    return family.model_class.load(path, crop)


def space_arguments(space_class: type[Space], bounds: Bounds) -> dict[str, Any]:
    """The fields of such a space that `bounds` set. Another family's option is refused."""
    if others := bounds.keys() - _field_names(space_class):
        raise _misplaced(min(others), space_class.kind)
    loaded = {name: value for name, value in bounds.items() if hasattr(value, "description")}  # a BOP split's camera
    return space_class.arguments_from({name: bounds[name] for name in bounds if name not in loaded}) | loaded


def _misplaced(option: str, kind: str) -> InputError:
    owner = next((one for one in FAMILIES.values() if option in _field_names(one.space_class)), DEFAULT_FAMILY)
    return InputError(f"--{option} is for {owner.kind} models, and these are {kind}")


def list_files(sources: Sequence[str], purpose: str, types: Sequence[FileType] = (IMAGES,)) -> list[str]:
    """The files in `sources`. Unless they are for models, each container gives the names of its scenes."""
    if purpose == "models":
        return _announced(list_scenes(sources, types), purpose)
    return expanded(_announced(list_scenes(sources, (*types, CONTAINERS)), purpose))


def list_scenes_for(space: Space, sources: Sequence[str]) -> list[SceneRef]:
    return distinct(expanded(list_files_for(space, sources)))


def list_files_for(space: Space, sources: Sequence[str]) -> list[Any]:
    """The scenes and containers in `sources`."""
    return _announced(scenes_for(space, sources), "scenes")


def _announced(listed: SceneList, purpose: str) -> list[Any]:
    if listed.passed_over:
        log.info("Passed over %s among the %s.", counted(listed.passed_over, "other file"), purpose)
    return listed.scenes


def _is_saved(path: str) -> bool:
    return not split_name(path) and is_saved(path)


def _saved_among(paths: Sequence[str]) -> FinderArguments | None:
    saved = next(filter(_is_saved, paths), None)
    if saved and len(paths) > 1:
        raise InputError(f"{saved}: a saved finder must be the only --model")
    return read_arguments(saved) if saved else None


def _field_names(space_class: Any) -> set[str]:
    return {field.name for field in fields(space_class)}
