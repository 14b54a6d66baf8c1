"""From the paths and bounds of a command line to models, spaces and scenes."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from infocons_dist.cli.options import Bounds
from infocons_dist.errors import InputError
from infocons_dist.families import DEFAULT_FAMILY, FAMILIES, MODEL_FILES, family_for_file, family_for_options
from infocons_dist.files.saved import is_saved
from infocons_dist.files.scene_refs import SceneRef, scene_ref
from infocons_dist.files.scenes import IMAGES, FileType, SceneList, list_scenes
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
    family = family_for_options(bounds)
    is_default = family is DEFAULT_FAMILY  # then another family's models are listed too, to say what they need
    paths = list_files(sources, "models", MODEL_FILES if is_default else family.model_files)
    check_count(len(paths))
    if saved := _saved_among(paths):
        return saved._replace(space=replace(saved.space, **space_arguments(type(saved.space), bounds)))
    for path in paths if is_default else ():
        if (other := family_for_file(path)) is not family:
            needed = " and ".join(f"--{name}" for name in other.needed_options)
            raise InputError(f"{path}: a {other.kind} model needs {needed}")
    models = [family.model_class.load(path) for path in paths]
    return FinderArguments(models, family.space_class(**space_arguments(family.space_class, bounds)))


def load_models(sources: Sequence[str]) -> Sequence[Any]:
    """The models in `sources`, of any family, for a command that makes no search."""
    paths = list_files(sources, "models", MODEL_FILES)
    if saved := _saved_among(paths):
        return saved.models
    return [family_for_file(path).model_class.load(path) for path in paths]


def load_templates(sources: Sequence[str]) -> list["Template"]:
    from infocons_dist.flat.model.template import Template

    return list(map(Template.load, list_files(sources, "models")))


def space_arguments(space_class: type[Space], bounds: Bounds) -> dict[str, Any]:
    """The fields of such a space that `bounds` set. Another family's option is refused."""
    if others := bounds.keys() - _field_names(space_class):
        owner = next(kind for kind, family in FAMILIES.items() if min(others) in _field_names(family.space_class))
        raise InputError(f"--{min(others)} is for {owner} models, and these are {space_class.kind}")
    return space_class.arguments_from(bounds)


def list_files(sources: Sequence[str], purpose: str, types: Sequence[FileType] = (IMAGES,)) -> list[str]:
    return _announced(list_scenes(sources, types), purpose)


def list_scenes_for(space: Space, sources: Sequence[str]) -> list[SceneRef]:
    return list(map(scene_ref, _announced(scenes_for(space, sources), "scenes")))


def _announced(listed: SceneList, purpose: str) -> list[Any]:
    if listed.passed_over:
        log.info("Passed over %s among the %s.", counted(listed.passed_over, "other file"), purpose)
    return listed.scenes


def _saved_among(paths: Sequence[str]) -> FinderArguments | None:
    saved = next(filter(is_saved, paths), None)
    if saved and len(paths) > 1:
        raise InputError(f"{saved}: a saved finder must be the only --model")
    return read_arguments(saved) if saved else None


def _field_names(space_class: Any) -> set[str]:
    return {field.name for field in fields(space_class)}
